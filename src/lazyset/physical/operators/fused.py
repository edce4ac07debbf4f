"""The operators of fused steps: expressions, sorts and de-duplication, each with the steps beneath that it takes in."""

from collections.abc import Callable, Sequence

from lazyset.config import memory_budget
from lazyset.engines.inputs import TableInput, key_bytes, parquet_input
from lazyset.engines.support import can_fuse
from lazyset.features.arrays import columns_of
from lazyset.features.infer import Typed
from lazyset.features.schema import pick
from lazyset.physical.fusion import Answer, FusedSteps, fuse, nearest_engine
from lazyset.physical.operators.base import Blocking, Located, Operator, Rows, beside
from lazyset.physical.operators.filter import FilterOperator, Kept
from lazyset.physical.operators.map import MapOperator
from lazyset.physical.queries import QueryBuilder, batch_input, relational_engine, with_comparable_keys
from lazyset.physical.results import is_pending, materialize_functions, row_bytes, rows_per_batch
from lazyset.physical.weights import afford_columns
from lazyset.plan.node import Node, Unary
from lazyset.plan.nodes import Distinct, Evaluation, Filter, Project, Scan, Sort, WithColumns
from lazyset.plan.optimize import optimize
from lazyset.plan.positions import Positions, select
from lazyset.plan.steps import Derived, EngineName
from lazyset.runtime.forks import inherited_polars
from lazyset.store.rows.stored import StoredRows

_BATCH_ROWS = 1 << 17
_GROWTH = 16
_TRIVIAL_BYTES = 1 << 16
_MOST_TASK_BYTES, _MOST_TASK_ROWS, _TASKS_IN_MEMORY = 1 << 30, 1 << 30, 8
_TOP_ROWS, _LEAST_SAVING = 1024, 32


def fused_with(node: Unary, length_of: Callable[[Node], int]) -> FusedSteps:
    """Returns the steps that run as one query with this one. The choice of engine may need an input's length."""
    if isinstance(node, Evaluation):
        return fuse(node, node.engines[0])
    if isinstance(node, Sort) and not can_fuse(node, "DuckDB"):
        return fuse(node, "pyarrow")
    engine: EngineName = "DuckDB" if nearest_engine(node.child) == "DuckDB" else "Polars"
    fused = fuse(node, engine)
    length = length_of(fused.input)
    return fused if engine == relational_engine(_bytes_read(fused, length), length) else fuse(node, "DuckDB")


def expression_operator(rows: Rows, node: Filter | WithColumns) -> Operator:
    if not node.is_row_wise:
        return Blocking(rows, node, run_whole)
    fused = fused_with(node, rows.count)
    if fused.keeps_rows:
        return _ColumnsOperator(rows, fused)
    return FilterOperator(rows, fused.passing, _FilterStep(rows, fused), "Filter", node.columns, fused.computed)


def run_whole(rows: Rows, node: Unary, limit: int | None = None) -> Node:
    """Returns the result of a step that needs all its input. Of a sort, it has at least the first `limit` rows."""
    return run_fused(rows, fused_with(node.with_children([materialize_functions(node.child)]), rows.count), limit)


def run_fused(rows: Rows, fused: FusedSteps, limit: int | None = None) -> Node:
    """Returns the result of one query over all the input of these steps."""
    node, length = fused.steps[-1], rows.count(fused.input)
    if isinstance(node, Sort) and length < 2:
        return node.child
    # A few rows, such as the groups that a preview has just waited for, are worth finishing when its time is up.
    if (nbytes := _bytes_read(fused, length)) > _TRIVIAL_BYTES:
        afford_columns(fused.input, fused.reads, length, nbytes)
    columns = rows.materialize(Project.keeping(fused.input, fused.reads))
    if isinstance(node, Distinct) and len(fused.steps) == 1:
        columns = with_comparable_keys(columns, node.keys)
    if fused.engine == "pyarrow" or (isinstance(node, Evaluation) and len(node.engines) > 1):
        given: Node = batch_input(rows, columns, fused.reads)
    else:
        given = QueryBuilder(rows, fused.engine).build(columns)
    answer = fused.collect(given, limit=limit if length > _TOP_ROWS * _LEAST_SAVING else None)
    computed = StoredRows.of([answer.computed], fused.computed, "computed columns")
    return beside(fused.passing, range(length) if answer.rows is None else answer.rows, computed, node.columns)


