"""Calling a stream's function in Python. It runs when its row is wanted, and what it returns is left as it is."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa

from lazyset.features import Features
from lazyset.features.arrays import columns_of
from lazyset.features.infer import as_column
from lazyset.features.lazy_row import Undecoded, stored_items
from lazyset.features.records import transpose
from lazyset.features.to_python import to_python
from lazyset.plan.steps import Call, Outputs
from lazyset.streaming.batch import ArrowRows, FailedRow, Record, StreamBatch, infer_table
from lazyset.streaming.groups import joined
from lazyset.udf import rules
from lazyset.udf.calling import bound, call_each, is_async, note_place
from lazyset.udf.filtering import batch_mask, verdict
from lazyset.udf.guard import Failed
from lazyset.udf.inputs import Inputs

Numbered: TypeAlias = tuple[StreamBatch, int]
"""Some rows, and the number of the first."""


class Ahead(NamedTuple):
    """What has become of some rows, computed before they are wanted."""

    rows: StreamBatch | None
    indices: Sequence[int]
    """For a row-wise function, which row of the input each came from."""
    error: Exception | None = None
    """What the function raised on the row after those."""

    @classmethod
    def kept(cls, batch: StreamBatch, indices: list[int], error: Exception | None = None) -> "Ahead":
        """Returns the result of a filter."""
        return cls(batch.take(np.array(indices, np.int64)) if indices else None, indices, error)

    def batches(self) -> Iterator[StreamBatch]:
        if self.rows:
            yield self.rows
        if self.error:
            raise self.error


@dataclass(frozen=True)
class Function:
    """A `map` or a `filter`, without the plan beneath it."""

    call: Call
    outputs: Outputs | None
    """None for a filter."""
    hints: Features
    """The input's features, as far as they are known."""
    written: set[str] = field(default_factory=set)
    """With `on_error="null"`, the columns that the function has been seen to give."""

    def apply(self, batch: StreamBatch, first: int) -> Iterator[StreamBatch]:
        """Yields what becomes of rows that begin at this number. If it is batched, they are those of one call."""
        if self.call.batched:
            yield from [result] if (result := self._on_batch(batch, first, self.call)) else ()
            return
        for window in batch.windows():
            start = first + window.offset - batch.offset
            yield from _map_each(self, window, start) if self.outputs else _filter_each(self.call, window, start)

    def _on_batch(self, group: StreamBatch, first: int, call: Call) -> StreamBatch | None:
        """Returns what becomes of one call's rows. If that fails, it is narrowed to its bad rows by halves."""
        result = (
            _map_batch(replace(self, call=call), group, first) if self.outputs else _filter_batch(call, group, first)
        )
        if not isinstance(result, Failed):
            return result
        if group.length == 1:
            return _failed(group, 0, first, result)
        middle, results = group.length // 2, []
        for start, stop in [(0, middle), (middle, group.length)]:
            # Only single rows are tried again, or each bad row would cost a wait at every halving.
            half_call = self.call if stop - start == 1 else replace(self.call, retries=0)
            results.append(self._on_batch(group.slice(start, stop), first + start, half_call))
        return joined(filter(None, results)) if any(results) else None

    @property
    def remove(self) -> tuple[str, ...]:
        return self.outputs.remove if self.outputs else ()


def _failed(window: StreamBatch, index: int, number: int, failed: Failed) -> StreamBatch:
    row = FailedRow(window.slice(index, index + 1).records()[0], number, failed.text, failed.error)
    return StreamBatch([row], 0, 1, window.checkpoints, window.offset + index)


def _filter_each(call: Call, window: StreamBatch, first: int) -> Iterator[StreamBatch]:
    passes, rows = verdict if call.presenter.tabular else bool, range(first, first + window.length)
    if isinstance(window.data, ArrowRows) and window.length > 1:
        table, features = window.table()
        arguments = Inputs(call, features, table.column, rows).arguments()
    else:
        arguments = _arguments(call, _given_rows(call, window))
    for index, result in enumerate(_results(call, arguments, rows)):
        if type(result) is Failed:
            yield _failed(window, index, rows[index], result)
        elif passes(result):
            yield window.slice(index, index + 1)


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


def _decoded_batch(call: Call, group: StreamBatch) -> Any:
    """Returns the batch for a call, or `Failed` if `on_error` covers media in it that do not decode."""
    try:
        return _given_batch(call, group)
    except Exception as error:
        if not call.tolerates_errors:
            raise
        return Failed(error)


def _arguments(call: Call, given: list[Any]) -> list[Iterable[Any]]:
    if call.input_columns is None or call.is_guarded:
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


