"""The identity of a dataset's rows, which may take running some of its plan."""

from lazyset.physical.operators.filter import FilterOperator
from lazyset.physical.operators.map import MapOperator
from lazyset.physical.reader import access, operator_of
from lazyset.physical.results import finished
from lazyset.plan.identity import identity_of, plan_identity
from lazyset.plan.node import Node, walk
from lazyset.plan.nodes import Query


def rows_identity(plan: Node) -> str:
    """Returns a name that only these rows have. It finishes the steps that are not repeatable."""
    return plan_identity(plan, _result_identity)


def has_identity_at_hand(plan: Node) -> bool:
    """Tells whether `rows_identity` would run nothing."""
    return all(node.is_repeatable or finished(node) for node in walk(plan))


def reads_part_of_a_query(plan: Node) -> bool:
    """Tells whether `rows_identity` would run more of a query than the plan's rows need. That much is run now."""
    queries = [node for node in walk(plan) if isinstance(node, Query)]
    if queries:
        access.materialize_rows(plan)
    return not all(map(finished, queries))


def _result_identity(node: Node) -> str:
    result = (operator := operator_of(node)).result()
    if isinstance(operator, FilterOperator):
        return identity_of(operator.positions)
    if isinstance(operator, MapOperator):
        return identity_of(node.columns, operator.store.identity)
    return rows_identity(result)
