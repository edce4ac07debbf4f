"""Files inside zip archives. They are read where they are: nothing is extracted."""

import io
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

from lazyset.errors import DatasetGenerationError
from lazyset.io.files import DataFile
from lazyset.plan.fingerprint import digest


class ZipMember(DataFile):
    def __init__(self, archive: DataFile, member: zipfile.ZipInfo) -> None:
        super().__init__(f"{archive.path}/{member.filename}", archive.fs)
        self.archive, self.member = archive, member

    def __str__(self) -> str:
        return f"zip://{self.member.filename}::{self.archive}"

    @property
    def name(self) -> str:
        return self.member.filename.rpartition("/")[2]

    @cached_property
    def stamp(self) -> tuple[int | None, object]:
        return self.member.file_size, self.member.CRC

    @property
    def on_disk(self) -> bool:
        return False

    @property
    def seekable(self) -> bool:
        return False

    @cached_property
    def signature(self) -> str:
        return digest(self.stamp)

    @contextmanager
    def open(self) -> Iterator[Any]:
        with opened_zip(self.archive) as archive, archive.open(self.member) as stream:
            yield stream

    def verify(self, *, remote: bool = False) -> None:
        self.archive.verify(remote=remote)


def members_of(archive: DataFile) -> list[ZipMember]:
    with opened_zip(archive) as opened:
        members = sorted((member for member in opened.infolist() if not member.is_dir()), key=lambda m: m.filename)
    return [ZipMember(archive, member) for member in members]


@contextmanager
def opened_zip(archive: DataFile) -> Iterator[zipfile.ZipFile]:
    with archive.seekable_copy().open() as stream:
        try:
            opened = zipfile.ZipFile(io.BufferedReader(stream, 1 << 20) if isinstance(stream, io.RawIOBase) else stream)
        except (zipfile.BadZipFile, OSError) as error:
            raise DatasetGenerationError(f"{str(archive)!r} is not a whole zip archive: {error}. Replace it.") from None
        with opened:
            yield opened
