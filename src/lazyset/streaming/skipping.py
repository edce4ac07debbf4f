"""A scan beneath a filter. The engine looks at the filter's columns first, and rows that fail are not read."""

from collections import deque
from collections.abc import Generator, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise, takewhile

import numpy as np
import pyarrow as pa

from lazyset.config import BATCH_BYTES, settings
from lazyset.engines.inputs import BatchInput, parquet_input
from lazyset.errors import LazysetError
from lazyset.features.arrays import Integers, make_table, slice_table
from lazyset.features.cast import conform
from lazyset.features.schema import pick
from lazyset.physical.fusion import FusedSteps
from lazyset.plan.nodes import Filter, Scan, WithColumns
from lazyset.plan.source import Cursor, SourceBatch
from lazyset.streaming.batch import Chunk, State
from lazyset.streaming.partitions import Part, Parts
from lazyset.streaming.scan import scan as scan_shards

_LEAST_ROWS = 4096
"""Fewer are not worth a read of their own."""
_LEAST_SAVING = 2
"""The filter's columns are decoded twice, so they may be at most this part of the bytes."""


def leading_filters(fused: FusedSteps) -> FusedSteps | None:
    """Returns the filters that the steps begin with, if they stand on a scan of local files."""
    scan = fused.input
    if not (settings.optimize and isinstance(scan, Scan) and scan.source.medium == "disk"):
        return None
    steps = tuple(takewhile(lambda step: step.is_repeatable and not isinstance(step, WithColumns), fused.steps))
    return FusedSteps(fused.engine, steps) if any(isinstance(step, Filter) for step in steps) else None


def scan_where(filters: FusedSteps, state: State) -> Iterator[Chunk]:
    """Returns the scan's rows, less some that the filters would drop. Each has its state in a plain scan."""
    scan = filters.input
    assert isinstance(scan, Scan)
    return scan_shards(scan, state, partial(_batches_that_may_pass, filters, scan))


def _batches_that_may_pass(
    filters: FusedSteps, scan: Scan, shard: int, columns: Sequence[str], cursor: Cursor
) -> Iterator[SourceBatch]:
    source = Parts.of(scan.source)
    part, reads = source.parts[shard], {name: scan.names[name] for name in filters.reads}
    sizes = source.whole.column_widths(part.shard)
    looked_at, scanned = (sum(sizes.get(name, 0) for name in set(names)) for names in (reads.values(), columns))
    if not (0 < looked_at * _LEAST_SAVING <= scanned and (rows := source.rows_of(part))):
        yield from scan.source.scan(shard, columns, cursor)
        return
    bounds = _stretches(source.row_group_bounds(part.shard, rows), cursor.row)
    at_once = max(1, int(BATCH_BYTES / looked_at / max(np.diff(bounds), default=1)))
    for first in range(0, len(bounds) - 1, at_once):
        some = bounds[first : first + at_once + 1]
        span = source.holding([Part(part.shard, rows[some[0] : some[-1]])])
        passing = some[0] + _passing_rows(filters, replace(scan, source=span, names=reads))
        for start, stop in pairwise(passing.searchsorted(some)):
            if start < stop:
                yield from _until(scan.source.scan(shard, columns, Cursor(int(passing[start]))), int(passing[stop - 1]))
    deque(scan.source.scan(shard, columns, Cursor(len(rows))), 0)  # A scan checks its file when it ends.


def _stretches(row_group_bounds: Sequence[int], start: int) -> list[int]:
    """Returns the bounds of the runs of whole row groups from this row on."""
    bounds = [start]
    for stop in row_group_bounds:
        if stop >= bounds[-1] + _LEAST_ROWS or bounds[-1] < stop == row_group_bounds[-1]:
            bounds.append(stop)
    return bounds


def _passing_rows(filters: FusedSteps, scan: Scan) -> Integers:
    """Returns the rows that pass, or all if any fails. The filter then raises that in its turn, after earlier rows."""

    def read(columns: Sequence[str]) -> Generator[pa.Table, None, None]:
        for batch in scan.source.scan(0, list({scan.names[name] for name in columns})):
            table = make_table({name: batch.table[scan.names[name]] for name in columns}, batch.table.num_rows)
            yield conform(table, pick(scan.features, columns))

    try:
        files = None if filters.engine == "pyarrow" else parquet_input(scan)
        rows = filters.collect(files or BatchInput(scan.features, scan.num_rows, 1, read)).rows
    except LazysetError:
        rows = None
    return np.arange(scan.num_rows or 0) if rows is None else rows


def _until(batches: Iterator[SourceBatch], last_row: int) -> Iterator[SourceBatch]:
    for batch in batches:
        count = last_row + 1 - batch.cursor.row
        yield batch._replace(table=slice_table(batch.table, 0, count))
        if count <= batch.table.num_rows:
            return
