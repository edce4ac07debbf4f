"""A FAISS index whose vectors are numbered as a dataset's rows are."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from lazyset.extras import require
from lazyset.features import List
from lazyset.features.arrays import list_parts, single_array
from lazyset.features.dtypes import is_number
from lazyset.features.types import storage_type
from lazyset.options import options_of, require_options
from lazyset.physical.operators.map import MapOperator
from lazyset.physical.reader import access, local_operator_of, single_pass, verify_sources
from lazyset.physical.results import materialize_functions
from lazyset.plan import nodes
from lazyset.plan.node import Node
from lazyset.progress import progress
from lazyset.runtime.forks import is_forked

Device = int | Sequence[int] | None


class SearchResults(NamedTuple):
    scores: np.ndarray
    indices: np.ndarray


class BatchedSearchResults(NamedTuple):
    total_scores: np.ndarray
    total_indices: np.ndarray


@dataclass
class FaissIndex:
    faiss_index: Any
    """FAISS's own object, for settings such as `nprobe`. None until the first vectors tell its width."""
    device: Device = None
    string_factory: str | None = None
    metric_type: int | None = None

    def __post_init__(self) -> None:
        faiss = _faiss()
        if self.faiss_index is not None and (self.string_factory is not None or self.device is not None):
            raise ValueError("A custom_index is used as it is. Leave out string_factory and device.")
        if self.faiss_index is not None and self.metric_type not in (None, self.faiss_index.metric_type):
            raise ValueError("The custom_index has another metric than metric_type. Leave metric_type out.")
        if self.device is not None and not (hasattr(faiss, "StandardGpuResources") and faiss.get_num_gpus()):
            raise ValueError(f"device={self.device!r} needs a GPU and a FAISS built for it. Leave it out for the CPU.")

    @classmethod
    def read(cls, file: Any, device: Device) -> "FaissIndex":
        faiss, index = _faiss(), cls(None, device)
        index.faiss_index = _on_device(faiss.read_index(faiss.PyCallbackIOReader(file.read)), device)
        return index

    def write(self, file: Any) -> None:
        faiss = _faiss()
        index = self.faiss_index if self.device is None else faiss.index_gpu_to_cpu(self.faiss_index)
        faiss.write_index(index, faiss.PyCallbackIOWriter(file.write))

    def fill(self, batches: Iterable[np.ndarray], sample: np.ndarray | None, total: int, verbose: bool) -> None:
        """Does what `add` does, for an index that must be empty."""
        if self.faiss_index is not None and self.faiss_index.ntotal:
            raise ValueError("The custom_index has vectors already, so its numbers would not be the rows'. Reset it.")
        self.add(batches, sample, total, verbose)

    def add(self, batches: Iterable[np.ndarray], sample: np.ndarray | None, total: int, verbose: bool) -> None:
        """Trains on the `sample`, if there is one, and adds the batches in order."""
        if sample is not None:
            self._index_for(sample, verbose).train(sample)
        with progress("Indexing", total) as advance:
            for vectors in batches:
                if not (index := self._index_for(vectors, verbose)).is_trained:
                    raise RuntimeError("This kind of index must be trained. Pass train_size, or -1 for all rows.")
                index.add(vectors)
                advance(len(vectors))
        if self.faiss_index is None:
            raise IndexError("There are no rows to tell the vectors' width. Add rows, or pass a custom_index.")

    def search(self, query: Any, k: int = 10, **kwargs: Any) -> SearchResults:
        vectors = np.atleast_2d(query)
        if vectors.ndim != 2 or len(vectors) != 1:
            raise ValueError(f"A query is one vector, not of shape {vectors.shape}. Use the batch method for more.")
        scores, rows = self.search_batch(vectors, k, **kwargs)
        return SearchResults(scores[0], rows[0])

    def search_batch(self, queries: Any, k: int = 10, **kwargs: Any) -> BatchedSearchResults:
        vectors, width = np.ascontiguousarray(queries, np.float32), self.faiss_index.d
        if vectors.ndim != 2 or vectors.shape[1] != width:
            raise ValueError(f"The queries must have the shape (n, {width}), not {vectors.shape}.")
        if k < 1:
            raise ValueError(f"k must be at least 1, not {k}.")
        if kwargs:
            require_options(kwargs, options_of(self.faiss_index.search, besides=["x", "k"]))
        if is_forked():
            _faiss().omp_set_num_threads(1)  # After a fork, OpenMP would wait for ever for its parent's threads.
        return BatchedSearchResults(*self.faiss_index.search(vectors, k, **kwargs))

    def _index_for(self, vectors: np.ndarray, verbose: bool) -> Any:
        faiss, width = _faiss(), vectors.shape[1]
        if self.faiss_index is None:
            metric = faiss.METRIC_L2 if self.metric_type is None else self.metric_type
            empty = faiss.index_factory(width, self.string_factory or "Flat", metric)
            self.faiss_index = _on_device(empty, self.device)
        if width != self.faiss_index.d:
            raise ValueError(f"The index holds vectors of {self.faiss_index.d} numbers, and these have {width}.")
        self.faiss_index.verbose = verbose
        return self.faiss_index


