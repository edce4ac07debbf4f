"""Finding files, from paths, globs, folders and archives."""

import glob
import os
import posixpath
import re
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import partial
from itertools import takewhile
from typing import Any, TypeAlias

from lazyset.errors import DataFilesNotFoundError, DataWarning, OutsideFolderError
from lazyset.io.discovery.left_out import warn_left_out
from lazyset.io.fs.archives import members_of, tar_members_of
from lazyset.io.fs.file_systems import file_system, options_for
from lazyset.io.fs.files import DataFile
from lazyset.io.fs.hub import HubUrl, Token
from lazyset.io.fs.retry import retried

Patterns: TypeAlias = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]
DataFiles: TypeAlias = Patterns | Mapping[str, Patterns]

_HIDDEN = re.compile(r"(^|/)\.(?!\.?/)|(^|/)__[^/]*/|(^|/)~\$[^/]*$")
"""A name that starts with `~$` is Excel's mark of a workbook that is open."""
_BOOKKEEPING = re.compile(r"(^|/)_((temporary|spark_metadata)/|(SUCCESS|(common_)?metadata|(started|committed)_\w+)$)")
"""What Spark and Hadoop leave beside their output. `_temporary` holds the files of tasks that failed."""
_NOT_DATA = {
    "README.md", "LICENSE.txt", "config.json", "dataset_dict.json", "dataset_info.json", "dataset_infos.json",
    "dummy_data.zip", "requirements.txt",
}  # fmt: skip


@dataclass(frozen=True)
class Folder:
    """A folder on any file system, with the credentials for it and for the URLs named beside it."""

    url: str
    storage_options: Mapping[str, Any] | None = None
    token: Token = None
    revision: str | None = None
    """That of the URLs on the Hub that name none."""
    commits: dict[tuple[str, str | None], Any] = field(default_factory=dict, compare=False, repr=False)
    """The commit that each revision on the Hub was at when first named. The folders beneath this one share them."""

    def __truediv__(self, name: str | os.PathLike[str] | None) -> "Folder":
        return replace(self, url=self._joined(os.fspath(name))) if name else self

    def on_hub(self, repository: str) -> "Folder":
        """Returns the top folder of a dataset on the Hub."""
        return self / f"hf://{self._commit(repository, self.revision).root}"

    def at(self, url: str) -> DataFile:
        """Returns the file at a URL, without asking whether there is one."""
        return DataFile(*reversed(self._open(url)))

    def remember(self) -> None:
        """Keeps what the Hub has said so far, for the next load."""
        for commit in self.commits.values():
            commit.remember()

    def exists(self) -> bool:
        fs, path = self._open(self.url)
        return bool(retried(partial(fs.isdir, path), self.url) if fs else os.path.isdir(path))

    def file(self, name: str) -> DataFile | None:
        fs, path = self._open(self._joined(name))
        if fs is None:
            return DataFile(path) if os.path.isfile(path) else None
        if "http" in fs.protocol:
            (file := DataFile(path, fs)).stamp  # noqa: B018  It raises if there is no such file.
            return file
        try:
            info = retried(partial(fs.info, path), DataFile(path, fs))
        except DataFilesNotFoundError:
            return None
        return DataFile(path, fs, info) if info.get("type", "file") == "file" else None

    def files(self) -> dict[str, DataFile]:
        """Returns every file beneath the folder that may be data, by its relative path, in order."""
        fs, root = self._open(self.url)
        if not self.exists():
            raise DataFilesNotFoundError(f"There is no folder {self.url!r}.")
        if fs:
            found = retried(partial(fs.find, root, detail=True), self.url)
            listed = {posixpath.relpath(path, root): DataFile(path, fs, info) for path, info in found.items()}
        else:
            listed = {name: DataFile(os.path.join(root, name)) for name in _walk(root)}
        for name, file in listed.items():
            file.found_as = name
        return {name: listed[name] for name in sorted(listed) if may_be_data(name)}

    def match(self, patterns: Patterns) -> tuple[list[DataFile], set[DataFile]]:
        """Returns the files that paths and globs name, in the order given, and those that came with a folder."""
        listed = [patterns] if isinstance(patterns, str | os.PathLike) else list(patterns)
        if not listed:
            raise ValueError("data_files is empty. Give at least one path or glob for each split.")
        files: list[DataFile] = []
        swept: set[DataFile] = set()
        unmatched: list[str] = []
        for pattern in (os.fspath(each) for each in listed):
            if "://" in pattern and pattern.startswith("http"):
                found = [self.at(pattern)]
            elif file := self.file(pattern):
                found = [file]
            elif pattern.rstrip("/").endswith(".lance") and not (self / pattern).exists():
                # A dataset is a folder. The files within one have the same extension, and its reader refuses those.
                found = self._glob(posixpath.join(pattern, "**")) or self._glob(pattern)
                swept.update(found)
            else:
                whole = (self / pattern).exists()
                found = list((self / pattern).files().values()) if whole else self._glob(pattern)
                swept.update(found if whole or "." not in posixpath.basename(pattern) else ())
            if not found and not glob.has_magic(pattern):
                raise DataFilesNotFoundError(self._no_match(pattern))
            unmatched += [pattern] * (not found)
            files += found
        if not files:
            raise DataFilesNotFoundError(self._no_match(unmatched[0]))
        for pattern in unmatched:
            warnings.warn(self._no_match(pattern), DataWarning, stacklevel=2)
        return files, swept

    def _no_match(self, pattern: str) -> str:
        where = "" if self.url == os.curdir or "://" in pattern or os.path.isabs(pattern) else f" in {self.url!r}"
        return f"No file matches {pattern!r}{where}. Check the path or the glob."

    def _glob(self, pattern: str) -> list[DataFile]:
        fs, path = self._open(self._joined(pattern))
        if fs:
            found = retried(partial(fs.glob, path, detail=True), self.url)
            files = {name: DataFile(name, fs, found[name]) for name in sorted(found) if found[name]["type"] == "file"}
            folders = [name for name in sorted(found) if found[name]["type"] == "directory"]
        else:
            folder, rest = _literal_prefix(path)
            names = [os.path.join(folder, name) for name in sorted(glob.glob(rest, root_dir=folder, recursive=True))]
            files = {name: DataFile(name) for name in names if os.path.isfile(name)}
            folders = [name for name in names if name not in files and os.path.isdir(name)]
        parts = path.replace(os.sep, "/").split("/")
        literal = len(list(takewhile(lambda part: not glob.has_magic(part), parts)))
        for name, file in files.items():
            file.found_as = "/".join(name.replace(os.sep, "/").split("/")[literal:])
        shown = [file for name, file in files.items() if not _is_hidden_from(parts, name)]
        shown = [file for file in shown if not _BOOKKEEPING.search(file.found_as)]
        folders = [name for name in folders if may_be_data(os.path.basename(name) + "/")]
        if folders and "**" not in parts:
            which = f"{pattern!r} matches folders, such as {os.path.basename(folders[0].rstrip('/'))!r}"
            way_out = f"To load their files, use {posixpath.join(pattern, '**')!r}."
            warnings.warn(f"{which}, which were left out. {way_out}", DataWarning, stacklevel=2)
        unwanted = _NOT_DATA - {parts[-1]}
        if "." in parts[-1]:
            others = [file for file in shown if file.name in unwanted]
            warn_left_out(others, "such a name is seldom data", "To load one, give its path in data_files.")
        return [file for file in shown if file.name not in unwanted]

    def _joined(self, name: str) -> str:
        if "://" in name or os.path.isabs(os.path.expanduser(name)):
            return name
        return posixpath.join(self.url, name.removeprefix("./"))

    def _open(self, url: str) -> tuple[Any, str]:
        if parts := HubUrl.parse(url):
            commit = self._commit(parts.repository, parts.revision or self.revision)
            return commit, posixpath.join(commit.root, parts.path).rstrip("/")
        fs, path = file_system(url, self.storage_options, self.token)
        if fs:
            fs.invalidate_cache()  # fsspec would answer from a listing of any age.
        return fs, path

    def _commit(self, repository: str, revision: str | None) -> Any:
        from lazyset.io.fs.hub_commit import HubCommit  # The Hub's client is slow to import.

        if (repository, revision) not in self.commits:
            commit = HubCommit(repository, revision, **options_for("hf://", self.storage_options, self.token))
            self.commits[repository, revision] = self.commits.setdefault((commit.name, commit.commit), commit)
        return self.commits[repository, revision]


