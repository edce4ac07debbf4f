"""The bytes that were lately fetched from the start of a read, in memory.

A reader opens a file several times: for its encoding, its header, its types and its rows. Only the first time fetches.
"""

from collections import OrderedDict

from lazyset.runtime.threads import Lock

_MOST_BYTES = 64 << 20


class RecentBytes:
    def __init__(self) -> None:
        self._lock = Lock()
        self._by_last_use: OrderedDict[tuple[str, range], bytes] = OrderedDict()
        self._spans: dict[str, set[range]] = {}
        self._nbytes = 0

    def spans(self, file: str) -> list[range]:
        """Returns which bytes are held of the file with this identity."""
        with self._lock:
            return list(self._spans.get(file, ()))

    def read(self, file: str, start: int, stop: int) -> bytes:
        """Returns the bytes from `start` on, as far as one piece has them."""
        with self._lock:
            for span in self._spans.get(file, ()):
                if start in span:
                    self._by_last_use.move_to_end((file, span))
                    return self._by_last_use[file, span][start - span.start : stop - span.start]
        return b""

    def forget(self, file: str) -> None:
        with self._lock:
            for span in self._spans.pop(file, ()):
                self._nbytes -= len(self._by_last_use.pop((file, span)))

    def add(self, file: str, start: int, data: bytes) -> None:
        span = range(start, start + len(data))
        with self._lock:
            if not data or (file, span) in self._by_last_use:
                return
            self._by_last_use[file, span] = data
            self._spans.setdefault(file, set()).add(span)
            self._nbytes += len(data)
            while self._nbytes > _MOST_BYTES:
                (file, span), _ = self._by_last_use.popitem(last=False)
                self._nbytes -= len(span)
                self._spans[file].remove(span)
                if not self._spans[file]:
                    del self._spans[file]


recent_bytes = RecentBytes()
