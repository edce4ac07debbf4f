"""Keep a dataset that was built up in a loop shallow.

Concat(Concat(a, b), c)  ->  Concat(a, b, c)
"""

from lazyset.plan.node import Node
from lazyset.plan.nodes import Concat, Zip


def flatten_combinations(node: Node) -> Node | None:
    if not isinstance(node, Concat | Zip):
        return None
    if len(node.parts) == 1:
        return node.parts[0]
    if type(node) not in map(type, node.parts):
        return None
    parts = tuple(inner for part in node.parts for inner in (part.children if type(part) is type(node) else [part]))
    if isinstance(node, Zip):
        return Zip(parts, node.length)
    lengths: list[int] = []
    for part, length in zip(node.parts, node.lengths, strict=True):
        lengths += part.lengths if isinstance(part, Concat) else [length]
    return Concat(parts, tuple(lengths))
