"""A folder of whole files that are written once, on the local disk or behind a URL."""

import os
import posixpath
import shutil
import uuid
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from lazyset.config import cache_folder, settings
from lazyset.io.file_systems import file_system, in_this_process

_IDENTITY = "identity"


@dataclass(frozen=True)
class Folder:
    path: str
    fs: Any = None

    @classmethod
    def named(cls, kind: str, name: str, *, shared: bool = False) -> "Folder":
        """In the cache, or with `shared` where an executor's workers can reach it."""
        if not (shared and settings.shared):
            return cls(os.fspath(cache_folder(kind) / name))
        fs, path = file_system(os.fspath(settings.shared), None)
        return cls(posixpath.join(path if fs else os.path.abspath(path), kind, name), fs)

    def names(self) -> list[str]:
        try:
            paths = (
                in_this_process(self.fs).ls(self.path, detail=False, refresh=True) if self.fs else os.listdir(self.path)
            )
        except (FileNotFoundError, NotADirectoryError):
            return []
        return [posixpath.basename(path) for path in paths]

    def read(self, name: str) -> pa.Buffer:
        """A local file is mapped, and stays readable if it is removed."""
        if self.fs:
            return pa.py_buffer(in_this_process(self.fs).cat_file(self._of(name)))
        with pa.memory_map(self._of(name)) as file:
            return file.read_buffer()

    def write(self, name: str, content: bytes | pa.Buffer) -> None:
        fs, scratch = self.fs and in_this_process(self.fs), self._of(f".{uuid.uuid4().hex}.partial")
        (fs or os).makedirs(self.path, exist_ok=True)
        if fs:  # Readers check a digest, so a store without renaming needs none.
            fs.pipe_file(self._of(name), bytes(content))
            return
        try:
            with open(scratch, "wb") as file:
                file.write(content)
            os.replace(scratch, self._of(name))
        except BaseException:
            with suppress(OSError):
                os.remove(scratch)
            raise

    def identity(self) -> str:
        """A name that is another once the folder has been removed and made again."""
        with suppress(FileNotFoundError):
            if known := bytes(self.read(_IDENTITY)):
                return known.decode(errors="replace")
        # Of two processes that both get here, one loses only the reuse of its later steps.
        self.write(_IDENTITY, (drawn := uuid.uuid4().hex).encode())
        return drawn

    def remove(self, name: str | None = None) -> None:
        """One file, or all of it."""
        with suppress(OSError):
            if self.fs:
                in_this_process(self.fs).rm(self._of(name) if name else self.path, recursive=not name)
            elif name:
                os.remove(self._of(name))
            else:
                shutil.rmtree(self.path)

    def _of(self, name: str) -> str:
        return posixpath.join(self.path, name)
