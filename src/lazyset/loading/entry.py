"""`load_dataset` and `load_dataset_builder`, and the shorthand for them that `from_csv` and its like use."""

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from lazyset.features import Feature
from lazyset.io.discovery.locate import DataFiles
from lazyset.io.fs.hub import Token
from lazyset.loading.builder import DatasetBuilder
from lazyset.loading.download import DownloadConfig, DownloadMode
from lazyset.loading.origin import Origin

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
    """Returns a dataset from a format's `data_files`, a file or a folder at any path or URL, or the Hub.

    It gives a dict of splits, or what `split` names, such as `"train[:10%]+test"`. Rows come in the order of their
    files. Parquet and Arrow are read where they are, as rows are wanted. Other formats are converted into the cache
    now, or with `streaming=True` not at all. Further arguments are the format's options, and `file_column=`, which
    names a new column for the path of each row's file. `verification_mode` and `save_infos` are ignored, and for a
    stream so are `keep_in_memory` and `num_proc`.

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
    """Returns a dataset that is found but not opened: only its card is read. Its `info` has features and splits."""
    download = download_config or DownloadConfig()
    origin = Origin.find(
        path, revision, download.token if token is None else token, storage_options or download.storage_options
    )
    mode = DownloadMode(download_mode or DownloadMode.REUSE_DATASET_IF_EXISTS)
    mode = DownloadMode.FORCE_REDOWNLOAD if download.force_download else mode
    return DatasetBuilder(
        origin, name, data_dir, data_files, features, config_kwargs, cache_dir or download.cache_dir, mode
    )


def from_files(format: str, paths: Any, split: Any, options: Mapping[str, Any], **named: Any) -> Any:
    """Loads paths as one split, named `split`. A dict of them gives a dict of splits, unless `split` chooses one."""
    if not isinstance(paths, Mapping):
        split = str(split or "train")
        paths = {split: paths}
    options = dict(options)
    info = options.pop("info", None)
    loaded = load_dataset(format, data_files=paths, split=split, **options, **named)
    for each in () if info is None else loaded.values() if isinstance(loaded, Mapping) else [loaded]:
        each._info.update(replace(info, features=None))
    return loaded
