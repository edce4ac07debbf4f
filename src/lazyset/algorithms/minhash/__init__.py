"""Finding near-duplicate texts: shingles, then MinHash signatures, then groups of rows whose signatures agree."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa

from lazyset.algorithms.minhash.groups import first_rows
from lazyset.algorithms.minhash.shingles import batches
from lazyset.algorithms.minhash.signatures import FINGERPRINT_WIDTH, Signatures, fingerprints, minhashes
from lazyset.features.arrays import Integers
from lazyset.progress import progress
from lazyset.runtime.threads import mapped_ahead, thread_count


@dataclass(frozen=True)
class MinHash:
    """Two texts are similar if the Jaccard index of their word n-grams reaches `threshold`.

    The index is estimated, with a standard error of at most 0.5 / sqrt(num_perm), except that a threshold of 1 asks for
    equal sets. A group is whatever a chain of similar texts connects.
    """

    threshold: float
    ngram: int
    num_perm: int
    seed: int

    @property
    def width(self) -> int:
        return FINGERPRINT_WIDTH if self.threshold == 1 else self.num_perm

    def sign(self, texts: pa.ChunkedArray) -> Signatures:
        """Returns a signature for each of the texts, none of which is null."""
        sign = partial(minhashes, ngram=self.ngram, num_perm=self.num_perm, seed=self.seed)
        sign = partial(fingerprints, ngram=self.ngram) if self.threshold == 1 else sign
        signed = mapped_ahead(sign, batches(texts), thread_count())
        return np.concatenate([np.empty((0, self.width), np.uint16), *signed])

    def first_rows(
        self, columns: Iterable[pa.ChunkedArray], sign: Callable[[pa.ChunkedArray], Signatures] | None = None
    ) -> Integers:
        """Returns for each text the number of the first in its group. A null is a group by itself.

        The texts are read once, and leave 2 * num_perm bytes a row. `sign` may stand in for the method of that name.
        """
        # These grow in place, where joining arrays at the end would take twice the memory.
        signatures, is_present = bytearray(), bytearray()
        with progress("Comparing texts", None) as advance:
            for column in columns:
                is_present.extend(column.is_valid().to_numpy().tobytes())
                signatures.extend((sign or self.sign)(column.drop_null()).tobytes())
                advance(len(column))
        firsts, present = np.arange(len(is_present)), np.flatnonzero(np.frombuffer(is_present, np.bool_))
        table = np.frombuffer(signatures, np.uint16).reshape(-1, self.width)
        firsts[present] = present[first_rows(table, self.threshold)]
        return firsts
