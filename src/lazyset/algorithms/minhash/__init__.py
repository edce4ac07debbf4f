"""Finding near-duplicate texts: shingles, then MinHash signatures, then groups of rows whose signatures agree."""

from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from functools import partial

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from lazyset.algorithms.minhash.groups import first_rows
from lazyset.algorithms.minhash.shingles import batches
from lazyset.algorithms.minhash.signatures import FINGERPRINT_WIDTH, Signatures, fingerprints, minhashes
from lazyset.features.arrays import Integers
from lazyset.progress import progress
from lazyset.runtime.threads import submit, thread_count


def first_of_each_group(
    texts: Callable[[], Iterable[pa.ChunkedArray]], *, threshold: float, ngram: int, num_perm: int, seed: int
) -> Integers:
    """Returns the ascending numbers of the rows to keep: each null, and the first of each group of similar texts.

    Two texts are similar if the Jaccard index of their word n-grams reaches `threshold`, and a group is whatever a
    chain of similar texts connects. The index is estimated, with a standard error of at most 0.5 / sqrt(num_perm),
    except that a threshold of 1 asks for equal sets. The texts are read once, and leave 2 * num_perm bytes a row.
    """
    if threshold == 1:
        signatures, present = _sign(texts(), partial(fingerprints, ngram=ngram), FINGERPRINT_WIDTH)
    else:
        signatures, present = _sign(texts(), partial(minhashes, ngram=ngram, num_perm=num_perm, seed=seed), num_perm)
    keep = ~present
    keep[present] = first_rows(signatures, threshold)
    return np.flatnonzero(keep).astype(np.int64, copy=False)


def _sign(
    columns: Iterable[pa.ChunkedArray], sign: Callable[[pa.Array], Signatures], width: int
) -> tuple[Signatures, NDArray[np.bool_]]:
    """Returns the signatures of the rows that are not null, and which rows those are."""
    # These grow in place, where joining arrays at the end would take twice the memory.
    signatures, present = bytearray(), bytearray()
    tasks: deque[Future[Signatures]] = deque()
    with progress("Comparing texts", None) as advance:
        for column in columns:
            for batch in batches(column):
                present.extend(batch.is_valid().to_numpy(zero_copy_only=False).tobytes())
                if batch.null_count < len(batch):
                    tasks.append(submit(sign, batch.drop_null()))
                if len(tasks) > 2 * thread_count():
                    signatures.extend(tasks.popleft().result().tobytes())
                advance(len(batch))
        for task in tasks:
            signatures.extend(task.result().tobytes())
    return np.frombuffer(signatures, np.uint16).reshape(-1, width), np.frombuffer(present, np.bool_)
