"""The names of the package. Importing this module gives them to it, which happens when the first is used."""

import sys

from lazyset import aliases, config, distributed, errors, utils
from lazyset.api.absent import absent_name
from lazyset.api.bridge import from_hf
from lazyset.api.column import Column
from lazyset.api.dataset import Dataset
from lazyset.api.dicts import DatasetDict, IterableDatasetDict
from lazyset.api.info import DatasetInfo, Version
from lazyset.api.queries import sql
from lazyset.api.splits import NamedSplit, ReadInstruction, Split, SplitDict, SplitInfo
from lazyset.api.stream import IterableDataset
from lazyset.api.stream.base import IterableColumn
from lazyset.combine import concatenate_datasets, interleave_datasets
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
)
from lazyset.load.download import DownloadConfig, DownloadMode, VerificationMode
from lazyset.load.saved import load_from_disk
from lazyset.plan.source import Cursor, Piece
from lazyset.progress import (
    are_progress_bars_disabled,
    disable_progress_bars,
    enable_progress_bars,
    is_progress_bar_enabled,
)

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
    "interleave_datasets",
    "is_caching_enabled",
    "is_progress_bar_enabled",
    "load_dataset",
    "load_dataset_builder",
    "load_from_disk",
    "register_format",
    "settings",
    "sql",
    "utils",
]

_package = sys.modules["lazyset"]


def look_up(name: str) -> object:
    if name in vars(_package):
        return vars(_package)[name]
    return aliases.tqdm if name == "tqdm" else absent_name(name)


vars(_package).update({name: globals()[name] for name in ["__all__", *__all__] if name not in vars(_package)})
aliases.install(_package)
