"""The folder of a saved dataset or dict of them, in the layout of `datasets`."""

import json
import os
import posixpath
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

from lazyset.errors import DatasetGenerationError, DatasetNotFoundError
from lazyset.io.discovery.locate import Folder, require_inside
from lazyset.io.draft import Draft, Published
from lazyset.io.fs.file_systems import file_system
from lazyset.io.fs.files import DataFile
from lazyset.store.file_systems import names_in

VERSION = 1

SavedPath = str | bytes | os.PathLike[str]

_STATE, _INFO, _SPLITS = "state.json", "dataset_info.json", "dataset_dict.json"
_VERSION_KEY = "_lazyset_version"
_SHARD = re.compile(r"data-\d{5,}-of-\d{5,}\.arrow")


@dataclass(frozen=True)
class State:
    """What state.json holds besides the files. Each key there is a field's name after an underscore."""

    fingerprint: str | None
    split: str | None
    format_type: str | None
    format_kwargs: Mapping[str, Any] | None
    format_columns: Sequence[str] | None
    output_all_columns: bool | None


class FolderWriter:
    """Writes a save. A dataset's `place` is the folder of its split, or "" if it is saved alone."""

    def __init__(
        self, path: SavedPath, storage_options: Mapping[str, Any] | None, splits: Sequence[str] | None
    ) -> None:
        fs, folder = file_system(_url(path), storage_options)
        if (fs or os.path).isfile(folder):
            raise FileExistsError(f"{folder!r} is a file. A dataset is saved as a folder, so name another path.")
        for split in splits or ():
            require_inside(split, "The name of a split")
            if split in (".", _STATE, _INFO, _SPLITS) or posixpath.normpath(split) != split:
                raise ValueError(f"The split {split!r} cannot be the name of a folder. Give it another.")
        self.draft, self._splits = Draft(folder, fs), splits
        self._places = dict.fromkeys(["", *(splits or ())])

    def refuse_to_replace(self, sources: Iterable[DataFile]) -> None:
        fs, root = self.draft.fs, self.draft.folder
        resolve = posixpath.normpath if fs else os.path.realpath
        folders = {resolve(posixpath.join(root, place)) for place in self._places}
        for file in sources:
            if file.fs == fs and _SHARD.fullmatch(file.name) and resolve(os.path.dirname(file.path)) in folders:
                raise PermissionError(
                    f"A dataset cannot be saved over itself, and this one reads {str(file)!r}. Save it to another "
                    "folder, or load it with keep_in_memory=True."
                )

    def add(self, place: str, shards: Sequence[str], info: Mapping[str, Any], state: State) -> None:
        """Adds a dataset to the save. `shards` are the names that its files were written under in the draft."""
        names = [f"data-{index:05}-of-{len(shards):05}.arrow" for index in range(len(shards))]
        for name, written in zip(names, shards, strict=True):
            self.draft.add(posixpath.join(place, name), written)
        described = {f"_{name}": value for name, value in vars(state).items()}
        files = [{"filename": name} for name in names]
        self._write(posixpath.join(place, _INFO), info)
        self._write(posixpath.join(place, _STATE), {"_data_files": files, **described, _VERSION_KEY: VERSION})

    def publish(self) -> None:
        if self._splits is not None:
            self._write(_SPLITS, {"splits": self._splits, _VERSION_KEY: VERSION})
        self.draft.publish(self._superseded)

    def _write(self, name: str, content: Mapping[str, Any]) -> None:
        self.draft.write(name, json.dumps(content, indent=2).encode() + b"\n")

    def _superseded(self) -> list[str]:
        """Returns the old files to remove. Those that mark a save as finished lead, so none is seen half replaced."""
        present = {place: names_in(posixpath.join(self.draft.folder, place), self.draft.fs) for place in self._places}
        if self._splits is not None and not {_STATE, _INFO} <= set(present[""]):
            present[""] = [name for name in present[""] if name == _SPLITS]  # No dataset is saved here.
        return [
            posixpath.join(place, name)
            for wanted in (_SPLITS.__eq__, _STATE.__eq__, _INFO.__eq__, _SHARD.fullmatch)
            for place, names in present.items()
            for name in filter(wanted, names)
        ]


class FolderReader:
    def __init__(self, path: SavedPath, storage_options: Mapping[str, Any] | None) -> None:
        self._url = _url(path)
        self._published = Published(Folder(self._url, storage_options))

    @property
    def holds_dataset(self) -> bool:
        return all(map(self._published.file, (_STATE, _INFO)))

    @property
    def holds_dict(self) -> bool:
        return self._published.file(_SPLITS) is not None

    def not_found(self) -> DatasetNotFoundError:
        """Returns the error for a folder that does not hold what was asked for."""
        if self.holds_dataset or self.holds_dict:
            kind = "Dataset" if self.holds_dataset else "DatasetDict"
            return DatasetNotFoundError(f"{self._url!r} holds a {kind}. Open it with lazyset.load_from_disk.")
        if not self._published.folder.exists():
            return DatasetNotFoundError(f"There is no folder {self._url!r}. Check the path.")
        return DatasetNotFoundError(
            f"{self._url!r} holds no finished save: it has neither {_STATE} with {_INFO}, nor {_SPLITS}. "
            "For a folder of data files, use load_dataset."
        )

    def splits(self) -> list[str]:
        return self._checked_names(_SPLITS, self._read(_SPLITS).get("splits"))

    def dataset(self, place: str) -> tuple[list[DataFile], dict[str, Any], State]:
        """Returns the shards, the info and the state of the dataset at `place`."""
        state = self._read(name := posixpath.join(place, _STATE))
        listed = state.get("_data_files")
        if isinstance(listed, list):
            listed = [entry.get("filename") if isinstance(entry, dict) else None for entry in listed]
        files = [self._file(posixpath.join(place, shard)) for shard in self._checked_names(name, listed)]
        known = {each.name: state.get(f"_{each.name}") for each in fields(State)}
        return files, self._read(posixpath.join(place, _INFO)), State(**known)

    def _checked_names(self, name: str, listed: object) -> list[str]:
        if not isinstance(listed, list) or not all(each and isinstance(each, str) for each in listed):
            raise self._damaged(name, "it lacks its list of names")
        for each in listed:
            require_inside(each, posixpath.join(self._url, name))
        return listed

    def _file(self, name: str) -> DataFile:
        if (file := self._published.file(name)) is None:
            raise DatasetNotFoundError(f"The save in {self._url!r} lacks {name!r}. Copy all of it, or save it again.")
        return file

    def _read(self, name: str) -> dict[str, Any]:
        with self._file(name).open() as stream:
            text = stream.read()
        try:
            content = json.loads(text)
        except (ValueError, RecursionError) as error:
            raise self._damaged(name, f"it is not JSON ({error})") from None
        if not isinstance(content, dict):
            raise self._damaged(name, "it is not a JSON object")
        if (version := content.get(_VERSION_KEY, VERSION)) != VERSION:
            raise DatasetGenerationError(
                f"{self._url!r} is saved in version {version!r} of the format, and this lazyset reads version "
                f"{VERSION}. Upgrade lazyset."
            )
        return content

    def _damaged(self, name: str, problem: str) -> DatasetGenerationError:
        path = posixpath.join(self._url, name)
        return DatasetGenerationError(f"{path!r} is damaged: {problem}. Copy it again, or save the dataset again.")


def _url(path: SavedPath) -> str:
    return os.fsdecode(path) or os.curdir
