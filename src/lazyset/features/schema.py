"""`Features`: the columns of a dataset, and how they are written into Arrow metadata."""

import copy
import json
from collections.abc import Iterable, Mapping
from inspect import signature
from typing import Any

import pyarrow as pa

from lazyset.errors import SchemaError
from lazyset.features.class_label import ClassLabel
from lazyset.features.media.audio import Audio
from lazyset.features.media.base import Media
from lazyset.features.media.image import Image
from lazyset.features.media.video import Video
from lazyset.features.types import (
    Feature,
    Json,
    LargeList,
    Leaf,
    List,
    Map,
    Sequence,
    Value,
    declared_type,
    feature_of,
    identical,
    normalize,
    replace_leaves,
    storage_type,
)

METADATA_KEY = b"huggingface"
KINDS: dict[str, Any] = {kind.__name__: kind for kind in (Json, Image, Audio, Video)}
"""The features that are described by their keyword arguments alone."""

# Parquet has no such units, so a file gives these columns back in the next finer one.
_AS_PARQUET_STORES = {"timestamp[s": "timestamp[ms", "time32[s": "time32[ms", "date64": "date32"}


class Features(dict[str, Any]):
    """Column names, in order, with the feature of each.

    >>> Features({"text": Value("string"), "ids": [Value("int32")]})
    {'text': Value('string'), 'ids': List(Value('int32'))}
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__((name, normalize(feature)) for name, feature in dict(*args, **kwargs).items())

    @property
    def type(self) -> pa.StructType:
        return declared_type(self)

    @property
    def arrow_schema(self) -> pa.Schema:
        """The declared Arrow schema, with these features in its metadata."""
        return pa.schema(self.type, {METADATA_KEY: json.dumps({"info": {"features": self.to_dict()}})})

    @classmethod
    def from_arrow_schema(cls, pa_schema: pa.Schema) -> "Features":
        """The features of a schema: those in its metadata where they still describe the column."""
        if len(set(pa_schema.names)) < len(pa_schema.names):
            repeated = sorted({name for name in pa_schema.names if pa_schema.names.count(name) > 1})
            raise SchemaError(f"More than one column is named {repeated[0]!r}. Give each a name of its own.")
        features = cls({field.name: feature_of(field.type, keep_large=True) for field in pa_schema})
        for name, recorded in _recorded_features(pa_schema).items():
            if name in features and _physical_type(recorded) == _physical_type(features[name]):
                features[name] = recorded
        return features

    @classmethod
    def from_dict(cls, dic: Mapping[str, Any]) -> "Features":
        """The inverse of `to_dict`."""
        return cls({name: _from_plain(plain) for name, plain in dic.items()})

    def to_dict(self) -> dict[str, Any]:
        """The features as plain JSON values, in the layout that `datasets` reads."""
        return {name: _to_plain(normalize(feature)) for name, feature in self.items()}

    def copy(self) -> "Features":
        return copy.deepcopy(self)


def pick(features: Mapping[str, Feature], names: Iterable[str]) -> Features:
    picked = Features()
    picked.update((name, features[name]) for name in names)
    return picked


def stored_alike(left: Mapping[str, Feature], right: Mapping[str, Feature]) -> bool:
    """Whether the columns, in any order, need no cast to go from one to the other."""
    return left.keys() == right.keys() and all(identical(feature, right[name]) for name, feature in left.items())


def storage_schema(features: Mapping[str, Feature]) -> pa.Schema:
    return pa.schema({name: storage_type(feature) for name, feature in features.items()})


def empty_table(features: Mapping[str, Feature]) -> pa.Table:
    """`Schema.empty_table` fails on JSON inside a list."""
    return pa.table({name: pa.nulls(0, storage_type(feature)) for name, feature in features.items()})


def _physical_type(feature: Feature) -> pa.DataType:
    def as_stored(leaf: Leaf) -> Feature:
        if isinstance(leaf, Json | Media):
            return leaf
        dtype = leaf.dtype
        for unit, stored in _AS_PARQUET_STORES.items():
            dtype = dtype.replace(unit, stored)
        return Value(dtype)

    return storage_type(replace_leaves(feature, as_stored))


def _recorded_features(schema: pa.Schema) -> dict[str, Feature]:
    """Metadata only refines the Arrow types, so a column that it does not describe keeps its own."""
    try:
        described = dict(json.loads((schema.metadata or {})[METADATA_KEY])["info"]["features"])
    except (KeyError, TypeError, ValueError):
        return {}
    recorded = {}
    for name, plain in described.items():
        try:
            recorded[name] = _from_plain(plain)
        except (KeyError, TypeError, ValueError):
            continue
    return recorded


def _to_plain(feature: Feature) -> dict[str, Any]:
    fields: dict[str, Any]
    match feature:
        case dict():
            return {name: _to_plain(member) for name, member in feature.items()}
        case Value():
            fields = {"dtype": feature.dtype}
        case ClassLabel():
            fields = {"names": list(feature.names)}
        case List():
            fields = {"feature": _to_plain(feature.feature)}
            if feature.length >= 0:
                fields["length"] = feature.length
        case Map():
            fields = {"key": _to_plain(feature.key), "value": _to_plain(feature.value)}
        case Media():
            fields = feature.parameters()
        case Json():
            fields = {} if feature.decode else {"decode": False}
    return {**fields, "_type": type(feature).__name__}


def _from_plain(plain: Any) -> Feature:
    match plain:
        case [item]:
            return List(_from_plain(item))
        case {"_type": "Value"}:
            return Value(plain["dtype"])
        case {"_type": "ClassLabel"}:
            return ClassLabel(plain.get("num_classes"), plain.get("names"))
        case {"_type": "List"}:
            return List(_from_plain(plain["feature"]), plain.get("length", -1))
        case {"_type": "Sequence"}:
            return Sequence(_from_plain(plain["feature"]), plain.get("length", -1))
        case {"_type": "LargeList"}:
            return LargeList(_from_plain(plain["feature"]))
        case {"_type": "Map"}:
            return Map(_from_plain(plain["key"]), _from_plain(plain["value"]))
        case {"_type": str(kind)} if kind in KINDS:
            known = signature(KINDS[kind]).parameters
            return KINDS[kind](**{key: value for key, value in plain.items() if key in known})
        case {"_type": str(kind)}:
            raise ValueError(f"lazyset has no feature of type {kind!r}.")
        case dict():
            return {name: _from_plain(member) for name, member in plain.items()}
    raise ValueError(f"{plain!r} does not describe a feature.")
