"""Indexing and iterating."""

import operator
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import Any, SupportsIndex

import numpy as np

from lazyset.api.arguments import at_least, integers_of
from lazyset.api.column import Column, TransformedColumn
from lazyset.api.dataset.base import Indexed
from lazyset.errors import require_columns
from lazyset.features.arrays import slice_table
from lazyset.features.types import has_media
from lazyset.formatting.arrays import ArrayPresenter
from lazyset.physical.bounds import checked_rows, sliced_rows
from lazyset.physical.direct_reads import DenseReader, dense_reader, python_row_reader
from lazyset.physical.reader import access
from lazyset.physical.results import is_pending
from lazyset.plan.nodes import Project
from lazyset.plan.optimize import optimize
from lazyset.plan.positions import Positions
from lazyset.udf.calling import came_from_a_function

_WINDOW_BYTES = 4 << 20
_ROWS_AT_ONCE = 512


class Reading(Indexed):
    _read_row: Callable[[int], Any] | None = None
    _read_dense: DenseReader | None = None

    def __getitem__(self, key: int | slice | str | Iterable[int]) -> Any:
        """Returns a row for a number, a batch for a slice or several numbers, and a lazy column for a name."""
        if type(key) is int and self._read_row is not None and 0 <= key < self.num_rows:
            return self._read_row(key)
        if isinstance(key, str):
            return self._column(key)
        if isinstance(key, slice):
            return self._batch(sliced_rows(self._plan, key))
        if isinstance(key, Iterable) and getattr(key, "ndim", 1) > 0:
            return self._batch(self._positions(key))
        if isinstance(key, bool | np.bool_) or not isinstance(key, SupportsIndex):
            raise TypeError(f"Index a dataset by row number, slice, list of numbers or column name, not by {key!r}.")
        try:
            return self._row(operator.index(key))
        except IndexError as error:
            if came_from_a_function(error):  # A loop over a wrapper, such as torch's Subset, would take it for the end.
                raise RuntimeError(f"A function raised IndexError while row {key} was being read.") from error
            raise

    def __getitems__(self, keys: Iterable[int]) -> list[Any]:
        """Returns several rows from one read, which is how a torch DataLoader asks for them."""
        table = access.fetch(self._plan, self._shown(), self._positions(keys))
        return self._format.rows_together(table, self._present_features())

    def __iter__(self) -> Iterator[Any]:
        size = 1 if has_media(self._present_features()) or self._format.type == "custom" else _ROWS_AT_ONCE
        return chain.from_iterable(self._batches(size, self._format.rows, whole=False))

    def iter(self, batch_size: int, drop_last_batch: bool = False) -> Iterator[Any]:
        """Yields the rows in order, in batches of `batch_size`."""
        size = at_least(1, "batch_size", batch_size)
        return self._batches(size, self._format.batch, whole=True, least=size if drop_last_batch else 1)

    def _batches(self, size: int, present: Callable[..., Any], *, whole: bool, least: int = 1) -> Iterator[Any]:
        for window in access.windows(self._plan, self._shown(), size if whole else 1, _WINDOW_BYTES):
            features = self._present_features()
            for start in range(0, window.num_rows - least + 1, size):
                yield present(slice_table(window, start, start + size), features)

    def _shown(self) -> list[str]:
        return self._format.shown(self._plan.columns)

    def _row(self, number: int) -> Any:
        [row] = self._positions(range(number, number + 1))
        if self._read_row is None and self._format.type is None and not is_pending(self._plan):
            self._read_row = python_row_reader(self._plan, self._shown())
        return self._read_row(int(row)) if self._read_row else self.__getitems__(range(row, row + 1))[0]

    def _batch(self, rows: Positions) -> Any:
        presenter = self._format.presenter
        if isinstance(presenter, ArrayPresenter) and (numbers := self._dense(rows)):
            return presenter.dense_batch(numbers)
        table = access.fetch(self._plan, self._shown(), rows)
        return self._format.batch(table, self._present_features())

    def _dense(self, rows: Positions) -> dict[str, np.ndarray] | None:
        if isinstance(rows, range) or not len(rows) or self._format.others_too:
            return None
        if self._read_dense is None and not is_pending(self._plan):
            self._read_dense = dense_reader(self._plan, self._shown())
        return self._read_dense(rows) if self._read_dense else None

    def _column(self, name: str) -> Any:
        require_columns([name], self._plan.columns)
        presenter = self._format.presenter_of(name)
        if presenter.name == "custom":
            return TransformedColumn(self._plan, name, self._format)
        column = Column(optimize(Project.keeping(self._plan, [name])), name, presenter)
        if not presenter.tabular:
            return column
        values = column[:]
        return values.rename(name) if self._format.type in ("pandas", "polars") else values

    def _positions(self, indices: Iterable[int]) -> Positions:
        return checked_rows(self._plan, indices if isinstance(indices, range) else integers_of(indices))
