"""The files of a split as a `Source`: a shard for each."""

from collections.abc import Iterator, Sequence
from functools import cached_property

from lazyset.errors import CastError
from lazyset.features import Features
from lazyset.features.arrays import slice_table
from lazyset.features.cast import conform
from lazyset.features.schema import pick
from lazyset.io.formats.parquet import ParquetReader
from lazyset.io.reader import Reader
from lazyset.io.schema_rule import admit, require_same_columns
from lazyset.plan.fingerprint import describe, digest
from lazyset.plan.source import START, Cursor, ParquetFiles, Piece, Segment, Source


class FileSource(Source):
    """With `surveyed`, the features come from the first rows only, and later rows are checked against them."""

    def __init__(self, readers: Sequence[Reader], features: Features, label: str, *, surveyed: bool = False) -> None:
        self.readers = readers
        self.features = features
        self.num_shards = len(readers)
        self._label = label
        self._surveyed = surveyed

    def describe(self) -> str:
        return self._label

    def scan(self, shard: int, columns: Sequence[str], start: Cursor = START) -> Iterator[Piece]:
        reader = self.readers[shard]
        features, seen = pick(self.features, columns), Features()
        for piece in reader.scan(columns, start, self.features):
            seen = piece.features
            skipped = max(0, start.row - piece.cursor.row)
            if skipped >= piece.table.num_rows:
                continue
            if self._surveyed:
                if shard and seen.keys() - self.features.keys():
                    self._require_same_columns(reader, seen)
                features = pick(admit(piece, self.features, str(reader.file)), columns)
            cursor = Cursor(piece.cursor.row + skipped, piece.cursor.bookmark)
            table = slice_table(piece.table, skipped, piece.table.num_rows) if skipped else piece.table
            if features != seen or list(features) != table.column_names:
                try:
                    table = conform(table, features, cursor.row)
                except CastError as error:
                    raise CastError(f"{str(reader.file)!r}: {error}") from None
            yield Piece(table, features, cursor)
        reader.file.verify()
        if self._surveyed and shard and seen and not start.row:
            self._require_same_columns(reader, seen)

    def _require_same_columns(self, reader: Reader, seen: Features) -> None:
        require_same_columns(str(self.readers[0].file), self.features, str(reader.file), seen)

    @cached_property
    def fingerprint(self) -> str:
        return digest([(str(reader.file), reader.file.stamp) for reader in self.readers], describe(self.features))

    @cached_property
    def signature(self) -> str:
        return digest([reader.file.signature for reader in self.readers])

    @cached_property
    def segments(self) -> list[list[Segment]] | None:
        known = [segments for reader in self.readers if (segments := reader.segments) is not None]
        return known if len(known) == len(self.readers) else None

    @cached_property
    def num_rows(self) -> int | None:
        return None if self.segments is None else sum(s.num_rows for shard in self.segments for s in shard)

    @cached_property
    def row_bytes(self) -> int:
        return max((s.nbytes // s.num_rows for shard in self.segments or [] for s in shard if s.num_rows), default=1)

    @cached_property
    def mapped(self) -> bool:
        return all(reader.mapped and reader.features == self.features for reader in self.readers)

    def parquet_files(self, columns: Sequence[str]) -> ParquetFiles | None:
        readers = [reader for reader in self.readers if isinstance(reader, ParquetReader) and reader.file.on_disk]
        if not readers or len(readers) < len(self.readers):
            return None
        schema, features = readers[0].schema, readers[0].features
        if any(features.get(name) != self.features[name] for name in columns):
            return None
        if not all(reader.schema.equals(schema) for reader in readers):
            return None
        self.verify()
        lengths = [sum(segment.num_rows for segment in reader.segments) for reader in readers]
        return ParquetFiles([reader.file.path for reader in readers], lengths, schema)

    def verify(self) -> None:
        for reader in self.readers:
            reader.file.verify()
