"""Which cache entries are in use, in this process or any other.

A process notes them in a file that it keeps locked. The lock ends with the process, however that ends.
"""

import os
import sys
import time
import uuid
import weakref
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

_SECONDS_BETWEEN_TRIES = 0.005

_descriptors: dict[tuple[int, Path], int] = {}


def hold(entry: Path, owner: object, part: str = "") -> Callable[[], object]:
    """Keeps a cache entry from eviction while `owner` lives. Returns a function that lets go of it sooner.

    With `part`, others can also tell which of its files are wanted.
    """
    root, name, process = entry.parents[1], f"{entry.parent.name}/{entry.name}/{part}", os.getpid()
    try:
        descriptor = _own_lease(root)
        os.write(descriptor, f"+{name}\n".encode())
    except OSError:  # Nothing can be evicted from a cache that cannot be written either.
        return lambda: None
    release = weakref.finalize(owner, _release, descriptor, name, process)
    release.atexit = False
    return release


def held(root: Path) -> set[Path]:
    """Returns the entries that any process holds."""
    return {root / name.rpartition("/")[0] for name in _held_names(root)}


def held_parts(entry: Path) -> set[str]:
    prefix = f"{entry.parent.name}/{entry.name}/"
    return {name.removeprefix(prefix) for name in _held_names(entry.parents[1]) if name.startswith(prefix)}


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Waits until no other thread or process is in such a block for this path. If it cannot be made, none waits."""
    with ExitStack() as stack:
        with suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            descriptor = stack.enter_context(path.open("ab")).fileno()
            while _flock(descriptor, "LOCK_EX") is False:
                time.sleep(_SECONDS_BETWEEN_TRIES)
            # Closing would not release it, if a child that was forked meanwhile has the descriptor too.
            stack.callback(_flock, descriptor, "LOCK_UN")
        yield


def _held_names(root: Path) -> set[str]:
    names: set[str] = set()
    for path in (root / "leases").glob("*.lease"):
        with suppress(OSError), path.open("rb") as lease:
            if _flock(lease.fileno(), "LOCK_EX"):
                path.unlink()
                continue
            lines = Counter(lease.read().decode().splitlines())
            names |= {line[1:] for line in lines if line[0] == "+" and lines[line] > lines["-" + line[1:]]}
    return names


def _release(descriptor: int, name: str, process: int) -> None:
    if process == os.getpid():
        with suppress(OSError):
            os.write(descriptor, f"-{name}\n".encode())


def _own_lease(root: Path) -> int:
    key = os.getpid(), root
    if key not in _descriptors or not os.fstat(_descriptors[key]).st_nlink:
        (root / "leases").mkdir(parents=True, exist_ok=True)
        # Windows cannot rename a file that is open. It has no locks either, so nobody removes the lease.
        path = root / "leases" / (uuid.uuid4().hex + ".lease" * (sys.platform == "win32"))
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o644)
        _flock(descriptor, "LOCK_EX")
        if path.suffix != ".lease":
            path.rename(path.with_suffix(".lease"))  # Only now, or it would be taken for one that was left behind.
        _descriptors[key] = descriptor
    return _descriptors[key]


def _flock(descriptor: int, operation: str) -> bool | None:
    """Returns False if someone else has the lock, and None where there are no locks."""
    if sys.platform == "win32":
        return None
    import fcntl

    try:
        fcntl.flock(descriptor, getattr(fcntl, operation) | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    except OSError:
        return None
    return True
