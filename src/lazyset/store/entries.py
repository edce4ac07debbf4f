"""The cache folder as a whole: what it holds, and keeping it within its limit."""

import os
import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from lazyset.config import bytes_in, cache_folder, cache_root, settings
from lazyset.store.leases import held, hold

LABEL = "label"
"""The file in which an entry says what it is."""

KINDS = ("results", "converted", "decoded", "fetched", "copies", "jobs", "partitions")
_SHARE_OF_DISK = 4


class Entry(NamedTuple):
    path: Path
    nbytes: int
    used: float
    in_use: bool

    @property
    def label(self) -> str:
        with suppress(OSError):
            return (self.path / LABEL).read_text(encoding="utf-8", errors="replace")
        return ""


def limit() -> int:
    if settings.cache_limit is None:
        return shutil.disk_usage(cache_folder("results")).total // _SHARE_OF_DISK
    return bytes_in(settings.cache_limit)


def use(entry: Path, owner: object, part: str = "") -> None:
    """Keeps an entry while `owner` lives, and afterwards for longer than those used before it."""
    hold(entry, owner, part)
    with suppress(OSError):
        os.utime(entry)


def entries(root: Path | None = None) -> list[Entry]:
    """Returns the entries of the cache, or of another folder like it, the least recently used first."""
    root, found = root or cache_root(), []
    for path in (path for kind in KINDS for path in (root / kind).glob("*")):
        with suppress(OSError):  # Another process may be removing it.
            used = path.stat().st_mtime
            found.append((path, sum(map(_space_taken, path.rglob("*") if path.is_dir() else [path])), used))
    live = held(root)
    return sorted(
        (Entry(path, nbytes, used, path in live) for path, nbytes, used in found), key=lambda entry: entry.used
    )


def remove(chosen: Iterable[Entry]) -> list[Entry]:
    """Removes the chosen entries that are not in use, and returns them."""
    unused = [entry for entry in chosen if not entry.in_use]
    for entry in unused:
        if entry.path.is_dir():
            shutil.rmtree(entry.path, ignore_errors=True)
        else:
            entry.path.unlink(missing_ok=True)
    return unused


def note_growth(nbytes: int) -> None:
    """Adds to a total that all processes keep, and evicts beyond the limit. The total saves listing the cache."""
    with suppress(OSError):
        tally, most = cache_root() / "size", limit()
        try:
            total = int(tally.read_text()) + nbytes
        except (OSError, ValueError):
            total = most + 1
        tally.write_text(str(total if total <= most else _evict(most)))


def _evict(most: int) -> int:
    found = entries()
    total = sum(entry.nbytes for entry in found)
    for entry in found if total > most else ():
        if total > most * 0.9:  # With room to spare, so that the next write does not list the cache again.
            total -= sum(gone.nbytes for gone in remove([entry]))
    return total


def _space_taken(path: Path) -> int:
    """Returns a file's size, without the holes of a sparse one."""
    status = path.stat()
    return min(status.st_size, getattr(status, "st_blocks", status.st_size) * 512)
