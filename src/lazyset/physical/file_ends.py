"""Where one file's rows end. Work that is cut there stays the same when other files come or go."""

from bisect import bisect_left, bisect_right
from itertools import accumulate

from lazyset.physical.operators.base import Selecting
from lazyset.physical.reader import work_of
from lazyset.plan import nodes
from lazyset.plan.nodes import Node
from lazyset.plan.positions import ENDLESS


def end_of_file(node: Node, row: int) -> int:
    """Returns the first row after this one that comes from another file, as far as the rows reached so far tell."""
    match node:
        case nodes.Scan():
            ends, first = node.source.file_ends, node.rows.start if node.rows else 0
            place = bisect_right(ends, row + first)
            return ends[place] - first if place < len(ends) else ENDLESS
        case nodes.Concat():
            starts = list(accumulate(node.lengths, initial=0))
            place = bisect_right(starts, row) - 1
            return starts[place] + min(end_of_file(node.parts[place], row - starts[place]), node.lengths[place])
        case nodes.Slice(step=1):
            return end_of_file(node.child, row + node.start) - node.start
        case nodes.Filter() | nodes.PythonFilter():
            work = work_of(node)
            assert isinstance(work, Selecting)
            kept = work.positions()
            place = bisect_left(kept, end_of_file(node.child, int(kept[row])))
            return place if place < len(kept) else ENDLESS
        case nodes.PythonMap() if node.call.batched and node.num_rows != node.child.num_rows:
            return ENDLESS
        case nodes.Project() | nodes.Cast() | nodes.WithColumns() | nodes.PythonMap() | nodes.Zip():
            return end_of_file(node.children[0], row) if node.num_rows == node.children[0].num_rows else ENDLESS
    return ENDLESS
