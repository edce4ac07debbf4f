"""The features, and their two Arrow types.

The *declared* type is the one `datasets` uses, and the one users and files see. The *storage* type is
what rows have inside lazyset: the same, with 64-bit offsets at every depth, and with the lengths of an `ArrayND` fixed.
"""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import reduce
from numbers import Integral
from typing import Any, ClassVar, TypeAlias, cast

import pyarrow as pa

from lazyset.features.class_label import ClassLabel
from lazyset.features.dtypes import canonical_dtype, dtype_of, is_bytes, is_json, is_list, is_text, parse_dtype
from lazyset.features.media.base import Media
from lazyset.features.named import Named, Namesakes, described_by, is_foreign, with_type_field

JSON_STORAGE = pa.json_(pa.large_string())


@with_type_field
@dataclass(repr=False, eq=False)
class Value(Named):
    """A scalar, named as Arrow names it: `Value("int32")`, `Value("timestamp[us, tz=UTC]")`."""

    dtype: str
    id: str | None = field(default=None, compare=False)

    def __post_init__(self) -> None:
        self.dtype = canonical_dtype(self.dtype)
        parse_dtype(self.dtype)

    @property
    def pa_type(self) -> pa.DataType:
        return parse_dtype(self.dtype)

    def __call__(self) -> pa.DataType:
        return self.pa_type

    def __repr__(self) -> str:
        return f"Value({self.dtype!r})"


@with_type_field
@dataclass(repr=False, eq=False)
class List(Named):
    """A list of `feature`, of any length or of exactly `length` items."""

    feature: "Feature"
    length: int = -1
    id: str | None = field(default=None, compare=False)

    def __post_init__(self) -> None:
        self.feature = normalize(self.feature)

    def __repr__(self) -> str:
        length = f", length={self.length}" if self.length >= 0 else ""
        return f"{type(self).__name__}({self.feature!r}{length})"


@described_by("feature", "id")
class LargeList(List):
    """A `List` that is declared with 64-bit offsets. Inside lazyset every list has them."""

    def __init__(self, feature: "Feature", id: str | None = None) -> None:
        super().__init__(feature, id=id)


@described_by("shape", "dtype", "id")
class ArrayND(List):
    """An array of `dtype` with this `shape`, whose first dimension may be None for any length.

    It is stored as lists of fixed lengths, so whatever handles a `List` handles it, and no row can have another shape.
    """

    ndim: ClassVar[int]

    def __init__(self, shape: Iterable[int | None], dtype: str, id: str | None = None) -> None:
        sizes = tuple(shape)
        fixed = sizes[1:] if sizes and sizes[0] is None else sizes
        if len(sizes) != self.ndim or not all(isinstance(size, Integral) and 0 < int(size) < 2**31 for size in fixed):
            raise ValueError(
                f"The shape of an {type(self).__name__} is {self.ndim} positive numbers, of which only the first "
                f"may be None, not {sizes}."
            )
        feature: Feature = Value(dtype)
        for size in reversed(sizes[1:]):
            feature = List(feature, int(size or -1))
        super().__init__(feature, int(sizes[0] or -1), id)

    @property
    def _levels(self) -> list[Any]:
        levels: list[Any] = [self]
        while isinstance(levels[-1], List):
            levels.append(levels[-1].feature)
        return levels

    @property
    def shape(self) -> tuple[Any, ...]:
        return tuple(None if level.length < 0 else level.length for level in self._levels[:-1])

    @property
    def item(self) -> Value:
        return self._levels[-1]

    @property
    def dtype(self) -> str:
        return self.item.dtype

    def parameters(self) -> dict[str, Any]:
        return {"shape": self.shape, "dtype": self.dtype}

    def __call__(self) -> pa.DataType:
        """Returns the Arrow type. `datasets` needs its own extension type here, so it gets that once it is imported."""
        theirs = Namesakes.their_class(self._type)
        return theirs(self.shape, self.dtype)() if theirs and theirs is not type(self) else declared_type(self)

    def __repr__(self) -> str:
        return f"{type(self).__name__}(shape={self.shape}, dtype={self.dtype!r})"


class Array2D(ArrayND):
    ndim = 2


class Array3D(ArrayND):
    ndim = 3


class Array4D(ArrayND):
    ndim = 4


class Array5D(ArrayND):
    ndim = 5


ARRAYS = (Array2D, Array3D, Array4D, Array5D)


