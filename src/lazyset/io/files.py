"""A data file, stamped when it is opened so that a later change is noticed."""

import os
import posixpath
import shutil
import uuid
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from datetime import datetime
from functools import cached_property, partial
from typing import Any
from urllib.parse import unquote
from weakref import WeakSet

import pyarrow as pa

from lazyset.config import cache_folder
from lazyset.errors import SourceChangedError
from lazyset.io.cache import note_growth, use
from lazyset.io.compression import decompressed, without_compression
from lazyset.io.file_systems import in_this_process
from lazyset.io.remote.retry import retried
from lazyset.io.remote.streams import RangeStream, SequentialStream
from lazyset.plan.fingerprint import digest

_PROBES, _PROBE_BYTES = 16, 4096
_VERSION_KEYS = (
    "ETag",
    "etag",
    "blob_id",
    "generation",
    "mtime",
    "LastModified",
    "last_modified",
    "updated",
    "created",
)

_open_files: WeakSet["DataFile"] = WeakSet()


class DataFile:
    """A file on the local disk, or on the file system `fs`. `info` is its entry in a listing, if one is at hand."""

    def __init__(self, path: str, fs: Any = None, info: Mapping[str, Any] | None = None) -> None:
        self.fs = fs
        self.path = path if fs else os.path.abspath(path)
        self._info = info
        self._kept: pa.Buffer | None = None

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        _open_files.add(self)

    def __str__(self) -> str:
        return self.fs.unstrip_protocol(self.path) if self.fs else self.path

    @property
    def name(self) -> str:
        name = posixpath.basename(str(self).replace(os.sep, "/"))
        return unquote(name) if self._is_http else name

    @property
    def extension(self) -> str:
        """In lower case, and of what is inside if the file is compressed."""
        return posixpath.splitext(without_compression(self.name.lower()))[1]

    @cached_property
    def stamp(self) -> tuple[int | None, object]:
        """The size, if it is known, and a version."""
        _open_files.add(self)
        if self.fs:
            self._info = self._info or retried(partial(in_this_process(self.fs).info, self.path), self)
            return _remote_stamp(self._info)
        return _local_stamp(self.path)

    @property
    def on_disk(self) -> bool:
        """Whether another program can read this data at `path`."""
        return self.fs is None and self._kept is None

    @property
    def seekable(self) -> bool:
        """Whether going to any byte of the content is cheap."""
        known = self.stamp[0] is not None and (self._info or {}).get("ranges", True)
        return known and without_compression(self.name.lower()) == self.name.lower()

    @cached_property
    def signature(self) -> str:
        """A digest that a copy of the file shares: of its size and samples of it, or from a remote one's version."""
        if self.fs:
            return digest(self.stamp)
        with self.open() as stream:
            size, probes = self.stamp[0] or 0, []
            for place in range(_PROBES + 1 if size > _PROBE_BYTES else 1):
                stream.seek(max(0, size - _PROBE_BYTES) * place // _PROBES)
                probes.append(stream.read(_PROBE_BYTES))
            return digest(size, *probes)

    def open(self) -> AbstractContextManager[Any]:
        """The stored bytes, in a stream of their own, so that threads and forked processes share no position."""
        self.verify(remote=True)
        size = self.stamp[0]
        if self._kept is not None:
            return pa.BufferReader(self._kept)
        if self.fs is None:
            return pa.OSFile(self.path)
        fs = in_this_process(self.fs)
        if size is None or not (self._info or {}).get("ranges", True):
            return SequentialStream(str(self), size, partial(fs.download, self.path))
        return RangeStream(str(self), size, lambda start, stop: fs.cat_file(self.path, start=start, end=stop))

    @contextmanager
    def content(self) -> Iterator[Any]:
        """Like `open`, but decompressed."""
        with self.open() as stream, decompressed(stream) as content:
            yield content

    def seekable_copy(self) -> "DataFile":
        """This file, or if it cannot seek, its content in the cache."""
        if self.seekable:
            return self
        versioned = self.stamp[1] is not None
        path = cache_folder("copies") / digest(str(self), self.stamp, versioned or uuid.uuid4())
        if not path.exists():
            scratch = path.with_name(f".{uuid.uuid4().hex}.partial")
            try:
                with self.content() as stream, scratch.open("wb") as copy:
                    shutil.copyfileobj(stream, copy, 1 << 20)
                scratch.replace(path)
            finally:
                scratch.unlink(missing_ok=True)
            use(path, self)
            note_growth(path.stat().st_size)
        use(path, copied := DataFile(os.fspath(path)))
        return copied

    def memory_map(self) -> pa.Buffer:
        self.verify()
        if self._kept is not None:
            return self._kept
        with pa.memory_map(self.path) as mapping:
            return mapping.read_buffer()

    def verify(self, *, remote: bool = False) -> None:
        """A remote file is asked only with `remote`. Over HTTP every answer is checked, and a commit cannot change."""
        stamp = self.stamp
        if self._kept is not None or (self.fs and (not remote or self._is_http or "hf" in self.fs.protocol)):
            return
        try:
            problem = None if self._current_stamp() == stamp else "changed"
        except FileNotFoundError:
            problem = "vanished"
        if problem:
            raise SourceChangedError(
                f"{str(self)!r} {problem} after it was loaded. lazyset reads files where they are: load it "
                "again, or pass keep_in_memory=True for a dataset that outlives its files."
            )

    @property
    def _is_http(self) -> bool:
        return self.fs is not None and hasattr(self.fs, "download") and "http" in self.fs.protocol

    def _current_stamp(self) -> tuple[int | None, object]:
        if self.fs is None:
            return _local_stamp(self.path)
        fs = in_this_process(self.fs)
        fs.invalidate_cache(self.path)
        return _remote_stamp(retried(partial(fs.info, self.path), self))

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


def _local_stamp(path: str) -> tuple[int, object]:
    status = os.stat(path)
    return status.st_size, status.st_mtime_ns


def _remote_stamp(info: Mapping[str, Any]) -> tuple[int | None, object]:
    version = next((info[key] for key in _VERSION_KEYS if info.get(key) is not None), None)
    # A file system may give the same moment as a number in its listings, and as a datetime elsewhere.
    version = version.timestamp() if isinstance(version, datetime) else version
    return info["size"], None if version is None else str(version)
