"""What a row becomes, given what a `map` function did with it. Datasets and streams both go by this."""

from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow as pa

from lazyset.errors import SchemaError
from lazyset.features.arrays import columns_of
from lazyset.features.infer import as_column
from lazyset.plan.identity.columns import batch_identity
from lazyset.plan.identity.libraries import loaded_class
from lazyset.plan.steps import Call
from lazyset.udf.calling import note_place

Place = int | range
"""A row's number, or the numbers of a batch's rows."""


def keeps_edits(call: Call) -> bool:
    """Tells whether what a function does to its input counts, even where it does not return that.

    Under a format it does not: the function is given converted copies, and only what it returns is stored.
    """
    return call.presenter.name is None and call.input_columns is None


def merged(
    before: dict[str, Any],
    after: dict[str, Any],
    returned: Mapping[str, Any] | None,
    is_row: bool,
    remove: Sequence[str],
) -> dict[str, Any]:
    """Returns the columns of a row, or of a batch, once the function has run.

    `before` is the row as it came. `after` has the function's edits if those count, so a column that it popped is gone.
    A column in `remove` stays only if the function returned it anew: not if `is_row` says that it returned the row that
    it was given, or a copy of that. A function that returns None changes nothing.
    """
    row = before.copy() if returned is None else after | (returned if isinstance(returned, dict) else dict(returned))
    for name in remove:
        if name in row and (returned is None or is_row or name not in returned):
            del row[name]
    return row


def replacement(call: Call, result: object, place: Place) -> Mapping[str, Any] | None:
    """Returns the columns of a result that takes the place of the whole row or batch, or None if it is merged with it.

    A table does, and under a format whose batches are tables so does a dict. `remove_columns` does not apply then.
    """
    if result is None:
        return None
    if type(result) is not dict and (columns := _table_columns(result)) is not None:
        if not call.batched and (length := len(result)) != 1:  # type: ignore[arg-type]
            raise _noted(
                SchemaError(f"{call.name} turned a row into {length}. For that, pass batched=True."), call, place
            )
        return columns
    if not isinstance(result, Mapping):
        message = f"A map function must return a dict of columns, a table or None, not a {type(result).__name__}."
        raise _noted(TypeError(message), call, place)
    return result if replaces_with_dicts(call) else None


def replaces_with_dicts(call: Call) -> bool:
    return call.presenter.tabular and call.presenter.name != "custom"


def compares_tables(call: Call, *, is_filed: bool = False) -> bool:
    """Tells whether the columns of a returned table are compared with the input's.

    Such a table has every column, and those that came back as they were must outlast a failure that makes others null.
    """
    return (is_filed or call.on_error == "null") and replaces_with_dicts(call)


def is_unchanged(old: pa.Array | pa.ChunkedArray, new: pa.Array | pa.ChunkedArray) -> bool:
    """Tells whether two columns have the same type and values, counting NaN as equal to NaN."""
    return old.type == new.type and batch_identity([old], "") == batch_identity([new], "")


def common_length(call: Call, returned: Mapping[str, int], passed: list[str], rows: range) -> int:
    """Returns the length of a batch's result, given those of the returned columns and the names of the others."""
    lengths = dict.fromkeys(passed, len(rows)) | dict(returned)
    if len(set(lengths.values())) <= 1:
        return next(iter(lengths.values()), 0)
    first = next(iter(returned))
    other = next(name for name, length in lengths.items() if length != lengths[first])
    way_out = f"To change the number of rows, pass remove_columns={passed}." if other in passed else "Make them alike."
    error = SchemaError(
        f"Column {first!r} came back with {lengths[first]} rows, but column {other!r} has {lengths[other]}. {way_out}"
    )
    raise _noted(error, call, rows)


def _noted(error: Exception, call: Call, place: Place) -> Exception:
    note_place(error, call, place)
    return error


def _table_columns(result: object) -> dict[str, Any] | None:
    """Returns the columns of a pyarrow, pandas or Polars table, or None for anything else."""
    if isinstance(result, pa.Table | pa.RecordBatch):
        return columns_of(result)
    frame: Any = result
    if isinstance(result, loaded_class("polars", "DataFrame")):
        return columns_of(frame.to_arrow())
    if not isinstance(result, loaded_class("pandas", "DataFrame")):
        return None
    levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    named = [*frame.items(), *((name, frame.index.get_level_values(name).to_series()) for name in levels)]
    return {str(name): as_column(str(name), series) for name, series in named}
