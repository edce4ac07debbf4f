"""The row numbers of splits and interleavings. For a given seed they are those of `datasets`."""

from collections.abc import Sequence
from typing import Literal, TypeAlias

import numpy as np

from lazyset.features.arrays import Integers, offsets_of

Stopping: TypeAlias = Literal["first_exhausted", "all_exhausted", "all_exhausted_without_replacement"]

_FIRST_DRAWS = 1 << 12
_MOST_DRAWS = 1 << 22


def stratified_split(labels: Integers, train: int, test: int, random: np.random.Generator) -> tuple[Integers, Integers]:
    """Returns rows for each side, in which every class has about the share that it has in `labels`."""
    _, classes, counts = np.unique(labels, return_inverse=True, return_counts=True)
    if counts.min() < 2:
        raise ValueError("A class has only one row, so it cannot be on both sides. Remove it, or do not stratify.")
    if min(train, test) < len(counts):
        raise ValueError(f"Each side needs a row of all {len(counts)} classes, but they get {train} and {test} rows.")
    for_train = _apportion(counts, train, random)
    for_test = _apportion(counts - for_train, test, random)
    members = np.split(np.argsort(classes, kind="stable"), np.cumsum(counts)[:-1])
    shuffled = [rows[random.permutation(len(rows))] for rows in members]
    sides = [(rows[:a], rows[a : a + b]) for rows, a, b in zip(shuffled, for_train, for_test, strict=True)]
    first, second = (random.permutation(np.concatenate(side)) for side in zip(*sides, strict=True))
    return first, second


def _apportion(counts: Integers, total: int, random: np.random.Generator) -> Integers:
    """Returns `total` divided in proportion to `counts`, by largest remainder, with ties drawn at random."""
    exact = total * counts / counts.sum()
    shares = np.floor(exact).astype(np.int64)
    remainders = exact - shares
    for remainder in np.unique(remainders)[::-1]:
        if not (lacking := total - shares.sum()):
            break
        tied = np.flatnonzero(remainders == remainder)
        shares[random.choice(tied, min(len(tied), lacking), replace=False)] += 1
    return shares


def interleaving(
    lengths: Sequence[int], weights: Sequence[float] | None, seed: int | None, stopping: Stopping
) -> Integers:
    """Returns the interleaved order, as row numbers within the concatenation of sources of these lengths."""
    sizes, starts = np.array(lengths, np.int64), offsets_of(lengths)[:-1]
    drawable = np.ones(len(sizes), bool) if weights is None else np.array(weights) > 0
    if not sizes[drawable].any() or (stopping == "first_exhausted" and not sizes[drawable].all()):
        return np.empty(0, np.int64)
    if weights is None:
        rounds = np.arange(sizes.min() if stopping == "first_exhausted" else sizes.max())[:, None]
        once_only = stopping == "all_exhausted_without_replacement"
        present = rounds < sizes if once_only else np.tile(sizes > 0, (len(rounds), 1))
        return (starts + rounds % np.maximum(sizes, 1))[present]
    random, used, parts, batch_size = np.random.default_rng(seed), np.zeros_like(sizes), [], _FIRST_DRAWS
    while True:
        drawn = random.choice(len(sizes), batch_size, p=weights)
        turn = used[drawn] + _earlier_occurrences(drawn, len(sizes))
        last_rows = np.flatnonzero(turn == sizes[drawn] - 1)
        needed = 1 if stopping == "first_exhausted" else np.count_nonzero(drawable & (used < sizes))
        taken = turn < sizes[drawn] if stopping == "all_exhausted_without_replacement" else sizes[drawn] > 0
        if done := len(last_rows) >= needed:
            taken[last_rows[needed - 1] + 1 :] = False
        parts.append((starts[drawn] + turn % np.maximum(sizes[drawn], 1))[taken])
        if done:
            return np.concatenate(parts)
        used, batch_size = used + np.bincount(drawn, minlength=len(sizes)), min(batch_size * 2, _MOST_DRAWS)


def _earlier_occurrences(drawn: Integers, count: int) -> Integers:
    order, occurrences = np.argsort(drawn, kind="stable"), np.empty_like(drawn)
    occurrences[order] = np.arange(len(drawn)) - offsets_of(np.bincount(drawn, minlength=count))[drawn[order]]
    return occurrences