def _as_shown(call: Call, given: Any) -> Record:
    """Returns the values that a format made for a function, so that those which it hands back can be told."""
    is_needed = call.on_error == "null" and call.presenter.name is not None and isinstance(given, dict)
    return dict(stored_items(given)) if is_needed else {}


def _merged(function: Function, before: Record, given: Any, shown: Record, result: Any, keeps_edits: bool) -> Record:
    # A stream cannot know that its function will never return anything, so None counts as no new column.
    result = {} if result is None else result
    is_row = keeps_edits and type(result) is type(given) and type(given) is not dict
    row = rules.merged(before, given if keeps_edits else before, result, is_row, function.remove)
    if function.call.on_error == "null":
        old = dict(stored_items(before))
        new = (name for name, value in stored_items(row) if _is_new(old, name, value, result))
        function.written.update(name for name in new if name not in shown or row[name] is not shown[name])
    return dict(row) if type(row) is _Given else row


def _is_new(before: Record, name: str, value: Any, result: Any) -> bool:
    """Tells whether the function gave this value. Media that it merely looked at have been decoded in their place."""
    if name not in before or type(before[name]) is not Undecoded:
        return name not in before or value is not before[name]
    return type(result) is dict and name in result


def _replaced(
    function: Function, rows: StreamBatch, columns: Mapping[str, Any], length: int
) -> tuple[pa.Table, Features]:
    """Returns the table that takes the place of these rows, with its features, and notes the columns that it gives."""
    table, features = infer_table(columns, length, function.hints)
    old = columns_of(rows.table()[0]) if rules.compares_tables(function.call) else {}
    function.written.update(
        name for name, new in columns_of(table).items() if name not in old or not rules.is_unchanged(old[name], new)
    )
    return table, features


def _map_each(function: Function, window: StreamBatch, first: int) -> Iterator[StreamBatch]:
    call, records, rows = function.call, window.records(), range(first, first + window.length)
    keeps_edits, merges_dicts = rules.keeps_edits(call), not rules.replaces_with_dicts(call)
    given = (
        [_editable_copy(record, function.remove) for record in records] if keeps_edits else _given_rows(call, window)
    )
    shown = [_as_shown(call, row) for row in given] if call.on_error == "null" else [{}] * len(given)
    for index, result in enumerate(_results(call, _arguments(call, given), rows)):
        if type(result) is Failed:
            yield _failed(window, index, rows[index], result)
            continue
        whole = None if merges_dicts and type(result) is dict else rules.replacement(call, result, rows[index])
        if whole is None:
            row = _merged(function, records[index], given[index], shown[index], result, keeps_edits)
            yield StreamBatch([row], 0, 1, window.checkpoints, window.offset + index)
        elif whole is result:
            function.written.update(whole)
            yield StreamBatch([dict(whole)], 0, 1, window.checkpoints, window.offset + index)
        else:
            table, features = _replaced(function, window.slice(index, index + 1), whole, 1)
            yield StreamBatch.of_table(table, features, window.checkpoints, window.offset + index)


def _map_batch(function: Function, group: StreamBatch, first: int) -> StreamBatch | Failed | None:
    call, rows, keeps_edits = function.call, range(first, first + group.length), rules.keeps_edits(function.call)
    if type(batch := _decoded_batch(call, group)) is Failed:
        return batch
    given = _editable_copy(batch, function.remove) if keeps_edits else batch
    shown = _as_shown(call, given)
    [result] = call_each(call, _arguments(call, [given]), [rows])
    if type(result) is Failed:
        return result
    if (whole := rules.replacement(call, result, rows)) is not None:
        if whole is result:
            function.written.update(whole)
        columns = {name: as_column(name, values) for name, values in whole.items()}
        length = rules.common_length(call, {name: len(column) for name, column in columns.items()}, [], rows)
        return StreamBatch.of_table(*_replaced(function, group, columns, length), group.checkpoints)
    before = batch if keeps_edits else _python_columns(group)
    columns = {
        name: _one_per_row(name, column)
        for name, column in _merged(function, before, given, shown, result, keeps_edits).items()
    }
    lengths = {
        name: len(column) for name, column in columns.items() if name in (result or ()) or len(column) != len(rows)
    }
    length = rules.common_length(call, lengths, [name for name in columns if name not in lengths], rows)
    records = [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]
    return StreamBatch(records, 0, length, group.checkpoints)


def _filter_batch(call: Call, group: StreamBatch, first: int) -> StreamBatch | Failed | None:
    rows = range(first, first + group.length)
    if isinstance(group.data, ArrowRows):
        table, features = group.table()
        arguments = Inputs(call, features, table.column, rows).arguments()
    elif type(batch := _decoded_batch(call, group)) is Failed:
        return batch
    else:
        arguments = _arguments(call, [batch])
    [result] = call_each(call, arguments, [rows])
    if type(result) is Failed:
        return result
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
