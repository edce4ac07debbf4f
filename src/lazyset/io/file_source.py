"""The files of a split as a `Source`: a shard for each."""

import copy
from bisect import bisect_right
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import accumulate, chain, takewhile

import pyarrow as pa

from lazyset.errors import DatasetGenerationError, SchemaError
from lazyset.features import Features
from lazyset.features.arrays import columns_of, make_table, slice_table
from lazyset.features.schema import pick, stored_alike
from lazyset.features.types import NULL, identical
from lazyset.io.convert import Run
from lazyset.io.formats.parquet.reader import ParquetReader
from lazyset.io.fs.remote import REQUESTS_AT_ONCE
from lazyset.io.reader import Reader
from lazyset.io.schema_rule import Rule, admit, conform_file, unsurveyed
from lazyset.io.text import TextReader
from lazyset.plan import version1
from lazyset.plan.identity import identity_of
from lazyset.plan.row_size import RowSize
from lazyset.plan.source import START, Cursor, Medium, ParquetRows, RowGroup, Source, SourceBatch
from lazyset.runtime.threads import map_in_threads

_BRIEF_PIECE_BYTES = 256 << 10


class FileSource(Source):
    """If `surveyed`, the features come from the first files or rows only, and the later ones are held to them.

    If the readers are those of Arrow copies, `converted` tells of the files that were copied. `constants` has
    a row for each reader, with the columns whose value is the same throughout its file.
    """

    from_files = True

    def __init__(
        self,
        readers: Sequence[Reader],
        features: Features,
        label: str,
        rule: Rule,
        *,
        surveyed: bool = False,
        converted: Sequence[Run] = (),
        constants: Sequence[pa.Table] = (),
    ) -> None:
        self.readers = readers
        self.features = features
        self._constants = constants
        named = constants[0].column_names if constants else ()
        self._in_files = Features({name: feature for name, feature in features.items() if name not in named})
        self.num_shards = len(readers)
        self._label = label
        self._rule = rule
        self._surveyed = surveyed
        self._conversions = [run.identity for run in converted]
        self._file_rows = [count for run in converted for count in run.file_rows]

    def describe(self) -> str:
        return self._label

    def scan(self, shard: int, columns: Sequence[str], start: Cursor = START) -> Iterator[SourceBatch]:
        return self._scan(self.readers[shard], shard, columns, start)

    def scan_until(self, shard: int, columns: Sequence[str], start: Cursor, stop: int) -> Iterator[SourceBatch]:
        reader = self.readers[shard]
        if reader.file.fs:
            reader.segments  # noqa: B018  The copy would otherwise read the footer for itself.
            reader = copy.copy(reader)
            reader.stop_row = stop
        return self._scan(reader, shard, columns, start)

    def scan_briefly(self, shard: int, columns: Sequence[str], start: Cursor) -> Iterator[SourceBatch]:
        reader = copy.copy(self.readers[shard])
        reader.batch_bytes = _BRIEF_PIECE_BYTES
        return self._scan(reader, shard, columns, start)

    def scan_bytes(self, shard: int, span: range, columns: Sequence[str], start: Cursor) -> Iterator[SourceBatch]:
        reader = self.readers[shard]
        assert isinstance(reader, TextReader)
        try:
            yield from self._scan(reader.within(span), shard, columns, start, whole=False)
        except (DatasetGenerationError, SchemaError):
            # The error counts lines from the span's start. Reading from the top gives one with the file's own numbers.
            try:
                deque(self.scan(shard, columns), maxlen=0)
            except (DatasetGenerationError, SchemaError) as numbered:
                raise numbered from None
            raise

    def _scan(
        self, reader: Reader, shard: int, columns: Sequence[str], start: Cursor, *, whole: bool = True
    ) -> Iterator[SourceBatch]:
        if len(own := [name for name in columns if name in self._in_files]) == len(columns):
            return self._scan_file(reader, shard, columns, start, whole)
        batches = self._scan_file(reader, shard, own, start, whole)
        return (self._with_constants(batch, self._constants[shard], columns) for batch in batches)

    def _with_constants(self, batch: SourceBatch, constants: pa.Table, columns: Sequence[str]) -> SourceBatch:
        count, found = batch.table.num_rows, columns_of(batch.table)
        arrays = {name: found[name] if name in found else pa.repeat(constants[name][0], count) for name in columns}
        return batch._replace(table=make_table(arrays, count), features=pick(self.features | batch.features, columns))

    def _scan_file(
        self, reader: Reader, shard: int, columns: Sequence[str], start: Cursor, whole: bool
    ) -> Iterator[SourceBatch]:
        self._rule.require_declared(reader)
        rule, features, seen = self._rule if self._surveyed else None, pick(self.features, columns), Features()
        if rule and reader.features:
            self._check_footer(rule, reader, reader.features)
        for piece in reader.scan(columns, start, self._in_files):
            seen = piece.features
            skipped = max(0, start.row - piece.cursor.row)
            if skipped >= piece.table.num_rows:
                continue
            if rule:
                if shard and seen.keys() - self.features.keys():
                    self._require_same_columns(rule, reader, seen)
                features = pick(admit(rule, piece, self.features, columns, str(reader.file)), columns)
            cursor = Cursor(piece.cursor.row + skipped, piece.cursor.bookmark)
            table = slice_table(piece.table, skipped, piece.table.num_rows) if skipped else piece.table
            if not stored_alike(features, seen) or list(features) != table.column_names:
                table = conform_file(table, features, cursor.row, str(reader.file))
            yield SourceBatch(table, features, cursor)
        reader.file.verify(remote=whole)
        if rule and shard and seen and whole and not start.row and reader.features is None:
            self._require_same_columns(rule, reader, seen)

    def _check_footer(self, rule: Rule, reader: Reader, found: Features) -> None:
        self._require_same_columns(rule, reader, found)
        if extra := [name for name in found if name not in self.features and rule.keeps(name)]:
            raise unsurveyed(str(reader.file), 0, extra[0], found[extra[0]], None)
        for name, feature in found.items():
            known = self.features.get(name, NULL)
            rule.require_same_classes(name, str(self.readers[0].file), known, str(reader.file), feature)

    def _require_same_columns(self, rule: Rule, reader: Reader, seen: Features) -> None:
        rule.require_same_columns(str(self.readers[0].file), self._in_files, str(reader.file), seen)

    @cached_property
    def identity(self) -> str:
        constants = [row.to_pylist() for row in self._constants]
        if self._conversions or not self.readers:
            return identity_of(self._conversions, self.features, *constants)
        first = self.readers[0]
        how = first.identity_with(first.options, first.declared)
        return identity_of(how, [reader.file.identity for reader in self.readers], self.features, *constants)

    @cached_property
    def file_ends(self) -> list[int]:
        return list(accumulate(self._file_rows)) or self.shard_ends

    @cached_property
    def signature(self) -> str:
        return version1.digest([(reader.file.signature, reader.options_digest) for reader in self.readers])

    @cached_property
    def row_groups(self) -> list[list[RowGroup]] | None:
        self._read_footers(self.num_shards)
        known = list(takewhile(lambda row_groups: row_groups is not None, (reader.segments for reader in self.readers)))
        return [row_groups or [] for row_groups in known] if len(known) == len(self.readers) else None

    def shard_row_groups(self, shard: int) -> list[RowGroup] | None:
        return self.readers[shard].segments

    def rows_before(self, shard: int) -> int:
        self._read_footers(shard)
        return super().rows_before(shard)

    def _read_footers(self, count: int) -> None:
        """Reads those of the first files side by side, if each takes a round trip."""
        if self.medium == "network" and self.readers[0].segments is not None:
            unread = [reader for reader in self.readers[:count] if "segments" not in vars(reader)]
            map_in_threads(lambda reader: reader.segments, unread, REQUESTS_AT_ONCE)

    def shard_bytes(self, shard: int) -> int | None:
        reader = self.readers[shard]
        return reader.file.stamp[0] if isinstance(reader, TextReader) and reader.divisible else None

    @property
    def medium(self) -> Medium:
        if not self.readers:
            return "memory"
        first = self.readers[0]
        return "network" if first.file.fs else "python" if first.parses_in_python and first.file.seekable else "disk"

    @property
    def holds_text(self) -> bool:
        return bool(self.readers) and isinstance(self.readers[0], TextReader)

    @cached_property
    def num_rows(self) -> int | None:
        return None if self.row_groups is None else sum(s.num_rows for shard in self.row_groups for s in shard)

    @cached_property
    def row_bytes(self) -> int:
        size = RowSize()
        for group in chain.from_iterable(self.row_groups or []):
            size.add(*group)
        return max(1, size.nbytes)

    @cached_property
    def mapped(self) -> bool:
        return not self._constants and all(
            reader.mapped and stored_alike(reader.features or {}, self._in_files) for reader in self.readers
        )

    def parquet_rows(self, shard: int, columns: Sequence[str]) -> ParquetRows | None:
        if not (isinstance(reader := self.readers[shard], ParquetReader) and (path := reader.path_for_engines)):
            return None
        found = reader.features
        if not all(name in found and identical(found[name], self.features[name]) for name in columns):
            return None
        if self._surveyed:
            self._check_footer(self._rule, reader, found)
        self._rule.require_declared(reader)
        reader.file.verify()
        length = sum(group.num_rows for group in reader.segments)
        return ParquetRows(path, reader.schema, length, range(length))

    def column_widths(self, shard: int) -> Mapping[str, float]:
        return reader.column_widths() if isinstance(reader := self.readers[shard], ParquetReader) else {}

    def verify(self) -> None:
        for reader in self.readers:
            reader.file.verify()

    def verify_rows(self, rows: range) -> None:
        first, last = (bisect_right(self.shard_ends, row) for row in (rows.start, rows.stop - 1))
        for reader in self.readers[first : last + 1]:
            reader.file.verify()
