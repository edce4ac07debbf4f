"""Arrow arrays to Python values."""

import json
from collections.abc import Callable
from typing import Any

import pyarrow as pa

from lazyset.features.lazy_row import LazyRow, Undecoded
from lazyset.features.media.base import Media
from lazyset.features.types import Custom, Feature, Json, List, Map, has_media

Decoder = Callable[[Any], Any]


def to_python(column: pa.Array | pa.ChunkedArray, feature: Feature) -> list[Any]:
    values = column.to_pylist()
    decode = decoder(feature)
    return values if decode is None else [decode(value) for value in values]


def to_rows(table: pa.Table, features: dict[str, Feature]) -> list[dict[str, Any]]:
    rows = table.to_pylist() if table.num_columns else [{} for _ in range(table.num_rows)]
    decode = row_decoder({name: features[name] for name in table.column_names})
    return rows if decode is None else list(map(decode, rows))


def row_decoder(features: dict[str, Feature]) -> Decoder | None:
    """Returns a function that decodes a row in place, or None if none is needed. Media wait until they are read."""
    decoders = [
        (name, decode, has_media(feature)) for name, feature in features.items() if (decode := decoder(feature))
    ]
    kind = LazyRow if any(later for _, _, later in decoders) else None

    def decode_row(row: dict[str, Any]) -> dict[str, Any]:
        for name, decode, later in decoders:
            row[name] = Undecoded(row[name], decode, features[name]) if later else decode(row[name])
        return kind(row) if kind else row

    return decode_row if decoders else None


def decoder(feature: Feature) -> Decoder | None:
    """Returns the function that turns a stored value into what users see, or None if they are the same."""
    decode = _decoder_of_present(feature)
    return decode and (lambda value: None if value is None else decode(value))


def _decoder_of_present(feature: Feature) -> Decoder | None:
    match feature:
        case Custom():
            return getattr(feature.own, "decode_example", None) if getattr(feature.own, "decode", True) else None
        case Json(decode=True):
            return json.loads
        case Media() if feature.decodes:
            return feature.decode_example
        case List() if item := decoder(feature.feature):
            return lambda values: [item(value) for value in values]
        case Map() if entry := decoder(feature.value):
            return lambda pairs: [(key, entry(value)) for key, value in pairs]
        case dict() if members := {name: d for name, member in feature.items() if (d := decoder(member))}:
            return lambda struct: struct | {name: decode(struct[name]) for name, decode in members.items()}
    return None
