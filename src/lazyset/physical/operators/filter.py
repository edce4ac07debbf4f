"""The operator of a filter: the numbers of the rows that pass, found from the first row on."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from lazyset.features import Features
from lazyset.features.arrays import Integers
from lazyset.physical.operators.base import Located, Operator, Rows, Step, beside
from lazyset.physical.results import known_length
from lazyset.plan.node import Node
from lazyset.plan.positions import ENDLESS, Positions, compose, highest
from lazyset.progress import progress
from lazyset.store.rows.stored import StoredRows


class Kept(NamedTuple):
    """The rows that pass, counted from the first that was tested."""

    rows: Integers
    computed: pa.Table | None = None
    """Their values in the columns that were computed on the way, by steps that are fused with the filter."""


class FilterOperator(Operator):
    def __init__(
        self, rows: Rows, child: Node, step: Step[Kept], label: str, columns: Sequence[str], computed: Features
    ) -> None:
        super().__init__()
        self._rows, self.child, self.step, self._label, self._columns = rows, child, step, label, columns
        self._store = StoredRows(computed, "computed columns")
        self._kept = np.empty(0, np.int64)
        self._count = self._tested = 0

    @property
    def num_rows(self) -> int | None:
        return self._count if self.finished else None

    @property
    def row_bytes(self) -> int:
        return self._store.row_bytes if self._store.features else 0

    @property
    def rows_so_far(self) -> tuple[int, int]:
        """How many rows have gone in, and how many have come out."""
        return self._tested, self._count

    @property
    def positions(self) -> Positions:
        """The child's numbers for the rows that have passed so far."""
        return range(self._count) if self._count == self._tested else self._kept[: self._count]

    def count(self, limit: int) -> int:
        if self._count < limit and not self.finished:
            with self._lock, progress(self._label, known_length(self.child), done=self._tested) as advance:
                while self._count < limit and not self.finished:
                    advance(self.run_next(limit - self._count))
        return min(limit, self._count)

    def locate(self, columns: Sequence[str], rows: Positions) -> Located:
        self.count(highest(rows) + 1)
        return Located(self._store, self.child, compose(self.positions, rows))

    def result(self) -> Node:
        self.finish()
        return self._result

    def run_next(self, lacking: int = 1) -> int:
        """Tests the next rows, the more of them the more are lacking, and returns how many those were."""
        stop = min(self._tested + self.step.task_rows(lacking), ENDLESS)
        span = range(self._tested, self._rows.count(self.child, stop))
        while self._tested < span.stop:
            with self.stopwatch.running():
                self._accept(*self.step.run(range(self._tested, span.stop), range(self._tested, ENDLESS)))
        if span.stop < stop or self._tested == known_length(self.child):
            self.finished = True
            self.step.finish()
        return self._tested - span.start

    @cached_property
    def _result(self) -> Node:
        return beside(self.child, self.positions, self._store, self._columns)

    def _accept(self, span: range, kept: Kept) -> None:
        count = self._count + len(kept.rows)
        if count > len(self._kept):
            self._kept = np.concatenate([self._kept[: self._count], np.empty(count, np.int64)])
        self._kept[self._count : count] = kept.rows + span.start
        if kept.computed is not None:
            self._store.append(kept.computed)
        self._count, self._tested = count, span.stop
