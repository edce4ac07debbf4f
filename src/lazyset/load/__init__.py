"""`load_dataset`, and the functions that tell what a dataset has without loading it."""

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from lazyset.api.info import DatasetInfo
from lazyset.features import Feature
from lazyset.io.locate import DataFiles
from lazyset.io.remote.hub import Token
from lazyset.load.builder import DatasetBuilder
from lazyset.load.download import DownloadConfig, DownloadMode
from lazyset.load.origin import Origin

Path = str | os.PathLike[str]


def load_dataset(
    path: Path,
    name: str | None = None,
    data_dir: Path | None = None,
    data_files: DataFiles | None = None,
    split: Any = None,
    cache_dir: str | None = None,
    features: Mapping[str, Feature] | None = None,
    download_config: DownloadConfig | None = None,
    download_mode: DownloadMode | str | None = None,
    verification_mode: Any = None,
    keep_in_memory: bool | None = None,
    save_infos: bool = False,
    revision: str | None = None,
    token: Token = None,
    streaming: bool = False,
    num_proc: int | None = None,
    storage_options: Mapping[str, Any] | None = None,
    **config_kwargs: Any,
) -> Any:
    """Open a format's `data_files`, a file or a folder at any path or URL, or a dataset on the Hub.

    It gives a dict of splits, or what `split` names, such as `"train[:10%]+test"`. Rows come in the order of their
    files. Parquet and Arrow are read where they are, as rows are wanted. Other formats are converted into the cache
    now, or with `streaming=True` not at all. Further arguments are the format's options. `verification_mode` and
    `save_infos` are needless, and for a stream so are `keep_in_memory` and `num_proc`.

    >>> nbytes = ds.to_csv("animals.csv", sep=";")
    >>> load_dataset("csv", data_files="*.csv", split="train[1:]", sep=";")["id"]
    Column([1, 2])
    """
    builder = load_dataset_builder(
        path, name, data_dir, data_files, cache_dir, features, download_config, download_mode, revision, token,
        storage_options, **config_kwargs,
    )  # fmt: skip

    if streaming:
        return builder.as_streaming_dataset(split)
    return builder.as_dataset(split, in_memory=bool(keep_in_memory), num_proc=num_proc)


def load_dataset_builder(
    path: Path,
    name: str | None = None,
    data_dir: Path | None = None,
    data_files: DataFiles | None = None,
    cache_dir: str | None = None,
    features: Mapping[str, Feature] | None = None,
    download_config: DownloadConfig | None = None,
    download_mode: DownloadMode | str | None = None,
    revision: str | None = None,
    token: Token = None,
    storage_options: Mapping[str, Any] | None = None,
    **config_kwargs: Any,
) -> DatasetBuilder:
    """A dataset that has been found but not opened: only its card is read. Its `info` has its features and splits."""
    download = download_config or DownloadConfig()
    origin = Origin.find(
        path, revision, download.token if token is None else token, storage_options or download.storage_options
    )
    reuse = DownloadMode.REUSE_DATASET_IF_EXISTS
    again = download.force_download or DownloadMode(download_mode or reuse) != reuse
    return DatasetBuilder(
        origin, name, data_dir, data_files, features, config_kwargs, cache_dir or download.cache_dir, again
    )


def get_dataset_config_names(
    path: Path,
    revision: str | None = None,
    download_config: DownloadConfig | None = None,
    download_mode: DownloadMode | str | None = None,
    data_files: DataFiles | None = None,
    **download_kwargs: Any,
) -> list[str]:
    """The configs in the dataset's card, in its order, or `["default"]`. Only the card is read.

    Further arguments are fields of `DownloadConfig`, such as `token`. `download_mode` is needless.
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
    """The config that is loaded when none is named, or None if one must be. Only the card is read.

    Further arguments are fields of `DownloadConfig`, such as `token`. `download_mode` is needless.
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
    """One config's features and splits. Sizes come from the card, and are 0 or None without one.

    Unless they are declared, the features are those of a stream of the first split. `download_mode` is needless.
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
    """The names of one config's splits, from the card or the names of the files. `download_mode` is needless."""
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
    """`get_dataset_config_info` for each config, by name. `download_mode` is needless."""
    access = {"token": token, "storage_options": config_kwargs.get("storage_options")}
    return {
        name: get_dataset_config_info(path, name, data_files, download_config, None, revision, token, **config_kwargs)
        for name in get_dataset_config_names(path, revision, download_config, None, data_files, **access)
    }


def _origin(path: Path, revision: str | None, config: DownloadConfig | None, settings: Mapping[str, Any]) -> Origin:
    download = replace(
        config or DownloadConfig(), **{key: value for key, value in settings.items() if value is not None}
    )
    return Origin.find(path, revision, download.token, download.storage_options)
