"""Parts of a source's shards, as a source of their own. Dealing and shuffling a stream both come down to these.

A saved state counts within parts, so how a shard is cut belongs to the state's format.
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


class Part(NamedTuple):
    """A shard, or some of its rows, or the rows that begin within some of its bytes."""

    shard: int
    rows: range | None = None
    span: range | None = None


class Parts(Source):
    def __init__(self, whole: Source, parts: Sequence[Part], *, even: bool = False) -> None:
        self.whole, self.parts = whole, tuple(parts)
        self.features, self.num_shards = whole.features, len(parts)
        self.even = even
        """Whether other ranks hold as many rows, so that workers must get equal numbers too."""

    @classmethod
    def of(cls, source: Source) -> "Parts":
        return source if isinstance(source, Parts) else cls(source, [Part(n) for n in range(source.num_shards)])

    def holding(self, parts: Sequence[Part]) -> "Parts":
        return Parts(self.whole, parts, even=self.even)

    def rows_of(self, part: Part) -> range | None:
        if part.rows is not None or part.span is not None:
            return part.rows
        count = self.whole.shard_rows(part.shard)
        return None if count is None else range(count)

    def sliced(self, start: int, stop: int | None, step: int = 1) -> list[Part] | None:
        """The parts that hold a slice of all the rows, if footers tell. It reads no more of them than it must."""
        kept: list[Part] = []
        before = 0
        for place, part in enumerate(self.parts):
            if stop is None and step == 1 and before >= start:
                return kept + list(self.parts[place:])
            if stop is not None and before >= stop:
                break
            if (rows := self.rows_of(part)) is None:
                return None
            first = start - before if before < start else (start - before) % step
            if chosen := rows[first : None if stop is None else stop - before : step]:
                kept.append(Part(part.shard, chosen))
            before += len(rows)
        return kept

    def cut(self, part: Part, count: int, least: int = 1) -> list[Part]:
        """At most `count` consecutive parts, if the format allows any.

        A cut within a group has it decoded twice, so those are made only to reach `least` parts.
        """
        if count == 1:
            return [part]
        if (rows := self.rows_of(part)) is None:
            return self._cut_bytes(part, count)
        bounds = [0, len(rows)] if self.whole.seeks_rows else self.row_group_bounds(part.shard, rows)
        if len(bounds) - 1 < (wanted := count if self.whole.seeks_rows else min(least, count)):
            bounds = [len(rows) * n // wanted for n in range(wanted + 1)]
        elif len(bounds) - 1 > count:
            bounds = [bounds[(len(bounds) - 1) * n // count] for n in range(count + 1)]
        return [Part(part.shard, rows[a:b]) for a, b in pairwise(bounds) if a < b] or [part]

    def cut_naturally(self, part: Part, size: int) -> list[Part]:
        """A part for each group, or for each `size` bytes of a file of lines."""
        if (rows := self.rows_of(part)) is None:
            return self._cut_bytes(part, len(self._span_of(part) or ()) // size)
        return [Part(part.shard, rows[a:b]) for a, b in pairwise(self.row_group_bounds(part.shard, rows))] or [part]

    def row_group_bounds(self, shard: int, rows: range) -> list[int]:
        """Returns the places among these rows at which a row group begins or ends."""
        ends = accumulate(group.num_rows for group in self.whole.shard_row_groups(shard) or ())
        return sorted({0, *(bisect_left(rows, end) for end in ends)})

    def _span_of(self, part: Part) -> range | None:
        size = self.whole.shard_bytes(part.shard)
        return part.span if part.span is not None or size is None else range(size)

    def _cut_bytes(self, part: Part, count: int) -> list[Part]:
        span = self._span_of(part)
        if span is None or (count := min(count, len(span) // _LEAST_BYTES)) < 2:
            return [part]
        shares = (shard_range(len(span), count, index) for index in range(count))
        return [Part(part.shard, span=span[share.start : share.stop]) for share in shares]

    def scan(self, shard: int, columns: Sequence[str], start: Cursor = START) -> Iterator[SourceBatch]:
        part = self.parts[shard]
        if part.span is not None:
            return self.whole.scan_bytes(part.shard, part.span, columns, start)
        if part.rows is not None:
            return self._scan_rows(part.shard, part.rows, columns, start.row)
        return self.whole.scan(part.shard, columns, start)

    def _scan_rows(self, shard: int, rows: range, columns: Sequence[str], done: int) -> Iterator[SourceBatch]:
        if done >= len(rows):
            return
        for piece in self.whole.scan(shard, columns, Cursor(rows[done])):
            first = piece.cursor.row
            if wanted := rows[done : bisect_left(rows, first + piece.table.num_rows)]:
                if rows.step == 1:
                    table = slice_table(piece.table, wanted.start - first, wanted.stop - first)
                else:
                    table = take_rows(piece.table, np.arange(wanted.start, wanted.stop, wanted.step) - first)
                yield SourceBatch(table, piece.features, Cursor(done))
                if (done := done + len(wanted)) == len(rows):
                    return

    def shard_rows(self, shard: int) -> int | None:
        rows = self.rows_of(self.parts[shard])
        return None if rows is None else len(rows)

    def parquet_rows(self, shard: int, columns: Sequence[str]) -> ParquetRows | None:
        part = self.parts[shard]
        file = None if part.rows and part.rows.step != 1 else self.whole.parquet_rows(part.shard, columns)
        return file if file is None or part.rows is None else file._replace(rows=part.rows)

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
        bounds = [[own and (own.start, own[-1], own.step) for own in (part.rows, part.span)] for part in self.parts]
        return version1.digest([part.shard for part in self.parts], bounds)

    @property
    def identity(self) -> str:
        return identity_of(self.whole.identity, self.layout)

    @property
    def signature(self) -> str:
        return version1.digest(self.whole.signature, self.layout)

    def verify(self) -> None:
        self.whole.verify()
