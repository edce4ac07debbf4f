"""Writing under a temporary name, so that a failure leaves the previous output whole."""

import os
import posixpath
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, Protocol
from weakref import WeakSet

import pyarrow as pa

from lazyset.store.file_systems import make_folder, names_in


class FileInUse(Protocol):
    """A file that a dataset of this process reads."""

    path: str
    fs: Any

    def keep_content(self) -> None:
        """Takes hold of the content, since the file is about to be replaced or removed."""


files_in_use: WeakSet[FileInUse] = WeakSet()


class Staging:
    """Files written beside their destination under hidden names, and renamed together by `publish`."""

    def __init__(self, folder: str, fs: Any = None) -> None:
        self._folder, self._fs = folder, fs
        self._staged: list[str] = []
        make_folder(folder, fs)

    def __enter__(self) -> "Staging":
        return self

    def __exit__(self, *exception: object) -> None:
        for path in self._staged:
            with suppress(OSError):
                self._remove(path)

    def create(self) -> Any:
        """Returns the next file, open for writing."""
        path = posixpath.join(self._folder, f".{uuid.uuid4().hex}.partial")
        self._staged.append(path)
        return self._fs.open(path, "wb") if self._fs else pa.OSFile(path, "wb")

    def existing_names(self) -> list[str]:
        return names_in(self._folder, self._fs)

    def publish(self, names: list[str], superseded: list[str]) -> None:
        """Gives the files their names, in the order of creation, and removes the `superseded` ones."""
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
    """Yields a binary file that appears at `path` when the block ends without an error."""
    folder, name = posixpath.split(path) if fs else os.path.split(os.path.realpath(path))
    with Staging(folder, fs) as staging:
        with staging.create() as sink:
            yield sink
        staging.publish([name], [])


def keep_readable(paths: list[str], fs: Any = None) -> None:
    """Lets the datasets that read these files go on doing so after the files are replaced or removed."""
    doomed = set(paths if fs else map(os.path.realpath, filter(os.path.exists, paths)))
    for file in list(files_in_use) if doomed else ():
        if file.fs == fs and (file.path if fs else os.path.realpath(file.path)) in doomed:
            file.keep_content()
