"""Reading a source's shards in turn."""

from collections.abc import Iterator

from lazyset.execution.streams.chunk import Chunk, Marks, State
from lazyset.features import Features
from lazyset.features.arrays import make_table
from lazyset.plan.nodes import Scan
from lazyset.plan.source import START, Cursor, Piece


def cursor_state(shard: int, cursor: Cursor) -> State:
    return {"shard_idx": shard, "shard_example_idx": cursor.row, "bookmark": list(cursor.bookmark)}


def scan(node: Scan, state: State) -> Iterator[Chunk]:
    cursor, columns = Cursor(state["shard_example_idx"], tuple(state["bookmark"])), list(node.names.values())
    for shard in range(state["shard_idx"], node.source.num_shards):
        for piece in node.source.scan(shard, columns, cursor):
            yield renamed_chunk(node, piece, _marks(shard, piece.cursor.bookmark), piece.cursor.row)
        cursor = START


def state_at_row(node: Scan, row: int) -> State | None:
    """The state after `row` rows, if the source's footers tell."""
    if (shards := node.source.segments) is None:
        return None
    for shard, segments in enumerate(shards):
        if row < (length := sum(segment.num_rows for segment in segments)):
            return cursor_state(shard, Cursor(row))
        row -= length
    return cursor_state(len(shards), START)


def renamed_chunk(node: Scan, piece: Piece, marks: Marks, offset: int) -> Chunk:
    table, features = piece.table, piece.features
    if list(node.names) != table.column_names:
        table = make_table({new: table[old] for new, old in node.names.items()}, table.num_rows)
        features = Features({new: features[old] for new, old in node.names.items()})
    return Chunk.of_table(table, features, marks, offset)


def _marks(shard: int, bookmark: tuple[int, ...]) -> Marks:
    return lambda row: cursor_state(shard, Cursor(row, bookmark))
