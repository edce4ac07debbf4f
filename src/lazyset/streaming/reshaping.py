"""`batch`, which makes lists of rows, and `pack`, which cuts lists anew."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise

import numpy as np
import pyarrow as pa

from lazyset.errors import SchemaError, require_columns
from lazyset.features import Features, List
from lazyset.features.arrays import (
    Integers,
    columns_of,
    list_parts,
    make_list,
    make_table,
    offsets_of,
    single_array,
    slice_table,
)
from lazyset.features.records import transpose
from lazyset.features.types import NULL
from lazyset.plan.nodes import Batch, Pack
from lazyset.streaming.batch import ArrowRows, Chunk, Marks, Runner, State, infer_table
from lazyset.streaming.groups import Group, coalesced, every, multiples, united

_MOST_PACKED_ROWS = 256


def batch(node: Batch, chunks: Iterable[Chunk]) -> Iterator[Chunk]:
    """It needs no state: a batch ends where its last row does."""
    if node.by:
        yield from _batch_runs(node, chunks)
        return
    assert node.size
    for chunk in multiples(chunks, node.size):
        if chunk.length >= node.size or not node.drop_last:
            lengths = np.full(max(1, chunk.length // node.size), min(node.size, chunk.length))
            yield _listed(chunk, lengths, every(chunk, node.size))


def _batch_runs(node: Batch, chunks: Iterable[Chunk]) -> Iterator[Chunk]:
    run, key = Group(), None
    for window in (window for chunk in chunks for window in chunk.windows()):
        keys = _keys(window, node.by)
        starts = [place for place, pair in enumerate(pairwise([key, *keys])) if pair[0] != pair[1]]
        key = keys[-1]
        if not starts or starts[0]:
            run.add(window.slice(0, starts[0] if starts else window.length))
        if not starts:
            continue
        if run.length:
            yield _runs(run.joined(), np.array([run.length]))
        if len(starts) > 1:
            yield _runs(window.slice(starts[0], starts[-1]), np.diff(starts))
        run = Group()
        run.add(window.slice(starts[-1], window.length))
    if run.length and not node.drop_last:
        yield _runs(run.joined(), np.array([run.length]))


def _keys(window: Chunk, names: Sequence[str]) -> list[tuple[object, ...]]:
    if isinstance(window.data, list):
        require_columns(names, window.records()[0])
        return [tuple(row.get(name) for name in names) for row in window.records()]
    table = window.table()[0]
    require_columns(names, table.column_names)
    return list(zip(*(table[name].to_pylist() for name in names), strict=True))


def _runs(chunk: Chunk, lengths: Integers) -> Chunk:
    marks, ends = chunk.marks, chunk.offset + offsets_of(lengths)
    return _listed(chunk, lengths, lambda count: marks(int(ends[count])))


def _listed(chunk: Chunk, lengths: Integers, marks: Marks) -> Chunk:
    if isinstance(chunk.data, list):
        records = chunk.records()
        return Chunk([transpose(records[a:b]) for a, b in pairwise(offsets_of(lengths))], 0, len(lengths), marks)
    return _lists(*chunk.table(), lengths, marks)


def _lists(items: pa.Table, features: Features, lengths: Integers, marks: Marks) -> Chunk:
    columns = {name: make_list(lengths, single_array(column), None) for name, column in columns_of(items).items()}
    listed = Features({name: List(feature) for name, feature in features.items()})
    return Chunk.of_table(make_table(columns, len(lengths)), listed, marks)


def pack(node: Pack, state: State, runner: Runner) -> Iterator[Chunk]:
    """Its state is its input's before the row that holds the next item, and how many of that row's are used."""
    before, used, held, count = state["input"], state["offset"], [], 0
    for chunk in coalesced(runner.chunks(node.child, before), _MOST_PACKED_ROWS):
        lengths, items, features = _items(node, chunk)
        if items.num_rows > used:
            held.append((slice_table(items, used, items.num_rows), features))
        # Where the first block begins among this chunk's items. It is negative if some are held from earlier.
        origin, count, used = used - count, count + items.num_rows - used, 0
        if blocks := count // node.length:
            items, features = united(held)
            marks = _packing_marks(chunk, before, offsets_of(lengths), origin, node.length)
            yield _lists(items.slice(0, blocks * node.length), features, np.full(blocks, node.length), marks)
            count %= node.length
            held = [(items.slice(blocks * node.length), features)] if count else []
        before = chunk.state_after(chunk.length)


def _items(node: Pack, chunk: Chunk) -> tuple[Integers, pa.Table, Features]:
    """The length of each row's lists, and their items as the rows of a table."""
    if isinstance(chunk.data, ArrowRows):
        require_columns(node.names, chunk.data.features)
        table, features = chunk.table()
    else:
        records = chunk.records()
        require_columns(node.names, records[0])
        values = {name: [row.get(name) for row in records] for name in node.names}
        table, features = infer_table(values, chunk.length, node.child.features)
    lengths, items, kinds = {}, {}, Features()
    for name in node.names:
        if isinstance(feature := features[name], List):
            (lengths[name], items[name]), kinds[name] = list_parts(single_array(table[name])), feature.feature
        elif feature == NULL:
            lengths[name], items[name], kinds[name] = np.zeros(chunk.length, np.int64), pa.nulls(0), NULL
        else:
            raise SchemaError(f"pack joins lists, but column {name!r} holds {feature}. Tokenize it first.")
        if (uneven := np.flatnonzero(lengths[name] != lengths[node.names[0]])).size:
            sizes = {own: int(each[uneven[0]]) for own, each in lengths.items()}
            raise SchemaError(f"Columns that are packed together need lists of one length, but a row has {sizes}.")
    return lengths[node.names[0]], make_table(items, 0), kinds


def _packing_marks(chunk: Chunk, before: State, starts: Integers, origin: int, length: int) -> Marks:
    marks, offset = chunk.marks, chunk.offset

    def after(count: int) -> State:
        item = origin + count * length
        row = int(starts.searchsorted(item, side="right")) - 1
        return {"input": marks(offset + row) if row else before, "offset": item - int(starts[row])}

    return after
