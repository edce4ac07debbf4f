"""Filter before sorting and casting, which brings a predicate next to its scan, where the engine takes it.

Filter(Sort(Scan))  ->  Sort(Filter(Scan))
"""

from dataclasses import replace

from lazyset.plan.nodes import Cast, Filter, Memo, Node, Sort


def push_predicates(node: Node) -> Node | None:
    if not isinstance(node, Filter) or node.memo.work:
        return None
    if not (node.predicate.row_wise and node.predicate.repeatable):
        return None
    match node.child:
        case Sort() as sort if not sort.memo.work:
            return replace(sort, child=Filter(sort.child, node.predicate), memo=Memo())
        case Cast() as cast if set(node.reads).isdisjoint(cast.targets):
            return cast.with_children([node.with_children([cast.child])])
    return None
