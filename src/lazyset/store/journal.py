"""Files to which results are appended one by one, each with the identity of its call, until a batch holds them."""

import os
import struct
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import xxhash

from lazyset.plan.identity.columns import IDENTITY_BYTES

_HEAD = struct.Struct("<QQ")
"""An entry's length and checksum."""


class Journal:
    """One process's journal in a function's entry, and what other processes had left there when it was opened."""

    def __init__(self, folder: Path, *, reuse: bool) -> None:
        self._path = folder / f"{uuid.uuid4().hex}.answers"
        self._oldest_at: float | None = None
        self._left = {path: _entries_in(path) for path in folder.glob("*.answers")}
        self._known = {key: value for each in self._left.values() for key, value in each.items()} if reuse else {}

    @property
    def age(self) -> float:
        """The seconds since its oldest entry was appended, or 0 if it has none."""
        return 0.0 if self._oldest_at is None else time.monotonic() - self._oldest_at

    def get(self, identity: bytes) -> bytes | None:
        return self._known.get(identity)

    def append(self, identity: bytes, content: bytes) -> None:
        """Appends an entry. A failure is ignored, since writing the batch will report it."""
        entry = identity.ljust(IDENTITY_BYTES, b"\0") + content
        self._oldest_at = self._oldest_at or time.monotonic()
        with suppress(OSError):
            os.makedirs(self._path.parent, exist_ok=True)
            with open(self._path, "ab") as file:
                file.write(_HEAD.pack(len(entry), xxhash.xxh3_64_intdigest(entry)) + entry)

    def clear(self) -> None:
        if self._oldest_at is not None:
            self._path.unlink(missing_ok=True)
            self._oldest_at = None

    def remove_others(self, are_stored: Callable[[list[bytes]], bool]) -> None:
        """Removes the files that others have left, if batches now hold all their entries."""
        for path, entries in self._left.items():
            if are_stored(list(entries)):
                path.unlink(missing_ok=True)


def _entries_in(path: Path) -> dict[bytes, bytes]:
    """Returns a file's entries, up to one that a kill has cut short."""
    entries = {}
    with suppress(OSError, struct.error):
        content, start = path.read_bytes(), 0
        while True:
            length, checksum = _HEAD.unpack_from(content, start)
            entry = content[start + _HEAD.size : (start := start + _HEAD.size + length)]
            if xxhash.xxh3_64_intdigest(entry) != checksum:
                break
            entries[entry[:IDENTITY_BYTES].rstrip(b"\0")] = entry[IDENTITY_BYTES:]  # As numpy gives identities.
    return entries
