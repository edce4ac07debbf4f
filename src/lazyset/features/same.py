"""Comparing the values that users are given, in any format."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from lazyset.features.from_python import as_numpy


def same_values(left: Any, right: Any) -> bool:
    """Tells whether two values are equal, counting NaN as equal to NaN. When it cannot tell, the answer is no."""
    if type(left) is not type(right):
        return False
    if hasattr(left, "shape") and hasattr(left, "dtype"):
        left, right = as_numpy(left), as_numpy(right)
        if left.dtype != object:
            return left.dtype == right.dtype and bool(np.array_equal(left, right, equal_nan=left.dtype.kind in "fmM"))
        return left.shape == right.shape and all(map(same_values, left.flat, right.flat))
    try:
        if left == right:
            return True
    except (ValueError, RuntimeError):
        pass  # Arrays inside, which have no one truth value.
    if isinstance(left, Mapping):
        return left.keys() == right.keys() and all(same_values(value, right[key]) for key, value in left.items())
    if isinstance(left, list | tuple):
        return len(left) == len(right) and all(map(same_values, left, right))
    return isinstance(left, float) and left != left and right != right
