"""Spelling values as text, a whole column at a time, with Arrow's kernels.

Polars' writers hang after a fork, pandas is optional and writes NaN as a null, and pyarrow writes 1.0 as `1`.
"""

import base64
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lazyset.errors import SchemaError
from lazyset.features.arrays import (
    from_numbers,
    list_parts,
    make_list,
    null_mask,
    single_array,
    struct_parts,
)
from lazyset.features.dtypes import is_bytes, is_json, is_list, is_number, is_text
from lazyset.features.text_arrays import TEXT, content, filled, joined, literal
from lazyset.io.writer_options import require_choice

_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_ISO_SECONDS = range(-62_167_219_200, 253_402_300_800)
"""The years 0 to 9999."""
_MISREAD_FLOAT32 = np.float32(7.0385307e-26)
"""The one whose shortest spelling gives its neighbour, when it is read as a double first."""


@dataclass(frozen=True)
class Spelling:
    """How values become text. The defaults lose nothing."""

    binary_format: str = "text"
    epoch: bool = False
    date_unit: str | None = None
    date_separator: str = "T"
    decimals: int | None = None
    indent: int = 0
    maps_as_pairs: bool = False

    def __post_init__(self) -> None:
        require_choice("binary_format", self.binary_format, ("text", "base64"))
        require_choice("date_unit", self.date_unit, (None, *_PER_SECOND))

    def plain(self, array: pa.Array) -> pa.Array:
        """Returns each value as text without quotes, and a nested one as JSON. A null stays null."""
        dtype = array.type
        if is_text(dtype) or pa.types.is_integer(dtype) or pa.types.is_boolean(dtype) or pa.types.is_null(dtype):
            return array.cast(TEXT)
        if pa.types.is_floating(dtype):
            return _floats(array, self.decimals)
        if is_json(dtype) or pa.types.is_nested(dtype):
            return self._nested(array, 0)
        if dtype == pa.uuid():
            return each_value(array, str)
        if is_bytes(dtype) or pa.types.is_fixed_size_binary(dtype):
            return self._bytes(array)
        if pa.types.is_timestamp(dtype) or pa.types.is_date(dtype):
            return self._moments(array)
        if pa.types.is_duration(dtype):
            return _ticks(array, self.date_unit or dtype.unit).cast(TEXT)
        if pa.types.is_decimal(dtype) or pa.types.is_time(dtype):
            return array.cast(TEXT)
        raise SchemaError(f"text has no spelling for {dtype}. Remove the column, or use to_parquet.")

    def json(self, array: pa.Array, depth: int = 0) -> pa.Array:
        """Returns each value as JSON, for a place that is `depth` levels deep."""
        dtype = array.type
        if is_json(dtype) or pa.types.is_nested(dtype):
            return filled(self._nested(array, depth), "null")
        text = self.plain(array)
        is_moment = pa.types.is_timestamp(dtype) or pa.types.is_date(dtype)
        if pa.types.is_floating(dtype):
            if pc.all(pc.is_finite(array.cast(pa.float64()))).as_py() is False:
                for word, spelled in (("nan", '"NaN"'), ("inf", '"Infinity"'), ("-inf", '"-Infinity"')):
                    text = pc.if_else(pc.equal(text, literal(word)), literal(spelled), text)
        elif not (is_number(dtype) or dtype == pa.bool_() or pa.types.is_duration(dtype) or (is_moment and self.epoch)):
            text = joined('"', _escaped(text), '"')
        return filled(text, "null")

    def margin(self, depth: int) -> str:
        return "\n" + " " * self.indent * depth if self.indent else ""

    def enclosed(self, values: Sequence[pa.Array], keys: Sequence[str] | None, depth: int) -> list[pa.Array | str]:
        """Returns the parts of an object for each row, or without `keys` of an array."""
        opening, closing = "[]" if keys is None else "{}"
        parts: list[pa.Array | str] = []
        for place, value in enumerate(values):
            key = "" if keys is None else json.dumps(keys[place], ensure_ascii=False) + ":"
            parts += [("," if place else opening) + self.margin(depth + 1) + key, value]
        return [*parts, self.margin(depth) + closing if parts else opening + closing]

    def _nested(self, array: pa.Array, depth: int) -> pa.Array:
        if is_json(array.type):
            text = array.storage.cast(TEXT)
            # Within a string a line end is escaped, so these are only layout.
            return pc.replace_substring_regex(text, r"[\r\n]", "") if (content(text) < 32).any() else text
        if not is_list(array.type) and not pa.types.is_map(array.type):
            return self._structs(array, array.type.names, depth)
        lengths, items = list_parts(array)
        as_pairs = self.maps_as_pairs and pa.types.is_map(array.type)
        spelled = self._structs(items, None, depth + 1) if as_pairs else self.json(items, depth + 1)
        inside = pc.binary_join(make_list(lengths, spelled, null_mask(array)), literal("," + self.margin(depth + 1)))
        text = joined("[" + self.margin(depth + 1), inside, self.margin(depth) + "]")
        return pc.if_else(pc.equal(inside, literal("")), literal("[]"), text) if self.indent else text

    def _structs(self, array: pa.Array, keys: Sequence[str] | None, depth: int) -> pa.Array:
        members = [self.json(member, depth + 1) for member in struct_parts(array).values()]
        text = joined(*self.enclosed(members, keys, depth))
        if members and not array.null_count:
            return text
        return pc.if_else(array.is_valid(), text, pa.nulls(len(array), TEXT))

    def _bytes(self, array: pa.Array) -> pa.Array:
        if self.binary_format == "base64":
            return each_value(array, lambda value: base64.b64encode(value).decode())
        try:
            return array.cast(pa.large_binary()).cast(TEXT)
        except pa.ArrowInvalid:
            raise SchemaError(
                "it has bytes that are not UTF-8. Pass binary_format='base64', or use to_parquet."
            ) from None

    def _moments(self, array: pa.Array) -> pa.Array:
        is_date = pa.types.is_date(array.type)
        moments = array.cast(pa.timestamp("s")) if is_date else array
        unit = self.date_unit or moments.type.unit
        if self.epoch:
            return _ticks(moments, unit).cast(TEXT)
        if any(second.as_py() not in _ISO_SECONDS for second in _extremes(_ticks(moments, "s"))):
            raise SchemaError("it has a year outside 0 to 9999. Cast it to integers, or use to_parquet.")
        if is_date:
            return array.cast(TEXT)
        text = _ticks(moments, unit).view(pa.timestamp(unit)).cast(TEXT)
        if self.date_separator != " ":
            text = pc.binary_replace_slice(text, 10, 11, self.date_separator)
        # In UTC, since some local offsets have seconds, which ISO 8601 cannot spell.
        return joined(text, "+00:00") if moments.type.tz else text


