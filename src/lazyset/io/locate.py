"""Finding the files of each split, from paths, globs and folders."""

import glob
import os
import posixpath
import re
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from lazyset.io.files import DataFile, file_system
from lazyset.io.formats import reader_for

Patterns: TypeAlias = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]
DataFiles: TypeAlias = Patterns | Mapping[str, Patterns]

_SPLIT_WORDS = {
    "train": "train|training",
    "validation": "validation|valid|dev|val",
    "test": "test|testing|eval|evaluation",
}
_SHARD_NAME = re.compile(r"(\w+)-\d{5,}-of-\d{5,}\b.*")
_NOT_DATA = {"README.md", "config.json", "dataset_info.json", "dataset_infos.json", "dataset_dict.json", "state.json"}


def match_patterns(patterns: Patterns, base: str | None, storage_options: dict[str, Any] | None) -> list[DataFile]:
    """The files that paths and globs name: in the order given, and sorted within a glob."""
    listed = [patterns] if isinstance(patterns, str | os.PathLike) else list(patterns)
    if not listed:
        raise ValueError("data_files is empty. Give at least one path or glob for each split.")
    return [file for pattern in listed for file in _match(os.fspath(pattern), base, storage_options)]


def find_splits(folder: str, storage_options: dict[str, Any] | None) -> dict[str, list[DataFile]]:
    """The data files beneath a folder, by the split that their names, or their folders' names, tell."""
    fs, root = file_system(folder, storage_options)
    names = [name for name in _list_folder(fs, root) if reader_for(name)]
    if not names:
        raise FileNotFoundError(f"{folder!r} holds no Parquet, Arrow or JSON Lines file.")
    splits: dict[str | None, list[str]] = {}
    for name in names:
        splits.setdefault(_split_of(name), []).append(name)
    if None in splits and len(splits) > 1:
        raise ValueError(
            f"In {folder!r} some file names tell a split, but {splits[None][0]!r} does not. "
            "Pass data_files={'train': ..., 'test': ...} to say which files belong where."
        )
    order = sorted(splits, key=lambda split: ([*_SPLIT_WORDS, split].index(split), split))
    return {split or "train": [DataFile(posixpath.join(root, n), fs) for n in splits[split]] for split in order}


def is_folder(url: str, storage_options: dict[str, Any] | None) -> bool:
    fs, path = file_system(url, storage_options)
    return bool((fs or os.path).isdir(path))


def _match(pattern: str, base: str | None, storage_options: dict[str, Any] | None) -> list[DataFile]:
    fs, path = file_system(pattern, storage_options)
    root = ""
    if base and "://" not in pattern and not os.path.isabs(path):
        fs, root = file_system(base, storage_options)
    literal = posixpath.join(root, path)
    files = fs or os.path
    if files.isfile(literal):
        return [DataFile(literal, fs)]
    if files.isdir(literal):
        found = [posixpath.join(literal, name) for name in _list_folder(fs, literal)]
    elif fs:
        found = [name for name in sorted(fs.glob(literal)) if not posixpath.basename(name).startswith(".")]
    else:
        folder, rest = _literal_prefix(literal)
        found = sorted(os.path.join(folder, name) for name in glob.glob(rest, root_dir=folder, recursive=True))
    found = [name for name in found if files.isfile(name) and posixpath.basename(name) not in _NOT_DATA]
    if not found:
        where = f" in {base!r}" if root else ""
        raise FileNotFoundError(f"No file matches {pattern!r}{where}. Check the path or the glob.")
    return [DataFile(name, fs) for name in found]


def _literal_prefix(pattern: str) -> tuple[str, str]:
    """Split at the deepest folder that exists as written, so that brackets in its name mean themselves."""
    folder = os.path.dirname(pattern)
    while folder and not os.path.isdir(folder):
        folder = os.path.dirname(folder)
    return folder or os.curdir, pattern[len(folder) :].lstrip("/" + os.sep)


def _list_folder(fs: Any, root: str) -> list[str]:
    if not (fs or os.path).isdir(root):
        raise FileNotFoundError(f"There is no folder {root!r}.")
    if fs:
        names = [posixpath.relpath(path, root) for path in fs.find(root)]
    else:
        names = [name.replace(os.sep, "/") for name in glob.glob("**/*.*", root_dir=root, recursive=True)]
    hidden = re.compile(r"(^|/)\.|(^|/)__[^/]*/")
    return sorted(name for name in names if not hidden.search(name) and posixpath.basename(name) not in _NOT_DATA)


def _split_of(name: str) -> str | None:
    folder, base = posixpath.split(name)
    shard = _SHARD_NAME.fullmatch(base)
    if shard and folder == "data":
        return shard[1]
    for text in (folder, base):
        for split, words in _SPLIT_WORDS.items():
            if re.search(rf"(^|[-._ /\d])({words})($|[-._ /\d])", text):
                return split
    return None
