"""One stage of a pipeline on a thread of its own, with back-pressure in bytes."""

import atexit
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextvars import copy_context
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, Generic, TypeVar

from lazyset.config import SIGNAL_SECONDS
from lazyset.runtime.forks import Stage, before_fork

T = TypeVar("T")

# A thread that is blocked in its input is left to end by itself. Only a fork is unsafe while one works.
_SECONDS_WAITED, _SECONDS_WAITED_TO_FORK = 0.5, 5

_active: set["Prefetcher[Any]"] = set()


@dataclass(eq=False)
class _Queue:
    batches: Iterator[Any]
    ready: deque[tuple[Any, int]] = field(default_factory=deque)
    nbytes: int = 0
    ended: bool = False


class Prefetcher(Generic[T]):
    """One thread, which keeps each of its inputs `max_bytes` ahead, or one batch if that is larger.

    Inputs share it because the allocator keeps tens of megabytes for every thread that decodes.
    """

    def __init__(self, max_bytes: int, weigh: Callable[[T], int]) -> None:
        self._max_bytes, self._weigh, self._paused = max_bytes, weigh, False
        self._queues: list[_Queue] = []
        self._changed = threading.Condition()
        self._thread: threading.Thread | None = None

    def ahead(self, batches: Iterator[T], *, after: int = 0) -> Iterator[T]:
        """Yields the same batches. The thread takes over after the first `after`, and ends with its last input."""
        yield from islice(batches, after)
        queue = _Queue(batches)
        with self._changed:
            self._queues.append(queue)
            _active.add(self)
        try:
            while (batch := self._next(queue)) is not None:
                yield batch
        finally:
            with self._changed:
                self._queues.remove(queue)
            if not self._queues:
                _active.discard(self)
                self.pause()

    def pause(self, seconds: float = _SECONDS_WAITED) -> None:
        """Ends the thread between two batches. The next read starts another, in a forked process too."""
        with self._changed:
            self._paused, thread = True, self._thread
            self._changed.notify_all()
        if thread is not None and thread is not threading.current_thread():
            thread.join(seconds)

    def _next(self, queue: _Queue) -> T | None:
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
        item: T | BaseException | None
        try:
            item = next(queue.batches, None)
            size = 0 if item is None else self._weigh(item)
        except BaseException as error:
            item, size = error, 0
        with self._changed:
            queue.ready.append((item, size))
            queue.nbytes, queue.ended = queue.nbytes + size, item is None or isinstance(item, BaseException)
            self._changed.notify_all()
        return True


def _pause_all(seconds: float = _SECONDS_WAITED) -> None:
    # Twice, since a thread that is finishing its batch may wake one that it reads from.
    for prefetcher in list(_active) * 2:
        prefetcher.pause(seconds)


atexit.register(_pause_all)
before_fork(Stage.PAUSE_READERS, lambda: _pause_all(_SECONDS_WAITED_TO_FORK))
