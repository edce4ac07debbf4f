"""Writing JSON. Arrow's kernels spell a whole column at a time, so it is fast, exact, and safe after a fork."""

import base64
import binascii
import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lazyset.errors import SchemaError
from lazyset.features.arrays import (
    Integers,
    from_numbers,
    list_parts,
    make_list,
    null_mask,
    offsets_of,
    single_array,
    struct_parts,
)
from lazyset.features.dtypes import is_bytes, is_json, is_list, is_number, is_text

TEXT = pa.large_string()

_DEFAULTS: Mapping[str, Any] = {
    **dict.fromkeys(["lines", "index", "indent", "date_format", "date_unit", "double_precision"]),
    "orient": "records",
    "force_ascii": True,
    "binary_format": "text",
    "mode": "w",
}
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
        """Each value as text without quotes, and a nested one as JSON. A null stays null."""
        own = array.type
        if is_text(own) or pa.types.is_integer(own) or pa.types.is_boolean(own) or pa.types.is_null(own):
            return array.cast(TEXT)
        if pa.types.is_floating(own):
            return _floats(array, self.decimals)
        if is_json(own) or pa.types.is_nested(own):
            return self._nested(array, 0)
        if own == pa.uuid():
            return each_value(array, str)
        if is_bytes(own) or pa.types.is_fixed_size_binary(own):
            return self._bytes(array)
        if pa.types.is_timestamp(own) or pa.types.is_date(own):
            return self._moments(array)
        if pa.types.is_duration(own):
            return _ticks(array, self.date_unit or own.unit).cast(TEXT)
        if pa.types.is_decimal(own) or pa.types.is_time(own):
            return array.cast(TEXT)
        raise SchemaError(f"text has no spelling for {own}. Remove the column, or use to_parquet.")

    def json(self, array: pa.Array, depth: int = 0) -> pa.Array:
        """Each value as JSON, for a place that is `depth` levels deep."""
        own = array.type
        if is_json(own) or pa.types.is_nested(own):
            return filled(self._nested(array, depth), "null")
        text = self.plain(array)
        is_moment = pa.types.is_timestamp(own) or pa.types.is_date(own)
        if pa.types.is_floating(own):
            if pc.all(pc.is_finite(array.cast(pa.float64()))).as_py() is False:
                for word, spelled in (("nan", '"NaN"'), ("inf", '"Infinity"'), ("-inf", '"-Infinity"')):
                    text = pc.if_else(pc.equal(text, literal(word)), literal(spelled), text)
        elif not (is_number(own) or own == pa.bool_() or pa.types.is_duration(own) or (is_moment and self.epoch)):
            text = joined('"', _escaped(text), '"')
        return filled(text, "null")

    def margin(self, depth: int) -> str:
        return "\n" + " " * self.indent * depth if self.indent else ""

    def enclosed(self, values: Sequence[pa.Array], keys: Sequence[str] | None, depth: int) -> list[pa.Array | str]:
        """The parts of an object for each row, or without `keys` of an array."""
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
        return (
            pc.if_else(array.is_valid(), text, pa.nulls(len(array), TEXT)) if array.null_count or not members else text
        )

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


