"""Columns that were decoded for random access, as mapped files that every worker, rank and epoch shares."""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import pyarrow as pa

from lazyset.config import cache_root
from lazyset.store import entries, leases
from lazyset.store.atomic import atomic_file
from lazyset.store.folder import Folder

VERSION = 1
"""Part of every entry's name, so that another layout never meets this one."""


class DecodedFiles:
    """One source's entry. Each file holds one column, by its number, for a range of rows."""

    def __init__(self, identity: str, label: str) -> None:
        self._folder, self._label = Folder(os.fspath(cache_root() / "decoded" / f"{identity}-{VERSION}")), label
        entries.use(Path(self._folder.path), self)

    def _load(self, column: int, rows: range) -> pa.Array | None:
        """Returns the mapped values, or None if their file is absent or damaged."""
        with suppress(OSError, ValueError, StopIteration):
            batch = pa.ipc.open_stream(self._folder.read(_name(column, rows))).read_next_batch()
            batch.validate()
            return batch.column(0) if len(batch) == len(rows) else None
        return None

    def share(
        self, columns: Sequence[int], rows: range, decode: Callable[[], Sequence[pa.Array]]
    ) -> list[tuple[pa.Array, bool]]:
        """Returns the values of each column, and whether they are mapped. Only one process at a time calls `decode`.

        If the cache cannot be written, they stay in memory.
        """
        with leases.locked(Path(self._folder.path_of(f"{rows.start}-{rows.stop}.lock"))):
            found = [self._load(column, rows) for column in columns]
            if all(array is not None for array in found):
                return [(array, True) for array in found]
            decoded = decode()
            for index, column in enumerate(columns):
                with suppress(OSError):
                    if found[index] is None:
                        self._write(_name(column, rows), decoded[index])
                        found[index] = self._load(column, rows)
        shared = [(decoded[index], False) if array is None else (array, True) for index, array in enumerate(found)]
        del decoded
        pa.default_memory_pool().release_unused()  # Each thread would otherwise keep the memory that it decoded in.
        return shared

    def _write(self, name: str, array: pa.Array) -> None:
        if not os.path.exists(self._folder.path_of(entries.LABEL)):
            self._folder.write(entries.LABEL, self._label.encode(errors="replace"))
        batch, options = pa.record_batch([array], ["values"]), pa.ipc.IpcWriteOptions(allow_64bit=True)
        with atomic_file(self._folder.path_of(name)) as file:
            with pa.ipc.new_stream(file, batch.schema, options=options) as writer:
                writer.write_batch(batch)
            size = file.tell()
        entries.note_growth(size)


def _name(column: int, rows: range) -> str:
    return f"{column}-{rows.start}-{rows.stop}.arrow"
