"""The write-ahead log beside a database, which holds its newest rows."""

import os
from contextlib import AbstractContextManager
from functools import cached_property
from typing import Any

from lazyset.io.fs.archives import TarMember, ZipMember, members_of, tar_members_of
from lazyset.io.fs.files import DataFile
from lazyset.plan import version1
from lazyset.plan.identity import identity_of


class LoggedFile(DataFile):
    """A database with its log. A commit changes only the log, so the two are identified and verified together."""

    def __init__(self, database: DataFile, log: DataFile) -> None:
        super().__init__(database.path, database.fs)
        self.database, self.log = database, log

    def __str__(self) -> str:
        return str(self.database)

    @cached_property
    def stamp(self) -> tuple[int | None, object]:
        return self.database.stamp

    @cached_property
    def identity(self) -> str:
        return identity_of(self.database.identity, self.log.identity)

    @cached_property
    def signature(self) -> str:
        return version1.digest(self.database.signature, self.log.signature)

    def open(self, stop: int | None = None) -> AbstractContextManager[Any]:
        return self.database.open(stop)

    def download(self, *, again: bool = False) -> None:
        self.database.download(again=again)

    def verify(self, *, remote: bool = False) -> None:
        self.database.verify(remote=remote)
        self.log.verify(remote=remote)


def beside(file: DataFile, suffix: str) -> DataFile | None:
    """Returns the file whose name is this one's and then `suffix`, unless it is absent or empty."""
    file = file.database if isinstance(file, LoggedFile) else file
    if isinstance(file, ZipMember | TarMember):
        members = members_of(file.archive) if isinstance(file, ZipMember) else tar_members_of(file.archive)
        return next((member for member in members if member.path == file.path + suffix), None)
    if file.fs and "?" in file.path:  # A signed URL gives no access to its neighbours.
        return None
    other = DataFile((file.path if file.fs else os.path.realpath(file.path)) + suffix, file.fs)
    try:
        return None if other.stamp[0] == 0 else other
    except FileNotFoundError:
        return None
    except PermissionError:
        if not file.fs:
            raise
        return None  # This is how a bucket that may not be listed says that there is no such file.
