"""The batches that are held of one column, and reading rows from them."""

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


class ColumnBatch(NamedTuple):
    start: int
    stop: int
    array: pa.Array
    weight: int
    """The memory that it takes: none once it is mapped from a file."""
    durable: bool
    """Whether it must be spilled, rather than dropped, to make room."""


class ColumnBatches:
    """Batches in order of their rows, perhaps with gaps. Immutable, so a reader needs no lock."""

    def __init__(self, arrow_type: pa.DataType, batches: Sequence[ColumnBatch] = ()) -> None:
        self.type = arrow_type
        self.all = batches
        self._starts = [batch.start for batch in batches]
        self.num_rows = sum(batch.stop - batch.start for batch in batches)

    def including(self, batch: ColumnBatch) -> "ColumnBatches":
        if self.find(batch.start):
            return self
        index = bisect_right(self._starts, batch.start)
        # It is filled by copying lists, since going through thousands of batches each time is slow.
        grown = ColumnBatches(self.type)
        grown.all, grown._starts = list(self.all), self._starts.copy()
        grown.all.insert(index, batch)
        grown._starts.insert(index, batch.start)
        grown.num_rows = self.num_rows + batch.stop - batch.start
        return grown

    def find(self, row: int) -> ColumnBatch | None:
        index = bisect_right(self._starts, row)
        return self.all[index - 1] if index and row < self.all[index - 1].stop else None

    @cached_property
    def value(self) -> Callable[[int], Any]:
        """Returns a function that gives one row as a Python value, and raises `IndexError` for an absent row."""
        if self._starts == [0]:
            return value_getter(self.all[0].array)
        return partial(_value_among, self.all, self._starts, {})

    def read(self, rows: Positions) -> pa.ChunkedArray:
        """Returns these rows, all of which must be held. A range is not copied."""
        if not len(rows):
            return pa.chunked_array([], self.type)
        if is_run(rows):
            return pa.chunked_array(list(self._slices(rows[0], rows[-1] + 1)))
        rows = as_array(rows)
        if len(self.all) == 1:
            return pa.chunked_array([self._take_from_only_batch(rows)])
        if len(rows) <= _SLICES_FOR_A_TAKE * len(self.all):
            return pa.chunked_array([self._one_by_one(rows)])
        if is_ascending(rows):
            return pa.chunked_array(self._takes(rows))
        order = np.argsort(rows)
        return unsort(self._takes(rows[order]), order)

    def would_gain_by_joining(self, rows: Positions) -> bool:
        """Tells whether one batch would give these rows more quickly. Many rows in order are taken as quickly as is."""
        if len(self.all) <= 1 or not len(rows) or is_run(rows):
            return False
        return len(rows) <= _SLICES_FOR_A_TAKE * len(self.all) or not is_ascending(rows)

    def read_numbers(self, rows: Integers) -> np.ndarray | None:
        """Returns a copy of the rows, or None unless the only batch has them, as numbers or equally long lists."""
        if self._starts != [0] or self._numbers is None:
            return None
        try:
            return self._numbers.take(rows, axis=0)
        except IndexError:
            return None

    def _slices(self, start: int, stop: int) -> Iterator[pa.Array]:
        index = bisect_right(self._starts, start) - 1
        while start < stop:
            batch = self.all[index]
            yield batch.array.slice(start - batch.start, min(stop, batch.stop) - start)
            start, index = batch.stop, index + 1

    def _one_by_one(self, rows: Integers) -> pa.Array:
        indices = np.searchsorted(self._bounds, rows, side="right") - 1
        located = zip(indices.tolist(), (rows - self._bounds[indices]).tolist(), strict=True)
        if (vectors := self._vectors) is not None:  # An Arrow slice costs ten times as much as a numpy item.
            return from_numbers(np.array([vectors[index][offset] for index, offset in located], vectors[0].dtype))
        arrays = self._arrays
        return pa.concat_arrays([arrays[index].slice(offset, 1) for index, offset in located])

    def _takes(self, ascending: Integers) -> list[pa.Array]:
        # Batch by batch, because `take` on a chunked array first copies all of it.
        cuts = np.searchsorted(ascending, self._bounds)
        return [
            take(self.all[index].array, ascending[cuts[index] : cuts[index + 1]] - self._starts[index])
            for index in np.flatnonzero(np.diff(cuts)).tolist()
        ]

    def _take_from_only_batch(self, rows: Integers) -> pa.Array:
        batch, matrix = self.all[0], self._numbers
        rows = rows - batch.start if batch.start else rows
        if matrix is None or matrix.ndim == 1:
            return take(batch.array, rows)
        taken = matrix.take(rows, axis=0)
        items = pa.Array.from_buffers(self.type.value_type, taken.size, [None, pa.py_buffer(taken)], 0)
        if pa.types.is_fixed_size_list(self.type):
            return pa.FixedSizeListArray.from_arrays(items, matrix.shape[1])
        offsets = pa.py_buffer(np.arange(0, len(items) + 1, matrix.shape[1], dtype=np.int64))
        return pa.Array.from_buffers(self.type, len(rows), [None, offsets], 0, children=[items])

    @cached_property
    def _arrays(self) -> list[pa.Array]:
        return [batch.array for batch in self.all]

    @cached_property
    def _vectors(self) -> list[np.ndarray] | None:
        """Returns each batch as a numpy array, or None unless all hold numbers without nulls."""
        is_dense = is_number(self.type) and not any(array.null_count for array in self._arrays)
        return list(map(to_numbers, self._arrays)) if is_dense else None

    @cached_property
    def _bounds(self) -> Integers:
        return np.array([*self._starts, self.all[-1].stop], np.int64)

    @cached_property
    def _numbers(self) -> np.ndarray | None:
        """Returns the only batch as a vector or a matrix, or None. numpy gathers lists by row, and Arrow by item."""
        array = self.all[0].array
        if is_number(self.type) and not array.null_count:
            return to_numbers(array)
        listed = pa.types.is_large_list(self.type) or pa.types.is_fixed_size_list(self.type)
        if not listed or not is_number(self.type.value_type) or array.null_count:
            return None
        shortest, longest = pc.min_max(pc.list_value_length(array)).as_py().values()
        items = array.flatten()
        return to_numbers(items).reshape(-1, longest) if 0 < shortest == longest and not items.null_count else None


