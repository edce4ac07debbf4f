"""The classes of `datasets`, which is imported only when one of its objects is asked for."""

import sys
from importlib import import_module
from typing import Any

HOMES = {
    "Dataset": "datasets.arrow_dataset",
    "IterableDataset": "datasets.iterable_dataset",
    "DatasetDict": "datasets.dataset_dict",
    "IterableDatasetDict": "datasets.dataset_dict",
    "Column": "datasets.arrow_dataset",
    "DatasetInfo": "datasets.info",
    "SplitInfo": "datasets.splits",
}
_HOME_OF_FEATURES = "datasets.features"


def hf() -> Any:
    try:
        return import_module("datasets")
    except ModuleNotFoundError as error:
        if error.name != "datasets":
            raise
        raise ImportError("This needs Hugging Face datasets. Install it with: pip install datasets") from None


def their_class(name: str) -> type | None:
    """Returns the class, or None until `datasets` is imported. A project's package of that name does not count."""
    return getattr(sys.modules.get(HOMES.get(name, _HOME_OF_FEATURES)), "__dict__", {}).get(name)


def require_theirs(source: object, name: str) -> None:
    if not issubclass(type(source), their_class(name) or ()):
        raise TypeError(
            f"{name}.from_hf takes a datasets.{name}, not a {type(source).__name__}. lazyset.from_hf takes any kind."
        )
