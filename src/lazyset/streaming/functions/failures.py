"""Settling the fate of the rows on which a stream's function failed: they are noted, and then skipped or made null."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby

from lazyset.features import Features
from lazyset.features.arrays import columns_of
from lazyset.features.lazy_row import LazyRow, Undecoded, stored_items
from lazyset.features.records import transpose
from lazyset.io.in_memory import columns_plan
from lazyset.plan.node import Node
from lazyset.streaming.batch import FailedRow, Record, StreamBatch, infer_table
from lazyset.streaming.functions.calling import Function
from lazyset.udf.tally import Tally


def noted(batches: Iterable[StreamBatch], tally: Tally, failures: list[FailedRow]) -> Iterator[StreamBatch]:
    """Yields the rows, each failed one in a batch of its own once it has been counted and added to `failures`."""
    for batch in separated(batches):
        if (row := failed_row(batch)) is not None:
            tally.first_error, row.raised = tally.first_error or row.raised, None  # An error's frames hold rows.
            tally.add_failure(row.number, row.error)
            failures.append(row)
            tally.check()
        yield batch


def separated(batches: Iterable[StreamBatch]) -> Iterator[StreamBatch]:
    """Yields the rows, with each failed one in a batch of its own."""
    for batch in batches:
        if batch.length == 1 or not isinstance(batch.data, list):
            yield batch
            continue
        start = 0
        for has_failed, rows in groupby(batch.records(), lambda row: type(row) is FailedRow):
            stop = start + len(list(rows))
            size = 1 if has_failed else stop - start
            yield from (batch.slice(first, first + size) for first in range(start, stop, size))
            start = stop


def skipped(batches: Iterable[StreamBatch]) -> Iterator[StreamBatch]:
    return (batch for batch in batches if failed_row(batch) is None)


def nulled(
    batches: Iterable[StreamBatch], function: Function, from_the_start: Callable[[], Iterable[StreamBatch]]
) -> Iterator[StreamBatch]:
    """Yields the rows, with null in the function's columns where it failed. The first row that it gives names those.

    A pass that was resumed may have only failures left. It then takes that row from the results `from_the_start`.
    """
    names: list[str] | None = None
    waiting: list[StreamBatch] = []

    def released(columns: Sequence[str] | None) -> Iterator[StreamBatch]:
        for each in waiting:
            row = _null_row(each.records()[0], columns, function)
            yield StreamBatch([row], 0, 1, each.checkpoints, each.offset)
        waiting.clear()

    for batch in batches:
        if has_failed := failed_row(batch) is not None:
            waiting.append(batch)
        elif names is None:
            names = _columns_of(batch)
        if names is not None and waiting:
            yield from released(names)
        if not has_failed:
            yield batch
    if waiting:
        yield from released(next(map(_columns_of, skipped(separated(from_the_start()))), None))


def failed_row(batch: StreamBatch) -> FailedRow | None:
    """Returns the first row of a batch, if that has failed."""
    row = batch.data[batch.start] if isinstance(batch.data, list) else None
    return row if type(row) is FailedRow else None


def plan_of_rows(rows: Sequence[FailedRow], hints: Features) -> Node:
    """Returns the failed rows as a dataset's plan. Media stay as they were stored, since they may not decode."""
    columns = transpose(list(map(dict, rows))) if rows else {name: [] for name in hints}
    table, features = infer_table(columns, len(rows), hints)
    return columns_plan(columns_of(table), features, use_json=True)


def _columns_of(batch: StreamBatch) -> list[str]:
    return list(batch.data[batch.start] if isinstance(batch.data, list) else batch.data.features)


def _null_row(row: Record, names: Sequence[str] | None, function: Function) -> Record:
    stored = dict(stored_items(row))
    names = [name for name in stored if name not in function.remove] if names is None else names
    values = {name: None if name in function.written else stored.get(name) for name in names}
    return LazyRow(values) if Undecoded in map(type, values.values()) else values
