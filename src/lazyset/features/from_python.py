"""Python values to Arrow arrays of storage types.

`pyarrow.array` alone turns `True` beside 1.5 into 1.0, cuts 1.5 down to a declared integer and drops the
keys that a struct lacks. So nesting is handled here, and pyarrow only ever sees values of one kind.
"""

import datetime
import json
from collections.abc import Mapping, Sequence, Set
from functools import lru_cache
from itertools import chain
from operator import itemgetter
from types import NoneType
from typing import Any

import numpy as np
import pyarrow as pa

from lazyset.features.arrays import Integers, list_parts, make_fixed_list, make_list, make_map, make_struct
from lazyset.features.class_label import ClassLabel
from lazyset.features.dtypes import is_number
from lazyset.features.lazy_row import Undecoded
from lazyset.features.media.base import Media
from lazyset.features.ndarrays import require_whole
from lazyset.features.numbers import integer_lists, plain_numbers
from lazyset.features.scalars import cast_scalars
from lazyset.features.types import (
    JSON_STORAGE,
    STORED_MEDIA,
    ArrayND,
    Custom,
    Feature,
    Json,
    List,
    Map,
    NamedStruct,
    Value,
    storage_type,
    stored_as,
)

_PLAIN_TYPES = {
    frozenset({str}): pa.large_string(),
    frozenset({bytes}): pa.large_binary(),
    frozenset({bool}): pa.bool_(),
    frozenset({float}): pa.float64(),
    frozenset({int}): pa.int64(),
    frozenset({int, float}): pa.float64(),
    frozenset(): pa.null(),
}
_KINDS: tuple[tuple[str, Any], ...] = (
    ("bool", bool | np.bool_),
    ("duration", datetime.timedelta | np.timedelta64),
    ("number", int | float | np.number),
    ("text", str),
    ("bytes", bytes | bytearray | memoryview),
    ("timestamp", datetime.datetime | np.datetime64),
    ("struct", Mapping),
    ("list", Sequence | Set),
)


class MixedTypesError(ValueError):
    """Values that no one Arrow type holds."""


def infer_array(values: Sequence[Any], *, use_json: bool) -> pa.Array:
    """Returns an array that holds the values unchanged.

    With `use_json`, mixed types and dicts with uneven keys become JSON. Without it the former raise and the
    latter are filled with None.
    """
    if (numbers := plain_numbers(values)) is not None:
        return numbers
    if (lists := integer_lists(values)) is not None:
        return lists.cast(pa.large_list(pa.int64()))
    values, types = _unwrapped(values)
    present = types - {NoneType}
    kinds = {_kind(cls) for cls in present}
    try:
        if len(kinds) > 1:
            raise MixedTypesError(f"it mixes {' and '.join(sorted(cls.__name__ for cls in present))}")
        if kinds == {"struct"}:
            return _infer_structs(values, types, use_json)
        if kinds == {"list"}:
            lengths, items = _flatten(values, types)
            inner = from_ndarray(items) if isinstance(items, np.ndarray) else infer_array(items, use_json=use_json)
            return make_list(lengths, inner, _mask(values, types))
        return _infer_scalars(values, present)
    except MixedTypesError:
        if not use_json:
            raise
        return to_json_array(values)


