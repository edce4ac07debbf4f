"""The steps that choose and order the rows of one input: `skip`, `take`, strides, `shuffle` and `repeat`."""

from collections.abc import Iterable, Iterator

from lazyset.plan.nodes import Repeat, Scan, Slice, Stride, WindowShuffle
from lazyset.plan.positions import ENDLESS
from lazyset.streaming.batch import Checkpoints, Runner, State, StreamBatch, counted
from lazyset.streaming.checkpoints import initial_state
from lazyset.streaming.groups import every, grouped, multiples, numbered, regrouped
from lazyset.streaming.scan import state_at_row
from lazyset.streaming.spreading import permutation


def slice_rows(node: Slice, state: State, runner: Runner) -> Iterator[StreamBatch]:
    seen, position = state["seen"], state["input"]
    stop = ENDLESS if node.stop is None else node.stop
    if seen < node.start and isinstance(node.child, Scan) and (ahead := state_at_row(node.child, node.start)):
        seen, position = node.start, ahead
    if max(seen, node.start) >= stop:
        return
    for batch in runner.batches(node.child, position):
        first = node.start - seen if seen < node.start else (node.start - seen) % node.step
        if rows := range(first, min(batch.length, stop - seen), node.step):
            yield batch.with_checkpoints(counted(batch, "seen", seen)).take(rows)
        seen += batch.length
        if seen >= stop:
            return


def stride(node: Stride, batches: Iterable[StreamBatch]) -> Iterator[StreamBatch]:
    """Yields one row of each round. Its state is its input's at the round's end, so readers in step have equal ones."""
    for batch in multiples(batches, node.count):
        rows = range(node.index, batch.length, node.count)
        if batch.length < node.count and node.even:
            rows = range(batch.length)[node.index % batch.length :][: node.even == "repeat"]
        if rows:
            yield batch.take(rows).with_checkpoints(every(batch, node.count))


def window_shuffle(node: WindowShuffle, state: State, runner: Runner) -> Iterator[StreamBatch]:
    def permuted(window: StreamBatch, first: int) -> StreamBatch:
        return window.take(permutation(window.length, node.seed, runner.epoch, *node.salt, first, 0))

    windows = numbered(grouped(runner.batches(node.child, state["input"]), node.size), state["seen"])
    return regrouped(((window, permuted(window, first)) for window, first in windows), state)


def repeat(node: Repeat, state: State, runner: Runner) -> Iterator[StreamBatch]:
    position, start = state["input"], initial_state(node.child)
    for turn in range(state["round"], ENDLESS if node.times is None else node.times):
        empty = position == start
        for batch in runner.batches(node.child, position):
            empty = False
            yield batch.with_checkpoints(_in_round(batch.checkpoints, turn), batch.offset)
        if empty:
            return
        position = start


def _in_round(checkpoints: Checkpoints, turn: int) -> Checkpoints:
    return lambda count: {"input": checkpoints(count), "round": turn}
