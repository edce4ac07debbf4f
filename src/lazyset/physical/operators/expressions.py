"""The work of `filter` and `with_columns` when they are given expressions."""

from collections.abc import Sequence
from functools import partial
from itertools import repeat

import pyarrow as pa

from lazyset.engines import engine_for
from lazyset.engines.host import Planned, native_parquet
from lazyset.features.arrays import Integers, columns_of, make_table
from lazyset.features.cast import conform
from lazyset.features.infer import Typed
from lazyset.physical.operators.base import EngineStep, Rows, rows_per_batch
from lazyset.physical.operators.derivation import Derivation
from lazyset.physical.operators.sieve import Sieve, growing_sizes
from lazyset.plan.nodes import Filter, Node, Project, Scan, WithColumns
from lazyset.plan.optimize import optimize
from lazyset.plan.positions import ENDLESS, select
from lazyset.plan.steps import Derived, Expression

_CHUNK_ROWS = 1 << 17
_MOST_SCANNED_ROWS = 1 << 30  # Polars' default build numbers rows in 32 bits.


def expression_filter(rows: Rows, node: Filter) -> Sieve:
    child = optimize(Project.keeping(node.child, node.reads))
    # Given the files themselves, an engine skips the row groups that their statistics rule out.
    scans = node.predicate.engine != "pyarrow" and isinstance(child, Scan) and native_parquet(child) is not None
    size = rows_per_batch(child, _CHUNK_ROWS)
    sizes = (
        growing_sizes(size, _MOST_SCANNED_ROWS if scans else size, 16) if node.predicate.row_wise else repeat(ENDLESS)
    )
    return Sieve(rows, child, EngineStep(partial(_matching, rows, child, node.predicate, scans)), sizes, "Filter")


def expression_columns(rows: Rows, node: WithColumns) -> Derivation:
    child = optimize(Project.keeping(node.child, node.reads))
    row_wise = all(expression.row_wise for expression in node.expressions)
    size = rows_per_batch(child, _CHUNK_ROWS) if row_wise else ENDLESS
    derive = EngineStep(partial(_derive, rows, child, node.expressions, not row_wise))
    work = Derivation(rows, child, derive, size, "Computing columns", aligned=True)
    for name, feature in node.outputs.items():
        work.store.set_feature(name, feature)
    return work


def evaluate(data: pa.Table | Planned, expressions: Sequence[Expression], first_row: int = 0) -> pa.Table:
    """The expressions' columns, each computed by its own engine."""
    columns: dict[str, pa.ChunkedArray] = {}
    outputs = {name: feature for each in expressions for name, feature in each.outputs.items()}
    for engine in dict.fromkeys(expression.engine for expression in expressions):
        table = engine_for(engine).evaluate(data, [each for each in expressions if each.engine == engine])
        columns |= columns_of(table)
    return conform(make_table(columns, table.num_rows), outputs, first_row, parse_json=True)


def _matching(rows: Rows, child: Node, predicate: Expression, scans: bool, span: range) -> Integers:
    data = _input(rows, child, span, planned=scans or not predicate.row_wise)
    return engine_for(predicate.engine).matching_rows(data, predicate)


def _derive(rows: Rows, child: Node, expressions: Sequence[Expression], planned: bool, span: range) -> Derived:
    columns = columns_of(evaluate(_input(rows, child, span, planned=planned), expressions, span.start))
    changed = {name: Typed(columns[name], feature) for each in expressions for name, feature in each.outputs.items()}
    return Derived(len(span), tuple(changed), changed)


def _input(rows: Rows, child: Node, span: range, *, planned: bool) -> pa.Table | Planned:
    return Planned(rows.resolve_all(select(child, span)), rows) if planned else rows.fetch(child, child.columns, span)
