"""JSON that is not in lines, read a value at a time, so that an array may be larger than memory."""

import json
import re
from collections.abc import Iterator
from typing import Any

from lazyset.features import Features
from lazyset.io.formats.json.records import Tables
from lazyset.io.limits import check_record_size, most_record_bytes
from lazyset.io.text import TextReader
from lazyset.plan.source import Cursor, SourceBatch

_SPACE = re.compile(r"[ \t\r\n]*")
_FIRST_BATCH_CHARACTERS = 32 << 10
_BATCH_CHARACTERS = 4 << 20
_LONGEST_LITERAL = 16


class _Text:
    """The part of a file that is being parsed, and the position reached in it."""

    def __init__(self, reader: TextReader, decoder: json.JSONDecoder, offset: int, line: int) -> None:
        self._decoder = decoder
        self._reader, self._batches = reader, reader.batches(offset, line, _whole_characters)
        self._text, self._at, self._line = "", 0, line
        self._ended = False
        self._end = offset
        self.consumed = 0
        """The number of characters parsed since the scan began."""

    @property
    def position(self) -> tuple[int, int]:
        """Returns the byte offset reached, and the number of lines before it."""
        return self._end - len(self._text[self._at :].encode()), self._line + self._text.count("\n", 0, self._at)

    def peek(self) -> str:
        """Returns the next character that is not white space, or nothing at the end."""
        while True:
            self._at = _SPACE.match(self._text, self._at).end()  # type: ignore[union-attr]
            if self._at < len(self._text) or not self._read_more():
                return self._text[self._at : self._at + 1]

    def take(self, allowed: str) -> str:
        if not (found := self.peek()) or found not in allowed:
            raise self.error(
                f"expected {' or '.join(map(repr, allowed))}, but " + (f"found {found!r}" if found else "the file ends")
            )
        self._at += 1
        return found

    def value(self) -> Any:
        self.peek()
        while True:
            awaited = ""
            try:
                value, end = self._decoder.raw_decode(self._text, self._at)
                # A number near the window's edge may go on beyond it.
                if self._ended or end < len(self._text) - _LONGEST_LITERAL:
                    self.consumed, self._at = self.consumed + end - self._at, end
                    return value
            except json.JSONDecodeError as error:
                cut_off = error.pos >= len(self._text) - _LONGEST_LITERAL or error.msg.startswith("Unterminated")
                awaited = '"' if error.msg.startswith("Unterminated") else ""
                if self._ended or not cut_off:
                    self._at = error.pos
                    raise self.error(error.msg.removesuffix(" at").removesuffix(" starting")) from None
            except ValueError as error:
                raise self.error(error) from None
            self._read_more(awaited)

    def error(self, problem: object, way_out: str = "") -> Exception:
        return self._reader.unreadable(f"line {self.position[1] + 1}", problem, way_out)

    def _read_more(self, awaited: str = "") -> bool:
        """Returns whether more text was read, at least up to the `awaited` character.

        It doubles what is unread, so a long value is parsed few times.
        """
        parts, unread = [self._text[self._at :]], len(self._text) - self._at
        size, wanted, has_come, is_enough = unread, min(2 * unread, most_record_bytes()), False, False
        check_record_size(size)
        while not is_enough and (batch := next(self._batches, None)):
            parts.append(batch.text.decode())
            size, has_come, self._end = size + len(parts[-1]), has_come or awaited in parts[-1], batch.end
            is_enough = has_come and size > wanted
            if not has_come:
                check_record_size(size)
        self._line += self._text.count("\n", 0, self._at)
        self._text, self._at, self._ended = "".join(parts), 0, not is_enough
        return len(parts) > 1


def scan_values(reader: TextReader, start: Cursor, expected: Features) -> Iterator[SourceBatch]:
    offset, row, line, in_array = start.bookmark or (0, 0, 0, 0)
    tables, field = Tables(reader, expected), reader.options["field"]
    text = _Text(reader, tables.decoder, offset, line)
    with reader.reading("its start"):
        if not offset and field is not None:
            _find_field(text, field)
        if not offset and field is not None and text.peek() != "[":
            rows = _rows_of_columns(text, field)
            _pass_the_rest(text, field)
            yield SourceBatch(tables.of(rows, 0, f"field {field!r}"), tables.features, Cursor())
            return
        in_array = in_array if offset else int(text.peek() == "[")
    values = _rows_of_array(text, bool(offset), field) if in_array else _one_after_another(text)
    bookmark, size = (offset, row, line, in_array), _FIRST_BATCH_CHARACTERS
    while True:
        records, before, where = [], text.consumed, f"from line {bookmark[2] + 1} on"
        with reader.reading(where):
            for value in values:
                records.append(value if isinstance(value, dict) else {"text": value})
                if text.consumed - before >= size:
                    break
        if not records:
            return
        yield SourceBatch(
            tables.of(records, row, where), tables.features, Cursor(row, bookmark), text.consumed - before
        )
        row, (offset, line) = row + len(records), text.position
        bookmark, size = (offset, row, line, in_array), min(size * 16, _BATCH_CHARACTERS, 2 * reader.batch_bytes)


def _rows_of_array(text: _Text, inside: bool, field: str | None) -> Iterator[Any]:
    yield from _elements(text, inside)
    if field is not None:
        _pass_the_rest(text, field)
    elif text.peek():
        raise text.error("more follows the array", "Save one array, or one object on each line.")


def _elements(text: _Text, inside: bool) -> Iterator[Any]:
    """Yields the elements of an array. With `inside`, the text stands just after one of them."""
    if not inside:
        text.take("[")
        if text.peek() != "]":
            yield text.value()
    while text.take(",]") == ",":
        yield text.value()


def _one_after_another(text: _Text) -> Iterator[Any]:
    while found := text.peek():
        if found != "{":
            raise text.error(f"expected an object or an array, but found {found!r}")
        yield text.value()


def _find_field(text: _Text, field: str) -> None:
    keys = []
    text.take("{")
    while text.peek() != "}":
        keys.append(text.value())
        text.take(":")
        if keys[-1] == field:
            return
        _pass_a_value(text)
        if text.peek() != "}":
            text.take(",")
    raise text.error(f"there is no field {field!r}", f"Choose field= from {keys[:50]}.")


def _pass_the_rest(text: _Text, field: str) -> None:
    """Reads what follows the field, and raises if the file is cut off or holds more rows."""
    while text.take(",}") == ",":
        if text.value() == field:
            raise text.error(f"an object has the key {field!r} twice")
        text.take(":")
        _pass_a_value(text)
    if text.peek():
        raise text.error(
            f"more follows the object that has the field {field!r}",
            "field= is for a file of one object. Leave it out to get a row for each object.",
        )


def _pass_a_value(text: _Text) -> None:
    for _ in _elements(text, False) if text.peek() == "[" else [text.value()]:
        pass


def _rows_of_columns(text: _Text, field: str) -> list[dict[str, Any]]:
    """Returns the rows of a field that holds an object, which has a list for each column or is itself one row."""
    value = text.value()
    if not isinstance(value, dict):
        raise text.error(f"the field {field!r} holds neither an array nor an object", "Choose another field=.")
    if not all(isinstance(column, list) for column in value.values()) or len(set(map(len, value.values()))) != 1:
        return [value]
    return [dict(zip(value, row, strict=True)) for row in zip(*value.values(), strict=True)]


def _whole_characters(text: bytes) -> int:
    end = len(text)
    while end and text[end - 1] >= 0x80 and len(text) - end < 4:
        end -= 1
        if text[end] >= 0xC0:
            break
    return end
