"""Grouping rows whose signatures agree, comparing only those that are equal in some band of the signature."""

import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from lazyset.algorithms.minhash.hashing import Hashes, mix, odd_numbers
from lazyset.algorithms.minhash.signatures import Signatures
from lazyset.features.arrays import Integers

# The least chance that two texts right at the threshold are compared.
_RECALL = 0.98
# A row is compared with this many after it in its bucket, so the work stays linear. A crowded bucket holds either
# duplicates, which a chain connects, or boilerplate, and then true duplicates meet in a band that has their own words.
_NEIGHBOURS = 16
_ROWS_AT_ONCE = 1 << 12


class Forest:
    """Union-find on whole arrays. The root of each tree is its first row."""

    def __init__(self, size: int) -> None:
        self._parents = np.arange(size, dtype=np.int64)

    def is_root(self) -> NDArray[np.bool_]:
        return self._parents == np.arange(len(self._parents))

    def roots(self, rows: Integers) -> Integers:
        found = self._parents[rows]
        while not np.array_equal(above := self._parents[found], found):
            self._parents[rows] = found = above
        return found

    def join(self, left: Integers, right: Integers) -> None:
        while len(left):
            left, right = self.roots(left), self.roots(right)
            apart = left != right
            left, right = np.minimum(left, right)[apart], np.maximum(left, right)[apart]
            # A root that several pairs claim goes to one of them; the others wait for the next round.
            np.minimum.at(self._parents, right, left)
            self.roots(right)  # Shortens the chains just made, by half at each step.


def first_rows(signatures: Signatures, threshold: float) -> Integers:
    """Returns for each row the first row of its group."""
    size, width = signatures.shape
    forest = Forest(size)
    # Copies go first, so that they do not crowd other rows out of a bucket.
    _join_similar(forest, signatures, np.arange(size, dtype=np.int64), slice(None), width)
    rows = np.flatnonzero(forest.is_root())
    for band in bands(threshold, width):
        _join_similar(forest, signatures, rows, band, values_needed(threshold, width))
    return forest.roots(np.arange(size))


def values_needed(threshold: float, width: int) -> int:
    """Returns in how many of their values the signatures of similar texts agree."""
    return math.ceil(threshold * width - 1e-9)


def bands(threshold: float, width: int) -> list[slice]:
    """Returns the parts of a signature in one of which similar texts must be equal, to be compared."""
    if values_needed(threshold, width) >= width:
        return []
    step = _band_width(threshold, width)
    return [slice(start, start + step) for start in range(0, width - step + 1, step)]


def band_keys(band: Signatures) -> Hashes:
    return mix(band @ odd_numbers(0, band.shape[1]))


def neighbours(keys: Hashes, rows: Integers) -> Iterator[tuple[Integers, Integers]]:
    """Yields batches of pairs of rows with equal keys. Both come in the order of the keys, and then of the rows."""
    followed = np.flatnonzero(keys[1:] == keys[:-1])
    for start in range(0, len(followed), _ROWS_AT_ONCE):
        places = followed[start : start + _ROWS_AT_ONCE]
        for distance in range(1, _NEIGHBOURS + 1):
            places = places[places + distance < len(keys)]
            places = places[keys[places + distance] == keys[places]]
            if not len(places):
                break
            yield rows[places], rows[places + distance]


def _band_width(threshold: float, width: int) -> int:
    """Returns the widest band that still finds enough, as it brings up the fewest pairs in vain."""
    enough = (step for step in range(1, width + 1) if 1 - (1 - threshold**step) ** (width // step) >= _RECALL)
    return max(enough, default=1)


def _join_similar(forest: Forest, signatures: Signatures, rows: Integers, band: slice, needed: int) -> None:
    for left, right in _candidates(signatures[:, band], rows):
        apart = forest.roots(left) != forest.roots(right)
        left, right = left[apart], right[apart]
        agreeing = (signatures.take(left, 0) == signatures.take(right, 0)).sum(1, dtype=np.int32)
        forest.join(left[agreeing >= needed], right[agreeing >= needed])


def _candidates(band: Signatures, rows: Integers) -> Iterator[tuple[Integers, Integers]]:
    """Returns batches of pairs of rows that are equal in the band."""
    # The row takes the low bits of its key: sorting values is much faster than `argsort`, and leaves no ties.
    bits = len(band).bit_length()
    keys = np.empty(len(rows), np.uint64)
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        some = rows[start : start + _ROWS_AT_ONCE]
        keys[start : start + _ROWS_AT_ONCE] = band_keys(band[some]) << bits | some.astype(np.uint64)
    keys.sort()
    ordered = (keys & np.uint64((1 << bits) - 1)).view(np.int64)
    keys >>= bits
    return neighbours(keys, ordered)
