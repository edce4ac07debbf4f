"""A data file, stamped when it is opened so that a later change is noticed."""

import os
import posixpath
import shutil
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from datetime import datetime
from functools import cached_property, partial
from typing import Any
from urllib.parse import unquote

import pyarrow as pa

from lazyset.config import cache_folder
from lazyset.errors import SourceChangedError
from lazyset.io.fs.compression import decompressed, without_compression
from lazyset.io.fs.retry import retried
from lazyset.io.fs.streams import RangeStream, SequentialStream
from lazyset.plan import version1
from lazyset.plan.identity import identity_of, unique_identity
from lazyset.store.atomic import atomic_file, files_in_use
from lazyset.store.entries import note_growth, use
from lazyset.store.file_systems import in_this_process
from lazyset.store.leases import locked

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


class DataFile:
    """A file on the local disk, or on the file system `fs`. `info` is its entry in a listing, if one is at hand."""

    def __init__(self, path: str, fs: Any = None, info: Mapping[str, Any] | None = None) -> None:
        self.fs = fs
        self.path = path if fs else os.path.abspath(path)
        self._info = info
        self._kept: pa.Buffer | None = None
        self._changed_at: int | None = None
        self._mapping: pa.Buffer | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_mapping": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        files_in_use.add(self)

    def __str__(self) -> str:
        return self.fs.unstrip_protocol(self.path) if self.fs else self.path

    @property
    def name(self) -> str:
        name = posixpath.basename(str(self).replace(os.sep, "/"))
        return unquote(name) if self._is_http else name

    @property
    def extension(self) -> str:
        """Returns the extension in lower case, without the suffix of any compression."""
        return posixpath.splitext(without_compression(self.name.lower()))[1]

    @cached_property
    def stamp(self) -> tuple[int | None, object]:
        """Returns the size and the version that the file had when it was opened. Either may be None."""
        files_in_use.add(self)
        if self.fs:
            self._info = self._info or retried(partial(in_this_process(self.fs).info, self.path), self)
            return _remote_stamp(self._info)
        status = os.stat(self.path)
        self._changed_at = status.st_ctime_ns
        return _local_stamp(status)

    @cached_property
    def identity(self) -> str:
        """Returns the identity of the content as it was opened. A file without a version gets a unique one."""
        if self.stamp[1] is None:
            return unique_identity()
        # The path has a URL's query. Unlike the time of modification, `_changed_at` cannot be set back.
        place = self.fs and self.fs.protocol, self.path, self.fs.headers if self._is_http else None
        return identity_of(place, self.stamp, self._changed_at)

    @property
    def on_disk(self) -> bool:
        """Returns whether another program can read this data at `path`."""
        return self.fs is None and self._kept is None

    @property
    def seekable(self) -> bool:
        """Returns whether going to any byte of the content is cheap."""
        known = self.stamp[0] is not None and (self._info or {}).get("ranges", True)
        return known and without_compression(self.name.lower()) == self.name.lower()

    @cached_property
    def signature(self) -> str:
        """Returns a digest that a copy shares: of the size and samples of a local file, or a remote one's version."""
        if self.fs:
            return version1.digest(self.stamp)
        with self.open() as stream:
            size, probes = self.stamp[0] or 0, []
            for place in range(_PROBES + 1 if size > _PROBE_BYTES else 1):
                stream.seek(max(0, size - _PROBE_BYTES) * place // _PROBES)
                probes.append(stream.read(_PROBE_BYTES))
            return version1.digest(size, *probes)

    def open(self) -> AbstractContextManager[Any]:
        """Returns a new stream of the stored bytes, so that threads and forked processes share no position."""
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
        """Yields a new stream of the decompressed bytes."""
        with self.open() as stream, decompressed(stream) as content:
            yield content

    def seekable_copy(self) -> "DataFile":
        """Returns this file, or if it cannot seek, a copy of its content in the cache."""
        if self.seekable:
            return self
        entry = cache_folder("copies") / self.identity
        copied = DataFile(os.fspath(entry / "content"))
        use(entry, copied)
        with locked(entry / "lock"):  # A second copy would replace the one that another process has opened.
            if not os.path.exists(copied.path):
                with self.content() as stream, atomic_file(copied.path) as sink:
                    shutil.copyfileobj(stream, sink, 1 << 20)
                note_growth(os.path.getsize(copied.path))
        return copied

    def memory_map(self) -> pa.Buffer:
        self.verify()
        if self._kept is not None:
            return self._kept
        if self._mapping is None:
            with pa.memory_map(self.path) as mapped:
                self._mapping = mapped.read_buffer()
        return self._mapping

    def verify(self, *, remote: bool = False) -> None:
        """Raises if the file has changed or vanished since it was opened.

        A remote file is asked only with `remote`. Over HTTP every answer is checked, and a commit cannot change.
        """
        stamp = self.stamp
        if self._kept is not None or (self.fs and (not remote or self._is_http or "hf" in self.fs.protocol)):
            return
        try:
            problem = None if self._current_stamp() == stamp else "changed"
        except FileNotFoundError:
            self._kept = self._mapping  # What is mapped stays as it was, even without a name.
            problem = "vanished" if self._kept is None else None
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
            return _local_stamp(os.stat(self.path))
        fs = in_this_process(self.fs)
        fs.invalidate_cache(self.path)
        return _remote_stamp(retried(partial(fs.info, self.path), self))

    def keep_content(self) -> None:
        try:
            with self.open() as stream:
                self._kept = pa.py_buffer(stream.read()) if self.fs else self.memory_map()
        except SourceChangedError:
            pass  # Already lost: whoever reads it next is told.


def _local_stamp(status: os.stat_result) -> tuple[int, object]:
    return status.st_size, status.st_mtime_ns


def _remote_stamp(info: Mapping[str, Any]) -> tuple[int | None, object]:
    version = next((info[key] for key in _VERSION_KEYS if info.get(key) is not None), None)
    # A file system may give the same moment as a number in its listings, and as a datetime elsewhere.
    version = version.timestamp() if isinstance(version, datetime) else version
    return info["size"], None if version is None else str(version)
