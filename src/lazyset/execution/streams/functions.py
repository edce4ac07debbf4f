"""`map` and `filter` with a Python function. It runs when its row is wanted, and what it returns is left as it is."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from lazyset.config import settings
from lazyset.execution.functions.calling import bound, call_each, is_async, note_place
from lazyset.execution.functions.filtering import batch_mask, verdict
from lazyset.execution.functions.inputs import Inputs
from lazyset.execution.functions.returns import common_length, require_mapping, table_columns
from lazyset.execution.streams.chunk import ArrowRows, Chunk, Record, Runner, State, counted, infer_table
from lazyset.execution.streams.columns import declare
from lazyset.execution.streams.groups import coalesced, grouped, regrouped
from lazyset.features.arrays import columns_of
from lazyset.features.infer import as_column
from lazyset.features.lazy_row import stored_items
from lazyset.features.records import transpose
from lazyset.features.to_python import to_python
from lazyset.plan.nodes import PythonFilter, PythonMap
from lazyset.plan.steps import Call


def map_rows(node: PythonMap, state: State, runner: Runner) -> Iterator[Chunk]:
    call = node.call
    if call.batched:
        groups = grouped(runner.chunks(node.child, state["input"]), call.batch_size)
        if call.drop_last_batch and call.batch_size:
            groups = (group for group in groups if group.length == call.batch_size)
        chunks = regrouped(groups, state, partial(_map_batch, node))
    else:
        chunks = _map_each(node, _numbered_windows(node, state, runner))
    return chunks if node.outputs.features is None else declare(node.outputs.features, chunks)


def filter_rows(node: PythonFilter, state: State, runner: Runner) -> Iterator[Chunk]:
    call = node.call
    if call.batched:
        groups = grouped(runner.chunks(node.child, state["input"]), call.batch_size)
        yield from regrouped(groups, state, partial(_filter_batch, call))
        return
    passes = verdict if call.presenter.tabular else bool
    for window, first in _numbered_windows(node, state, runner):
        if isinstance(window.data, ArrowRows) and window.length > 1:
            table, features = window.table()
            arguments = Inputs(call, features, table.column, range(first, first + window.length)).arguments()
        else:
            arguments = _arguments(call, _given_rows(call, window))
        for place, result in enumerate(_results(call, arguments, range(first, first + window.length))):
            if passes(result):
                yield window.slice(place, place + 1)


def _numbered_windows(node: PythonMap | PythonFilter, state: State, runner: Runner) -> Iterator[tuple[Chunk, int]]:
    """Each with the number of its first row. Only a function that is told those numbers needs them saved."""
    call = node.call
    seen = state["seen"] if call.with_indices else 0
    chunks = runner.chunks(node.child, state["input"] if call.with_indices else state)
    for chunk in coalesced(chunks, settings.concurrency) if is_async(call.function) else chunks:
        for window in chunk.windows():
            yield window.marked(counted(window, "seen", seen)) if call.with_indices else window, seen
            seen += window.length


def _results(call: Call, arguments: Sequence[Iterable[Any]], rows: range) -> Iterator[Any]:
    """One call at a time, so that a function never runs ahead of its reader. Async calls overlap instead."""
    if len(rows) == 1 or is_async(call.function):
        return iter(call_each(call, arguments, rows, None))
    return _one_by_one(call, arguments, rows)


def _one_by_one(call: Call, arguments: Sequence[Iterable[Any]], rows: range) -> Iterator[Any]:
    function = bound(call)
    for row, own in zip(rows, zip(*arguments, *[rows] * call.with_indices, strict=True), strict=True):
        try:
            result = function(*own)
        except Exception as error:
            note_place(error, call, row)
            raise
        yield result


def _given_rows(call: Call, chunk: Chunk) -> list[Any]:
    presenter = call.presenter
    if presenter.name is None:
        return [record.copy() for record in chunk.records()]
    if isinstance(chunk.data, ArrowRows):
        return chunk.data.converted(chunk.start, chunk.length, presenter.rows)
    if presenter.tabular:
        return presenter.rows(*chunk.table())
    return [presenter.loose_value(record) for record in chunk.records()]


def _given_batch(call: Call, group: Chunk) -> Any:
    if isinstance(group.data, ArrowRows) or call.presenter.tabular:
        return call.presenter.batch(*group.table())
    return {name: call.presenter.loose_column(values) for name, values in transpose(group.records()).items()}


def _arguments(call: Call, given: list[Any]) -> list[Iterable[Any]]:
    if call.input_columns is None:
        return [given]
    return [[item[name] for item in given] for name in call.input_columns]


def _map_each(node: PythonMap, windows: Iterable[tuple[Chunk, int]]) -> Iterator[Chunk]:
    call, remove, plain = node.call, node.outputs.remove, node.call.presenter.name is None
    for window, first in windows:
        records, rows = window.records(), range(first, first + window.length)
        given = [record.copy() for record in records] if plain else _given_rows(call, window)
        for place, result in enumerate(_results(call, _arguments(call, given), rows)):
            if result is None:
                row = _without((given if plain else records)[place], remove)
            elif result is given[place] and isinstance(result, dict):
                row = _without(result, remove)
            elif type(result) is not dict and (columns := table_columns(result)) is not None:
                table, features = infer_table(columns, len(result), node.child.features)
                if table.num_rows != 1:
                    raise ValueError(f"{call.name} turned a row into {table.num_rows}. For that, pass batched=True.")
                yield Chunk.of_table(table, features, window.marks, window.offset + place)
                continue
            else:
                kept = records[place] | given[place] if plain else {} if call.presenter.tabular else records[place]
                row = _merged(kept, require_mapping(call, result, rows[place]), remove)
            yield Chunk([row], 0, 1, window.marks, window.offset + place)


def _map_batch(node: PythonMap, group: Chunk, first: int) -> Chunk | None:
    call, remove, rows = node.call, node.outputs.remove, range(first, first + group.length)
    given = _given_batch(call, group)
    original = dict(given) if isinstance(given, dict) else {}
    [result] = call_each(call, _arguments(call, [given]), [rows], None)
    if result is None:
        result = {}
    elif (replacement := table_columns(result)) is not None or call.presenter.tabular:
        columns = {name: as_column(name, v) for name, v in (replacement or require_mapping(call, result, rows)).items()}
        length = common_length(call, {name: len(column) for name, column in columns.items()}, [], rows)
        return Chunk.of_table(*infer_table(columns, length, node.child.features), group.marks)
    if result is given:
        columns, returned = _without(given, remove), given
    else:
        kept = original | given if call.presenter.name is None else _python_columns(group)
        returned = require_mapping(call, result, rows)
        columns = _merged(kept, returned, remove)
    columns = {name: _one_per_row(name, values) for name, values in columns.items()}
    lengths = {name: len(values) for name, values in columns.items() if name in returned}
    length = common_length(call, lengths, [name for name in columns if name not in returned], rows)
    records = [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]
    return Chunk(records, 0, length, group.marks)


def _filter_batch(call: Call, group: Chunk, first: int) -> Chunk | None:
    rows = range(first, first + group.length)
    if isinstance(group.data, ArrowRows):
        table, features = group.table()
        [result] = Inputs(call, features, table.column, rows).results(None)
    else:
        [result] = call_each(call, _arguments(call, [_given_batch(call, group)]), [rows], None)
    kept = np.flatnonzero(batch_mask(call, result, rows))
    return group.take(kept) if len(kept) else None


def _python_columns(group: Chunk) -> dict[str, Any]:
    if isinstance(group.data, list):
        return transpose(group.records())
    table, features = group.table()
    return {name: to_python(column, features[name]) for name, column in columns_of(table).items()}


def _one_per_row(name: str, values: Any) -> Sequence[Any]:
    if isinstance(values, list | tuple) or getattr(values, "ndim", 0) > 0:
        return values.tolist() if hasattr(values, "iloc") else values
    column = as_column(name, values)
    return column.to_pylist() if hasattr(column, "to_pylist") else list(column)


def _without(row: Record, remove: Sequence[str]) -> Record:
    return type(row)((name, value) for name, value in stored_items(row) if name not in remove) if remove else row


def _merged(row: Record, result: Mapping[str, Any], remove: Sequence[str]) -> Record:
    merged = row | (result if isinstance(result, dict) else dict(result))
    for name in remove:
        if name in merged and name not in result:
            del merged[name]
    return merged
