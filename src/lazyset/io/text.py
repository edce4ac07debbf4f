"""What the text formats share: reading any encoding as UTF-8, in batches of whole records that a scan can resume at."""

import codecs
import copy
import io
import json
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pyarrow as pa

from lazyset.io.fs.compression import skip_to
from lazyset.io.limits import LimitError, check_record_size
from lazyset.io.reader import Reader

_FIRST_BATCH_BYTES = 32 << 10
_BATCH_BYTES = 4 << 20
_MARKED_ENCODINGS = ("utf-8-sig", "utf-16", "utf-32")
"""What `json.detect_encoding` calls text that begins with a byte-order mark."""
_BINARY = {b"PK\x03\x04": "a zip archive or a spreadsheet", b"PAR1": "Parquet", b"\xd0\xcf\x11\xe0": "a spreadsheet"}
_LFS_POINTER = b"version https://git-lfs.github.com/spec/"
_NAME_THE_ENCODING = "Name the file's encoding: for text saved on Windows that is often encoding='cp1252'."


class TextBatch(NamedTuple):
    text: bytes
    offset: int
    """Where the text begins in the file's content as UTF-8."""
    end: int
    line: int
    """The number of lines before it."""
    last: bool
    """Whether it is what remained at the end, after the last whole record."""


def encoding_of(start: bytes, given: str | None = None) -> str:
    """Returns the codec for text that starts with these bytes. A byte-order mark overrides the `given` one."""
    found = json.detect_encoding(start)
    return codecs.lookup(given).name if given and found not in _MARKED_ENCODINGS else found


def whole_lines(text: bytes) -> int:
    """Returns the length of the complete lines at the start. A CR at the very end may be half of a CRLF."""
    return text.rfind(b"\n") + 1 or text.rfind(b"\r", 0, -1) + 1


def count_lines(text: bytes) -> int:
    return int(np.count_nonzero(np.frombuffer(text, np.uint8) == ord("\n"))) or text.count(b"\r")


class TextReader(Reader):
    defaults: ClassVar[Mapping[str, Any]] = {"encoding": None, "encoding_errors": None}
    _byte_range = range(sys.maxsize)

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
        """Returns whether a reader that starts at any byte can tell where the next row begins."""
        if not self.file.seekable or self.options["encoding_errors"] not in (None, "strict"):
            return False
        with self.file.content() as stream:
            return (
                stream.seekable() and self._encoding(stream.read(_FIRST_BATCH_BYTES)) == "utf-8" and self.rows_are_lines
            )

    def within(self, byte_range: range) -> Self:
        """Returns a reader of the lines that begin within these bytes."""
        self.divisible  # noqa: B018  What the copy knows of the file's layout must come from its top.
        reader = copy.copy(self)
        reader._byte_range = range(self._line_start(byte_range.start), self._line_start(byte_range.stop))
        return reader

    def _line_start(self, offset: int) -> int:
        if not offset:
            return 0
        with self.file.open() as stream:
            stream.seek(offset := offset - 1)
            while (data := stream.read(_FIRST_BATCH_BYTES)) and b"\n" not in data:
                offset += len(data)
        return offset + data.find(b"\n") + 1

    def batches(self, offset: int, line: int, cut: Callable[[bytes], int] = whole_lines) -> Iterator[TextBatch]:
        """Yields valid UTF-8 in batches, each as long as `cut` says. The first is small, so that it comes soon."""
        offset, pending, size = max(offset, self._byte_range.start), b"", _FIRST_BATCH_BYTES
        with self.reading(lambda: f"after line {line}"), self._open_as_utf8(offset) as read:
            while True:
                check_record_size(len(pending))
                wanted = min(max(size, len(pending)), self._byte_range.stop - offset - len(pending))
                text = pending + (read(wanted) if wanted > 0 else b"")
                ended = len(text) == len(pending)
                if not offset and text.startswith(codecs.BOM_UTF8):
                    offset, text = len(codecs.BOM_UTF8), text.removeprefix(codecs.BOM_UTF8)
                if end := len(text) if ended else cut(text):
                    whole, text = text[:end], text[end:]
                    self._require_utf8(whole, line)
                    yield TextBatch(whole, offset, offset + end, line, ended)
                    offset, line = offset + end, line + count_lines(whole)
                if ended:
                    return
                pending, size = text, min(size * 16, _BATCH_BYTES, self.batch_bytes)

    def head(self, offset: int = 0, line: int = 0) -> bytes:
        """Returns the first lines from `offset` on, at least up to one that is not blank."""
        parts: list[bytes] = []
        for batch in self.batches(offset, line):
            parts.append(batch.text)
            if sum(map(len, parts)) >= _FIRST_BATCH_BYTES // 2 and batch.text.strip():
                break
        return b"".join(parts)

    @contextmanager
    def _open_as_utf8(self, offset: int) -> Iterator[Callable[[int], bytes]]:
        """Yields a function that reads about so many bytes of the content as UTF-8, from `offset` on."""
        with self.file.content(self._byte_range.stop) as content:
            stream = io.BufferedReader(content, _FIRST_BATCH_BYTES)
            encoding, errors = self._encoding(stream.peek()), self.options["encoding_errors"] or "strict"
            if encoding == "utf-8" and errors == "strict":
                skip_to(stream, offset)
                yield stream.read1  # `read` would make two requests of a remote file.
                return
            text = io.TextIOWrapper(stream, encoding, errors, newline="")

            def read(size: int) -> bytes:
                try:
                    return text.read(size).encode(errors="strict" if errors == "strict" else "replace")
                except UnicodeError as error:
                    problem = f"the text is not {encoding} ({getattr(error, 'reason', error)})"
                    raise LimitError(problem, _NAME_THE_ENCODING) from None

            # A character has at most four bytes, so no read goes beyond the offset.
            while offset > 0 and (skipped := read(min(offset // 4 + 1, _BATCH_BYTES))):
                offset -= len(skipped)
            yield read

    def _encoding(self, start: bytes) -> str:
        self._require_text(start)
        # The offsets in stream states count UTF-8's mark, so the codec must not drop it.
        return encoding_of(start, self.options["encoding"]).removesuffix("-sig")

    def _require_text(self, start: bytes) -> None:
        for magic, kind in _BINARY.items():
            if start.startswith(magic) and b"\0" in start:
                raise self.unreadable("line 1", f"this is {kind}, not text", "Load it as that, or export it as text.")
        if start[257:262] == b"ustar" and b"\0" in start[:257]:
            raise self.unreadable("line 1", "this is a tar archive, not text", "Unpack it, or end its name in .tar.")
        if start.startswith(_LFS_POINTER):
            raise self.unreadable("line 1", "this is a Git LFS pointer, not the data", "Fetch it with `git lfs pull`.")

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
    """Returns an array of one string, which shares the bytes."""
    offsets = pa.py_buffer(np.array([0, len(text)], np.int64))
    return pa.Array.from_buffers(pa.large_string(), 1, [None, offsets, pa.py_buffer(text)])
