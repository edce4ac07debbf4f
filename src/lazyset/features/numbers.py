"""The fast path for many Python numbers, such as token ids and embeddings.

`marshal` writes a 32-bit `int` or a `float` as a type tag and a number of fixed width. That checks the types and
converts the values in one pass, three times as fast as doing each apart. Anything else breaks the pattern of tags.
"""

import marshal
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from lazyset.features.arrays import from_numbers, make_list, offsets_of

_LEAST_WORTH_IT = 256
_LIST_HEADER_BYTES = 5
_LIST_TAG = ord("[")
_RECORDS = {
    int: (ord("i"), np.dtype([("tag", "u1"), ("value", "<i4")]), np.int64),
    float: (ord("g"), np.dtype([("tag", "u1"), ("value", "<f8")]), np.float64),
}


def plain_numbers(values: Sequence[Any]) -> pa.Array | None:
    """Returns the values as an array if all are 32-bit `int`s or all are `float`s, and otherwise None."""
    if type(values) is not list or len(values) < _LEAST_WORTH_IT or type(values[0]) not in _RECORDS:
        return None
    tag, record, widest = _RECORDS[type(values[0])]
    records = _marshalled(values, record, len(values))
    if records is None or (records["tag"] != tag).any():
        return None
    return from_numbers(records["value"].astype(widest))


def integer_lists(values: Sequence[Any]) -> pa.Array | None:
    """Returns the values as lists of int32 if all are lists of such `int`s, and otherwise None."""
    if type(values) is not list or not values or type(values[0]) is not list or set(map(type, values)) != {list}:
        return None
    lengths = np.fromiter(map(len, values), np.int64, len(values))
    count = int(lengths.sum())
    if count < _LEAST_WORTH_IT or type(next(filter(None, values))[0]) is not int:
        return None
    tag, record, _ = _RECORDS[int]
    if (records := _marshalled(values, record, count + len(values))) is None:
        return None
    is_item = records["tag"] == tag
    headers = offsets_of(lengths + 1)[:-1]
    if np.count_nonzero(is_item) != count or (records["tag"][headers] != _LIST_TAG).any():
        return None
    return make_list(lengths, from_numbers(records["value"].astype(np.int32)[is_item]), None)


def _marshalled(values: list[Any], record: np.dtype[Any], count: int) -> np.ndarray | None:
    """Returns the marshalled values as `count` records, or None if they take another number of bytes."""
    try:
        data = marshal.dumps(values, 2)
    except ValueError:
        return None
    fits = len(data) == _LIST_HEADER_BYTES + count * record.itemsize
    return np.frombuffer(data, record, offset=_LIST_HEADER_BYTES) if fits else None
