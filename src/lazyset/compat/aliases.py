"""The submodules that programs written for `datasets` import from. They only give lazyset's names a second home."""

import sys
import warnings
from collections.abc import Iterable
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import LazyLoader, find_spec, module_from_spec
from pathlib import Path
from types import ModuleType
from typing import Any

from lazyset import config, errors
from lazyset.compat.absent import absent_name
from lazyset.compat.search import FaissIndex
from lazyset.config import cache_root, settings
from lazyset.plan.identity import identity_of, identity_or_unique
from lazyset.udf.rows import Row
from lazyset.utils import logging

_BARS = "are_progress_bars_disabled disable_progress_bar disable_progress_bars "
_BARS += "enable_progress_bar enable_progress_bars is_progress_bar_enabled"
_FEATURES = "Array2D Array3D Array4D Array5D Audio ClassLabel Features Image Json LargeList List Pdf Sequence "
_FEATURES += "Translation TranslationVariableLanguages Value Video"
_PUBLIC_NAMES = {
    "arrow_dataset": "Column Dataset DatasetInfo Features NamedSplit Split",
    "arrow_reader": "ReadInstruction",
    "builder": "ArrowBasedBuilder BuilderConfig DatasetBuilder GeneratorBasedBuilder",
    "dataset_dict": "Dataset DatasetDict IterableDataset IterableDatasetDict",
    "download": "DownloadConfig DownloadManager DownloadMode",
    "download.download_config": "DownloadConfig",
    "download.download_manager": "DownloadConfig DownloadManager DownloadMode",
    "features.audio": "Audio",
    "features.features": _FEATURES,
    "features.image": "Image",
    "features.pdf": "Pdf",
    "features.video": "Video",
    "fingerprint": "disable_caching enable_caching is_caching_enabled",
    "info": "DatasetInfo",
    "inspect": "get_dataset_config_info get_dataset_config_names get_dataset_default_config_name get_dataset_infos "
    "get_dataset_split_names",
    "iterable_dataset": "IterableColumn IterableDataset",
    "splits": "NamedSplit Split SplitDict SplitInfo",
    "utils": f"{_BARS} VerificationMode Version",
    "utils.file_utils": "DownloadConfig",
    "utils.info_utils": "VerificationMode",
    "utils.logging": "disable_progress_bar enable_progress_bar is_progress_bar_enabled",
    "utils.version": "Version",
}
_IGNORED_SETTINGS = ("DOWNLOADED_DATASETS_PATH", "EXTRACTED_DATASETS_PATH", "IN_MEMORY_MAX_SIZE")


class Hasher:
    """Digests of any values. A function's covers its code and what it captures."""

    def __init__(self) -> None:
        self._digests: list[str] = []

    @staticmethod
    def hash(value: Any) -> str:
        """Returns the digest of one value."""
        return identity_or_unique(value)[:16]

    @staticmethod
    def hash_bytes(value: bytes | Iterable[bytes]) -> str:
        """Returns the digest of bytes, or of several joined."""
        return identity_of(value if isinstance(value, bytes) else b"".join(value))[:16]

    def update(self, value: Any) -> None:
        """Adds a value to those that `hexdigest` covers."""
        self._digests.append(self.hash(value))

    def hexdigest(self) -> str:
        """Returns the digest of the values added so far, in their order."""
        return identity_of(self._digests)[:16]


def tqdm(*args: Any, **kwargs: Any) -> Any:
    """Returns a progress bar that `disable_progress_bars` turns off."""
    return import_module("tqdm.auto").tqdm(*args, **kwargs | ({} if settings.progress_bars else {"disable": True}))


def _setting(name: str) -> property:
    return property(lambda _: getattr(settings, name), lambda _, value: setattr(settings, name, value))


def _installed(package: str) -> property:
    return property(lambda _: find_spec(package) is not None)


def _hub() -> ModuleType:
    return import_module("huggingface_hub.constants")


def _offer_hub_constants() -> None:
    """Makes `huggingface_hub.constants` an attribute of its package, as importing `datasets` does.

    It is loaded on first use, so it still sees the environment variables that a program sets after its imports.
    """
    if (name := "huggingface_hub.constants") not in sys.modules and (spec := find_spec(name)) and spec.loader:
        spec.loader = LazyLoader(spec.loader)
        sys.modules[name] = vars(sys.modules["huggingface_hub"])["constants"] = module = module_from_spec(spec)
        spec.loader.exec_module(module)


