"""A column that grows a block at a time, within the memory budget that all such columns share."""

import itertools
from collections.abc import Callable
from weakref import WeakSet

import pyarrow as pa

from lazyset.config import memory_budget
from lazyset.plan.positions import Positions, is_run
from lazyset.runtime.forks import after_fork, is_forked
from lazyset.runtime.threads import Lock
from lazyset.store.rows.column_batches import Block, Blocks, adjacent_runs, joined
from lazyset.store.spill import spill

_TIDY_EVERY = 64
_TIDY_BYTES = 4 << 20
_SPILLED_BLOCK_BYTES = 128 << 20
# Costs are in bytes that could be copied in the same time.
_COST_OF_A_TAKE, _COST_OF_SORTING_A_ROW = 16 << 10, 128
_NARROW_BYTES = 32
_FORKED_SHARE = 8

_lock = Lock()
_clock = itertools.count()
_columns: WeakSet["BlockColumn"] = WeakSet()
_at_most_in_memory = 0


class BlockColumn:
    def __init__(self, arrow_type: pa.DataType) -> None:
        self.blocks = Blocks(arrow_type)
        self._last_use = next(_clock)
        self._added = self._newest = 0
        self._gather_cost = 0
        self.is_shared = False
        """Whether other processes map the same blocks. Joining them would give each process a copy of its own."""

    def add(self, start: int, array: pa.Array, *, durable: bool = True, mapped: bool = False) -> Block:
        """Hold `array` as the rows from `start`. Unless it is durable, it may be gone by the next read."""
        block = Block(start, start + len(array), array, 0 if mapped else array.nbytes, durable)
        with _lock:
            if len(array):
                self.blocks = self.blocks.including(block)
            _columns.add(self)
            self._last_use, self._newest = next(_clock), start
            self._added += durable
            if durable and self._added % _TIDY_EVERY == 0:
                self._tidy()
            _account_for(block.weight)
        return block

    def read(self, rows: Positions, blocks: Blocks | None = None, *, again: bool = True) -> pa.ChunkedArray:
        """Rows that are at hand: in `blocks`, if the caller has looked at the column before.

        Without `again` no row is read twice, so only a narrow column repays the copy that makes gathering cheap.
        """
        blocks = blocks or self.blocks
        self._last_use = next(_clock)
        column = blocks.read(rows)
        gathered = len(blocks.all) > 1 and not self.is_shared and not is_run(rows) and column.num_chunks == 1
        if gathered and (again or column.nbytes <= _NARROW_BYTES * len(rows)):
            overhead = _COST_OF_SORTING_A_ROW * len(rows) + _COST_OF_A_TAKE * min(len(rows), len(blocks.all))
            self._pay_for_gather(column.nbytes + overhead)
        return column

    def converted(self, arrow_type: pa.DataType, convert: Callable[[pa.Array], pa.Array]) -> "BlockColumn":
        column = BlockColumn(arrow_type)
        for block in self.blocks.all:
            column.add(block.start, convert(block.array))
        return column

    def keep_only_near(self, start: int, stop: int) -> None:
        """Drop the blocks outside these rows that can be decoded again."""
        self._keep(lambda block: block.durable or not block.weight or (block.start < stop and block.stop > start))

    @property
    def weight(self) -> int:
        return sum(block.weight for block in self.blocks.all)

    def _keep(self, wanted: Callable[[Block], bool]) -> None:
        with _lock:
            self.blocks = Blocks(self.blocks.type, list(filter(wanted, self.blocks.all)))

    def _tidy(self) -> None:
        """Join small blocks, so that a result computed in many chunks stays cheap to search."""
        runs = adjacent_runs(self.blocks.all, _TIDY_BYTES)
        self.blocks = Blocks(self.blocks.type, [run[0] if len(run) == 1 else joined(run) for run in runs])

    def _pay_for_gather(self, cost: int) -> None:
        """Join the blocks, once gathering across them has cost a good part of what that copy would."""
        self._gather_cost += cost
        if self._gather_cost < 0:
            return
        with _lock:
            blocks = self.blocks
            whole = blocks.all and blocks.num_rows == blocks.all[-1].stop - blocks.all[0].start
            nbytes = sum(block.weight or block.array.get_total_buffer_size() for block in blocks.all)
            fits = nbytes <= _budget() // 2  # The blocks stay until their copy is complete.
            if whole and fits and nbytes <= self._gather_cost * 2:
                self.blocks = Blocks(blocks.type, [joined(blocks.all)._replace(durable=True)])
                _account_for(nbytes)
            elif not whole or not fits:
                self._gather_cost = -nbytes // 2

    def _shed(self) -> None:
        # The newest block is being read, and dropping it would have it decoded again for every batch.
        self._keep(lambda block: block.durable or not block.weight or block.start == self._newest)
        in_memory = [block for block in self.blocks.all if block.weight and block.durable]
        if in_memory:
            staying = [block for block in self.blocks.all if not (block.weight and block.durable)]
            runs = list(adjacent_runs(in_memory, _SPILLED_BLOCK_BYTES))
            arrays = spill((joined(run).array for run in runs), self.blocks.type)
            spilled = [Block(run[0].start, run[-1].stop, own, 0, True) for run, own in zip(runs, arrays, strict=True)]
            self.blocks = Blocks(self.blocks.type, sorted(staying + spilled, key=lambda block: block.start))


def _budget() -> int:
    # DataLoader workers come in numbers, and none knows what the others hold.
    return memory_budget() // (_FORKED_SHARE if is_forked() else 1)


def _account_for(weight: int) -> None:
    """Count new bytes, and beyond the budget shed the columns that have gone unused the longest."""
    global _at_most_in_memory
    _at_most_in_memory += weight
    if _at_most_in_memory <= _budget():
        return
    own = sorted(_columns, key=lambda column: column._last_use)
    _at_most_in_memory = sum(column.weight for column in own)
    for column in own:
        if _at_most_in_memory <= _budget() * 3 // 4:
            return
        _at_most_in_memory -= column.weight
        column._shed()
        pa.default_memory_pool().release_unused()  # The allocator would keep it for the thread that decoded it.


def _after_fork() -> None:
    """What a child inherits is shared with its parent, so only the columns that it adds to count against it."""
    global _at_most_in_memory
    _at_most_in_memory = 0
    _columns.clear()


after_fork(_after_fork)
