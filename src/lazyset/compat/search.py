"""`search.FaissIndex`: an index that belongs to no dataset."""

import os
from typing import Any, Self

from lazyset.io.fs.file_systems import file_system
from lazyset.physical import vector_index
from lazyset.physical.vector_index import ColumnVectors, Device, matrices
from lazyset.store.atomic import atomic_file


class FaissIndex(vector_index.FaissIndex):
    """Vectors, numbered in the order in which they were added. It needs `lazyset[faiss]`."""

    def __init__(
        self,
        device: Device = None,
        string_factory: str | None = None,
        metric_type: int | None = None,
        custom_index: Any = None,
    ) -> None:
        super().__init__(custom_index, device, string_factory, metric_type)

    def add_vectors(
        self,
        vectors: Any,
        column: str | None = None,
        batch_size: int = 1000,
        train_size: int | None = None,
        faiss_verbose: bool | None = None,
    ) -> None:
        """Adds a matrix, or a dataset's `column`, after training on the first `train_size` vectors (-1 for all)."""
        vectors = vectors if column is None else ColumnVectors(vectors._plan, column)
        count = len(vectors) if train_size == -1 else min(train_size or 0, len(vectors))
        sample = next(matrices(vectors, count, count)) if count else None
        self.add(matrices(vectors, batch_size, len(vectors)), sample, len(vectors), bool(faiss_verbose))

    def save(self, file: str | os.PathLike[str], storage_options: dict[str, Any] | None = None) -> None:
        """Writes the index in FAISS's own format, to a path or a URL."""
        fs, path = file_system(os.fspath(file), storage_options)
        with atomic_file(path, fs) as sink:
            self.write(sink)

    @classmethod
    def load(
        cls, file: str | os.PathLike[str], device: Device = None, storage_options: dict[str, Any] | None = None
    ) -> Self:
        """Returns the index that `save` wrote."""
        fs, path = file_system(os.fspath(file), storage_options)
        with fs.open(path, "rb") if fs else open(path, "rb") as source:
            index = cls(device)
            index.faiss_index = vector_index.FaissIndex.read(source, device).faiss_index
        return index