class _Config(ModuleType):
    """`lazyset.config`, with the constants of `datasets` that mean something here. No assignment is lost in silence."""

    HF_DATASETS_CACHE = property(lambda _: cache_root(), lambda _, path: setattr(settings, "cache", Path(path)))
    HF_HUB_OFFLINE = HF_DATASETS_OFFLINE = property(
        lambda _: _hub().HF_HUB_OFFLINE, lambda _, value: setattr(_hub(), "HF_HUB_OFFLINE", bool(value))
    )
    HF_ENDPOINT = property(lambda _: _hub().ENDPOINT)
    MAX_NUM_RUNNING_ASYNC_MAP_FUNCTIONS_IN_PARALLEL = _setting("concurrency")
    STREAMING_READ_MAX_RETRIES = STREAMING_OPEN_MAX_RETRIES = _setting("retries")
    STREAMING_READ_RETRY_INTERVAL = STREAMING_OPEN_RETRY_INTERVAL = _setting("retry_wait")
    DATASET_INFO_FILENAME = "dataset_info.json"
    DATASET_STATE_JSON_FILENAME = "state.json"
    DATASETDICT_JSON_FILENAME = "dataset_dict.json"
    JAX_AVAILABLE = _installed("jax")
    PIL_AVAILABLE = _installed("PIL")
    POLARS_AVAILABLE = _installed("polars")
    TORCH_AVAILABLE = _installed("torch")

    def __setattr__(self, name: str, value: Any) -> None:
        acts = getattr(getattr(_Config, name, None), "fset", None) or name in vars(self)
        if name.isupper() and not acts and name not in _IGNORED_SETTINGS:
            warnings.warn(f"Setting config.{name} changes nothing in lazyset. See lazyset.settings.", stacklevel=2)
            if hasattr(_Config, name):
                return
        super().__setattr__(name, value)

    def __reduce__(self) -> tuple[Any, ...]:
        return import_module, (self.__name__,)


class _RenamedPackageFinder:
    """After `sys.modules["datasets"] = lazyset`, it makes `datasets.x` the module `lazyset.x` and not a second copy."""

    def __init__(self, package: ModuleType) -> None:
        self._package = package

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        root = name.partition(".")[0]
        is_renamed = root != self._package.__name__ and sys.modules.get(root) is self._package
        if not (is_renamed and path):
            return None
        ours = f"{self._package.__name__}.{name.partition('.')[2]}"
        return ModuleSpec(name, self) if ours in sys.modules or find_spec(ours) else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, stand_in: ModuleType) -> None:
        name = stand_in.__name__
        sys.modules[name] = import_module(f"{self._package.__name__}.{name.partition('.')[2]}")


def other_name(name: str) -> object:
    """Returns what stands in for a name of `datasets` that is not one of lazyset's."""
    return tqdm if name == "tqdm" else absent_name(name)


def add_to(package: ModuleType) -> None:
    """Makes the submodules, and gives `lazyset.config` its constants."""
    sys.meta_path.insert(0, _RenamedPackageFinder(package))
    for path, names in _PUBLIC_NAMES.items():
        vars(_module(package, path)).update({name: getattr(package, name) for name in names.split()})
    vars(_module(package, "fingerprint")).update(Hasher=Hasher)
    vars(_module(package, "search")).update(FaissIndex=FaissIndex, MissingIndex=errors.MissingIndex)
    classes = {name: value for name, value in vars(errors).items() if isinstance(value, type)}
    vars(_module(package, "exceptions")).update(
        classes,
        DatasetsError=errors.LazysetError,
        DatasetBuildError=errors.DatasetGenerationError,
        DatasetGenerationCastError=errors.SchemaError,
        FileNotFoundDatasetsError=FileNotFoundError,
    )
    vars(_module(package, "builder")).update(DatasetGenerationError=errors.DatasetGenerationError)
    vars(_module(package, "data_files")).update(EmptyDatasetError=errors.DataFilesNotFoundError)
    # What a mapped function is given, which programs import for their annotations.
    vars(_module(package, "formatting.formatting")).update(dict.fromkeys(["LazyBatch", "LazyDict", "LazyRow"], Row))
    for path in ("utils", "utils.logging"):
        vars(_module(package, path)).update(tqdm=tqdm)
    config.__class__ = _Config
    _offer_hub_constants()
    sys.modules[f"{package.__name__}.logging"] = vars(package)["logging"] = logging


def _module(package: ModuleType, path: str) -> ModuleType:
    name = f"{package.__name__}.{path}"
    if name not in sys.modules:
        parent, _, last = name.rpartition(".")
        sys.modules[name] = vars(sys.modules[parent])[last] = module_from_spec(ModuleSpec(name, None))
    return sys.modules[name]
