"""Saved dicts of datasets, in the layout of `datasets`."""

from typing import Any, Self

from lazyset.api.arguments import workers_for
from lazyset.api.destinations import sharding_by_split
from lazyset.api.dicts.base import Splits
from lazyset.classes import classes
from lazyset.io.saved import FolderReader, FolderWriter, SavedPath
from lazyset.io.writer_options import is_append


class Saving(Splits):
    def save_to_disk(
        self,
        dataset_dict_path: SavedPath,
        max_shard_size: str | int | None = None,
        num_shards: dict[str, int] | None = None,
        num_proc: int | None = None,
        storage_options: dict[str, Any] | None = None,
        *,
        mode: str = "overwrite",
    ) -> None:
        """Saves each split to a subfolder, as `Dataset.save_to_disk` does.

        The splits replace an earlier save together. With `mode="append"` they extend it together, and its other
        splits stay.
        """
        sharding, workers = sharding_by_split(self, max_shard_size, num_shards), workers_for(num_proc, None)
        folder = FolderWriter(dataset_dict_path, storage_options, list(map(str, self)), appends=is_append(mode))
        for name, dataset in self.items():
            if not issubclass(kind := type(dataset), classes.Dataset):
                raise TypeError(f"The split {name!r} must be a lazyset Dataset to be saved, not a {kind.__name__}.")
            dataset._require_savable(folder)
        with folder.draft:
            for name, dataset in self.items():
                dataset._save_into(folder, str(name), sharding[name], workers)
            folder.publish()

    @classmethod
    def load_from_disk(
        cls,
        dataset_dict_path: SavedPath,
        keep_in_memory: bool | None = None,
        storage_options: dict[str, Any] | None = None,
    ) -> Self:
        """Returns the splits in a folder that holds a dict of them, as `lazyset.load_from_disk` does."""
        folder = FolderReader(dataset_dict_path, storage_options)
        if not folder.holds_dict:
            raise folder.not_found()
        return cls({name: classes.Dataset._saved_in(folder, name, bool(keep_in_memory)) for name in folder.splits()})