class NamedStruct(Named, dict[str, Any]):
    """A feature with a name of its own that is stored as a struct. It is the dict of that struct's fields."""

    dtype = "dict"

    def parameters(self) -> dict[str, Any]:
        raise NotImplementedError

    def encode_example(self, value: Mapping[str, Any], /) -> Mapping[str, Any]:
        return value

    def flatten(self) -> dict[str, Any]:
        return dict(self)

    def __call__(self) -> pa.DataType:
        return declared_type(self)

    def __eq__(self, other: object) -> bool:
        other = Namesakes.converted(other) if is_foreign(other) else other
        return type(other) is type(self) and self.parameters() == other.parameters()

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{key}={value!r}' for key, value in self.parameters().items())})"


@with_type_field
@dataclass(eq=False)
class Map(Named):
    """Arrow's map type. A value is a list of `(key, value)` pairs."""

    key: "Feature"
    value: "Feature"

    @property
    def entries(self) -> List:
        return List({"key": self.key, "value": self.value})


@with_type_field
@dataclass(eq=False)
class Json(Named):
    """Any JSON value, stored as text. It is the type of a column whose values have no one shape."""

    decode: bool = True
    id: str | None = field(default=None, compare=False, repr=False)
    pa_type = pa.json_()

    def __call__(self) -> pa.DataType:
        return self.pa_type

    def encode_example(self, example_data: Any) -> str:
        """Returns a value's JSON text."""
        return json.dumps(example_data, ensure_ascii=False)

    def decode_example(self, example_data: str, token_per_repo_id: object = None) -> Any:
        """Returns the value that some JSON text spells. `token_per_repo_id` is ignored."""
        return json.loads(example_data)


Leaf: TypeAlias = Value | ClassLabel | Json | Media
Feature: TypeAlias = Leaf | List | Map | dict[str, Any]

NULL = Value("null")
STORED_MEDIA = {"bytes": Value("binary"), "path": Value("string")}


class _MatchesLists(type):
    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, List) and not isinstance(instance, ArrayND | LargeList)


class Sequence(metaclass=_MatchesLists):
    """The older spelling of `List`. A sequence of a dict is a dict of lists."""

    def __new__(cls, feature: Feature, length: int = -1, id: str | None = None) -> Any:
        if isinstance(feature, dict) and not isinstance(feature, NamedStruct):
            return {name: List(member, length) for name, member in feature.items()}
        return List(feature, length, id)


def normalize(feature: object) -> Feature:
    """Returns a feature that a user wrote with `[x]` spelled as `List(x)`, or raises if it is no feature."""
    if isinstance(feature, Named):
        return cast(Feature, feature)
    if isinstance(feature, Mapping):
        return {name: normalize(member) for name, member in feature.items()}
    if isinstance(feature, list | tuple) and len(feature) == 1:
        return List(feature[0])
    if is_foreign(feature):
        return Namesakes.converted(feature)
    if callable(feature) and not isinstance(feature, type) and isinstance(arrow_type := feature(), pa.DataType):
        return _custom(feature, feature_of(arrow_type))
    raise TypeError(f"{feature!r} is not a feature. Use Value('int64'), ClassLabel, List, Json or a dict of them.")


class Custom(Named):
    """A user's own feature, as the feature that stores its values. Its other attributes are those of `own`.

    `own()` gives the Arrow type. It may have `encode_example`, and `decode_example` unless its `decode` is False.
    """

    own: Any

    def __getattr__(self, name: str) -> Any:
        if name == "own" or name.startswith("__"):
            raise AttributeError(name)
        return getattr(self.own, name)

    def __eq__(self, other: object) -> bool:
        own = other.own if isinstance(other, Custom) else other
        return type(own) is type(self.own) and (own == self.own or vars(own) == vars(self.own))

    def __repr__(self) -> str:
        return repr(self.own)


class _CustomValue(Custom, Value):
    pass


class _CustomList(Custom, List):
    pass


class _CustomStruct(Custom, NamedStruct):
    pass


def _custom(own: object, stored: Feature) -> Feature:
    custom: Any
    match stored:
        case Value():
            custom = _CustomValue(stored.dtype)
        case List():
            custom = _CustomList(stored.feature, stored.length)
        case dict():
            custom = _CustomStruct(stored)
        case _:
            raise TypeError(f"{own!r} is stored as {stored}. A feature of your own takes a scalar, a list or a struct.")
    custom.own = own
    return custom


def stored_as(custom: Any) -> Feature:
    """Returns the plain feature that stores the values of a user's own."""
    return feature_of(declared_type(custom))


def customs(feature: Feature) -> Iterator[Any]:
    """Yields the users' own features at any depth."""
    if isinstance(feature, Custom):
        yield feature.own
    elif isinstance(feature, dict | List):
        for member in feature.values() if isinstance(feature, dict) else [feature.feature]:
            yield from customs(member)


