"""Values in the forms that rules compute with. Where Python would raise on None, these guard against it."""

from collections.abc import ItemsView, KeysView, ValuesView
from types import NoneType
from typing import Any

import numpy as np
import pyarrow as pa

from lazyset.features.arrays import Integers, to_mask, to_numbers
from lazyset.features.text_arrays import bounds_of, content, from_bounds
from lazyset.udf.compiler.frame import Frame
from lazyset.udf.compiler.merging import spans_of
from lazyset.udf.compiler.values import (
    ARROW_TYPES,
    MOST_UNROLLED,
    Constant,
    Dict,
    OneShot,
    Scalars,
    Sequence,
    Spans,
    Untranslatable,
    Value,
    arrow_scalar,
    filled,
    from_numpy,
    opened,
    scalars,
)

NUMBER = int, float, bool
INTEGER = int, bool
SCALAR = tuple(ARROW_TYPES)
LIST = list, tuple

SAFE_INTEGER = 2**62
"""Two integers below this size can be added in 64 bits."""
EXACT_AS_FLOAT = 2**53

_MOST_CAPTURED_ITEMS = 4096


def present(frame: Frame, value: Value) -> Scalars:
    """Returns a number or a text as an array without nulls."""
    found = scalars(value, frame.length)
    if not found.array.null_count:
        return found
    if found.kind is NoneType:
        raise Untranslatable("an operation on None")
    frame.guard(found.array.is_valid())
    return filled(found)


def operand(frame: Frame, value: Value) -> pa.Array | pa.Scalar:
    """Returns a number or a text as an argument for an Arrow kernel."""
    return arrow_scalar(value) if isinstance(value, Constant) else present(frame, value).array


def numbers(frame: Frame, value: Value, below: int = SAFE_INTEGER) -> Any:
    """Returns a number as int64 or float64 values. An integer must be smaller in size than `below`."""
    if value.kind not in NUMBER:
        raise Untranslatable(f"a {value.kind.__name__} as a number")
    array = present(frame, value).array
    found = to_mask(array) if value.kind is bool else to_numbers(array)
    if value.kind is float:
        return found
    found = found.astype(np.int64, copy=False)
    if not -below < found.min(initial=0) <= found.max(initial=0) < below:
        frame.guard(fits := (-below < found) & (found < below))
        return np.where(fits, found, 0)
    return found


def truth(frame: Frame, value: Value) -> np.ndarray:
    """Returns for each row whether the value counts as true."""
    if isinstance(value, Constant):
        try:
            return np.full(frame.length, bool(value.value))
        except ValueError:
            raise Untranslatable("the truth of an array") from None
    if isinstance(value, Dict):
        return np.full(frame.length, bool(value.members))
    if isinstance(value, Sequence):
        if value.kind not in LIST:
            raise Untranslatable("the truth of an iterator")
        return (
            value.content.lengths > 0
            if isinstance(value.content, Spans)
            else np.full(frame.length, bool(value.content))
        )
    array = value.array
    if value.kind is NoneType:
        return np.zeros(frame.length, bool)
    if value.kind in (str, bytes):
        mask = np.diff(bounds_of(array)) > 0
    else:
        mask = to_mask(array) if array.type == pa.bool_() else to_numbers(array) != 0
    return mask & to_mask(array.is_valid()) if array.null_count else mask


def iterated(frame: Frame, value: Value) -> Sequence:
    """Returns what a loop over the value meets. It may not be changed afterwards, since the loop would see that."""
    value = opened(value)
    if isinstance(value, Sequence):
        value.birth.time = -1
        return Sequence(value.content, OneShot)
    if isinstance(value, Dict):
        value.birth.time = -1
        return Sequence(list(map(Constant, value.members)), OneShot)
    if isinstance(value, Scalars) and value.kind in (str, bytes):
        return Sequence(_characters(present(frame, value)), OneShot)
    captured: Any = value.value if isinstance(value, Constant) else None
    if isinstance(captured, list | tuple | range | str | set | frozenset | KeysView | ValuesView | ItemsView):
        if len(captured) <= MOST_UNROLLED:
            return Sequence(list(map(Constant, captured)), OneShot)
        if len(captured) <= _MOST_CAPTURED_ITEMS:
            return Sequence(spans_of(Constant(list(captured)), frame.length), OneShot)
    raise Untranslatable(f"a loop over a {value.kind.__name__}")


def items_of(frame: Frame, value: Value) -> tuple[Spans, Frame]:
    """Returns what a loop over the value meets, and a frame with a row for each item."""
    spans = spans_of(iterated(frame, value), frame.length)
    return spans, frame.inner(spans.owners)


def counts(spans: Spans, mask: np.ndarray) -> Integers:
    """Returns how many of each row's items the mask has."""
    return np.bincount(spans.owners[mask], minlength=len(spans.lengths))


def _characters(text: Scalars) -> Spans:
    offsets, data = bounds_of(text.array), content(text.array)
    if text.kind is bytes:
        return Spans(offsets[:-1], np.diff(offsets), from_numpy(data))
    bounds = np.append(np.flatnonzero(data & 0xC0 != 0x80), len(data))
    return Spans.packed(np.diff(bounds.searchsorted(offsets)), Scalars(from_bounds(data, bounds), str))
