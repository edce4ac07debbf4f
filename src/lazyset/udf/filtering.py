"""What a `filter` function returns, as the rows that pass."""

from collections.abc import Sized
from typing import Any

import numpy as np

from lazyset.errors import SchemaError
from lazyset.features import Value
from lazyset.features.arrays import Integers, from_mask, single_array, to_mask
from lazyset.features.infer import Typed
from lazyset.plan.steps import Call, Derived
from lazyset.udf.calling import note_place
from lazyset.udf.inputs import Inputs

KEEP = "keep"
"""The one column of a filter's result, which tells for each row whether it passes."""


def filter_result(inputs: Inputs, results: list[Any]) -> Derived:
    """Returns the function's results as one column of true and false."""
    if inputs.call.batched:
        masks = [batch_mask(inputs.call, result, at) for result, at in zip(results, inputs.places, strict=True)]
        mask = np.concatenate(masks)
    else:
        mask = np.fromiter(map(verdict if inputs.call.presenter.tabular else bool, results), bool, len(results))
    return mask_result(mask, inputs)


def mask_result(mask: np.ndarray, inputs: Inputs) -> Derived:
    column = Typed(from_mask(mask), Value("bool"))
    return Derived(len(mask), (KEEP,), {KEEP: column}, lengths=tuple(map(len, inputs.batches)))


def passing_rows(result: Derived) -> Integers:
    return np.flatnonzero(to_mask(single_array(result.changed[KEEP].array)))


def verdict(result: Any) -> bool:
    """Tells whether a row passes. A function that is given a table may answer with a column of one value."""
    is_column = hasattr(result, "to_numpy") and isinstance(result, Sized) and len(result) == 1
    return bool(_plain(result)[0] if is_column else _scalar(result))


def batch_mask(call: Call, result: Any, rows: range) -> np.ndarray:
    error: Exception
    if isinstance(result, np.ndarray) and result.dtype == bool and result.shape == (len(rows),):
        return result
    if (
        not hasattr(result, "__iter__")
        or isinstance(result, str)
        or (hasattr(result, "keys") and not hasattr(result, "iloc"))
    ):
        error = TypeError(
            f"A batched filter must return a list of true or false values, not a {type(result).__name__}."
        )
    elif len(values := _plain(result)) != len(rows):
        error = SchemaError(f"A batched filter must return a value for each of {len(rows)} rows, not {len(values)}.")
    else:
        return np.fromiter(map(bool, values), bool, len(values))
    note_place(error, call, rows)
    raise error


def _plain(column: Any) -> list[Any]:
    if hasattr(column, "iloc"):
        return column.fillna(False).tolist()
    convert = getattr(column, "to_pylist", None) or getattr(column, "to_list", None) or getattr(column, "tolist", None)
    return convert() if convert else [_scalar(value) for value in column]


def _scalar(value: Any) -> Any:
    return value.as_py() if hasattr(value, "as_py") else value
