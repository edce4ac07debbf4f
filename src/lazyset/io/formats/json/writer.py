"""Writing JSON, as lines or as one document."""

import binascii
import json
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from lazyset.config import cache_folder
from lazyset.features.arrays import (
    from_numbers,
)
from lazyset.features.text_arrays import TEXT, content, from_bounds, joined, literal
from lazyset.io.spelling import Spelling, row_numbers, spelled_columns
from lazyset.io.writer_options import require_choice, with_defaults

_DEFAULTS: Mapping[str, Any] = {
    **dict.fromkeys(["lines", "index", "indent", "date_format", "date_unit", "double_precision"]),
    "orient": "records",
    "force_ascii": True,
    "binary_format": "text",
}
_TABLE_KINDS = {
    "integer": pa.types.is_integer,
    "number": pa.types.is_floating,
    "boolean": pa.types.is_boolean,
    "datetime": lambda dtype: pa.types.is_timestamp(dtype) and not dtype.tz,
}


class JsonWriter:
    """Takes the options of pandas' `to_json`."""

    def __init__(self, options: Mapping[str, Any]) -> None:
        options = with_defaults(options, _DEFAULTS)
        self._orient, self._ascii = options["orient"] or "records", options["force_ascii"]
        require_choice("orient", self._orient, ("records", "values", "split", "index", "columns", "table"))
        require_choice("date_format", options["date_format"], (None, "iso", "epoch"))
        self._lines = self._orient == "records" if options["lines"] is None else options["lines"]
        if self._lines and self._orient != "records":
            raise ValueError(f"lines=True is for orient='records', not {self._orient!r}.")
        is_keyed_by_index = self._orient in ("index", "columns")
        self._index = is_keyed_by_index if options["index"] is None else bool(options["index"])
        if self._orient not in ("split", "table") and self._index != is_keyed_by_index:
            raise ValueError(f"index={self._index} does not go with orient={self._orient!r}. Leave it out.")
        for name in ("indent", "double_precision"):
            if options[name] is not None and not (isinstance(options[name], int) and options[name] >= 0):
                raise ValueError(f"{name} must be an integer that is not negative, not {options[name]!r}.")
        date_format = options["date_format"]
        epoch = date_format == "epoch" or (date_format is None and options["date_unit"] is not None)
        self._spelling = Spelling(
            options["binary_format"],
            epoch,
            options["date_unit"] or ("ms" if epoch else None),
            decimals=options["double_precision"],
            indent=options["indent"] or 0,
        )

    @property
    def extension(self) -> str:
        return "jsonl" if self._lines else "json"

    def encode(self, names: Iterable[str], tables: Iterable[pa.Table]) -> Iterator[bytes | memoryview]:
        """Yields the bytes of the file, a batch at a time. No table may be empty."""
        batches = self._batches(list(names), tables)
        return map(_as_ascii, batches) if self._ascii else batches

    def _batches(self, names: Sequence[str], tables: Iterable[pa.Table]) -> Iterator[bytes | memoryview]:
        spelling, count = self._spelling, 0
        if self._lines:
            yield from (self._rows(table, 0, [], "\n") for table in tables)
            return
        if self._orient == "columns":
            yield from self._by_column(names, tables)
            return
        depth = 2 if self._orient in ("split", "table") else 1
        opening, closing = "{}" if self._orient == "index" else "[]"
        if self._orient == "split":
            header = json.dumps(list(names), ensure_ascii=False, separators=(",", ":"))
            opening = f'{{{spelling.margin(1)}"columns":{header},{spelling.margin(1)}"data":['
        if self._orient == "table":
            first = next(tables := iter(tables), None)
            tables = chain([first] if first else [], tables)
            schema = _table_schema(names, first, self._index)
            opening = f'{{{spelling.margin(1)}"schema":{schema},{spelling.margin(1)}"data":['
        yield opening.encode()
        for table in tables:
            before: list[pa.Array | str] = ["," + spelling.margin(depth)]
            if self._orient == "index":
                before += ['"', row_numbers(count, table.num_rows).cast(TEXT), '":']
            if self._orient == "table" and self._index:
                table = table.add_column(0, "index", row_numbers(count, table.num_rows))
            rows = self._rows(table, depth, before, "")
            yield rows if count else rows[1:]  # No comma comes before the first row.
            count += table.num_rows
        yield ((spelling.margin(depth - 1) if count else "") + closing).encode()
        if depth == 2:
            if self._index and self._orient == "split":
                yield f',{spelling.margin(1)}"index":['.encode()
                yield from (f"{',' if row else ''}{row}".encode() for row in range(count))
                yield b"]"
            yield f"{spelling.margin(0)}}}".encode()
        yield b"\n"

    def _by_column(self, names: Sequence[str], tables: Iterable[pa.Table]) -> Iterator[bytes]:
        """Yields an object for each column. The rows come only once, so their text waits in a temporary file."""
        margin, count = self._spelling.margin, 0
        places: list[list[tuple[int, int]]] = [[] for _ in names]
        with tempfile.TemporaryFile(dir=cache_folder("spill")) as waiting:
            for table in tables:
                keys = joined("," + margin(2) + '"', row_numbers(count, table.num_rows).cast(TEXT), '":')
                for own, values in zip(
                    places, spelled_columns(table, partial(self._spelling.json, depth=2)), strict=True
                ):
                    own.append((waiting.tell(), waiting.write(content(joined(keys, values))[not count :].data)))
                count += table.num_rows
            yield b"{"
            for number, (name, own) in enumerate(zip(names, places, strict=True)):
                yield f"{',' * bool(number)}{margin(1)}{json.dumps(name, ensure_ascii=False)}:{{".encode()
                for start, size in own:
                    waiting.seek(start)
                    yield waiting.read(size)
                yield f"{margin(1)}}}".encode()
        yield f"{margin(0)}}}\n".encode()

    def _rows(self, table: pa.Table, depth: int, before: Sequence[pa.Array | str], after: str) -> memoryview:
        values = spelled_columns(table, partial(self._spelling.json, depth=depth + 1))
        keys = table.column_names if self._orient in ("records", "index", "table") else None
        parts = [*before, *self._spelling.enclosed(values, keys, depth), after]
        if not values:  # Only an array among the parts tells how many rows there are.
            parts.append(pa.repeat(literal(""), table.num_rows))
        return content(joined(*parts)).data


