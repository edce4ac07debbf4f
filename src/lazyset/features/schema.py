"""`Features`: the columns of a dataset, and how they are written into Arrow metadata."""

import copy
import json
from collections.abc import Iterable, Mapping
from types import GeneratorType
from typing import Any

import pyarrow as pa

from lazyset.errors import ColumnError, SchemaError, require_columns
from lazyset.features.array_marks import marked_field, with_marked_arrays
from lazyset.features.card_layout import from_card, to_card
from lazyset.features.infer import as_column, declare_column
from lazyset.features.json_layout import from_plain, to_plain
from lazyset.features.media.base import Media
from lazyset.features.named import Disguised, Namesakes, is_foreign
from lazyset.features.reshape import flattened, reordered
from lazyset.features.to_python import decoder
from lazyset.features.types import (
    Feature,
    Json,
    Leaf,
    Value,
    declared_type,
    feature_of,
    identical,
    normalize,
    replace_leaves,
    storage_type,
)

METADATA_KEY = b"huggingface"

# Parquet has no such units, so a file gives these columns back in the next finer one.
_AS_PARQUET_STORES = {"timestamp[s": "timestamp[ms", "time32[s": "time32[ms", "date64": "date32"}


class Features(Disguised, dict[str, Any]):
    """Column names, in order, with the feature of each.

    >>> Features({"text": Value("string"), "ids": [Value("int32")]})
    {'text': Value('string'), 'ids': List(Value('int32'))}
    """

    def __init__(self, /, *args: Any, **kwargs: Any) -> None:
        # `dataclasses.asdict` builds one of these from a generator of the features' fields.
        is_described = bool(args) and type(args[0]) is GeneratorType
        for name, feature in dict(*args, **kwargs).items():
            self[name] = feature if is_described and _is_description(feature) else normalize(feature)

    @property
    def type(self) -> pa.StructType:
        return declared_type(self)

    @property
    def arrow_schema(self) -> pa.Schema:
        """Returns the declared Arrow schema, with these features in its metadata."""
        fields = [marked_field(*column) for column in self.items()]
        return pa.schema(fields, {METADATA_KEY: json.dumps({"info": {"features": self.to_dict()}})})

    @property
    def _column_requires_decoding(self) -> dict[str, bool]:
        """`datasets` reads this, when one of its datasets has these features."""
        return {name: decoder(normalize(feature)) is not None for name, feature in self.items()}

    @classmethod
    def from_arrow_schema(cls, pa_schema: pa.Schema) -> "Features":
        """Returns the features of a schema: those in its metadata where they still describe the column."""
        if len(set(pa_schema.names)) < len(pa_schema.names):
            repeated = sorted({name for name in pa_schema.names if pa_schema.names.count(name) > 1})
            raise SchemaError(f"More than one column is named {repeated[0]!r}. Give each a name of its own.")
        features = cls(
            {field.name: with_marked_arrays(feature_of(field.type, keep_large=True), field) for field in pa_schema}
        )
        for name, recorded in _recorded_features(pa_schema).items():
            if name in features and _describes(recorded, features[name]):
                features[name] = recorded
        return features

    @classmethod
    def from_dict(cls, dic: Mapping[str, Any]) -> "Features":
        """Returns the features that `to_dict` described."""
        return cls({name: from_plain(plain) for name, plain in dic.items()})

    def to_dict(self) -> dict[str, Any]:
        """Returns the features as plain JSON values, in the layout that `datasets` reads."""
        return {name: to_plain(normalize(feature)) for name, feature in self.items()}

    @classmethod
    def from_card(cls, described: Iterable[Mapping[str, Any]]) -> "Features":
        """Returns the features that `to_card` described."""
        return cls(from_card(described))

    def to_card(self) -> list[dict[str, Any]]:
        """Returns the list that a dataset card has under `dataset_info.features`, ready for `yaml.safe_dump`."""
        return to_card(Features(self))

    def copy(self) -> "Features":
        return copy.deepcopy(self)

    def encode_example(self, example: Mapping[str, Any]) -> dict[str, Any]:
        """Returns a row as it is stored: classes as numbers, media as bytes or paths, an absent column as None."""
        if not isinstance(example, Mapping):
            raise SchemaError(f"A row is a dict of values by column, not {example!r}.")
        require_columns(example, self)
        return {name: self.encode_column([example.get(name)], name)[0] for name in self}

    def encode_column(self, column: Iterable[Any], column_name: str) -> list[Any]:
        """Returns one column's values as they would be stored. One that does not fit raises `CastError`."""
        feature, values = self[column_name], as_column(column_name, column)
        stored = declare_column(column_name, values, feature).array
        if (wide := replace_leaves(feature, _unrounded)) != feature:  # 0.1 is to come back as 0.1.
            stored = declare_column(column_name, values, wide).array
        return stored.to_pylist()

    def encode_batch(self, batch: Mapping[str, Iterable[Any]]) -> dict[str, list[Any]]:
        """Applies `encode_column` to a dict of all the columns."""
        require_columns(batch, self)
        if absent := [name for name in self if name not in batch]:
            raise ColumnError(f"The batch lacks the column {absent[0]!r}. Add it, or use encode_column for the others.")
        return {name: self.encode_column(column, name) for name, column in batch.items()}

    def decode_example(self, example: Mapping[str, Any], token_per_repo_id: object = None) -> dict[str, Any]:
        """Returns a stored row with its media and JSON decoded. `token_per_repo_id` is ignored."""
        return {name: self.decode_column([value], name)[0] for name, value in example.items()}

    def decode_column(self, column: Iterable[Any], column_name: str, token_per_repo_id: object = None) -> list[Any]:
        """Returns one column's stored values, decoded."""
        decode = decoder(self[column_name])
        return list(column if decode is None else map(decode, column))

    def decode_batch(
        self, batch: Mapping[str, Iterable[Any]], token_per_repo_id: object = None
    ) -> dict[str, list[Any]]:
        """Applies `decode_column` to a dict of any of the columns."""
        return {name: self.decode_column(column, name) for name, column in batch.items()}

    def flatten(self, max_depth: int = 16) -> "Features":
        """Returns a column `struct.field` for each field, down to `max_depth`, where 1 is the columns themselves."""
        features: dict[str, Feature] = self
        for _ in range(1, max_depth):
            before, features = features, flattened(features)
            if features.keys() == before.keys():
                break
        return Features(features).copy()

    def reorder_fields_as(self, other: Mapping[str, Feature]) -> "Features":
        """Returns these features, with the columns and every struct's fields in the order that `other` has.

        They are of the same library as `other`. A real `Dataset` takes its features from here, and needs its own types.
        """
        ordered = Features(reordered(self, Features(other)))
        return Namesakes.exported(ordered) if is_foreign(other) else ordered