@dataclass(frozen=True)
class Attached:
    index: FaissIndex
    column: str | None
    """The column that holds the index's vectors, if the dataset has it."""


class ColumnVectors:
    """A column of lists, which is sliced as a matrix is and read only then."""

    def __init__(self, plan: Node, column: str, name: str | None = None) -> None:
        """`name` is what the user calls the column, if that is something else."""
        self._name = name or column
        feature = materialize_functions(plan).features[column]
        if not isinstance(feature, List) or not is_number(storage_type(feature.feature)):
            raise ValueError(f"Only a column of lists of numbers can be indexed, and {self._name!r} is {feature}.")
        verify_sources(plan)
        self._plan, self._column, self._width = plan, column, 0

    def __len__(self) -> int:
        return access.count(self._plan)

    def __getitem__(self, part: slice) -> np.ndarray:
        rows = range(len(self))[part]
        lengths, items = list_parts(single_array(single_pass.fetch(self._plan, [self._column], rows).column(0)))
        self._width = width = self._width or int(lengths[0])
        if (odd := np.flatnonzero((lengths != width) | (lengths == 0))).size:
            found = f"has {lengths[odd[0]]} numbers, not {width}" if lengths[odd[0]] else "is None or empty"
            raise ValueError(f"Row {rows[odd[0]]} of {self._name!r} {found}. Filter out such rows first.")
        if items.null_count:
            row = rows[items.is_null().index(pa.scalar(True)).as_py() // width]
            raise ValueError(f"Row {row} of {self._name!r} has None among its numbers. Filter out such rows first.")
        return items.to_numpy().reshape(len(rows), width)


def matrices(vectors: Any, size: int, stop: int) -> Iterator[np.ndarray]:
    """Yields the first `stop` vectors, `size` at a time, in the only form that FAISS takes."""
    for start in range(0, stop, size):
        matrix = np.ascontiguousarray(vectors[start : min(start + size, stop)], np.float32)
        if matrix.ndim != 2:
            raise ValueError(f"The vectors must form a matrix, but have {matrix.ndim} dimensions.")
        yield matrix


def inherited(indexes: Mapping[str, Attached], parent: Node, plan: Node) -> dict[str, Attached]:
    """Returns the indexes of `parent` that hold for a plan built on it.

    An index holds if no row has moved, and its vectors were not rewritten.
    """
    if plan is parent:
        return dict(indexes)
    if isinstance(plan, nodes.Zip):
        return {name: attached for part in plan.parts for name, attached in inherited(indexes, parent, part).items()}
    if not isinstance(plan, nodes.Project | nodes.Cast | nodes.WithColumns | nodes.PythonMap):
        return {}
    if isinstance(plan, nodes.PythonMap) and plan.call.batched:
        return {}  # It may reorder a batch, even if it keeps its length.
    if not (kept := inherited(indexes, parent, plan.child)):
        return {}
    names = {old: new for new, old in plan.names.items()} if isinstance(plan, nodes.Project) else None
    written = _written(plan)
    return {
        name: attached if names is None else replace(attached, column=names.get(attached.column or ""))
        for name, attached in kept.items()
        if attached.column not in written
    }


def _written(plan: Node) -> Mapping[str, object]:
    if isinstance(plan, nodes.PythonMap):
        operator = local_operator_of(plan)
        assert isinstance(operator, MapOperator)
        operator.finish()  # Any later row could be the one that changes a vector.
        return operator.store.features
    return plan.outputs if isinstance(plan, nodes.WithColumns) else {}


def _faiss() -> Any:
    return require("faiss", "faiss")


def _on_device(index: Any, device: Device) -> Any:
    faiss = _faiss()
    if device is None:
        return index
    if isinstance(device, int) and device < 0:
        return faiss.index_cpu_to_all_gpus(index)
    if isinstance(device, int):
        return faiss.index_cpu_to_gpu(faiss.StandardGpuResources(), device, index)
    return faiss.index_cpu_to_gpus_list(index, gpus=list(device))
