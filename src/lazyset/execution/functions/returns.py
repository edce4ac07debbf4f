"""The forms that a `map` function's result may take."""

from collections.abc import Mapping
from typing import Any

import pyarrow as pa

from lazyset.errors import SchemaError
from lazyset.execution.functions.calling import note_place
from lazyset.features.arrays import columns_of
from lazyset.features.infer import as_column
from lazyset.plan.steps import Call


def table_columns(result: object) -> dict[str, Any] | None:
    """The columns of a pyarrow, pandas or Polars table, or None for anything else."""
    if isinstance(result, pa.Table | pa.RecordBatch):
        return columns_of(result)
    if type(result).__name__ != "DataFrame":
        return None
    frame: Any = result
    if hasattr(frame, "to_arrow"):
        return columns_of(frame.to_arrow())
    levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    named = [*frame.items(), *((name, frame.index.get_level_values(name).to_series()) for name in levels)]
    return {str(name): as_column(str(name), series) for name, series in named}


def require_mapping(call: Call, result: object, place: int | range) -> Mapping[str, Any]:
    if isinstance(result, Mapping):
        return result
    error = TypeError(f"A map function must return a dict of columns, a table or None, not a {type(result).__name__}.")
    note_place(error, call, place)
    raise error


def common_length(call: Call, returned: Mapping[str, int], passed: list[str], rows: range) -> int:
    """The length of a batch's result, given those of the returned columns and the names of the others."""
    lengths = dict.fromkeys(passed, len(rows)) | dict(returned)
    if len(set(lengths.values())) <= 1:
        return next(iter(lengths.values()), 0)
    first = next(iter(returned))
    other = next(name for name, length in lengths.items() if length != lengths[first])
    way_out = f"To change the number of rows, pass remove_columns={passed}." if other in passed else "Make them alike."
    error = SchemaError(
        f"Column {first!r} came back with {lengths[first]} rows, but column {other!r} has {lengths[other]}. {way_out}"
    )
    note_place(error, call, rows)
    raise error
