"""Move slices and gathers beneath casts, and slices into scans.

Slice(Cast(Scan), 10, 20)  ->  Cast(Scan[rows 10 to 20])
"""

from dataclasses import replace

from lazyset.plan.nodes import Cast, Gather, Node, Scan, Slice


def push_slices(node: Node) -> Node | None:
    match node:
        case Slice(child=Cast() as cast) | Gather(child=Cast() as cast):
            return cast.with_children([node.with_children([cast.child])])
        case Slice(step=1, child=Scan() as scan) if scan.num_rows is not None:
            return replace(scan, rows=node.apply(range(scan.num_rows) if scan.rows is None else scan.rows))
    return None
