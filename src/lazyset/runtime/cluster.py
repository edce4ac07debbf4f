"""The executor that `settings.executor` names, for work that is large enough to go there."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any, TypeVar

from lazyset.config import bytes_in, settings
from lazyset.extras import require
from lazyset.runtime.cores import is_worker
from lazyset.runtime.scheduler import schedule

T = TypeVar("T")
R = TypeVar("R")

_in_a_task: ContextVar[bool] = ContextVar("in_a_task", default=False)


def executor_for(nbytes: int) -> Any:
    """Returns the executor for an input of this size, or None if the work stays in this process."""
    if not has_executor() or nbytes < bytes_in(settings.local_size):
        return None
    if isinstance(settings.executor, str):
        return _client(settings.executor)
    if not hasattr(settings.executor, "submit"):
        kind = type(settings.executor).__name__
        raise TypeError(f"settings.executor takes a Dask Client or its scheduler's address, not a {kind}.")
    return settings.executor


def has_executor() -> bool:
    """Tells whether work may leave this process. A worker may have the same settings, and does its own."""
    return settings.executor is not None and not is_in_a_task() and not is_worker()


def is_in_a_task() -> bool:
    return _in_a_task.get()


@contextmanager
def as_a_task() -> Iterator[None]:
    token = _in_a_task.set(True)
    try:
        yield
    finally:
        _in_a_task.reset(token)


def futures_executor(executor: Any) -> Any:
    """Returns the executor, or that of a Dask client, which would otherwise answer an equal call from its memory."""
    return executor.get_executor(pure=False) if hasattr(executor, "get_executor") else executor


def map_on(executor: Any, function: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """Returns each item's result, in order. An item goes with its task, so it should be small."""
    with closing(_Submitted(futures_executor(executor))) as tasks:
        runs = [[range(number, number + 1)] for number in range(len(items))]
        ended = schedule(lambda task, _: tasks.submit(function, items[task.start]), runs)
        results = {task.start: future.result() for task, _, future in ended}
    return [results[number] for number in range(len(items))]


class _Submitted:
    """Tasks that are cancelled when it is closed, so that an error leaves none waiting."""

    def __init__(self, executor: Any) -> None:
        self._executor, self._futures = executor, list[Any]()

    def submit(self, function: Callable[[T], R], item: T) -> Any:
        self._futures.append(self._executor.submit(_as_task, function, item))
        return self._futures[-1]

    def close(self) -> None:
        for future in self._futures:
            future.cancel()


def _as_task(function: Callable[[T], R], item: T) -> R:
    with as_a_task():
        return function(item)


@cache
def _client(address: str) -> Any:
    try:
        return require("distributed", "dask").Client(address, set_as_default=False)
    except OSError as error:
        error.add_note(
            f"settings.executor (LAZYSET_EXECUTOR) is {address!r}. Start a Dask scheduler there, or unset it."
        )
        raise
