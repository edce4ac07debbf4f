"""Grouping: one query, which takes in all the steps beneath that its engine has."""

from collections.abc import Sequence

from lazyset.engines import engine_for
from lazyset.engines.inputs import Input, input_bytes
from lazyset.engines.support import compares_alike
from lazyset.features.cast import conform
from lazyset.features.schema import pick
from lazyset.physical.budget import afford_bytes, is_preview
from lazyset.physical.fusion import FusedSteps, only_for, rebuilt
from lazyset.physical.operators.base import Rows
from lazyset.physical.operators.fused import run_fused
from lazyset.physical.queries import QueryBuilder, with_comparable_keys
from lazyset.physical.weights import column_bytes
from lazyset.plan.node import Node, walk
from lazyset.plan.nodes import Aggregate, Distinct, Project, Scan, Zip, narrowed
from lazyset.plan.steps import columns_read
from lazyset.store.rows.stored import StoredRows

_SPEED_OF_GROUPING = 2
"""Groups take less time than other steps over as many bytes, since no row is given back."""


def aggregate(rows: Rows, node: Aggregate) -> Node:
    """Returns a row for each group, in the order of the groups' first rows."""
    if is_one_query(node):
        return _groups(rows, node, node.columns)
    # An engine would change such keys, so they are taken from each group's first row. Every part has that order.
    child = rows.materialize(narrowed(node.child, node.needs(set())))
    first_rows = Distinct(Project.keeping(child, node.keys), node.keys, "first")
    parts = [run_fused(rows, FusedSteps(node.engines[0], (first_rows,)))]
    for engine in node.engines:
        step = only_for(engine, node)
        keys = [key for key in node.keys if key not in columns_read(step.expressions)]
        parts.append(_groups(rows, step.with_children([with_comparable_keys(child, keys)]), list(step.outputs)))
    return Zip(tuple(parts), parts[-1].num_rows)


def is_one_query(node: Aggregate) -> bool:
    return len(node.engines) == 1 and all(compares_alike(node.child.features[key]) for key in node.keys)


def _groups(rows: Rows, node: Aggregate, columns: Sequence[str]) -> Node:
    [engine], features = node.engines, pick(node.features, columns)
    query = rebuilt(node, [QueryBuilder(rows, engine).build(node.child, node.needs(set()))], features.keys())
    if is_preview():
        length = sum(each.length or 0 for each in walk(query) if isinstance(each, Input))
        nbytes = min(input_bytes(query), length * column_bytes(node.child, node.needs(set())))
        afford_bytes(nbytes // _SPEED_OF_GROUPING)
    table = conform(engine_for(engine).collect(query), features, parse_json=True)
    return Scan.of(StoredRows.of([table], features, "groups"))
