"""A column that grows a batch at a time, within the memory budget that all such columns share."""

import itertools
from collections.abc import Callable
from weakref import WeakSet

import pyarrow as pa

from lazyset.config import memory_budget
from lazyset.plan.positions import Positions
from lazyset.runtime.forks import after_fork, is_forked
from lazyset.runtime.threads import Lock
from lazyset.store.rows.column_batches import ColumnBatch, ColumnBatches, adjacent_runs, joined
from lazyset.store.spill import spill

_TIDY_EVERY = 64
_TIDY_BYTES = 4 << 20
_SPILLED_BATCH_BYTES = 128 << 20
# Costs are in bytes that could be copied in the same time.
_COST_OF_A_TAKE, _COST_OF_SORTING_A_ROW = 16 << 10, 128
_NARROW_BYTES = 32
_FORKED_SHARE = 8

_lock = Lock()
_clock = itertools.count()
_columns: WeakSet["BatchedColumn"] = WeakSet()
_at_most_in_memory = 0


class BatchedColumn:
    def __init__(self, arrow_type: pa.DataType) -> None:
        self.batches = ColumnBatches(arrow_type)
        self._last_use = next(_clock)
        self._added = self._newest = 0
        self._gather_cost = 0
        self.is_shared = False
        """Whether other processes map the same batches. Joining them would give each process a copy of its own."""

    def add(self, start: int, array: pa.Array, *, durable: bool = True, mapped: bool = False) -> ColumnBatch:
        """Holds `array` as the rows from `start`. Unless it is durable, it may be gone by the next read."""
        batch = ColumnBatch(start, start + len(array), array, 0 if mapped else array.nbytes, durable)
        with _lock:
            if len(array):
                self.batches = self.batches.including(batch)
            _columns.add(self)
            self._last_use, self._newest = next(_clock), start
            self._added += durable
            if durable and self._added % _TIDY_EVERY == 0:
                self._tidy()
            _account_for(batch.weight)
        return batch

    def read(self, rows: Positions, batches: ColumnBatches | None = None, *, again: bool = True) -> pa.ChunkedArray:
        """Returns rows that the column holds, or that `batches` do, if the caller has looked at the column before.

        Without `again` no row is read twice, so only a narrow column repays the copy that makes gathering cheap.
        """
        batches = batches or self.batches
        self._last_use = next(_clock)
        column = batches.read(rows)
        if self.is_shared or not batches.would_gain_by_joining(rows):
            return column
        if again or column.nbytes <= _NARROW_BYTES * len(rows):
            overhead = _COST_OF_SORTING_A_ROW * len(rows) + _COST_OF_A_TAKE * min(len(rows), len(batches.all))
            self._pay_for_gather(column.nbytes + overhead)
        return column

    def converted(self, arrow_type: pa.DataType, convert: Callable[[pa.Array], pa.Array]) -> "BatchedColumn":
        column = BatchedColumn(arrow_type)
        for batch in self.batches.all:
            column.add(batch.start, convert(batch.array))
        return column

    def keep_only_near(self, start: int, stop: int) -> None:
        """Drops the batches outside these rows that can be decoded again."""
        self._keep(lambda batch: batch.durable or not batch.weight or (batch.start < stop and batch.stop > start))

    @property
    def weight(self) -> int:
        return sum(batch.weight for batch in self.batches.all)

    def _keep(self, wanted: Callable[[ColumnBatch], bool]) -> None:
        with _lock:
            self.batches = ColumnBatches(self.batches.type, list(filter(wanted, self.batches.all)))

    def _tidy(self) -> None:
        """Joins small batches, so that a result computed in many of them stays cheap to search."""
        runs = adjacent_runs(self.batches.all, _TIDY_BYTES)
        self.batches = ColumnBatches(self.batches.type, [run[0] if len(run) == 1 else joined(run) for run in runs])

    def _pay_for_gather(self, cost: int) -> None:
        """Joins the batches, once gathering across them has cost a good part of what that copy would."""
        self._gather_cost += cost
        if self._gather_cost < 0:
            return
        with _lock:
            batches = self.batches
            whole = batches.all and batches.num_rows == batches.all[-1].stop - batches.all[0].start
            nbytes = sum(batch.weight or batch.array.get_total_buffer_size() for batch in batches.all)
            fits = nbytes <= _budget() // 2  # The batches stay until their copy is complete.
            if whole and fits and nbytes <= self._gather_cost * 2:
                self.batches = ColumnBatches(batches.type, [joined(batches.all)._replace(durable=True)])
                _account_for(nbytes)
            elif not whole or not fits:
                self._gather_cost = -nbytes // 2

    def _shed(self) -> None:
        # The newest batch is being read, and dropping it would have it decoded again for every batch.
        self._keep(lambda batch: batch.durable or not batch.weight or batch.start == self._newest)
        in_memory = [batch for batch in self.batches.all if batch.weight and batch.durable]
        if in_memory:
            staying = [batch for batch in self.batches.all if not (batch.weight and batch.durable)]
            runs = list(adjacent_runs(in_memory, _SPILLED_BATCH_BYTES))
            arrays = spill((joined(run).array for run in runs), self.batches.type)
            spilled = [
                ColumnBatch(run[0].start, run[-1].stop, array, 0, True) for run, array in zip(runs, arrays, strict=True)
            ]
            self.batches = ColumnBatches(self.batches.type, sorted(staying + spilled, key=lambda batch: batch.start))


def _budget() -> int:
    # DataLoader workers come in numbers, and none knows what the others hold.
    return memory_budget() // (_FORKED_SHARE if is_forked() else 1)


def _account_for(weight: int) -> None:
    """Counts new bytes, and beyond the budget sheds the columns that have gone unused the longest."""
    global _at_most_in_memory
    _at_most_in_memory += weight
    if _at_most_in_memory <= _budget():
        return
    by_last_use = sorted(_columns, key=lambda column: column._last_use)
    _at_most_in_memory = sum(column.weight for column in by_last_use)
    for column in by_last_use:
        if _at_most_in_memory <= _budget() * 3 // 4:
            return
        _at_most_in_memory -= column.weight
        column._shed()
        pa.default_memory_pool().release_unused()  # The allocator would keep it for the thread that decoded it.


def _after_fork() -> None:
    """Resets the count. A child shares what it inherits, so only the columns that it adds to count against it."""
    global _at_most_in_memory
    _at_most_in_memory = 0
    _columns.clear()


after_fork(_after_fork)
