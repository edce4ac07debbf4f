"""WebDataset: tar archives in which consecutive files of one stem are a row, and each suffix is a column."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, lru_cache
from typing import Any

import pyarrow as pa

from lazyset.config import STREAM_BATCH_BYTES
from lazyset.features import Features
from lazyset.features.arrays import make_table
from lazyset.io.formats.webdataset.columns import Columns, content_decides_type, is_parsed
from lazyset.io.formats.webdataset.samples import Samples, grouped
from lazyset.io.fs.tar import Archive
from lazyset.io.reader import Reader
from lazyset.io.schema_rule import SURVEY_BYTES
from lazyset.plan.source import Cursor, SourceBatch

# A survey of local archives skips most content, so it counts members. What it parses stays in memory, and counts too.
_SURVEYED_MEMBERS, _SURVEYED_PARSED_BYTES = 100_000, 256 << 20


class WebDatasetReader(Reader):
    name = "webdataset"
    extensions = (".tar",)
    unites_columns = True
    infers_types = True
    parses_in_python = True
    _surveyed: Sequence[Samples] = ()
    """Every sample's place, if a survey came to the end of a local archive, which spares a scan the headers."""

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_surveyed"}

    def scan(self, columns: Sequence[str] | None, start: Cursor, expected: Features) -> Iterator[SourceBatch]:
        @lru_cache(1024)
        def wanted(column: str) -> bool:
            # One that the survey did not meet is read too, so that it is reported and not dropped.
            return columns is None or column in columns or not (self.declared or column in expected)

        offset, row = start.bookmark or (0, 0)
        decoder = Columns(self, wanted, expected)
        for archive, found in self._samples(offset, wanted):
            for samples in found.batches(wanted):
                yield SourceBatch(*decoder.table(archive, samples, row), _cursor(samples, row))
                row += len(samples)

    def survey(self) -> Iterator[SourceBatch]:
        decoder, offset, row = Columns(self, is_parsed, Features()), 0, 0
        table, features, batches = make_table({}, 0), Features(), []
        for archive, found in self._samples(0, is_parsed):
            if archive.seeks:
                batches.append(found)
            # Unless their content decides their type, columns that were met before tell nothing new.
            tells = any(content_decides_type(name) or name not in features for name in found.names)
            for samples in found.batches(is_parsed) if tells else [found]:
                table, features = decoder.table(archive, samples, row) if tells else (table.slice(0, 0), features)
                end = int(samples.members.stops[-1])
                share = max(len(samples.members) / _SURVEYED_MEMBERS, table.nbytes / _SURVEYED_PARSED_BYTES)
                cost = int(SURVEY_BYTES * share) if self._seeks else (end - offset) * (1 if self.file.fs else 4)
                yield SourceBatch(table, features, _cursor(samples, row), cost)
                offset, row = end, row + len(samples)
        self._surveyed = batches

    @cached_property
    def _seeks(self) -> bool:
        return self.file.seekable and not self.file.fs

    def _samples(self, offset: int, wanted: Callable[[str], bool]) -> Iterator[tuple[Archive, Samples]]:
        with self.file.content() as stream:
            archive = Archive(
                stream,
                lambda path: wanted(path.rpartition("/")[2].partition(".")[2]),
                # A decompressor says that it can seek, but goes back by starting again.
                seeks=self._seeks and isinstance(stream, pa.NativeFile) and stream.seekable(),
            )
            known = () if offset else self._surveyed
            members = archive.members(offset, min(self.batch_bytes, STREAM_BATCH_BYTES))
            for samples in known or grouped(self, members, offset):
                yield archive, samples
                archive.release(int(samples.members.stops[-1]))


def _cursor(samples: Samples, row: int) -> Cursor:
    return Cursor(row, (int(samples.members.offsets[0]), row))
