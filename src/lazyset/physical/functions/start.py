"""Starting a `map` or a `filter` on a dataset: all of it now, or its first rows now and the others when read."""

from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, cast

from lazyset.config import BATCH_BYTES, is_one_of_several_ranks, memory_budget
from lazyset.features import Features
from lazyset.features.media.paths import has_paths, may_follow_paths
from lazyset.features.types import NULL, has_media, identical, leaves
from lazyset.io.file_source import FileSource
from lazyset.physical.functions.cores import Spreading
from lazyset.physical.functions.declared_run import DeclaredRun
from lazyset.physical.functions.parallel import compute_in_workers, dropped_batch_size
from lazyset.physical.functions.reuse import Caching, Function
from lazyset.physical.functions.run import Run
from lazyset.physical.functions.step import FunctionStep
from lazyset.physical.functions.task import Task
from lazyset.physical.operators.filter import FilterOperator
from lazyset.physical.operators.map import MapOperator
from lazyset.physical.reader import access, pin_queries, single_pass, verify_sources
from lazyset.physical.results import (
    input_bytes,
    materialize_functions,
    rows_per_batch,
    start,
    started,
    with_present_types,
)
from lazyset.physical.workers import Workers
from lazyset.plan.identity import unique_identity
from lazyset.plan.node import Node, walk
from lazyset.plan.nodes import PythonFilter, PythonMap, PythonStep, Scan, is_from_files, sources
from lazyset.plan.positions import ENDLESS
from lazyset.plan.steps import Call, Outputs
from lazyset.runtime.cluster import executor_for, has_executor
from lazyset.store.results import Results
from lazyset.store.rows.stored import StoredRows
from lazyset.udf.binding import with_present_variables
from lazyset.udf.compiler import Compiler
from lazyset.udf.row_use import columns_read

Lazy = bool | Literal["always"]
FunctionOperator = MapOperator | FilterOperator

_MOST_MEDIA_ROWS = 64
_SHARE_FOR_A_COPY = 8
_LEAST_ROWS_TO_COMPILE, _LEAST_BYTES_TO_COMPILE = 2000, 256 << 10


@dataclass(frozen=True)
class Schedule:
    """When and where a function runs. None of it changes the result."""

    lazy: Lazy
    workers: Workers
    batch_rows: int
    label: str


