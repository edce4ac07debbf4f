"""A data file, stamped when it is opened so that a later change is noticed."""

import os
import posixpath
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from functools import cached_property
from typing import Any
from urllib.parse import unquote

import pyarrow as pa

from lazyset.config import cache_folder
from lazyset.errors import SourceChangedError
from lazyset.io.fs.compression import decompressed, without_compression
from lazyset.io.fs.object_stores import StoreFile
from lazyset.io.fs.remote import REQUESTS_AT_ONCE, SMALL_BYTES, RemoteFile, stamp_of
from lazyset.io.fs.streams import RemoteStream
from lazyset.plan import version1
from lazyset.plan.identity import identity_of
from lazyset.runtime.threads import map_in_threads
from lazyset.store.atomic import atomic_file, files_in_use
from lazyset.store.entries import note_growth, use
from lazyset.store.leases import locked

_PROBES, _PROBE_BYTES = 16, 4096


class DataFile:
    """A file on the local disk, or on the file system `fs`. `info` is its entry in a listing, if one is at hand."""

    found_as = ""
    """Its path within the folder that was listed, or from the first wildcard of the glob that matched it."""

    def __init__(self, path: str, fs: Any = None, info: Mapping[str, Any] | None = None) -> None:
        self.fs = fs
        self.path = path if fs else os.path.abspath(path)
        self._info = info
        self._rescued: pa.Buffer | None = None
        self._changed_at: int | None = None
        self._mapping: pa.Buffer | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_mapping": None, "_twins": {}}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        files_in_use.add(self)

    def __str__(self) -> str:
        return self.fs.unstrip_protocol(self.path) if self.fs else self.path

    @property
    def name(self) -> str:
        name = posixpath.basename(str(self).replace(os.sep, "/"))
        return unquote(name) if self.fs and "http" in self.fs.protocol else name

    @property
    def extension(self) -> str:
        """Returns the extension in lower case, without the suffix of any compression."""
        return posixpath.splitext(without_compression(self.name.lower()))[1]

    @cached_property
    def remote(self) -> RemoteFile | None:
        """Returns the file as its server has it, or None if it is on the local disk."""
        if not self.fs:
            return None
        if hasattr(self.fs, "remote_file"):
            return self.fs.remote_file(self.path, self._info)
        return StoreFile(self.fs, self.path, self._info)

    @cached_property
    def stamp(self) -> tuple[int | None, object]:
        """Returns the size and the version that the file had when it was opened. Either may be None."""
        files_in_use.add(self)
        if self.remote:
            return stamp_of(self.remote.info)
        status = os.stat(self.path)
        self._changed_at = status.st_ctime_ns
        return _local_stamp(status)

    @cached_property
    def identity(self) -> str:
        """Returns the identity of the content as it was opened. A file without a version gets a unique one."""
        stamp = self.stamp
        # Unlike the time of modification, `_changed_at` cannot be set back.
        return self.remote.identity if self.remote else identity_of(self.path, stamp, self._changed_at)

    @property
    def local_path(self) -> str | None:
        """Returns where another program can read this data, if it can."""
        if self._rescued is not None:
            return None
        return self.remote.local_path if self.remote else self.path

    @property
    def seekable(self) -> bool:
        """Returns whether going to any byte of the content is cheap."""
        known = self.stamp[0] is not None and (not self.remote or self.remote.info.get("ranges", True))
        return known and without_compression(self.name.lower()) == self.name.lower()

    def kept(self, root: str | None) -> "DataFile":
        """Returns the same file, which keeps in the cache, or under `root`, whatever it fetches from a server."""
        if not self.remote:
            return self
        if root not in self._twins:  # The members of an archive all ask for it.
            twin = DataFile(self.path, self.fs)
            twin.remote = self.remote.kept(root)
            self._twins.setdefault(root, twin)
        return self._twins[root]

    @property
    def outermost(self) -> "DataFile":
        """Returns the archive that this file lies in, or else the file itself."""
        return self

    @cached_property
    def _twins(self) -> dict[str | None, "DataFile"]:
        return {}

    def download(self, *, again: bool = False) -> None:
        """Fetches all of a file that `kept` has returned. With `again`, what was fetched before is not trusted."""
        if remote := self.outermost.remote:
            remote.download(again=again)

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

    def open(self, stop: int | None = None) -> AbstractContextManager[Any]:
        """Returns a new stream of the stored bytes, so that threads and forked processes share no position.

        A reader who will end at some byte gives it as `stop`, and nothing beyond it is fetched ahead.
        """
        self.verify()
        if self._rescued is not None:
            return pa.BufferReader(self._rescued)
        if self.remote is None:
            return pa.OSFile(self.path)
        if len(self.remote.whole) <= SMALL_BYTES:
            self.download()
        return pa.OSFile(path) if (path := self.remote.local_path) else RemoteStream(self.remote, stop)

    @contextmanager
    def content(self, stop: int | None = None) -> Iterator[Any]:
        """Yields a new stream of the decompressed bytes."""
        with self.open(stop) as stream, decompressed(stream) as content:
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
                self.download()
                with self.content() as stream, atomic_file(copied.path) as sink:
                    shutil.copyfileobj(stream, sink, 1 << 20)
                note_growth(os.path.getsize(copied.path))
        return copied

    def memory_map(self) -> pa.Buffer:
        self.verify()
        if self._rescued is not None:
            return self._rescued
        if self._mapping is None:
            with pa.memory_map(self.path) as mapped:
                self._mapping = mapped.read_buffer()
        return self._mapping

    def verify(self, *, remote: bool = False) -> None:
        """Raises if the file has changed or vanished since it was opened.

        A server is asked only with `remote`, since each of its answers is checked anyway.
        """
        stamp = self.stamp
        if self.remote and remote and self._rescued is None:
            self.remote.verify()
        if self.remote or self._rescued is not None:
            return
        try:
            problem = None if _local_stamp(os.stat(self.path)) == stamp else "changed"
        except FileNotFoundError:
            self._rescued = self._mapping  # What is mapped stays as it was, even without a name.
            problem = "vanished" if self._rescued is None else None
        if problem:
            raise SourceChangedError(
                f"{str(self)!r} {problem} after it was loaded. lazyset reads files where they are: load it "
                "again, or pass keep_in_memory=True for a dataset that outlives its files."
            )

    def keep_content(self) -> None:
        try:
            with self.open() as stream:
                self._rescued = pa.py_buffer(stream.read()) if self.fs else self.memory_map()
        except SourceChangedError:
            pass  # Already lost: whoever reads it next is told.


def download(files: Iterable[DataFile], *, again: bool = False) -> None:
    """Calls `download` on several files at once, and on each archive only once."""
    outer = list(dict.fromkeys(file.outermost for file in files if file.fs))
    map_in_threads(lambda file: file.download(again=again), outer, REQUESTS_AT_ONCE)


def _local_stamp(status: os.stat_result) -> tuple[int, object]:
    return status.st_size, status.st_mtime_ns