def encode_array(values: Sequence[Any], feature: Feature) -> pa.Array:
    """Returns the values as an array of `feature`. One that does not fit raises `ValueError` or `TypeError`."""
    if isinstance(feature, Custom):
        encode = getattr(feature.own, "encode_example", lambda value: value)
        return encode_array([None if value is None else encode(value) for value in values], stored_as(feature))
    if isinstance(feature, Value | ClassLabel) and (numbers := plain_numbers(values)) is not None:
        return cast_scalars(numbers, feature)
    match feature:
        case List(feature=Value() as item) if is_number(item.pa_type) and (lists := integer_lists(values)):
            lengths, items = list_parts(lists)
            return list_of(feature, lengths, cast_scalars(items, item), None)
    values, types = _unwrapped(values)
    kinds = {_kind(cls) for cls in types - {NoneType}}
    if not kinds:
        return pa.nulls(len(values), storage_type(feature))
    mask = _mask(values, types)
    match feature:
        case Json():
            if not feature.decode:  # Such a column is read as JSON text, so that is what comes back.
                values = [json.loads(value) if isinstance(value, str) else value for value in values]
            return to_json_array(values)
        case Media():
            stored = [None if value is None else feature.encode_example(value) for value in values]
            return encode_array(stored, STORED_MEDIA)
        case dict():
            _require_kind(kinds, "struct", "a dict")
            if isinstance(feature, NamedStruct):
                values = [None if value is None else feature.encode_example(value) for value in values]
            if extra := [key for key in _keys(values) if key not in feature]:
                raise ValueError(f"the struct has no field {extra[0]!r}")
            members = {name: encode_array(_member(values, name), inner) for name, inner in feature.items()}
            return make_struct(members, len(values), mask)
        case Map():
            pairs = [value.items() if isinstance(value, Mapping) else value or () for value in values]
            entries = [{"key": key, "value": value} for key, value in chain.from_iterable(pairs)]
            lengths = np.array([len(pair) for pair in pairs], np.int64)
            return make_map(lengths, encode_array(entries, feature.entries.feature), mask)
        case List():
            _require_kind(kinds, "list", "a list")
            lengths, items = _flatten(values, types)
            return list_of(feature, lengths, _encode_items(items, feature.feature), mask)
        case ClassLabel() if "text" in kinds:
            values = [feature.str2int(value) if isinstance(value, str) else value for value in values]
    if kinds & {"struct", "list"}:
        raise TypeError("a list or dict is not a single value")
    try:
        return cast_scalars(infer_array(values, use_json=False), feature)
    except MixedTypesError:
        if len(values) == 1:
            raise
        return pa.concat_arrays([encode_array([value], feature) for value in values])


def list_of(feature: List, lengths: Integers, items: pa.Array, mask: pa.Array | None) -> pa.Array:
    """Returns the items, which are stored as the feature's, gathered into its lists."""
    fixed = feature.length >= 0
    lists = make_fixed_list(lengths, items, mask, feature.length) if fixed else make_list(lengths, items, mask)
    return require_whole(lists, feature) if isinstance(feature, ArrayND) else lists


def from_ndarray(array: np.ndarray) -> pa.Array:
    """Returns an array with a value for each index of the first axis. Further axes become nested lists."""
    if array.dtype.kind in "OUS" or isinstance(array, np.ma.MaskedArray):
        return infer_array(array.tolist(), use_json=True)
    # The copy cuts the tie to an array that its owner may write to again.
    result = pa.array(array.astype(array.dtype.newbyteorder("="), order="C").reshape(-1))
    for axis in range(array.ndim - 1, 0, -1):
        count = int(np.prod(array.shape[:axis]))
        result = make_list(np.full(count, array.shape[axis]), result, None)
    return result


def to_json_array(values: Sequence[Any]) -> pa.Array:
    texts = [None if value is None else dump_json(value) for value in values]
    return pa.ExtensionArray.from_storage(JSON_STORAGE, pa.array(texts, pa.large_string()))


def as_numpy(value: Any) -> np.ndarray:
    """Returns a tensor of any framework, or a series, as a numpy array."""
    if hasattr(value, "detach"):
        value = value.detach().cpu()
        return (value.float() if str(value.dtype).endswith("bfloat16") else value).numpy()
    array = np.asanyarray(value)
    return array.astype(np.float32) if array.dtype.name == "bfloat16" else array


def _jsonable(value: Any) -> Any:
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    raise TypeError(f"its values have no one type, and JSON cannot hold a {type(value).__name__}")


dump_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), default=_jsonable).encode


@lru_cache(maxsize=512)
def _kind(cls: type) -> str:
    if cls is np.ndarray:
        return "list"
    if (
        cls is Undecoded
        or cls.__name__ in ("NAType", "NaTType")
        or issubclass(cls, pa.Scalar | pa.Array | pa.ChunkedArray)
    ):
        return "wrapped"
    if hasattr(cls, "__array__") and not issubclass(cls, np.generic):
        return "wrapped"
    return next((kind for kind, classes in _KINDS if issubclass(cls, classes)), cls.__name__)


def _unwrapped(values: Sequence[Any]) -> tuple[Sequence[Any], frozenset[type]]:
    """Returns the values with tensors and other libraries' scalars made plain, and the classes among them."""
    types = frozenset(map(type, values))
    if any(cls is np.ndarray or _kind(cls) == "wrapped" for cls in types):
        values = [_unwrap(value) for value in values]
        types = frozenset(map(type, values))
    return values, types


def _unwrap(value: Any) -> Any:
    cls: type = type(value)
    if _kind(cls) == "wrapped":
        if isinstance(value, Undecoded):
            return value.stored
        if isinstance(value, pa.Scalar):
            return value.as_py()
        if isinstance(value, pa.Array | pa.ChunkedArray):
            return value.to_pylist()
        if not hasattr(value, "__array__"):
            return None
        value = as_numpy(value)
        if isinstance(value, np.ma.MaskedArray):
            return value.tolist()
    return value[()] if isinstance(value, np.ndarray) and value.ndim == 0 else value


