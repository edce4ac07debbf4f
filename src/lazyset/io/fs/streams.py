"""A remote file as a seekable stream. Its requests grow for as long as it is read in order."""

import io
from bisect import bisect_right
from collections.abc import Generator
from typing import Any

from lazyset.io.fs.remote import SMALL_BYTES, RemoteFile

GROWTH = 3
"""A request asks for so many times the bytes that have been read in order."""

_REMEMBERED_BYTES = 4 << 20
"""So much of the start of each run stays in memory. A stream's survey fits in it."""
TAIL_BYTES = 64 << 10
"""An index at a file's end is read backwards, in small steps."""


class RemoteStream(io.RawIOBase):
    def __init__(self, file: RemoteFile, stop: int | None = None) -> None:
        """`stop` is where the reader expects to end. Nothing beyond it is fetched ahead."""
        self.file, self._stop = file, stop
        self._position = 0
        self._run = range(0)
        """The bytes that have been read in order."""
        self._held: list[tuple[int, bytes]] = []
        self._response: Generator[bytes, None, None] | None = None
        self._chunk, self._chunk_start, self._response_stop = b"", 0, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = max(0, offset + (0, self._position, len(self.file.whole))[whence])
        return self._position

    def close(self) -> None:
        self._end_response()
        super().close()

    def hold(self, pieces: list[tuple[int, bytes]]) -> None:
        """Reads from these pieces, which are in order of their places, instead of from those held before."""
        self._held = pieces

    def readinto(self, buffer: Any) -> int:
        data = self.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def read(self, size: int | None = -1) -> bytes:
        end = self.file.whole.stop
        stop, parts = end if size is None or size < 0 else min(self._position + size, end), []
        if not self._run.start <= self._position <= self._run.stop + SMALL_BYTES:
            self._run = range(self._position, self._position)
        while self._position < stop and (data := self._some(self._position, stop)):
            parts.append(data)
            self._position += len(data)
            self._run = range(self._run.start, max(self._run.stop, self._position))
        return b"".join(parts)

    def _some(self, start: int, stop: int) -> bytes:
        """Returns some of the start of these bytes, or none at the file's end."""
        index = bisect_right(self._held, start, key=lambda piece: piece[0])
        for at, piece in (*self._held[index - 1 : index], (self._chunk_start, self._chunk)):
            if at <= start < at + len(piece):
                return piece[start - at : stop - at]
        if data := self.file.at_hand(start, stop):
            return data
        reached = self._chunk_start + len(self._chunk)
        if not (self._response and reached <= start < self._response_stop and self._may_skip(start - reached)):
            if (span := self._next_request(start, stop)) is None:  # Another process has fetched it meanwhile.
                return self._some(start, stop)
            self._begin_response(span)
        while self._response and start >= self._chunk_start + len(self._chunk):
            self._chunk_start, self._chunk = self._chunk_start + len(self._chunk), next(self._response, b"")
            if not self._chunk:
                self._end_response()
        return self._chunk[start - self._chunk_start : stop - self._chunk_start]

    def _may_skip(self, count: int) -> bool:
        return count <= SMALL_BYTES or not self.file.has_ranges

    def _next_request(self, start: int, stop: int) -> range | None:
        whole, size = self.file.whole, max(SMALL_BYTES, GROWTH * len(self._run))
        if self.file.has_ranges:
            ends = [start + size, self._stop or whole.stop, whole.stop]
            ends += [end] if start < (end := self._run.start + _REMEMBERED_BYTES) else []
            first = 0 if len(whole) <= SMALL_BYTES else min(start, len(whole) - TAIL_BYTES)
            wanted = whole if len(whole) <= SMALL_BYTES else range(first, max(stop, min(ends)))
        else:
            wanted = whole[start:]
        gap = next((gap for gap in self.file.missing([wanted]) if start in gap), None)
        return gap if self.file.has_ranges or gap is None else wanted

    def _begin_response(self, span: range) -> None:
        self._end_response()
        self._response = self.file.request(span, self._run.start + _REMEMBERED_BYTES)
        self._chunk, self._chunk_start, self._response_stop = b"", span.start, span.stop
        # What is remembered is read to its end, so that none of it is lost if this reader stops.
        if span.stop <= self._run.start + _REMEMBERED_BYTES:
            self._chunk, self._response = b"".join(self._response), None

    def _end_response(self) -> None:
        if self._response:
            self._response.close()
        self._response = None
