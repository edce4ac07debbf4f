"""A compiled function's values from Arrow, and to Arrow or Python."""

from collections.abc import Iterable
from functools import partial
from itertools import pairwise, repeat
from typing import Any

import pyarrow as pa

from lazyset.features import ClassLabel, Feature, List
from lazyset.features import Value as ValueFeature
from lazyset.features.arrays import list_parts, make_list, make_struct, offsets_of, struct_parts
from lazyset.features.types import ArrayND, NamedStruct
from lazyset.udf.compiler.frame import Frame
from lazyset.udf.compiler.merging import spans_of
from lazyset.udf.compiler.values import (
    ARROW_TYPES,
    Constant,
    Dict,
    Pending,
    Scalars,
    Sequence,
    Spans,
    Untranslatable,
    Value,
    forced,
    opened,
    scalars,
)

_KINDS = {arrow_type: kind for kind, arrow_type in ARROW_TYPES.items()}
_KINDS |= dict.fromkeys((pa.int8(), pa.int16(), pa.int32(), pa.uint8(), pa.uint16(), pa.uint32()), int)


def from_arrow(frame: Frame, array: pa.Array, feature: Feature) -> Value:
    """Returns a column as Python would see it. A row with None in place of a list or a dict is left to Python."""
    if isinstance(feature, ValueFeature | ClassLabel):
        array = array.cast(pa.float64()) if pa.types.is_floating(array.type) else array
        if array.type not in _KINDS:
            raise Untranslatable(f"a column of {feature}")
        return Scalars(array, _KINDS[array.type])
    if not isinstance(feature, List | dict) or isinstance(feature, ArrayND | NamedStruct):
        raise Untranslatable(f"a column of {type(feature).__name__}")
    if array.null_count:
        frame.guard(array.is_valid())
    if isinstance(feature, dict):
        members = struct_parts(array).items()
        return Dict({key: Pending(partial(from_arrow, frame, member, feature[key])) for key, member in members})
    lengths, items = list_parts(array)
    return lists_from_arrow(frame, lengths, items, feature.feature)


def lists_from_arrow(frame: Frame, lengths: Any, items: pa.Array, feature: Feature) -> Sequence:
    """Returns the items as a list for each row."""

    def read() -> Value:
        is_flat = isinstance(feature, ValueFeature | ClassLabel)  # No guard then needs to know each item's row.
        return from_arrow(frame if is_flat else frame.inner(spans.owners), items, feature)

    spans = Spans.packed(lengths, Pending(read))
    return Sequence(spans)


def to_arrow(value: Value, length: int) -> pa.Array:
    """Returns the value as an array. Its integers may be narrower than those that Python's would be stored as."""
    value = opened(value)
    if isinstance(value, Dict) and value.members:
        return make_struct({key: to_arrow(forced(each), length) for key, each in value.members.items()}, length, None)
    if value.kind in (list, tuple):
        spans = spans_of(value, length)
        return make_list(spans.lengths, to_arrow(spans.flat, int(spans.lengths.sum())), None)
    if value.kind not in ARROW_TYPES:
        raise Untranslatable(f"a {value.kind.__name__} as a result")
    return scalars(value, length).array


def python_values(value: Value, length: int) -> Iterable[Any]:
    """Returns the value's Python object in each row."""
    if isinstance(value, Constant):
        return repeat(value.value, length)
    if isinstance(value, Scalars) and value.kind in ARROW_TYPES:
        return value.array.to_pylist()
    if isinstance(value, Dict) and value.kind is dict:
        return (dict(zip(value.members, row, strict=True)) for row in _zipped(value.members.values(), length))
    if not isinstance(value, Sequence) or value.kind not in (list, tuple):
        raise Untranslatable(f"a {value.kind.__name__} as an argument")
    if not isinstance(spans := value.content, Spans):
        return map(value.kind, _zipped(spans, length))
    offsets = offsets_of(spans.lengths).tolist()
    items = value.kind(python_values(spans.flat, offsets[-1]))
    return [items[start:stop] for start, stop in pairwise(offsets)]


def _zipped(members: Iterable[Any], length: int) -> Iterable[tuple[Any, ...]]:
    columns = [python_values(forced(member), length) for member in members]
    return zip(*columns, strict=True) if columns else repeat((), length)
