"""Casts between scalar types. One that would lose more than float precision raises `ValueError`."""

from uuid import UUID

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lazyset.features.class_label import UNLABELLED, ClassLabel
from lazyset.features.dtypes import is_text
from lazyset.features.types import Value, storage_type

_INTERVAL = np.dtype([("months", "i4"), ("days", "i4"), ("nanoseconds", "i8")])
_NANOSECONDS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}


def cast_scalars(array: pa.Array, target: Value | ClassLabel) -> pa.Array:
    if isinstance(target, ClassLabel):
        return _to_labels(array, target)
    wanted = storage_type(target)
    if wanted == pa.uuid() and is_text(array.type):
        array = pa.array([text and UUID(text).bytes for text in array.to_pylist()], pa.binary(16))
    if is_text(array.type) and pa.types.is_time(wanted):
        return _text_to_time(array, wanted)
    if is_text(array.type) and pa.types.is_duration(wanted):
        array = _spelled(array, r"-?\d+", f"a duration is written as a whole number of {wanted.unit}").cast(pa.int64())
    if pa.types.is_interval(array.type) and pa.types.is_duration(wanted):
        return _interval_to_duration(array, wanted)
    if pa.types.is_timestamp(array.type) and pa.types.is_date(wanted):
        dates = array.cast(wanted)
        if pc.any(pc.not_equal(pc.floor_temporal(array, unit="day"), array)).as_py():
            raise ValueError("a date cannot hold the time of day")
        return dates
    if pa.types.is_integer(array.type) and pa.types.is_decimal(wanted):
        array = array.cast(pa.decimal128(20, 0))  # Arrow judges integers by their type, decimals by value.
    result = array.cast(wanted)
    if pa.types.is_floating(array.type) and pa.types.is_floating(wanted) and wanted.bit_width < array.type.bit_width:
        before, after = (np.isinf(side.to_numpy(zero_copy_only=False)) for side in (array, result))
        if (after & ~before).any():
            raise ValueError(f"a number is too large for {target.dtype}")
    return result


def _to_labels(array: pa.Array, label: ClassLabel) -> pa.Array:
    if is_text(array.type):
        names = array.cast(pa.large_string()).dictionary_encode()
        return pa.array(label.str2int(names.dictionary.to_pylist()), pa.int64()).take(names.indices)
    numbers = array.cast(pa.int64())
    # Any negative number marks a row to ignore, as -100 does for a loss.
    label.encode_example(max(pc.max(numbers).as_py() or 0, 0) if label.names else UNLABELLED)
    return numbers


def _text_to_time(array: pa.Array, wanted: pa.DataType) -> pa.Array:
    text = _spelled(array, r"([01]\d|2[0-3])(:[0-5]\d){1,2}(\.\d{1,9})?", "a time of day is written as 13:45:00.5")
    # Arrow parses a time only as part of a timestamp.
    moments = pc.utf8_replace_slice(text, 0, 0, "1970-01-01T").cast(pa.timestamp("ns"))
    return moments.cast(pa.time64("ns")).cast(wanted)


def _spelled(array: pa.Array, pattern: str, problem: str) -> pa.Array:
    text = array.cast(pa.large_string())
    if pc.match_substring_regex(text, f"^{pattern}$").false_count:
        raise ValueError(problem)
    return text


def _interval_to_duration(array: pa.Array, wanted: pa.DataType) -> pa.Array:
    present = array.is_valid().to_numpy(zero_copy_only=False)
    parts = np.frombuffer(array.buffers()[1], _INTERVAL, len(array), array.offset * _INTERVAL.itemsize)
    unit = _NANOSECONDS[wanted.unit]
    if parts["months"][present].any() or (parts["nanoseconds"][present] % unit).any():
        raise ValueError(f"an interval is no whole number of {wanted.unit}")
    ticks = parts["days"].astype(np.int64) * (86_400 * 10**9 // unit) + parts["nanoseconds"] // unit
    return pa.array(ticks, mask=~present).cast(wanted)
