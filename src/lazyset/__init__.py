"""The Hugging Face `datasets` API on a lazy query engine, backed by Polars and DuckDB."""

from lazyset import config, errors, utils
from lazyset.api.column import Column
from lazyset.api.dataset import Dataset
from lazyset.api.dicts import DatasetDict, IterableDatasetDict
from lazyset.api.info import DatasetInfo
from lazyset.api.stream import IterableDataset
from lazyset.combine import concatenate_datasets, interleave_datasets
from lazyset.config import settings
from lazyset.errors import SchemaError
from lazyset.features import ClassLabel, Features, Json, LargeList, List, Map, Sequence, Value
from lazyset.load import load_dataset
from lazyset.progress import (
    are_progress_bars_disabled,
    disable_progress_bars,
    enable_progress_bars,
    is_progress_bar_enabled,
)

__version__ = "0.1.0"

disable_progress_bar = disable_progress_bars
enable_progress_bar = enable_progress_bars

__all__ = [
    "ClassLabel",
    "Column",
    "Dataset",
    "DatasetDict",
    "DatasetInfo",
    "Features",
    "IterableDataset",
    "IterableDatasetDict",
    "Json",
    "LargeList",
    "List",
    "Map",
    "SchemaError",
    "Sequence",
    "Value",
    "are_progress_bars_disabled",
    "concatenate_datasets",
    "config",
    "disable_progress_bar",
    "disable_progress_bars",
    "enable_progress_bar",
    "enable_progress_bars",
    "errors",
    "interleave_datasets",
    "is_progress_bar_enabled",
    "load_dataset",
    "settings",
    "utils",
]
