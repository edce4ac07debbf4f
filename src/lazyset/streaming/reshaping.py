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
from lazyset.streaming.batch import ArrowRows, Checkpoints, Runner, State, StreamBatch, infer_table
from lazyset.streaming.groups import Group, coalesced, every, multiples, united

_MOST_PACKED_ROWS = 256


def batch_rows(node: Batch, batches: Iterable[StreamBatch]) -> Iterator[StreamBatch]:
    """Yields a row of lists for each batch of rows. It needs no state: a batch ends where its last row does."""
    if node.by:
        yield from _batch_runs(node, batches)
        return
    assert node.size
    for batch in multiples(batches, node.size):
        if batch.length >= node.size or not node.drop_last:
            lengths = np.full(max(1, batch.length // node.size), min(node.size, batch.length))
            yield _listed(batch, lengths, every(batch, node.size))


def _batch_runs(node: Batch, batches: Iterable[StreamBatch]) -> Iterator[StreamBatch]:
    run, key = Group(), None
    for window in (window for batch in batches for window in batch.windows()):
        keys = _keys(window, node.by)
        starts = [index for index, pair in enumerate(pairwise([key, *keys])) if pair[0] != pair[1]]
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


def _keys(window: StreamBatch, names: Sequence[str]) -> list[tuple[object, ...]]:
    if isinstance(window.data, list):
        require_columns(names, window.records()[0])
        return [tuple(row.get(name) for name in names) for row in window.records()]
    table = window.table()[0]
    require_columns(names, table.column_names)
    return list(zip(*(table[name].to_pylist() for name in names), strict=True))


def _runs(batch: StreamBatch, lengths: Integers) -> StreamBatch:
    checkpoints, ends = batch.checkpoints, batch.offset + offsets_of(lengths)
    return _listed(batch, lengths, lambda count: checkpoints(int(ends[count])))


def _listed(batch: StreamBatch, lengths: Integers, checkpoints: Checkpoints) -> StreamBatch:
    if isinstance(batch.data, list):
        records = batch.records()
        return StreamBatch(
            [transpose(records[a:b]) for a, b in pairwise(offsets_of(lengths))], 0, len(lengths), checkpoints
        )
    return _lists(*batch.table(), lengths, checkpoints)


def _lists(items: pa.Table, features: Features, lengths: Integers, checkpoints: Checkpoints) -> StreamBatch:
    columns = {name: make_list(lengths, single_array(column), None) for name, column in columns_of(items).items()}
    listed = Features({name: List(feature) for name, feature in features.items()})
    return StreamBatch.of_table(make_table(columns, len(lengths)), listed, checkpoints)


def pack(node: Pack, state: State, runner: Runner) -> Iterator[StreamBatch]:
    """Yields rows of `node.length` items.

    Its state is its input's before the row that holds the next item, and how many of that row's items are used.
    """
    before, used, held, count = state["input"], state["offset"], [], 0
    for batch in coalesced(runner.batches(node.child, before), _MOST_PACKED_ROWS):
        lengths, items, features = _items(node, batch)
        if items.num_rows > used:
            held.append((slice_table(items, used, items.num_rows), features))
        # Where the first packed row begins among this batch's items. It is negative if some are held from earlier.
        origin, count, used = used - count, count + items.num_rows - used, 0
        if full_rows := count // node.length:
            items, features = united(held)
            checkpoints = _packing_checkpoints(batch, before, offsets_of(lengths), origin, node.length)
            yield _lists(
                items.slice(0, full_rows * node.length), features, np.full(full_rows, node.length), checkpoints
            )
            count %= node.length
            held = [(items.slice(full_rows * node.length), features)] if count else []
        before = batch.state_after(batch.length)


def _items(node: Pack, batch: StreamBatch) -> tuple[Integers, pa.Table, Features]:
    """Returns the length of each row's lists, and their items as the rows of a table."""
    if isinstance(batch.data, ArrowRows):
        require_columns(node.names, batch.data.features)
        table, features = batch.table()
    else:
        records = batch.records()
        require_columns(node.names, records[0])
        values = {name: [row.get(name) for row in records] for name in node.names}
        table, features = infer_table(values, batch.length, node.child.features)
    lengths, items, kinds = {}, {}, Features()
    for name in node.names:
        if isinstance(feature := features[name], List):
            (lengths[name], items[name]), kinds[name] = list_parts(single_array(table[name])), feature.feature
        elif feature == NULL:
            lengths[name], items[name], kinds[name] = np.zeros(batch.length, np.int64), pa.nulls(0), NULL
        else:
            raise SchemaError(f"pack joins lists, but column {name!r} holds {feature}. Tokenize it first.")
        if (uneven := np.flatnonzero(lengths[name] != lengths[node.names[0]])).size:
            sizes = {column: int(each[uneven[0]]) for column, each in lengths.items()}
            raise SchemaError(f"Columns that are packed together need lists of one length, but a row has {sizes}.")
    return lengths[node.names[0]], make_table(items, 0), kinds


def _packing_checkpoints(batch: StreamBatch, before: State, starts: Integers, origin: int, length: int) -> Checkpoints:
    checkpoints, offset = batch.checkpoints, batch.offset

    def after(count: int) -> State:
        item = origin + count * length
        row = int(starts.searchsorted(item, side="right")) - 1
        return {"input": checkpoints(offset + row) if row else before, "offset": item - int(starts[row])}

    return after
