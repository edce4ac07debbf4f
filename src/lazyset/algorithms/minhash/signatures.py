"""MinHash signatures. Two texts agree in about the same fraction of their signatures as of their shingles."""

from functools import reduce
from typing import TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from lazyset.algorithms.minhash.hashing import GOLDEN, Hashes, mix, odd_numbers
from lazyset.algorithms.minhash.shingles import Runs, shingles

Signatures: TypeAlias = NDArray[np.uint16]

FINGERPRINT_WIDTH = 4

# Permuting 32 bits is much faster than 64, but among millions of shingles some are then alike. Narrowing them afresh
# every few permutations keeps such a pair from agreeing on more than those few.
_PERMUTATIONS_PER_NARROWING = 8


def minhashes(batch: pa.Array, *, ngram: int, num_perm: int, seed: int) -> Signatures:
    multipliers = odd_numbers(seed, num_perm)
    least = reduce(np.minimum, (_least(run, multipliers) for run in shingles(batch, ngram)))
    # Neither half of a minimum will do: the high bits are mostly zero, and the low ones ignore the rest of the shingle.
    return np.ascontiguousarray((least * np.uint32(GOLDEN >> 32) >> 16).astype(np.uint16).T)


def fingerprints(batch: pa.Array, *, ngram: int) -> Signatures:
    """Returns one hash of each text's set of shingles. MinHash cannot tell equal sets from nearly equal ones."""
    runs = list(shingles(batch, ngram))
    hashes = np.concatenate([run.hashes for run in runs])
    starts = runs[0].offsets[:-1]
    # With the row in the top bits, one sort brings each row's repeats together and leaves the rows in place.
    hashes >>= 16
    if len(batch) > 1:
        hashes |= np.repeat(np.arange(len(batch), dtype=np.uint64) << 48, np.diff(runs[0].offsets))
    del runs
    hashes.sort()
    repeats = hashes[1:] == hashes[:-1]
    hashes <<= 16
    terms: Hashes = mix(hashes)
    terms[1:][repeats] = 0
    return np.add.reduceat(terms, starts).view(np.uint16).reshape(-1, FINGERPRINT_WIDTH)


def _least(run: Runs, multipliers: Hashes) -> NDArray[np.uint32]:
    """Returns the least shingle for each permutation and row."""
    starts = run.offsets[:-1]
    least = np.empty((len(multipliers), len(starts)), np.uint32)
    permuted = np.empty(len(run.hashes), np.uint32)
    for index, multiplier in enumerate(multipliers.astype(np.uint32)):
        if index % _PERMUTATIONS_PER_NARROWING == 0:
            # Odd, since a zero would be the least under every multiplier.
            narrow = (run.hashes * multipliers[index] >> 32).astype(np.uint32) | np.uint32(1)
        np.minimum.reduceat(np.multiply(narrow, multiplier, out=permuted), starts, out=least[index])
    return least