def unzipped(files: Sequence[DataFile]) -> list[DataFile]:
    """Returns the files with each zip archive replaced by its members."""
    expanded: list[DataFile] = []
    for file in files:
        is_zip = file.name.lower().endswith(".zip")
        expanded += [each for each in members_of(file) if may_be_data(each.member.filename)] if is_zip else [file]
    return expanded


def untarred(files: Sequence[DataFile]) -> list[DataFile]:
    """Returns the files with each tar archive replaced by its members."""
    expanded: list[DataFile] = []
    for file in files:
        is_tar = file.extension == ".tar"
        expanded += [each for each in tar_members_of(file) if may_be_data(each.member)] if is_tar else [file]
    return expanded


def may_be_data(path: str) -> bool:
    return not (_HIDDEN.search(path) or _BOOKKEEPING.search(path)) and posixpath.basename(path) not in _NOT_DATA


def require_inside(path: str, named_by: str) -> None:
    """Raises if a path that came with the data, and not from the user, leads out of the dataset's folder."""
    normal = posixpath.normpath(path.replace("\\", "/"))
    if re.match(r"/|~|\.\.(/|$)|[A-Za-z]:", normal) or "://" in path or "::" in path or ("*" in path and ".." in path):
        raise OutsideFolderError(f"{named_by!r} points to {path!r}, outside its dataset's folder. Move that file in.")


def _is_hidden_from(pattern: Sequence[str], path: str) -> bool:
    """Returns whether the path has a hidden name, or a folder such as `__MACOSX`, that the glob does not spell."""
    *folders, name = path.replace(os.sep, "/").split("/")
    special = [part for part in folders if part.startswith((".", "__")) and part != "."]
    special += [name] * name.startswith((".", "~$"))
    spelled = [part for part in pattern if part.startswith((".", "__", "~$"))]
    return not all(any(part == glob_part or fnmatchcase(part, glob_part) for glob_part in spelled) for part in special)


def _literal_prefix(pattern: str) -> tuple[str, str]:
    """Returns the deepest folder that exists as written, whose brackets are then literal, and the rest."""
    folder = os.path.dirname(pattern)
    while folder and not os.path.isdir(folder):
        folder = os.path.dirname(folder)
    return folder or os.curdir, pattern[len(folder) :].lstrip("/" + os.sep)


def _walk(root: str) -> list[str]:
    names, seen = [], set()
    for folder, inner, files in os.walk(root, followlinks=True):
        real = os.path.realpath(folder)
        inner[:] = [] if real in seen else [name for name in inner if not name.startswith((".", "__"))]
        prefix = os.path.relpath(folder, root).replace(os.sep, "/") + "/"
        names += [] if real in seen else [(prefix + name).removeprefix("./") for name in files]
        seen.add(real)
    return names
