"""Finding the texts that share a run of words with a benchmark, in time that grows with the words of both."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from lazyset.algorithms.minhash.hashing import Hashes
from lazyset.algorithms.minhash.shingles import Words, batches, ngrams, words_in
from lazyset.features import Features, List, Value
from lazyset.features.arrays import Integers, runs
from lazyset.plan.identity import identity_of
from lazyset.runtime.threads import mapped_ahead, thread_count

OVERLAP_FEATURES = Features(
    row=Value("int64"),
    matches=Value("int64"),
    share=Value("float64"),
    benchmark_rows=List(Value("int64")),
    example=Value("string"),
)

_SPARSENESS_BITS, _MOST_SIEVE_BITS = 5, 28


class Overlap(NamedTuple):
    row: int
    matches: int
    """How many of the row's runs of words the benchmark has."""
    share: float
    benchmark_rows: list[int]
    example: str


class _Grams(NamedTuple):
    """The runs of `n` words in some texts."""

    words: Words
    hashes: Hashes
    offsets: Integers
    is_short: np.ndarray
    """Whether each text has fewer words. Its one hash then stands for no run."""

    def rows_of(self, places: Integers) -> Integers:
        return np.searchsorted(self.offsets, places, "right") - 1


class Benchmark:
    """The hashes of a benchmark's runs of `n` words. Case and punctuation are ignored."""

    def __init__(self, columns: Iterable[pa.ChunkedArray], n: int) -> None:
        self._n, self.short_rows = n, 0
        hashes, rows = [np.empty(0, np.uint64)], [np.empty(0, np.int64)]
        for first, texts in _numbered(columns):
            grams = self._grams(texts)
            owners = grams.rows_of(np.arange(len(grams.hashes)))
            is_run = ~grams.is_short[owners]
            hashes.append(grams.hashes[is_run])
            rows.append(first + owners[is_run])
            self.short_rows += int(grams.is_short.sum()) - texts.null_count
        order = np.argsort(all_hashes := np.concatenate(hashes))
        self._hashes, self._rows = all_hashes[order], np.concatenate(rows)[order]
        # Nearly every run is not the benchmark's, and a look at a table tells so much sooner than a search.
        bits = min(len(order).bit_length() + _SPARSENESS_BITS, _MOST_SIEVE_BITS)
        self._sieve, self._shift = np.zeros(1 << bits, bool), np.uint64(64 - bits)
        self._sieve[self._hashes >> self._shift] = True

    @property
    def identity(self) -> str:
        return identity_of(self._n, self._hashes, self._rows)

    def overlaps(self, columns: Iterable[pa.ChunkedArray], first_row: int = 0) -> Iterator[Overlap]:
        """Yields an overlap for each text that has a run of the benchmark's, in order."""
        for found in mapped_ahead(lambda batch: self._overlaps(*batch), _numbered(columns, first_row), thread_count()):
            yield from found

    def _grams(self, texts: pa.Array) -> _Grams:
        words = words_in(texts.fill_null(""), without_marks=True)
        return _Grams(words, *ngrams(words.hashed(), self._n), np.diff(words.offsets) < self._n)

    def _overlaps(self, first: int, texts: pa.Array) -> list[Overlap]:
        grams = self._grams(texts)
        places = np.flatnonzero(self._sieve.take((grams.hashes >> self._shift).view(np.int64)))
        starts, stops = (np.searchsorted(self._hashes, grams.hashes[places], side) for side in ("left", "right"))
        is_match = (starts < stops) & ~grams.is_short[grams.rows_of(places)]
        places, starts, stops, overlaps = places[is_match], starts[is_match], stops[is_match], []
        rows, firsts, counts = np.unique(grams.rows_of(places), return_index=True, return_counts=True)
        for row, at, count in zip(rows.tolist(), firsts.tolist(), counts.tolist(), strict=True):
            distinct = at + np.unique(starts[at : at + count], return_index=True)[1]
            theirs = np.unique(self._rows[runs(starts[distinct], stops[distinct] - starts[distinct])])
            example = grams.words.text(grams.words.offsets[row] + places[at] - grams.offsets[row], self._n)
            share = count / int(grams.offsets[row + 1] - grams.offsets[row])
            overlaps.append(Overlap(first + row, count, share, theirs.tolist(), example))
        return overlaps


def columns_of_overlaps(overlaps: Iterable[Overlap]) -> dict[str, list[Any]]:
    found = list(overlaps)
    return {name: [getattr(overlap, name) for overlap in found] for name in OVERLAP_FEATURES}


def _numbered(columns: Iterable[pa.ChunkedArray], first: int = 0) -> Iterator[tuple[int, pa.Array]]:
    for batch in (batch for column in columns for batch in batches(column)):
        yield first, batch
        first += len(batch)
