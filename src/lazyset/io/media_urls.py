"""Reading the file that a media value points to, in the version and with the credentials that its dataset has."""

import os
import threading
import zipfile
from collections.abc import Iterable
from contextlib import ExitStack
from functools import lru_cache
from typing import Any
from weakref import WeakValueDictionary

from lazyset.features.media.base import Urls
from lazyset.io.discovery.locate import Folder
from lazyset.io.fs.archives import opened_zip
from lazyset.io.fs.files import DataFile
from lazyset.io.limits import check_record_size

_files: WeakValueDictionary[str, DataFile] = WeakValueDictionary()
_folders: dict[str, Any] = {}
"""The file system of each folder that was loaded, for the rows that outlive their dataset."""
_anywhere = Folder(os.curdir)


class NamedFiles:
    """The remote files that some rows name. `read_url` finds them in every process that this is sent to."""

    def __init__(self, files: Iterable[DataFile]) -> None:
        outer = (file.outermost for file in files if file.fs)
        self._files = {str(file): file for file in outer}
        for url, file in self._files.items():
            known = _files.get(url)
            if known and known.identity == file.identity and known.remote and known.remote.is_kept:
                self._files[url] = known
            _files[url], _folders[url.rpartition("/")[0]] = self._files[url], file.fs

    def __reduce__(self) -> tuple[Any, ...]:
        return NamedFiles, (list(self._files.values()),)


def read_url(url: str) -> bytes:
    if url.startswith("zip://") and "::" in url:
        name, _, outer = url.removeprefix("zip://").rpartition("::")
        archive = _open_archive(outer, os.getpid(), threading.get_ident())[0]
        check_record_size(archive.getinfo(name).file_size)
        return archive.read(name)
    with _downloaded(url).open() as stream:
        return stream.read()


def _downloaded(url: str) -> DataFile:
    if (file := _files.get(url)) is None:
        fs = _folders.get(url.rpartition("/")[0])
        file = DataFile(url if "http" in fs.protocol else url.partition("://")[2], fs) if fs else _anywhere.at(url)
    file.download()
    return file


@lru_cache(maxsize=16)
def _open_archive(url: str, process: int, thread: int) -> tuple[zipfile.ZipFile, ExitStack]:
    """Returns a zip archive that stays open, since reading its index for each file would take quadratic time."""
    stack = ExitStack()
    return stack.enter_context(opened_zip(_downloaded(url))), stack


Urls.read = read_url  # The features lie beneath this layer, and cannot import it.
