"""The submodules that programs written for `datasets` import from. They only give lazyset's names a second home."""

import sys
from types import ModuleType
from typing import Any

from lazyset import errors
from lazyset.execution import vector_index
from lazyset.execution.functions.snapshot import Snapshot
from lazyset.plan.fingerprint import digest
from lazyset.utils import logging

_BARS = "are_progress_bars_disabled disable_progress_bar disable_progress_bars "
_BARS += "enable_progress_bar enable_progress_bars is_progress_bar_enabled"
_FEATURES = "Array2D Array3D Array4D Array5D ClassLabel Features Json LargeList List Sequence Value"
_PUBLIC_NAMES = {
    "arrow_dataset": "Column Dataset",
    "dataset_dict": "DatasetDict IterableDatasetDict",
    "download": "DownloadConfig DownloadMode",
    "features.features": _FEATURES,
    "fingerprint": "disable_caching enable_caching is_caching_enabled",
    "info": "DatasetInfo",
    "iterable_dataset": "IterableColumn IterableDataset",
    "load": "load_from_disk",
    "splits": "NamedSplit ReadInstruction Split SplitDict SplitInfo",
    "utils": f"{_BARS} VerificationMode Version",
    "utils.logging": _BARS,
}


class Hasher:
    """Digests of any values. A function's covers its code and what it captures."""

    def __init__(self) -> None:
        self._digests: list[str] = []

    @staticmethod
    def hash(value: Any) -> str:
        return Snapshot(value).digest

    def update(self, value: Any) -> None:
        self._digests.append(self.hash(value))

    def hexdigest(self) -> str:
        return digest(self._digests)


def install(package: ModuleType) -> None:
    for path, names in _PUBLIC_NAMES.items():
        vars(_module(package, path)).update({name: getattr(package, name) for name in names.split()})
    vars(_module(package, "fingerprint")).update(Hasher=Hasher)
    vars(_module(package, "search")).update(FaissIndex=vector_index.FaissIndex, MissingIndex=vector_index.MissingIndex)
    classes = {name: value for name, value in vars(errors).items() if isinstance(value, type)}
    vars(_module(package, "exceptions")).update(
        classes,
        DatasetsError=errors.LazysetError,
        DatasetBuildError=errors.DatasetGenerationError,
        DatasetGenerationCastError=errors.SchemaError,
        FileNotFoundDatasetsError=FileNotFoundError,
    )
    sys.modules[f"{package.__name__}.logging"] = vars(package)["logging"] = logging


def _module(package: ModuleType, path: str) -> ModuleType:
    name = f"{package.__name__}.{path}"
    if name not in sys.modules:
        parent, _, last = name.rpartition(".")
        sys.modules[name] = vars(sys.modules[parent])[last] = ModuleType(name, __doc__)
    return sys.modules[name]
