"""Filters pushed into a stream's Parquet files. The engine finds the rows that pass, and only those are then read."""

from collections import deque
from collections.abc import Generator, Iterator, Sequence
from dataclasses import replace
from itertools import groupby, takewhile
from typing import NamedTuple

import pyarrow as pa

from lazyset.config import BATCH_BYTES, settings
from lazyset.engines.inputs import BatchInput, parquet_input
from lazyset.errors import LazysetError
from lazyset.features.arrays import Integers
from lazyset.features.cast import conform
from lazyset.features.schema import pick
from lazyset.physical.fusion import FusedSteps
from lazyset.plan.nodes import Filter, Scan, WithColumns
from lazyset.plan.source import Cursor
from lazyset.streaming.batch import State, StreamBatch
from lazyset.streaming.expressions import assembled, evaluate
from lazyset.streaming.partitions import Partition, Partitions
from lazyset.streaming.scan import scan_shard

_LEAST_ROWS = 4096
"""Fewer rows are not worth a read of their own."""
_LEAST_SAVING = 2
"""The filters' columns are decoded twice, so they may be at most this part of the bytes."""
_FIRST_QUERY_ROWS, _GROWTH = 1 << 16, 16


class _Stretch(NamedTuple):
    """Consecutive row groups of one shard."""

    shard: int
    rows: range
    ends_shard: bool


def pushed_filters(fused: FusedSteps) -> FusedSteps | None:
    """Returns the filters that the steps begin with, if they read few of the bytes of a scan of local Parquet."""
    scan = fused.input
    if not (settings.optimize and isinstance(scan, Scan) and scan.source.medium == "disk" and scan.source.num_shards):
        return None
    steps = list(takewhile(lambda step: step.is_repeatable and not isinstance(step, WithColumns), fused.steps))
    while steps and not isinstance(steps[-1], Filter):
        steps.pop()
    if not steps:
        return None
    filters = FusedSteps(fused.engine, tuple(steps))
    return filters if 0 < _width(scan, filters.reads) * _LEAST_SAVING <= _width(scan, scan.columns) else None


def filtered_scan(filters: FusedSteps, state: State) -> Iterator[StreamBatch]:
    """Yields the rows that pass. Each has the state that it would have in a plain scan."""
    scan = filters.input
    assert isinstance(scan, Scan)
    most_rows = int(BATCH_BYTES / _width(scan, filters.reads))
    for stretches in _growing_runs(_stretches(Partitions.of(scan.source), state), most_rows):
        passing, before = _passing_rows(filters, scan, stretches), 0
        for shard, rows, ends_shard in stretches:
            if passing is None:  # The error is then raised in its turn, after the rows before it.
                yield from evaluate(filters, _read(scan, shard, rows))
            else:
                start, stop = passing.searchsorted([before, before := before + len(rows)])
                kept = passing[start:stop] + (rows.stop - before)
                yield from (assembled(filters, batch, {}) for batch in _read_only(scan, shard, kept))
            if ends_shard:  # A scan checks its file when it ends.
                deque(scan_shard(scan, shard, Cursor(rows.stop)), 0)


def _width(scan: Scan, columns: Sequence[str]) -> float:
    """Returns about how many bytes these columns have in a row, or 0 if the files cannot read them alone."""
    source = Partitions.of(scan.source)
    widths = source.whole.column_widths(source.partitions[0].shard)
    return sum(widths.get(name, 0) for name in {scan.names[column] for column in columns})


def _stretches(source: Partitions, state: State) -> Iterator[_Stretch]:
    start = state["shard_example_idx"]
    for shard in range(state["shard_idx"], source.num_shards):
        partition = source.partitions[shard]
        rows = source.rows_of(partition) or range(0)
        for stop in source.row_group_bounds(partition.shard, rows):
            if start + _LEAST_ROWS <= stop < len(rows):
                yield _Stretch(shard, range(start, start := stop), False)
        yield _Stretch(shard, range(start, len(rows)), True)
        start = 0


def _growing_runs(stretches: Iterator[_Stretch], most_rows: int) -> Iterator[list[_Stretch]]:
    """Yields the stretches for one query at a time: few at first, so that the first rows come soon."""
    run: list[_Stretch] = []
    count, wanted = 0, min(_FIRST_QUERY_ROWS, most_rows)
    try:
        for stretch in stretches:
            run.append(stretch)
            if (count := count + max(len(stretch.rows), _LEAST_ROWS)) >= wanted:
                full, run, count, wanted = run, [], 0, min(wanted * _GROWTH, most_rows)
                yield full
    except LazysetError:  # The rows before a broken file are still delivered.
        yield run
        raise
    yield run


def _passing_rows(filters: FusedSteps, scan: Scan, stretches: Sequence[_Stretch]) -> Integers | None:
    """Returns the rows that pass, counted through all the stretches, or None if the query failed or has no rows."""
    source, partitions = Partitions.of(scan.source), []
    for shard, group in groupby(stretches, lambda stretch: stretch.shard):
        partition, spans = source.partitions[shard], [stretch.rows for stretch in group]
        if rows := (source.rows_of(partition) or range(0))[spans[0].start : spans[-1].stop]:
            partitions.append(Partition(partition.shard, rows))
    narrow = replace(scan, source=source.holding(partitions), names={name: scan.names[name] for name in filters.reads})

    def read(columns: Sequence[str]) -> Generator[pa.Table, None, None]:
        for shard in range(len(partitions)):
            for batch in scan_shard(narrow, shard, Cursor()):
                yield conform(batch.table()[0], pick(narrow.features, columns))

    try:
        files = None if filters.engine == "pyarrow" else parquet_input(narrow)
        return (
            filters.collect(files or BatchInput(narrow.features, narrow.num_rows, 1, read)).rows if partitions else None
        )
    except LazysetError:
        return None


def _read(scan: Scan, shard: int, rows: range) -> Iterator[StreamBatch]:
    for batch in scan_shard(scan, shard, Cursor(rows.start)) if rows else ():
        yield batch.slice(0, rows.stop - batch.offset)
        if batch.offset + batch.length >= rows.stop:
            return


def _read_only(scan: Scan, shard: int, rows: Integers) -> Iterator[StreamBatch]:
    for batch in _read(scan, shard, range(int(rows[0]), int(rows[-1]) + 1)) if len(rows) else ():
        start, stop = rows.searchsorted([batch.offset, batch.offset + batch.length])
        if start < stop:
            yield batch if stop - start == batch.length else batch.take(rows[start:stop] - batch.offset)
