"""Filters: the row numbers that pass, found from the first row on."""

from collections.abc import Iterable, Iterator
from itertools import repeat

import numpy as np

from lazyset.features.arrays import Integers
from lazyset.physical.operators.base import Rows, Selecting, Step
from lazyset.plan.nodes import Node
from lazyset.plan.positions import ENDLESS, Positions
from lazyset.progress import progress


class Sieve(Selecting):
    """Its step gives the rows of a chunk that pass, counted from the chunk's start."""

    def __init__(self, rows: Rows, child: Node, step: Step[Integers], sizes: Iterable[int], label: str):
        super().__init__(rows, child)
        self.step, self._sizes, self._label = step, iter(sizes), label
        self._kept = np.empty(0, np.int64)
        self._count = self._tested = 0

    @property
    def num_rows(self) -> int | None:
        return self._count if self.finished else None

    @property
    def rows_so_far(self) -> tuple[int, int]:
        """How many have gone in, and how many have come out."""
        return self._tested, self._count

    def positions(self) -> Positions:
        return range(self._count) if self._count == self._tested else self._kept[: self._count]

    def reach(self, wanted: int) -> int:
        if self._count < wanted and not self.finished:
            with self._lock, progress(self._label, self._child.num_rows, done=self._tested) as advance:
                while self._count < wanted and not self.finished:
                    advance(self.run_next_chunk(wanted - self._count))
        return min(wanted, self._count)

    def run_next_chunk(self, lacking: int = 1) -> int:
        """Returns the number of rows tested. It may test several chunks if so many rows are lacking."""
        size = next(self._sizes)
        stop = min(self._tested + size * max(1, min(self._chunks_at_once, lacking // size)), ENDLESS)
        span = range(self._tested, self._rows.reach(self._child, stop))
        while self._tested < span.stop:
            untested = range(self._tested, ENDLESS)
            self._accept(*self._run(self.step, untested[: span.stop - self._tested], untested, size))
        if span.stop < stop or self._tested == self._child.num_rows:
            self.finished = True
            self.step.conclude()
        return self._tested - span.start

    def _accept(self, span: range, passed: Integers) -> None:
        count = self._count + len(passed)
        if count > len(self._kept):
            self._kept = np.concatenate([self._kept[: self._count], np.empty(count, np.int64)])
        self._kept[self._count : count] = passed + span.start
        self._count, self._tested = count, span.stop


def growing_sizes(first: int, most: int, factor: int) -> Iterator[int]:
    """Small at first, so that the first rows come quickly, and then large, so that the rest come cheaply."""
    while first < most:
        yield first
        first *= factor
    yield from repeat(most)
