"""Moving through an archive, and reading ahead as far as pays."""

from typing import Any

from lazyset.config import STREAM_BATCH_BYTES
from lazyset.io.fs.compression import skip_to
from lazyset.io.fs.tar.headers import BLOCK, CUT_OFF, TarError
from lazyset.io.limits import check_record_size

SMALL_BYTES = 16 << 10
"""Beyond this, seeking is cheaper than reading."""
FIRST_BYTES = 256 << 10


class Window:
    """The stream's bytes from `base` on are in `data`. The place reached is `at` in them, or beyond after a skip."""

    def __init__(self, stream: Any, offset: int, *, seeks: bool) -> None:
        skip_to(stream, offset)
        self._stream, self._seeks = stream, seeks
        self.data, self.base, self.at = b"", offset, 0
        self.typical_size = 0
        """A moving average of the sizes of the latest members."""

    def holds(self, count: int) -> bool:
        """Returns whether the next `count` bytes are in `data`, after reading them if need be."""
        if self.at + count > len(self.data):
            self._read(count)
        return self.at + count <= len(self.data)

    def header(self) -> bytes:
        if self.at + BLOCK > len(self.data) and not self.holds(BLOCK):
            raise TarError(CUT_OFF)
        self.at += BLOCK
        return self.data[self.at - BLOCK : self.at]

    def take(self, size: int) -> memoryview:
        """Returns the next `size` bytes of content, and passes them."""
        if self.at + size > len(self.data):
            check_record_size(size)
            if not self.holds(size):
                raise TarError(CUT_OFF)
        content = memoryview(self.data)[self.at : self.at + size]
        self.skip(size)
        return content

    def skip(self, size: int) -> None:
        """Passes content and its padding, and raises unless they are all there."""
        self.at += size + -size % BLOCK
        if self.at > len(self.data):
            self._read(BLOCK)
            if self.at > len(self.data):
                raise TarError(CUT_OFF)

    def _read(self, count: int) -> None:
        """Reads `count` bytes from the position reached and some more, and forgets those before it."""
        if self.typical_size > SMALL_BYTES:
            spare = 4 * BLOCK if self._seeks else STREAM_BATCH_BYTES // 2
        else:
            spare = STREAM_BATCH_BYTES if self.data else FIRST_BYTES
        # Where the stream seeks, reading a few bytes again is cheaper than joining.
        if self.at > (0 if self._seeks else len(self.data) + 1):
            self._jump()
        passed = min(self.at, len(self.data))
        self.data = self.data[passed:] + self._stream.read(self.at + count - len(self.data) + spare)
        self.base, self.at = self.base + passed, self.at - passed

    def _jump(self) -> None:
        """Moves to one byte before the position reached. Reading that byte shows that the content was all there."""
        target = self.base + self.at - 1
        if self._seeks:
            self._stream.seek(target)
        else:
            for lacking in range(target - self.base - len(self.data), 0, -STREAM_BATCH_BYTES):
                self._stream.read(min(lacking, STREAM_BATCH_BYTES))
        self.data, self.base, self.at = b"", target, 1
