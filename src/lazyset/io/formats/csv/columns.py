"""Columns of text as typed columns, and which of their cells mean None."""

import json
import math
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lazyset.errors import CastError, SchemaError
from lazyset.features import ClassLabel, Feature, Features, List, Map, Value
from lazyset.features.arrays import from_mask, from_numbers
from lazyset.features.cast import MISFITS, cast_array, misfit_error
from lazyset.features.dtypes import is_bytes, is_number, is_text
from lazyset.features.from_python import encode_array
from lazyset.features.infer import Typed, infer_plainly
from lazyset.features.media.base import Media
from lazyset.features.text_arrays import TEXT, bounds_of, content, from_words
from lazyset.features.types import NULL, storage_type
from lazyset.io.formats.csv.layout import Layout
from lazyset.io.text import TextReader

NULL_WORDS = (
    "#N/A N/A",
    *"#N/A #NA -1.#IND -1.#QNAN -NaN -nan 1.#IND 1.#QNAN <NA> N/A NA NULL NaN None n/a nan null".split(),
)

_BOOL, _INTEGER, _FLOAT, _STRING = map(Value, ("bool", "int64", "float64", "string"))
_WIDER = {"null": (_BOOL, _INTEGER, _FLOAT), "bool": (_BOOL,), "int64": (_INTEGER, _FLOAT), "float64": (_FLOAT,)}
_CODE = r"^[-+]?0[\dxX]|^\+\d\d+$"
"""A postcode or a telephone number. A single digit, as in +1 and -1, is a label."""
_EXACT_NUMBER = re.compile(r"-?(0|[1-9]\d{0,14})(\.\d+)?(e[-+]?\d+)?")
_WITH_COMMAS, _GROUPED = r"^-?\d[\d.]*(,\d+)?$", r"^(0|-?[1-9]\d{0,2}(\.\d{3})?)$"
_SAMPLE_CELLS = 8
# Given a Python value, a kernel would import pandas, and the first row would wait for that.
_NO_TEXT, _EXACT_FLOAT_LIMIT = pa.nulls(1, TEXT)[0], from_numbers(np.array([2.0**53]))[0]


def null_words(reader: TextReader, name: str) -> tuple[str, ...]:
    """Returns the bare cells that mean None in a column."""
    options, declared = reader.options, reader.declared.get(name, NULL)
    if not options["na_filter"] or name in (options["converters"] or ()):
        return ()
    given = options["na_values"].get(name) if isinstance(options["na_values"], Mapping) else options["na_values"]
    given = given if isinstance(given, Iterable) and not isinstance(given, str) else [given] * (given is not None)
    words = [str(word) for word in given]
    words += [f"{number:.{digits}f}" for number in _numbers_in(words) if number.is_integer() for digits in (0, 1)]
    if options["keep_default_na"]:
        real = NULL_WORDS if is_text(storage_type(declared)) else getattr(declared, "names", ())
        words += ["", *(word for word in NULL_WORDS if word not in real)]
    return tuple(words)


