"""Files for libraries that open nothing but a local path."""

import os
import shutil
from pathlib import Path

from lazyset.config import cache_folder
from lazyset.io.fs.compression import decompressed
from lazyset.io.fs.files import DataFile
from lazyset.store.atomic import atomic_file
from lazyset.store.entries import note_growth, use
from lazyset.store.leases import locked


def local_path(file: DataFile, user: object) -> str:
    """Returns a path with the file's decompressed content. A copy stays in the cache while `user` lives."""
    file.download()
    if path := file.local_path:
        with file.open() as stream, decompressed(stream) as content:
            if content is stream:
                return path
    return copied(file, entry_for(file, user), "content")


def entry_for(file: DataFile, user: object) -> Path:
    """Returns the cache entry for copies of the file, which stays while `user` lives."""
    use(entry := cache_folder("copies") / file.identity, user)
    return entry


def copied(file: DataFile, entry: Path, name: str) -> str:
    """Returns the path of `name` in the entry, after copying the file's content there if it is missing."""
    path = entry / name
    with locked(entry / "lock"):
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            with file.content() as stream, atomic_file(os.fspath(path)) as sink:
                shutil.copyfileobj(stream, sink, 1 << 20)
                file.verify()
            note_growth(path.stat().st_size)
    return os.fspath(path)
