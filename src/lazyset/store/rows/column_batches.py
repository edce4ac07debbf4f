"""The parts of one column that are at hand, and reading rows from them."""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lazyset.features.arrays import Integers, from_numbers, to_numbers
from lazyset.features.dtypes import is_number
from lazyset.plan.positions import Positions, as_array, is_ascending, is_run

_SLICES_FOR_A_TAKE = 8
"""So many rows can be cut out one by one in the time that one `take` needs to start."""


class Block(NamedTuple):
    start: int
    stop: int
    array: pa.Array
    weight: int
    """The memory that it takes: none once it is mapped from a file."""
    durable: bool
    """Whether it must be spilled, rather than dropped, to make room."""


class Blocks:
    """Blocks in order of their rows, perhaps with gaps. Immutable, so a reader needs no lock."""

    def __init__(self, arrow_type: pa.DataType, blocks: Sequence[Block] = ()) -> None:
        self.type = arrow_type
        self.all = blocks
        self._starts = [block.start for block in blocks]
        self.num_rows = sum(block.stop - block.start for block in blocks)

    def including(self, block: Block) -> "Blocks":
        if self.find(block.start):
            return self
        place = bisect_right(self._starts, block.start)
        grown = Blocks(self.type)  # Filled by copying lists, since going through thousands of blocks each time is slow.
        grown.all, grown._starts = list(self.all), self._starts.copy()
        grown.all.insert(place, block)
        grown._starts.insert(place, block.start)
        grown.num_rows = self.num_rows + block.stop - block.start
        return grown

    def find(self, row: int) -> Block | None:
        place = bisect_right(self._starts, row)
        return self.all[place - 1] if place and row < self.all[place - 1].stop else None

    @cached_property
    def value(self) -> Callable[[int], Any]:
        """Gives one row as a Python value. An absent row raises `IndexError`."""
        if self._starts == [0]:
            return value_getter(self.all[0].array)
        return partial(_value_among, self.all, self._starts, {})

    def read(self, rows: Positions) -> pa.ChunkedArray:
        """Rows that are all at hand. A range is not copied."""
        if not len(rows):
            return pa.chunked_array([], self.type)
        if is_run(rows):
            return pa.chunked_array(list(self._slices(rows[0], rows[-1] + 1)))
        rows = as_array(rows)
        if len(self.all) == 1:
            return pa.chunked_array([self._take_from_only_block(rows)])
        if len(rows) <= _SLICES_FOR_A_TAKE * len(self.all):
            return pa.chunked_array([pa.concat_arrays(self._single_rows(rows))])
        if is_ascending(rows):
            return pa.chunked_array(self._takes(rows))
        order = np.argsort(rows)
        return unsort(self._takes(rows[order]), order)

    def read_numbers(self, rows: Integers) -> np.ndarray | None:
        """A copy of the rows, if they are in the only block, and that holds numbers or lists of as many each."""
        if self._starts != [0] or self._numbers is None:
            return None
        try:
            return self._numbers.take(rows, axis=0)
        except IndexError:
            return None

    def _slices(self, start: int, stop: int) -> Iterator[pa.Array]:
        place = bisect_right(self._starts, start) - 1
        while start < stop:
            block = self.all[place]
            yield block.array.slice(start - block.start, min(stop, block.stop) - start)
            start, place = block.stop, place + 1

    def _single_rows(self, rows: Integers) -> list[pa.Array]:
        places = np.searchsorted(self._bounds, rows, side="right") - 1
        arrays, offsets = self._arrays, rows - self._bounds[places]
        return [arrays[place].slice(offset, 1) for place, offset in zip(places.tolist(), offsets.tolist(), strict=True)]

    def _takes(self, ascending: Integers) -> list[pa.Array]:
        # Block by block, because `take` on a chunked array first copies all of it.
        cuts = np.searchsorted(ascending, self._bounds)
        return [
            take(self.all[place].array, ascending[cuts[place] : cuts[place + 1]] - self._starts[place])
            for place in np.flatnonzero(np.diff(cuts)).tolist()
        ]

    def _take_from_only_block(self, rows: Integers) -> pa.Array:
        block, matrix = self.all[0], self._numbers
        rows = rows - block.start if block.start else rows
        if matrix is None or matrix.ndim == 1:
            return take(block.array, rows)
        taken = matrix.take(rows, axis=0)
        items = pa.Array.from_buffers(self.type.value_type, taken.size, [None, pa.py_buffer(taken)], 0)
        if pa.types.is_fixed_size_list(self.type):
            return pa.FixedSizeListArray.from_arrays(items, matrix.shape[1])
        offsets = pa.py_buffer(np.arange(0, len(items) + 1, matrix.shape[1], dtype=np.int64))
        return pa.Array.from_buffers(self.type, len(rows), [None, offsets], 0, children=[items])

    @cached_property
    def _arrays(self) -> list[pa.Array]:
        return [block.array for block in self.all]

    @cached_property
    def _bounds(self) -> Integers:
        return np.array([*self._starts, self.all[-1].stop], np.int64)

    @cached_property
    def _numbers(self) -> np.ndarray | None:
        """The only block as a vector or a matrix. Arrow gathers lists an item at a time, numpy a row at a time."""
        array = self.all[0].array
        if is_number(self.type) and not array.null_count:
            return to_numbers(array)
        listed = pa.types.is_large_list(self.type) or pa.types.is_fixed_size_list(self.type)
        if not listed or not is_number(self.type.value_type) or array.null_count:
            return None
        shortest, longest = pc.min_max(pc.list_value_length(array)).as_py().values()
        items = array.flatten()
        return to_numbers(items).reshape(-1, longest) if 0 < shortest == longest and not items.null_count else None


