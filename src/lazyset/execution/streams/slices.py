"""`skip`, `take` and strides."""

from collections.abc import Iterator

from lazyset.execution.streams.chunk import Chunk, Runner, State, counted
from lazyset.execution.streams.scan import state_at_row
from lazyset.plan.nodes import Scan, Slice
from lazyset.plan.positions import ENDLESS


def slice_rows(node: Slice, state: State, runner: Runner) -> Iterator[Chunk]:
    seen, position = state["seen"], state["input"]
    stop = ENDLESS if node.stop is None else node.stop
    if seen < node.start and isinstance(node.child, Scan) and (ahead := state_at_row(node.child, node.start)):
        seen, position = node.start, ahead
    if max(seen, node.start) >= stop:
        return
    for chunk in runner.chunks(node.child, position):
        first = node.start - seen if seen < node.start else (node.start - seen) % node.step
        if rows := range(first, min(chunk.length, stop - seen), node.step):
            yield chunk.marked(counted(chunk, "seen", seen)).take(rows)
        seen += chunk.length
        if seen >= stop:
            return
