"""The identity of a dataset's rows, which may take running some of its plan."""

from lazyset.physical.operators.base import Computing, Selecting
from lazyset.physical.operators.relational import Replacing
from lazyset.physical.reader import prepare, work_of
from lazyset.plan.identity import identity_of, is_repeatable, plan_identity
from lazyset.plan.nodes import Foreign, Node, Sql, Worked, walk


def rows_identity(plan: Node) -> str:
    """Returns a name that only these rows have. It finishes the steps that are not repeatable."""
    return plan_identity(plan, _result_identity)


def has_identity_at_hand(plan: Node) -> bool:
    """Tells whether `rows_identity` would run nothing."""
    steps = (node for node in walk(plan) if isinstance(node, Worked) and not is_repeatable(node))
    return all(node.memo.work and node.memo.work.finished for node in steps)


def reads_part_of_a_query(plan: Node) -> bool:
    """Tells whether `rows_identity` would run more of a query than the plan's rows need. That much is run now."""
    queries = [node for node in walk(plan) if isinstance(node, Sql | Foreign)]
    if queries:
        prepare(plan)
    return not all(work_of(query).finished for query in queries)


def _result_identity(node: Worked) -> str:
    work = work_of(node)
    if isinstance(work, Replacing):
        return rows_identity(work.plan())
    work.finish()
    if isinstance(work, Selecting):
        return identity_of(work.positions())
    assert isinstance(work, Computing)
    return identity_of(node.columns, work.store.identity)
