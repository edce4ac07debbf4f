"""Running a plan step by step, and telling what each step did."""

from collections import deque
from typing import NamedTuple

import pyarrow as pa

from lazyset.features import Features, Value
from lazyset.features.cast import conform
from lazyset.physical.functions.run import Run
from lazyset.physical.operators.base import Work
from lazyset.physical.operators.derivation import Derivation
from lazyset.physical.operators.ordering import Ordering
from lazyset.physical.operators.sieve import Sieve
from lazyset.physical.reader import access, prepare, single_pass
from lazyset.plan.explain import step_and_runner
from lazyset.plan.nodes import Node, Scan, Slice, Sql, Worked, walk
from lazyset.plan.relational import Relational
from lazyset.store.rows.decoded import DecodedRows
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
    for node in walk(plan):
        if isinstance(node, Relational | Sql):  # Inside one query, nothing would count the rows between the steps.
            for part in node.parts:
                prepare(part)
    deque(single_pass.tables(plan), 0)
    profiles: dict[Node, StepProfile] = {}
    for node in walk(plan):
        given = [profiles[child].rows_out for child in node.children]
        is_counted = bool(given) and None not in given
        profiles[node] = _profile_of(node, sum(count or 0 for count in given) if is_counted else None)
    table = pa.Table.from_pylist([own._asdict() for own in profiles.values()])
    return StoredRows.of([conform(table, _FEATURES)], _FEATURES, "a profile")


def _profile_of(node: Node, rows_in: int | None) -> StepProfile:
    work = node.memo.work if isinstance(node, Worked) else node.source.decoded if isinstance(node, Scan) else None
    seconds = max(0.0, work.stopwatch.seconds) if isinstance(work, Work | DecodedRows) else 0.0
    rows_out, computed, reused = node.num_rows, None, None
    if isinstance(work, Sieve | Derivation):  # It may have stopped early, since a later step wanted no more.
        rows_in, rows_out = work.rows_so_far
        if isinstance(work.step, Run):
            computed = work.step.rows_computed
            reused = max(0, rows_in - computed)
    elif isinstance(work, Ordering):
        rows_out = len(work.positions())
    elif rows_out is None and isinstance(node, Relational):
        rows_out = access.count(node)
    elif rows_out is None and rows_in is not None and not isinstance(node, Sql):
        rows_out = len(node.apply(range(rows_in))) if isinstance(node, Slice) else rows_in
    return StepProfile(
        *step_and_runner(node), rows_in if node.children else rows_out, rows_out, seconds, computed, reused
    )
