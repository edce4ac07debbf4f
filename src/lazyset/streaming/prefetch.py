"""Working ahead of a stream's reader, on other threads. States are taken at delivery, so they never notice."""

import atexit
import sys
import threading
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from lazyset.config import SIGNAL_SECONDS
from lazyset.features.lazy_row import stored_items
from lazyset.runtime.forks import Stage, before_fork
from lazyset.streaming.batch import ArrowRows, Chunk, Record
from lazyset.streaming.groups import coalesced

# A thread that is blocked in its input is left to end by itself. Only a fork is unsafe while one works.
_SECONDS_WAITED, _SECONDS_WAITED_TO_FORK = 0.5, 5
_ROWS_PER_THREAD = 4

_active: set["Prefetcher"] = set()


def decode_ahead(chunks: Iterable[Chunk], threads: int) -> Iterator[Chunk]:
    windows = (window for chunk in chunks for window in chunk.windows())
    for chunk in coalesced(windows, threads * _ROWS_PER_THREAD):
        with ThreadPoolExecutor(threads, "lazyset-decode") as pool:
            records: list[Record] = list(pool.map(dict, chunk.records()))
        yield Chunk(records, 0, chunk.length, chunk.marks, chunk.offset)


@dataclass(eq=False)
class _Queue:
    chunks: Iterator[Chunk]
    ready: deque[tuple[Chunk | BaseException | None, int]] = field(default_factory=deque)
    nbytes: int = 0
    ended: bool = False


class Prefetcher:
    """One thread, which keeps each of its inputs `max_bytes` ahead, or one chunk if that is larger.

    Inputs share it because the allocator keeps tens of megabytes for every thread that decodes.
    """

    def __init__(self, max_bytes: int) -> None:
        self._max_bytes, self._paused = max_bytes, False
        self._queues: list[_Queue] = []
        self._changed = threading.Condition()
        self._thread: threading.Thread | None = None

    def ahead(self, chunks: Iterator[Chunk], *, after: int = 0) -> Iterator[Chunk]:
        """The same chunks. The thread takes over once the first `after` are used, and ends with its last input."""
        yield from islice(chunks, after)
        queue = _Queue(chunks)
        with self._changed:
            self._queues.append(queue)
            _active.add(self)
        try:
            while (chunk := self._next(queue)) is not None:
                yield chunk
        finally:
            with self._changed:
                self._queues.remove(queue)
            if not self._queues:
                _active.discard(self)
                self.pause()

    def pause(self, seconds: float = _SECONDS_WAITED) -> None:
        """End the thread between two chunks. The next read starts another, in a forked process too."""
        with self._changed:
            self._paused, thread = True, self._thread
            self._changed.notify_all()
        if thread is not None and thread is not threading.current_thread():
            thread.join(seconds)

    def _next(self, queue: _Queue) -> Chunk | None:
        with self._changed:
            while not queue.ready:
                self._resume()
                self._changed.wait(SIGNAL_SECONDS)
            item, size = queue.ready.popleft()
            queue.nbytes -= size
            self._resume()
        if isinstance(item, BaseException):
            raise item
        return item

    def _resume(self) -> None:
        self._paused = False
        if self._thread is None and self._neediest():
            self._thread = threading.Thread(None, copy_context().run, "lazyset-prefetch", [self._work], daemon=True)
            self._thread.start()
        self._changed.notify_all()

    def _neediest(self) -> _Queue | None:
        wanting = [queue for queue in self._queues if not queue.ended and queue.nbytes < self._max_bytes]
        return min(wanting, key=lambda queue: queue.nbytes, default=None)

    def _work(self) -> None:
        while self._read_one():
            pass

    def _read_one(self) -> bool:
        with self._changed:
            self._changed.wait_for(lambda: self._paused or self._neediest())
            if self._paused or (queue := self._neediest()) is None:
                self._thread = None
                self._changed.notify_all()
                return False
        item: Chunk | BaseException | None
        try:
            item = next(queue.chunks, None)
            size = _weight(item) if item else 0
        except BaseException as error:
            item, size = error, 0
        with self._changed:
            queue.ready.append((item, size))
            queue.nbytes, queue.ended = queue.nbytes + size, not isinstance(item, Chunk)
            self._changed.notify_all()
        return True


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


def _pause_all(seconds: float = _SECONDS_WAITED) -> None:
    # Twice, since a thread that is finishing its chunk may wake one that it reads from.
    for prefetcher in list(_active) * 2:
        prefetcher.pause(seconds)


atexit.register(_pause_all)
before_fork(Stage.PAUSE_READERS, lambda: _pause_all(_SECONDS_WAITED_TO_FORK))
