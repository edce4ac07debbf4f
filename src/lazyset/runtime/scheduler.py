"""The scheduler: it hands out a job's tasks, each to a worker that is idle, and gathers what they report."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any, TypeAlias, TypeVar

from lazyset.config import SIGNAL_SECONDS

T = TypeVar("T")

Job: TypeAlias = Callable[[range, int], Any]
"""It is given a task's rows and the worker's rank. What it returns should be small."""

CLOSING = range(0)
"""The task that tells a worker that it will get no other."""


def schedule(
    submit: Callable[[range, int], Future[Any]],
    runs: Sequence[Sequence[range]],
    *,
    may_steal: Callable[[], bool] = lambda: False,
    closing: bool = False,
) -> Iterator[tuple[range, int, Future[Any]]]:
    """Yields each task as it ends, with its worker's rank. The worker of rank `n` begins with the tasks of `runs[n]`.

    While `may_steal` says so, a worker that has run out takes the last task of whoever has most left.
    """
    waiting = [deque(tasks) for tasks in runs]
    # Not `futures.wait`: Ctrl-C inside one of `threading`'s primitives can leave its lock held for good.
    ended: SimpleQueue[tuple[range, int, Future[Any]]] = SimpleQueue()

    def start_next(rank: int) -> bool:
        if waiting[rank]:
            task = waiting[rank].popleft()
        elif may_steal() and (longest := max(waiting, key=len)):
            task = longest.pop()
        elif closing:
            task = CLOSING
        else:
            return False
        submit(task, rank).add_done_callback(lambda future: ended.put((task, rank, future)))
        return True

    busy = sum(map(start_next, range(len(runs))))
    while busy:
        task, rank, future = next_of(ended)
        yield task, rank, future
        busy -= task is CLOSING or not start_next(rank)


def next_of(queue: SimpleQueue[T]) -> T:
    """Returns the queue's next item. It waits in short turns, since Ctrl-C does not always break into one."""
    while True:
        with suppress(Empty):
            return queue.get(timeout=SIGNAL_SECONDS)
