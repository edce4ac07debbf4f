"""Keep a dataset that was built up in a loop shallow.

Concat(Concat(a, b), c)  ->  Concat(a, b, c)
"""

from lazyset.plan.nodes import Concat, Node


def flatten_concats(node: Node) -> Node | None:
    if not isinstance(node, Concat):
        return None
    if len(node.parts) == 1:
        return node.parts[0]
    if not any(isinstance(part, Concat) for part in node.parts):
        return None
    parts: list[Node] = []
    lengths: list[int] = []
    for part, length in zip(node.parts, node.lengths, strict=True):
        parts += part.parts if isinstance(part, Concat) else [part]
        lengths += part.lengths if isinstance(part, Concat) else [length]
    return Concat(tuple(parts), tuple(lengths))
