"""What a stream needs to know of torch's DataLoader. Nothing here imports torch."""

import sys
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, TypeVar

from lazyset.streaming.lanes import Seat

T = TypeVar("T")

_dealt_already: ContextVar[bool] = ContextVar("dealt_already", default=False)


def current_worker() -> Seat | None:
    info = getattr(sys.modules.get("torch.utils.data"), "get_worker_info", lambda: None)()
    return None if info is None or _dealt_already.get() else Seat(info.id, info.num_workers)


def undivided(function: Callable[..., T], *args: Any) -> T:
    """A generator's shard belongs to one worker, so a stream that it reads must not be divided again."""
    token = _dealt_already.set(True)
    try:
        return function(*args)
    finally:
        _dealt_already.reset(token)


def register_with_torch(stream_class: type) -> None:
    """Make it a torch `IterableDataset`, if torch has been imported."""
    base = getattr(sys.modules.get("torch.utils.data"), "IterableDataset", None)
    if base is not None:
        base.register(stream_class)


def is_spawning() -> bool:
    """Whether what is being pickled is on its way to a new process."""
    context = sys.modules.get("multiprocessing.context")
    return context is not None and context.get_spawning_popen() is not None
