"""Making one value of several: those of a condition's branches, or the members of a list."""

from collections.abc import Callable
from types import NoneType
from typing import Any

import numpy as np
import pyarrow as pa

from lazyset.features.arrays import Integers, from_numbers, offsets_of
from lazyset.udf.compiler.values import (
    ARROW_TYPES,
    NONE,
    Constant,
    Dict,
    Held,
    Pending,
    Scalars,
    Sequence,
    Spans,
    Untranslatable,
    Value,
    arrow_scalar,
    forced,
    frozen,
    only,
    opened,
    storable,
)

Branch = tuple[Integers, Held]
"""Some rows, and a value for each of them."""


def merged(branches: list[Branch], length: int, give_up: Callable[[Integers], None] | None = None) -> Held:
    """Returns the value in all `length` rows. A row of no branch gets any value.

    Where some rows have integers and others floats, `give_up` is told of the former.
    """
    if not branches or (length and not any(len(rows) for rows, _ in branches)):
        raise Untranslatable("no row that gives a value")
    if len(branches) == 1 and len(branches[0][0]) == length:
        return frozen(branches[0][1])
    columns = {held.column if isinstance(held, Pending) else None for _, held in branches}
    if None not in columns and len(columns) == 1:
        return Pending(lambda: _merged_values(branches, length, give_up), columns.pop())
    return frozen(_merged_values(branches, length, give_up))


def spans_of(value: Value, length: int) -> Spans:
    """Returns a list or a tuple as runs of items."""
    value = opened(value)
    if isinstance(value, Constant) and value.kind in (list, tuple):
        kind = only(map(type, value.value), "types")
        items = Scalars(_constants(value.value, kind), kind)
        return Spans(np.zeros(length, np.int64), np.full(length, len(value.value)), items)
    if not isinstance(value, Sequence):
        raise Untranslatable(f"a {value.kind.__name__} as a list")
    if isinstance(value.content, Spans):
        return value.content
    size = len(value.content)
    members = [(np.arange(length) * size + index, member) for index, member in enumerate(value.content)]
    return Spans.packed(np.full(length, size), merged(members, length * size) if members else NONE)


def flattened(outer: Spans, inner: Spans) -> Spans:
    """Returns each row's lists end to end. `inner` has a list for each item of `outer.flat`."""
    return Spans.packed(np.diff(offsets_of(inner.lengths)[offsets_of(outer.lengths)]), inner.flat)


def _merged_values(branches: list[Branch], length: int, give_up: Callable[[Integers], None] | None) -> Value:
    values: list[Any] = [frozen(opened(storable(forced(held)))) for _, held in branches]
    rows = [rows for rows, _ in branches]

    def merged_members(members: Any) -> Held:
        return merged(list(zip(rows, members, strict=True)), length, give_up)

    if all(isinstance(value, Constant) and value.value is values[0].value for value in values):
        return values[0]
    if all(isinstance(value, Dict) for value in values):
        keys, kind = only(((tuple(value.members), value.kind) for value in values), "keys")
        return Dict({key: merged_members(value.members[key] for value in values) for key in keys}, kind)
    if values[0].kind not in (list, tuple):
        return _merged_scalars(rows, values, length, give_up)
    kind, contents = only((value.kind for value in values), "types"), [getattr(v, "content", None) for v in values]
    if all(isinstance(content, list) and len(content) == len(contents[0] or ()) for content in contents):
        return Sequence([merged_members(members) for members in zip(*contents, strict=True)], kind)
    return Sequence(_merged_spans(rows, list(map(spans_of, values, map(len, rows))), length), kind)


def _merged_spans(rows: list[Integers], parts: list[Spans], length: int) -> Spans:
    starts, lengths = np.zeros((2, length), np.int64)
    items: list[Branch] = []
    total = 0
    for numbers, part in zip(rows, parts, strict=True):
        offsets = total + offsets_of(part.lengths)
        starts[numbers], lengths[numbers] = offsets[:-1], part.lengths
        if offsets[-1] > total or part.stored is not NONE:  # The type of `[]` does not count.
            items.append((np.arange(total, total := offsets[-1]), part.flat))
    return Spans(starts, lengths, merged(items, total) if items else NONE)


def _merged_scalars(
    rows: list[Integers], values: list[Value], length: int, give_up: Callable[[Integers], None] | None
) -> Scalars:
    kinds = {value.kind for value in values} - {NoneType} or {NoneType}
    if kinds == {int, float} and give_up:
        give_up(np.concatenate([numbers for numbers, value in zip(rows, values, strict=True) if value.kind is int]))
        kinds, values = {float}, [NONE if value.kind is int else value for value in values]
    if (kind := only(kinds, "types")) not in ARROW_TYPES:
        raise Untranslatable(f"a {kind.__name__} that differs between rows")
    # A constant is stored once, however many rows have it.
    arrays = [value.array if isinstance(value, Scalars) else pa.repeat(arrow_scalar(value), 1) for value in values]
    order, start = np.zeros(length, np.int64), 0
    for numbers, array in zip(rows, arrays, strict=True):
        order[numbers] = start + np.arange(len(array))
        start += len(array)
    types = {array.type for array in arrays} - {pa.null()}
    common = types.pop() if len(types) == 1 else ARROW_TYPES[kind]
    joined = pa.concat_arrays([array.cast(common) for array in arrays])
    is_in_order = len(joined) == length and np.array_equal(order, np.arange(length))
    return Scalars(joined if is_in_order else joined.take(from_numbers(order)), kind)


def _constants(values: list[Any], kind: type) -> pa.Array:
    try:
        return pa.array(values, ARROW_TYPES[kind])
    except (KeyError, OverflowError, ValueError):
        raise Untranslatable("a captured list that Arrow cannot hold") from None
