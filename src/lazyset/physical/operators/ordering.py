"""Sorts, and the shuffles and shards whose input's length was not known when they were planned."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lazyset.config import memory_budget
from lazyset.engines.host import Planned, sorts_alike
from lazyset.errors import QueryError
from lazyset.features.arrays import Integers
from lazyset.physical.budget import afford_bytes
from lazyset.physical.operators.base import Rows, Selecting, key_bytes
from lazyset.plan.nodes import Memo, Project, Shard, Shuffle, Sort
from lazyset.plan.positions import ENDLESS, Positions, positions_given_length

_TOP_ROWS, _LEAST_SAVING = 1024, 32


class Ordering(Selecting):
    def __init__(self, rows: Rows, node: Sort | Shard | Shuffle) -> None:
        super().__init__(rows, node.child)
        self._step = replace(node, memo=Memo())
        self._positions: Positions = range(0)

    @property
    def num_rows(self) -> int | None:
        return len(self._positions) if self.finished else None

    def positions(self) -> Positions:
        return self._positions

    def reach(self, wanted: int) -> int:
        with self._lock:
            if not self.finished and len(self._positions) < max(wanted, 1):
                with self.stopwatch.running():
                    self._order(wanted)
        return min(wanted, len(self._positions))

    def _order(self, wanted: int) -> None:
        length, step = self._rows.reach(self._child, ENDLESS), self._step
        if isinstance(step, Sort):
            # The top rows cost a fraction of the whole order, which is found if a reader goes past them.
            count = _TOP_ROWS if wanted <= _TOP_ROWS and length > _TOP_ROWS * _LEAST_SAVING else length
            self._positions = self._sort(step, length, count)
        else:
            self._positions = positions_given_length(step, length)
        self.finished = not isinstance(step, Sort) or len(self._positions) == length

    def _sort(self, sort: Sort, length: int, count: int) -> Positions:
        """Returns at least the first `count` row numbers. The other columns than the keys pass through no engine."""
        if length < 2:
            return range(length)
        sort = replace(sort, child=self._rows.resolve_all(Project.keeping(sort.child, sort.reads)))
        afford_bytes(length * key_bytes(sort.child))
        if not sorts_alike(sort):
            return _sort_with_arrow(self._rows.fetch(sort.child, sort.reads, range(length)), sort)
        from lazyset.engines import polars

        if length < polars.row_limit() and length * key_bytes(sort.child) <= memory_budget():
            return polars.sort_order(Planned(sort.child, self._rows), sort.keys, sort.nulls_last, count)
        from lazyset.engines import duckdb

        return duckdb.sort_order(sort, self._rows)


def _sort_with_arrow(keys: pa.Table, sort: Sort) -> Integers:
    nulls = "at_end" if sort.nulls_last else "at_start"
    # By position, since Arrow reads a name with a leading dot as a path.
    by = [
        (str(sort.reads.index(key.column)), "descending" if key.descending else "ascending", nulls) for key in sort.keys
    ]
    try:
        numbered = keys.rename_columns([str(number) for number in range(keys.num_columns)])
        return pc.sort_indices(numbered, by).to_numpy().astype(np.int64)
    except pa.ArrowException:
        raise QueryError(
            f"Values of {sort.child.features} have no order. Derive a number or a string to sort by, with with_columns."
        ) from None
