"""Reading the shards of a source, or of a generator, in turn."""

from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

from lazyset.errors import StateError
from lazyset.features import Features
from lazyset.features.arrays import make_table
from lazyset.plan.nodes import Generate, Scan
from lazyset.plan.source import START, Cursor
from lazyset.plan.steps import Call
from lazyset.streaming.batch import Checkpoints, State, StreamBatch
from lazyset.streaming.loader_workers import current_worker, undivided


def cursor_state(shard: int, cursor: Cursor) -> State:
    return {"shard_idx": shard, "shard_example_idx": cursor.row, "bookmark": list(cursor.bookmark)}


def scan(node: Scan, state: State) -> Iterator[StreamBatch]:
    """Yields the rows that follow the state."""
    cursor = Cursor(state["shard_example_idx"], tuple(state["bookmark"]))
    for shard in range(state["shard_idx"], node.source.num_shards):
        yield from scan_shard(node, shard, cursor)
        cursor = START


def scan_shard(node: Scan, shard: int, start: Cursor) -> Iterator[StreamBatch]:
    """Yields one shard's rows from the cursor on. The offset of each batch is its first row's number in the shard."""
    for table, features, cursor, _ in node.source.scan(shard, list(node.names.values()), start):
        if list(node.names) != table.column_names:
            table = make_table({new: table[old] for new, old in node.names.items()}, table.num_rows)
            features = Features({new: features[old] for new, old in node.names.items()})
        yield StreamBatch.of_table(table, features, _checkpoints(shard, cursor.bookmark), cursor.row)


def generate(node: Generate, state: State) -> Iterator[StreamBatch]:
    """Yields the rows that follow the state. A generator cannot seek, so resuming runs its current shard again."""
    call, done = node.call, state["shard_example_idx"]
    for shard in range(state["shard_idx"], len(node.shards)):
        rows, checkpoints = _generated(call, node.shards[shard]), _checkpoints(shard, ())
        if (replayed := sum(1 for _ in islice(rows, done))) < done:
            raise StateError(
                f"The state is at row {done} of shard {shard}, but {call.name} now ends it after {replayed}. "
                "To resume, a generator must yield the same rows every time."
            )
        for number, row in enumerate(rows, done):
            if type(row) is not dict and not isinstance(row, Mapping):
                raise TypeError(f"{call.name} yielded {type(row).__name__!r} as row {number}. Yield a dict for each.")
            yield StreamBatch([dict(row)], 0, 1, checkpoints, number)
        done = 0


def state_at_row(node: Scan, row: int) -> State | None:
    """Returns the state after `row` rows, or None unless the source's footers tell."""
    for shard in range(node.source.num_shards):
        if (length := node.source.shard_rows(shard)) is None:
            return None
        if row < length:
            return cursor_state(shard, Cursor(row))
        row -= length
    return cursor_state(node.source.num_shards, START)


def _generated(call: Call, shard: int) -> Iterator[Any]:
    kwargs = {
        name: value[shard : shard + 1] if isinstance(value, list) else value for name, value in call.kwargs.items()
    }
    if current_worker() is None:
        yield from call.function(**kwargs)
        return
    rows, end = undivided(lambda: iter(call.function(**kwargs))), object()
    while (row := undivided(next, rows, end)) is not end:
        yield row


def _checkpoints(shard: int, bookmark: tuple[int, ...]) -> Checkpoints:
    return lambda row: cursor_state(shard, Cursor(row, bookmark))
