"""One pass over a stream's plan."""

from collections.abc import Iterator
from dataclasses import dataclass

from lazyset.execution.streams import columns, functions
from lazyset.execution.streams.chunk import Chunk, State
from lazyset.execution.streams.scan import cursor_state, scan
from lazyset.execution.streams.slices import slice_rows
from lazyset.plan import nodes, stream_nodes
from lazyset.plan.nodes import Node
from lazyset.plan.source import START


@dataclass
class Pass:
    epoch: int

    def chunks(self, node: Node, state: State) -> Iterator[Chunk]:
        match node:
            case nodes.Scan():
                return scan(node, state)
            case nodes.Slice():
                return slice_rows(node, state, self)
            case nodes.PythonMap():
                return functions.map_rows(node, state, self)
            case nodes.PythonFilter():
                return functions.filter_rows(node, state, self)
            case nodes.Project() | stream_nodes.EditColumns():
                return columns.project(node, self.chunks(node.child, state))
            case nodes.Cast():
                return columns.cast(node, self.chunks(node.child, state))
            case nodes.Filter():
                return columns.filter_rows(node, self.chunks(node.child, state))
        assert isinstance(node, nodes.WithColumns)
        return columns.with_columns(node, self.chunks(node.child, state))


def initial_state(node: Node) -> State:
    """The state before any row. A step that needs none of its own has its input's."""
    if isinstance(node, nodes.Scan):
        return cursor_state(0, START)
    beneath = initial_state(node.children[0])
    match node:
        case nodes.PythonMap() | nodes.PythonFilter() if node.call.batched:
            return {"input": beneath, "seen": 0, "delivered": 0}
        case nodes.PythonMap() | nodes.PythonFilter() if node.call.with_indices:
            return {"input": beneath, "seen": 0}
        case nodes.Slice():
            return {"input": beneath, "seen": 0}
    return beneath
