"""Files inside zip and tar archives. Nothing is extracted under a member's name."""

import copy
import posixpath
import tarfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any, ClassVar

from lazyset.errors import DatasetGenerationError, LazysetError
from lazyset.io.fs import tar
from lazyset.io.fs.compression import DAMAGE
from lazyset.io.fs.files import DataFile
from lazyset.io.fs.remote import SMALL_BYTES
from lazyset.plan import version1
from lazyset.plan.identity import identity_of


class _Member(DataFile):
    protocol: ClassVar[str]

    def __init__(self, archive: DataFile, inner_path: str) -> None:
        super().__init__(f"{archive if archive.fs else archive.path}/{inner_path}", archive.fs)
        self.archive, self._inner_path = archive, inner_path
        self.found_as = posixpath.join(posixpath.dirname(archive.found_as), inner_path)

    def __str__(self) -> str:
        return f"{self.protocol}://{self._inner_path}::{self.archive}"

    @property
    def name(self) -> str:
        return self._inner_path.rpartition("/")[2]

    @cached_property
    def identity(self) -> str:
        return identity_of(self.archive.identity, self._inner_path, self.stamp)

    @property
    def local_path(self) -> None:
        return None

    @cached_property
    def remote(self) -> None:
        return None

    def kept(self, root: str | None) -> DataFile:
        twin = copy.copy(self)
        twin.archive = self.archive.kept(root)
        return twin

    @property
    def outermost(self) -> DataFile:
        return self.archive.outermost

    def verify(self, *, remote: bool = False) -> None:
        self.archive.verify()  # Asking its server would take a request for each member.


class ZipMember(_Member):
    protocol = "zip"

    def __init__(self, archive: DataFile, member: zipfile.ZipInfo) -> None:
        super().__init__(archive, member.filename)
        self.member = member

    @cached_property
    def stamp(self) -> tuple[int | None, object]:
        return self.member.file_size, self.member.CRC

    @property
    def seekable(self) -> bool:
        return False

    @cached_property
    def signature(self) -> str:
        return version1.digest(self.stamp)

    @contextmanager
    def open(self, stop: int | None = None) -> Iterator[Any]:
        end = self.member.header_offset + self.member.compress_size + SMALL_BYTES  # Its own header lies in between.
        with opened_zip(self.archive, end) as archive, archive.open(self.member) as stream:
            yield stream


class TarMember(_Member):
    """`content` is the archive in a form that can seek, and `offset` the place of the member's header in it."""

    protocol = "tar"

    def __init__(self, archive: DataFile, content: DataFile, member: str, offset: int) -> None:
        super().__init__(archive, member)
        self.member, self._content, self._offset = member, content, offset

    @cached_property
    def stamp(self) -> tuple[int | None, object]:
        return None, self.archive.stamp[1] and (self.archive.stamp, self._offset)

    @cached_property
    def signature(self) -> str:
        return version1.digest(self.archive.signature, self._offset)

    @contextmanager
    def open(self, stop: int | None = None) -> Iterator[Any]:
        with self._content.content() as stream:
            stream.seek(self._offset)
            with tarfile.TarFile(fileobj=stream) as archive:
                yield archive.extractfile(next(iter(archive)))


def tar_members_of(archive: DataFile) -> list[TarMember]:
    try:
        # Only a pass over all of it tells what it holds, so a remote one is not fetched a second time.
        content = archive.kept(None).seekable_copy()
        content.download()
        with content.content() as stream:
            found = sorted(
                (name.removeprefix("./"), offset)
                for members in tar.Archive(stream, lambda _: False, seeks=True).members()
                for name, offset in zip(members.names.to_pylist(), members.offsets.tolist(), strict=True)
            )
    except (LazysetError, FileNotFoundError, PermissionError):
        raise
    except DAMAGE as error:
        raise DatasetGenerationError(f"{str(archive)!r} cannot be read as a tar archive: {error}.") from None
    return [TarMember(archive, content, name, offset) for name, offset in found]


def members_of(archive: DataFile) -> list[ZipMember]:
    with opened_zip(archive) as opened:
        members = sorted((member for member in opened.infolist() if not member.is_dir()), key=lambda m: m.filename)
    return [ZipMember(archive, member) for member in members]


@contextmanager
def opened_zip(archive: DataFile, stop: int | None = None) -> Iterator[zipfile.ZipFile]:
    with archive.seekable_copy().open(stop) as stream:
        try:
            opened = zipfile.ZipFile(stream)
        except LazysetError:
            raise
        except (zipfile.BadZipFile, OSError, ValueError) as error:
            if isinstance(error.__context__, LazysetError):  # zipfile takes any failure to read for damage.
                raise error.__context__ from None
            raise DatasetGenerationError(f"{str(archive)!r} is not a whole zip archive: {error}. Replace it.") from None
        with opened:
            yield opened
