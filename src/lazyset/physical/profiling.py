"""Running a plan step by step, and telling what each step did."""

from collections import deque
from typing import NamedTuple

import pyarrow as pa

from lazyset.features import Features, Value
from lazyset.features.cast import conform
from lazyset.physical.explaining import runners_of
from lazyset.physical.functions.step import FunctionStep
from lazyset.physical.operators.base import Operator
from lazyset.physical.operators.filter import FilterOperator
from lazyset.physical.operators.map import MapOperator
from lazyset.physical.reader import operator_of, single_pass
from lazyset.physical.results import known_length, started
from lazyset.plan.explain import printable, step_text
from lazyset.plan.node import Node, walk
from lazyset.plan.nodes import PythonStep, Query, Scan, Slice, Sort
from lazyset.store.rows.decoded import DecodedRows, rows_of
from lazyset.store.rows.stored import StoredRows

_TEXT, _COUNT = Value("string"), Value("int64")
_FEATURES = Features(
    step=_TEXT, engine=_TEXT, rows_in=_COUNT, rows_out=_COUNT, seconds=Value("float64"), computed=_COUNT, reused=_COUNT
)


class StepProfile(NamedTuple):
    step: str
    engine: str
    rows_in: int | None
    rows_out: int | None
    seconds: float
    computed: int | None
    reused: int | None


def profile(plan: Node) -> StoredRows:
    """Reads all the plan's rows, and returns a row of figures for each step, the first step's first."""
    for node in walk(plan):  # Inside one query nothing would count the rows between two steps, so each runs alone.
        if node.takes_work and not isinstance(node, PythonStep | Query | Sort):
            operator_of(node).finish()
        elif node.takes_work:  # These run only as far as their rows are wanted.
            operator_of(node)
    deque(single_pass.tables(plan), 0)
    profiles: dict[Node, StepProfile] = {}
    runners = runners_of(plan)
    for node in walk(plan):
        given = [profiles[child].rows_out for child in node.children]
        is_counted = bool(given) and None not in given
        rows_in = sum(count or 0 for count in given) if is_counted else None
        profiles[node] = _profile_of(node, runners.get(node, node.runner), rows_in)
    table = pa.Table.from_pylist([step._asdict() for step in profiles.values()])
    return StoredRows.of([conform(table, _FEATURES)], _FEATURES, "a profile")


def _profile_of(node: Node, runner: str, rows_in: int | None) -> StepProfile:
    timed = rows_of(node.source) if isinstance(node, Scan) else started(node)
    seconds = max(0.0, timed.stopwatch.seconds) if isinstance(timed, Operator | DecodedRows) else 0.0
    rows_out, computed, reused = known_length(node), None, None
    if isinstance(timed, FilterOperator | MapOperator) and isinstance(timed.step, FunctionStep):
        rows_in, rows_out = timed.rows_so_far  # It may have stopped early, since a later step wanted no more.
        computed = timed.step.function_run.rows_computed
        reused = max(0, rows_in - computed)
    elif rows_out is None and rows_in is not None and not isinstance(node, Query):
        rows_out = len(node.apply(range(rows_in))) if isinstance(node, Slice) else rows_in
    rows_in = rows_in if node.children else rows_out
    return StepProfile(step_text(node), printable(runner), rows_in, rows_out, seconds, computed, reused)