class Start:
    """Plans the step at once, so that its identity is known. `run` then does what must happen at the call."""

    def __init__(self, child: Node, call: Call, outputs: Outputs | None, schedule: Schedule, caching: Caching) -> None:
        verify_sources(child)
        pin_queries(child)
        child = with_present_types(child)
        self._schedule, self._is_named = schedule, caching.file is not None
        self.function = function = Function(child, call, outputs, caching, schedule.workers)
        # A file behind a path may change, or go, while the rows that name it stay the same.
        self._is_pure = function.proof is not None and not _has_media_by_path(child, call)
        compiler = Compiler(outputs)
        may_compile = function.proof and not caching.declared and _is_worth_compiling(child)
        call = replace(
            function.call,
            why_not_compiled=compiler.obstacle(call, child.features) if may_compile else None,
            may_edit_images=function.proof is None or function.proof.may_edit_images,
            identity=function.step_identity(),
            repeatable=self._is_pure
            and function.identity is not None
            and not (caching.declared or call.tolerates_errors),
            reusable=function.identity is not None and caching.write,
        )
        self.node: PythonMap | PythonFilter
        self.node = PythonFilter(child, call) if outputs is None else PythonMap(child, call, outputs)
        self._task = Task(child, call, outputs, compiler=compiler if call.why_not_compiled == "" else None)

    def run(self) -> PythonStep:
        """Returns the step, with its operator started and with what the rows that have run tell of its shape."""
        task, schedule = self._task, self._schedule
        if task.outputs and task.outputs.features is not None:
            # A column that passes through must go on having the type that was declared.
            task.child = materialize_functions(task.child)
        run = self.function.new_run(task)
        step = FunctionStep(run, _batch_rows(task, schedule.batch_rows), self._spreading(run))
        operator = _new_operator(step, schedule.label)
        self._is_left_for_the_cluster = False
        try:
            with operator.stopwatch.running():
                if schedule.workers:
                    self._run_in_workers(operator, step)
                else:
                    self._run_here(operator, step.function_run)
        except BaseException as error:
            step.function_run.fail(error)
            raise
        node = replace(self.node, child=with_present_types(task.child), length=operator.num_rows)
        if isinstance(operator, MapOperator):
            operator.store.from_files = is_from_files(node)
            _name_columns(operator, task)
            node = cast(PythonMap, operator.with_present_types(node))
        start(node, lambda: operator)
        if self._is_left_for_the_cluster:
            materialize_functions(node)
        return node

    def _spreading(self, run: Run) -> Spreading | None:
        proof, settings, schedule = self.function.proof, self.function.settings, self._schedule
        if not (proof and settings) or schedule.workers or run.task.call.with_rank or isinstance(run, DeclaredRun):
            return None
        return Spreading(run, proof, settings, schedule.label)

    def _run_here(self, operator: FunctionOperator, run: Run) -> None:
        run.prepare(lambda spans: run.fill(spans[0], None))
        if self._defer(operator, run):
            return
        task = self._task
        if may_travel(task.call) and not self._is_named and has_executor() and executor_for(input_bytes(task.child)):
            task.settings, self._is_left_for_the_cluster = self.function.settings, True
        else:
            operator.finish()

    def _defer(self, operator: FunctionOperator, run: Run) -> bool:
        """Runs the first batch, and returns whether the others are left until they are read."""
        task, proof, lazy = self._task, self.function.proof, self._schedule.lazy
        if task.call.tolerates_errors or not (lazy == "always" or (lazy and self._may_wait())):
            return False
        operator.run_next()
        may_wait = lazy == "always" or isinstance(operator, FilterOperator) or self._map_may_wait(operator)
        if operator.finished or not may_wait:
            return False
        task.call = proof.frozen(task.call) if proof else with_present_variables(task.call)
        task.settings = self.function.settings
        if isinstance(operator, MapOperator):
            operator.fix_shape()
        run.defer()
        return True

    def _may_wait(self) -> bool:
        proof = self.function.proof
        if not (proof and self._is_pure) or self._task.call.presenter.name == "custom":
            return False
        # Ranks take turns at the call, so that one computes and the others find its result.
        return not is_one_of_several_ranks() and proof.array_bytes <= memory_budget() // _SHARE_FOR_A_COPY

    def _map_may_wait(self, operator: MapOperator) -> bool:
        """Tells whether, after its first batch, a map may leave the others until they are read."""
        return self._has_clear_columns(operator) and not self._only_checks(operator)

    def _has_clear_columns(self, operator: MapOperator) -> bool:
        """Tells whether the first batch has shown every column, each with a type."""
        assert self.function.proof and self._task.outputs
        possible = self.function.proof.columns
        is_complete = self._task.outputs.features is not None or (
            possible is not None and possible <= set(operator.names)
        )
        return is_complete and not operator.idle and NULL not in leaves(operator.store.features)

    def _only_checks(self, operator: MapOperator) -> bool:
        """Tells whether the map seems to be there for the errors that it raises. Nobody reads the result of one."""
        assert self.function.proof
        return (
            self.function.proof.has_checks
            and not operator.store.features
            and tuple(operator.names) == self._task.child.columns
        )

    def _run_in_workers(self, operator: FunctionOperator, step: FunctionStep) -> None:
        run, schedule = step.function_run, self._schedule
        self._task.settings = self.function.settings  # A worker that is not forked has the defaults.
        run.expect_other_processes()
        try:
            compute_in_workers(run, self.function.packages, schedule.workers, step.batch_rows, schedule.label)
            operator.finish()
        finally:
            run.clean_up()


def may_travel(call: Call) -> bool:
    """Tells whether a function gives the same rows if each partition of its input runs by itself, anywhere."""
    return call.repeatable and not call.with_rank and not (call.batched and call.batch_size is None)


