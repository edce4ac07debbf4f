"""One version of a file on a server: fetching its bytes, and finding those that were fetched before.

The subclasses only know how to ask their kind of server. Bytes are always looked for in the cache, but are written
there only by a file that `kept` has returned.
"""

import copy
import os
import sys
import warnings
from abc import ABC, abstractmethod
from collections.abc import Generator, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, closing, suppress
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Self

from lazyset.config import cache_root
from lazyset.errors import CacheWarning, SourceChangedError
from lazyset.io.fs.recent import recent_bytes
from lazyset.io.fs.retry import retried
from lazyset.plan.identity import identity_of, unique_identity
from lazyset.progress import progress
from lazyset.runtime.threads import map_in_threads
from lazyset.store.entries import note_growth
from lazyset.store.fetched import KIND, PartialCopy, merged, uncovered

Info = Mapping[str, Any]

REQUESTS_AT_ONCE = 16
SMALL_BYTES = 256 << 10
"""Fetching so many bytes takes little longer than fetching one."""
PROBE_BYTES = 8 << 10
"""So much of a file's start may come with the answer that tells its version."""
SHARE_FETCHED_TWICE = 0.1
"""So much of a file may have been fetched in parts before it is downloaded whole."""

_VERSION_KEYS = "ETag etag blob_id generation mtime LastModified last_modified updated created".split()


def stamp_of(info: Info) -> tuple[int | None, str | None]:
    """Returns the size and the version in a listing's entry. A stream's state holds their digest."""
    version = next((info[key] for key in _VERSION_KEYS if info.get(key) is not None), None)
    # A file system may give the same moment as a number in its listings, and as a datetime elsewhere.
    version = version.timestamp() if isinstance(version, datetime) else version
    return info["size"], None if version is None else str(version)


def is_same_version(first: Info, second: Info) -> bool:
    """Tells whether two answers are about the same content. Servers quote an ETag, or mark it as weak, as they like."""
    bare = [(size, tag and tag.removeprefix("W/").strip('"')) for size, tag in map(stamp_of, (first, second))]
    return bare[0] == bare[1]


def _read(path: str, start: int, stop: int) -> bytes:
    """Returns these bytes of a file in a cache, or none if it has just been removed."""
    with suppress(FileNotFoundError), open(path, "rb") as file:
        file.seek(start)
        return file.read(max(0, min(stop, os.fstat(file.fileno()).st_size) - start))
    return b""