def _value_among(
    batches: Sequence[ColumnBatch], starts: list[int], getters: dict[int, Callable[[int], Any]], row: int
) -> Any:
    index = bisect_right(starts, row) - 1
    if index < 0:
        raise IndexError(row)
    if (getter := getters.get(index)) is None:
        getter = getters[index] = value_getter(batches[index].array)
    return getter(row - starts[index])


def value_getter(array: pa.Array) -> Callable[[int], Any]:
    """Returns a function from a row to its value. Numbers and text skip Arrow's scalars, which are far slower."""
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


def unsort(arrays: Sequence[pa.Array], order: Integers) -> pa.ChunkedArray:
    """Returns values that were read for `rows[order]`, put back in the order of `rows`."""
    indices = np.empty_like(order)
    indices[order] = np.arange(len(order))
    return pa.chunked_array([take(arrays[0] if len(arrays) == 1 else pa.concat_arrays(arrays), indices)])


def joined(batches: Sequence[ColumnBatch]) -> ColumnBatch:
    """Returns one batch in memory with the rows of several adjacent ones."""
    array = pa.concat_arrays([batch.array for batch in batches])
    durable = any(batch.durable for batch in batches)
    return ColumnBatch(batches[0].start, batches[-1].stop, array, array.get_total_buffer_size(), durable)


def adjacent_runs(batches: Sequence[ColumnBatch], most_bytes: int) -> Iterator[list[ColumnBatch]]:
    """Yields the batches in groups that may be joined. A mapped batch stays alone."""
    run: list[ColumnBatch] = []
    weight = 0
    for batch in batches:
        joins = run and run[-1].stop == batch.start and run[-1].durable == batch.durable
        if run and not (joins and weight and batch.weight and weight + batch.weight <= most_bytes):
            yield run
            run, weight = [], 0
        run.append(batch)
        weight += batch.weight
    if run:
        yield run
