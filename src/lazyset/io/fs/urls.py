"""Reading the file that a media value points to, with the credentials that its dataset was loaded with."""

import os
import threading
import zipfile
from contextlib import ExitStack
from functools import lru_cache
from typing import Any

from lazyset.features.media.base import Urls
from lazyset.io.fs.archives import ZipMember, opened_zip
from lazyset.io.fs.file_systems import file_system
from lazyset.io.fs.files import DataFile
from lazyset.io.limits import check_record_size

_folders: dict[str, Any] = {}


def url_of(file: DataFile) -> str:
    """Returns a name by which `read_url` finds the file again."""
    outer = file.archive if isinstance(file, ZipMember) else file
    if outer.fs:
        _folders[str(outer).rpartition("/")[0]] = outer.fs
    return str(file)


def read_url(url: str) -> bytes:
    if url.startswith("zip://") and "::" in url:
        name, _, outer = url.removeprefix("zip://").rpartition("::")
        archive = _open_archive(outer, os.getpid(), threading.get_ident())[0]
        check_record_size(archive.getinfo(name).file_size)
        return archive.read(name)
    with _file_at(url).open() as stream:
        return stream.read()


def _file_at(url: str) -> DataFile:
    if fs := _folders.get(url.rpartition("/")[0]):
        return DataFile(getattr(fs, "_strip_protocol", str)(url), fs)
    fs, path = file_system(url, None)
    return DataFile(path, fs)


@lru_cache(maxsize=16)
def _open_archive(url: str, process: int, thread: int) -> tuple[zipfile.ZipFile, ExitStack]:
    """Returns a zip archive that stays open, since reading its index for each file would take quadratic time."""
    stack = ExitStack()
    return stack.enter_context(opened_zip(_file_at(url))), stack


Urls.read = read_url  # The features lie beneath this layer, and cannot import it.