def spelled_columns(table: pa.Table, spell: Callable[[pa.Array], pa.Array]) -> list[pa.Array]:
    """Returns `spell` of each column, and adds the column's name to its errors."""
    columns = []
    for name, column in zip(table.column_names, table.columns, strict=True):
        try:
            columns.append(spell(single_array(column)))
        except SchemaError as error:
            raise SchemaError(f"Column {name!r} cannot be written: {error}") from None
    return columns


def each_value(array: pa.Array, spell: Callable[[Any], str]) -> pa.Array:
    return pa.array([None if value is None else spell(value) for value in array.to_pylist()], TEXT)


def row_numbers(start: int, count: int) -> pa.Array:
    return from_numbers(np.arange(start, start + count))


def _escaped(text: pa.Array) -> pa.Array:
    """Returns the text as it stands between JSON's quotes."""
    data = content(text)
    codes = np.bincount(data[(data < 32) | (data == ord('"')) | (data == ord("\\"))]).nonzero()[0]
    # The backslash has the highest code and must go first, since every escape adds one.
    for character in map(chr, codes[::-1]):
        text = pc.replace_substring(text, character, json.dumps(character)[1:-1])
    return text


def _floats(array: pa.Array, decimals: int | None) -> pa.Array:
    """Returns the shortest text that gives each float back. A whole one keeps its point, to be read as a float."""
    if decimals is not None:
        return each_value(array, lambda number: repr(round(number, decimals)))
    numbers = np.frombuffer(array.buffers()[1] or b"", f"f{array.type.byte_width}")[array.offset :][: len(array)]
    if array.type == pa.float32() and (np.abs(numbers) == _MISREAD_FLOAT32).any():
        array = array.cast(pa.float64())
    text = array.cast(TEXT)
    with np.errstate(invalid="ignore"):
        if not (numbers == np.rint(numbers)).any():
            return text
    whole = pc.ascii_is_decimal(pc.ascii_ltrim(text, "-"))
    return joined(text, pc.if_else(whole, literal(".0"), literal("")))


def _ticks(array: pa.Array, unit: str) -> pa.Array:
    """Returns timestamps or durations as a count of `unit`, rounded down."""
    ticks, stored, wanted = array.view(pa.int64()), _PER_SECOND[array.type.unit], _PER_SECOND[unit]
    if wanted >= stored:
        return pc.multiply_checked(ticks, from_numbers(np.array([wanted // stored]))[0])
    numbers = np.frombuffer(ticks.buffers()[1] or b"", np.int64, len(ticks), ticks.offset * 8)
    return pc.if_else(ticks.is_valid(), from_numbers(numbers // (stored // wanted)), ticks)


def _extremes(numbers: pa.Array) -> list[pa.Scalar]:
    return [extreme for extreme in pc.min_max(numbers).values() if extreme.is_valid]
