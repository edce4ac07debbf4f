"""Remote files as seekable streams, which go on from the same byte after a failure."""

import io
from collections.abc import Callable, Generator, Iterable
from typing import Any

from lazyset.io.fs.retry import retried

_LARGEST_GAP = 32 << 10
_LARGEST_REQUEST = 32 << 20


class _Stream(io.RawIOBase):
    def __init__(self, name: str, size: int | None) -> None:
        self._name, self._size, self._position = name, size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size or 0)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        data = self.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)


class RangeStream(_Stream):
    """Fetches the bytes that are read and no others."""

    def __init__(self, name: str, size: int, fetch: Callable[[int, int], bytes]) -> None:
        super().__init__(name, size)
        self._fetch = fetch
        self._held: list[tuple[int, bytes]] = []

    def hold(self, ranges: Iterable[tuple[int, int]]) -> None:
        """Fetches these ranges now, the near ones together, and keeps them in place of those held before."""
        merged: list[list[int]] = []
        for start, stop in sorted(ranges):
            if merged and start - merged[-1][1] <= _LARGEST_GAP:
                merged[-1][1] = max(merged[-1][1], stop)
            else:
                merged.append([start, stop])
        self._held = [(start, self._range(start, stop)) for start, stop in merged]

    def read(self, size: int | None = -1) -> bytes:
        start, end = self._position, self._size or 0
        stop = end if size is None or size < 0 else min(start + size, end)
        self._position = max(start, stop)
        for at, data in self._held:
            if at <= start and stop <= at + len(data):
                return data[start - at : stop - at]
        return self._range(start, stop)

    def _range(self, start: int, stop: int) -> bytes:
        starts = range(start, min(stop, self._size or 0), _LARGEST_REQUEST)
        return b"".join(self._exactly(at, min(at + _LARGEST_REQUEST, starts.stop)) for at in starts)

    def _exactly(self, start: int, stop: int) -> bytes:
        parts: list[bytes] = []

        def more() -> int:
            # Whatever arrived before a connection dropped is kept, and counts as a success.
            if not (data := self._fetch(start, stop)):
                raise ConnectionError("the answer was empty")
            parts.append(data[: stop - start])
            return len(parts[-1])

        while start < stop:
            start += retried(more, self._name)
        return b"".join(parts)


class SequentialStream(_Stream):
    """Reads from a server that only sends whole files, so it starts again to go back or to recover from a failure."""

    def __init__(self, name: str, size: int | None, download: Callable[[], Generator[bytes, None, None]]) -> None:
        super().__init__(name, size)
        self._download = download
        self._chunks: Generator[bytes, None, None] | None = None
        self._start, self._chunk = 0, b""

    def read(self, size: int | None = -1) -> bytes:
        parts, lacking = [], -1 if size is None else size
        while lacking and retried(self._reach_position, self._name):
            offset = self._position - self._start
            parts.append(self._chunk[offset : offset + lacking if lacking > 0 else None])
            self._position += len(parts[-1])
            lacking -= len(parts[-1])  # A negative size, which asks for everything, never comes to zero.
        return b"".join(parts)

    def close(self) -> None:
        if self._chunks:
            self._chunks.close()
        super().close()

    def _reach_position(self) -> bool:
        chunks, self._chunks = self._chunks, None
        if chunks is None or self._position < self._start:
            chunks, self._start, self._chunk = self._download(), 0, b""
        while self._position >= self._start + len(self._chunk) and (chunk := next(chunks, None)) is not None:
            self._start, self._chunk = self._start + len(self._chunk), chunk
        self._chunks = chunks
        return self._position < self._start + len(self._chunk)
