"""What a stream needs to know of torch's DataLoader. Nothing here imports torch."""

import sys
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, TypeVar

from lazyset.streaming.lanes import Seat

T = TypeVar("T")

_partitioned_already: ContextVar[bool] = ContextVar("partitioned_already", default=False)


def current_worker() -> Seat | None:
    info = getattr(sys.modules.get("torch.utils.data"), "get_worker_info", lambda: None)()
    return None if info is None or _partitioned_already.get() else Seat(info.id, info.num_workers)


def undivided(function: Callable[..., T], *args: Any) -> T:
    """Returns `function(*args)`, and divides no stream that it reads: a generator's shard belongs to one worker."""
    token = _partitioned_already.set(True)
    try:
        return function(*args)
    finally:
        _partitioned_already.reset(token)


def register_with_torch(stream_class: type) -> None:
    """Registers the class as a torch `IterableDataset`, if torch has been imported."""
    base = getattr(sys.modules.get("torch.utils.data"), "IterableDataset", None)
    if base is not None:
        base.register(stream_class)


def is_spawning() -> bool:
    """Tells whether what is being pickled is on its way to a new process."""
    context = sys.modules.get("multiprocessing.context")
    return context is not None and context.get_spawning_popen() is not None
