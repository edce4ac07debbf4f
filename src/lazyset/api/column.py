"""One column of a dataset, read when it is used."""

import copy
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, count, islice, takewhile
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lazyset.api.arguments import integers_of
from lazyset.errors import ColumnError, require_columns
from lazyset.features import Feature
from lazyset.features.dtypes import is_number
from lazyset.features.types import has_media
from lazyset.formatting import Format
from lazyset.physical.bounds import checked_rows, sliced_rows
from lazyset.physical.reader import access
from lazyset.physical.results import with_present_types
from lazyset.plan.node import Node
from lazyset.plan.positions import Positions
from lazyset.plan.steps import Presenter

_WINDOW_BYTES = 4 << 20
_SHOWN = 5


class Column(Sequence[Any]):
    """A sequence of a column's values. Index it by a field's name to go into a struct."""

    def __init__(self, plan: Node, name: str, presenter: Presenter, fields: tuple[str, ...] = ()) -> None:
        self._plan, self.column_name, self._presenter, self._fields = plan, name, presenter, fields

    def __reduce__(self) -> tuple[Any, ...]:
        return Column, (access.materialize(self._plan), self.column_name, self._presenter, self._fields)

    def __copy__(self) -> "Column":
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    def __deepcopy__(self, memo: dict[int, Any]) -> "Column":
        return self

    @property
    def features(self) -> Feature:
        self._plan = with_present_types(self._plan)
        feature = self._plan.features[self.column_name]
        for field in self._fields:
            feature = feature[field]
        return feature

    def __len__(self) -> int:
        return access.count(self._plan)

    def __iter__(self) -> Iterator[Any]:
        windows = access.windows(self._plan, [self.column_name], 1, _WINDOW_BYTES)
        if has_media(self.features):
            windows = (table.slice(row, 1) for table in windows for row in range(table.num_rows))
        return chain.from_iterable(self._presenter.values(self._within(table), self.features) for table in windows)

    def __reversed__(self) -> Iterator[Any]:
        return reversed(list(self))

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, str):
            if not isinstance(self.features, dict):
                raise ColumnError(f"Column {self.column_name!r} holds {self.features}, which has no field {key!r}.")
            require_columns([key], self.features)
            inner = copy.copy(self)
            inner._fields += (key,)
            return inner
        if isinstance(key, slice):
            return self._batch(sliced_rows(self._plan, key))
        if isinstance(key, Iterable) and getattr(key, "ndim", 1) > 0:
            return self._batch(checked_rows(self._plan, integers_of(key)))
        return self._value(checked_rows(self._plan, range(key, key + 1)))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        column = self._read(range(len(self)))
        if self._presenter.name is None and is_number(column.type) and not column.null_count:
            widest = np.float64 if pa.types.is_floating(column.type) else np.int64
            return column.to_numpy().astype(dtype or (np.uint64 if column.type == pa.uint64() else widest))
        if self._presenter.name == "numpy" and is_number(column.type):
            return np.array(column.to_numpy(), dtype)
        return np.array(self._presenter.values(column, self.features), dtype)

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Column):
            return list(self) == list(other)
        return list(self) == other

    __hash__ = None  # type: ignore[assignment]

    def __repr__(self) -> str:
        shown = [repr(value) for value in islice(self, _SHOWN + 1)]
        return f"Column([{', '.join(shown[:_SHOWN] + ['...'] * (len(shown) > _SHOWN))}])"

    def _batch(self, rows: Positions) -> Any:
        return self._presenter.column(self._read(rows), self.features)

    def _value(self, row: Positions) -> Any:
        return self._presenter.values(self._read(row), self.features)[0]

    def _read(self, rows: Positions) -> pa.ChunkedArray:
        return self._within(access.fetch(self._plan, [self.column_name], rows))

    def _within(self, table: pa.Table) -> pa.ChunkedArray:
        column = table.column(0)
        for field in self._fields:
            column = pc.struct_field(column, column.type.get_field_index(field))
        return column


class TransformedColumn(Column):
    """A column read through a transform. The transform is given all the columns, since it may make one from others."""

    def __init__(self, plan: Node, name: str, format: Format, fields: tuple[str, ...] = ()) -> None:
        super().__init__(plan, name, format.presenter, fields)
        self._format = format

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (access.materialize(self._plan), self.column_name, self._format, self._fields)

    def __iter__(self) -> Iterator[Any]:
        return (self[row] for row in takewhile(lambda row: access.count(self._plan, row + 1) > row, count()))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(list(self), dtype)

    def _batch(self, rows: Positions) -> Any:
        table = access.fetch(self._plan, self._format.shown(self._plan.columns), rows)
        batch = self._format.batch(table, with_present_types(self._plan).features)
        if self.column_name not in batch:
            raise KeyError(f"The transform returns no {self.column_name!r}. For the stored one, use with_format(None).")
        values = batch[self.column_name]
        for field in self._fields:
            values = [value if value is None else value[field] for value in values]
        return values

    def _value(self, row: Positions) -> Any:
        return self._batch(row)[0]
