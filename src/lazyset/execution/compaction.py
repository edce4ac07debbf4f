"""Keeping plans shallow, however many steps a loop adds."""

from lazyset.execution.access import access, single_pass
from lazyset.execution.storage.stored import StoredRows
from lazyset.plan.nodes import Node, Scan, walk

_DEEPEST = 48
_TANGLED_DEPTH = 12
_MOST_PATHS_PER_NODE = 8


def kept_shallow(plan: Node) -> Node:
    """A deep plan has its work finished, which turns its steps into one gather, or failing that is copied."""
    if plan.depth > _TANGLED_DEPTH and plan.paths > _MOST_PATHS_PER_NODE * sum(1 for _ in walk(plan)):
        return materialized(plan)
    if plan.depth <= _DEEPEST:
        return plan
    plan = access.resolve_all(plan)
    return plan if plan.depth <= _DEEPEST // 2 else materialized(plan)


def materialized(plan: Node) -> Node:
    """The same rows, stored in their order, and free of the files that they came from."""
    plan = access.resolve_all(plan)
    return Scan.of(StoredRows.of(single_pass.tables(plan), plan.features))
