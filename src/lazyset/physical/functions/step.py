"""A function's run, as the step that computes the batches of a filter or a map."""

from typing import Any

from lazyset.physical.budget import afford_function, is_preview
from lazyset.physical.functions.cores import Spreading
from lazyset.physical.functions.run import Run
from lazyset.physical.operators.filter import Kept
from lazyset.physical.reader import access
from lazyset.physical.results import known_length, rows_per_batch
from lazyset.plan.positions import ENDLESS
from lazyset.plan.steps import Derived
from lazyset.udf.calling import is_async
from lazyset.udf.filtering import passing_rows
from lazyset.udf.tally import Tally

_QUICK_BATCH_SECONDS = 0.01
_QUICK_BATCHES_AT_ONCE = 8
_COMPILED_SECONDS, _COMPILED_BYTES, _COMPILED_ROWS = 0.2, 8 << 20, 1 << 17


class FunctionStep:
    def __init__(self, run: Run, batch_rows: int, spreading: Spreading | None = None) -> None:
        self.function_run, self.batch_rows, self._spreading = run, batch_rows, spreading
        self._may_join_batches = not is_async(run.task.call.function)  # Calls that overlap cannot be cut short.
        self._batches_at_once = 1
        self._lacking = 0
        self._is_input_ready = False
        self._done_in_order = range(0)
        self.errors: dict[int, str] = {}
        """What the function raised, for each row of the input on which `on_error` let that pass."""
        self._tally = Tally(run.task.call)

    def task_rows(self, lacking: int) -> int:
        """Returns one batch's rows, or after a very quick batch those of several, which share one batch's overhead."""
        self._lacking = lacking
        # A compiled function is so cheap that a reader who goes on in order is taken to want as much again.
        likely = max(lacking, len(self._done_in_order)) if self.function_run.task.compiler else lacking
        return self.batch_rows * max(1, min(self._batches_at_once, likely // self.batch_rows))

    def run(self, span: range, free: range) -> tuple[range, Any]:
        task = self.function_run.task
        afford_function(len(span), known_length(task.child))
        if self._lacking > ENDLESS // 2 and self._spreading and not (self._is_input_ready or is_preview()):
            # Functions beneath then know that all their rows are wanted, and may spread them too.
            access.fetch(task.child, (), range(access.count(task.child)))
            self._is_input_ready = True
        before = self._done_in_order if span.start == self._done_in_order.stop else range(span.start, span.start)
        if self._spreading and not is_preview() and span.start % (task.batch_size or ENDLESS) == 0:
            wanted = range(span.start, free.stop)[: max(self._lacking, len(before))]
            self._spreading.compute_ahead(wanted, self.batch_rows * self._batches_at_once)
        done, result = self.function_run.run(span, free)
        self._done_in_order = range(before.start, done.stop)
        if task.call.tolerates_errors:
            self._count(done, result)
        if task.paces and self._may_join_batches:
            self._batches_at_once = self._batches_for(task.paces[-1].seconds_per_row * self.batch_rows)
        return done, Kept(passing_rows(result)) if task.outputs is None else result

    def _count(self, rows: range, result: Derived) -> None:
        for failure in result.failures:
            self.errors[rows[failure.row]] = failure.error
            self._tally.add_failure(rows[failure.row], failure.error)
        self._tally.rows += len(rows)
        self._tally.first_error = self.function_run.task.first_error
        self._tally.check()

    def _batches_for(self, seconds_each: float) -> int:
        task = self.function_run.task
        if task.compiler is None:
            return _QUICK_BATCHES_AT_ONCE if seconds_each < _QUICK_BATCH_SECONDS else 1
        fitting = rows_per_batch(task.child, _COMPILED_ROWS, _COMPILED_BYTES) // self.batch_rows
        return max(1, min(fitting, int(_COMPILED_SECONDS / max(seconds_each, 1e-6))))

    def finish(self) -> None:
        self.function_run.finish()
        self._tally.finish()
        self._tally.first_error = self.function_run.task.first_error = None  # Its frames hold rows.
