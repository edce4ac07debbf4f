"""Progress bars, which appear only once work has lasted a second, and seems to be going on."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from lazyset.config import settings

_QUIET_SECONDS = 1.0

_listener: ContextVar[Callable[[int, int | None], None] | None] = ContextVar("listener", default=None)


def disable_progress_bars() -> None:
    settings.progress_bars = False


def enable_progress_bars() -> None:
    settings.progress_bars = True


def are_progress_bars_disabled() -> bool:
    return not settings.progress_bars


def is_progress_bar_enabled() -> bool:
    return settings.progress_bars


@contextmanager
def reported_to(listener: Callable[[int, int | None], None]) -> Iterator[None]:
    """Tells a listener how much of this thread's work is done, and of what total, in place of drawing bars.

    The listener may raise `KeyboardInterrupt` to stop the work.
    """
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


@contextmanager
def progress(
    description: str, total: int | None, unit: str = " rows", *, done: int = 0
) -> Iterator[Callable[[int], None]]:
    """Give a function to call with each amount of work done."""
    bar, calls, due = None, 0, time.monotonic() + _QUIET_SECONDS

    def advance(amount: int) -> None:
        nonlocal bar, done, calls
        done, calls = done + amount, calls + 1
        if listener := _listener.get():
            listener(done, total)
        elif bar is not None:
            bar.update(amount)
        elif settings.progress_bars and time.monotonic() >= due and (done < total if total else calls > 2):
            from tqdm.auto import tqdm

            bar = tqdm(desc=description, total=total, initial=done, unit=unit, unit_scale=True)

    try:
        yield advance
    finally:
        if bar is not None:
            bar.close()
