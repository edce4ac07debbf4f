"""`map` and `filter` with a Python function. It runs when its row is wanted, and what it returns is left as it is."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from lazyset.config import settings
from lazyset.features.arrays import columns_of
from lazyset.features.infer import as_column
from lazyset.features.records import transpose
from lazyset.features.to_python import to_python
from lazyset.plan.nodes import PythonFilter, PythonMap
from lazyset.plan.steps import Call
from lazyset.streaming.batch import ArrowRows, Record, Runner, State, StreamBatch, counted, infer_table
from lazyset.streaming.columns import declare
from lazyset.streaming.groups import coalesced, grouped, regrouped
from lazyset.udf import rules
from lazyset.udf.calling import bound, call_each, is_async, note_place
from lazyset.udf.filtering import batch_mask, verdict
from lazyset.udf.inputs import Inputs


def map_rows(node: PythonMap, state: State, runner: Runner) -> Iterator[StreamBatch]:
    call = node.call
    if call.batched:
        groups = grouped(runner.batches(node.child, state["input"]), call.batch_size)
        if call.drop_last_batch and call.batch_size:
            groups = (group for group in groups if group.length == call.batch_size)
        batches = regrouped(groups, state, partial(_map_batch, node))
    else:
        batches = _map_each(node, _numbered_windows(node, state, runner))
    return batches if node.outputs.features is None else declare(node.outputs.features, batches)


def filter_rows(node: PythonFilter, state: State, runner: Runner) -> Iterator[StreamBatch]:
    call = node.call
    if call.batched:
        groups = grouped(runner.batches(node.child, state["input"]), call.batch_size)
        yield from regrouped(groups, state, partial(_filter_batch, call))
        return
    passes = verdict if call.presenter.tabular else bool
    for window, first in _numbered_windows(node, state, runner):
        if isinstance(window.data, ArrowRows) and window.length > 1:
            table, features = window.table()
            arguments = Inputs(call, features, table.column, range(first, first + window.length)).arguments()
        else:
            arguments = _arguments(call, _given_rows(call, window))
        for index, result in enumerate(_results(call, arguments, range(first, first + window.length))):
            if passes(result):
                yield window.slice(index, index + 1)


def _numbered_windows(
    node: PythonMap | PythonFilter, state: State, runner: Runner
) -> Iterator[tuple[StreamBatch, int]]:
    """Yields each window with its first row's number. The state counts rows only for a function that takes indices."""
    call = node.call
    seen = state["seen"] if call.with_indices else 0
    batches = runner.batches(node.child, state["input"] if call.with_indices else state)
    for batch in coalesced(batches, settings.concurrency) if is_async(call.function) else batches:
        for window in batch.windows():
            yield window.with_checkpoints(counted(window, "seen", seen)) if call.with_indices else window, seen
            seen += window.length


def _results(call: Call, arguments: Sequence[Iterable[Any]], rows: range) -> Iterator[Any]:
    """Returns the results lazily, so that a function never runs ahead of its reader. Async calls overlap instead."""
    if len(rows) == 1 or is_async(call.function):
        return iter(call_each(call, arguments, rows))
    return _one_by_one(call, arguments, rows)


def _one_by_one(call: Call, arguments: Sequence[Iterable[Any]], rows: range) -> Iterator[Any]:
    function = bound(call)
    for row, values in zip(rows, zip(*arguments, *[rows] * call.with_indices, strict=True), strict=True):
        try:
            result = function(*values)
        except Exception as error:
            note_place(error, call, row)
            raise
        yield result


def _given_rows(call: Call, batch: StreamBatch) -> list[Any]:
    presenter = call.presenter
    if presenter.name is None:
        return [record.copy() for record in batch.records()]
    if isinstance(batch.data, ArrowRows):
        return batch.data.converted(batch.start, batch.length, presenter.rows)
    if presenter.tabular:
        return presenter.rows(*batch.table())
    return [presenter.loose_value(record) for record in batch.records()]


def _given_batch(call: Call, group: StreamBatch) -> Any:
    if isinstance(group.data, ArrowRows) or call.presenter.tabular:
        return call.presenter.batch(*group.table())
    return {name: call.presenter.loose_column(values) for name, values in transpose(group.records()).items()}


