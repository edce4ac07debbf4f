"""The fast path for long lists of Python numbers, such as token ids and embeddings."""

import marshal
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from lazyset.features.arrays import from_numbers

_LEAST_WORTH_IT = 256
_LIST_HEADER_BYTES = 5
_RECORDS = {
    int: (ord("i"), np.dtype([("tag", "u1"), ("value", "<i4")]), np.int64),
    float: (ord("g"), np.dtype([("tag", "u1"), ("value", "<f8")]), np.float64),
}


def plain_numbers(values: Sequence[Any]) -> pa.Array | None:
    """The values as an array if all are 32-bit `int`s or all are `float`s, with no bool or None among them.

    `marshal` writes each such value as a type tag and a fixed-width number. That checks the types and converts
    the values in one pass, three times as fast as doing each apart. Anything else breaks the pattern of tags.
    """
    if type(values) is not list or len(values) < _LEAST_WORTH_IT or type(values[0]) not in _RECORDS:
        return None
    tag, record, widest = _RECORDS[type(values[0])]
    try:
        data = marshal.dumps(values, 2)
    except ValueError:
        return None
    if len(data) != _LIST_HEADER_BYTES + len(values) * record.itemsize:
        return None
    records = np.frombuffer(data, record, offset=_LIST_HEADER_BYTES)
    return from_numbers(records["value"].astype(widest)) if (records["tag"] == tag).all() else None