def leaves(feature: Feature) -> Iterator[Leaf]:
    match feature:
        case dict():
            for member in feature.values():
                yield from leaves(member)
        case List():
            yield from leaves(feature.feature)
        case Map():
            yield from leaves(feature.entries)
        case _:
            yield feature


def identical(left: Feature, right: Feature) -> bool:
    """Tells whether features are equal and order their structs' fields alike, which `==` overlooks."""
    return left == right and (not isinstance(left, dict | List | Map) or storage_type(left) == storage_type(right))


def has_media(feature: Feature) -> bool:
    """Tells whether reading a value decodes an image, a sound or a video."""
    return any(isinstance(leaf, Media) and leaf.decodes for leaf in leaves(feature))


def with_members(struct: dict[str, Any], members: dict[str, Any]) -> dict[str, Any]:
    """Returns the members as a struct. A `NamedStruct` keeps its name if they are its own."""
    return struct if isinstance(struct, NamedStruct) and dict(struct) == members else members


def replace_leaves(feature: Feature, change: Callable[[Leaf], Feature]) -> Feature:
    match feature:
        case Custom():
            return feature
        case dict():
            return with_members(feature, {name: replace_leaves(member, change) for name, member in feature.items()})
        case ArrayND() if isinstance(item := change(feature.item), Value):
            return type(feature)(feature.shape, item.dtype)
        case LargeList():
            return LargeList(replace_leaves(feature.feature, change))
        case List():
            return List(replace_leaves(feature.feature, change), feature.length)
        case Map():
            return Map(replace_leaves(feature.key, change), replace_leaves(feature.value, change))
        case _:
            return change(feature)


def without_empty_structs(feature: Feature) -> Feature:
    """Returns the feature with `Json` for each struct without fields, which Parquet cannot store."""
    if isinstance(feature, dict):
        return (
            with_members(feature, {name: without_empty_structs(each) for name, each in feature.items()})
            if feature
            else Json()
        )
    if isinstance(feature, List) and (item := without_empty_structs(feature.feature)) != feature.feature:
        return List(item, feature.length)
    return feature


def declared_type(feature: Feature) -> pa.DataType:
    return _arrow_type(feature, large=False)


def storage_type(feature: Feature) -> pa.DataType:
    return _arrow_type(feature, large=True)


def _arrow_type(feature: Feature, large: bool) -> pa.DataType:
    match feature:
        case dict():
            return pa.struct({name: _arrow_type(member, large) for name, member in feature.items()})
        case List():
            if not large and isinstance(feature, ArrayND):
                return reduce(lambda inner, _: pa.list_(inner), feature.shape, feature.item.pa_type)
            item = _arrow_type(feature.feature, large)
            if feature.length >= 0:
                return pa.list_(item, feature.length)
            return pa.large_list(item) if large or isinstance(feature, LargeList) else pa.list_(item)
        case Map():
            return pa.map_(_arrow_type(feature.key, large), _arrow_type(feature.value, large))
        case Json():
            return JSON_STORAGE if large else pa.json_()
        case Media():
            return _arrow_type(STORED_MEDIA, large)
    if large and is_text(feature.pa_type):
        return pa.large_string()
    if large and is_bytes(feature.pa_type):
        return pa.large_binary()
    return feature.pa_type


def feature_of(arrow_type: pa.DataType, *, keep_large: bool = False) -> Feature:
    """Returns the feature for an Arrow type. Only with `keep_large` do 64-bit offsets show in it."""
    if is_json(arrow_type):
        return Json()
    if isinstance(arrow_type, pa.BaseExtensionType) and arrow_type != pa.uuid():
        return feature_of(arrow_type.storage_type, keep_large=keep_large)
    if pa.types.is_dictionary(arrow_type) or pa.types.is_run_end_encoded(arrow_type):
        return feature_of(arrow_type.value_type, keep_large=keep_large)
    if pa.types.is_struct(arrow_type):
        return {member.name: feature_of(member.type, keep_large=keep_large) for member in arrow_type}
    if pa.types.is_map(arrow_type):
        return Map(*(feature_of(t, keep_large=keep_large) for t in (arrow_type.key_type, arrow_type.item_type)))
    if is_list(arrow_type):
        item = feature_of(arrow_type.value_type, keep_large=keep_large)
        if keep_large and pa.types.is_large_list(arrow_type):
            return LargeList(item)
        return List(item, getattr(arrow_type, "list_size", -1))
    if not keep_large and (is_text(arrow_type) or is_bytes(arrow_type)):
        return Value("string" if is_text(arrow_type) else "binary")
    return Value(dtype_of(arrow_type))
