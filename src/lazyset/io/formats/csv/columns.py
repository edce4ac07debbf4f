"""Columns of text as typed columns."""

import json
import math
import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lazyset.errors import CastError, SchemaError
from lazyset.features import ClassLabel, Feature, Features, List, Map, Value
from lazyset.features.arrays import from_numbers
from lazyset.features.cast import MISFITS, cast_array, misfit_error
from lazyset.features.dtypes import is_bytes, is_number, is_text
from lazyset.features.from_python import encode_array
from lazyset.features.infer import Typed, infer_plainly
from lazyset.features.media.base import Media
from lazyset.features.text_arrays import TEXT, from_words, literal
from lazyset.features.types import NULL
from lazyset.io.formats.csv.layout import Layout
from lazyset.io.formats.csv.nulls import null_numbers
from lazyset.io.text import TextReader

_BOOL, _INTEGER, _FLOAT, _STRING = map(Value, ("bool", "int64", "float64", "string"))
_WIDER = {
    "null": (_BOOL, _INTEGER, _FLOAT),
    "bool": (_BOOL,),
    "int64": (_INTEGER, _FLOAT),
    "float64": (_FLOAT,),
    "string": (),
}
# No leading zero or plus sign: those are codes and telephone numbers. A single digit, as in +1 and -1, is a label.
_PATTERNS = {
    "int64": r"^(-?(0|[1-9]\d*)|\+\d)$",
    "float64": r"^(-?(((0|[1-9]\d*)(\.\d*)?|\.\d+)([eE][-+]?\d+)?|(?i:inf|infinity))|\+\d)$",
}
_SAMPLE_CELLS = 8
_DECIMAL_COMMA = r"^-?\d[\d.]*(,\d+)?$"
# Given a Python value, a kernel would import pandas, and the first row would wait for that.
_EMPTY, _NO_TEXT = literal(""), pa.nulls(1, TEXT)[0]
_EXACT_FLOAT_LIMIT = from_numbers(np.array([2.0**53]))[0]


