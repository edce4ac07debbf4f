"""Writing under a temporary name, so that a failure leaves the previous output whole."""

import os
import posixpath
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import pyarrow as pa

from lazyset.io.file_systems import names_in
from lazyset.io.files import keep_readable


class Staging:
    """Files written beside their destination under hidden names, and renamed together by `publish`."""

    def __init__(self, folder: str, fs: Any = None) -> None:
        self._folder, self._fs = folder, fs
        self._staged: list[str] = []
        (fs or os).makedirs(folder, exist_ok=True)

    def __enter__(self) -> "Staging":
        return self

    def __exit__(self, *exception: object) -> None:
        for path in self._staged:
            with suppress(OSError):
                self._remove(path)

    def create(self) -> Any:
        """The next file, open for writing."""
        path = posixpath.join(self._folder, f".{uuid.uuid4().hex}.partial")
        self._staged.append(path)
        return self._fs.open(path, "wb") if self._fs else pa.OSFile(path, "wb")

    def adopt(self, names: list[str]) -> None:
        """Hidden files that others wrote in the folder, as the next ones."""
        self._staged += [posixpath.join(self._folder, name) for name in names]

    def existing_names(self) -> list[str]:
        return names_in(self._folder, self._fs)

    def publish(self, names: list[str], superseded: list[str]) -> None:
        """Give the files their names, in the order of creation, and remove the `superseded` ones."""
        targets, obsolete = ([posixpath.join(self._folder, name) for name in group] for group in (names, superseded))
        keep_readable(targets + obsolete, self._fs)
        for staged, target in zip(self._staged, targets, strict=True):
            (self._fs.mv if self._fs else os.replace)(staged, target)
        self._staged.clear()
        for path in set(obsolete) - set(targets):
            self._remove(path)

    def _remove(self, path: str) -> None:
        (self._fs.rm_file if self._fs else os.remove)(path)


@contextmanager
def atomic_file(path: str, fs: Any = None) -> Iterator[Any]:
    """A binary file that appears at `path` when the block ends without an error."""
    folder, name = posixpath.split(path) if fs else os.path.split(os.path.realpath(path))
    with Staging(folder, fs) as staging:
        with staging.create() as sink:
            yield sink
        staging.publish([name], [])


@contextmanager
def atomic_folder(folder: Path, *, replace: bool) -> Iterator[Path]:
    """A folder to fill, which becomes `folder`. If another process gets there first, its folder stays."""
    scratch = folder.with_name(f".{uuid.uuid4().hex}.partial")
    scratch.mkdir()
    try:
        yield scratch
        if replace:
            keep_readable([os.fspath(path) for path in folder.glob("*")])
            shutil.rmtree(folder, ignore_errors=True)
        try:
            scratch.rename(folder)
        except OSError:
            if not folder.is_dir():
                raise
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
