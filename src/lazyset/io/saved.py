"""The folder of a saved dataset or dict of them, in the layout of `datasets`."""

import json
import os
import posixpath
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from functools import partial
from typing import Any, NamedTuple

from lazyset.errors import DatasetGenerationError, DatasetNotFoundError, SchemaError
from lazyset.features import Features
from lazyset.features.types import identical
from lazyset.io.appending import require_appendable, shard_numbers
from lazyset.io.discovery.locate import Folder, require_inside
from lazyset.io.draft import Draft, Published
from lazyset.io.formats.arrow.reader import ArrowReader
from lazyset.io.fs.file_systems import file_system
from lazyset.io.fs.files import DataFile
from lazyset.io.shard_files import Shard
from lazyset.plan.identity import identity_of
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


class _Added(NamedTuple):
    shards: Sequence[Shard]
    features: Features
    info: Mapping[str, Any]
    state: State


class FolderWriter:
    """Writes a save, or appends to one. A dataset's `place` is the folder of its split, or "" if it is saved alone."""

    def __init__(
        self, path: SavedPath, storage_options: Mapping[str, Any] | None, splits: Sequence[str] | None, *, appends: bool
    ) -> None:
        fs, folder = file_system(_url(path), storage_options)
        if (fs or os.path).isfile(folder):
            raise FileExistsError(f"{folder!r} is a file. A dataset is saved as a folder, so name another path.")
        for split in splits or ():
            require_inside(split, "The name of a split")
            if split in (".", _STATE, _INFO, _SPLITS) or posixpath.normpath(split) != split:
                raise ValueError(f"The split {split!r} cannot be the name of a folder. Give it another.")
        self.draft, self._splits = Draft(folder, fs, beside=not appends), splits
        self._places = dict.fromkeys(["", *(splits or ())])
        self._appends, self._reader = appends, partial(FolderReader, path, storage_options)
        self._added: dict[str, _Added] = {}

    def refuse_to_replace(self, sources: Iterable[DataFile]) -> None:
        if self._appends:
            return
        fs, root = self.draft.fs, self.draft.folder
        resolve = posixpath.normpath if fs else os.path.realpath
        folders = {resolve(posixpath.join(root, place)) for place in self._places}
        for file in sources:
            if file.fs == fs and _SHARD.fullmatch(file.name) and resolve(os.path.dirname(file.path)) in folders:
                raise PermissionError(
                    f"A dataset cannot be saved over itself, and this one reads {str(file)!r}. Save it to another "
                    "folder, or load it with keep_in_memory=True."
                )

    def features_for(self, place: str, new: Features) -> Features:
        """Returns the features to write a dataset with, and raises if it cannot be appended."""
        if not self._appends:
            return new
        with self.draft.turn():
            reader, places = self._earlier()
            return self._fitted(reader, place, new) if place in places else new

    def add(
        self, place: str, shards: Sequence[Shard], features: Features, info: Mapping[str, Any], state: State
    ) -> None:
        """Adds a dataset to the save, whose `shards` were written in the draft with these features."""
        self._added[place] = _Added(shards, features, info, state)

    def publish(self) -> None:
        if not self._appends:
            self._publish([], set())
            return
        with self.draft.turn(alone=True):
            self.draft.finish_earlier()
            reader, places = self._earlier()
            kept = {name for place in places for name in self._extend(reader, place)}
            self._publish(places, kept | ({_SPLITS} if places and self._splits is not None else set()))

    def _publish(self, earlier: Sequence[str], kept: set[str]) -> None:
        """Writes the datasets that are not among the `earlier` ones, and removes old files other than the `kept`."""
        for place, added in self._added.items():
            if place not in earlier:
                described = {f"_{name}": value for name, value in vars(added.state).items()}
                files = self._add_shards(place, added.shards, [])
                self._write(posixpath.join(place, _INFO), added.info)
                self._write(posixpath.join(place, _STATE), {"_data_files": files, **described, _VERSION_KEY: VERSION})
        if self._splits is not None:
            self._write(_SPLITS, {"splits": list(dict.fromkeys([*earlier, *self._splits])), _VERSION_KEY: VERSION})
        for name in sorted(kept):
            self.draft.keep(name)
        self.draft.publish(lambda: [name for name in self._superseded() if name not in kept])

    def _earlier(self) -> tuple["FolderReader", list[str]]:
        """Returns the folder as it is now, and the places of the datasets in it."""
        reader = self._reader()
        if not (reader.holds_dataset or reader.holds_dict):
            return reader, []
        if reader.holds_dataset != (self._splits is None):
            held = "Dataset" if reader.holds_dataset else "DatasetDict"
            raise ValueError(f"{self.draft.folder!r} holds a {held}, so only a {held} can be appended to it.")
        return reader, [""] if reader.holds_dataset else reader.splits()

    def _fitted(self, reader: "FolderReader", place: str, new: Features) -> Features:
        known = reader.features(place)
        require_appendable(new, known, posixpath.join(self.draft.folder, place).rstrip("/"))
        return known

    def _extend(self, reader: "FolderReader", place: str) -> list[str]:
        """Adds the new shards of an earlier dataset, if it has any, and returns the files that it had."""
        state, names = reader.state(place)
        if added := self._added.get(place):
            if not identical(self._fitted(reader, place, added.features), added.features):
                raise SchemaError(f"Another save changed the columns in {self.draft.folder!r}. Append again.")
            if shards := [shard for shard in added.shards if shard.num_rows]:
                state["_data_files"] += self._add_shards(place, shards, names)
                # Packages file results under the fingerprint, so other rows need another.
                state["_fingerprint"] = identity_of(state.get("_fingerprint"), added.state.fingerprint)[:16]
                self._write(posixpath.join(place, _STATE), state)
        return [posixpath.normpath(posixpath.join(place, name)) for name in (*names, _INFO, _STATE)]

    def _add_shards(self, place: str, shards: Sequence[Shard], earlier: Sequence[str]) -> list[dict[str, str]]:
        """Names the shards, and returns their entries for the state."""
        names = [f"data-{number}.arrow" for number in shard_numbers(earlier, len(shards))]
        for name, shard in zip(names, shards, strict=True):
            self.draft.add(posixpath.join(place, name), shard.written)
        return [{"filename": name} for name in names]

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
        state, names = self.state(place)
        files = [self._file(posixpath.join(place, name)) for name in names]
        known = {each.name: state.get(f"_{each.name}") for each in fields(State)}
        return files, self._read(posixpath.join(place, _INFO)), State(**known)

    def state(self, place: str) -> tuple[dict[str, Any], list[str]]:
        """Returns the content of the dataset's state.json, and the names of its shards."""
        state = self._read(name := posixpath.join(place, _STATE))
        listed = state.get("_data_files")
        if isinstance(listed, list):
            listed = [entry.get("filename") if isinstance(entry, dict) else None for entry in listed]
        return state, self._checked_names(name, listed)

    def features(self, place: str) -> Features:
        """Returns the features of the dataset at `place`. A shard is opened only if its info does not tell them."""
        if features := readable_features(self._read(posixpath.join(place, _INFO)).get("features")):
            return features
        files = self.dataset(place)[0]
        return (files and ArrowReader(files[0]).features) or Features()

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


def readable_features(described: Mapping[str, Any] | None) -> Features | None:
    """Returns the saved features, or None if there are none or lazyset lacks one of them.

    The shards' own features are then used, which give such a column as it is stored.
    """
    try:
        return Features.from_dict(described) if described else None
    except (AttributeError, KeyError, TypeError, ValueError):
        return None


def _url(path: SavedPath) -> str:
    return os.fsdecode(path) or os.curdir
