"""Cutting and joining batches into groups of a chosen size."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator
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
from lazyset.streaming.batch import ArrowRows, Checkpoints, Record, State, StreamBatch

_SHORT = 16
_MOST_PINNED_BYTES = 2 * BATCH_BYTES
_MOST_COALESCED_ROWS = 2048


class Group:
    """Collects batches, and joins them into one."""

    def __init__(self) -> None:
        self.length = 0
        self._contents: list[tuple[pa.Table, Features] | list[Record]] = []
        self._short: list[StreamBatch] = []
        self._pinned: dict[ArrowRows, int] = {}
        self._starts: list[int] = []
        self._checkpoints: list[tuple[Checkpoints, int]] = []
        self._only: StreamBatch | None = None

    def add(self, batch: StreamBatch) -> None:
        if self._only is not None:
            self._hold(self._only)
        self._only = None if self.length else batch
        if self.length:
            self._hold(batch)
        self._starts.append(self.length)
        self._checkpoints.append((batch.checkpoints, batch.offset))
        self.length += batch.length

    def joined(self) -> StreamBatch:
        if self._only is not None:
            return self._only
        self._copy_short_batches()
        starts, members = self._starts, self._checkpoints

        def after(count: int) -> State:
            index = bisect_left(starts, count) - 1
            checkpoints, offset = members[index]
            return checkpoints(offset + count - starts[index])

        tables = [content for content in self._contents if isinstance(content, tuple)]
        if len(tables) == len(self._contents):
            return StreamBatch.of_table(*united(tables), after)
        records = chain.from_iterable(
            content if isinstance(content, list) else to_rows(*content) for content in self._contents
        )
        return StreamBatch(list(records), 0, self.length, after)

    def _hold(self, batch: StreamBatch) -> None:
        if isinstance(batch.data, ArrowRows) and batch.length < _SHORT:
            if batch.data not in self._pinned:
                # After a strict filter, each row would keep a whole table alive.
                if sum(self._pinned.values()) > _MOST_PINNED_BYTES:
                    self._copy_short_batches()
                self._pinned[batch.data] = batch.data.nbytes
            self._short.append(batch)
            return
        if self._short:
            self._copy_short_batches()
        self._contents.append(batch.records() if isinstance(batch.data, list) else batch.table())

    def _copy_short_batches(self) -> None:
        """Copies the short batches into one table, with one `take` from each of their tables and not a slice each."""
        if not self._short:
            return
        wanted: dict[object, list[int]] = {data: [] for data in self._pinned}
        numbers = {id(data): number for number, data in enumerate(wanted)}
        owners = []
        for batch in self._short:
            wanted[batch.data].extend(range(batch.start, batch.start + batch.length))
            owners += [numbers[id(batch.data)]] * batch.length
        table, features = united(
            [(take_rows(data.table, np.array(wanted[data])), data.features) for data in self._pinned]
        )
        if len(wanted) > 1:
            table = take_rows(table, np.argsort(np.argsort(owners, kind="stable")))
        self._contents.append((table, features))
        self._short, self._pinned = [], {}


def grouped(batches: Iterable[StreamBatch], size: int | None) -> Iterator[StreamBatch]:
    """Yields groups of exactly `size` rows, and then the rest. Without a size, all rows are one group."""
    group = Group()
    for batch in batches:
        start = 0
        while size and group.length + batch.length - start >= size:
            stop = start + size - group.length
            group.add(batch.slice(start, stop))
            yield group.joined()
            group, start = Group(), stop
        if start < batch.length:
            group.add(batch.slice(start, batch.length) if start else batch)
    if group.length:
        yield group.joined()


def multiples(batches: Iterable[StreamBatch], size: int) -> Iterator[StreamBatch]:
    """Yields batches whose lengths are multiples of `size`, and then the rest."""
    group = Group()
    for batch in batches:
        start = 0
        if group.length:  # Only these few rows are copied.
            group.add(batch.slice(0, start := min(size - group.length, batch.length)))
            if group.length < size:
                continue
            yield group.joined()
            group = Group()
        if (stop := batch.length - (batch.length - start) % size) > start:
            yield batch.slice(start, stop)
        if stop < batch.length:
            group.add(batch.slice(stop, batch.length))
    if group.length:
        yield group.joined()


def joined(batches: Iterable[StreamBatch]) -> StreamBatch:
    group = Group()
    for batch in batches:
        group.add(batch)
    return group.joined()


def every(batch: StreamBatch, size: int) -> Checkpoints:
    """Returns the checkpoints of a step that gives one row for each `size` of these, or for the fewer that are left."""
    checkpoints, offset, length = batch.checkpoints, batch.offset, batch.length
    return lambda count: checkpoints(offset + min(count * size, length))


def coalesced(batches: Iterable[StreamBatch], most: int = _MOST_COALESCED_ROWS) -> Iterator[StreamBatch]:
    """Yields small batches joined, for a step that costs as much for one row as for many. The first come soonest."""
    group, size = Group(), 1
    try:
        for batch in batches:
            group.add(batch)
            if group.length >= size:
                full, group, size = group, Group(), min(size * 4, most)
                yield full.joined()
    except Exception:
        if group.length:  # The rows before a failing one are still delivered.
            yield group.joined()
        raise
    if group.length:
        yield group.joined()


def numbered(batches: Iterable[StreamBatch], first: int) -> Iterator[tuple[StreamBatch, int]]:
    """Yields each batch with the number of its first row, counting from `first`."""
    for batch in batches:
        yield batch, first
        first += batch.length


def regrouped(results: Iterable[tuple[StreamBatch, StreamBatch | None]], state: State) -> Iterator[StreamBatch]:
    """Yields the rows that each group of the input has become, given the groups and their results.

    The step's state is its input's before the current group, and how many of that group's results were delivered.
    Resuming computes that one group again.
    """
    before, seen, skipped = state["input"], state["seen"], state["delivered"]
    for group, result in results:
        after = group.state_after(group.length)
        if result is not None and skipped < result.length:
            checkpoints = _group_checkpoints(
                {"input": before, "seen": seen}, {"input": after, "seen": seen + group.length}, result.length
            )
            yield result.with_checkpoints(checkpoints).slice(skipped, result.length)
        before, seen, skipped = after, seen + group.length, 0


def _group_checkpoints(before: State, after: State, length: int) -> Checkpoints:
    return lambda count: before | {"delivered": count} if count < length else after | {"delivered": 0}


def united(tables: list[tuple[pa.Table, Features]]) -> tuple[pa.Table, Features]:
    features = tables[0][1]
    if all(table_features is features or identical(table_features, features) for _, table_features in tables):
        return concat_tables([table for table, _ in tables]), features
    names = dict.fromkeys(name for _, table_features in tables for name in table_features)
    features = Features(
        {name: reduce(widen, (table_features.get(name, NULL) for _, table_features in tables)) for name in names}
    )
    return concat_tables([conform(table, features) for table, _ in tables]), features