def _table_schema(names: Sequence[str], rows: pa.Table | None, with_index: bool) -> str:
    """Returns the columns as a Table Schema, which `pandas.read_json` takes its types from."""

    def kind(name: str) -> str:
        dtype = pa.null() if rows is None else rows[name].type
        found = next((word for word, is_such in _TABLE_KINDS.items() if is_such(dtype)), "string")
        return "any" if pa.types.is_nested(dtype) else found

    fields = [{"name": "index", "type": "integer"}] * with_index + [
        {"name": name, "type": kind(name)} for name in names
    ]
    schema = {"fields": fields, **({"primaryKey": ["index"]} if with_index else {}), "pandas_version": "1.4.0"}
    return json.dumps(schema, ensure_ascii=False, separators=(",", ":"))


def _as_ascii(batch: bytes | memoryview) -> bytes | memoryview:
    """Returns the JSON with every character beyond ASCII escaped. Those occur only inside strings."""
    data = np.frombuffer(batch, np.uint8)
    if data.max(initial=0) < 128:
        return batch
    high = np.r_[False, data >= 128, False]
    edges = np.flatnonzero(high[1:] != high[:-1])
    runs = from_bounds(data, np.r_[0, edges, len(data), len(data)])
    plain, other = (runs.take(from_numbers(np.arange(first, len(runs), 2))) for first in (0, 1))
    # A NUL ends each run, to show how many UTF-16 units it has.
    units = np.frombuffer(str(content(joined(other, "\0")).data, "utf-8").encode("utf-16-be"), np.uint16)
    ends = np.flatnonzero(units == 0)
    escapes = np.empty(len(units) - len(ends), [("start", np.uint16), ("digits", np.uint32)])
    escapes["start"] = np.frombuffer(rb"\u", np.uint16)
    escapes["digits"] = np.frombuffer(binascii.hexlify(units[units != 0].data), np.uint32)
    bounds = np.r_[0, ends - np.arange(len(ends))] * escapes.itemsize
    return content(joined(plain, from_bounds(escapes.view(np.uint8), bounds))).data
