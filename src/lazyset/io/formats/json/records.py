"""JSON objects that Python has parsed, as a table."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

import pyarrow as pa

from lazyset.errors import SchemaError
from lazyset.features import Feature, Features, Json, List, Value
from lazyset.features.dtypes import is_text
from lazyset.features.records import records_to_table
from lazyset.features.types import NULL
from lazyset.io.limits import LimitError, check_column_count, check_features
from lazyset.io.reader import Reader

_MOST_EMPTY_CELLS = 50_000_000


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record = dict(pairs)
    if len(record) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"an object has the key {key!r} twice")
    return record


DECODER = json.JSONDecoder(object_pairs_hook=_object)


class Tables:
    """Each table has the columns of those before it, in types that hold their values too."""

    def __init__(self, reader: Reader, expected: Features) -> None:
        self._reader = reader
        self._hints = {name: as_json_holds(feature) for name, feature in expected.items()}
        self.features = Features()

    def of(self, records: Sequence[Mapping[str, Any]], first_row: int, where: str) -> pa.Table:
        with self._reader.reading(where):
            count = len(self.features.keys() | chain.from_iterable(records))
            check_column_count(count)
            if count * len(records) - sum(map(len, records)) > _MOST_EMPTY_CELLS:
                raise LimitError(
                    f"its rows have {count} different keys, and each only a few", "Nest them under one key."
                )
            try:
                table, self.features = records_to_table(records, self.features, self._hints, first_row)
            except (SchemaError, UnicodeEncodeError) as error:
                raise self._reader.unreadable(where, error) from error
            check_features(self.features)
        return table


def as_json_holds(feature: Feature) -> Feature:
    """The type in which JSON text would spell values of this feature, or null if it has no one way."""
    match feature:
        case dict():
            return {name: as_json_holds(member) for name, member in feature.items()}
        case List():
            return List(as_json_holds(feature.feature))
        case Json():
            return Json()
        case Value() if feature.dtype in ("int64", "float64", "bool") or is_text(feature.pa_type):
            return feature
    return NULL
