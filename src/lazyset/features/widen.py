"""The one rule for the type of a column whose batches differ: widen without loss, else use `Json`."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from lazyset.errors import SchemaError
from lazyset.features.cast import MISFITS, cast_array
from lazyset.features.class_label import ClassLabel
from lazyset.features.dtypes import is_number
from lazyset.features.media.base import Media
from lazyset.features.schema import Features
from lazyset.features.types import (
    NULL,
    ArrayND,
    Feature,
    Json,
    List,
    Map,
    Value,
    feature_of,
    leaves,
    storage_type,
    with_members,
)

_MOST_NAMES_SHOWN = 12
_PLAIN_NUMBERS = Value("int64"), Value("float64")
"""`datasets` reads integers beside a blank as floats, so its programs join the two."""


def widen(left: Feature, right: Feature, *, use_json: bool = True) -> Feature:
    """Returns the narrowest feature that holds values of both.

    Without `use_json`, structs unite their fields and any other mix raises `TypeError`.
    """
    if left == right or right == NULL:
        return left
    if left == NULL:
        return right
    for media, other in ((left, right), (right, left)):
        if isinstance(media, Media) and (type(other) is type(media) or storage_type(other) == storage_type(media)):
            return media
    if isinstance(left, Json) or isinstance(right, Json):
        return left if isinstance(left, Json) else right
    if isinstance(left, ArrayND) and isinstance(right, ArrayND) and left.shape[1:] == right.shape[1:]:
        both = widen(left.item, right.item, use_json=use_json)
        if isinstance(both, Value):
            return type(left)((left.shape[0] if left.length == right.length else None, *left.shape[1:]), both.dtype)
    if isinstance(left, List) and isinstance(right, List):
        item = widen(left.feature, right.feature, use_json=use_json)
        if item == left.feature and left.length in (-1, right.length):
            return left
        return List(item, left.length if left.length == right.length else -1)
    if isinstance(left, Map) and isinstance(right, Map):
        return Map(widen(left.key, right.key, use_json=False), widen(left.value, right.value, use_json=use_json))
    if isinstance(left, dict) and isinstance(right, dict) and (left.keys() == right.keys() or not use_json):
        members = {key: widen(left.get(key, NULL), right.get(key, NULL), use_json=use_json) for key in left | right}
        return with_members(left, members)
    scalar = isinstance(left, Value | ClassLabel) and isinstance(right, Value | ClassLabel)
    if scalar and (common := _common_scalar(left, right)):
        return common
    if use_json:
        return Json()
    raise TypeError(f"it mixes {left} and {right}")


def fill_nulls(known: Feature, found: Feature) -> Feature:
    """Returns `known`, with each part that was only ever None given its type from `found`."""
    if known == NULL:
        return found
    if isinstance(known, List) and isinstance(found, List):
        item = fill_nulls(known.feature, found.feature)
        return known if item == known.feature else List(item, known.length)
    if isinstance(known, dict) and isinstance(found, dict):
        return with_members(known, {key: fill_nulls(member, found.get(key, NULL)) for key, member in known.items()})
    return known


def aligned(datasets: Iterable[Features]) -> Features:
    """Returns the columns of all the datasets. A shared column may differ only by nulls, offsets, or int and float."""
    united = Features()
    for number, features in enumerate(datasets):
        for name, feature in features.items():
            known = united[name] = fill_nulls(united.get(name, NULL), feature)
            filled = fill_nulls(feature, known)
            if filled != known and filled in _PLAIN_NUMBERS and known in _PLAIN_NUMBERS:
                united[name] = Value("float64")
            elif _narrow(filled) != _narrow(known):
                raise SchemaError(
                    f"Column {name!r} is {feature} in dataset {number}, but {known} in an earlier one. "
                    f"{advice_for_unlike(name, known, feature)}"
                )
    return united


def advice_for_unlike(name: str, left: Feature, right: Feature) -> str:
    """Returns the way to give a column one type. A cast would keep a label's numbers, and so change its classes."""
    labels = [leaf for side in (left, right) for leaf in leaves(side) if isinstance(leaf, ClassLabel)]
    if len(labels) < 2 or labels[0].names == labels[-1].names:
        return "Give it one type with cast_column."
    names = dict.fromkeys(each for label in labels for each in label.names)
    mapping = {each: number for number, each in enumerate(names)} if len(names) <= _MOST_NAMES_SHOWN else "label2id"
    return f"Call align_labels_with_mapping({mapping}, {name!r}) on each, or make it text with decode_labels()."


def _narrow(feature: Feature) -> Feature:
    match feature:
        case dict():
            return {name: _narrow(member) for name, member in feature.items()}
        case List():
            return List(_narrow(feature.feature), feature.length)
    return feature_of(feature.pa_type) if isinstance(feature, Value) else feature


def holds(feature: Feature, arrays: Iterable[pa.Array]) -> bool:
    """Tells whether every value survives the cast. Types alone cannot tell: a float holds integers up to 2^53."""
    try:
        for array in arrays:
            cast_array(array, feature)
    except MISFITS:
        return False
    return True


def _common_scalar(left: Feature, right: Feature) -> Feature | None:
    first, second = storage_type(left), storage_type(right)
    if first == second:
        return left if isinstance(left, Value) else right if isinstance(right, Value) else Value("int64")
    if is_number(first) and is_number(second):
        common = np.promote_types(*(str(getattr(side, "dtype")) for side in (left, right)))  # noqa: B009
        # Signed beside uint64: uint64 is right unless a value is negative, which `holds` finds out.
        both_integers = pa.types.is_integer(first) and pa.types.is_integer(second)
        return Value("uint64" if both_integers and common.kind == "f" else common.name)
    for same_kind in (pa.types.is_timestamp, pa.types.is_duration, pa.types.is_decimal, pa.types.is_time):
        if same_kind(first) and same_kind(second):
            if pa.types.is_timestamp(first) and first.tz and second.tz and first.tz != second.tz:
                first, second = (pa.timestamp(side.unit, "UTC") for side in (first, second))  # The moments stay.
            schemas = [pa.schema({"_": side}) for side in (first, second)]
            try:
                return Value(str(pa.unify_schemas(schemas, promote_options="permissive").types[0]))
            except pa.ArrowException:
                return None
    return None
