"""Work on a thread of its own, so that the kernel is free to hear the next click."""

import threading
from collections.abc import Callable

from lazyset.progress import reported_to


class Stopped(KeyboardInterrupt):
    """Ends a job between two batches. The operators take it for Ctrl-C, and keep what they have finished."""


class Job:
    def __init__(self, label: str, work: Callable[["Job"], None], on_error: Callable[["Job", Exception], None]) -> None:
        self.label = label
        self.fraction: float | None = None
        """How much of its present step is done, if that is known."""
        self.is_stopped = False
        self._thread = threading.Thread(target=self._run, args=(work, on_error), name="lazyset explorer", daemon=True)

    @property
    def is_running(self) -> bool:
        return self._thread.is_alive() and not self.is_stopped

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        """Asks the job to end after its present batch, and does not wait for that."""
        self.is_stopped = True

    def check(self) -> None:
        if self.is_stopped:
            raise Stopped

    def _report(self, done: int, total: int | None) -> None:
        self.check()
        self.fraction = done / total if total and done < total else None

    def _run(self, work: Callable[["Job"], None], on_error: Callable[["Job", Exception], None]) -> None:
        try:
            with reported_to(self._report):
                work(self)
        except Stopped:
            return
        except Exception as error:
            on_error(self, error)
