"""Which cache entries are in use, in this process or any other.

A process notes them in a file that it keeps locked. The lock ends with the process, however that ends.
"""

import os
import sys
import uuid
import weakref
from collections import Counter
from contextlib import suppress
from pathlib import Path

_descriptors: dict[tuple[int, Path], int] = {}


def hold(entry: Path, owner: object) -> None:
    """Keep a cache entry from eviction for as long as `owner` lives."""
    root, name, process = entry.parents[1], f"{entry.parent.name}/{entry.name}", os.getpid()
    with suppress(OSError):  # Nothing can be evicted from a cache that cannot be written either.
        descriptor = _own_lease(root)
        os.write(descriptor, f"+{name}\n".encode())
        weakref.finalize(owner, _release, descriptor, name, process).atexit = False


def held(root: Path) -> set[Path]:
    entries: set[Path] = set()
    for path in (root / "leases").glob("*.lease"):
        with suppress(OSError), path.open("rb") as lease:
            if _lock(lease.fileno()):
                path.unlink()
                continue
            lines = Counter(lease.read().decode().splitlines())
            entries |= {root / line[1:] for line in lines if line[0] == "+" and lines[line] > lines["-" + line[1:]]}
    return entries


def _release(descriptor: int, name: str, process: int) -> None:
    if process == os.getpid():
        with suppress(OSError):
            os.write(descriptor, f"-{name}\n".encode())


def _own_lease(root: Path) -> int:
    key = os.getpid(), root
    if key not in _descriptors or not os.fstat(_descriptors[key]).st_nlink:
        (root / "leases").mkdir(parents=True, exist_ok=True)
        path = root / "leases" / uuid.uuid4().hex
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o644)
        _lock(descriptor)
        path.rename(path.with_suffix(".lease"))  # Only now, or it would be taken for one that was left behind.
        _descriptors[key] = descriptor
    return _descriptors[key]


def _lock(descriptor: int) -> bool:
    if sys.platform == "win32":
        return False
    import fcntl

    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        return False
    return True
