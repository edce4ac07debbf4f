"""Arrow IPC, in both its file and its stream layout. Local, uncompressed files are memory-mapped."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import cached_property
from typing import Any

import pyarrow as pa

from lazyset.features import Features
from lazyset.features.cast import conform
from lazyset.features.schema import pick
from lazyset.io.limits import check_features
from lazyset.io.reader import Reader
from lazyset.plan.source import Cursor, RowGroup, SourceBatch

_FILE_MAGIC = b"ARROW1"


class ArrowReader(Reader):
    name = "arrow"
    extensions = (".arrow", ".feather", ".ipc", ".arrows")
    is_trusted = False
    """Whether lazyset wrote the file into its own cache, so that its values need no check."""

    def __getstate__(self) -> dict[str, Any]:
        return {name: vars(self)[name] for name in ("file", "options", "declared", "batch_bytes")} | {
            "is_trusted": self.is_trusted
        }

    @cached_property
    def schema(self) -> pa.Schema:
        with self._open() as (schema, _):
            return schema

    @cached_property
    def features(self) -> Features:
        with self.reading("header"):
            check_features(features := Features.from_arrow_schema(self.schema))
        return features

    @property
    def _is_local(self) -> bool:
        return self.file.seekable and not self.file.fs

    @property
    def mapped(self) -> bool:
        return self._mapped_batches is not None

    @cached_property
    def segments(self) -> list[RowGroup] | None:
        if self._mapped_batches is None:
            return None
        return [RowGroup(batch.num_rows, batch.get_total_buffer_size()) for batch in self._mapped_batches]

    @cached_property
    def _mapped_batches(self) -> list[pa.RecordBatch] | None:
        if not self._is_local:
            return None
        mapping, batches = self.file.memory_map(), []
        with self._open(mapping) as (_, found):
            for batch in found:
                if not _lies_within(batch, mapping):
                    return None
                batches.append(batch)
        return batches

    def scan(self, columns: Sequence[str] | None, start: Cursor, expected: Features) -> Iterator[SourceBatch]:
        features = (
            self.features if columns is None else pick(self.features, filter(self.features.__contains__, columns))
        )
        self.file.verify()
        indexed = vars(self).get("_mapped_batches")
        with self._open() if indexed is None else nullcontext((None, indexed)) as (_, batches):
            row = 0
            for number, batch in enumerate(batches):
                if row + batch.num_rows > start.row:
                    self._validate(batch, number, features)
                    yield SourceBatch(conform(pa.Table.from_batches([batch]), features, row), features, Cursor(row))
                row += batch.num_rows

    def empty_columns(self) -> Collection[str]:
        batches = self._mapped_batches
        if batches is None:
            return ()
        return [name for name in self.features if all(each[name].null_count == each.num_rows for each in batches)]

    @cached_property
    def _validated(self) -> dict[int, set[str]]:
        return {}

    def _validate(self, batch: pa.RecordBatch, number: int, columns: Collection[str]) -> None:
        """Checks a batch's columns when each is first read. A damaged offset would crash the process."""
        done = self._validated.setdefault(number, set())
        for name in () if self.is_trusted else [name for name in columns if name not in done]:
            try:
                batch[name].validate(full=True)
            except pa.ArrowException as error:
                raise self.unreadable(f"batch {number}, column {name!r}", error) from error
            done.add(name)

    @contextmanager
    def _open(self, mapping: pa.Buffer | None = None) -> Iterator[tuple[pa.Schema, Iterator[pa.RecordBatch]]]:
        with (
            pa.BufferReader(mapping or self.file.memory_map())
            if self._is_local
            else self.file.seekable_copy().open() as stream
        ):
            is_file = stream.read(len(_FILE_MAGIC)) == _FILE_MAGIC
            stream.seek(0)
            try:
                reader = pa.ipc.open_file(stream) if is_file else pa.ipc.open_stream(stream)
            except (pa.ArrowException, OSError) as error:
                raise self.unreadable("header", error) from error
            batches = map(reader.get_batch, range(reader.num_record_batches)) if is_file else reader
            yield reader.schema, self._checked(batches)

    def _checked(self, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        number = 0
        try:
            for batch in batches:
                batch.validate()
                yield batch
                number += 1
        except (pa.ArrowException, OSError) as error:
            raise self.unreadable(f"batch {number}", error) from error


def _lies_within(batch: pa.RecordBatch, mapping: pa.Buffer) -> bool:
    """Returns whether the batch points into the mapping, which one that had to be decompressed does not."""
    buffers = (buffer for column in batch.columns for buffer in column.buffers() if buffer)
    first = next(buffers, None)
    return first is None or mapping.address <= first.address < mapping.address + mapping.size
