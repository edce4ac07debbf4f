"""Arithmetic on 64-bit hashes, which wraps around alike on every platform."""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Hashes: TypeAlias = NDArray[np.uint64]

GOLDEN = 0x9E3779B97F4A7C15


def mix(values: Hashes) -> Hashes:
    """Returns SplitMix64 of each value. It is one to one, and each bit of a result depends on every bit given."""
    mixed = values + np.uint64(GOLDEN)
    mixed ^= mixed >> 30
    mixed *= 0xBF58476D1CE4E5B9
    mixed ^= mixed >> 27
    mixed *= 0x94D049BB133111EB
    mixed ^= mixed >> 31
    return mixed


def odd_numbers(seed: int, count: int) -> Hashes:
    """Returns random odd multipliers. NumPy's generators do not promise the same numbers in every version."""
    counters = np.arange(count, dtype=np.uint64)
    counters += mix(np.array([int(seed) % 2**64], np.uint64))
    return mix(counters) | np.uint64(1)


def row_hashes(rows: NDArray[np.int64], seed: int) -> Hashes:
    """Returns a hash of each row number. No two are equal, and each seed gives them another order."""
    first, second = odd_numbers(seed, 2)
    return mix(mix(rows.astype(np.uint64) ^ first) + second)