def _arguments(call: Call, given: list[Any]) -> list[Iterable[Any]]:
    if call.input_columns is None:
        return [given]
    return [[item[name] for item in given] for name in call.input_columns]


class _Given(dict[str, Any]):
    """A row or a batch that can be told from other dicts, as its copies can. `remove_columns` applies to those."""

    __slots__ = ()

    def copy(self) -> "_Given":
        return _Given(self)

    def __or__(self, other: Any) -> Any:
        return _Given(dict.__or__(self, other))


def _editable_copy(row: Record, remove: Sequence[str]) -> Record:
    return _Given(row) if remove and type(row) is dict else row.copy()


def _merged(node: PythonMap, before: Record, given: Any, result: Any, keeps_edits: bool) -> Record:
    # A stream cannot know that its function will never return anything, so None counts as no new column.
    result = {} if result is None else result
    is_row = keeps_edits and type(result) is type(given) and type(given) is not dict
    row = rules.merged(before, given if keeps_edits else before, result, is_row, node.outputs.remove)
    return dict(row) if type(row) is _Given else row


def _map_each(node: PythonMap, windows: Iterable[tuple[StreamBatch, int]]) -> Iterator[StreamBatch]:
    call, remove = node.call, node.outputs.remove
    keeps_edits, merges_dicts = rules.keeps_edits(call), not rules.replaces_with_dicts(call)
    for window, first in windows:
        records, rows = window.records(), range(first, first + window.length)
        given = [_editable_copy(record, remove) for record in records] if keeps_edits else _given_rows(call, window)
        for index, result in enumerate(_results(call, _arguments(call, given), rows)):
            if (merges_dicts and type(result) is dict) or (
                whole := rules.replacement(call, result, rows[index])
            ) is None:
                row = _merged(node, records[index], given[index], result, keeps_edits)
            elif whole is result:
                row = dict(whole)
            else:
                yield StreamBatch.of_table(
                    *infer_table(whole, 1, node.child.features), window.checkpoints, window.offset + index
                )
                continue
            yield StreamBatch([row], 0, 1, window.checkpoints, window.offset + index)


def _map_batch(node: PythonMap, group: StreamBatch, first: int) -> StreamBatch | None:
    call, rows, keeps_edits = node.call, range(first, first + group.length), rules.keeps_edits(node.call)
    batch = _given_batch(call, group)
    given = _editable_copy(batch, node.outputs.remove) if keeps_edits else batch
    [result] = call_each(call, _arguments(call, [given]), [rows])
    if (whole := rules.replacement(call, result, rows)) is not None:
        columns = {name: as_column(name, values) for name, values in whole.items()}
        length = rules.common_length(call, {name: len(column) for name, column in columns.items()}, [], rows)
        return StreamBatch.of_table(*infer_table(columns, length, node.child.features), group.checkpoints)
    before = batch if keeps_edits else _python_columns(group)
    columns = {
        name: _one_per_row(name, column) for name, column in _merged(node, before, given, result, keeps_edits).items()
    }
    lengths = {
        name: len(column) for name, column in columns.items() if name in (result or ()) or len(column) != len(rows)
    }
    length = rules.common_length(call, lengths, [name for name in columns if name not in lengths], rows)
    records = [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]
    return StreamBatch(records, 0, length, group.checkpoints)


def _filter_batch(call: Call, group: StreamBatch, first: int) -> StreamBatch | None:
    rows = range(first, first + group.length)
    if isinstance(group.data, ArrowRows):
        table, features = group.table()
        arguments = Inputs(call, features, table.column, rows).arguments()
    else:
        arguments = _arguments(call, [_given_batch(call, group)])
    [result] = call_each(call, arguments, [rows])
    kept = np.flatnonzero(batch_mask(call, result, rows))
    return group.take(kept) if len(kept) else None


def _python_columns(group: StreamBatch) -> dict[str, Any]:
    if isinstance(group.data, list):
        return transpose(group.records())
    table, features = group.table()
    return {name: to_python(column, features[name]) for name, column in columns_of(table).items()}


def _one_per_row(name: str, values: Any) -> Sequence[Any]:
    if isinstance(values, list | tuple) or getattr(values, "ndim", 0) > 0:
        return values.tolist() if hasattr(values, "iloc") else values
    column = as_column(name, values)
    return column.to_pylist() if hasattr(column, "to_pylist") else list(column)