class RemoteFile(ABC):
    is_immutable: ClassVar[bool] = False

    def __init__(self, name: str, info: Info | None) -> None:
        self.name = name
        """The URL, without anything secret."""
        self.is_kept = False
        self._root: Path | None = None
        self._known_info = info
        self._is_unconfirmed = False

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_copy"}

    @abstractmethod
    def _stat(self) -> Info:
        """Returns what the server now says of the file."""

    @abstractmethod
    def _fetch(self, span: range) -> Generator[bytes, None, None]:
        """Yields the bytes of this version, from one attempt that may end early. It raises if the file has changed."""

    @property
    @abstractmethod
    def _place(self) -> object:
        """Returns what tells this file from others with the same version."""

    @property
    def info(self) -> Info:
        if self._known_info is None:
            self._known_info = self._first_stat()
        return self._known_info

    @cached_property
    def identity(self) -> str:
        """Returns the identity of the content. A file without a version gets a unique one."""
        stamp = stamp_of(self.info)
        return unique_identity() if stamp[1] is None else identity_of(self._place, stamp)

    @property
    def has_ranges(self) -> bool:
        """Returns whether the server sends parts of the file."""
        return self.info["size"] is not None and self.info.get("ranges", True)

    @property
    def whole(self) -> range:
        """Returns the span of all the bytes, which is endless if the server does not tell their number."""
        size = self.info["size"]
        return range(self.info.get("length", sys.maxsize) if size is None else size)

    @property
    def local_path(self) -> str | None:
        """Returns where the whole file is on this machine, if it is."""
        return self._copy.path if self._copy.is_whole else None

    def kept(self, root: str | None) -> Self:
        """Returns the same file, which keeps what it fetches in the cache, or under `root`."""
        self.identity  # noqa: B018  The two must share it, even if it is unique.
        twin = copy.copy(self)
        twin.is_kept, twin._root = True, Path(root).expanduser().absolute() if root else None
        return twin

    def at_hand(self, start: int, stop: int) -> bytes:
        """Returns the start of these bytes, as far as that takes no request."""
        if data := recent_bytes.read(self.identity, start, stop):
            self._is_unconfirmed = True
            self._write(start, data, unless_there=True)
            return data
        end = next((gap.start for gap in uncovered(range(start, stop), self._copy.spans)), stop)
        if end > start:
            return _read(self._copy.path, start, end)
        return _read(path, start, stop) if (path := self.local_path) else b""

    def missing(self, spans: Iterable[range]) -> list[range]:
        """Returns those parts of the spans that would take a request."""
        self._copy.refresh()
        covered = merged([*self._copy.spans, *recent_bytes.spans(self.identity)])
        return [gap for span in spans for gap in uncovered(span, covered)]

    @property
    def fetched_bytes(self) -> int:
        return len(self.whole) - sum(map(len, self.missing([self.whole])))

    def request(self, span: range, remember_until: int = 0) -> Generator[bytes, None, None]:
        """Yields bytes from the server, and goes on from the same byte after a failure."""
        position, response = span.start, None

        def more() -> bytes:
            nonlocal response
            current, response = response or self._fetch(range(position, span.stop)), None
            if not (data := next(current, b"")) and self.info["size"] is not None:
                raise ConnectionError("the answer ended early")
            response = current
            return data[: span.stop - position]

        try:
            while position < span.stop and (data := retried(more, self.name)):
                self._is_unconfirmed = False
                if position < remember_until:
                    recent_bytes.add(self.identity, position, data)
                self._write(position, data)
                position += len(data)
                if position == span.stop and response:
                    retried(lambda: next(response, None), self.name)  # Only a finished answer frees its connection.
                yield data
        finally:
            if response:
                response.close()
            if self.is_kept:
                note_growth(position - span.start)

    def read(self, span: range) -> bytes:
        return b"".join(self._pieces(span))

    def turn(self) -> AbstractContextManager[None]:
        """Returns a block in which no other thread or process chooses what to keep of this file."""
        return self._copy.locked("turn")

    def keep(self, spans: Iterable[range], *, anyway: bool = False) -> None:
        """Puts these bytes in the cache. Processes take turns, so that each byte travels once."""
        with self._copy.locked():
            self._copy.refresh()
            if self.local_path and not anyway:
                return
            gaps = [gap for span in spans for gap in uncovered(span, self._copy.spans)]
            with progress("Downloading", sum(map(len, gaps)) if self.info["size"] else None, "B") as advance:

                def fetch(gap: range) -> None:
                    for data in self._pieces(gap):
                        advance(len(data))

                map_in_threads(fetch, gaps, REQUESTS_AT_ONCE)

    def download(self, *, again: bool = False) -> None:
        """Puts all of a kept file on this machine. With `again`, what is there already is not trusted."""
        if not self.is_kept or (self.local_path and not again):
            return
        if again:
            self._forget()
        self.keep([self.whole], anyway=again)
        if self.is_kept and (again or not self.local_path):
            self._copy.mark_whole()

    def verify(self) -> None:
        """Raises if the last bytes came from memory, and the server has another version by now."""
        if self._is_unconfirmed and not (self.is_immutable or self.is_kept):
            self._confirm()
            self._is_unconfirmed = False

    def _forget(self) -> None:
        """Makes every byte travel again."""
        recent_bytes.forget(self.identity)
        self._copy.forget()

    def _confirm(self) -> None:
        if not is_same_version(self.info, retried(self._stat, self.name)):
            raise self._changed()

    def _first_stat(self) -> Info:
        return retried(self._stat, self.name)

    def _changed(self) -> SourceChangedError:
        return SourceChangedError(f"{self.name!r} changed after it was loaded. Load it again.")

    def _pieces(self, span: range) -> Iterator[bytes]:
        position = span.start
        while position < span.stop:
            if data := self.at_hand(position, span.stop):
                position += len(data)
                yield data
                continue
            for gap in self.missing([range(position, span.stop)])[:1]:
                if gap.start == position:
                    position = gap.stop if self.has_ranges else span.stop
                    with closing(self.request(range(gap.start, position))) as response:
                        yield from response

    @cached_property
    def _copy(self) -> PartialCopy:
        return PartialCopy((self._root or cache_root()) / KIND / self.identity, self.name)

    def _write(self, start: int, data: bytes, *, unless_there: bool = False) -> None:
        if not self.is_kept or (unless_there and not uncovered(range(start, start + len(data)), self._copy.spans)):
            return
        try:
            self._copy.write(start, data)
        except OSError as error:
            self.is_kept = False
            warnings.warn(f"{self.name!r} is not kept: {error}. Free space, or move LAZYSET_CACHE.", CacheWarning, 2)
