"""Where a stream's function runs: in Python, compiled, or on workers.

Its first rows run in Python. After those, a proved function may be computed ahead of its reader. Nobody can tell while
the data that it captures stay as they are. That is checked before each row, and Python takes over if they change.
"""

import operator
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property

from lazyset.physical.workers import Workers
from lazyset.plan.identity import Hasher, NoIdentity
from lazyset.plan.node import Node, walk
from lazyset.plan.nodes import Generate, PythonFilter, PythonMap, PythonStep, Scan
from lazyset.plan.steps import Outputs
from lazyset.runtime.cores import is_worker, spare_cores
from lazyset.runtime.pool import may_fork, may_fork_unasked
from lazyset.streaming.batch import StreamBatch
from lazyset.streaming.functions.calling import Ahead, Function, Numbered
from lazyset.streaming.functions.compiled import compiled_rows
from lazyset.streaming.functions.workers import computed_ahead
from lazyset.streaming.groups import Group
from lazyset.udf.compiler import Compiler, why_never
from lazyset.udf.identity import examine
from lazyset.udf.proof import Obstacle, Proof, prove

Results = Iterator[tuple[StreamBatch, Iterator[StreamBatch]]]
"""Each batch of the input, and what it becomes."""

_LEAST_ROWS_TO_COMPILE = 64
_ROWS_BEFORE_COMPILING = 256
_SECONDS_BEFORE_WORKERS = 0.25
_LEAST_SECONDS_FOR_A_ROW = 30e-6
"""A quicker row would take as long to send to a worker and back."""
_TIMED_ROWS = 2048
_TASK_SECONDS, _FIRST_TASK_ROWS, _MOST_TASK_ROWS = 0.05, 4, 512


