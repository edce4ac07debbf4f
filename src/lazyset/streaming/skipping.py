"""A scan beneath a filter, which decodes only the filter's own columns in the row groups where no row passes."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import accumulate

import pyarrow as pa

from lazyset.engines import engine_for
from lazyset.errors import LazysetError
from lazyset.features.arrays import make_table
from lazyset.features.cast import conform
from lazyset.features.types import storage_type
from lazyset.plan.nodes import Filter, Scan
from lazyset.plan.source import Cursor, RowGroup, SourceBatch
from lazyset.streaming.batch import Chunk, State
from lazyset.streaming.scan import scan as scan_shards

_LEAST_ROWS = 4096
"""Fewer are not worth a look of their own."""


def pays_to_look_ahead(node: Filter) -> bool:
    """Tells whether the filter stands on local files, and reads only numbers, which cost little to read twice."""
    scan, predicate = node.child, node.predicate
    if not isinstance(scan, Scan) or scan.source.medium != "disk" or scan.source.mapped or not predicate.repeatable:
        return False
    is_cheap = all(pa.types.is_primitive(storage_type(feature)) for feature in predicate.inputs.values())
    return is_cheap and 0 < len(predicate.reads) < len(scan.names)


def scan_where(node: Filter, state: State) -> Iterator[Chunk]:
    """Returns the scan's rows, less some that the filter would drop. Each has the state that it has in a plain scan."""
    assert isinstance(node.child, Scan)
    return scan_shards(node.child, state, partial(_pieces_that_may_pass, node, node.child))


def _pieces_that_may_pass(
    node: Filter, scan: Scan, shard: int, columns: Sequence[str], cursor: Cursor
) -> Iterator[SourceBatch]:
    """Yields a shard's pieces from the cursor on, without the stretches in which no row passes."""
    source = scan.source
    if not (length := source.shard_rows(shard)):
        yield from source.scan(shard, columns, cursor)
        return
    pieces, row = None, cursor.row
    for stop in _stops(source.shard_row_groups(shard) or (), length):
        if row < stop and not _may_pass(node, scan, shard, range(row, stop)):
            pieces, row = None, stop
        elif row < stop:
            pieces = pieces or source.scan(shard, columns, cursor if row == cursor.row else Cursor(row))
            for piece in pieces:
                yield piece
                if (row := piece.cursor.row + piece.table.num_rows) >= stop:
                    break
    yield from pieces or ()  # Only so that it checks its file, as it does at its end.


def _stops(row_groups: Sequence[RowGroup], length: int) -> list[int]:
    """Returns where each stretch of whole row_groups ends."""
    stops = [0]
    for stop in accumulate(group.num_rows for group in row_groups):
        if stops[-1] + _LEAST_ROWS <= stop < length:
            stops.append(stop)
    return [*stops[1:], length]


def _may_pass(node: Filter, scan: Scan, shard: int, rows: range) -> bool:
    """Tells whether any of these rows passes the filter, or fails in it."""
    predicate, source = node.predicate, scan.source
    try:
        for piece in source.scan(shard, list({scan.names[name] for name in predicate.reads}), Cursor(rows.start)):
            table = make_table({name: piece.table[scan.names[name]] for name in predicate.reads}, piece.table.num_rows)
            if len(engine_for(predicate.engine).matching_rows(conform(table, predicate.inputs), predicate)):
                return True
            if piece.cursor.row + table.num_rows >= rows.stop:
                break
    except LazysetError:  # The filter raises it in its turn, after the rows before it.
        return True
    return False
