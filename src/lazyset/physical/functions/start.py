"""Starting a `map` or a `filter` on a dataset: all of it now, or its first rows now and the others when read."""

from dataclasses import dataclass, replace
from itertools import repeat
from typing import Literal

from lazyset.config import BATCH_BYTES, is_one_of_several_ranks, memory_budget
from lazyset.features.media.paths import has_paths, may_follow_paths
from lazyset.features.types import NULL, has_media, leaves
from lazyset.io.file_source import FileSource
from lazyset.physical.functions.parallel import compute_in_workers, dropped_batch_size
from lazyset.physical.functions.reuse import Caching, Function
from lazyset.physical.functions.run import Run
from lazyset.physical.functions.task import Task
from lazyset.physical.operators.base import rows_per_batch
from lazyset.physical.operators.derivation import Derivation
from lazyset.physical.operators.sieve import Sieve
from lazyset.physical.reader import access, pin_queries, settle, single_pass, verify_sources
from lazyset.physical.workers import Workers
from lazyset.plan.nodes import Node, PythonFilter, PythonMap, is_from_files, sources, walk
from lazyset.plan.positions import ENDLESS
from lazyset.plan.steps import Call, Outputs
from lazyset.udf.binding import with_present_variables
from lazyset.udf.row_use import columns_read

Lazy = bool | Literal["always"]

_MOST_MEDIA_ROWS = 64
_SHARE_FOR_A_COPY = 8


@dataclass(frozen=True)
class Schedule:
    """When and where a function runs. None of it changes the result."""

    lazy: Lazy
    workers: Workers
    chunk_rows: int
    label: str


class Start:
    """Plans the step at once, so that its identity is known. `run` then does what must happen at the call."""

    def __init__(self, child: Node, call: Call, outputs: Outputs | None, schedule: Schedule, caching: Caching) -> None:
        verify_sources(child)
        pin_queries(child)
        self._schedule = schedule
        self.function = function = Function(child, call, outputs, caching, schedule.workers)
        # A file behind a path may change, or go, while the rows that name it stay the same.
        self._is_pure = function.proof is not None and not _has_media_by_path(child, call)
        call = replace(
            function.call,
            identity=function.step_identity(),
            repeatable=self._is_pure and function.identity is not None and not caching.declared,
            reusable=function.identity is not None and caching.write,
        )
        self.node: PythonMap | PythonFilter
        self.node = PythonFilter(child, call) if outputs is None else PythonMap(child, call, outputs)
        self._task = Task(child, call, outputs)

    def run(self) -> Node:
        task, schedule = self._task, self._schedule
        if task.outputs and task.outputs.features is not None:
            settle(task.child)  # A column that passes through must go on having the type that was declared.
        size, run = _chunk_rows(task, schedule.chunk_rows), self.function.new_run(task)
        work = self.node.memo.work = _new_work(run, size, schedule.label)
        try:
            with work.stopwatch.running():
                if schedule.workers:
                    self._run_in_workers(work, run, size)
                else:
                    self._run_here(work, run)
        except BaseException as error:
            run.fail(error)
            raise
        if isinstance(work, Derivation):
            work.store.from_files = is_from_files(self.node)
            _name_columns(work, task)
        return self.node

    def _run_here(self, work: Derivation | Sieve, run: Run) -> None:
        run.prepare(lambda spans: run.fill(spans[0], None))
        if not self._defer(work, run):
            work.finish()

    def _defer(self, work: Derivation | Sieve, run: Run) -> bool:
        """Runs the first chunk, and returns whether the others are left until they are read."""
        task, proof, lazy = self._task, self.function.proof, self._schedule.lazy
        if not (lazy == "always" or (lazy and self._may_wait())):
            return False
        work.run_next_chunk()
        if work.finished or not (lazy == "always" or isinstance(work, Sieve) or self._map_may_wait(work)):
            return False
        task.call = proof.frozen_call() if proof else with_present_variables(task.call)
        task.settings = self.function.settings
        if isinstance(work, Derivation):
            work.fix_shape()
        run.defer()
        return True

    def _may_wait(self) -> bool:
        proof = self.function.proof
        if not (proof and self._is_pure) or self._task.call.presenter.name == "custom":
            return False
        # Ranks take turns at the call, so that one computes and the others find its result.
        return not is_one_of_several_ranks() and proof.array_bytes <= memory_budget() // _SHARE_FOR_A_COPY

    def _map_may_wait(self, work: Derivation) -> bool:
        """Tells whether, after its first chunk, a map may leave the others until they are read."""
        return self._has_clear_columns(work) and not self._only_checks(work)

    def _has_clear_columns(self, work: Derivation) -> bool:
        """Tells whether the first chunk has shown every column, each with a type."""
        assert self.function.proof and self._task.outputs
        possible = self.function.proof.columns
        is_complete = self._task.outputs.features is not None or (possible is not None and possible <= set(work.names))
        return is_complete and not work.idle and NULL not in leaves(work.store.features)

    def _only_checks(self, work: Derivation) -> bool:
        """Tells whether the map seems to be there for the errors that it raises. Nobody reads the result of one."""
        assert self.function.proof
        return self.function.proof.has_checks and not work.store.features and work.names == self._task.child.columns

    def _run_in_workers(self, work: Derivation | Sieve, run: Run, size: int) -> None:
        run.expect_other_processes()
        try:
            compute_in_workers(run, self.function.packages, self._schedule.workers, size, self._schedule.label)
            work.finish()
        finally:
            run.clean_up()


