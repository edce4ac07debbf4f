"""Move slices and gathers beneath casts, and slices into concatenations and scans.

Slice(Cast(Scan), 10, 20)  ->  Cast(Scan[rows 10 to 20])
"""

from dataclasses import replace
from itertools import accumulate

from lazyset.plan.node import Node
from lazyset.plan.nodes import Cast, Concat, Gather, Scan, Slice
from lazyset.plan.positions import select


def push_slices(node: Node) -> Node | None:
    match node:
        case Slice(child=Cast() as cast) | Gather(child=Cast() as cast):
            return cast.with_children([node.with_children([cast.child])])
        case Slice(step=1, child=Scan() as scan) if scan.num_rows is not None:
            return replace(scan, rows=node.apply(range(scan.num_rows) if scan.rows is None else scan.rows))
        case Slice(step=1, child=Concat() as concat) if rows := node.apply(range(sum(concat.lengths))):
            starts = accumulate(concat.lengths, initial=0)
            shares = [
                range(n)[max(rows.start - at, 0) : max(rows.stop - at, 0)]
                for n, at in zip(concat.lengths, starts, strict=False)
            ]
            parts = [select(part, share) for part, share in zip(concat.parts, shares, strict=True) if share]
            return Concat(tuple(parts), tuple(len(share) for share in shares if share))
    return None
