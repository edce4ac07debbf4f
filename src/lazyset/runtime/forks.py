"""What happens when the process forks, as it does for a DataLoader's workers. Only this module hears of it directly."""

# It takes a lock before each fork, and the hooks here use its threads. Registered first, it comes after them.
import concurrent.futures.thread  # noqa: F401
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from enum import IntEnum

Hook = Callable[[], None]

_FIRST_PROCESS = os.getpid()


class Stage(IntEnum):
    """The order of what comes before a fork. A stage may use what the later ones stop."""

    SHARE_RESULTS = 1
    """Only before the user's own forks: do once what every child would otherwise do."""
    PAUSE_READERS = 2
    DRAIN_THREADS = 3


_before: dict[Stage, list[Hook]] = {stage: [] for stage in Stage}
_in_child: list[Hook] = []
_is_own_fork: ContextVar[bool] = ContextVar("is_own_fork", default=False)
_forks = 0
_inherited_polars = False


def before_fork(stage: Stage, hook: Hook) -> None:
    _before[stage].append(hook)


def after_fork(hook: Hook) -> None:
    """Has the hook called first thing in every forked child."""
    _in_child.append(hook)


@contextmanager
def own_fork() -> Iterator[None]:
    """Marks the forks in the block as those of lazyset's workers, which are given their work explicitly."""
    token = _is_own_fork.set(True)
    try:
        yield
    finally:
        _is_own_fork.reset(token)


def fork_count() -> int:
    """Returns how often the user's program has forked, on the way to this process or from it."""
    return _forks


def is_forked() -> bool:
    """Tells whether this process was forked from the one that loaded lazyset."""
    return os.getpid() != _FIRST_PROCESS


def inherited_polars() -> bool:
    """Tells whether this process was forked from one that had loaded Polars, which would then hang here."""
    return _inherited_polars


def _prepare() -> None:
    global _forks
    _forks += not _is_own_fork.get()
    for stage, hooks in _before.items():
        if stage is not Stage.SHARE_RESULTS or not _is_own_fork.get():
            for hook in hooks:
                hook()


def _start_child() -> None:
    global _inherited_polars
    _inherited_polars = "polars" in sys.modules
    for hook in _in_child:
        hook()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_prepare, after_in_child=_start_child)