def cache_files(plan: Node) -> list[str]:
    """Returns the Arrow files that a plan reads in place, and those of its functions' cached results so far."""
    readers = (reader for source in sources(plan) if isinstance(source, FileSource) for reader in source.readers)
    works = (node.memo.work for node in walk(plan) if isinstance(node, PythonMap | PythonFilter))
    runs = (work.step for work in works if isinstance(work, Derivation | Sieve) and isinstance(work.step, Run))
    return [reader.file.path for reader in readers if reader.mapped] + [f for run in runs for f in run.cache_files()]


def _has_media_by_path(child: Node, call: Call) -> bool:
    """Tells whether any value that the function may decode is a path. Only reading those columns shows that."""
    names = [name for name in columns_read(call, child.columns) if may_follow_paths(child.features[name])]
    tables = single_pass.windows(child, names, 1, BATCH_BYTES) if names else ()
    return any(has_paths(table[name], child.features[name]) for table in tables for name in names)


def _chunk_rows(task: Task, most_rows: int) -> int:
    """Returns the rows in a chunk: whole batches, of about `most_rows` rows in all unless the rows are heavy."""
    # Stored media say little about their decoded size.
    most_rows = min(most_rows, _MOST_MEDIA_ROWS) if has_media(task.child.features) else most_rows
    rows, size = rows_per_batch(task.child, most_rows), task.batch_size
    return max(1, rows // size) * size if size else ENDLESS


def _new_work(run: Run, size: int, label: str) -> Derivation | Sieve:
    task = run.task
    if task.outputs is None:
        return Sieve(access, task.child, run, repeat(size), label)
    multiple_of = dropped_batch_size(task.call)
    return Derivation(access, task.child, run, size, label, multiple_of=multiple_of, use_json=task.outputs.use_json)


def _name_columns(work: Derivation, task: Task) -> None:
    """Names the columns of a map whose function was never called, or never returned anything."""
    assert task.outputs
    if work.idle and work.store.length:
        work.names = task.child.columns
    elif not work.chunks_done:
        declared = task.outputs.features
        for name, feature in (declared or {}).items():
            work.store.set_feature(name, feature)
        work.names = tuple(declared or (name for name in task.child.columns if name not in task.outputs.remove))
