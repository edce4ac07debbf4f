"""Keeping plans shallow, however many steps a loop adds."""

from lazyset.physical.reader import access, single_pass
from lazyset.physical.results import is_pending
from lazyset.plan.node import Node, walk
from lazyset.plan.nodes import Concat, Scan, is_from_files, sources
from lazyset.store.rows.stored import StoredRows

_DEEPEST = 48
_TANGLED_DEPTH = 12
_MOST_PATHS_PER_NODE = 8
_MOST_TINY_PARTS = 32


def kept_shallow(plan: Node) -> Node:
    """Returns the plan, or if it is deep a shallow one of the same rows.

    A deep plan has its work finished, which turns its steps into one gather, or failing that is copied.
    """
    if isinstance(plan, Concat):
        plan = _with_tail_joined(plan)
    if plan.depth > _TANGLED_DEPTH and plan.paths > _MOST_PATHS_PER_NODE * sum(1 for _ in walk(plan)):
        return copied(plan)
    if plan.depth <= _DEEPEST:
        return plan
    plan = access.materialize(plan)
    return plan if plan.depth <= _DEEPEST // 2 else copied(plan)


def _with_tail_joined(plan: Concat) -> Concat:
    """Returns the plan with its last parts copied into one, if they are many and tiny.

    A loop that adds a few rows at a time would otherwise go through all its earlier parts at every turn.
    """
    count = _MOST_TINY_PARTS
    parts, lengths = plan.parts[-count:], plan.lengths[-count:]
    if len(parts) < count or max(lengths) >= count or is_pending(tail := Concat(parts, lengths)):
        return plan
    if not all(isinstance(source, StoredRows) for source in sources(tail)):
        return plan
    return Concat((*plan.parts[:-count], copied(tail)), (*plan.lengths[:-count], sum(lengths)))


def copied(plan: Node, *, in_memory: bool = False) -> Node:
    """Returns the same rows, stored in their order. Unless `in_memory`, they count as from files if they came so."""
    from_files, plan = is_from_files(plan) and not in_memory, access.materialize(plan)
    return Scan.of(StoredRows.of(single_pass.tables(plan), plan.features, from_files=from_files))
