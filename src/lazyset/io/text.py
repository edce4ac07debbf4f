"""What the text formats share: any encoding as UTF-8, in blocks of whole records that can be returned to."""

import codecs
import copy
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pyarrow as pa

from lazyset.io.fs.compression import skip_to
from lazyset.io.limits import LimitError, check_record_size
from lazyset.io.reader import Reader

_FIRST_BLOCK_BYTES = 32 << 10
_BLOCK_BYTES = 4 << 20
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8"),
)
_BINARY = {b"PK\x03\x04": "a zip archive or a spreadsheet", b"PAR1": "Parquet", b"\xd0\xcf\x11\xe0": "a spreadsheet"}
_LFS_POINTER = b"version https://git-lfs.github.com/spec/"
_NAME_THE_ENCODING = "Name the file's encoding: for text saved on Windows that is often encoding='cp1252'."


class Block(NamedTuple):
    text: bytes
    offset: int
    """Of its first byte, in the file's content as UTF-8."""
    end: int
    line: int
    """The number of lines before it."""
    last: bool
    """Whether it is what remained at the end, after the last whole record."""


def whole_lines(text: bytes) -> int:
    """A CR at the very end may be half of a CRLF."""
    return text.rfind(b"\n") + 1 or text.rfind(b"\r", 0, -1) + 1


def count_lines(text: bytes) -> int:
    return int(np.count_nonzero(np.frombuffer(text, np.uint8) == ord("\n"))) or text.count(b"\r")


