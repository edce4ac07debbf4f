"""A data file, stamped when it is opened so that a later change is noticed."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any
from weakref import WeakSet

import pyarrow as pa

from lazyset.errors import SourceChangedError
from lazyset.plan.fingerprint import digest

_PROBE_BYTES = 64 << 10
_REMOTE_STAMP_KEYS = ("ETag", "etag", "mtime", "LastModified", "last_modified", "updated", "created")

_open_files: WeakSet["DataFile"] = WeakSet()


class DataFile:
    """A file on the local disk, or on the fsspec file system `fs`."""

    def __init__(self, path: str, fs: Any = None) -> None:
        self.fs = fs
        self.path = path if fs else os.path.abspath(path)
        self.stamp = self._read_stamp()
        self._kept: pa.Buffer | None = None
        _open_files.add(self)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        _open_files.add(self)

    def __str__(self) -> str:
        return self.fs.unstrip_protocol(self.path) if self.fs else self.path

    @property
    def size(self) -> int:
        return self.stamp[0]

    @property
    def on_disk(self) -> bool:
        """Whether another program can read this data at `path`."""
        return self.fs is None and self._kept is None

    @cached_property
    def signature(self) -> str:
        """A digest of the size, the start and the end, which a copy of the file shares."""
        with self.open() as stream:
            head = stream.read(_PROBE_BYTES)
            stream.seek(max(0, self.size - _PROBE_BYTES))
            return digest(self.size, head, stream.read(_PROBE_BYTES))

    @contextmanager
    def open(self) -> Iterator[Any]:
        """A seekable binary stream of its own, so that threads and forked processes share no position."""
        self.verify()
        if self._kept is not None:
            yield pa.BufferReader(self._kept)
        else:
            with self.fs.open(self.path, "rb") if self.fs else pa.OSFile(self.path) as stream:
                yield stream

    def memory_map(self) -> pa.Buffer:
        self.verify()
        if self._kept is not None:
            return self._kept
        with pa.memory_map(self.path) as mapping:
            return mapping.read_buffer()

    def verify(self) -> None:
        if self._kept is not None:
            return
        try:
            problem = None if self._read_stamp() == self.stamp else "changed"
        except FileNotFoundError:
            problem = "vanished"
        if problem:
            raise SourceChangedError(
                f"{str(self)!r} {problem} after it was loaded. lazyset reads files where they are: load it "
                "again, or pass keep_in_memory=True for a dataset that outlives its files."
            )

    def _read_stamp(self) -> tuple[int, object]:
        if self.fs is None:
            status = os.stat(self.path)
            return status.st_size, status.st_mtime_ns
        info = self.fs.info(self.path)
        return info["size"], next((str(info[key]) for key in _REMOTE_STAMP_KEYS if key in info), None)

    def _keep(self) -> None:
        try:
            with self.open() as stream:
                self._kept = pa.py_buffer(stream.read()) if self.fs else self.memory_map()
        except SourceChangedError:
            pass  # Already lost: whoever reads it next is told.


def keep_readable(paths: list[str], fs: Any = None) -> None:
    """Let the datasets that read these files go on doing so after the files are replaced or removed."""
    resolve = str if fs else os.path.realpath
    doomed = set(map(resolve, paths))
    for file in list(_open_files):
        if file.fs == fs and resolve(file.path) in doomed:
            file._keep()


def file_system(url: str, storage_options: dict[str, Any] | None) -> tuple[Any, str]:
    """The fsspec file system of a URL (None for the local disk), and the path within it."""
    if "://" not in url:
        return None, os.path.expanduser(url)
    from fsspec.core import url_to_fs

    fs, path = url_to_fs(url, **(storage_options or {}))
    return None if "file" in fs.protocol else fs, path
