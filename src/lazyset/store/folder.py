"""A folder of whole files that are written once, on the local disk or behind a URL."""

import os
import posixpath
import shutil
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa

from lazyset.store import entries
from lazyset.store.atomic import atomic_file
from lazyset.store.file_systems import in_this_process, make_folder, names_in


@dataclass(frozen=True)
class Folder:
    """A folder, which is made by the first write."""

    path: str
    fs: Any = None

    def keep_while(self, owner: object) -> None:
        """Keeps a folder in the cache from eviction for as long as `owner` lives. Nothing evicts one at a URL."""
        if self.fs is None:
            entries.use(Path(self.path), owner)

    def names(self) -> list[str]:
        try:
            return names_in(self.path, in_this_process(self.fs))
        except NotADirectoryError:
            return []

    def has(self, name: str) -> bool:
        with suppress(FileNotFoundError):
            # A file system may answer `exists` from a listing that it remembers.
            self.read(name) if self.fs else os.stat(self.path_of(name))
            return True
        return False

    def read(self, name: str) -> pa.Buffer:
        """Returns a file's content. A local file is mapped, and stays readable if it is removed."""
        if self.fs:
            return pa.py_buffer(in_this_process(self.fs).cat_file(self.path_of(name)))
        with pa.memory_map(self.path_of(name)) as file:
            return file.read_buffer()

    def read_range(self, name: str, start: int, length: int) -> pa.Buffer:
        if self.fs:
            return pa.py_buffer(in_this_process(self.fs).cat_file(self.path_of(name), start=start, end=start + length))
        return self.read(name).slice(start, length)

    def write(self, name: str, content: bytes | pa.Buffer) -> None:
        if fs := in_this_process(self.fs):  # Readers check a digest, so a store without renaming needs none.
            make_folder(self.path, fs)
            fs.pipe_file(self.path_of(name), bytes(content))
            return
        with atomic_file(self.path_of(name)) as file:
            file.write(content)

    def remove(self, name: str | None = None) -> None:
        """Removes one file, or all of the folder."""
        with suppress(OSError):
            if self.fs:
                in_this_process(self.fs).rm(self.path_of(name) if name else self.path, recursive=not name)
            elif name:
                os.remove(self.path_of(name))
            else:
                shutil.rmtree(self.path)

    def path_of(self, name: str) -> str:
        return posixpath.join(self.path, name)
