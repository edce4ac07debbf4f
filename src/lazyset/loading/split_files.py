"""Which files make up each split of a config."""

import posixpath
from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple

from lazyset.errors import DataFilesNotFoundError, DatasetNotFoundError, UnsupportedError
from lazyset.io.discovery import media_folder
from lazyset.io.discovery.layout import belongs, find_splits, infer_format, of_format, with_tars_opened
from lazyset.io.discovery.locate import Folder, unzipped
from lazyset.io.discovery.media_metadata import is_metadata
from lazyset.io.formats.lance.folder import joined_datasets, with_datasets_joined
from lazyset.io.fs.archives import ZipMember
from lazyset.io.fs.files import DataFile
from lazyset.loading.origin import Origin


class Files(NamedTuple):
    format: str
    files: list[DataFile]


class _Layout(NamedTuple):
    format: str | None
    splits: dict[str, list[DataFile]]
    others: list[DataFile]
    """The files of other kinds, if metadata may name them."""


class SplitFiles:
    """The files that `patterns` names for each split, or without any, those that the folder's layout suggests."""

    def __init__(self, origin: Origin, folder: Folder, patterns: Mapping[str, Any] | None) -> None:
        self._origin, self._folder, self._patterns = origin, folder, patterns
        self._found: dict[str, Files] = {}
        self._others: dict[str, list[DataFile]] = {}

    @property
    def names(self) -> list[str]:
        return list(self._patterns or self._layout.splits)

    def of(self, split: str) -> Files:
        """Returns a split's files, which are looked for only once. An archive stands for the files inside it."""
        if split not in self._found:
            self._found[split] = self._find(split)
        return self._found[split]

    def others_of(self, split: str) -> list[DataFile]:
        """Returns the files that lie among a split's media without looking like those. Metadata may name them."""
        self.of(split)
        return self._others.get(split, [])

    def _find(self, split: str) -> Files:
        # A file that a glob or a folder swept up may be of another format, and is then passed over.
        if self._patterns is None:
            format, listed = self._layout.format, self._layout.splits[split]
            folders = {posixpath.dirname(file.path) for file in listed}
            is_only = len(self._layout.splits) == 1
            listed = listed + [
                each for each in self._layout.others if is_only or posixpath.dirname(each.path) in folders
            ]
            swept = set(listed)
        else:
            format = self._origin.format
            listed, swept = self._folder.match(self._patterns[split])
            listed = joined_datasets(listed)
        files = unzipped(self._intact(listed))
        swept.update(file for file in files if isinstance(file, ZipMember))
        format = format or infer_format(files, self._origin.file or self._folder.url)
        swept = set(files) if format in media_folder.MEDIA_FOLDERS else swept
        if _has_metadata(files, format):
            self._others[split] = [file for file in files if not belongs(file, format)]
            files = [file for file in files if belongs(file, format)]
        files = of_format(files, format, swept, inferred=self._origin.format is None)
        return Files(format, with_tars_opened(self._intact(files, format), format))

    def _intact(self, files: list[DataFile], format: str | None = None) -> list[DataFile]:
        """Returns all the files, since a load stops at a damaged archive. A check overrides this to skip those."""
        return files

    @cached_property
    def _layout(self) -> _Layout:
        """Returns the folder's format and splits, where nothing names its files."""
        has = self._folder.file
        if (has("state.json") and has("dataset_info.json")) or has("dataset_dict.json"):
            raise UnsupportedError(f"{self._folder.url!r} was written by save_to_disk. Open it with load_from_disk.")
        named = with_datasets_joined(self._folder.files())
        if self._origin.format is None and (script := named.get(f"{self._origin.name}.py")):
            raise DatasetNotFoundError(
                f"{str(script)!r} is a loading script, which lazyset never runs. Pass data_files= to load the files "
                "beside it, if they are the data."
            )
        archives = {name: file for name, file in named.items() if file.extension == ".zip"}
        format = self._origin.format or infer_format(
            unzipped(self._intact(list(archives.values()))[:2]) + list(named.values()), self._folder.url
        )
        loose = [file for file in named.values() if file.extension != ".zip"]
        is_media = format in media_folder.MEDIA_FOLDERS
        if not archives and not any(belongs(file, format) for file in loose) and (is_media or not loose):
            raise DataFilesNotFoundError(f"{self._folder.url!r} has no {format} files. Pass data_files= or data_dir=.")
        others = [file for file in loose if not belongs(file, format)] if _has_metadata(loose, format) else []
        candidates = [
            file for file in named.values() if not others or file.extension == ".zip" or belongs(file, format)
        ]
        kept = set(of_format(candidates, format, set(loose), inferred=self._origin.format is None))
        wanted = {name: file for name, file in named.items() if file in kept}
        return _Layout(format, find_splits(wanted, media=is_media), others)


def _has_metadata(files: list[DataFile], format: str) -> bool:
    return format in media_folder.MEDIA_FOLDERS and any(map(is_metadata, files))
