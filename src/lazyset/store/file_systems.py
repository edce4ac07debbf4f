"""Using an fsspec file system, or with None the local disk."""

import os
import posixpath
from contextlib import suppress
from typing import Any

_OBJECT_STORES = frozenset({"abfs", "az", "gcs", "gs", "oss", "s3"})


def in_this_process(fs: Any) -> Any:
    """Returns a file system that works here. fsspec's asynchronous ones refuse to after a fork."""
    if getattr(fs, "_pid", os.getpid()) == os.getpid():
        return fs
    return type(fs)(*fs.storage_args, **fs.storage_options)


def names_in(folder: str, fs: Any) -> list[str]:
    try:
        paths = fs.ls(folder, detail=False, refresh=True) if fs else os.listdir(folder)
    except FileNotFoundError:  # An object store has no empty folders.
        return []
    return [posixpath.basename(path) for path in paths]


def make_folder(folder: str, fs: Any) -> None:
    """Makes a folder and those above it. An object store has no folders, and fsspec would make the bucket instead."""
    if fs is None or _OBJECT_STORES.isdisjoint([fs.protocol] if isinstance(fs.protocol, str) else fs.protocol):
        (fs or os).makedirs(folder, exist_ok=True)
        return
    bucket = folder.partition("/")[0]
    try:
        with suppress(PermissionError):  # Some may write to a bucket that they may not look at.
            fs.info(bucket)
    except FileNotFoundError:
        raise FileNotFoundError(f"There is no bucket {bucket!r}. Check its name, or create it first.") from None
