"""The time that a step takes itself, without that of the steps which it sets off."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_running: ContextVar["Stopwatch | None"] = ContextVar("stopwatch", default=None)


class Stopwatch:
    seconds = 0.0

    @contextmanager
    def running(self) -> Iterator[None]:
        outer, token, began = _running.get(), _running.set(self), time.perf_counter()
        try:
            yield
        finally:
            _running.reset(token)
            self.seconds += (elapsed := time.perf_counter() - began)
            if outer is not None:
                outer.seconds -= elapsed
