"""A dataset's plan as text, with the queries that its steps will be fused into."""

from lazyset.physical.fusion import Fusion, fused_runners
from lazyset.physical.operators.aggregate import is_one_query
from lazyset.physical.operators.fused import fused_with
from lazyset.physical.operators.join import join_engine
from lazyset.physical.queries import QueryBuilder
from lazyset.physical.reader import access
from lazyset.physical.results import known_length
from lazyset.plan import nodes
from lazyset.plan.explain import explain
from lazyset.plan.node import Node
from lazyset.plan.steps import EngineName


def explain_dataset(plan: Node) -> str:
    """Returns the plan as text. Steps that will run as one query have its number. Nothing is run."""
    return explain(plan, runners_of(plan))


def runners_of(plan: Node) -> dict[Node, str]:
    """Returns who runs each step for which that depends on its neighbours, or on the size of its input."""
    return fused_runners(plan, _query_of)


def _query_of(node: Node) -> Fusion | None:
    """Returns the engine and the steps of the query that would give this node's rows, if one would."""
    if isinstance(node, nodes.Join):
        return Fusion(join_engine(node, [known_length(side) or 0 for side in node.parts]), [node])
    if isinstance(node, nodes.Filter | nodes.WithColumns | nodes.Sort | nodes.Distinct):
        return fused_with(node, lambda given: known_length(given) or 0).with_last(node)
    if isinstance(node, nodes.Sql) or (isinstance(node, nodes.Aggregate) and is_one_query(node)):
        engine: EngineName = "DuckDB" if isinstance(node, nodes.Sql) else node.engines[0]
        builder = QueryBuilder(access, engine, dry_run=True)
        for child, needed in nodes.inputs_needed(node, set(node.columns)):
            builder.build(child, needed)
        return Fusion(engine, [*builder.fused, node])
    return None