class Chooser:
    """It lasts for one pass."""

    def __init__(self, node: PythonMap | PythonFilter, *, may_use_workers: bool) -> None:
        self._node, self._call = node, node.call
        self.function = Function(node.call, _outputs_of(node), node.child.features)
        may_use_workers = may_use_workers and not is_worker()  # A DataLoader's worker may not start processes.
        self._asked = Workers(node.call.num_proc, node.call.executor) if may_use_workers else Workers()
        may_run_ahead = not (node.call.obstacle or node.call.is_guarded)
        self._may_compile = may_run_ahead and not (node.call.why_not_compiled or why_never(node.call))
        self._is_timed = may_use_workers and may_run_ahead
        self._rows_seen, self._seconds = 0, 0.0
        self._task_rows = 1
        """How many rows go to a worker at once. Zero stops the tasks."""

    def results(self, batches: Iterator[Numbered]) -> Results:
        """Yields the results in order. For a batched function, each of the batches is one call's."""
        if self._asked:
            yield from self._on_asked_workers(self._tasks(self._windows(batches)))
        for batch, first in (windows := self._windows(batches)):
            yield batch, self._timed(batch, first) if self._is_timed else self._here(batch, first)
            self._rows_seen += batch.length
            if self._is_timed and (self._rows_seen >= _TIMED_ROWS or self._seconds > _SECONDS_BEFORE_WORKERS):
                is_slow = self._seconds >= self._rows_seen * _LEAST_SECONDS_FOR_A_ROW
                self._is_timed = is_slow and self._seconds <= _SECONDS_BEFORE_WORKERS
                if is_slow and not self._is_timed:
                    yield from self._on_spare_cores(self._tasks(windows))

    def _windows(self, batches: Iterator[Numbered]) -> Iterator[Numbered]:
        for batch, first in batches:
            # A compiled filter makes no Python objects, so it needs no small windows.
            is_cheap = self.function.outputs is None and self._rows_seen and not self._is_timed and self._compiler
            for window in (batch,) if self._call.batched or is_cheap else batch.windows():
                yield window, first + window.offset - batch.offset

    def _tasks(self, windows: Iterator[Numbered]) -> Iterator[Numbered]:
        """Yields the rows in tasks of the present size. Once that is zero, it leaves the other windows unread."""
        held, start = Group(), 0
        try:
            for window, first in windows:
                size = window.length if self._call.batched else self._task_rows or window.length
                for offset in range(0, window.length, size):
                    start = start if held.length else first + offset
                    held.add(window.slice(offset, offset + size))
                    if held.length >= size:
                        full, held = held, Group()
                        yield full.joined(), start
                if not self._task_rows:
                    break
        except Exception:  # The rows before a failing one are still delivered.
            yield from [(held.joined(), start)] if held.length else ()
            raise
        yield from [(held.joined(), start)] if held.length else ()

    def _here(self, batch: StreamBatch, first: int) -> Iterator[StreamBatch]:
        is_worth_it = self._rows_seen >= _ROWS_BEFORE_COMPILING and batch.length >= _LEAST_ROWS_TO_COMPILE
        compiler = self._compiler if is_worth_it and (self._call.batched or self._is_unchanged()) else None
        ahead = compiler and compiled_rows(compiler, self._call, batch, first)
        return self._while_unchanged(batch, first, ahead) if ahead else self.function.apply(batch, first)

    def _timed(self, batch: StreamBatch, first: int) -> Iterator[StreamBatch]:
        """Yields what `_here` does, and counts the time that the function takes, without the reader's."""
        began = time.perf_counter()
        for result in self._here(batch, first):
            self._seconds += time.perf_counter() - began
            yield result
            began = time.perf_counter()
        self._seconds += time.perf_counter() - began

    def _on_asked_workers(self, tasks: Iterator[Numbered]) -> Results:
        hasher = Hasher()
        with suppress(NoIdentity):  # Only to learn which libraries it uses.
            examine(self._call, hasher)
        fork = may_fork({*hasher.packages, self._call.presenter.name or ""})
        self._task_rows, latest = _FIRST_TASK_ROWS, time.perf_counter()
        for (batch, _), wait in computed_ahead(self.function, self._compiler, tasks, self._asked, fork=fork):
            yield batch, wait().batches()
            # Tasks grow while they come quickly, so that slow rows are shared out and quick ones cost little to send.
            before, latest = latest, time.perf_counter()
            if latest - before < _TASK_SECONDS:
                self._task_rows = min(2 * self._task_rows, _MOST_TASK_ROWS)

    def _on_spare_cores(self, tasks: Iterator[Numbered]) -> Results:
        """Runs the rest on workers, where it may. It ends early if they fail, or if what it captures changes."""
        proof, uses_threads = self._proof, self._compiler and self._compiler.uses_threads
        if uses_threads or not (proof and may_fork_unasked(proof.packages) and self._is_unchanged()):
            return
        if not _may_run_ahead(self._node.child) or (cores := spare_cores()) == 1:
            return
        self._task_rows = max(1, min(_MOST_TASK_ROWS, int(_TASK_SECONDS * self._rows_seen / self._seconds)))
        for (batch, first), wait in computed_ahead(self.function, self._compiler, tasks, Workers(cores), fork=True):
            ahead = None
            with suppress(Exception):
                ahead = wait() if self._task_rows and self._is_unchanged() else None
            if ahead is None or ahead.error:
                self._task_rows = 0
                yield batch, self.function.apply(batch, first)
            else:
                yield batch, self._while_unchanged(batch, first, ahead)

    def _while_unchanged(self, batch: StreamBatch, first: int, ahead: Ahead) -> Iterator[StreamBatch]:
        """Yields rows that were computed ahead, for as long as the function would still give them."""
        if self._call.batched or not self._tests or ahead.rows is None:
            yield from ahead.batches()
            return
        for number, index in enumerate(ahead.indices):
            yield ahead.rows.slice(number, number + 1)
            if not self._is_unchanged():
                if index + 1 < batch.length:
                    yield from self.function.apply(batch.slice(index + 1, batch.length), first + index + 1)
                return

    def _is_unchanged(self) -> bool:
        return self._tests is not None and all(map(operator.call, self._tests))

    @cached_property
    def _proof(self) -> Proof | None:
        return _proof_now(self._node)

    @cached_property
    def _tests(self) -> list[Callable[[], bool]] | None:
        return self._proof.watch() if self._proof else None

    @cached_property
    def _compiler(self) -> Compiler | None:
        return Compiler(self.function.outputs) if self._may_compile and self._proof else None


def _outputs_of(node: PythonStep) -> Outputs | None:
    return node.outputs if isinstance(node, PythonMap) else None


def _proof_now(node: PythonStep) -> Proof | None:
    """Returns the proof for a function as it is now. Its variables may have changed since the step was added."""
    with suppress(Obstacle):
        return prove(node.call, node.child.features, _outputs_of(node))
    return None


def _may_run_ahead(plan: Node) -> bool:
    """Tells whether nobody could notice that these rows are read before they are wanted."""
    for node in walk(plan):
        if isinstance(node, Generate) or (isinstance(node, Scan) and node.source.calls_python):
            return False
        if isinstance(node, PythonStep) and ((proof := _proof_now(node)) is None or proof.watch() != []):
            return False
    return True
