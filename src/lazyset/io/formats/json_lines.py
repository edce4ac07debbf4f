"""JSON Lines. Scans seek by byte offset.

pyarrow parses a block when it fits the types found so far. Its own inference changes values, so any block
that it refuses, or might have misread, is parsed by Python, and the types widen.
"""

import codecs
import json
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from lazyset.errors import SchemaError
from lazyset.features import Feature, Features, Json, List, Value
from lazyset.features.arrays import list_parts, struct_parts
from lazyset.features.cast import conform
from lazyset.features.dtypes import is_list, is_text
from lazyset.features.records import records_to_table
from lazyset.features.types import NULL, declared_type, leaves
from lazyset.io.reader import Reader
from lazyset.plan.source import Cursor, Piece

_FIRST_BLOCK_BYTES = 32 << 10
_BLOCK_BYTES = 8 << 20
_PARSE_BYTES = 1 << 20
_EXACT_FLOAT_LIMIT = 2**53
_UTF16_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)


class JsonLinesReader(Reader):
    name = "json"
    extensions = (".jsonl", ".ndjson", ".json")

    def scan(self, columns: Sequence[str] | None, start: Cursor, expected: Features) -> Iterator[Piece]:
        offset, row, line = start.bookmark or (0, 0, 0)
        hints = {name: _as_json_holds(feature) for name, feature in expected.items()}
        features = Features()
        for block in self._blocks(offset):
            text = block.removeprefix(codecs.BOM_UTF8) if offset == 0 else block
            ends = np.flatnonzero(np.frombuffer(text, np.uint8) == ord("\n"))
            table = self._parse_with_arrow(text, ends, features)
            if table is None:
                try:
                    table, features = records_to_table(self._parse_with_python(text, line), features, hints, row)
                except (SchemaError, RecursionError) as error:
                    raise self.unreadable(f"lines {line + 1} to {line + len(ends)}", error) from error
            yield Piece(table, features, Cursor(row, (offset, row, line)))
            offset, row, line = offset + len(block), row + table.num_rows, line + len(ends)

    def _blocks(self, offset: int) -> Iterator[bytes]:
        """Whole lines. The first block is small, because Python parses it."""
        with self.file.open() as stream:
            stream.seek(offset)
            size = _FIRST_BLOCK_BYTES
            pending: list[bytes] = []
            while data := stream.read(size):
                if end := data.rfind(b"\n") + 1:
                    yield b"".join([*pending, memoryview(data)[:end]])
                    pending.clear()
                pending.append(data[end:])
                size = min(size * 16, _BLOCK_BYTES)
            if any(pending):
                yield b"".join([*pending, b"\n"])

    def _parse_with_arrow(self, text: bytes, ends: np.ndarray, features: Features) -> pa.Table | None:
        if not features or any(isinstance(leaf, Json) for leaf in leaves(features)):
            return None
        firsts = np.frombuffer(text, np.uint8)[np.r_[0, ends[:-1] + 1]]
        if not np.isin(firsts, list(b"{\r\n")).all():
            return None
        longest = int(np.diff(ends, prepend=-1).max())
        try:
            table = pyarrow.json.read_json(
                pa.BufferReader(text),
                pyarrow.json.ReadOptions(block_size=max(_PARSE_BYTES, 2 * longest)),
                pyarrow.json.ParseOptions(pa.schema(declared_type(features)), unexpected_field_behavior="error"),
            )
        except (pa.ArrowException, OverflowError):
            return None
        if table.num_rows != np.count_nonzero(firsts == ord("{")):
            return None
        if any(_may_be_misread(chunk) for column in table.columns for chunk in column.chunks):
            return None
        return conform(table, features)

    def _parse_with_python(self, text: bytes, lines_before: int) -> list[dict[str, Any]]:
        records = []
        for number, line in enumerate(text.split(b"\n"), lines_before + 1):
            if not line.strip():
                continue
            try:
                record = _decode(line.decode())
            except (ValueError, RecursionError) as error:
                raise self.unreadable(f"line {number}", *_diagnose(line, error)) from None
            if not isinstance(record, dict):
                raise self.unreadable(f"line {number}", "it holds no object", _ONE_OBJECT_PER_LINE)
            records.append(record)
        return records


_ONE_OBJECT_PER_LINE = "JSON Lines has one whole JSON object on each line: correct the line, or save the file so."


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record = dict(pairs)
    if len(record) < len(pairs):
        keys = [key for key, _ in pairs]
        raise ValueError(f"an object has the key {max(keys, key=keys.count)!r} twice")
    return record


_decode = json.JSONDecoder(object_pairs_hook=_object).decode


def _diagnose(line: bytes, error: Exception) -> tuple[str, str]:
    if line.startswith(_UTF16_MARKS) or b"\0" in line[:4]:
        return "the text is UTF-16", "Save the file as UTF-8."
    if isinstance(error, UnicodeDecodeError):
        return f"byte {error.start + 1} is not UTF-8", "Save the file as UTF-8."
    if isinstance(error, json.JSONDecodeError):
        return f"{error.msg} at character {error.pos + 1}", _ONE_OBJECT_PER_LINE
    return "it is nested too deeply" if isinstance(error, RecursionError) else str(error), "Correct the line."


def _may_be_misread(array: pa.Array) -> bool:
    """pyarrow rounds a large integer in a float column, and reads an absent key as a null one."""
    if pa.types.is_floating(array.type):
        return (pc.max(pc.abs(array)).as_py() or 0) >= _EXACT_FLOAT_LIMIT
    if pa.types.is_struct(array.type):
        return any(part.null_count > array.null_count or _may_be_misread(part) for part in struct_parts(array).values())
    return is_list(array.type) and _may_be_misread(list_parts(array)[1])


def _as_json_holds(feature: Feature) -> Feature:
    """The type in which JSON text would spell values of this feature, or null if it has no one way."""
    match feature:
        case dict():
            return {name: _as_json_holds(member) for name, member in feature.items()}
        case List():
            return List(_as_json_holds(feature.feature))
        case Json():
            return Json()
        case Value() if feature.dtype in ("int64", "float64", "bool") or is_text(feature.pa_type):
            return feature
    return NULL