class PortableFunction(NamedTuple):
    """A function which `may_travel`, as it was at its call and without its input."""

    task: Task
    names: tuple[str, ...]
    """The columns that a map has given so far, if any."""
    stored: Features
    """The types of those that it computed."""

    @classmethod
    def of(cls, step: PythonStep) -> "PortableFunction":
        operator = started(step)
        assert isinstance(operator, FilterOperator | MapOperator) and isinstance(operator.step, FunctionStep)
        task = replace(operator.step.function_run.task, child=Scan.of(StoredRows({}, "no rows")))
        if isinstance(operator, MapOperator) and not operator.idle:
            return cls(task, tuple(operator.names), Features(operator.store.features))
        return cls(task, (), Features())

    def run(self, child: Node, first_row: int) -> tuple[Node, bool]:
        """Returns the rows that it makes of one partition, and whether they widened a type. Nothing is cached."""
        compiler = self.task.compiler and self.task.compiler.fresh()
        task = replace(self.task, child=child, compiler=compiler, first_row=first_row)
        step = FunctionStep(Run(task, Results(Workers().folder("jobs", unique_identity()))), _batch_rows(task, 1000))
        operator, has_widened = _new_operator(step, ""), False
        if isinstance(operator, MapOperator) and self.names:
            operator.take_shape(self.names, self.stored)
        operator.finish()
        if isinstance(operator, MapOperator):
            _name_columns(operator, task)
            has_widened = not identical(operator.store.features, self.stored)
        return access.materialize(operator.result()), has_widened


def cache_files(plan: Node) -> list[str]:
    """Returns the Arrow files that a plan reads in place, and those of its functions' cached results so far."""
    readers = (reader for source in sources(plan) if isinstance(source, FileSource) for reader in source.readers)
    steps = (operator.step for operator in map(started, walk(plan)) if isinstance(operator, FunctionOperator))
    runs = (step.function_run for step in steps if isinstance(step, FunctionStep))
    return [reader.file.path for reader in readers if reader.mapped] + [f for run in runs for f in run.cache_files()]


def _is_worth_compiling(child: Node) -> bool:
    """Tells whether the sources are so large that Python would take longer than the compiler needs to start."""
    sizes = [(ENDLESS if source.num_rows is None else source.num_rows, source.row_bytes) for source in sources(child)]
    rows, nbytes = sum(rows for rows, _ in sizes), sum(rows * row_bytes for rows, row_bytes in sizes)
    return rows >= _LEAST_ROWS_TO_COMPILE or nbytes >= _LEAST_BYTES_TO_COMPILE


def _has_media_by_path(child: Node, call: Call) -> bool:
    """Tells whether any value that the function may decode is a path. Only reading those columns shows that."""
    names = [name for name in columns_read(call, child.columns) if may_follow_paths(child.features[name])]
    tables = single_pass.windows(child, names, 1, BATCH_BYTES) if names else ()
    return any(has_paths(table[name], child.features[name]) for table in tables for name in names)


def _batch_rows(task: Task, most_rows: int) -> int:
    """Returns the rows in a batch: whole calls, of about `most_rows` rows in all unless the rows are heavy."""
    # Stored media say little about their decoded size.
    most_rows = min(most_rows, _MOST_MEDIA_ROWS) if has_media(task.child.features) else most_rows
    rows, size = rows_per_batch(task.child, most_rows), task.batch_size
    return max(1, rows // size) * size if size else ENDLESS


def _new_operator(step: FunctionStep, label: str) -> FunctionOperator:
    task = step.function_run.task
    if task.outputs is None:
        return FilterOperator(access, task.child, step, label, task.child.columns, Features())
    multiple_of = dropped_batch_size(task.call)
    return MapOperator(access, task.child, step, label, multiple_of=multiple_of, use_json=task.outputs.use_json)


def _name_columns(operator: MapOperator, task: Task) -> None:
    """Names the columns of a map whose function was never called, or never returned anything."""
    assert task.outputs
    if operator.idle and operator.store.length:
        operator.names = dict.fromkeys(task.child.columns)
    elif not operator.batches_done:
        declared = task.outputs.features
        for name, feature in (declared or {}).items():
            operator.store.set_feature(name, feature)
        operator.names = dict.fromkeys(
            declared or (name for name in task.child.columns if name not in task.outputs.remove)
        )
