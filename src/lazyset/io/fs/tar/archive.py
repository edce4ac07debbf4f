"""An archive's files in batches, and their content."""

from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from lazyset.config import STREAM_BATCH_BYTES
from lazyset.features.arrays import Integers
from lazyset.io.fs.tar.headers import (
    CUT_OFF,
    TarError,
)
from lazyset.io.fs.tar.members import Member, Members, joined
from lazyset.io.fs.tar.walk import Kept, Walk
from lazyset.io.fs.tar.window import FIRST_BYTES, SMALL_BYTES, Window
from lazyset.io.limits import check_record_size

_MOST_MEMBERS = 8192


class Archive:
    """A tar stream whose headers are read ahead of content, since they cost less when many are handled at once.

    With `seeks`, skipping is cheap, and content is read when it is asked for. Otherwise that of the `wanted` names is
    kept as it passes, until it is released.
    """

    def __init__(self, stream: Any, wanted: Callable[[str], bool] | None, *, seeks: bool) -> None:
        self._stream, self._wanted, self.seeks = stream, wanted, seeks
        self._kept: Kept = deque()

    def members(self, offset: int = 0, batch_bytes: int = STREAM_BATCH_BYTES) -> Iterator[Members]:
        """Yields the files from `offset` on, in batches. Those before any damage come before its error."""
        parts: list[Member | Members] = []
        count, total, limit = 0, 0, FIRST_BYTES
        try:
            window = Window(self._stream, offset, seeks=self.seeks)
            for part, nbytes in Walk(window, self._wanted, None if self.seeks else self._kept):
                parts.append(part)
                count, total = count + (len(part) if isinstance(part, Members) else 1), total + nbytes
                # A run falls a little short of what was read.
                if total > limit - limit // 8 or count >= _MOST_MEMBERS:
                    yield joined(parts)
                    parts, count, total, limit = [], 0, 0, batch_bytes * (16 if self.seeks else 2)
        except Exception:
            if parts:
                yield joined(parts)
            raise
        if parts:
            yield joined(parts)

    def contents(self, starts: Integers, stops: Integers) -> tuple[pa.Buffer, Integers]:
        """Returns a buffer that holds these ascending byte ranges, and where each begins in it."""
        check_record_size(int((stops - starts).max()))
        if self.seeks:
            apart = np.flatnonzero(starts[1:] - stops[:-1] > SMALL_BYTES)
            origins = np.concatenate([starts[:1], starts[apart + 1]])
            lengths = np.concatenate([stops[apart], stops[-1:]]) - origins
            buffer = self._read(origins.tolist(), lengths.tolist())
        else:
            first, last = int(starts[0]), int(stops[-1])
            spans = [(start, data) for start, data in self._kept if first <= start + len(data) and start <= last]
            origins, lengths = np.array([(start, len(data)) for start, data in spans]).T
            buffer = pa.allocate_buffer(int(lengths.sum()))
            writer = pa.FixedSizeBufferWriter(buffer)
            for _, data in spans:
                writer.write(data)
        # Each stretch of the archive has moved from its origin to its place in the buffer.
        shifts = lengths.cumsum() - lengths - origins
        return buffer, starts + shifts[origins.searchsorted(starts, "right") - 1]

    def release(self, offset: int) -> None:
        """Frees the content that was kept up to `offset`."""
        while self._kept and self._kept[0][0] + len(self._kept[0][1]) <= offset:
            self._kept.popleft()

    def _read(self, origins: list[int], lengths: list[int]) -> pa.Buffer:
        rest = memoryview(buffer := pa.allocate_buffer(sum(lengths)))
        for origin, length in zip(origins, lengths, strict=True):
            self._stream.seek(origin)
            if length and self._stream.readinto(rest[:length]) < length:
                raise TarError(CUT_OFF)
            rest = rest[length:]
        return buffer
