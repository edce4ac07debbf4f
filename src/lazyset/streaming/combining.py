"""The steps with several inputs: one after another, in turn, by lot, and side by side."""

from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np

from lazyset.errors import SchemaError, require_distinct
from lazyset.features import Features
from lazyset.features.arrays import Integers, columns_of, make_table
from lazyset.features.cast import conform
from lazyset.features.types import NULL
from lazyset.plan.nodes import Concat, Interleave, RoundRobin, Zip
from lazyset.streaming.batch import ArrowRows, Checkpoint, Checkpoints, Feed, Runner, State, StreamBatch
from lazyset.streaming.checkpoints import initial_state
from lazyset.streaming.groups import coalesced, joined

_DRAWS_AT_ONCE = 2048
_MOST_ROWS_AHEAD = 256


def round_robin(node: Concat | RoundRobin, state: State, runner: Runner) -> Iterator[StreamBatch]:
    feeds = {
        number: Feed(runner.batches(node.parts[number], position), position)
        for number, position in enumerate(state["inputs"])
        if position is not None
    }
    begun, current, taken = len(state["inputs"]), state["current"], state["taken"]
    while True:
        while len(feeds) < node.width and begun < len(node.parts):
            start = initial_state(node.parts[begun])
            feeds[begun] = Feed(runner.batches(node.parts[begun], start), start)
            begun += 1
        if not feeds:
            return
        if current not in feeds or (taken == node.turn and node.width > 1):
            later = (number for number in islice(feeds, node.width) if number > current)
            current, taken = next(later, next(iter(feeds))), 0
        if not (available := feeds[current].available()):
            del feeds[current]
            continue
        starts = {number: feed.checkpoint for number, feed in feeds.items()}
        batch = feeds[current].take(min(available, node.turn - taken) if node.width > 1 else available)
        starts[current] = batch.checkpoints, batch.offset
        yield batch.with_checkpoints(
            _round_robin_checkpoints(starts, begun, current, taken if node.width > 1 else None)
        )
        taken += batch.length


def _round_robin_checkpoints(starts: dict[int, Checkpoint], begun: int, current: int, taken: int | None) -> Checkpoints:
    def after(count: int) -> State:
        inputs: list[State | None] = [None] * begun
        for number, (checkpoints, offset) in starts.items():
            inputs[number] = checkpoints(offset + count * (number == current))
        return {"inputs": inputs, "current": current, "taken": 0 if taken is None else taken + count}

    return after


def interleave(node: Interleave, state: State, runner: Runner) -> Iterator[StreamBatch]:
    """Yields a batch of draws at a time. It ends with an input's last available row, since that input may end there."""

    def opened(number: int, position: State) -> Feed:
        return Feed(coalesced(runner.batches(node.parts[number], position), _MOST_ROWS_AHEAD), position)

    feeds = [opened(number, position) for number, position in enumerate(state["inputs"])]
    drawable = [number for number in range(len(feeds)) if node.weights is None or node.weights[number]]
    finished, drawn, lots = set(state["finished"]), state["drawn"], _Lots(node, runner.epoch)
    at_hand, spent = np.zeros(len(feeds), np.int64), set()
    while True:
        for number in drawable:
            if number in spent or feeds[number].available():
                continue
            finished.add(number)
            if node.stopping == "all_exhausted" and not finished.issuperset(drawable):
                feeds[number] = opened(number, initial_state(node.parts[number]))
            if not feeds[number].available():
                spent.add(number)
        if finished.issuperset(drawable) or (finished and node.stopping == "first_exhausted"):
            return
        at_hand[drawable] = [feeds[number].available() for number in drawable]
        draws = lots.starting_at(drawn)
        used = np.flatnonzero(at_hand[draws])
        if not len(used):
            drawn += len(draws)
            continue
        owners = _until_one_runs_out(draws[used], at_hand)
        before, counts = [feed.checkpoint for feed in feeds], np.bincount(owners).tolist()
        batches = {number: feeds[number].take(count) for number, count in enumerate(counts) if count}
        batch = joined(batches.values()).take(np.argsort(np.argsort(owners, kind="stable")))
        starts = {number: (batch.checkpoints, batch.offset) for number, batch in batches.items()}
        yield batch.with_checkpoints(
            _interleaving_checkpoints(before, starts, owners, drawn + used + 1, sorted(finished))
        )
        drawn += int(used[len(owners) - 1]) + 1


