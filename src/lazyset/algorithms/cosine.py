"""De-duplicating vectors by their cosine similarity, through FAISS."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from lazyset.extras import require
from lazyset.features.arrays import Integers
from lazyset.runtime.forks import is_forked

BATCH_ROWS = 1024
MOST_EXACT_ROWS = 50_000
"""Beyond so many kept vectors, each is compared only with those in the clusters nearest to it."""

_CLUSTERS_SEARCHED, _TRAINING_ROWS_FOR_A_CLUSTER = 16, 40
_ROUNDING = 1e-6


def dissimilar_rows(matrices: Iterable[np.ndarray], count: int, threshold: float) -> Integers:
    """Returns the numbers of the vectors that are not similar to an earlier one that is kept. There are `count`."""
    faiss, least = require("faiss", "faiss"), threshold - _ROUNDING
    if is_forked():
        faiss.omp_set_num_threads(1)  # After a fork, OpenMP would wait for ever for its parent's threads.
    index, kept, first = None, [np.empty(0, np.int64)], 0
    for matrix in matrices:
        vectors = _unit_vectors(matrix, first)
        index = faiss.IndexFlatIP(vectors.shape[1]) if index is None else index
        if isinstance(index, faiss.IndexFlat) and index.ntotal > MOST_EXACT_ROWS:
            index = _clustered(faiss, index, count)
        rows = np.flatnonzero(index.search(vectors, 1)[0][:, 0] < least)
        rows = rows[_first_among_themselves(vectors[rows], least)]
        index.add(vectors[rows])
        kept.append(first + rows)
        first += len(vectors)
    return np.concatenate(kept)


def _unit_vectors(matrix: np.ndarray, first: int) -> np.ndarray:
    """Returns the vectors at length one. One of zeros has no direction, and stays similar to nothing."""
    lengths = np.linalg.norm(matrix.astype(np.float64), axis=1, keepdims=True)
    if (odd := np.flatnonzero(~np.isfinite(lengths))).size:
        raise ValueError(f"The vector in row {first + odd[0]} holds NaN or infinity. Filter out such rows first.")
    return (matrix / np.where(lengths == 0, 1, lengths)).astype(np.float32)


def _first_among_themselves(vectors: np.ndarray, least: float) -> np.ndarray:
    resembles_earlier, is_kept = np.tril(vectors @ vectors.T >= least, -1), np.ones(len(vectors), bool)
    for row in np.flatnonzero(resembles_earlier.any(1)):
        is_kept[row] = not (resembles_earlier[row] & is_kept).any()
    return is_kept


def _clustered(faiss: Any, flat: Any, count: int) -> Any:
    vectors = flat.reconstruct_n(0, flat.ntotal)
    clusters = max(1, min(2 * math.isqrt(count), len(vectors) // _TRAINING_ROWS_FOR_A_CLUSTER))
    index = faiss.index_factory(flat.d, f"IVF{clusters},Flat", faiss.METRIC_INNER_PRODUCT)
    index.nprobe = _CLUSTERS_SEARCHED
    index.train(vectors)
    index.add(vectors)
    return index
