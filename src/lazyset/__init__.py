"""The Hugging Face `datasets` API on a lazy query engine, backed by Polars and DuckDB."""

from importlib import import_module as _import_module

from lazyset import config, distributed, errors, utils
from lazyset.api.column import Column
from lazyset.api.dataset import Dataset
from lazyset.api.dicts import DatasetDict, IterableDatasetDict
from lazyset.api.info import DatasetInfo, SplitInfo
from lazyset.api.queries import sql
from lazyset.api.stream import IterableDataset
from lazyset.api.stream.base import IterableColumn
from lazyset.combine import concatenate_datasets, interleave_datasets
from lazyset.config import settings
from lazyset.errors import SchemaError
from lazyset.features import Audio, ClassLabel, Features, Image, Json, LargeList, List, Map, Sequence, Value, Video
from lazyset.io.formats import register_format
from lazyset.io.reader import Reader
from lazyset.load import (
    get_dataset_config_info,
    get_dataset_config_names,
    get_dataset_default_config_name,
    get_dataset_infos,
    get_dataset_split_names,
    load_dataset,
    load_dataset_builder,
)
from lazyset.load.download import DownloadConfig, DownloadMode, VerificationMode
from lazyset.plan.source import Cursor, Piece
from lazyset.progress import (
    are_progress_bars_disabled,
    disable_progress_bars,
    enable_progress_bars,
    is_progress_bar_enabled,
)

__version__ = "0.1.0"

disable_progress_bar = disable_progress_bars
enable_progress_bar = enable_progress_bars


def load_ipython_extension(shell: object) -> None:
    """What `%load_ext lazyset` calls. It adds `%sql` and `%%sql`."""
    _import_module("lazyset.magic").register(shell)  # Only now, since it needs IPython.


__all__ = [
    "Audio",
    "ClassLabel",
    "Column",
    "Cursor",
    "Dataset",
    "DatasetDict",
    "DatasetInfo",
    "DownloadConfig",
    "DownloadMode",
    "Features",
    "Image",
    "IterableColumn",
    "IterableDataset",
    "IterableDatasetDict",
    "Json",
    "LargeList",
    "List",
    "Map",
    "Piece",
    "Reader",
    "SchemaError",
    "Sequence",
    "SplitInfo",
    "Value",
    "VerificationMode",
    "Video",
    "are_progress_bars_disabled",
    "concatenate_datasets",
    "config",
    "disable_progress_bar",
    "disable_progress_bars",
    "distributed",
    "enable_progress_bar",
    "enable_progress_bars",
    "errors",
    "get_dataset_config_info",
    "get_dataset_config_names",
    "get_dataset_default_config_name",
    "get_dataset_infos",
    "get_dataset_split_names",
    "interleave_datasets",
    "is_progress_bar_enabled",
    "load_dataset",
    "load_dataset_builder",
    "register_format",
    "settings",
    "sql",
    "utils",
]