class JsonWriter:
    """Takes the options of pandas' `to_json`."""

    def __init__(self, options: Mapping[str, Any]) -> None:
        own = with_defaults("to_json", options, _DEFAULTS)
        self._orient, self._ascii = own["orient"] or "records", own["force_ascii"]
        if self._orient in ("columns", "table"):
            raise ValueError(
                f"orient={self._orient!r} is not written a batch at a time. Use to_pandas().to_json(...) for it."
            )
        require_choice("orient", self._orient, ("records", "values", "split", "index"))
        require_choice("date_format", own["date_format"], (None, "iso", "epoch"))
        self._lines = self._orient == "records" if own["lines"] is None else own["lines"]
        if self._lines and self._orient != "records":
            raise ValueError(f"lines=True is for orient='records', not {self._orient!r}.")
        self._index = self._orient == "index" if own["index"] is None else bool(own["index"])
        if self._orient != "split" and self._index != (self._orient == "index"):
            raise ValueError(f"index={self._index} does not go with orient={self._orient!r}. Leave it out.")
        for name in ("indent", "double_precision"):
            if own[name] is not None and not (isinstance(own[name], int) and own[name] >= 0):
                raise ValueError(f"{name} must be an integer that is not negative, not {own[name]!r}.")
        epoch = own["date_format"] == "epoch" or (own["date_format"] is None and own["date_unit"] is not None)
        self._spelling = Spelling(
            own["binary_format"],
            epoch,
            own["date_unit"] or ("ms" if epoch else None),
            decimals=own["double_precision"],
            indent=own["indent"] or 0,
        )

    def encode(self, names: Sequence[str], tables: Iterable[pa.Table]) -> Iterator[bytes | memoryview]:
        """The file, in pieces. No table may be empty."""
        pieces = self._pieces(names, tables)
        return map(_as_ascii, pieces) if self._ascii else pieces

    def _pieces(self, names: Sequence[str], tables: Iterable[pa.Table]) -> Iterator[bytes | memoryview]:
        spelling, count = self._spelling, 0
        if self._lines:
            yield from (self._rows(table, 0, [], "\n") for table in tables)
            return
        depth = 2 if self._orient == "split" else 1
        opening, closing = "{}" if self._orient == "index" else "[]"
        if self._orient == "split":
            header = json.dumps(list(names), ensure_ascii=False, separators=(",", ":"))
            opening = f'{{{spelling.margin(1)}"columns":{header},{spelling.margin(1)}"data":['
        yield opening.encode()
        for table in tables:
            before: list[pa.Array | str] = ["," + spelling.margin(depth)]
            if self._orient == "index":
                before += ['"', row_numbers(count, table.num_rows).cast(TEXT), '":']
            yield self._rows(table, depth, before, "")[0 if count else 1 :]
            count += table.num_rows
        yield ((spelling.margin(depth - 1) if count else "") + closing).encode()
        if self._orient == "split":
            if self._index:
                yield f',{spelling.margin(1)}"index":['.encode()
                yield from (f"{',' if row else ''}{row}".encode() for row in range(count))
                yield b"]"
            yield f"{spelling.margin(0)}}}".encode()
        yield b"\n"

    def _rows(self, table: pa.Table, depth: int, before: Sequence[pa.Array | str], after: str) -> memoryview:
        values = spelled_columns(table, partial(self._spelling.json, depth=depth + 1))
        keys = table.column_names if self._orient in ("records", "index") else None
        parts = [*before, *self._spelling.enclosed(values, keys, depth), after]
        return content(joined(*parts) if values else joined(*parts, pa.repeat(literal(""), table.num_rows))).data


def with_defaults(method: str, options: Mapping[str, Any], defaults: Mapping[str, Any]) -> dict[str, Any]:
    if unknown := [name for name in options if name not in defaults]:
        raise TypeError(
            f"{method} has no option {unknown[0]!r}. It has {', '.join(sorted([*defaults, 'compression']))}."
        )
    if options.get("mode", "w") not in ("w", "wb"):
        raise ValueError(f"mode={options['mode']!r} is not supported. To append, pass a file from open(path, 'ab').")
    return {**defaults, **options}


def require_choice(name: str, value: object, choices: Sequence[object]) -> None:
    if value not in choices:
        raise ValueError(f"{name} must be one of {list(choices)}, not {value!r}.")


def spelled_columns(table: pa.Table, spell: Callable[[pa.Array], pa.Array]) -> list[pa.Array]:
    """`spell` of each column. Its errors get the column's name."""
    columns = []
    for name, column in zip(table.column_names, table.columns, strict=True):
        try:
            columns.append(spell(single_array(column)))
        except SchemaError as error:
            raise SchemaError(f"Column {name!r} cannot be written: {error}") from None
    return columns


def literal(text: str) -> pa.Scalar:
    """`pyarrow.scalar` would import pandas."""
    data = text.encode()
    return _cut(np.frombuffer(data, np.uint8), np.array([0, len(data)]))[0]


def joined(*parts: pa.Array | str) -> pa.Array:
    """The parts end to end, for each row. It is null where a part is."""
    return pc.binary_join_element_wise(*(literal(part) if isinstance(part, str) else part for part in (*parts, "")))


def filled(text: pa.Array, word: str) -> pa.Array:
    return pc.coalesce(text, literal(word)) if text.null_count else text


def each_value(array: pa.Array, spell: Callable[[Any], str]) -> pa.Array:
    return pa.array([None if value is None else spell(value) for value in array.to_pylist()], TEXT)


def row_numbers(start: int, count: int) -> pa.Array:
    return from_numbers(np.arange(start, start + count))


def content(text: pa.Array) -> np.ndarray:
    """The bytes of all the values, end to end."""
    bounds, data = _bounds(text), text.buffers()[2]
    return np.frombuffer(data or b"", np.uint8)[bounds[0] : bounds[-1]]


