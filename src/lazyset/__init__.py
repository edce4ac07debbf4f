"""The Hugging Face `datasets` API on a lazy query engine, backed by Polars and DuckDB."""

import sys as _sys

from lazyset import config, distributed, errors, utils
from lazyset.api.column import Column
from lazyset.api.dataset import Dataset
from lazyset.api.dicts import DatasetDict, IterableDatasetDict
from lazyset.api.queries import sql
from lazyset.api.stream import IterableDataset
from lazyset.api.stream.base import IterableColumn
from lazyset.combine import concatenate_datasets, interleave_datasets
from lazyset.compat import aliases as _aliases
from lazyset.compat.disguise import from_hf
from lazyset.compat.switch import install, uninstall
from lazyset.config import disable_caching, enable_caching, is_caching_enabled, settings
from lazyset.errors import SchemaError
from lazyset.features import (
    Array2D,
    Array3D,
    Array4D,
    Array5D,
    Audio,
    ClassLabel,
    Features,
    Image,
    Json,
    LargeList,
    List,
    Map,
    Pdf,
    Sequence,
    Translation,
    TranslationVariableLanguages,
    Value,
    Video,
)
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
    load_from_disk,
)
from lazyset.loading.download import DownloadConfig, DownloadMode, VerificationMode
from lazyset.metadata.info import DatasetInfo, Version
from lazyset.metadata.splits import NamedSplit, ReadInstruction, Split, SplitDict, SplitInfo
from lazyset.plan.source import Cursor
from lazyset.plan.source import SourceBatch as Piece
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
    "Array2D",
    "Array3D",
    "Array4D",
    "Array5D",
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
    "NamedSplit",
    "Pdf",
    "Piece",
    "ReadInstruction",
    "Reader",
    "SchemaError",
    "Sequence",
    "Split",
    "SplitDict",
    "SplitInfo",
    "Translation",
    "TranslationVariableLanguages",
    "Value",
    "VerificationMode",
    "Version",
    "Video",
    "are_progress_bars_disabled",
    "concatenate_datasets",
    "config",
    "disable_caching",
    "disable_progress_bar",
    "disable_progress_bars",
    "distributed",
    "enable_caching",
    "enable_progress_bar",
    "enable_progress_bars",
    "errors",
    "from_hf",
    "get_dataset_config_info",
    "get_dataset_config_names",
    "get_dataset_default_config_name",
    "get_dataset_infos",
    "get_dataset_split_names",
    "install",
    "interleave_datasets",
    "is_caching_enabled",
    "is_progress_bar_enabled",
    "load_dataset",
    "load_dataset_builder",
    "load_from_disk",
    "register_format",
    "settings",
    "sql",
    "uninstall",
    "utils",
]


__getattr__ = _aliases.other_name


def load_ipython_extension(shell: object) -> None:
    """Adds `%sql` and `%%sql` to IPython, which calls this for `%load_ext lazyset`."""
    from lazyset import magic  # It imports IPython, which is optional.

    magic.register(shell)


_aliases.add_to(_sys.modules[__name__])
