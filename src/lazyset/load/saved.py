"""Opening what `save_to_disk` wrote."""

from typing import Any

from lazyset.api.dataset import Dataset
from lazyset.api.dicts import DatasetDict
from lazyset.io.saved import FolderReader, SavedPath


def load_from_disk(
    dataset_path: SavedPath, keep_in_memory: bool | None = None, storage_options: dict[str, Any] | None = None
) -> Any:
    """The `Dataset` or `DatasetDict` that lazyset or `datasets` saved in a folder, at any path or URL.

    Rows are in their saved order. Local shards are memory-mapped, and remote ones are copied to the cache once. With
    `keep_in_memory` the rows are copied, so that the dataset outlives its folder. Nothing in the folder is run.

    >>> splits.save_to_disk("prepared")
    >>> load_from_disk("prepared").num_rows
    {'train': 2, 'test': 1}
    """
    kind: Any = Dataset if FolderReader(dataset_path, storage_options).holds_dataset else DatasetDict
    return kind.load_from_disk(dataset_path, keep_in_memory, storage_options)
