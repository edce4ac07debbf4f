"""A dataset's format: which presenter shows which of its columns."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import pyarrow as pa

from lazyset.features import Features
from lazyset.features.records import transpose
from lazyset.formatting.arrays import NumpyPresenter
from lazyset.formatting.jax import JaxPresenter
from lazyset.formatting.python import PythonPresenter
from lazyset.formatting.tables import ArrowPresenter, PandasPresenter, PolarsPresenter
from lazyset.formatting.torch import TorchPresenter
from lazyset.formatting.transform import TransformPresenter, rows_of_batch
from lazyset.options import require_options
from lazyset.plan.steps import Presenter
from lazyset.streaming.batch import ArrowRows, StreamBatch

_PRESENTERS: dict[str | None, Callable[..., Presenter]] = {
    None: PythonPresenter,
    "numpy": NumpyPresenter,
    "torch": TorchPresenter,
    "arrow": ArrowPresenter,
    "pandas": PandasPresenter,
    "polars": PolarsPresenter,
    "jax": JaxPresenter,
    "custom": TransformPresenter,
}
_OPTIONS: dict[str | None, tuple[str, ...]] = {
    "numpy": ("dtype", "order", "copy", "device", "like"),
    "torch": ("dtype", "device", "requires_grad", "pin_memory"),
    "jax": ("dtype", "device", "copy", "order", "ndmin", "out_sharding"),
    "custom": ("transform",),
}
_ALIASES = {
    "python": None,
    "np": "numpy",
    "pt": "torch",
    "pytorch": "torch",
    "pa": "arrow",
    "pyarrow": "arrow",
    "pd": "pandas",
    "pl": "polars",
}
_PLAIN = PythonPresenter()


@dataclass(frozen=True)
class Format:
    type: str | None = None
    options: Mapping[str, Any] = field(default_factory=dict)
    columns: tuple[str, ...] | None = None
    """The columns that it shows, if not all."""
    others_too: bool = False
    """Whether the remaining columns come too, as Python values."""

    @classmethod
    def named(
        cls, type: str | None, options: Mapping[str, Any], columns: Iterable[str] | None, others_too: bool
    ) -> "Format":
        type = _ALIASES.get(type, type) if type else type
        if type in ("tf", "tensorflow"):
            raise ValueError("lazyset has no TensorFlow format. Use 'numpy', which TensorFlow takes, or to_hf().")
        if type not in _PRESENTERS:
            raise ValueError(f"There is no format {type!r}. Choose from {list(_PRESENTERS)}.")
        require_options(options, _OPTIONS.get(type, ()), of=f"the format {type!r}")
        format = cls(type, options, None if columns is None else tuple(columns), others_too)
        format.presenter  # noqa: B018  A missing package or a wrong option surfaces now.
        return format

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "presenter"}

    @cached_property
    def presenter(self) -> Presenter:
        return _PRESENTERS[self.type](**self.options)

    def shown(self, available: Sequence[str]) -> list[str]:
        """Returns the columns that a row has, in order."""
        if self.columns is None:
            return list(available)
        chosen = [name for name in available if name in self.columns]
        return chosen + [name for name in available if name not in self.columns] * self.others_too

    def rows(self, table: pa.Table, features: Features) -> list[Any]:
        formatted, plain = self._split(table)
        rows = self.presenter.rows(formatted, features)
        if plain is None:
            return rows
        if self._gives_tables:
            return [self.batch(table.slice(row, 1), features) for row in range(table.num_rows)]
        return [shown | rest for shown, rest in zip(rows, _PLAIN.rows(plain, features), strict=True)]

    def batch(self, table: pa.Table, features: Features) -> Any:
        formatted, plain = self._split(table)
        if plain is None or self._gives_tables:
            return self.presenter.batch(table, features)
        return {**self.presenter.batch(formatted, features), **_PLAIN.batch(plain, features)}

    def rows_together(self, table: pa.Table, features: Features) -> list[Any]:
        """Returns rows that were asked for together.

        A transform sees them as one batch, so that it can pad them alike.
        """
        if self.type == "custom":
            return rows_of_batch(self.batch(table, features), table.num_rows)
        return self.rows(table, features)

    @property
    def _gives_tables(self) -> bool:
        return self.presenter.tabular and self.type != "custom"

    def stream_rows(self, batch: StreamBatch) -> list[Any]:
        """Returns a stream's rows. Python objects do not pass through Arrow, unless the format is a table."""
        if self.type is None:
            return batch.records()
        if isinstance(batch.data, ArrowRows):
            return batch.data.converted(batch.start, batch.length, self.rows)
        return (
            self.rows(*batch.table())
            if self.presenter.tabular
            else list(map(self.presenter.loose_value, batch.records()))
        )

    def stream_batch(self, batch: StreamBatch) -> Any:
        if isinstance(batch.data, ArrowRows) or self.presenter.tabular:
            return self.batch(*batch.table())
        return {name: self.presenter.loose_column(values) for name, values in transpose(batch.records()).items()}

    def presenter_of(self, name: str) -> Presenter:
        return self.presenter if self.columns is None or name in self.columns else _PLAIN

    def following(
        self, before: Sequence[str], after: Sequence[str], renamed: Mapping[str, str] | None = None
    ) -> "Format":
        """Returns this format for a dataset whose columns changed: a new column is shown, a hidden one stays hidden."""
        if self.columns is None:
            return self
        hidden = {(renamed or {}).get(name, name) for name in before if name not in self.columns}
        return replace(self, columns=tuple(name for name in after if name not in hidden))

    def _split(self, table: pa.Table) -> tuple[pa.Table, pa.Table | None]:
        if self.columns is None or not self.others_too:
            return table, None
        others = [name for name in table.column_names if name not in self.columns]
        return (table.drop_columns(others), table.select(others)) if others else (table, None)
