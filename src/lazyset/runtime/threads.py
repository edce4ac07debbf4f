"""The threads that decode and write files, and locks, both of which survive a fork."""

import copy
import os
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import cache
from itertools import islice
from typing import Any, TypeVar
from weakref import WeakSet

from lazyset.runtime.forks import Stage, after_fork, before_fork
from lazyset.runtime.scheduler import Job, schedule

T = TypeVar("T")
R = TypeVar("R")

_MOST_THREADS = 8

_pool: ThreadPoolExecutor | None = None
_running: set[Future[Any]] = set()
_locks: WeakSet["Lock"] = WeakSet()


class Lock:
    """A re-entrant lock. A forked child gets it released, since the thread that held it is not there."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        _locks.add(self)

    def __enter__(self) -> None:
        self._lock.acquire()

    def __exit__(self, *exception: object) -> None:
        self._lock.release()


@cache
def thread_count() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, _MOST_THREADS)


def submit(function: Callable[..., T], *args: Any) -> Future[T]:
    global _pool
    if _pool is None:
        _pool = ThreadPoolExecutor(thread_count(), "lazyset")
    try:
        future = _pool.submit(function, *args)
    except RuntimeError:  # The main thread has ended, and an exit handler or another thread is still reading.
        future = Future()
        future.set_result(function(*args))
    _running.add(future)
    future.add_done_callback(_running.discard)
    return future


def map_in_threads(function: Callable[[T], R], items: Sequence[T], threads: int) -> list[R]:
    """Returns each item's result, in order, from so many threads that last only for this call."""
    if threads == 1 or len(items) < 2:
        return list(map(function, items))
    pool = ThreadPoolExecutor(threads, "lazyset")
    try:
        return list(pool.map(function, items))
    finally:
        pool.shutdown(cancel_futures=True)


def mapped_ahead(function: Callable[[T], R], items: Iterator[T], threads: int) -> Iterator[R]:
    """Yields each item's result in order, while threads compute the next few. An error too comes in its turn."""
    if threads == 1:
        yield from map(function, items)
        return
    waiting: deque[Future[R]] = deque()
    with ThreadPoolExecutor(threads, "lazyset") as pool:
        while True:
            try:
                waiting.extend(pool.submit(function, item) for item in islice(items, threads + 1 - len(waiting)))
            except Exception as error:
                waiting.append(failed := Future[R]())
                failed.set_exception(error)
            if not waiting:
                return
            yield waiting.popleft().result()


def run_in_threads(
    job: Job, runs: Sequence[Sequence[range]], **scheduling: Any
) -> Generator[tuple[range, Any], None, None]:
    """Yields each task with its result, as they finish, from a thread for each run of tasks. See `schedule`."""
    jobs = [copy.copy(job) for _ in runs]  # As in processes, each worker has the job's state to itself.
    with ThreadPoolExecutor(len(runs), "lazyset") as pool:
        for task, _, future in schedule(lambda task, rank: pool.submit(jobs[rank], task, rank), runs, **scheduling):
            yield task, future.result()


def _before_fork() -> None:
    wait(list(_running))


def _after_fork() -> None:
    global _pool
    _pool = None
    for lock in _locks:
        lock._lock = threading.RLock()


before_fork(Stage.DRAIN_THREADS, _before_fork)
after_fork(_after_fork)
