"""Nearest neighbours, with FAISS.

An index knows rows by their numbers, so a derived dataset has it only if no row can have moved.
"""

import os
from typing import Any, NamedTuple, Self

import numpy as np

from lazyset.api.arguments import at_least
from lazyset.api.dataset.base import Indexed
from lazyset.api.destinations import opened
from lazyset.errors import MissingIndex, require_columns
from lazyset.io.fs.file_systems import file_system
from lazyset.physical.bounds import checked_rows
from lazyset.physical.reader import access
from lazyset.physical.vector_index import (
    Attached,
    BatchedSearchResults,
    ColumnVectors,
    Device,
    FaissIndex,
    SearchResults,
    matrices,
)


class NearestExamplesResults(NamedTuple):
    scores: np.ndarray
    examples: Any


class BatchedNearestExamplesResults(NamedTuple):
    total_scores: list[np.ndarray]
    total_examples: list[Any]


class Searching(Indexed):
    def add_faiss_index(
        self,
        column: str,
        index_name: str | None = None,
        device: Device = None,
        string_factory: str | None = None,
        metric_type: int | None = None,
        custom_index: Any = None,
        batch_size: int = 1000,
        train_size: int | None = None,
        faiss_verbose: bool = False,
        dtype: Any = np.float32,
    ) -> Self:
        """Indexes a column of vectors, in place, and returns this dataset.

        By default the search is exact, by L2 distance. The column is read now, `batch_size` rows at a time, and the
        index is held in memory. One that needs training gets the first `train_size` rows, or all for -1. `dtype` is
        ignored, since FAISS takes float32.

        >>> points = Dataset.from_dict({"at": [[0.0, 0.0], [1.0, 1.0]]}).add_faiss_index("at")
        >>> points.get_nearest_examples("at", [0.9, 0.8], k=1).examples
        {'at': [[1.0, 1.0]]}
        """
        require_columns([column], self._plan.columns)
        index = FaissIndex(custom_index, device, string_factory, metric_type)
        _fill(index, ColumnVectors(self._plan, column), batch_size, train_size, faiss_verbose)
        self._attach(column if index_name is None else index_name, index, column)
        return self

    def add_faiss_index_from_external_arrays(
        self,
        external_arrays: Any,
        index_name: str,
        device: Device = None,
        string_factory: str | None = None,
        metric_type: int | None = None,
        custom_index: Any = None,
        batch_size: int = 1000,
        train_size: int | None = None,
        faiss_verbose: bool = False,
        dtype: Any = np.float32,
    ) -> None:
        """Indexes a matrix that has a vector for each row, as `add_faiss_index` does a column."""
        self._require_length(len(external_arrays), "external_arrays")
        index = FaissIndex(custom_index, device, string_factory, metric_type)
        _fill(index, external_arrays, batch_size, train_size, faiss_verbose)
        self._attach(index_name, index, None)

    def save_faiss_index(
        self, index_name: str, file: str | os.PathLike[str], storage_options: dict[str, Any] | None = None
    ) -> None:
        """Writes an index to a path or a URL, in FAISS's own format."""
        index = self.get_index(index_name)
        with opened(file, storage_options) as sink:
            index.write(sink)

    def load_faiss_index(
        self,
        index_name: str,
        file: str | os.PathLike[str],
        device: Device = None,
        storage_options: dict[str, Any] | None = None,
    ) -> None:
        """Reads a saved index now, and attaches it.

        Only its length is checked, so the rows must be in their old order.
        """
        fs, path = file_system(os.fspath(file), storage_options)
        with fs.open(path, "rb") if fs else open(path, "rb") as source:
            index = FaissIndex.read(source, device)
        self._require_length(index.faiss_index.ntotal, f"the index at {os.fspath(file)!r}")
        self._attach(index_name, index, index_name if index_name in self._plan.columns else None)

    def list_indexes(self) -> list[str]:
        """Returns the names of the attached indexes. A step that may move rows leaves none."""
        return list(self._indexes)

    def is_index_initialized(self, index_name: str) -> bool:
        """Tells whether an index of this name is attached."""
        return index_name in self._indexes

    def get_index(self, index_name: str) -> FaissIndex:
        """Returns the index itself, which datasets derived from one another share."""
        if index_name not in self._indexes:
            raise MissingIndex(
                f"There is no index named {index_name!r}. The indexes are {self.list_indexes()}. "
                "Call add_faiss_index after the last step that selects or reorders rows, or rewrites the vectors."
            )
        return self._indexes[index_name].index

    def drop_index(self, index_name: str) -> None:
        """Detaches an index, in place. Other datasets that share it keep it."""
        if index_name not in self._indexes:
            raise KeyError(f"There is no index named {index_name!r}. The indexes are {self.list_indexes()}.")
        self._indexes = {name: attached for name, attached in self._indexes.items() if name != index_name}

    def search(self, index_name: str, query: Any, k: int = 10, **kwargs: Any) -> SearchResults:
        """Returns the scores and numbers of the `k` nearest rows, best first.

        The number is -1 where FAISS found no more.
        """
        return self.get_index(index_name).search(query, k, **kwargs)

    def search_batch(self, index_name: str, queries: Any, k: int = 10, **kwargs: Any) -> BatchedSearchResults:
        """Returns what `search` does, for each row of a matrix."""
        return self.get_index(index_name).search_batch(queries, k, **kwargs)

    def get_nearest_examples(self, index_name: str, query: Any, k: int = 10, **kwargs: Any) -> NearestExamplesResults:
        """Returns the scores of up to `k` nearest rows, best first, and the rows as a batch in the current format."""
        return self._found(*self.search(index_name, query, k, **kwargs))

    def get_nearest_examples_batch(
        self, index_name: str, queries: Any, k: int = 10, **kwargs: Any
    ) -> BatchedNearestExamplesResults:
        """Returns what `get_nearest_examples` does, for each row of a matrix."""
        found = list(map(self._found, *self.search_batch(index_name, queries, k, **kwargs)))
        return BatchedNearestExamplesResults(
            [nearest.scores for nearest in found], [nearest.examples for nearest in found]
        )

    def _found(self, scores: np.ndarray, rows: np.ndarray) -> NearestExamplesResults:
        shown = self._format.shown(self._plan.columns)
        table = access.fetch(self._plan, shown, checked_rows(self._plan, rows[rows >= 0]))
        return NearestExamplesResults(scores[rows >= 0], self._format.batch(table, self._present_features()))

    def _attach(self, name: str, index: FaissIndex, column: str | None) -> None:
        self._indexes = {**self._indexes, name: Attached(index, column)}

    def _require_length(self, count: int, holder: str) -> None:
        if count != len(self):
            raise ValueError(f"The dataset has {len(self)} rows, but {holder} has {count} vectors.")


def _fill(index: FaissIndex, vectors: Any, batch_size: int, train_size: int | None, verbose: bool) -> None:
    total, size = len(vectors), at_least(1, "batch_size", batch_size)
    trained = total if train_size and train_size < 0 else min(train_size or 0, total)
    sample = next(matrices(vectors, trained, trained)) if trained else None
    index.fill(matrices(vectors, size, total), sample, total, verbose)