def _mask(values: Sequence[Any], types: Set[type]) -> pa.Array | None:
    return pa.array([value is None for value in values], pa.bool_()) if NoneType in types else None


def _require_kind(kinds: Set[str], wanted: str, description: str) -> None:
    if kinds != {wanted}:
        raise TypeError(f"the value is not {description}")


def _keys(values: Sequence[Any]) -> list[Any]:
    return list(dict.fromkeys(chain.from_iterable(value for value in values if value is not None)))


def _even_members(values: Sequence[Any]) -> dict[Any, list[Any]] | None:
    """Returns the members of plain dicts, if all have the same keys. No loop here runs in Python."""
    if len(set(map(len, values))) > 1:
        return None
    try:
        return {key: list(map(itemgetter(key), values)) for key in values[0]}
    except KeyError:
        return None


def _member(values: Sequence[Any], key: str) -> list[Any]:
    return [None if value is None else value.get(key) for value in values]


def _infer_structs(values: Sequence[Any], types: Set[type], use_json: bool) -> pa.Array:
    even = _even_members(values) if types == {dict} else None
    keys = _keys(values) if even is None else list(even)
    if odd := [key for key in keys if not isinstance(key, str)]:
        # JSON writes a number as text, which loses nothing unless that text is a key too.
        numbers = all(isinstance(key, int | float) for key in odd) and set(keys).isdisjoint(map(dump_json, odd))
        raise (MixedTypesError if numbers else TypeError)(f"dict keys must be strings, not {odd[0]!r}")
    if use_json and even is None and any(value is not None and len(value) != len(keys) for value in values):
        try:
            return to_json_array(values)
        except TypeError:
            pass  # Bytes or dates inside: filling in the absent keys is the nearest faithful form.
    members = {key: infer_array(even[key] if even else _member(values, key), use_json=use_json) for key in keys}
    return make_struct(members, len(values), _mask(values, types))


def _flatten(values: Sequence[Any], types: Set[type]) -> tuple[Integers, Any]:
    """Returns each list's length, and all the items. These are one numpy array if the lists are alike arrays."""
    if NoneType in types:
        lengths = np.array([0 if value is None else len(value) for value in values], np.int64)
        values = [value for value in values if value is not None]
    else:
        lengths = np.fromiter(map(len, values), np.int64, len(values))
    if types <= {np.ndarray, NoneType} and len({(value.dtype, value.shape[1:]) for value in values}) == 1:
        return lengths, np.concatenate(values)
    items: list[Any] = []
    for value in values:
        items.extend(value)
    return lengths, items


def _encode_items(items: Any, feature: Feature) -> pa.Array:
    if isinstance(items, np.ndarray):
        if items.ndim == 1 and items.dtype.kind in "biuf" and not isinstance(feature, dict | List | Map | Json | Media):
            return cast_scalars(pa.array(items), feature)
        if items.ndim > 1 and items.size and isinstance(feature, List):
            inner = _encode_items(items.reshape(-1, *items.shape[2:]), feature.feature)
            return list_of(feature, np.full(len(items), items.shape[1]), inner, None)
        items = list(items)
    return encode_array(items, feature)


def _infer_scalars(values: Sequence[Any], types: frozenset[type]) -> pa.Array:
    if types in _PLAIN_TYPES:
        try:
            return pa.array(values, _PLAIN_TYPES[types])
        except (OverflowError, pa.ArrowInvalid):
            if types == {int} and all(value is None or 0 <= value < 2**64 for value in values):
                return pa.array(values, pa.uint64())
            raise MixedTypesError("an integer is too large for the type that the other values need") from None
    kind = _kind(next(iter(types)))
    if kind in ("text", "bytes"):
        return pa.array(values, pa.large_string() if kind == "text" else pa.large_binary())
    if kind == "timestamp" and len({getattr(v, "tzinfo", None) is None for v in values if v is not None}) > 1:
        raise TypeError("it mixes times with and without a time zone")
    try:
        return pa.array(values)
    except (OverflowError, pa.ArrowException):
        if kind == "number":
            raise MixedTypesError("its numbers have no common type") from None
        names = " or ".join(sorted(cls.__name__ for cls in types))
        raise TypeError(f"Arrow cannot store a {names}; convert it to numbers, text, bytes, lists or dicts") from None
