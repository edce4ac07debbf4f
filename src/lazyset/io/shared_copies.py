"""Converted files at a URL that all machines reach. Workers put them there, and the driver reads only their layout."""

import json
import posixpath
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import pyarrow as pa

from lazyset.config import cache_folder
from lazyset.features import Features
from lazyset.features.cast import conform
from lazyset.features.schema import pick
from lazyset.io.convert import Run, convert, entry_name
from lazyset.io.fs.files import DataFile
from lazyset.io.reader import Reader
from lazyset.plan.source import Cursor, RowGroup, SourceBatch
from lazyset.store.entries import LABEL
from lazyset.store.file_systems import in_this_process
from lazyset.store.folder import Folder

Layout = list[dict[str, Any]]
"""A record for each run of a bundle of files, as JSON holds it."""


class SharedPart(Reader):
    """An Arrow file whose features and batches are known without opening it."""

    name = "arrow"

    def __init__(self, file: DataFile, features: Features, segments: list[RowGroup]) -> None:
        super().__init__(file)
        self._features, self._segments = features, segments

    @property
    def features(self) -> Features:
        return self._features

    @property
    def segments(self) -> list[RowGroup]:
        return self._segments

    def scan(self, columns: Sequence[str] | None, start: Cursor, expected: Features) -> Iterator[SourceBatch]:
        names = list(self.features)
        features = pick(self.features, [name for name in (names if columns is None else columns) if name in names])
        starts, wanted = self.segments_to_read(start)
        with self.file.open() as stream, self.reading("rows"):
            batches = pa.ipc.open_file(stream)
            for number in wanted:
                table = pa.Table.from_batches([batches.get_batch(number)])
                yield SourceBatch(conform(table, features, starts[number]), features, Cursor(starts[number]))


def share(shared: Folder, target: Features | None, bundle: Sequence[Reader]) -> Layout:
    """Converts the files here and uploads the copies, unless that has been done, and returns their layout."""
    folder = Folder(shared.path_of(entry_name(bundle, target)), shared.fs)
    with suppress(FileNotFoundError):
        found: Layout = json.loads(bytes(folder.read("layout")))
        if {posixpath.basename(part["file"]) for run in found for part in run["parts"]} <= set(folder.names()):
            return found
    folder.write(LABEL, f"{bundle[0].name} {bundle[0].file}".encode(errors="replace"))

    def upload(part: Reader) -> dict[str, Any]:
        in_this_process(folder.fs).put_file(part.file.path, path := folder.path_of(part.file.name))
        assert part.features is not None
        return {
            "file": posixpath.relpath(path, shared.path),
            "features": part.features.to_dict(),
            "batches": part.segments,
        }

    runs = convert(bundle, cache=cache_folder("converted"), target=target, again=False, advance=lambda rows: None)
    layout: Layout = [
        {
            "first": bundle.index(run.first),
            "parts": list(map(upload, run.parts)),
            "file_rows": run.file_rows,
            "identity": run.identity,
        }
        for run in runs
    ]
    folder.write("layout", json.dumps(layout).encode())
    return layout


def shared_runs(shared: Folder, bundle: Sequence[Reader], layout: Layout) -> list[Run]:
    """Returns the runs that `share` has described."""

    def part_of(record: dict[str, Any]) -> SharedPart:
        batches = [RowGroup(*batch) for batch in record["batches"]]
        return SharedPart(
            DataFile(shared.path_of(record["file"]), shared.fs), Features.from_dict(record["features"]), batches
        )

    return [
        Run(bundle[run["first"]], list(map(part_of, run["parts"])), run["file_rows"], run["identity"]) for run in layout
    ]
