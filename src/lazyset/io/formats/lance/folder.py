"""A Lance dataset's folder, which stands for all its files as one."""

import posixpath
import re
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Self

from lazyset.io.fs.files import DataFile

_MANIFEST = re.compile(r"(?s)(|.*/)_versions/(\d+)\.manifest")
_OWN_FILE = re.compile(r"(?s)(.*/|)(_(?:versions|transactions|deletions|indices|refs)/.*|data/.*\.(?:lance|blob))")
_DIGITS_OF_A_COUNTDOWN = 20


class LanceFolder(DataFile):
    """One version of a dataset, by default the newest. That version's manifest never changes, and so identifies it."""

    def __init__(self, members: Mapping[str, DataFile], version: int | None = None) -> None:
        self.members = members
        """The dataset's files, by their paths within it."""
        self.manifests = {_version(found[2]): name for name in members if (found := _MANIFEST.fullmatch(name))}
        self.version = max(self.manifests) if version is None else version
        self.manifest = members[self.manifests[self.version]]
        super().__init__(self.manifest.path[: -len(self.manifests[self.version]) - 1], self.manifest.fs)
        self.found_as = self.manifest.found_as

    @property
    def extension(self) -> str:
        return ".lance"

    @cached_property
    def remote(self) -> None:
        return None

    @cached_property
    def stamp(self) -> tuple[int | None, object]:
        return None, self.manifest.stamp

    @cached_property
    def identity(self) -> str:
        return self.manifest.identity

    @cached_property
    def signature(self) -> str:
        return self.manifest.signature

    def at(self, version: int) -> Self:
        """Returns the dataset as it was in another version."""
        return type(self)(self.members, version)

    def verify(self, *, remote: bool = False) -> None:
        self.manifest.verify(remote=remote)


def with_datasets_joined(files: Mapping[str, DataFile]) -> dict[str, DataFile]:
    """Returns the files by their paths, with one `LanceFolder` in place of those of each dataset."""
    roots = {found[1] for name in files if name.endswith(".manifest") and (found := _MANIFEST.fullmatch(name))}
    if not roots:
        return dict(files)
    members: dict[str, dict[str, DataFile]] = {}
    places: dict[str, None] = {}
    for name, file in files.items():
        if (own := _OWN_FILE.fullmatch(name)) and own[1] in roots:
            members.setdefault(name := own[1], {})[own[2]] = file
        places[name] = None
    return {posixpath.normpath(name): LanceFolder(members[name]) if name in members else files[name] for name in places}


def joined_datasets(files: Sequence[DataFile]) -> list[DataFile]:
    """Returns the files, with one `LanceFolder` in place of those of each dataset."""
    if not any(file.path.endswith(".manifest") for file in files):
        return list(files)
    return list(with_datasets_joined({str(file).replace("\\", "/"): file for file in files}).values())


def _version(digits: str) -> int:
    """Returns the version that a manifest's name gives. Newer datasets count down, so that the newest sorts first."""
    return 2**64 - 1 - int(digits) if len(digits) == _DIGITS_OF_A_COUNTDOWN else int(digits)
