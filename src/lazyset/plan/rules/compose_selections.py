"""Fold selects, shards and shuffles into one gather, and keep ranges as ranges.

Slice(Shuffle(x), 0, 10)  ->  Gather(x, the permutation's first ten)
"""

from lazyset.plan.node import Node
from lazyset.plan.nodes import Gather, Shard, Shuffle, Slice
from lazyset.plan.positions import ENDLESS, compose, positions_given_length, select

_ENDLESS = range(ENDLESS)


def compose_selections(node: Node) -> Node | None:
    match node:
        case Shard() | Shuffle() if (length := node.child.num_rows) is not None:
            return select(node.child, positions_given_length(node, length))
        case Slice(start=0, step=1) if node.stop is None or node.stop == node.child.num_rows:
            return node.child
        case Slice(child=Gather() as inner):
            return Gather(inner.child, node.apply(inner.indices))
        case Slice(child=Slice() as inner):
            rows = node.apply(inner.apply(_ENDLESS))
            endless = node.stop is None and inner.stop is None
            return Slice(inner.child, rows.start, None, rows.step) if endless else select(inner.child, rows)
        case Gather(child=Gather() as inner):
            return Gather(inner.child, inner.indices[node.indices])
        case Gather(child=Slice() as inner):
            return select(inner.child, compose(inner.apply(_ENDLESS), node.indices))
    return None
