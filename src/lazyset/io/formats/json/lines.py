"""JSON Lines. Scans seek by byte offset.

pyarrow parses a batch when it fits the types found so far. Its own inference changes values, so any batch
that it refuses, or might have misread, is parsed by Python, and the types widen.
"""

import json
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from lazyset.features import Features, Json, Value
from lazyset.features.arrays import list_parts, struct_parts
from lazyset.features.cast import conform
from lazyset.features.dtypes import is_list
from lazyset.features.schema import storage_schema
from lazyset.features.types import NULL, declared_type, leaves, storage_type
from lazyset.io.formats.json.records import Tables
from lazyset.io.limits import check_record_size, too_deep
from lazyset.io.text import TextBatch, TextReader, count_lines, whole_lines
from lazyset.plan.source import Cursor, SourceBatch

_SPACE, _LINE = re.compile(r"[ \t\r\n\x1a]*"), re.compile(r"[^\r\n]*")
_PARSE_BYTES = 1 << 20
_EXACT_FLOAT_LIMIT = 2**53
_ONE_OBJECT_PER_LINE = "JSON Lines has one whole JSON object on each line: correct the line, or save the file so."


def holds_lines(reader: TextReader) -> bool:
    """Returns whether the first line is one whole object. An array's line may be endless, so its `[` decides."""
    batches = reader.batches(0, 0, lambda text: text.find(b"[") + 1 if _starts_array(text) else whole_lines(text))
    start = next((text for batch in batches if (text := batch.text.lstrip())), b"{}")
    try:
        return isinstance(json.loads(start[: start.find(b"\n") + 1 or None].splitlines()[0]), dict)
    except (ValueError, RecursionError):
        return False


def scan_lines(reader: TextReader, start: Cursor, expected: Features) -> Iterator[SourceBatch]:
    offset, row, line = start.bookmark or (0, 0, 0)
    tables = Tables(reader, expected)
    batches = reader.batches(offset, line)
    for batch in batches:
        table = _parse_with_arrow(batch.text, tables.features) if tables.features else _as_hinted(batch.text, tables)
        if table is None:
            batch, records = _parse_with_python(reader, tables.decoder, batch, batches)
            table = tables.of(records, row, f"from line {batch.line + 1} on")
        yield SourceBatch(table, tables.features, Cursor(row, (batch.offset, row, batch.line)), len(batch.text))
        row += table.num_rows


def _starts_array(text: bytes) -> bool:
    return text[:4096].lstrip().startswith(b"[")


def _as_hinted(text: bytes, tables: Tables) -> pa.Table | None:
    """Returns the first batch in the expected types, or None if a column is all null and so may be absent."""
    table = None if NULL in leaves(tables.hints) else _parse_with_arrow(text, tables.hints)
    if table is None or any(column.null_count == table.num_rows for column in table.columns):
        return None
    tables.features = tables.hints
    return table


def _parse_with_arrow(text: bytes, features: Features) -> pa.Table | None:
    if not features or not text.endswith(b"\n") or any(isinstance(leaf, Json) for leaf in leaves(features)):
        return None
    content = np.frombuffer(text, np.uint8)
    ends = np.flatnonzero(content == ord("\n"))
    starts = np.concatenate(([0], ends[:-1] + 1))
    firsts = content[starts]
    if firsts.tobytes().translate(None, b"{\r\n"):
        return None
    longest = int((ends - starts).max()) + 1
    # pyarrow's reader has no large lists. Text that it stores as lazyset does needs no cast.
    schema = pa.schema(
        (name, storage_type(feature) if isinstance(feature, Value) else declared_type(feature))
        for name, feature in features.items()
    )
    try:
        table = pyarrow.json.read_json(
            pa.BufferReader(text),
            pyarrow.json.ReadOptions(len(text) > _PARSE_BYTES, max(_PARSE_BYTES, 2 * longest)),
            pyarrow.json.ParseOptions(schema, unexpected_field_behavior="error"),
        )
    except (pa.ArrowException, OverflowError):
        return None
    if table.num_rows != np.count_nonzero(firsts == ord("{")):
        return None
    if any(_may_be_misread(chunk) for column in table.columns for chunk in column.chunks):
        return None
    return table if schema.equals(storage_schema(features)) else conform(table, features)


def _parse_with_python(
    reader: TextReader, decoder: json.JSONDecoder, batch: TextBatch, later: Iterator[TextBatch]
) -> tuple[TextBatch, list[dict[str, Any]]]:
    """Returns the batch and its objects, which may share or span lines. Later batches may finish the last."""
    text, at, records = batch.text.decode(), 0, []

    def unreadable(problem: object, way_out: str = _ONE_OBJECT_PER_LINE) -> Exception:
        return reader.unreadable(f"line {batch.line + count_lines(text[:at].encode()) + 1}", problem, way_out)

    while (at := _SPACE.match(text, at).end()) < len(text):  # type: ignore[union-attr]
        try:
            record, end = decoder.raw_decode(text, at)
        except json.JSONDecodeError as error:
            if error.pos < len(text.rstrip()) or not (more := _as_much_again(reader, len(text) - at, later)):
                raise unreadable(_problem_in_line(decoder, text, at) or error.msg) from None
            batch, text = batch._replace(text=batch.text + more), text + more.decode()
            continue
        except (ValueError, RecursionError) as error:
            raise unreadable(error if isinstance(error, ValueError) else too_deep(), "") from None
        if not isinstance(record, dict):
            raise unreadable("it holds no object")
        records.append(record)
        at = end
    return batch, records


def _as_much_again(reader: TextReader, size: int, batches: Iterator[TextBatch]) -> bytes:
    with reader.reading("an object that spans lines"):
        check_record_size(size)
    parts = []
    while size > 0 and (batch := next(batches, None)):
        parts.append(batch.text)
        size -= len(batch.text)
    return b"".join(parts)


def _problem_in_line(decoder: json.JSONDecoder, text: str, at: int) -> str | None:
    """Returns what is wrong with the line by itself, since an object seldom means to go on in the next."""
    line = _LINE.match(text, at)[0]  # type: ignore[index]
    try:
        decoder.decode(line)
    except json.JSONDecodeError as error:
        before = at - max(text.rfind("\n", 0, at), text.rfind("\r", 0, at)) - 1
        return f"{error.msg.removesuffix(' at')} at character {before + error.pos + 1}"
    return None


def _may_be_misread(array: pa.Array) -> bool:
    """Returns whether pyarrow may have rounded a large integer to a float, or read an absent key as null."""
    if pa.types.is_floating(array.type):
        return (pc.max(pc.abs(array)).as_py() or 0) >= _EXACT_FLOAT_LIMIT
    if pa.types.is_struct(array.type):
        return any(part.null_count > array.null_count or _may_be_misread(part) for part in struct_parts(array).values())
    return is_list(array.type) and _may_be_misread(list_parts(array)[1])
