"""What has been fetched from servers, for every process and for later runs."""

import json
import os
from bisect import bisect_right
from collections.abc import Iterable
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Any

from lazyset.config import cache_root
from lazyset.plan.identity import identity_of
from lazyset.store.atomic import atomic_file
from lazyset.store.entries import LABEL, use
from lazyset.store.leases import locked

KIND = "fetched"


def merged(spans: Iterable[range], gap: int = 0) -> list[range]:
    """Returns the spans in order, with those joined that are at most `gap` apart."""
    joined: list[range] = []
    for span in sorted(spans, key=lambda span: span.start):
        if joined and span.start - joined[-1].stop <= gap:
            joined[-1] = range(joined[-1].start, max(joined[-1].stop, span.stop))
        elif span:
            joined.append(span)
    return joined


def uncovered(span: range, covered: list[range]) -> list[range]:
    """Returns the parts of a span that lie outside the merged spans `covered`."""
    gaps, start = [], span.start
    for index in range(bisect_right(covered, start, key=lambda each: each.stop), len(covered)):
        if covered[index].start >= span.stop:
            break
        gaps.append(range(start, covered[index].start))
        start = covered[index].stop
    return [gap for gap in (*gaps, range(start, span.stop)) if gap]


class PartialCopy:
    """Some bytes of one version of a remote file, each at its own place in a sparse file.

    A span is added to a log after its bytes are written, so a killed process leaves nothing that only looks fetched.
    """

    def __init__(self, entry: Path, label: str) -> None:
        self._entry, self._label = entry, label
        self.path = os.fspath(entry / "content")
        self.spans: list[range] = []
        self._log_bytes = 0
        self._is_leased = False

    def refresh(self) -> None:
        """Learns what other processes have added, or that the entry has been removed or cut short."""
        try:
            if (self._entry / "spans").stat().st_size != self._log_bytes:
                self._lease()
                log = (self._entry / "spans").read_bytes()
                spans = merged(range(*map(int, line.split())) for line in log.split(b"\n")[:-1])
                self.spans, self._log_bytes = spans, len(log)
            # A later write beyond the cut would fill the gap with zeros.
            if self.spans and self.spans[-1].stop > os.path.getsize(self.path):
                self.forget()
        except OSError:
            self.spans, self._log_bytes = [], 0
        except (ValueError, TypeError):
            self.forget()

    def forget(self) -> None:
        """Makes every byte count as missing. The content stays, for those who have it open."""
        self.spans, self._log_bytes = [], 0
        for name in ("whole", "spans"):
            with suppress(OSError):
                (self._entry / name).unlink()

    @property
    def is_whole(self) -> bool:
        with suppress(OSError, ValueError):
            if int((self._entry / "whole").read_text()) == os.path.getsize(self.path):
                self._lease()
                return True
        return False

    def mark_whole(self) -> None:
        self.write(0, b"")
        (self._entry / "whole").write_text(str(os.path.getsize(self.path)))

    def write(self, start: int, data: bytes) -> None:
        if not os.path.exists(self.path):
            with self.locked("creating"):
                if not os.path.exists(self.path):
                    self.forget()
                    (self._entry / LABEL).write_text(self._label, encoding="utf-8", errors="replace")
                    Path(self.path).touch()
        with open(self.path, "r+b") as file:
            file.seek(start)
            file.write(data)
        with (self._entry / "spans").open("ab") as log:
            log.write(b"%d %d\n" % (start, start + len(data)))

    def locked(self, name: str = "lock") -> AbstractContextManager[None]:
        """Returns a block in which no other thread or process holds this entry's lock of that name."""
        self._lease()
        return locked(self._entry / name)

    def _lease(self) -> None:
        if not self._is_leased:
            self._is_leased = True
            use(self._entry, self)


def load_record(*key: object) -> Any:
    """Returns what `save_record` was given with this key, or None."""
    with suppress(OSError, ValueError):
        record = json.loads(_record_path(key).read_bytes())
        os.utime(_record_path(key).parent)
        return record
    return None


def save_record(record: Any, label: str, *key: object) -> None:
    """Keeps a server's answer, such as a listing, if the cache can be written."""
    with suppress(OSError):
        with atomic_file(os.fspath(path := _record_path(key))) as file:
            file.write(json.dumps(record).encode())
        path.with_name(LABEL).write_text(label, encoding="utf-8", errors="replace")


def _record_path(key: tuple[object, ...]) -> Path:
    return cache_root() / KIND / identity_of("record", *key) / "record"
