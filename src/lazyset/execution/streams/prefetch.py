"""Working ahead of a stream's reader, on other threads. States are taken at delivery, so they never notice."""

import atexit
import os
import sys
import threading
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from itertools import islice
from typing import Any

from lazyset.execution.streams.chunk import ArrowRows, Chunk, Record
from lazyset.execution.streams.groups import coalesced
from lazyset.features.lazy_row import stored_items

_MOST_SECONDS_WAITED = 10
_ROWS_PER_THREAD = 4

_active: set["_Ahead"] = set()


def read_ahead(chunks: Iterator[Chunk], max_bytes: int, *, after: int = 0) -> Iterator[Chunk]:
    """The same chunks. Once the first `after` are used, a thread stays `max_bytes` ahead, or one chunk if larger."""
    yield from islice(chunks, after)
    ahead = _Ahead(chunks, max_bytes)
    try:
        while (chunk := ahead.next()) is not None:
            yield chunk
    finally:
        ahead.stop()


def decode_ahead(chunks: Iterable[Chunk], threads: int) -> Iterator[Chunk]:
    windows = (window for chunk in chunks for window in chunk.windows())
    for chunk in coalesced(windows, threads * _ROWS_PER_THREAD):
        with ThreadPoolExecutor(threads, "lazyset-decode") as pool:
            records: list[Record] = list(pool.map(dict, chunk.records()))
        yield Chunk(records, 0, chunk.length, chunk.marks, chunk.offset)


class _Ahead:
    def __init__(self, chunks: Iterator[Chunk], max_bytes: int) -> None:
        self._chunks, self._max_bytes = chunks, max_bytes
        self._ready: deque[tuple[Chunk | BaseException | None, int]] = deque()
        self._bytes, self._paused, self._ended = 0, False, False
        self._changed = threading.Condition()
        self._thread: threading.Thread | None = None
        _active.add(self)

    def next(self) -> Chunk | None:
        with self._changed:
            while not self._ready:
                self._resume()
                self._changed.wait()
            item, size = self._ready.popleft()
            self._bytes -= size
            self._resume()
        if isinstance(item, BaseException):
            raise item
        return item

    def pause(self) -> None:
        """End the thread between two chunks. The next read starts another, in a forked process too."""
        with self._changed:
            self._paused, thread = True, self._thread
            self._changed.notify_all()
        if thread is not None and thread is not threading.current_thread():
            thread.join(_MOST_SECONDS_WAITED)

    def stop(self) -> None:
        _active.discard(self)
        self._ended = True
        self.pause()
        self._ready.clear()
        self._chunks = iter(())

    def _resume(self) -> None:
        self._paused = False
        if self._thread is None and not self._ended:
            self._thread = threading.Thread(None, copy_context().run, "lazyset-prefetch", [self._work], daemon=True)
            self._thread.start()
        self._changed.notify_all()

    def _work(self) -> None:
        while self._has_room():
            item: Chunk | BaseException | None
            try:
                item = next(self._chunks, None)
                size = _weight(item) if item else 0
            except BaseException as error:
                item, size = error, 0
            with self._changed:
                self._ready.append((item, size))
                self._bytes, self._ended = self._bytes + size, self._ended or not isinstance(item, Chunk)
                self._changed.notify_all()

    def _has_room(self) -> bool:
        with self._changed:
            self._changed.wait_for(lambda: self._bytes < self._max_bytes or self._paused or self._ended)
            if self._paused or self._ended:
                self._thread = None
                self._changed.notify_all()
            return self._thread is not None


def _weight(chunk: Chunk) -> int:
    if isinstance(chunk.data, ArrowRows):
        return 1 + chunk.data.nbytes * chunk.length // chunk.data.table.num_rows
    return sum(map(_size_of, chunk.records()))


def _size_of(value: Any) -> int:
    """An estimate, which takes a long list's first item for all of them."""
    if isinstance(value, dict):
        return sys.getsizeof(value) + sum(_size_of(member) for _, member in stored_items(value))
    if isinstance(value, list | tuple) and value:
        sample = value if len(value) <= 4 else value[:1]
        return sys.getsizeof(value) + sum(map(_size_of, sample)) * len(value) // len(sample)
    if hasattr(value, "getbands"):
        return value.width * value.height * len(value.getbands())
    return size if isinstance(size := getattr(value, "nbytes", None), int) else sys.getsizeof(value)


def _pause_all() -> None:
    # Twice, since a thread that is finishing its chunk may wake one that it reads from.
    for ahead in list(_active) * 2:
        ahead.pause()


atexit.register(_pause_all)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_pause_all)
