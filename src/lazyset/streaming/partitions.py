"""Partitions of a source's shards, as a source of their own. Dividing and shuffling a stream both come down to these.

A saved state counts within partitions, so how a shard is cut belongs to the state's format.
"""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from lazyset.features.arrays import slice_table, take_rows
from lazyset.plan import version1
from lazyset.plan.identity import identity_of
from lazyset.plan.positions import shard_range
from lazyset.plan.source import START, Cursor, Medium, ParquetRows, Source, SourceBatch

_LEAST_BYTES = 4096


class Partition(NamedTuple):
    """A shard, or some of its rows, or the rows that begin within some of its bytes."""

    shard: int
    rows: range | None = None
    span: range | None = None
    stride: tuple[int, int] | None = None
    """An index and a count: the shard's part of every so many rows of the source. Earlier footers tell which."""


class Partitions(Source):
    def __init__(self, whole: Source, partitions: Sequence[Partition], *, even: bool = False) -> None:
        self.whole, self.partitions = whole, tuple(partitions)
        self.features, self.num_shards = whole.features, len(partitions)
        self.keeps_shards_whole = whole.keeps_shards_whole
        self.even = even
        """Whether other ranks hold as many rows, so that workers must get equal numbers too."""

    @classmethod
    def of(cls, source: Source) -> "Partitions":
        return (
            source if isinstance(source, Partitions) else cls(source, [Partition(n) for n in range(source.num_shards)])
        )

    def holding(self, partitions: Sequence[Partition]) -> "Partitions":
        return Partitions(self.whole, partitions, even=self.even)

    def rows_of(self, partition: Partition) -> range | None:
        if partition.rows is not None or partition.span is not None:
            return partition.rows
        count = self.whole.shard_rows(partition.shard)
        if count is not None and partition.stride:
            index, step = partition.stride
            return range((index - self.whole.rows_before(partition.shard)) % step, count, step)
        return None if count is None else range(count)

    def sliced(self, start: int, stop: int | None, step: int = 1) -> list[Partition] | None:
        """Returns the partitions that hold a slice of all the rows, if footers tell. It reads as few as it can."""
        kept: list[Partition] = []
        before = 0
        for index, partition in enumerate(self.partitions):
            if stop is None and step == 1 and before >= start:
                return kept + list(self.partitions[index:])
            if stop is not None and before >= stop:
                break
            if (rows := self.rows_of(partition)) is None:
                return None
            first = start - before if before < start else (start - before) % step
            if chosen := rows[first : None if stop is None else stop - before : step]:
                kept.append(Partition(partition.shard, chosen))
            before += len(rows)
        return kept

    def strided_lazily(self, index: int, count: int) -> list[Partition] | None:
        """Returns the partitions of every so many rows without reading footers yet, or None if those are at hand."""
        is_whole = self.partitions == tuple(map(Partition, range(self.whole.num_shards)))
        if not (is_whole and self.medium == "network" and self.whole.shard_rows(0) is not None):
            return None
        return [Partition(shard, stride=(index, count)) for shard in range(self.num_shards)]

    def cut(self, partition: Partition, count: int, least: int = 1) -> list[Partition]:
        """Returns the partition cut into at most `count` consecutive ones, if the format allows any cut.

        A cut within a row group has it decoded twice, so those are made only to reach `least` partitions.
        """
        if count == 1:
            return [partition]
        if (rows := self.rows_of(partition)) is None:
            return self._cut_bytes(partition, count)
        bounds = [0, len(rows)] if self.whole.seeks_rows else self.row_group_bounds(partition.shard, rows)
        if len(bounds) - 1 < (wanted := count if self.whole.seeks_rows else min(least, count)):
            bounds = [len(rows) * n // wanted for n in range(wanted + 1)]
        elif len(bounds) - 1 > count:
            bounds = [bounds[(len(bounds) - 1) * n // count] for n in range(count + 1)]
        return [Partition(partition.shard, rows[a:b]) for a, b in pairwise(bounds) if a < b] or [partition]

    def cut_naturally(self, partition: Partition, size: int) -> list[Partition]:
        """Returns a partition for each row group, or for each `size` bytes of a file of lines."""
        if (rows := self.rows_of(partition)) is None:
            return self._cut_bytes(partition, len(self._span_of(partition) or ()) // size)
        return [
            Partition(partition.shard, rows[a:b]) for a, b in pairwise(self.row_group_bounds(partition.shard, rows))
        ] or [partition]

    def row_group_bounds(self, shard: int, rows: range) -> list[int]:
        """Returns the indices among these rows at which a row group begins or ends."""
        ends = accumulate(group.num_rows for group in self.whole.shard_row_groups(shard) or ())
        return sorted({0, *(bisect_left(rows, end) for end in ends)})

    def _span_of(self, partition: Partition) -> range | None:
        size = self.whole.shard_bytes(partition.shard)
        return partition.span if partition.span is not None or size is None else range(size)

    def _cut_bytes(self, partition: Partition, count: int) -> list[Partition]:
        span = self._span_of(partition)
        if span is None or (count := min(count, len(span) // _LEAST_BYTES)) < 2:
            return [partition]
        shares = (shard_range(len(span), count, index) for index in range(count))
        return [Partition(partition.shard, span=span[share.start : share.stop]) for share in shares]

    def scan(self, shard: int, columns: Sequence[str], start: Cursor = START) -> Iterator[SourceBatch]:
        partition = self.partitions[shard]
        if partition.span is not None:
            return self.whole.scan_bytes(partition.shard, partition.span, columns, start)
        if partition.rows is not None or partition.stride:
            return self._scan_rows(partition.shard, self.rows_of(partition) or range(0), columns, start.row)
        return self.whole.scan(partition.shard, columns, start)

    def _scan_rows(self, shard: int, rows: range, columns: Sequence[str], done: int) -> Iterator[SourceBatch]:
        if done >= len(rows):
            return
        for batch in self.whole.scan_until(shard, columns, Cursor(rows[done]), rows[-1] + 1):
            first = batch.cursor.row
            if wanted := rows[done : bisect_left(rows, first + batch.table.num_rows)]:
                if rows.step == 1:
                    table = slice_table(batch.table, wanted.start - first, wanted.stop - first)
                else:
                    table = take_rows(batch.table, np.arange(wanted.start, wanted.stop, wanted.step) - first)
                yield SourceBatch(table, batch.features, Cursor(done))
                if (done := done + len(wanted)) == len(rows):
                    return

    def shard_rows(self, shard: int) -> int | None:
        rows = self.rows_of(self.partitions[shard])
        return None if rows is None else len(rows)

    def parquet_rows(self, shard: int, columns: Sequence[str]) -> ParquetRows | None:
        partition = self.partitions[shard]
        is_strided = partition.stride or (partition.rows and partition.rows.step != 1)
        file = None if is_strided else self.whole.parquet_rows(partition.shard, columns)
        return file if file is None or partition.rows is None else file._replace(rows=partition.rows)

    @property
    def num_rows(self) -> int | None:
        total = 0
        for shard in range(self.num_shards):
            if (count := self.shard_rows(shard)) is None:
                return None
            total += count
        return total

    @property
    def medium(self) -> Medium:
        return self.whole.medium

    @property
    def holds_text(self) -> bool:
        return self.whole.holds_text

    def describe(self) -> str:
        return f"{self.num_shards} part{'s' * (self.num_shards != 1)} of {self.whole.describe()}"

    @property
    def layout(self) -> str:
        bounds = [
            partition.stride
            or [extent and (extent.start, extent[-1], extent.step) for extent in (partition.rows, partition.span)]
            for partition in self.partitions
        ]
        return version1.digest([partition.shard for partition in self.partitions], bounds)

    @property
    def identity(self) -> str:
        return identity_of(self.whole.identity, self.layout)

    @property
    def signature(self) -> str:
        return version1.digest(self.whole.signature, self.layout)

    def verify(self) -> None:
        self.whole.verify()