class TextReader(Reader):
    defaults: ClassVar[Mapping[str, Any]] = {"encoding": None, "encoding_errors": None}
    _span = range(sys.maxsize)

    @classmethod
    def checked_options(cls, options: Mapping[str, Any]) -> dict[str, Any]:
        try:
            codecs.lookup(options.get("encoding") or "utf-8")
        except LookupError:
            raise ValueError(f"There is no encoding {options['encoding']!r}. {_NAME_THE_ENCODING}") from None
        return super().checked_options(options)

    @property
    def rows_are_lines(self) -> bool:
        return False

    @cached_property
    def divisible(self) -> bool:
        """Whether a reader that starts at any byte can tell where the next row begins."""
        if not self.file.seekable or self.options["encoding_errors"] not in (None, "strict"):
            return False
        with self.file.content() as stream:
            return (
                stream.seekable() and self._encoding(stream.read(_FIRST_BLOCK_BYTES)) == "utf-8" and self.rows_are_lines
            )

    def within(self, span: range) -> Self:
        """A reader of the lines that begin within these bytes."""
        self.divisible  # noqa: B018  What the copy knows of the file's layout must come from its top.
        reader = copy.copy(self)
        reader._span = range(self._line_start(span.start), self._line_start(span.stop))
        return reader

    def _line_start(self, offset: int) -> int:
        if not offset:
            return 0
        with self.file.open() as stream:
            stream.seek(offset := offset - 1)
            while (data := stream.read(_FIRST_BLOCK_BYTES)) and b"\n" not in data:
                offset += len(data)
        return offset + data.find(b"\n") + 1

    def blocks(self, offset: int, line: int, cut: Callable[[bytes], int] = whole_lines) -> Iterator[Block]:
        """Valid UTF-8, in pieces of which `cut` tells the length. The first is small, so that it comes soon."""
        offset, pending, size = max(offset, self._span.start), b"", _FIRST_BLOCK_BYTES
        with closing(self._utf8(offset)) as source:
            next(source)
            while True:
                with self.reading(f"after line {line}"):
                    check_record_size(len(pending))
                    wanted = min(max(size, len(pending)), self._span.stop - offset - len(pending))
                    data = source.send(wanted) if wanted > 0 else b""
                    text = pending + data
                    ended, data = not data, b""  # Freed now, its memory serves the next copy.
                    end = len(text) if ended else cut(text)
                if end:
                    whole, text = text[:end], text[end:]
                    self._require_utf8(whole, line)
                    yield Block(
                        whole if offset else whole.removeprefix(codecs.BOM_UTF8), offset, offset + end, line, ended
                    )
                    offset, line = offset + end, line + count_lines(whole)
                if ended:
                    return
                pending, size = text, min(size * 16, _BLOCK_BYTES, self.batch_bytes)

    def head(self, offset: int = 0, line: int = 0) -> bytes:
        """At least the first lines from there that are not blank."""
        parts: list[bytes] = []
        for block in self.blocks(offset, line):
            parts.append(block.text)
            if sum(map(len, parts)) >= _FIRST_BLOCK_BYTES // 2 and block.text.strip():
                break
        return b"".join(parts)

    def _utf8(self, offset: int) -> Any:
        """A generator that is sent a size, and gives about that many bytes."""
        size = yield b""
        with self.file.content() as stream:
            start = stream.read(_FIRST_BLOCK_BYTES)
            encoding, errors = self._encoding(start), self.options["encoding_errors"] or "strict"
            read = _after(start, stream)
            if encoding != "utf-8" or errors != "strict":
                read = _transcoded(read, encoding, errors)
                while offset and (skipped := read(min(offset, _BLOCK_BYTES))):
                    offset -= len(skipped)
            elif offset >= len(start):
                skip_to(stream, offset if stream.seekable() else offset - len(start))
                read = stream.read
            else:
                read(offset)
            while True:
                size = yield read(size)

    def _encoding(self, start: bytes) -> str:
        for magic, kind in _BINARY.items():
            if start.startswith(magic) and b"\0" in start:
                raise self.unreadable("line 1", f"this is {kind}, not text", "Load it as that, or export it as text.")
        if start[257:262] == b"ustar" and b"\0" in start[:257]:
            raise self.unreadable("line 1", "this is a tar archive, not text", "Unpack it, or end its name in .tar.")
        if start.startswith(_LFS_POINTER):
            raise self.unreadable("line 1", "this is a Git LFS pointer, not the data", "Fetch it with `git lfs pull`.")
        given = codecs.lookup(self.options["encoding"] or "utf-8").name.removesuffix("-sig")
        marked = next((encoding for mark, encoding in _MARKS if start.startswith(mark)), None)
        if marked or given != "utf-8":
            return marked or given
        for encoding, high, low in (
            ("utf-16-le", start[1:64:2], start[:64:2]),
            ("utf-16-be", start[:64:2], start[1:64:2]),
        ):
            if high.count(0) > len(high) / 2 and 0 not in low:
                return encoding
        return "utf-8"

    def _require_utf8(self, text: bytes, lines_before: int) -> None:
        try:
            as_string(text).validate(full=True)
        except pa.ArrowInvalid:
            try:
                text.decode()
            except UnicodeDecodeError as error:
                where = f"line {lines_before + count_lines(text[: error.start]) + 1}"
                raise self.unreadable(
                    where, f"byte 0x{text[error.start]:02x} is not UTF-8", _NAME_THE_ENCODING
                ) from None


def as_string(text: bytes) -> pa.Array:
    """An array of one string, which shares the bytes."""
    offsets = pa.py_buffer(np.array([0, len(text)], np.int64))
    return pa.Array.from_buffers(pa.large_string(), 1, [None, offsets, pa.py_buffer(text)])


def _after(start: bytes, stream: Any) -> Callable[[int], bytes]:
    """Reads the stream as if `start` had not been taken from it."""

    def read(size: int) -> bytes:
        nonlocal start
        if not start:
            return stream.read(size)
        data, start = start[:size], start[size:]
        return data

    return read


def _transcoded(read: Callable[[int], bytes], encoding: str, errors: str) -> Callable[[int], bytes]:
    decoder, ready = codecs.getincrementaldecoder(encoding)(errors), b""

    def read_utf8(size: int) -> bytes:
        nonlocal ready
        while not ready:
            data = read(max(size, 1024))
            try:
                ready = decoder.decode(data, final=not data).encode(errors="replace" if errors != "strict" else errors)
            except UnicodeError as error:
                raise LimitError(
                    f"the text is not {encoding} ({getattr(error, 'reason', error)})", _NAME_THE_ENCODING
                ) from None
            if not data:
                break
        data, ready = ready[:size], ready[size:]
        return data

    return read_utf8
