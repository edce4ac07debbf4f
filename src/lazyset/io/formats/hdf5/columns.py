"""HDF5's groups and arrays as features, and their values as Arrow arrays. An array's first axis is its rows."""

import math
from collections.abc import Iterator, Mapping
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from lazyset.extras import require
from lazyset.features import Array2D, Array3D, Array4D, Array5D, Feature, List, Value
from lazyset.features.arrays import make_list, make_struct
from lazyset.features.types import storage_type
from lazyset.io.limits import LimitError

Tree: TypeAlias = Mapping[str, Any]
"""The members of a group by name: each an `h5py.Dataset`, or a tree."""

WITHOUT_IT = "To read the rest, pass features= without it."
_ARRAYS = {2: Array2D, 3: Array3D, 4: Array4D, 5: Array5D}


def arrays_in(tree: Tree) -> Iterator[Any]:
    """Yields every array, at any depth."""
    for member in tree.values():
        yield from arrays_in(member) if isinstance(member, dict) else [member]


def feature_of_member(member: Any) -> Feature:
    """Returns the feature of a tree or an array."""
    if isinstance(member, dict):
        return {name: feature_of_member(inner) for name, inner in member.items()}
    if not member.shape:
        raise LimitError(f"{member.name!r} is a single value, and has no rows", WITHOUT_IT)
    try:
        return _feature(member.dtype, member.shape[1:])
    except (TypeError, pa.ArrowException):
        raise LimitError(f"no feature holds the type of {member.name!r}", WITHOUT_IT) from None


def read_member(member: Any, rows: range) -> pa.Array:
    """Returns these rows of a tree or an array."""
    if isinstance(member, dict):
        return make_struct({name: read_member(inner, rows) for name, inner in member.items()}, len(rows), None)
    try:
        return _array(member[rows.start : rows.stop], member.dtype.base)
    except pa.ArrowInvalid:
        raise LimitError(f"{member.name!r} has text that is not UTF-8", WITHOUT_IT) from None


def _feature(dtype: np.dtype[Any], shape: tuple[int, ...]) -> Feature:
    dtype, shape = dtype.base, shape + dtype.shape
    if parts := _parts(dtype):
        return {name: _feature(part, shape) for name, part in parts.items()}
    item = _item(dtype)
    if len(shape) in _ARRAYS and all(shape) and dtype.kind in "biuf":
        return _ARRAYS[len(shape)](shape, dtype.name)
    for size in reversed(shape):
        item = List(item, size or -1)
    return item


def _parts(dtype: np.dtype[Any]) -> dict[str, np.dtype[Any]]:
    """Returns the fields of a compound or a complex type, and of any other none."""
    if dtype.kind == "c":
        return dict.fromkeys(("real", "imag"), np.empty(0, dtype).real.dtype)
    return {name: dtype[name] for name in dtype.names or ()}


def _item(dtype: np.dtype[Any]) -> Feature:
    if dtype.kind in "biuf" and dtype.itemsize <= 8:
        return Value(dtype.name)
    if dtype.kind in "SV":
        return Value("binary")
    if (inner := require("h5py", "hdf5").check_vlen_dtype(dtype)) is None:
        raise TypeError(dtype)
    return Value("string") if inner in (str, bytes) else List(_feature(np.dtype(inner), ()))


def _array(values: np.ndarray, dtype: np.dtype[Any]) -> pa.Array:
    if parts := _parts(dtype):
        members = {
            name: _array(getattr(values, name) if dtype.kind == "c" else values[name], part.base)
            for name, part in parts.items()
        }
        return make_struct(members, len(values), None)
    flat, item = values.reshape(-1), _item(dtype)
    if isinstance(item, List):
        inner = np.dtype(require("h5py", "hdf5").check_vlen_dtype(dtype))
        items = np.concatenate(list(flat)) if len(flat) else np.empty(0, inner)
        array = make_list(np.array([len(each) for each in flat], np.int64), _array(items, inner), None)
    elif dtype.kind in "biuf":
        array = pa.array(flat.astype(dtype.name, copy=False))  # In this machine's byte order.
    else:  # Through Python, since pyarrow would cut a fixed string at its first zero byte.
        array = pa.array(flat.tolist(), pa.large_binary()).cast(storage_type(item))
    for axis in range(values.ndim - 1, 0, -1):
        array = make_list(np.full(math.prod(values.shape[:axis]), values.shape[axis]), array, None)
    return array
