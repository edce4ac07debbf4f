"""Reaching into a column: a field by its dotted name, the text that a value holds, and media by their bytes."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from lazyset.errors import ColumnError, SchemaError, require_columns
from lazyset.features.arrays import list_parts, make_list, null_mask, single_array, struct_parts
from lazyset.features.dtypes import is_text
from lazyset.features.media.base import Media
from lazyset.features.types import Feature, Json, List, Value, leaves

_MESSAGE_FIELDS = ("content", "text", "value")
"""Where a chat's turn has its words, beside such fields as `role`."""
_FURTHER_FIELDS = ("reasoning_content", "thinking", "tool_calls", "function_call", "input")
"""What else a turn may say. Chats that differ only there are not duplicates."""
_TEXT = pa.large_string()


@dataclass(frozen=True)
class Field:
    """A column, or a field within it. A field of the structs in a list is a list of that field."""

    name: str
    column: str
    path: tuple[str, ...]
    column_feature: Feature
    feature: Feature

    @classmethod
    def named(cls, name: str, features: Mapping[str, Feature]) -> "Field":
        """Returns the column with this name, or else the field that a name such as `meta.url` leads to."""
        if not isinstance(name, str):
            raise TypeError(f"This takes the name of a column, or of a field such as 'meta.url', not {name!r}.")
        column, *path = [name] if name in features or name.split(".")[0] not in features else name.split(".")
        require_columns([column], features)
        return cls(name, column, tuple(path), features[column], _feature_at(name, features[column], tuple(path)))

    def values(self, column: pa.ChunkedArray) -> pa.Array:
        return _values_at(single_array(column), self.column_feature, self.path)

    def require_text(self) -> None:
        if not _has_text(self.feature):
            raise SchemaError(f"This looks in text or chats, and column {self.name!r} holds {self.feature}.")

    def texts(self, column: pa.ChunkedArray) -> pa.ChunkedArray:
        """Returns the text in each row. Several, such as the turns of a chat, are joined by line breaks."""
        if not self.path and isinstance(self.feature, Value):
            return column
        return pa.chunked_array([_texts(self.values(column), self.feature)])

    def digests(self, column: pa.ChunkedArray) -> pa.Array:
        """Returns a key for each value, in which media count by their bytes alone."""
        values = (_with_digests(value, self.feature) for value in self.values(column).to_pylist())
        return pa.array([None if value is None else _digest(repr(value).encode()) for value in values], pa.binary())


def _feature_at(name: str, feature: Feature, path: tuple[str, ...]) -> Feature:
    if not path or isinstance(feature, Json):
        return feature
    if isinstance(feature, List):
        return List(_feature_at(name, feature.feature, path))
    if not isinstance(feature, dict) or path[0] not in feature:
        known = f"The fields there are {list(feature)}." if isinstance(feature, dict) else f"{feature} has no fields."
        raise ColumnError(f"There is no field {path[0]!r} in {name!r}. {known}")
    return _feature_at(name, feature[path[0]], path[1:])


def _values_at(array: pa.Array, feature: Any, path: tuple[str, ...]) -> pa.Array:
    if not path:
        return array
    if isinstance(feature, Json):
        found = (text and _json_at(json.loads(text), path) for text in array.to_pylist())
        return pa.array([None if value is None else json.dumps(value, ensure_ascii=False) for value in found], _TEXT)
    if isinstance(feature, List):
        lengths, items = list_parts(array)
        return make_list(lengths, _values_at(items, feature.feature, path), null_mask(array))
    return _values_at(struct_parts(array)[path[0]], feature[path[0]], path[1:])


def _json_at(value: Any, path: tuple[str, ...]) -> Any:
    if not path:
        return value
    if isinstance(value, list):
        return [_json_at(item, path) for item in value]
    return _json_at(value.get(path[0]), path[1:]) if isinstance(value, dict) else None


def _has_text(feature: Feature) -> bool:
    return any(
        isinstance(leaf, Json) or (isinstance(leaf, Value) and is_text(leaf.pa_type)) for leaf in leaves(feature)
    )


def _texts(array: pa.Array, feature: Feature) -> pa.Array:
    newline = pa.scalar("\n", _TEXT)
    if isinstance(feature, Json):
        found = (text and "\n".join(_json_texts(json.loads(text))) for text in array.to_pylist())
        return pa.array([text or None for text in found], _TEXT)
    if isinstance(feature, List):
        lengths, items = list_parts(array)
        return pc.binary_join(
            make_list(lengths, _texts(items, feature.feature).fill_null(""), null_mask(array)), newline
        )
    if isinstance(feature, dict):
        names = _spoken([name for name, member in feature.items() if _has_text(member)], feature)
        members = [_texts(struct_parts(array)[name], feature[name]).fill_null("") for name in names]
        return pc.if_else(array.is_valid(), pc.binary_join_element_wise(*members, newline), None)
    return array.cast(_TEXT)


def _json_texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | dict):
        for item in value if isinstance(value, list) else map(value.get, _spoken(list(value), value)):
            yield from _json_texts(item)


def _spoken(names: list[str], fields: Mapping[str, Any]) -> list[str]:
    """Returns the fields that hold a turn's words, or all the names if these fields are not those of a turn."""
    is_turn = not {"role", "from", "type"}.isdisjoint(fields)
    message = [name for name in _MESSAGE_FIELDS if is_turn and name in names][:1]
    return message + [name for name in _FURTHER_FIELDS if name in names] if message else names


def _with_digests(value: Any, feature: Feature) -> Any:
    if value is None:
        return None
    if isinstance(feature, Media):
        return _digest(feature.content(value))
    if isinstance(feature, List):
        return [_with_digests(item, feature.feature) for item in value]
    return [_with_digests(value[name], feature[name]) for name in feature] if isinstance(feature, dict) else value


def _digest(content: bytes) -> bytes:
    return hashlib.sha256(content).digest()
