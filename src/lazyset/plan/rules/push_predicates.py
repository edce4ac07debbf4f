"""Filter before sorting and casting, which brings a predicate next to its scan, where the engine takes it.

Filter(Sort(Scan))  ->  Sort(Filter(Scan))
"""

from lazyset.plan.node import Node
from lazyset.plan.nodes import Cast, Filter, Sort


def push_predicates(node: Node) -> Node | None:
    if not (isinstance(node, Filter) and node.is_repeatable):
        return None
    child = node.child
    if isinstance(child, Sort) or (isinstance(child, Cast) and child.targets.keys().isdisjoint(node.predicate.reads)):
        beneath = node.with_children([child.child])
        return child.with_children([push_predicates(beneath) or beneath])
    return None