def _value_among(blocks: Sequence[Block], starts: list[int], getters: dict[int, Callable[[int], Any]], row: int) -> Any:
    place = bisect_right(starts, row) - 1
    if place < 0:
        raise IndexError(row)
    if (getter := getters.get(place)) is None:
        getter = getters[place] = value_getter(blocks[place].array)
    return getter(row - starts[place])


def value_getter(array: pa.Array) -> Callable[[int], Any]:
    """Numbers and text come straight from the buffers, several times faster than through an Arrow scalar."""
    if array.null_count:
        pass
    elif is_number(array.type) and array.type != pa.float16():
        numbers = to_numbers(array)
        return numbers.data.__getitem__ if numbers.flags.aligned else numbers.item
    elif array.type == pa.large_string() and array.buffers()[2] is not None:
        first = array.offset
        offsets, data = (
            memoryview(array.buffers()[1])[first * 8 : (first + len(array) + 1) * 8].cast("q"),
            memoryview(array.buffers()[2]),
        )
        return lambda row: str(data[offsets[row] : offsets[row + 1]], "utf-8")
    return lambda row: array[row].as_py()


def take(array: pa.Array, rows: Integers) -> pa.Array:
    return array.take(from_numbers(rows))


def unsort(parts: Sequence[pa.Array], order: Integers) -> pa.ChunkedArray:
    """Values that were read for `rows[order]`, put back in the order of `rows`."""
    places = np.empty_like(order)
    places[order] = np.arange(len(order))
    return pa.chunked_array([take(parts[0] if len(parts) == 1 else pa.concat_arrays(parts), places)])


def joined(blocks: Sequence[Block]) -> Block:
    """One block in memory with the rows of several adjacent ones."""
    array = pa.concat_arrays([block.array for block in blocks])
    durable = any(block.durable for block in blocks)
    return Block(blocks[0].start, blocks[-1].stop, array, array.get_total_buffer_size(), durable)


def adjacent_runs(blocks: Sequence[Block], most_bytes: int) -> Iterator[list[Block]]:
    """The blocks in groups that may be joined. A mapped block stays alone."""
    run: list[Block] = []
    weight = 0
    for block in blocks:
        joins = run and run[-1].stop == block.start and run[-1].durable == block.durable
        if run and not (joins and weight and block.weight and weight + block.weight <= most_bytes):
            yield run
            run, weight = [], 0
        run.append(block)
        weight += block.weight
    if run:
        yield run
