"""Parquet. Opening reads the footer; scans seek by row group."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from lazyset.config import BATCH_BYTES
from lazyset.features import Features
from lazyset.features.cast import conform
from lazyset.features.schema import pick
from lazyset.io.reader import Reader
from lazyset.plan.source import Cursor, Piece, Segment

_MOST_BATCH_ROWS = 1 << 17


class ParquetReader(Reader):
    name = "parquet"
    extensions = (".parquet", ".parq", ".pq")

    @cached_property
    def _footer(self) -> tuple[pq.FileMetaData, pa.Schema]:
        with self.file.open() as stream:
            try:
                parquet = pq.ParquetFile(stream)
                return parquet.metadata, parquet.schema_arrow
            except (pa.ArrowException, OSError) as error:
                raise self.unreadable("footer", error) from error

    @property
    def schema(self) -> pa.Schema:
        return self._footer[1]

    @cached_property
    def features(self) -> Features:
        return Features.from_arrow_schema(self.schema)

    @cached_property
    def segments(self) -> list[Segment]:
        metadata = self._footer[0]
        groups = map(metadata.row_group, range(metadata.num_row_groups))
        # The footer gives encoded sizes, and runs of equal numbers encode to almost nothing.
        least = 8 * metadata.num_columns
        return [Segment(group.num_rows, max(group.total_byte_size, least * group.num_rows)) for group in groups]

    def scan(self, columns: Sequence[str] | None, start: Cursor, expected: Features) -> Iterator[Piece]:
        features = (
            self.features if columns is None else pick(self.features, filter(self.features.__contains__, columns))
        )
        with self.file.open() as stream:
            # Pre-buffering would hold a whole file's column chunks in memory.
            parquet = pq.ParquetFile(stream, metadata=self._footer[0], pre_buffer=False, buffer_size=1 << 20)
            row = 0
            for group, segment in enumerate(self.segments):
                if segment.num_rows and row + segment.num_rows > start.row:
                    for offset, batch in self._batches(parquet, group, list(features)):
                        table = conform(pa.Table.from_batches([batch]), features, row + offset)
                        yield Piece(table, features, Cursor(row + offset))
                row += segment.num_rows

    def _batches(self, parquet: Any, group: int, columns: list[str]) -> Iterator[tuple[int, pa.RecordBatch]]:
        num_rows, nbytes = self.segments[group]
        size, done = max(1, min(_MOST_BATCH_ROWS, BATCH_BYTES * num_rows // max(nbytes, 1))), 0
        while True:
            try:
                offset = 0
                for batch in parquet.iter_batches(size, [group], columns, use_threads=False):
                    if offset + batch.num_rows > done:
                        yield done, batch.slice(done - offset) if done > offset else batch
                        done = offset + batch.num_rows
                    offset += batch.num_rows
                return
            except (pa.ArrowException, OSError) as error:
                if size == 1 or not _is_overflow(error):
                    self.file.verify()
                    raise self.unreadable(f"row group {group}", error) from error
                # Dictionary pages can expand past 2 GiB, which the footer does not tell.
                size = max(1, min(size, num_rows) // 8)


def _is_overflow(error: Exception) -> bool:
    return isinstance(error, pa.ArrowCapacityError) or "overflow" in str(error) or "chunked array" in str(error)
