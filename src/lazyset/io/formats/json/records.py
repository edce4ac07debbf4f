"""JSON objects that Python has parsed, as a table."""

import json
import re
import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from itertools import chain
from typing import Any

import pyarrow as pa

from lazyset.errors import DataWarning, SchemaError
from lazyset.features import Feature, Features, Json, List, Value
from lazyset.features.dtypes import is_number, is_text
from lazyset.features.from_python import dump_json
from lazyset.features.records import records_to_table
from lazyset.features.types import NULL
from lazyset.io.limits import LimitError, check_column_count, check_features
from lazyset.io.reader import Reader

_MOST_EMPTY_CELLS = 50_000_000
_SURROGATE = re.compile("[\ud800-\udfff]")


class Decoder(json.JSONDecoder):
    """Python's decoder, which also notes what `Tables` may have to mend."""

    def __init__(self, reader: Reader) -> None:
        super().__init__(object_pairs_hook=self._object, parse_constant=self._constant)
        self._reader, self.has_met_nan = reader, False

    def _object(self, pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        record = dict(pairs)
        if len(record) < len(pairs) and (keys := [key for key, value in pairs if value != record[key]]):
            _warn(self._reader, f"has an object with two values for the key {keys[0]!r}. The last one was kept")
        return record

    def _constant(self, name: str) -> float:
        self.has_met_nan |= name == "NaN"
        return float(name)


class Tables:
    """Builds tables, each with the columns of those before it, in types that hold the earlier values too."""

    def __init__(self, reader: Reader, expected: Features) -> None:
        self._reader, self.decoder = reader, Decoder(reader)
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
                table, self.features = self._table(records, first_row)
            except (SchemaError, UnicodeEncodeError) as error:
                raise self._reader.unreadable(where, error) from error
            check_features(self.features)
        return table

    def _table(self, records: Sequence[Mapping[str, Any]], first_row: int) -> tuple[pa.Table, Features]:
        def build(rows: Sequence[Mapping[str, Any]]) -> tuple[pa.Table, Features]:
            return records_to_table(rows, self.features, self.hints, first_row)

        declared = self._reader.declared
        if self.decoder.has_met_nan:  # pandas writes any missing value as NaN.
            self.decoder.has_met_nan = False
            with suppress(SchemaError, UnicodeEncodeError):
                without = build([_mended(record, NULL, lambda leaf, _: _no_nan(leaf)) for record in records])[1]
                records = [_mended(record, dict(without), _no_nan_but_in_numbers) for record in records]
        try:
            table, features = build(records)
            if not any(_needs_fitting(features.get(name, NULL), feature) for name, feature in declared.items()):
                return table, features
        except (SchemaError, UnicodeEncodeError):
            pass
        return build([_mended(record, dict(declared), self._fitted) for record in records])

    def _fitted(self, value: Any, declared: Feature) -> Any:
        """Returns a value that Arrow cannot take as it is, or that is declared as text, in a form that it can."""
        if isinstance(value, str) and _SURROGATE.search(value):
            _warn(self._reader, "has half of a surrogate pair, as in an emoji that was cut. It became U+FFFD")
            return _SURROGATE.sub("\ufffd", value)
        if isinstance(declared, Value) and is_text(declared.pa_type) and not isinstance(value, str | None):
            return self._fitted(dump_json(value), declared)
        if isinstance(declared, Value) and type(value) is int and pa.types.is_floating(declared.pa_type):
            return float(value)
        is_decimal = isinstance(declared, Value) and pa.types.is_decimal(declared.pa_type)
        return str(value) if is_decimal and type(value) in (int, float) else value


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


def _needs_fitting(found: Feature, declared: Feature) -> bool:
    """Returns whether a huge integer may stand where a scalar is declared, or an object or an array where text is."""
    match declared, found:
        case dict() | List() | Value(), Json():
            return True
        case dict(), dict():
            return any(_needs_fitting(found.get(name, NULL), member) for name, member in declared.items())
        case List(), List():
            return _needs_fitting(found.feature, declared.feature)
    return isinstance(declared, Value) and is_text(declared.pa_type) and isinstance(found, dict | List | Json)


def _mended(value: Any, feature: Feature, mend: Callable[[Any, Feature], Any]) -> Any:
    """Returns the value with `mend` applied to each scalar in it, and to whatever stands where a scalar is expected."""
    is_scalar = isinstance(feature, Value) and feature != NULL
    if isinstance(value, dict) and not is_scalar:
        members = feature if isinstance(feature, dict) else {}
        return {mend(key, NULL): _mended(each, members.get(key, NULL), mend) for key, each in value.items()}
    if isinstance(value, list) and not is_scalar:
        return [_mended(item, feature.feature if isinstance(feature, List) else NULL, mend) for item in value]
    return mend(value, feature)


def _no_nan(value: Any) -> Any:
    return None if value != value else value


def _no_nan_but_in_numbers(value: Any, feature: Feature) -> Any:
    holds_nan = (
        feature == NULL or isinstance(feature, Json) or (isinstance(feature, Value) and is_number(feature.pa_type))
    )
    return value if holds_nan else _no_nan(value)


def _warn(reader: Reader, event: str) -> None:
    warnings.warn(f"{str(reader.file)!r} {event}.", DataWarning, stacklevel=2)
