"""Saved datasets, in the layout of `datasets`."""

import json
import warnings
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Self

from lazyset.api.arguments import users_level, workers_for
from lazyset.api.dataset.base import Indexed
from lazyset.api.destinations import sharding_of, shards_of
from lazyset.errors import DataWarning
from lazyset.features import Features
from lazyset.formatting import Format
from lazyset.io.file_source import FileSource
from lazyset.io.formats.arrow.reader import ArrowReader
from lazyset.io.formats.arrow.writer import write_arrow
from lazyset.io.fs.files import DataFile
from lazyset.io.open_files import Opening
from lazyset.io.saved import FolderReader, FolderWriter, SavedPath, State, readable_features
from lazyset.io.shard_files import ShardFiles
from lazyset.io.writer_options import is_append
from lazyset.metadata.info import DatasetInfo
from lazyset.physical.compaction import copied
from lazyset.physical.parallel_export import Sharding
from lazyset.physical.workers import Workers
from lazyset.plan.node import Node
from lazyset.plan.nodes import Scan, sources
from lazyset.store.rows.stored import StoredRows


class Saving(Indexed):
    def save_to_disk(
        self,
        dataset_path: SavedPath,
        max_shard_size: str | int | None = None,
        num_shards: int | None = None,
        num_proc: int | None = None,
        storage_options: dict[str, Any] | None = None,
        *,
        mode: str = "overwrite",
    ) -> None:
        """Writes the rows in order, with their media, info, split and format, to a folder at any path or URL.

        They go a batch at a time, into shards of 500 MB unless `max_shard_size` or `num_shards` is given. An earlier
        save there stays whole until this one has succeeded. With `mode="append"` its rows stay, and these follow them.
        `datasets` can open the result.

        >>> ds.save_to_disk("prepared", num_shards=2)
        >>> load_from_disk("prepared")[:] == ds[:]
        True
        """
        sharding, workers = sharding_of(max_shard_size, num_shards), workers_for(num_proc, None)
        folder = FolderWriter(dataset_path, storage_options, None, appends=is_append(mode))
        self._require_savable(folder)
        with folder.draft:
            self._save_into(folder, "", sharding, workers)
            folder.publish()

    @classmethod
    def load_from_disk(
        cls, dataset_path: SavedPath, keep_in_memory: bool | None = None, storage_options: dict[str, Any] | None = None
    ) -> Self:
        """Returns the dataset in a folder that holds one, as `lazyset.load_from_disk` does."""
        folder = FolderReader(dataset_path, storage_options)
        if not folder.holds_dataset:
            raise folder.not_found()
        return cls._saved_in(folder, "", bool(keep_in_memory))

    def _require_savable(self, folder: FolderWriter) -> None:
        folder.refuse_to_replace(_files_of(self._plan))
        for name, value in self._format.options.items():
            try:
                json.dumps(value)
            except TypeError:
                raise TypeError(
                    f"A format is saved as JSON, which cannot hold its {name}={value!r}. Save with_format(None), and "
                    "set the format again after loading."
                ) from None

    def _save_into(self, folder: FolderWriter, subfolder: str, sharding: Sharding, workers: Workers) -> None:
        draft, format, label = folder.draft, self._format, f"Saving {subfolder}".strip()

        def files_for(features: Features) -> ShardFiles:
            stored = folder.features_for(subfolder, features)
            return ShardFiles(draft.path, draft.fs, write_arrow, stored, sharding.most_bytes)

        shards, features = shards_of(self._plan, sharding, workers, label, files_for, one_each=True)
        split = None if self._split is None else str(self._split)
        state = State(self._fingerprint, split, format.type, dict(format.options), format.columns, format.others_too)
        self._warn_of_edited_info()
        # Asking for `info` would compute here the rows that a cluster has just written.
        folder.add(subfolder, shards, features, replace(self._info, features=features).to_dict(), state)

    @classmethod
    def _saved_in(cls, folder: FolderReader, subfolder: str, in_memory: bool) -> Self:
        files, described, state = folder.dataset(subfolder)
        features = readable_features(described.pop("features", None))
        if files:
            opened = Opening(ArrowReader, declared=features).indexed(files)
            plan: Node = Scan.of(opened.source(opened.features))
        else:  # As `datasets` saves a dataset without rows.
            plan = Scan.of(StoredRows.of([], features or Features()))
        plan = copied(plan, in_memory=True) if in_memory else plan
        dataset = cls._of(plan, DatasetInfo.from_dict(described), state.split, _format_of(state))
        if state.fingerprint:
            dataset._fingerprint = state.fingerprint
        return dataset


def _files_of(plan: Node) -> Iterator[DataFile]:
    return (reader.file for source in sources(plan) if isinstance(source, FileSource) for reader in source.readers)


def _format_of(state: State) -> Format:
    shown = state.format_columns, bool(state.output_all_columns)
    try:
        return Format.named(state.format_type, state.format_kwargs or {}, *shown)
    except (ImportError, TypeError, ValueError) as error:  # An error would leave no way to the rows.
        message = f"The saved format {state.format_type!r} cannot be set, so rows come as Python values. {error}"
        warnings.warn(message, DataWarning, stacklevel=users_level())
        return Format.named(None, {}, *shown)