def places_in(text: pa.Array, places: Integers) -> Integers:
    """For each bound between values, how many of these places in their content lie before it."""
    bounds = _bounds(text)
    return np.searchsorted(places, bounds - bounds[0])


def prefixed(text: pa.Array, data: np.ndarray, places: Integers, prefixes: pa.Array) -> pa.Array:
    """The values cut from `data` in place of their content, with a prefix put in at each of these places."""
    bounds = _bounds(text)
    growth = _bounds(prefixes) - _bounds(prefixes)[0]
    stretches = _cut(data, np.r_[0, places, len(data)])
    grown = content(joined(stretches, pa.concat_arrays([prefixes, pa.repeat(literal(""), 1)])))
    return _cut(grown, bounds - bounds[0] + growth[places_in(text, places)], text)


def _bounds(text: pa.Array) -> Integers:
    if not len(text):
        return np.zeros(1, np.int64)
    return np.frombuffer(text.buffers()[1], np.int64, len(text) + 1, text.offset * 8)


def _cut(data: np.ndarray, bounds: Integers, nulls_of: pa.Array | None = None) -> pa.Array:
    validity = nulls_of.is_valid().buffers()[1] if nulls_of is not None and nulls_of.null_count else None
    return pa.Array.from_buffers(TEXT, len(bounds) - 1, [validity, pa.py_buffer(bounds), pa.py_buffer(data)])


_ESCAPES = [json.dumps(chr(code))[1:-1].encode() for code in range(128)]
_ESCAPE_ENDS = np.array([escape[-1] for escape in _ESCAPES], np.uint8)
_ESCAPE_STARTS = _cut(
    np.frombuffer(b"".join(escape[:-1] for escape in _ESCAPES), np.uint8),
    offsets_of([len(escape) - 1 for escape in _ESCAPES]),
)


def _escaped(text: pa.Array) -> pa.Array:
    data = content(text)
    places = np.flatnonzero((data < 32) | (data == ord('"')) | (data == ord("\\")))
    if not len(places):
        return text
    codes, data = data[places], data.copy()
    data[places] = _ESCAPE_ENDS[codes]
    return prefixed(text, data, places, _ESCAPE_STARTS.take(from_numbers(codes)))


def _as_ascii(piece: bytes | memoryview) -> bytes | memoryview:
    """JSON has other characters only inside strings, so all their runs are escaped at once."""
    data = np.frombuffer(piece, np.uint8)
    if data.max(initial=0) < 128:
        return piece
    high = np.r_[False, data >= 128, False]
    edges = np.flatnonzero(high[1:] != high[:-1])
    runs = _cut(data, np.r_[0, edges, len(data), len(data)])
    plain, other = (runs.take(from_numbers(np.arange(first, len(runs), 2))) for first in (0, 1))
    # A NUL ends each run, to show how many UTF-16 units it has.
    units = np.frombuffer(str(content(joined(other, "\0")).data, "utf-8").encode("utf-16-be"), np.uint16)
    ends = np.flatnonzero(units == 0)
    escapes = np.empty(len(units) - len(ends), [("start", np.uint16), ("digits", np.uint32)])
    escapes["start"] = np.frombuffer(rb"\u", np.uint16)
    escapes["digits"] = np.frombuffer(binascii.hexlify(units[units != 0].data), np.uint32)
    bounds = np.r_[0, ends - np.arange(len(ends))] * escapes.itemsize
    return content(joined(plain, _cut(escapes.view(np.uint8), bounds))).data


def _floats(array: pa.Array, decimals: int | None) -> pa.Array:
    """The shortest text that gives each back. A whole one keeps its point, to be read as a float."""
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
    """Timestamps or durations as a count of `unit`, rounded down."""
    ticks, own, wanted = array.view(pa.int64()), _PER_SECOND[array.type.unit], _PER_SECOND[unit]
    if wanted >= own:
        return pc.multiply_checked(ticks, from_numbers(np.array([wanted // own]))[0])
    numbers = np.frombuffer(ticks.buffers()[1] or b"", np.int64, len(ticks), ticks.offset * 8)
    return pc.if_else(ticks.is_valid(), from_numbers(numbers // (own // wanted)), ticks)


def _extremes(numbers: pa.Array) -> list[pa.Scalar]:
    return [extreme for extreme in pc.min_max(numbers).values() if extreme.is_valid]