class Typing:
    def __init__(self, reader: TextReader, layout: Layout, expected: Features) -> None:
        self._reader, self._layout, self._expected, self._options = reader, layout, expected, reader.options
        self._true = ["True", "TRUE", "true", *map(str, self._options["true_values"] or ())]
        self._false = ["False", "FALSE", "false", *map(str, self._options["false_values"] or ())]

    def typed(self, texts: Mapping[str, pa.Array], count: int, known: Features, first_row: int) -> dict[str, Typed]:
        """Returns the first `count` rows in their expected types, or in the narrowest from the `known` ones on."""
        typed = {name: self._typed(name, text[:count], known[name], first_row) for name, text in texts.items()}
        if self._options["decimal"] or self._options["converters"]:
            return typed
        inferred = {name: column for name, column in typed.items() if name not in self._reader.declared}
        # Beside `12,5`, a column of `1.200` and `3` may be thousands, and would be read a thousand times too small.
        if any(column.feature == _FLOAT and _all_match(texts[name], _GROUPED) for name, column in inferred.items()):
            for name, column in inferred.items():
                if column.feature == _STRING:
                    self._refuse_decimal_commas(name, column.array, first_row)
        return typed

    def _typed(self, name: str, text: pa.Array, known: Any, first_row: int) -> Typed:
        converters = self._options["converters"] or {}
        if convert := converters.get(name, converters.get(self._layout.columns[name])):
            return infer_plainly(name, [convert(cell or "") for cell in text.to_pylist()], True, first_row)
        if (expected := self._expected.get(name, NULL)) == NULL:
            return self._inferred(name, text, known, first_row)
        strict = name not in self._reader.declared
        try:
            return Typed(self._parsed(name, text, expected, strict), expected)
        except MISFITS as error:
            rows = range(first_row, first_row + len(text))
            misfit = misfit_error(
                text, lambda it: self._parsed(name, it, expected, strict), expected, name, rows, error
            )
            advice = " The type comes from the rows that the stream surveyed: pass features=." * strict
            raise (SchemaError if strict else CastError)(f"{str(self._reader.file)!r}: {misfit}{advice}") from None

    def _inferred(self, name: str, text: pa.Array, known: Value, first_row: int) -> Typed:
        if known == NULL and not pc.max(pc.binary_length(text)).as_py():
            return Typed(pa.nulls(len(text)), NULL)
        for feature in _WIDER.get(known.dtype, ()):
            with suppress(*MISFITS):
                self._parsed(name, text[:_SAMPLE_CELLS], feature, True)  # A kernel goes on to the end after a misfit.
                array = self._parsed(name, text, feature, True)
                if known != NULL or array.null_count < len(array):  # A quoted "NA" is missing only beside values.
                    return Typed(array, feature)
        if known != _STRING and self._layout.guessed and not self._options["decimal"]:
            self._refuse_decimal_commas(name, text, first_row)
        return Typed(text, _STRING)

    def _parsed(self, name: str, text: pa.Array, feature: Feature, strict: bool) -> pa.Array:
        """Returns the text as this feature. With `strict`, it raises for a spelling that the value would lose."""
        dtype, options = storage_type(feature), self._options
        if is_text(dtype) or is_bytes(dtype):
            return cast_array(text, feature)
        is_numeric = isinstance(feature, Value) and is_number(dtype)
        if not (options["thousands"] or options["decimal"] or options["na_values"]):
            with suppress(*MISFITS):  # Most columns need no tidying.
                if feature == _BOOL:
                    return self._booleans(text, strict)
                if is_numeric and not pc.any(pc.is_nan(numbers := _numbers(text, feature, strict))).as_py():
                    return numbers
        # The parser leaves quoted words alone. lazyset writes a NaN as "nan".
        words = {*null_words(self._reader, name)} - {"nan"} if is_numeric or feature == _BOOL else set()
        text = pc.ascii_trim_whitespace(text)
        text = pc.if_else(pc.is_in(text, from_words(["", *words])), _NO_TEXT, text)
        if isinstance(feature, dict | List | Map):
            return encode_array([cell and json.loads(cell) for cell in text.to_pylist()], feature)
        if not is_numeric:
            is_json = not isinstance(feature, ClassLabel | Media)
            return self._booleans(text, strict) if feature == _BOOL else cast_array(text, feature, parse_json=is_json)
        numbers = self._tidied_numbers(text, feature, strict)
        if pa.types.is_floating(dtype) and (missing := _numbers_in(words)):  # However they are written.
            return pc.if_else(pc.is_in(numbers, pa.array(missing, pa.float64()).cast(dtype)), None, numbers)
        return numbers

    def _booleans(self, text: pa.Array, strict: bool) -> pa.Array:
        true, false = (self._true, self._false) if strict else ([*self._true, "1", "1.0"], [*self._false, "0", "0.0"])
        if (places := pc.index_in(text, from_words(true + false))).null_count > text.null_count:
            raise ValueError("it is neither true nor false")
        return pc.less(places, from_numbers(np.array([len(true)], np.int32))[0])

    def _tidied_numbers(self, text: pa.Array, feature: Any, strict: bool) -> pa.Array:
        if not strict:
            with suppress(ValueError):
                return cast_array(self._booleans(text, True), feature)
        elif not self._options["na_filter"] and pc.any(pc.match_substring_regex(text, "(?i)nan")).as_py():
            raise ValueError("it is not a number")
        if thousands := self._options["thousands"]:
            text = pc.replace_substring(text, thousands, "")
        if (decimal := self._options["decimal"] or ".") != ".":
            text = pc.replace_substring(pc.replace_substring(text, ".", "?"), decimal, ".")
        if pa.types.is_integer(feature.pa_type):
            text = pc.replace_substring_regex(text, r"^\+(\d)$" if strict else r"^\+()|\.0*$", r"\1")
        return _numbers(text, feature, strict)

    def _refuse_decimal_commas(self, name: str, text: pa.Array, first_row: int) -> None:
        if _all_match(text, _WITH_COMMAS) and (place := pc.index(pc.match_substring(text, ","), True).as_py()) >= 0:
            raise self._reader.unreadable(
                f"row {first_row + place}, column {name!r}",
                f"{text[place].as_py()!r} may have a decimal comma",
                "Pass decimal=',' if it has, with thousands='.' for numbers such as 1.200. If not, pass decimal='.' "
                "with thousands=',', or decimal='.' alone to keep the text.",
            )


def _numbers(text: pa.Array, feature: Any, strict: bool) -> pa.Array:
    numbers = text.cast(feature.pa_type if pa.types.is_integer(feature.pa_type) else pa.float64())
    if strict and len(data := content(text)):
        # A pattern takes longer than the cast, so it is tried only where the first two bytes leave a doubt.
        starts = bounds_of(text)
        first, second = data.take(starts[:-1], mode="clip"), data.take(starts[:-1] + 1, mode="clip")
        is_doubtful = (first == ord("+")) | (first == ord("-")) & (second == ord("0"))
        is_doubtful |= (first == ord("0")) & (second != ord(".")) & (np.diff(starts) > 1)
        if is_doubtful.any() and pc.any(pc.match_substring_regex(text.filter(from_mask(is_doubtful)), _CODE)).as_py():
            raise ValueError("it is a code, and not a number")
    if strict and pa.types.is_floating(numbers.type):
        for cell in text.filter(pc.greater_equal(pc.abs(numbers), _EXACT_FLOAT_LIMIT)).to_pylist():
            if cell.lstrip("-").isdigit() or (math.isinf(float(cell)) and "inf" not in cell.lower()):
                raise ValueError("a float cannot hold it exactly")
    return cast_array(numbers, feature)


def _all_match(text: pa.Array, pattern: str) -> bool:
    """Tells whether every cell that has a value matches. The first few settle most columns."""
    return all(
        pc.all(pc.match_substring_regex(part, pattern), min_count=0).as_py() for part in (text[:_SAMPLE_CELLS], text)
    )


def _numbers_in(words: Iterable[str]) -> list[float]:
    return [float(word) for word in words if _EXACT_NUMBER.fullmatch(word)]
