"""Cutting and joining chunks into groups of a chosen size."""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from functools import reduce
from itertools import chain

import numpy as np
import pyarrow as pa

from lazyset.config import BATCH_BYTES
from lazyset.features import Features
from lazyset.features.arrays import concat_tables, take_rows
from lazyset.features.cast import conform
from lazyset.features.to_python import to_rows
from lazyset.features.types import NULL, identical
from lazyset.features.widen import widen
from lazyset.streaming.batch import ArrowRows, Chunk, Marks, Record, State

_SHORT = 16
_MOST_PINNED_BYTES = 2 * BATCH_BYTES
_MOST_COALESCED_ROWS = 2048


class Group:
    """Chunks on their way to becoming one."""

    def __init__(self) -> None:
        self.length = 0
        self._parts: list[tuple[pa.Table, Features] | list[Record]] = []
        self._short: list[Chunk] = []
        self._pinned: dict[ArrowRows, int] = {}
        self._starts: list[int] = []
        self._marks: list[tuple[Marks, int]] = []
        self._only: Chunk | None = None

    def add(self, chunk: Chunk) -> None:
        if self._only is not None:
            self._hold(self._only)
        self._only = None if self.length else chunk
        if self.length:
            self._hold(chunk)
        self._starts.append(self.length)
        self._marks.append((chunk.marks, chunk.offset))
        self.length += chunk.length

    def joined(self) -> Chunk:
        if self._only is not None:
            return self._only
        self._copy_short_chunks()
        starts, members = self._starts, self._marks

        def after(count: int) -> State:
            place = bisect_left(starts, count) - 1
            marks, offset = members[place]
            return marks(offset + count - starts[place])

        tables = [part for part in self._parts if isinstance(part, tuple)]
        if len(tables) == len(self._parts):
            return Chunk.of_table(*united(tables), after)
        records = chain.from_iterable(part if isinstance(part, list) else to_rows(*part) for part in self._parts)
        return Chunk(list(records), 0, self.length, after)

    def _hold(self, chunk: Chunk) -> None:
        if isinstance(chunk.data, ArrowRows) and chunk.length < _SHORT:
            if chunk.data not in self._pinned:
                # After a strict filter, each row would keep a whole table alive.
                if sum(self._pinned.values()) > _MOST_PINNED_BYTES:
                    self._copy_short_chunks()
                self._pinned[chunk.data] = chunk.data.nbytes
            self._short.append(chunk)
            return
        if self._short:
            self._copy_short_chunks()
        self._parts.append(chunk.records() if isinstance(chunk.data, list) else chunk.table())

    def _copy_short_chunks(self) -> None:
        """With one `take` from each of their tables, rather than a slice for each."""
        if not self._short:
            return
        wanted: dict[object, list[int]] = {data: [] for data in self._pinned}
        numbers = {id(data): number for number, data in enumerate(wanted)}
        owners = []
        for chunk in self._short:
            wanted[chunk.data].extend(range(chunk.start, chunk.start + chunk.length))
            owners += [numbers[id(chunk.data)]] * chunk.length
        table, features = united(
            [(take_rows(data.table, np.array(wanted[data])), data.features) for data in self._pinned]
        )
        if len(wanted) > 1:
            table = take_rows(table, np.argsort(np.argsort(owners, kind="stable")))
        self._parts.append((table, features))
        self._short, self._pinned = [], {}


def grouped(chunks: Iterable[Chunk], size: int | None) -> Iterator[Chunk]:
    """Groups of exactly `size` rows, and then the rest. Without a size, one group."""
    group = Group()
    for chunk in chunks:
        start = 0
        while size and group.length + chunk.length - start >= size:
            stop = start + size - group.length
            group.add(chunk.slice(start, stop))
            yield group.joined()
            group, start = Group(), stop
        if start < chunk.length:
            group.add(chunk.slice(start, chunk.length) if start else chunk)
    if group.length:
        yield group.joined()


def multiples(chunks: Iterable[Chunk], size: int) -> Iterator[Chunk]:
    """Chunks whose lengths `size` divides, and then the rest."""
    group = Group()
    for chunk in chunks:
        start = 0
        if group.length:  # Only these few rows are copied.
            group.add(chunk.slice(0, start := min(size - group.length, chunk.length)))
            if group.length < size:
                continue
            yield group.joined()
            group = Group()
        if (stop := chunk.length - (chunk.length - start) % size) > start:
            yield chunk.slice(start, stop)
        if stop < chunk.length:
            group.add(chunk.slice(stop, chunk.length))
    if group.length:
        yield group.joined()


def joined(chunks: Iterable[Chunk]) -> Chunk:
    group = Group()
    for chunk in chunks:
        group.add(chunk)
    return group.joined()


def every(chunk: Chunk, size: int) -> Marks:
    """For a step that gives one row for each `size` of these, or for the fewer that are left."""
    marks, offset, length = chunk.marks, chunk.offset, chunk.length
    return lambda count: marks(offset + min(count * size, length))


def coalesced(chunks: Iterable[Chunk], most: int = _MOST_COALESCED_ROWS) -> Iterator[Chunk]:
    """Small chunks joined, for a step that costs the same for one row as for many. The first come soonest."""
    group, size = Group(), 1
    try:
        for chunk in chunks:
            group.add(chunk)
            if group.length >= size:
                full, group, size = group, Group(), min(size * 4, most)
                yield full.joined()
    except Exception:
        if group.length:  # The rows before a failing one are still delivered.
            yield group.joined()
        raise
    if group.length:
        yield group.joined()


def regrouped(
    groups: Iterable[Chunk], state: State, transform: Callable[[Chunk, int], Chunk | None]
) -> Iterator[Chunk]:
    """For a step that turns each group of rows into any rows. It is given the group and the rows before it.

    Its state is its input's before the current group, and how many of that group's results were delivered.
    Resuming computes that one group again.
    """
    before, seen, skipped = state["input"], state["seen"], state["delivered"]
    for group in groups:
        after = group.state_after(group.length)
        result = transform(group, seen)
        if result is not None and skipped < result.length:
            marks = _group_marks(
                {"input": before, "seen": seen}, {"input": after, "seen": seen + group.length}, result.length
            )
            yield result.marked(marks).slice(skipped, result.length)
        before, seen, skipped = after, seen + group.length, 0


def _group_marks(before: State, after: State, length: int) -> Marks:
    return lambda count: before | {"delivered": count} if count < length else after | {"delivered": 0}


def united(parts: list[tuple[pa.Table, Features]]) -> tuple[pa.Table, Features]:
    features = parts[0][1]
    if all(own is features or identical(own, features) for _, own in parts):
        return concat_tables([table for table, _ in parts]), features
    names = dict.fromkeys(name for _, own in parts for name in own)
    features = Features({name: reduce(widen, (own.get(name, NULL) for _, own in parts)) for name in names})
    return concat_tables([conform(table, features) for table, _ in parts]), features
