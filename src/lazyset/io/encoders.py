"""The formats of an export, each as one way to turn tables into a file. They can be sent to workers."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import pyarrow as pa
import pyarrow.parquet as pq

from lazyset.features import Features
from lazyset.features.arrays import slice_table
from lazyset.io.formats.csv.writer import CsvWriter
from lazyset.io.formats.json.writer import JsonWriter
from lazyset.io.formats.parquet.writer import write_parquet
from lazyset.io.fs.compressing import Compression, compressing
from lazyset.options import options_of, require_options

_ENCODED_BATCH_BYTES = 2 << 20
"""The most Arrow data to encode at once. Its text may be many times larger, and is copied a few times."""


@dataclass(frozen=True)
class ParquetEncoder:
    options: Mapping[str, Any]
    batch_rows: int | None = None

    format: ClassVar[str] = "parquet"
    label: ClassVar[str] = "Parquet"
    extension: ClassVar[str] = "parquet"
    embeds_media: ClassVar[bool] = True

    def __post_init__(self) -> None:
        known = options_of(pq.ParquetWriter, besides=["where", "schema"])
        require_options(self.options, [*known, "metadata_collector"])

    def __call__(self, sink: Any, tables: Iterable[pa.Table], features: Features, notes: Mapping[bytes, bytes]) -> int:
        """Writes one file, and returns the rows' size as Arrow data."""
        return write_parquet(sink, tables, features, self.batch_rows, self.options, notes)


@dataclass(frozen=True)
class TextEncoder:
    format: str
    """Either `json` or `csv`."""
    options: Mapping[str, Any]
    compression: Compression
    batch_rows: int | None = None

    embeds_media: ClassVar[bool] = False

    def __post_init__(self) -> None:
        self._writer()  # A wrong option surfaces now.

    @property
    def label(self) -> str:
        return self.format.upper()

    @property
    def extension(self) -> str:
        return self._writer().extension + self.compression.suffix

    def __call__(self, sink: Any, tables: Iterable[pa.Table], features: Features, notes: Mapping[bytes, bytes]) -> int:
        """Writes one file, and returns its size before compression. Text has no place for `notes`."""
        nbytes = 0
        with compressing(sink, self.compression) as compressed:
            for batch in self._writer().encode(features, small_batches(tables, self.batch_rows)):
                compressed.write(batch)
                nbytes += len(batch)
        return nbytes

    def _writer(self) -> JsonWriter | CsvWriter:
        return (JsonWriter if self.format == "json" else CsvWriter)(self.options)


Encoder = ParquetEncoder | TextEncoder


def small_batches(tables: Iterable[pa.Table], most_rows: int | None) -> Iterator[pa.Table]:
    """Yields the rows in tables that are not empty, and small enough to be spelled out at once."""
    for table in tables:
        size = max(1, min(most_rows or table.num_rows, table.num_rows * _ENCODED_BATCH_BYTES // max(1, table.nbytes)))
        yield from (slice_table(table, start, start + size) for start in range(0, table.num_rows, size))
