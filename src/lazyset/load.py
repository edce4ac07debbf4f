"""Opening a dataset, and telling what it has without opening it."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from lazyset.api.dataset import Dataset
from lazyset.api.dicts import DatasetDict
from lazyset.io.discovery.locate import DataFiles
from lazyset.io.fs.hub import Token
from lazyset.io.saved import FolderReader, SavedPath
from lazyset.loading.download import DownloadConfig, DownloadMode
from lazyset.loading.entry import Path, load_dataset, load_dataset_builder
from lazyset.loading.origin import Origin
from lazyset.metadata.info import DatasetInfo
from lazyset.options import options_of, require_options

__all__ = [
    "DatasetInfo",
    "DownloadConfig",
    "DownloadMode",
    "get_dataset_config_info",
    "get_dataset_config_names",
    "get_dataset_default_config_name",
    "get_dataset_infos",
    "get_dataset_split_names",
    "load_dataset",
    "load_dataset_builder",
    "load_from_disk",
]


def get_dataset_config_names(
    path: Path,
    revision: str | None = None,
    download_config: DownloadConfig | None = None,
    download_mode: DownloadMode | str | None = None,
    data_files: DataFiles | None = None,
    **download_kwargs: Any,
) -> list[str]:
    """Returns the configs in the dataset's card, in its order, or `["default"]`. Only the card is read.

    Further arguments are fields of `DownloadConfig`, such as `token`. `download_mode` is ignored.
    """
    configs = _origin(path, revision, download_config, download_kwargs).card.configs
    return list(configs) if configs and data_files is None else ["default"]


def get_dataset_default_config_name(
    path: Path,
    revision: str | None = None,
    download_config: DownloadConfig | None = None,
    download_mode: DownloadMode | str | None = None,
    data_files: DataFiles | None = None,
    **download_kwargs: Any,
) -> str | None:
    """Returns the config that is loaded when none is named, or None if one must be. Only the card is read.

    Further arguments are fields of `DownloadConfig`, such as `token`. `download_mode` is ignored.
    """
    card = _origin(path, revision, download_config, download_kwargs).card
    return card.default_config if data_files is None else "default"


def get_dataset_config_info(
    path: Path,
    config_name: str | None = None,
    data_files: DataFiles | None = None,
    download_config: DownloadConfig | None = None,
    download_mode: DownloadMode | str | None = None,
    revision: str | None = None,
    token: Token = None,
    **config_kwargs: Any,
) -> DatasetInfo:
    """Returns one config's features and splits. Sizes come from the card, and are 0 or None without one.

    Unless they are declared, the features are those of a stream of the first split. `download_mode` is ignored.
    """
    options = {"download_config": download_config, "revision": revision, "token": token, **config_kwargs}
    return load_dataset_builder(path, config_name, data_files=data_files, **options).info


def get_dataset_split_names(
    path: Path,
    config_name: str | None = None,
    data_files: DataFiles | None = None,
    download_config: DownloadConfig | None = None,
    download_mode: DownloadMode | str | None = None,
    revision: str | None = None,
    token: Token = None,
    **config_kwargs: Any,
) -> list[str]:
    """Returns the names of one config's splits, from the card or the names of the files. `download_mode` is ignored."""
    options = {"download_config": download_config, "revision": revision, "token": token, **config_kwargs}
    return load_dataset_builder(path, config_name, data_files=data_files, **options).split_names


def get_dataset_infos(
    path: Path,
    data_files: DataFiles | None = None,
    download_config: DownloadConfig | None = None,
    download_mode: DownloadMode | str | None = None,
    revision: str | None = None,
    token: Token = None,
    **config_kwargs: Any,
) -> dict[str, DatasetInfo]:
    """Returns what `get_dataset_config_info` does for each config, by name. `download_mode` is ignored."""
    access = {"token": token, "storage_options": config_kwargs.get("storage_options")}
    return {
        name: get_dataset_config_info(path, name, data_files, download_config, None, revision, token, **config_kwargs)
        for name in get_dataset_config_names(path, revision, download_config, None, data_files, **access)
    }


def _origin(path: Path, revision: str | None, config: DownloadConfig | None, settings: Mapping[str, Any]) -> Origin:
    require_options(settings, options_of(DownloadConfig))
    download = replace(
        config or DownloadConfig(), **{key: value for key, value in settings.items() if value is not None}
    )
    return Origin.find(path, revision, download.token, download.storage_options)


def load_from_disk(
    dataset_path: SavedPath, keep_in_memory: bool | None = None, storage_options: dict[str, Any] | None = None
) -> Any:
    """Returns the `Dataset` or `DatasetDict` that lazyset or `datasets` saved in a folder, at any path or URL.

    Rows are in their saved order. Local shards are memory-mapped, and remote ones are copied to the cache once. With
    `keep_in_memory` the rows are copied, so that the dataset outlives its folder. Nothing in the folder is run.

    >>> splits.save_to_disk("prepared")
    >>> load_from_disk("prepared").num_rows
    {'train': 2, 'test': 1}
    """
    kind: Any = Dataset if FolderReader(dataset_path, storage_options).holds_dataset else DatasetDict
    return kind.load_from_disk(dataset_path, keep_in_memory, storage_options)
