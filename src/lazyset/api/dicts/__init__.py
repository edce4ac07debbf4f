"""`DatasetDict` and `IterableDatasetDict`: splits by name, put together from a class for each topic."""

from typing import Any, Self

from lazyset.api.dicts.formats import Formats
from lazyset.api.dicts.importing import Importing
from lazyset.api.dicts.saving import Saving
from lazyset.api.dicts.streaming import Streaming
from lazyset.api.dicts.transforming import Transforming
from lazyset.api.disguise import AsSplits
from lazyset.api.display import SplitsDisplay
from lazyset.api.pushing import PushingSplits


class DatasetDict(SplitsDisplay, AsSplits, Importing, Transforming, Formats, Saving, PushingSplits):
    """A `Dataset` for each split."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        """There is nothing to close."""

    @property
    def num_rows(self) -> dict[str, int]:
        return {name: dataset.num_rows for name, dataset in self._checked()}

    @property
    def shape(self) -> dict[str, tuple[int, int]]:
        return {name: dataset.shape for name, dataset in self._checked()}

    @property
    def data(self) -> dict[str, Any]:
        return {name: dataset.data for name, dataset in self._checked()}

    @property
    def cache_files(self) -> dict[str, Any]:
        return {name: dataset.cache_files for name, dataset in self._checked()}

    def cleanup_cache_files(self) -> dict[str, int]:
        return {name: dataset.cleanup_cache_files() for name, dataset in self.items()}


class IterableDatasetDict(SplitsDisplay, AsSplits, Streaming, PushingSplits):
    """An `IterableDataset` for each split."""
