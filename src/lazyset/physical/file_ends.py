"""Where one file's rows end. Work that is cut there stays the same when other files come or go."""

from bisect import bisect_left, bisect_right
from itertools import accumulate

from lazyset.physical.operators.filter import FilterOperator
from lazyset.physical.results import known_length, started
from lazyset.plan import nodes
from lazyset.plan.node import Node
from lazyset.plan.positions import ENDLESS


def end_of_file(node: Node, row: int) -> int:
    """Returns the first row after this one that comes from another file, as far as the rows reached so far tell."""
    if isinstance(operator := started(node), FilterOperator):
        kept = operator.positions
        index = bisect_left(kept, end_of_file(operator.child, int(kept[row]))) if row < len(kept) else ENDLESS
        return index if index < len(kept) else ENDLESS
    match node:
        case nodes.Scan():
            ends, first = node.source.file_ends, node.rows.start if node.rows else 0
            index = bisect_right(ends, row + first)
            return ends[index] - first if index < len(ends) else ENDLESS
        case nodes.Concat():
            starts = list(accumulate(node.lengths, initial=0))
            index = bisect_right(starts, row) - 1
            return starts[index] + min(end_of_file(node.parts[index], row - starts[index]), node.lengths[index])
        case nodes.Slice(step=1):
            return end_of_file(node.child, row + node.start) - node.start
        case nodes.Project() | nodes.Cast() | nodes.WithColumns() | nodes.PythonMap() | nodes.Zip():
            child = node.children[0]
            return end_of_file(child, row) if known_length(node) == known_length(child) else ENDLESS
    return ENDLESS
