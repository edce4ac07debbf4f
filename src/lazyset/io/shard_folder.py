"""A folder of exported shards: which of its files are a split's, and how new ones replace or follow those."""

import json
import os
import posixpath
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from lazyset.errors import DataWarning, SchemaError
from lazyset.features import Features
from lazyset.features.schema import pick
from lazyset.features.types import NULL, identical, without_empty_structs
from lazyset.io.appending import require_appendable, shard_numbers
from lazyset.io.discovery.locate import require_inside
from lazyset.io.discovery.partitions import PartitionNote, partition_of
from lazyset.io.discovery.splits import SHARD_NAME, SPLIT_WORDS
from lazyset.io.draft import Draft
from lazyset.io.encoders import Encoder
from lazyset.io.formats import READERS
from lazyset.io.formats.parquet.reader import ParquetReader
from lazyset.io.fs.files import DataFile
from lazyset.io.open_files import Opening
from lazyset.io.partitioning import FolderNames
from lazyset.io.shard_files import Shard
from lazyset.store.atomic import atomic_file, keep_readable
from lazyset.store.file_systems import names_in

_ARRIVING = ".appending.json"
"""Lists the shards of an append while they get their names."""
_ENDINGS = {"parquet": "parquet", "json": r"jsonl?(\.\w+)?", "csv": r"[ct]sv(\.\w+)?"}
_DATA_ENDINGS = _ENDINGS | {"json": r"jsonl(\.\w+)?"}
"""A `.json` file of another name is more often a note about the data."""


