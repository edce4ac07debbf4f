"""A step's results in files, each named by the range of input rows that it covers.

This one mechanism is the cache, the restart of a killed job, and how workers hand over what they have computed.
"""

import json
import re
import zlib
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import pyarrow as pa

from lazyset.execution.storage.folder import Folder
from lazyset.execution.work.derivation import Derived
from lazyset.features import Features
from lazyset.features.arrays import single_array
from lazyset.features.infer import Typed
from lazyset.features.types import identical

VERSION = 1
"""Part of every entry's name, so that another layout never meets this one."""

_NAME = re.compile(r"(\d+)-(\d+)-([0-9a-f]{8})\.arrow")
_KEY = b"lazyset.result"

Recorded = tuple[range, Derived]


class _File(NamedTuple):
    span: range
    checksum: int
    folder: Folder
    name: str


class Journal:
    """The files that were there when it was opened. Where two runs wrote overlapping ones, it takes the first."""

    def __init__(self, *folders: Folder) -> None:
        found = [
            _File(range(int(match[1]), int(match[2])), int(match[3], 16), folder, match[0])
            for folder in folders
            for match in filter(None, map(_NAME.fullmatch, folder.names()))
        ]
        self._files: list[_File] = []
        for file in sorted(found, key=lambda file: (file.span.start, -file.span.stop)):
            if not self._files or file.span.start >= self._files[-1].span.stop:
                self._files.append(file)

    def gaps(self, span: range) -> Iterator[range]:
        """The parts of it that no file covers."""
        start = span.start
        for place in range(max(0, self._after(start) - 1), len(self._files)):
            if (covered := self._files[place].span).start >= span.stop:
                break
            if start < covered.start:
                yield range(start, covered.start)
            start = max(start, covered.stop)
        if start < span.stop:
            yield range(start, span.stop)

    def recall(self, row: int) -> Recorded | None:
        """All of the file that covers a row. One that is damaged or gone is forgotten, and so computed again."""
        place = self._after(row) - 1
        if place < 0 or row not in (file := self._files[place]).span:
            return None
        try:
            content = file.folder.read(file.name)
            if zlib.crc32(content) == file.checksum:
                return file.span, _decoded(content, mapped=file.folder.fs is None)
        except (OSError, ValueError):
            pass
        file.folder.remove(file.name)
        del self._files[place]
        return None

    def _after(self, row: int) -> int:
        return bisect_right(self._files, row, key=lambda file: file.span.start)


def record(folder: Folder, results: Sequence[Recorded]) -> int:
    """Write a file for each run of adjacent results that are alike, and return the bytes written."""
    runs: list[list[Recorded]] = []
    for span, derived in sorted(results, key=lambda result: result[0].start):
        if runs and runs[-1][-1][0].stop == span.start and _alike(runs[-1][-1][1], derived):
            runs[-1].append((span, derived))
        else:
            runs.append([(span, derived)])
    nbytes = 0
    for run in runs:
        content = _encoded([derived for _, derived in run])
        folder.write(f"{run[0][0].start}-{run[-1][0].stop}-{zlib.crc32(content):08x}.arrow", content)
        nbytes += content.size
    return nbytes


def _alike(left: Derived, right: Derived) -> bool:
    if (left.names, list(left.changed), left.may_resize, left.idle) != (
        right.names,
        list(right.changed),
        right.may_resize,
        right.idle,
    ):
        return False
    return all(identical(typed.feature, right.changed[name].feature) for name, typed in left.changed.items())


def _encoded(run: list[Derived]) -> pa.Buffer:
    first = run[0]
    features = Features({name: typed.feature for name, typed in first.changed.items()})
    header = [sum(derived.num_rows for derived in run), first.names, features.to_dict(), first.may_resize, first.idle]
    columns = [
        single_array(pa.chunked_array([single_array(own.changed[name].array) for own in run])) for name in features
    ]
    table = pa.table(columns, list(features), metadata={_KEY: json.dumps(header)})
    size = pa.MockOutputStream()
    _write(size, table)
    content = pa.allocate_buffer(size.size())  # Sized beforehand, since a growing buffer is copied many times.
    _write(pa.FixedSizeBufferWriter(content), table)
    return content


def _write(sink: pa.NativeFile, table: pa.Table) -> None:
    with pa.ipc.new_stream(sink, table.schema, options=pa.ipc.IpcWriteOptions(allow_64bit=True)) as writer:
        writer.write_table(table)


def _decoded(content: pa.Buffer, *, mapped: bool) -> Derived:
    table = pa.ipc.open_stream(content).read_all()
    num_rows, names, described, may_resize, idle = json.loads(table.schema.metadata[_KEY])
    features = Features.from_dict(described)
    changed = {name: Typed(column, features[name]) for name, column in zip(features, table.columns, strict=True)}
    return Derived(num_rows, tuple(names), changed, may_resize, idle, mapped)
