"""`DatasetDict` and `IterableDatasetDict`: splits by name, put together from a class for each topic."""

from typing import Any, Self

from lazyset.api.dicts.formats import Formats
from lazyset.api.dicts.importing import Importing
from lazyset.api.dicts.saving import Saving
from lazyset.api.dicts.streaming import Streaming
from lazyset.api.dicts.transforming import Transforming
from lazyset.api.display import SplitsDisplay
from lazyset.api.exploring import SplitsExploring
from lazyset.api.pushing import PushingSplits
from lazyset.classes import public_class
from lazyset.compat.disguise import AsSplits


@public_class
class DatasetDict(SplitsDisplay, AsSplits, Importing, Transforming, Formats, Saving, SplitsExploring, PushingSplits):
    """A `Dataset` for each split. A method applies the dataset's to each split in turn, at the same cost.

    >>> splits = DatasetDict(train=ds.take(2), test=ds.skip(2))
    >>> splits.filter("text = 'a fox'").num_rows
    {'train': 1, 'test': 1}
    """

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        """There is nothing to close."""

    @property
    def num_rows(self) -> dict[str, int]:
        """The number of rows in each split. Counting finishes deferred filters."""
        return {name: dataset.num_rows for name, dataset in self._checked()}

    @property
    def shape(self) -> dict[str, tuple[int, int]]:
        """The numbers of rows and of columns in each split. Counting finishes deferred filters."""
        return {name: dataset.shape for name, dataset in self._checked()}

    @property
    def data(self) -> dict[str, Any]:
        """`Dataset.data` of each split. No table is built yet."""
        return {name: dataset.data for name, dataset in self._checked()}

    @property
    def cache_files(self) -> dict[str, Any]:
        """`Dataset.cache_files` of each split."""
        return {name: dataset.cache_files for name, dataset in self._checked()}

    def cleanup_cache_files(self) -> dict[str, int]:
        """Returns each split's count from `Dataset.cleanup_cache_files`.

        That cleans the whole cache, so the first split's count has all the results that were removed.
        """
        return {name: dataset.cleanup_cache_files() for name, dataset in self.items()}


@public_class
class IterableDatasetDict(SplitsDisplay, AsSplits, Streaming, PushingSplits):
    """An `IterableDataset` for each split. A method applies the stream's to each split in turn, at the same cost."""