class ShardFolder:
    """One split's shards in one format. Write new ones in `draft`, and `publish` them."""

    def __init__(
        self, folder: str, fs: Any, split: str, encoder: Encoder, partition_by: Sequence[str], *, appends: bool
    ) -> None:
        self.draft = Draft(folder, fs, beside=False)
        self._encoder, self._keys, self._appends = encoder, list(partition_by), appends
        self._prefix = split if re.fullmatch(r"\w+", split) else "train"
        self._shard = re.compile(rf"{self._prefix}-\d{{5,}}-of-\d{{5,}}\.{_ENDINGS[encoder.format]}")
        self._features_file = f".{self._prefix}.{encoder.format}.features"
        """Text does not tell its features, so they are kept beside it for a later append."""

    def features_for(self, new: Features) -> Features:
        """Returns the features to write rows with, and raises if they cannot be appended."""
        if not self._appends:
            return new
        with self.draft.turn():
            unfinished = self._unfinished()
            if not (shards := list(self._files(self._shard))):
                self._refuse_other_data()
            return self._fitted(new, [name for name in shards if name not in unfinished])

    def publish(self, shards: Sequence[Shard], features: Features) -> None:
        """Gives the shards their names. An append leaves every earlier file as it is."""
        with self.draft.turn(alone=self._appends):
            self._take_back_unfinished()
            earlier = list(self._files(self._shard))
            kept = earlier if self._appends else []
            if not identical(self._fitted(features, kept), self._as_stored(features)):
                raise SchemaError(f"Another export changed the columns in {self.draft.folder!r}. Append again.")
            if kept or self._keys:  # One without rows is needed only to keep the features.
                shards = [shard for shard in shards if shard.num_rows] or ([] if kept else shards[:1])
            names = self._named(shards, kept)
            if self._encoder.format != "parquet" and not kept:
                self._write(self._features_file, features.to_dict())
            if self._appends:
                self._append(names)
            else:
                keep_readable(list(map(self._path, earlier)), self.draft.fs)
                self.draft.move_in()
                self._remove(set(earlier) - set(names))

    def _append(self, names: list[str]) -> None:
        self._write(_ARRIVING, names)
        try:
            self.draft.move_in()
        except BaseException:
            self._remove(names)
            self._remove([_ARRIVING])
            raise
        self._remove([_ARRIVING])

    def _unfinished(self) -> set[str]:
        """Returns the shards of an append that was killed when only some had their names."""
        listed = self._read(_ARRIVING) or []
        for name in listed:
            require_inside(name, self._path(_ARRIVING))
        exists = (self.draft.fs or os.path).exists
        present = {
            name for name in listed if SHARD_NAME.fullmatch(posixpath.basename(name)) and exists(self._path(name))
        }
        return present if len(present) < len(listed) else set()

    def _take_back_unfinished(self) -> None:
        if (names := self._unfinished()) and self._appends:
            message = f"An append to {self.draft.folder!r} was cut short. The {len(names)} shards of it are removed."
            warnings.warn(message, DataWarning, stacklevel=2)
        keep_readable(list(map(self._path, names)), self.draft.fs)
        self._remove(names)
        self._remove([_ARRIVING])

    def _refuse_other_data(self) -> None:
        """Raises if the split's rows are in files with other names, which a shard would hide or come before."""
        if foreign := next(self._files(re.compile(rf"{self._prefix}-\d{{5,}}-of-\d{{5,}}\.\w.*")), None):
            raise ValueError(
                f"{self.draft.folder!r} holds {foreign!r}, and a folder loads in one format only. Append in the "
                f"format of that shard, not as {self._encoder.label}."
            )
        others = {word for split, words in SPLIT_WORDS.items() if self._prefix not in words for word in words}
        for path in self._files(re.compile(rf"[^._].*\.{_DATA_ENDINGS[self._encoder.format]}")):
            name = posixpath.basename(path)
            if not SHARD_NAME.fullmatch(name) and others.isdisjoint(re.split("[^a-z]+", name)):
                raise ValueError(
                    f"{self.draft.folder!r} holds {path!r}, which is not named as a shard, so the folder would not "
                    "load as its rows followed by the new ones. Load it, append it to a new folder, and append there."
                )

    def _files(self, pattern: re.Pattern[str], folder: str = "") -> Iterator[str]:
        """Yields the paths of the files with such names in sorted order, with those in `key=value` folders."""
        with suppress(NotADirectoryError):
            for name in sorted(names_in(self._path(folder), self.draft.fs)):
                if pattern.fullmatch(name):
                    yield posixpath.join(folder, name)
                elif partition_of(f"{name}/"):
                    yield from self._files(pattern, posixpath.join(folder, name))

    def _named(self, shards: Sequence[Shard], kept: Sequence[str]) -> list[str]:
        """Adds the shards to the draft, and returns their paths. Each folder numbers its own."""
        earlier: dict[str, list[str]] = {}
        for name in kept:
            earlier.setdefault(posixpath.dirname(name), []).append(name)
        folders, names, extension = FolderNames(self._keys, earlier), [], self._encoder.extension
        new: dict[str, list[Shard]] = {}
        for shard in shards:
            new.setdefault(folders.of(shard.partition), []).append(shard)
        for folder, own in new.items():
            for shard, number in zip(own, shard_numbers(earlier.get(folder, ()), len(own)), strict=True):
                names.append(posixpath.join(folder, f"{self._prefix}-{number}.{extension}"))
                self.draft.add(names[-1], shard.written)
        return names

    def _fitted(self, new: Features, earlier: Sequence[str]) -> Features:
        """Returns the features of the earlier shards, if there are any, and raises if the new ones do not fit."""
        new = self._as_stored(new)
        if not earlier:
            return new
        if (keys := list(partition_of(earlier[-1]))) != self._keys:
            raise ValueError(
                f"The shards in {self.draft.folder!r} have partition_by={keys or None}. Append with the same."
            )
        known = self._features_of(DataFile(self._path(earlier[-1]), self.draft.fs), new)
        require_appendable(new, known, self.draft.folder)
        return known

    def _as_stored(self, features: Features) -> Features:
        if self._encoder.format != "parquet":
            return features
        return Features({name: without_empty_structs(feature) for name, feature in features.items()})

    def _features_of(self, shard: DataFile, new: Features) -> Features:
        """Returns the features of an earlier shard. A type that it does not tell is taken from the `new` ones."""
        if self._encoder.format == "parquet":
            reader = ParquetReader(shard)
            if note := PartitionNote.of(reader.schema):
                return pick(Features(reader.features | note.keys), note.columns)
            return Features(reader.features | pick(new, self._keys))
        if recorded := self._read(self._features_file):
            return Features.from_dict(recorded)
        names = Opening(READERS[self._encoder.format]).stream([shard]).features
        return Features({name: new.get(name, NULL) for name in names or new})

    def _path(self, name: str) -> str:
        return posixpath.join(self.draft.folder, name).rstrip("/")

    def _read(self, name: str) -> Any:
        fs = self.draft.fs
        with suppress(FileNotFoundError), (fs.open if fs else open)(self._path(name), "rb") as file:
            return json.loads(file.read())
        return None

    def _write(self, name: str, content: object) -> None:
        with atomic_file(self._path(name), self.draft.fs) as sink:
            sink.write(json.dumps(content).encode())

    def _remove(self, names: Sequence[str] | set[str]) -> None:
        """Removes the files, and the folders of partitions that this leaves empty."""
        for name in names:
            self.draft.remove(self._path(name))
            with suppress(OSError):
                while not self.draft.fs and (name := posixpath.dirname(name)):
                    os.rmdir(self._path(name))
