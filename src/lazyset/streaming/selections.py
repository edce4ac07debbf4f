"""The steps that choose and order the rows of one input: `skip`, `take`, strides, `shuffle` and `repeat`."""

from collections.abc import Iterable, Iterator

from lazyset.plan.nodes import Repeat, Scan, Slice, Stride, WindowShuffle
from lazyset.plan.positions import ENDLESS
from lazyset.streaming.batch import Chunk, Marks, Runner, State, counted
from lazyset.streaming.checkpoints import initial_state
from lazyset.streaming.groups import every, grouped, multiples, regrouped
from lazyset.streaming.scan import state_at_row
from lazyset.streaming.spreading import permutation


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


def stride(node: Stride, chunks: Iterable[Chunk]) -> Iterator[Chunk]:
    """Its state is its input's at the end of a round, so readers that keep in step have equal states."""
    for chunk in multiples(chunks, node.count):
        rows = range(node.index, chunk.length, node.count)
        if chunk.length < node.count and node.even:
            rows = range(chunk.length)[node.index % chunk.length :][: node.even == "repeat"]
        if rows:
            yield chunk.take(rows).marked(every(chunk, node.count))


def window_shuffle(node: WindowShuffle, state: State, runner: Runner) -> Iterator[Chunk]:
    def permuted(window: Chunk, first: int) -> Chunk:
        return window.take(permutation(window.length, node.seed, runner.epoch, *node.salt, first, 0))

    return regrouped(grouped(runner.chunks(node.child, state["input"]), node.size), state, permuted)


def repeat(node: Repeat, state: State, runner: Runner) -> Iterator[Chunk]:
    position, start = state["input"], initial_state(node.child)
    for turn in range(state["round"], ENDLESS if node.times is None else node.times):
        empty = position == start
        for chunk in runner.chunks(node.child, position):
            empty = False
            yield chunk.marked(_in_round(chunk.marks, turn), chunk.offset)
        if empty:
            return
        position = start


def _in_round(marks: Marks, turn: int) -> Marks:
    return lambda count: {"input": marks(count), "round": turn}
