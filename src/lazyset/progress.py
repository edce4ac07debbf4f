"""Progress bars, which appear only once work has lasted a second, and seems to be going on."""

import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from contextvars import ContextVar
from typing import Any

from lazyset.config import settings

_QUIET_SECONDS = 1.0
_LEAST_TO_ABBREVIATE = 1000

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


class Progress:
    """A progress bar, to be called with each amount of work done."""

    def __init__(self, description: str, total: int | None, unit: str, done: int) -> None:
        self._description, self._total, self._unit, self._done = description, total, unit, done
        self._calls, self._due = 0, time.monotonic() + _QUIET_SECONDS
        self._bar: Any = None

    def __call__(self, amount: int) -> None:
        self._done, self._calls = self._done + amount, self._calls + 1
        if listener := _listener.get():
            listener(self._done, self._total)
        elif self._bar is not None:
            self._bar.total = self._total
            self._bar.update(amount)
        elif settings.progress_bars and time.monotonic() >= self._due and self._is_going_on:
            from tqdm.auto import tqdm

            is_large = self._total is None or self._total >= _LEAST_TO_ABBREVIATE
            self._bar = tqdm(
                desc=self._description, total=self._total, initial=self._done, unit=self._unit, unit_scale=is_large
            )

    def expect(self, amount: int) -> None:
        """Makes the total what has been done and so much more."""
        self._total = self._done + amount

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()

    @property
    def _is_going_on(self) -> bool:
        return self._done < self._total if self._total else self._calls > 2


def progress(description: str, total: int | None, unit: str = " rows", *, done: int = 0) -> "closing[Progress]":
    """Returns a context that gives a function to call with each amount of work done."""
    return closing(Progress(description, total, unit, done))
