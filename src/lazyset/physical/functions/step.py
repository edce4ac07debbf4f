"""A function's run, as the step that computes the batches of a filter or a map."""

import time
from typing import Any

from lazyset.physical.budget import afford_function
from lazyset.physical.functions.run import Run
from lazyset.physical.operators.filter import Kept
from lazyset.physical.results import known_length
from lazyset.udf.calling import is_async
from lazyset.udf.filtering import passing_rows

_QUICK_BATCH_SECONDS = 0.01
_QUICK_BATCHES_AT_ONCE = 8


class FunctionStep:
    def __init__(self, run: Run, batch_rows: int) -> None:
        self.function_run, self.batch_rows = run, batch_rows
        self._may_join_batches = not is_async(run.task.call.function)  # Calls that overlap cannot be cut short.
        self._batches_at_once = 1

    def task_rows(self, lacking: int) -> int:
        """Returns how many rows to run at once.

        After a very quick batch, several that are all wanted run together, and share one batch's overhead.
        """
        return self.batch_rows * max(1, min(self._batches_at_once, lacking // self.batch_rows))

    def run(self, span: range, free: range) -> tuple[range, Any]:
        task = self.function_run.task
        afford_function(len(span), known_length(task.child))
        began = time.perf_counter()
        done, result = self.function_run.run(span, free)
        is_quick = (time.perf_counter() - began) * self.batch_rows < _QUICK_BATCH_SECONDS * len(done)
        self._batches_at_once = _QUICK_BATCHES_AT_ONCE if is_quick and self._may_join_batches else 1
        return done, Kept(passing_rows(result)) if task.outputs is None else result

    def finish(self) -> None:
        self.function_run.finish()