def pick(features: Mapping[str, Feature], names: Iterable[str]) -> Features:
    picked = Features()
    picked.update((name, features[name]) for name in names)
    return picked


def stored_alike(left: Mapping[str, Feature], right: Mapping[str, Feature]) -> bool:
    """Tells whether the columns, in any order, need no cast to go from one to the other."""
    return left.keys() == right.keys() and all(identical(feature, right[name]) for name, feature in left.items())


def storage_schema(features: Mapping[str, Feature]) -> pa.Schema:
    return pa.schema({name: storage_type(feature) for name, feature in features.items()})


def empty_table(features: Mapping[str, Feature]) -> pa.Table:
    """Returns a table without rows. `Schema.empty_table` would fail on JSON inside a list."""
    return pa.table({name: pa.nulls(0, storage_type(feature)) for name, feature in features.items()})


def _is_description(value: object) -> bool:
    return type(value) is dict and (type(value.get("_type")) is str or any(map(_is_description, value.values())))


def _describes(recorded: Feature, found: Feature) -> bool:
    """Tells whether a recorded feature fits a column. An `ArrayND` has fixed lengths only in lazyset's cache."""
    physical = _physical_type(found)
    return physical == _physical_type(recorded) or physical == _physical_type(feature_of(declared_type(recorded)))


def _unrounded(leaf: Leaf) -> Feature:
    return Value("float64") if isinstance(leaf, Value) and leaf.dtype in ("float16", "float32") else leaf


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
    """Returns the features in the schema's metadata, less those that cannot be read."""
    try:
        described = dict(json.loads((schema.metadata or {})[METADATA_KEY])["info"]["features"])
    except (KeyError, TypeError, ValueError):
        return {}
    recorded = {}
    for name, plain in described.items():
        try:
            recorded[name] = from_plain(plain)
        except (KeyError, TypeError, ValueError):
            continue
    return recorded