class _Lots:
    """The input that each draw picks. In the first epoch, the draws are those of `datasets` for the seed."""

    def __init__(self, node: Interleave, epoch: int) -> None:
        self._key = [node.seed, epoch, *node.salt, len(node.salt) + 1] if epoch or node.salt else node.seed
        self._count, self._first, self._draws = len(node.parts), 0, np.empty(0, np.int64)
        self._bounds = None if node.weights is None else np.cumsum(node.weights) / np.cumsum(node.weights)[-1]

    def starting_at(self, first: int) -> Integers:
        if first >= self._first + len(self._draws):
            if self._bounds is None:
                self._draws = np.arange(first, first + _DRAWS_AT_ONCE) % self._count
            else:
                uniform = np.random.Generator(np.random.PCG64(self._key).advance(first)).random(_DRAWS_AT_ONCE)
                self._draws = self._bounds.searchsorted(uniform, side="right")
            self._first = first
        return self._draws[first - self._first :]


def _until_one_runs_out(owners: Integers, at_hand: Integers) -> Integers:
    short = np.flatnonzero((np.bincount(owners, minlength=len(at_hand)) >= at_hand) & (at_hand > 0))
    ends = (np.flatnonzero(owners == number)[at_hand[number] - 1] + 1 for number in short.tolist())
    return owners[: min(ends, default=len(owners))]


def _interleaving_checkpoints(
    before: Sequence[Checkpoint], starts: dict[int, Checkpoint], owners: Integers, drawn: Integers, finished: list[int]
) -> Checkpoints:
    def after(count: int) -> State:
        inputs = []
        for number, taken in enumerate(np.bincount(owners[:count], minlength=len(before)).tolist()):
            checkpoints, offset = starts[number] if taken else before[number]
            inputs.append(checkpoints(offset + taken))
        return {"inputs": inputs, "drawn": int(drawn[count - 1]), "finished": finished}

    return after


def zip_streams(node: Zip, state: State, runner: Runner) -> Iterator[StreamBatch]:
    feeds = [
        Feed(runner.batches(part, position), position)
        for part, position in zip(node.parts, state["inputs"], strict=True)
    ]
    while any(counts := [feed.available() for feed in feeds]) and (node.padded or counts[0]):
        if not node.padded and not all(counts):
            name = node.parts[1].columns[0]
            raise SchemaError(f"The column {name!r} ended before the stream. Give a value for each row.")
        count = min(filter(None, counts))
        yield _side_by_side(
            [
                feed.take(count) if counts[n] else _padding(node, n, count, feed.checkpoint)
                for n, feed in enumerate(feeds)
            ]
        )


def _padding(node: Zip, number: int, count: int, checkpoint: Checkpoint) -> StreamBatch:
    features = Features({name: node.parts[number].features.get(name, NULL) for name in node.padded[number]})
    return StreamBatch.of_table(
        conform(make_table({}, count), features), features, lambda _: checkpoint[0](checkpoint[1])
    )


def _side_by_side(batches: list[StreamBatch]) -> StreamBatch:
    starts, length = [(batch.checkpoints, batch.offset) for batch in batches], batches[0].length

    def after(count: int) -> State:
        return {"inputs": [checkpoints(offset + count) for checkpoints, offset in starts]}

    if all(isinstance(batch.data, ArrowRows) for batch in batches):
        tables = [batch.table() for batch in batches]
        require_distinct([name for _, features in tables for name in features])
        columns = {name: column for table, _ in tables for name, column in columns_of(table).items()}
        features = Features(item for _, table_features in tables for item in table_features.items())
        return StreamBatch.of_table(make_table(columns, length), features, after)
    records = []
    for row, *others in zip(*(batch.records() for batch in batches), strict=True):
        for other in others:
            if not row.keys().isdisjoint(other):
                require_distinct([*row, *other])
            row = row | other
        records.append(row)
    return StreamBatch(records, 0, length, after)
