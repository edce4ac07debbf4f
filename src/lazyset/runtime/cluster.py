"""The executor that `settings.executor` names, for work that is large enough to go there."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

from lazyset.config import bytes_in, settings
from lazyset.errors import DataWarning
from lazyset.extras import require
from lazyset.progress import reported_to
from lazyset.runtime.cores import is_worker
from lazyset.runtime.dask_worker import configure_dask_worker
from lazyset.runtime.scheduler import schedule
from lazyset.runtime.threads import Lock

T = TypeVar("T")
R = TypeVar("R")

_in_a_task: ContextVar[bool] = ContextVar("in_a_task", default=False)
_clients: dict[str, Any] = {}
_recording = Lock()
"""All the threads of a process share one record of warnings."""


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
    configure_dask_worker()
    token = _in_a_task.set(True)
    try:
        with reported_to(lambda done, total: None):  # The driver has the only progress bar.
            yield
    finally:
        _in_a_task.reset(token)


def futures_executor(executor: Any) -> Any:
    """Returns the executor, or that of a Dask client, which would otherwise answer an equal call from its memory."""
    return executor.get_executor(pure=False) if hasattr(executor, "get_executor") else executor


def map_on(
    executor: Any, function: Callable[[T], R], items: Sequence[T], advance: Callable[[int], None] = lambda count: None
) -> list[R]:
    """Returns each item's result, in order. An item goes with its task, so it should be small."""
    executor, futures = futures_executor(executor), list[Future[R]]()

    def submit(task: range, _: int) -> Future[R]:
        futures.append(executor.submit(_as_task, function, items[task.start]))
        return futures[-1]

    runs, results = [[range(number, number + 1)] for number in range(len(items))], {}
    try:
        for task, _, future in schedule(submit, runs):
            results[task.start] = future.result()
            advance(1)
    finally:
        for future in futures:  # An error leaves no task waiting.
            future.cancel()
    return [results[number] for number in range(len(items))]


def with_warnings(function: Callable[[T], R], item: T) -> tuple[R, list[Warning]]:
    """Returns the result, and the warnings about data that would otherwise end in a worker's log."""
    with _recording, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", DataWarning)
        result = function(item)
    return result, [each.message for each in caught if isinstance(each.message, DataWarning)]


def _as_task(function: Callable[[T], R], item: T) -> R:
    with as_a_task():
        return function(item)


def _client(address: str) -> Any:
    """Returns the client of a scheduler, which is a new one if the last has lost its connection."""
    try:
        if address not in _clients or _clients[address].status == "closed":
            _clients[address] = require("distributed", "dask").Client(address, set_as_default=False)
        return _clients[address]
    except OSError as error:
        error.add_note(
            f"settings.executor (LAZYSET_EXECUTOR) is {address!r}. Start a Dask scheduler there, or unset it."
        )
        raise
