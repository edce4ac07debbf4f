"""Stored `ArrayND` columns as numpy arrays."""

from itertools import pairwise

import numpy as np
import pyarrow as pa

from lazyset.features.arrays import list_parts, offsets_of
from lazyset.features.dtypes import is_number
from lazyset.features.types import ArrayND


def to_ndarrays(array: pa.Array, feature: ArrayND) -> list[np.ndarray | None]:
    """Returns each row in its stored type. A null number is NaN, and so is all of a null row of known shape."""
    if feature.length >= 0 and is_number(feature.item.pa_type):
        array = _filled(array)
    lengths, items = list_parts(array)
    for _ in feature.shape[1:]:
        items = _filled(items).flatten()
    if items.null_count and len(array) > 1:  # One row's nulls must not make floats of the other rows.
        return [to_ndarrays(array.slice(row, 1), feature)[0] for row in range(len(array))]
    values = items.to_numpy(zero_copy_only=False, writable=True).reshape(lengths.sum(), *feature.shape[1:])
    bounds = zip(pairwise(offsets_of(lengths).tolist()), array.is_valid().to_pylist(), strict=True)
    return [values[start:stop] if valid else None for (start, stop), valid in bounds]


def require_whole(array: pa.Array, feature: ArrayND) -> pa.Array:
    """Returns the array, or raises if a row has None in place of a list. Its type already fixes every length."""
    level = array
    for _ in feature.shape[1:]:
        if (level := level.flatten()).null_count:
            raise ValueError("None stands where a list belongs")
    return array


def _filled(lists: pa.Array) -> pa.Array:
    """Returns lists of a fixed length, with each null replaced by a list of nulls."""
    return lists.fill_null(pa.scalar([None] * lists.type.list_size, lists.type)) if lists.null_count else lists
