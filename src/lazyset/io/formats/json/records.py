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
from lazyset.features.from_python import dump_json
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
    """Builds tables, each with the columns of those before it, in types that hold the earlier values too."""

    def __init__(self, reader: Reader, expected: Features) -> None:
        self._reader = reader
        self.hints = Features({name: as_json_holds(feature) for name, feature in expected.items()})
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
                table, features = records_to_table(records, self.features, self.hints, first_row)
                nesting = {
                    n: feature
                    for n, feature in self._reader.declared.items()
                    if _may_nest(features.get(n, NULL), feature)
                }
                if nesting and (spelled := [_spelled(record, nesting) for record in records]) != records:
                    table, features = records_to_table(spelled, self.features, self.hints, first_row)
                self.features = features
            except (SchemaError, UnicodeEncodeError) as error:
                raise self._reader.unreadable(where, error) from error
            check_features(self.features)
        return table


def as_json_holds(feature: Feature) -> Feature:
    """Returns the type in which JSON text would spell values of this feature, or null if it has no one way."""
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


def _may_nest(found: Feature, declared: Feature) -> bool:
    """Returns whether an object or an array may stand where a string is declared."""
    match declared, found:
        case dict() | List(), Json():
            return True
        case dict(), dict():
            return any(_may_nest(found.get(name, NULL), member) for name, member in declared.items())
        case List(), List():
            return _may_nest(found.feature, declared.feature)
    return isinstance(declared, Value) and is_text(declared.pa_type) and isinstance(found, dict | List | Json)


def _spelled(value: Any, declared: Feature) -> Any:
    """Returns the value with JSON text in place of each object or array that is declared as a string."""
    if isinstance(declared, dict) and isinstance(value, dict):
        return {key: _spelled(member, declared.get(key, NULL)) for key, member in value.items()}
    if isinstance(declared, List) and isinstance(value, list):
        return [_spelled(item, declared.feature) for item in value]
    is_string = isinstance(value, dict | list) and isinstance(declared, Value) and is_text(declared.pa_type)
    return dump_json(value) if is_string else value
