"""A dataset's state, its shape and its format."""

import copy
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property, partial
from types import MappingProxyType
from typing import Any, Self

from lazyset.api.arguments import names_of
from lazyset.api.view import View
from lazyset.errors import require_columns
from lazyset.features import Features
from lazyset.formatting import Format
from lazyset.metadata.info import DatasetInfo
from lazyset.physical.compaction import kept_shallow
from lazyset.physical.dropped import rejected_rows
from lazyset.physical.forking import materialize_at_fork
from lazyset.physical.identities import rows_identity
from lazyset.physical.reader import access, operator_of, verify_sources
from lazyset.physical.results import is_pending, materialize_functions, with_present_types
from lazyset.physical.vector_index import Attached, inherited
from lazyset.plan.identity import identity_or_unique
from lazyset.plan.node import Node
from lazyset.plan.nodes import Distinct, Filter, PythonFilter, Slice, WithColumns, named_files
from lazyset.plan.optimize import optimize


class Indexed(View):
    _indexes: Mapping[str, Attached] = MappingProxyType({})
    _errors: Callable[[], Node] | None = None
    """Gives the rows on which the last step with `on_error` failed."""
    _rejected: Callable[[], Node] | None = None
    """Gives the rows that the last filter or `drop_*` step removed."""

    def _start(self, plan: Node, info: DatasetInfo | None, split: Any, format: Format | None = None) -> None:
        # As in `datasets`, where a table without columns has no rows.
        plan = with_present_types(plan)
        plan = kept_shallow(optimize(plan if plan.columns else Slice(plan, 0, 0)))
        super()._start(plan, info, split, format)
        if is_pending(plan):
            materialize_at_fork(self, plan)

    def _derive(self, plan: Node, fingerprint: str | None = None, renamed: Mapping[str, str] | None = None) -> Self:
        if isinstance(plan, Filter | WithColumns) and any(each.calls_python for each in plan.expressions):
            operator_of(plan).finish()  # Its callback cannot be frozen, so it runs now.
        derived = super()._derive(plan, None, renamed)
        if fingerprint is not None:
            derived._fingerprint = fingerprint
        if self._indexes:
            derived._indexes = inherited(self._indexes, self._plan, plan)
        derived._errors, derived._rejected = self._errors, self._rejected
        if isinstance(plan, Filter | PythonFilter | Distinct) and plan is not self._plan:
            derived._rejected = partial(rejected_rows, plan)
        return derived

    def _final_features(self) -> Features:
        self._plan = materialize_functions(self._plan)
        return self._plan.features

    def _present_features(self) -> Features:
        """Returns the types of the rows that have been read, which a deferred function may have widened."""
        if self._plan.provisional:
            self._plan = with_present_types(self._plan)
        return self._plan.features

    def _as_query_input(self) -> Node:
        verify_sources(self._plan)
        self._final_features()
        return self._plan

    def _content_for_identity(self) -> object:
        """Returns all that decides what a function which captures this dataset gets from it."""
        return rows_identity(self._plan), self._format, [each.index for each in self._indexes.values()]

    def __copy__(self) -> Self:
        return self._derive(self._plan, vars(self).get("_fingerprint"))

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        twin = self._of(self._plan, self._info.copy(), self._split, self._format)
        twin._errors, twin._rejected = self._errors, self._rejected
        twin._indexes = copy.deepcopy(dict(self._indexes), memo)
        return twin

    def __reduce__(self) -> tuple[Any, ...]:
        """Returns what to pickle, which names files and does not copy them.

        Deferred work is finished first, so that no process repeats it.
        """
        extras = {"_indexes": self._indexes, "_named_files": named_files(self._plan)}
        state = {name: value for name, value in extras.items() if value} or None
        return type(self)._of, (access.materialize(self._plan), self._info, self._split, self._format), state

    @property
    def _fingerprint(self) -> str:
        """A name for the rows as they are read. Packages file their own results under it, so a transform counts."""
        if "_fingerprint" not in vars(self):
            self._fingerprint = rows_identity(self._plan)[:16]
        rows = vars(self)["_fingerprint"]
        return identity_or_unique(rows, self._format)[:16] if self._format.type == "custom" else rows

    @_fingerprint.setter
    def _fingerprint(self, fingerprint: str) -> None:
        vars(self)["_fingerprint"] = fingerprint

    @property
    def features(self) -> Features:
        """A copy of the columns and their types. It finishes a deferred `map`, whose later rows could widen them."""
        return (self._final_features() if self._plan.provisional else self._plan.features).copy()

    @property
    def column_names(self) -> list[str]:
        return list(self._plan.columns)

    @property
    def num_columns(self) -> int:
        return len(self._plan.columns)

    @cached_property
    def num_rows(self) -> int:
        """The number of rows. Counting finishes a deferred filter, and a batched map that may change the number."""
        return access.count(self._plan)

    @property
    def shape(self) -> tuple[int, int]:
        return self.num_rows, self.num_columns

    def __len__(self) -> int:
        return self.num_rows

    def __bool__(self) -> bool:
        return access.count(self._plan, 1) > 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        """There is nothing to close: files and memory go with the last plan that uses them."""

    def __repr__(self) -> str:
        return f"Dataset({{\n    features: {self.column_names},\n    num_rows: {self.num_rows}\n}})"

    @property
    def format(self) -> dict[str, Any]:
        format = self._format
        return {
            "type": format.type,
            "format_kwargs": dict(format.options),
            "columns": self.column_names if format.columns is None else list(format.columns),
            "output_all_columns": format.others_too,
        }

    def set_format(
        self,
        type: str | None = None,
        columns: str | Iterable[str] | None = None,
        output_all_columns: bool = False,
        **format_kwargs: Any,
    ) -> None:
        """Chooses, in place, what reading returns and which columns it shows. The stored rows do not change."""
        require_columns(names_of(columns), self._plan.columns)
        options = format_kwargs.pop("format_kwargs", {}) | format_kwargs
        self._set_format(
            Format.named(type, options, None if columns is None else names_of(columns), output_all_columns)
        )

    def reset_format(self) -> None:
        self._set_format(Format())

    def with_format(
        self,
        type: str | None = None,
        columns: str | Iterable[str] | None = None,
        output_all_columns: bool = False,
        **format_kwargs: Any,
    ) -> Self:
        """Returns a new dataset with this format. The arguments are those of `set_format`."""
        formatted = copy.copy(self)
        formatted.set_format(type, columns, output_all_columns, **format_kwargs)
        return formatted

    def set_transform(
        self,
        transform: Callable[..., Any] | None,
        columns: str | Iterable[str] | None = None,
        output_all_columns: bool = False,
    ) -> None:
        """Replaces the format with a function of each batch that is read. A single row is given as a batch of one."""
        if transform is None:
            self.set_format(None, columns, output_all_columns)
        else:
            self.set_format("custom", columns, output_all_columns, transform=transform)

    def with_transform(
        self,
        transform: Callable[..., Any] | None,
        columns: str | Iterable[str] | None = None,
        output_all_columns: bool = False,
    ) -> Self:
        """Returns a new dataset with this transform. The arguments are those of `set_transform`."""
        transformed = copy.copy(self)
        transformed.set_transform(transform, columns, output_all_columns)
        return transformed

    @contextmanager
    def formatted_as(
        self,
        type: str | None = None,
        columns: str | Iterable[str] | None = None,
        output_all_columns: bool = False,
        **format_kwargs: Any,
    ) -> Iterator[None]:
        """Sets the format, as `set_format` does, until the `with` block ends."""
        before = self._format
        self.set_format(type, columns, output_all_columns, **format_kwargs)
        try:
            yield
        finally:
            self._set_format(before)

    def _set_format(self, format: Format) -> None:
        self._format = format
        for reader in ("_read_row", "_read_dense"):
            vars(self).pop(reader, None)