class Typing:
    """Remembers the type that each column has needed so far."""

    def __init__(self, reader: TextReader, layout: Layout, expected: Features) -> None:
        self._reader, self._layout, self._expected, self._options = reader, layout, expected, reader.options
        self._found: dict[str, Value] = {}
        self._true = ["True", "TRUE", "true", *map(str, self._options["true_values"] or ())]
        self._false = ["False", "FALSE", "false", *map(str, self._options["false_values"] or ())]

    def typed(self, name: str, text: pa.Array, first_row: int) -> Typed:
        array, feature = self._typed(name, text, first_row)
        if pa.types.is_floating(array.type) and (numbers := null_numbers(self._reader, name)):
            is_null = pc.is_in(array, pa.array(numbers, pa.float64()).cast(array.type))
            array = pc.if_else(is_null, None, array)
        return Typed(array, feature)

    def _typed(self, name: str, text: pa.Array, first_row: int) -> Typed:
        converters = self._options["converters"] or {}
        if convert := converters.get(name, converters.get(self._layout.columns[name])):
            return infer_plainly(name, [convert(cell or "") for cell in text.to_pylist()], True, first_row)
        expected = self._expected.get(name, NULL)
        if expected == NULL:
            return self._inferred(name, text, first_row)
        strict = name not in self._reader.declared
        try:
            return Typed(self._parsed(text, expected, strict), expected)
        except MISFITS as error:
            rows = range(first_row, first_row + len(text))
            misfit = misfit_error(text, lambda part: self._parsed(part, expected, strict), expected, name, rows, error)
            problem = f"{str(self._reader.file)!r}: {misfit}"
            if not strict:
                raise CastError(problem) from None
            advice = "The type comes from the rows that the stream surveyed: pass features=."
            raise SchemaError(f"{problem} {advice}") from None

    def _inferred(self, name: str, text: pa.Array, first_row: int) -> Typed:
        found = self._found.get(name, NULL)
        if found == NULL and not pc.max(pc.binary_length(text)).as_py():
            return Typed(pa.nulls(len(text)), NULL)
        sample = [cell for raw in text[:_SAMPLE_CELLS].to_pylist() if raw and (cell := raw.strip())]
        for feature in _WIDER[found.dtype]:
            if not all(self._may_spell(cell, feature) for cell in sample):
                continue
            try:
                array = self._parsed(text, feature, True)
            except MISFITS:
                continue
            self._found[name] = feature
            return Typed(array, feature)
        if found != _STRING:
            self._refuse_decimal_commas(name, text, first_row)
        self._found[name] = _STRING
        return Typed(text, _STRING)

    def _may_spell(self, cell: str, feature: Value) -> bool:
        """Returns False if the cell cannot be of this type. That rules out most text for less than a kernel costs."""
        if feature == _BOOL:
            return cell in map(str.strip, self._true + self._false)
        number = cell.replace(self._options["thousands"] or "", "").replace(self._options["decimal"] or ".", ".")
        return re.match(_PATTERNS[feature.dtype], number) is not None

    def _parsed(self, text: pa.Array, feature: Feature, strict: bool) -> pa.Array:
        """Returns the text as this feature. With `strict`, it raises for a spelling that the value would lose."""
        if isinstance(feature, Value) and (is_text(feature.pa_type) or is_bytes(feature.pa_type)):
            return cast_array(text, feature)
        text = pc.ascii_trim_whitespace(text)
        text = pc.if_else(pc.equal(text, _EMPTY), _NO_TEXT, text)
        if isinstance(feature, dict | List | Map):
            return encode_array([cell and json.loads(cell) for cell in text.to_pylist()], feature)
        if feature == _BOOL:
            return self._booleans(text, strict)
        if isinstance(feature, Value) and is_number(feature.pa_type):
            return self._numbers(text, feature, strict)
        return cast_array(text, feature, parse_json=not isinstance(feature, ClassLabel | Media))

    def _booleans(self, text: pa.Array, strict: bool) -> pa.Array:
        true, false = (self._true, self._false) if strict else ([*self._true, "1"], [*self._false, "0"])
        places = pc.index_in(text, from_words(true + false))
        if places.null_count > text.null_count:
            raise ValueError("it is neither true nor false")
        return pc.less(places, from_numbers(np.array([len(true)]))[0])

    def _numbers(self, text: pa.Array, feature: Value, strict: bool) -> pa.Array:
        if thousands := self._options["thousands"]:
            text = pc.replace_substring(text, thousands, "")
        if (decimal := self._options["decimal"] or ".") != ".":
            text = pc.replace_substring(pc.replace_substring(text, ".", "?"), decimal, ".")
        if strict and not _all_match(text, _PATTERNS[feature.dtype]):
            raise ValueError("it is not such a number")
        if pa.types.is_integer(feature.pa_type):
            plain = strict and not pc.any(pc.starts_with(text, "+")).as_py()
            return cast_array(text if plain else pc.replace_substring_regex(text, r"^\+|\.0*$", ""), feature)
        numbers = text.cast(pa.float64())
        large = text.filter(pc.greater_equal(pc.abs(numbers), _EXACT_FLOAT_LIMIT))
        if strict and any(map(_is_rounded, large.to_pylist())):
            raise ValueError("a float cannot hold it exactly")
        return cast_array(numbers, feature)

    def _refuse_decimal_commas(self, name: str, text: pa.Array, first_row: int) -> None:
        if not self._layout.guessed or self._options["decimal"] or not _all_match(text, _DECIMAL_COMMA):
            return
        if (place := pc.index(pc.match_substring(text, ","), True).as_py()) >= 0:
            raise self._reader.unreadable(
                f"row {first_row + place}, column {name!r}",
                f"{text[place].as_py()!r} may have a decimal comma",
                "Pass decimal=',' if it has, decimal='.' with thousands=',' if not, or decimal='.' to keep the text.",
            )


def _all_match(text: pa.Array, pattern: str) -> bool:
    return pc.all(pc.match_substring_regex(text, pattern)).as_py() is not False


def _is_rounded(number: str) -> bool:
    """Returns whether a float would change this huge number, because it is an integer or overflows."""
    overflowed = math.isinf(float(number)) and "inf" not in number.lower()
    return overflowed or re.fullmatch(r"-?\d+", number) is not None
