"""Parquet. Opening reads the footer; scans seek by row group."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cache, cached_property, partial
from typing import Any, ClassVar

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from lazyset.config import BATCH_BYTES
from lazyset.errors import LazysetError
from lazyset.features import Features
from lazyset.features.cast import conform
from lazyset.features.schema import pick
from lazyset.io.fs.files import DataFile
from lazyset.io.fs.read_ahead import ready
from lazyset.io.fs.streams import RemoteStream
from lazyset.io.limits import check_features
from lazyset.io.reader import Reader
from lazyset.plan.source import Cursor, RowGroup, SourceBatch

_MOST_BATCH_ROWS = 1 << 17
_BUFFER_BYTES, _REMOTE_BUFFER_BYTES = 1 << 20, 8 << 20
_LEAST_WIDTH = 8
"""The footer gives encoded sizes, and runs of equal numbers encode to almost nothing."""


class ParquetReader(Reader):
    name = "parquet"
    extensions = (".parquet", ".parq", ".pq")
    defaults: ClassVar[Mapping[str, Any]] = {"filters": None, "coerce_int96_timestamp_unit": None}
    needless = ("batch_size", "fragment_scan_options")

    @cached_property
    def _seekable(self) -> DataFile:
        with self.reading("its content"):
            return self.file.seekable_copy()

    @cached_property
    def _footer(self) -> tuple[pq.FileMetaData, pa.Schema]:
        with self._seekable.open() as stream:
            try:
                parquet = pq.ParquetFile(
                    stream, coerce_int96_timestamp_unit=self.options["coerce_int96_timestamp_unit"]
                )
                return parquet.metadata, parquet.schema_arrow
            except LazysetError:
                raise
            except (pa.ArrowException, OSError) as error:
                raise self.unreadable("footer", error) from error

    @property
    def schema(self) -> pa.Schema:
        return self._footer[1]

    @property
    def path_for_engines(self) -> str | None:
        """Returns where an engine can read exactly these rows, if it can."""
        is_plain = self.options["filters"] is None and not self._int96_paths
        return self.file.local_path if self.file.seekable and is_plain else None

    @cached_property
    def features(self) -> Features:
        with self.reading("footer"):
            check_features(features := Features.from_arrow_schema(self.schema))
        return features

    @cached_property
    def _groups(self) -> list[int]:
        """The row groups whose statistics do not rule them out."""
        everything = list(range(self._footer[0].num_row_groups))
        if self.options["filters"] is None or not everything or self._may_keep_nan(str(self.options["filters"])):
            return everything
        import pyarrow.dataset

        footer = pa.BufferOutputStream()
        self._footer[0].write_metadata_file(footer)
        try:
            kept = pyarrow.dataset.ParquetFileFormat().make_fragment(footer.getvalue()).subset(self.options["filters"])
        except pa.ArrowException:
            return everything  # The filter's own check says what is wrong with it.
        return [group.id for group in kept.row_groups]

    def _may_keep_nan(self, filters: str) -> bool:
        """Tells whether a NaN may pass the filters. Statistics leave those out, and would rule its row group out."""
        has_floats = any(field.name in filters and re.search("float|double", str(field.type)) for field in self.schema)
        return has_floats and re.search(r"!=|invert|is_|xor", filters) is not None

    def empty_columns(self) -> Collection[str]:
        metadata, empty = self._footer[0], set(self.schema.names)
        for group in (group for group in map(metadata.row_group, range(metadata.num_row_groups)) if group.num_rows):
            chunks = (chunk for chunk in map(group.column, range(group.num_columns)) if chunk.path_in_schema in empty)
            empty = {chunk.path_in_schema for chunk in chunks if _null_count(chunk) == group.num_rows}
            if not empty:
                break
        return empty

    @cached_property
    def _int96_paths(self) -> list[str]:
        """Returns the leaves that hold timestamps as Spark, Hive and Impala write them."""
        if "timestamp" not in str(self.schema.types):
            return []
        return [leaf.path for leaf in self._footer[0].schema if leaf.physical_type == "INT96"]

    def _require_near_dates(self, stream: Any, number: int, columns: Collection[str]) -> None:
        """Raises for an INT96 date that nanoseconds cannot hold. pyarrow would wrap it round to another century."""
        paths = [path for path in self._int96_paths if path in columns or path.partition(".")[0] in columns]
        if not paths or self.options["coerce_int96_timestamp_unit"] not in (None, "ns"):
            return
        coarse = pq.ParquetFile(stream, metadata=self._footer[0], coerce_int96_timestamp_unit="ms")
        with self.reading(where := f"row group {self._groups[number]}"):
            table = coarse.read_row_group(self._groups[number], paths, use_threads=False)
        for name, column in zip(table.column_names, table.columns, strict=True):
            if any(map(_has_far_date, column.chunks)):
                problem = f"column {name!r} has a date outside the years 1678 to 2261, which nanoseconds cannot hold"
                raise self.unreadable(where, problem, "Pass coerce_int96_timestamp_unit='us'.")

    @cached_property
    def segments(self) -> list[RowGroup]:
        metadata = self._footer[0]
        least = _LEAST_WIDTH * metadata.num_columns
        groups = map(metadata.row_group, self._groups)
        return [RowGroup(group.num_rows, max(group.total_byte_size, least * group.num_rows)) for group in groups]

    def column_widths(self) -> dict[str, float]:
        """Returns the bytes of a value of each column, going by the first row group."""
        metadata, widths = self._footer[0], dict.fromkeys(self.schema.names, 0.0)
        if metadata.num_row_groups and (group := metadata.row_group(0)).num_rows:
            for chunk in map(group.column, range(group.num_columns)):
                path = chunk.path_in_schema
                name = path if path in widths else path.partition(".")[0]
                widths[name] = widths.get(name, 0) + max(chunk.total_uncompressed_size / group.num_rows, _LEAST_WIDTH)
        return widths

    def scan(self, columns: Sequence[str] | None, start: Cursor, expected: Features) -> Iterator[SourceBatch]:
        features = (
            self.features if columns is None else pick(self.features, filter(self.features.__contains__, columns))
        )
        starts, wanted = self.segments_to_read(start)
        with self._seekable.open() as stream:
            is_remote = isinstance(stream, RemoteStream)
            parquet = pq.ParquetFile(
                stream,
                metadata=self._footer[0],
                pre_buffer=False,  # It would hold a whole file's column chunks in memory.
                buffer_size=_REMOTE_BUFFER_BYTES if is_remote else _BUFFER_BYTES,
                page_checksum_verification=True,
                coerce_int96_timestamp_unit=self.options["coerce_int96_timestamp_unit"],
            )
            spans_of = cache(partial(self._spans, features))
            for number in ready(stream, wanted, len(self.segments), spans_of) if is_remote else wanted:
                self._require_near_dates(stream, number, features)
                for offset, batch in self._batches(parquet, number, list(features)):
                    if (row := starts[number] + offset) + batch.num_rows > start.row:
                        yield SourceBatch(conform(pa.Table.from_batches([batch]), features, row), features, Cursor(row))

    def _spans(self, columns: Collection[str], number: int) -> list[range]:
        """Returns where the bytes of these columns lie in a row group."""
        group, spans = self._footer[0].row_group(self._groups[number]), []
        for chunk in map(group.column, range(group.num_columns)):
            if chunk.path_in_schema in columns or chunk.path_in_schema.partition(".")[0] in columns:
                start = min(chunk.dictionary_page_offset or chunk.data_page_offset, chunk.data_page_offset)
                spans.append(range(start, start + chunk.total_compressed_size))
        return spans

    def _batches(self, parquet: Any, number: int, columns: list[str]) -> Iterator[tuple[int, pa.RecordBatch]]:
        (num_rows, nbytes), group = self.segments[number], self._groups[number]
        # A batch has an overhead for each of its columns, so a wide one is larger.
        most_bytes = min(self.batch_bytes * max(1, len(columns) // 4), BATCH_BYTES)
        size, done = max(1, min(_MOST_BATCH_ROWS, most_bytes * num_rows // max(nbytes, 1))), 0
        while num_rows:
            try:
                offset = 0
                for batch in parquet.iter_batches(size, [group], columns, use_threads=False):
                    if offset + batch.num_rows > done:
                        yield done, batch.slice(done - offset) if done > offset else batch
                        done = offset + batch.num_rows
                    offset += batch.num_rows
                if done != num_rows:
                    raise OSError(f"it holds {done} rows, but the footer says {num_rows}")
                return
            except LazysetError:
                raise
            except (pa.ArrowException, OSError) as error:
                if size == 1 or not _is_overflow(error):
                    self.file.verify()
                    raise self.unreadable(f"row group {group}", error) from error
                # Dictionary pages can expand past 2 GiB, which the footer does not tell.
                size = max(1, min(size, num_rows) // 8)


def as_expression(filters: Any) -> Any:
    """From a pyarrow expression, or from tuples such as `[("year", ">", 2020)]`."""
    return pq.filters_to_expression(filters)


def _is_overflow(error: Exception) -> bool:
    return isinstance(error, pa.ArrowCapacityError) or "overflow" in str(error) or "chunked array" in str(error)


def _null_count(chunk: pq.ColumnChunkMetaData) -> int | None:
    return chunk.statistics.null_count if chunk.is_stats_set and chunk.statistics.has_null_count else None


def _has_far_date(array: pa.Array) -> bool:
    if pa.types.is_timestamp(array.type):
        return (pc.max(pc.abs(array.view(pa.int64()))).as_py() or 0) >= 2**63 // 10**6
    if pa.types.is_struct(array.type):
        return any(map(_has_far_date, array.flatten()))
    return pa.types.is_nested(array.type) and _has_far_date(array.values)
