"""Arrow arrays to Python values."""

import json
from collections.abc import Callable
from typing import Any

import pyarrow as pa

from lazyset.features.types import Feature, Json, List, Map

Decoder = Callable[[Any], Any]


def to_python(column: pa.Array | pa.ChunkedArray, feature: Feature) -> list[Any]:
    values = column.to_pylist()
    decode = decoder(feature)
    return values if decode is None else [decode(value) for value in values]


def to_rows(table: pa.Table, features: dict[str, Feature]) -> list[dict[str, Any]]:
    rows = table.to_pylist() if table.num_columns else [{} for _ in range(table.num_rows)]
    for name in table.column_names:
        if decode := decoder(features[name]):
            for row in rows:
                row[name] = decode(row[name])
    return rows


def decoder(feature: Feature) -> Decoder | None:
    """The function that turns a stored value into what users see, or None if they are the same."""
    decode = _decoder_of_present(feature)
    return decode and (lambda value: None if value is None else decode(value))


def _decoder_of_present(feature: Feature) -> Decoder | None:
    match feature:
        case Json(decode=True):
            return json.loads
        case List() if item := decoder(feature.feature):
            return lambda values: [item(value) for value in values]
        case Map() if entry := decoder(feature.value):
            return lambda pairs: [(key, entry(value)) for key, value in pairs]
        case dict() if members := {name: d for name, member in feature.items() if (d := decoder(member))}:
            return lambda struct: struct | {name: decode(struct[name]) for name, decode in members.items()}
    return None