class SortOperator(Blocking[Sort]):
    """The operator of a sort.

    The top rows cost a fraction of the whole order, which is found only if a reader goes past them.
    """

    def __init__(self, rows: Rows, node: Sort) -> None:
        super().__init__(rows, node, run_whole)
        self._top: Node | None = None

    def _covering(self, count: int) -> Node:
        if count > _TOP_ROWS or self.finished:
            return self.result()
        with self._lock:
            if self._top is None:
                with self.stopwatch.running():
                    self._top = optimize(run_whole(self._rows, self._node, _TOP_ROWS))
                if self._top.num_rows != _TOP_ROWS:  # Then these are all the rows.
                    self._result, self.finished = self._top, True
        return self._top


class _QueryStep:
    """Runs the query on one partition of its input at a time."""

    def __init__(self, rows: Rows, fused: FusedSteps) -> None:
        self._rows, self._fused = rows, fused
        self._input = optimize(Project.keeping(fused.input, fused.reads))
        self.batch_rows = rows_per_batch(self._input, _BATCH_ROWS)

    def task_rows(self, lacking: int) -> int:
        # The engine's threads must not set off other work, and a forked process sends its rows to another.
        if is_pending(self._input) or inherited_polars():
            return self.batch_rows
        most_bytes = min(_MOST_TASK_BYTES, memory_budget() // _TASKS_IN_MEMORY)
        most_rows = min(_MOST_TASK_ROWS, most_bytes // _bytes_read(self._fused, 1))
        return max(1, min(lacking, most_rows) // self.batch_rows) * self.batch_rows

    def finish(self) -> None:
        pass

    def _answer(self, span: range) -> Answer:
        afford_columns(self._input, self._fused.reads, len(span), _bytes_read(self._fused, len(span)))
        return self._fused.collect(self._partition(span), first_row=span.start)

    def _partition(self, span: range) -> Node:
        fused, node, is_small = self._fused, optimize(select(self._input, span)), len(span) <= self.batch_rows
        # Given the files themselves, an engine reads on all cores, and skips row groups by their statistics.
        wants_files = fused.engine != "pyarrow" and not (is_small and fused.keeps_rows)
        if wants_files and isinstance(node, Scan) and (files := parquet_input(node)):
            return files
        if is_small:
            return TableInput.of(self._rows.fetch(self._input, fused.reads, span), self._input.features)
        return batch_input(self._rows, node, fused.reads)


class _FilterStep(_QueryStep):
    _tested = 0

    def task_rows(self, lacking: int) -> int:
        """Returns few rows at first, so that those come quickly, and then many, so that the rest come cheaply."""
        return super().task_rows(max(lacking, self._tested * _GROWTH))

    def run(self, span: range, free: range) -> tuple[range, Kept]:
        rows, computed = self._answer(span)
        assert rows is not None
        self._tested = span.stop
        return span, Kept(rows, computed)


class _ColumnsStep(_QueryStep):
    def run(self, span: range, free: range) -> tuple[range, Derived]:
        columns = columns_of(self._answer(span).computed)
        changed = {name: Typed(columns[name], feature) for name, feature in self._fused.computed.items()}
        return span, Derived(len(span), self._fused.steps[-1].columns, changed)


class _ColumnsOperator(MapOperator):
    """The operator of `with_columns`. Its columns are known beforehand, so reading only the others starts no work."""

    def __init__(self, rows: Rows, fused: FusedSteps) -> None:
        super().__init__(rows, fused.passing, _ColumnsStep(rows, fused), "Computing columns")
        self.names = dict.fromkeys(fused.steps[-1].columns)
        for name, feature in fused.computed.items():
            self.store.set_feature(name, feature)
        self.fix_shape()

    def locate(self, columns: Sequence[str], rows: Positions) -> Located:
        is_wanted = not self.store.features.keys().isdisjoint(columns)
        return super().locate(columns, rows) if is_wanted else Located(None, self._child, rows)


def _bytes_read(fused: FusedSteps, num_rows: int) -> int:
    return num_rows * key_bytes(pick(fused.input.features, fused.reads), row_bytes(fused.input))
