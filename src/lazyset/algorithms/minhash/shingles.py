"""Hashing the word n-grams of texts, straight from their UTF-8 bytes."""

import re
import unicodedata
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from lazyset.algorithms.minhash.hashing import GOLDEN, Hashes, mix
from lazyset.features.arrays import Integers, offsets_of, single_array
from lazyset.features.text_arrays import bounds_of, content, from_bounds

# A batch's shingles are passed over once per permutation, so they should fit the processor's cache.
_BATCH_BYTES = 1 << 19
_BATCH_ROWS = 1 << 14

_SPACE, _WORD = 1, 2
_IS_ASCII_MARK = np.array([byte < 0x80 and not chr(byte).isalnum() for byte in range(256)])
_WIDE_SPACES = [0x85, 0xA0, 0x1680, *range(0x2000, 0x200B), 0x2028, 0x2029, 0x202F, 0x205F, 0x3000]
_UNSPACED_SCRIPTS = [
    (0x0E00, 0x109F),  # Thai, Lao, Tibetan, Myanmar
    (0x1780, 0x17FF),  # Khmer
    (0x1950, 0x1AAF),  # Tai scripts, Buginese
    (0x2E80, 0x2FDF),  # Han radicals
    (0x3001, 0x312F),  # CJK punctuation, kana, Bopomofo
    (0x31A0, 0x31FF),  # More Bopomofo and kana
    (0x3400, 0xA4CF),  # Han, Yi
    (0xF900, 0xFAFF),  # Han compatibility forms
    (0xFF61, 0xFF9F),  # Half-width kana
    (0x20000, 0x3FFFF),  # Rare Han
]
# Common characters that no word runs into: ASCII spaces, Thai to Tibetan, Khmer, kana and most of Han.
_WORD_BREAK = re.compile(rb"[\t-\r ]|\xe0[\xb8-\xbf]|\xe1[\x9e\x9f]|\xe3[\x80-\x83]|[\xe5-\xe9]")
_LOW_BYTES = np.array([(1 << 8 * count) - 1 for count in range(9)], np.uint64)


class Runs(NamedTuple):
    """Hashes of words or shingles, and the offsets at which those of each row begin and end."""

    hashes: Hashes
    offsets: Integers


class Words(NamedTuple):
    """Where the words of some texts lie among their bytes, in lower case, and at which word each text begins."""

    data: NDArray[np.uint8]
    starts: Integers
    lengths: Integers
    offsets: Integers

    def hashed(self) -> Runs:
        return Runs(_hash_spans(self.data, self.starts, self.lengths), self.offsets)

    def text(self, first: int, count: int) -> str:
        """Returns so many words, with spaces between them."""
        spans = zip(self.starts[first : first + count], self.lengths[first : first + count], strict=True)
        return b" ".join(self.data[start : start + length].tobytes() for start, length in spans).decode()


def batches(column: pa.ChunkedArray) -> Iterator[pa.Array]:
    """Yields the column in batches of about `_BATCH_BYTES`. A longer text is a batch by itself."""
    for first in range(0, len(column), _BATCH_ROWS):
        rows = column.slice(first, _BATCH_ROWS)
        offsets = offsets_of(pc.binary_length(rows).fill_null(0).to_numpy())
        start = 0
        while start < len(rows):
            stop = max(start + 1, int(np.searchsorted(offsets, offsets[start] + _BATCH_BYTES, "right")) - 1)
            chunks = [chunk for chunk in rows.slice(start, stop - start).chunks if len(chunk)]
            yield single_array(pa.chunked_array(chunks)).cast(pa.large_string())
            start = stop


def shingles(batch: pa.Array, ngram: int) -> Iterator[Runs]:
    """Yields the shingles of a batch without nulls, at least one a row. One long text gives several runs."""
    if len(batch) > 1:
        yield ngrams(words_in(batch).hashed(), ngram)
        return
    words, is_short = np.empty(0, np.uint64), True
    for passage in _passages(batch):
        words = np.concatenate([words, words_in(passage).hashed().hashes])
        if len(words) >= ngram:
            yield ngrams(Runs(words, offsets_of([len(words)])), ngram)
            words, is_short = words[len(words) - ngram + 1 :], False
    if is_short:
        yield ngrams(Runs(words, offsets_of([len(words)])), ngram)


def _passages(text: pa.Array) -> Iterator[pa.Array]:
    """Yields one text, cut between words into arrays of about `_BATCH_BYTES`."""
    data, start = content(text), 0
    while start < len(data):
        cut = _WORD_BREAK.search(data.data, start + _BATCH_BYTES)
        stop = cut.start() if cut else len(data)
        yield from_bounds(data[start:stop], offsets_of([stop - start]))
        start = stop


def words_in(texts: pa.Array, *, without_marks: bool = False) -> Words:
    """Returns the words between spaces. `without_marks` takes punctuation and symbols for spaces too."""
    is_ascii = content(texts).max(initial=0) < 0x80
    # Arrow lowers a capital sigma to the form that does not end a word, wherever it stands.
    lower = pc.ascii_lower(texts) if is_ascii else pc.replace_substring(pc.utf8_lower(texts), "\u03c2", "\u03c3")
    # Spaces before and after: every byte has neighbours, and eight bytes can be read from anywhere.
    data = np.concatenate([np.full(1, ord(" "), np.uint8), content(lower), np.full(8, ord(" "), np.uint8)])
    offsets = bounds_of(lower) + 1
    is_space = (data - 9 < 5) | (data - 28 < 5)  # As for `str.split`: tab to return, and file separator to space.
    if without_marks:
        is_space = _IS_ASCII_MARK.take(data)
    breaks_before = np.zeros(len(data), bool)
    breaks_before[offsets] = True
    if not is_ascii:
        _mark_wide_characters(data, is_space, breaks_before, without_marks)
    breaks_before[1:] |= is_space[1:] != is_space[:-1]
    breaks = np.flatnonzero(breaks_before)
    words = np.flatnonzero(~is_space[breaks])
    starts = breaks[words]
    return Words(data, starts, breaks[words + 1] - starts, np.searchsorted(starts, offsets))


def _mark_wide_characters(
    data: NDArray[np.uint8], is_space: NDArray[np.bool_], breaks_before: NDArray[np.bool_], without_marks: bool
) -> None:
    starts = np.flatnonzero(data >= 0xC0)
    lead = data[starts].astype(np.int32)
    sizes = np.int32(2) + (lead >= 0xE0) + (lead >= 0xF0)
    # Decode four bytes, then shift out those that belong to the next character.
    points = lead & (0x7F >> sizes)
    for byte in range(1, 4):
        points = (points << 6) | (data[starts + byte] & 0x3F)
    points >>= 6 * (4 - sizes)
    kinds = _character_kinds()[points]
    if without_marks:
        marks = [point for point in np.unique(points).tolist() if unicodedata.category(chr(point))[0] in "PSZC"]
        kinds[np.isin(points, marks)] = _SPACE
    spaces, words = np.flatnonzero(kinds == _SPACE), np.flatnonzero(kinds == _WORD)
    for byte in range(4):
        is_space[starts[spaces] + np.minimum(byte, sizes[spaces] - 1)] = True
    breaks_before[starts[words]] = breaks_before[starts[words] + sizes[words]] = True


@cache
def _character_kinds() -> NDArray[np.uint8]:
    kinds = np.zeros(1 << 21, np.uint8)
    for first, last in _UNSPACED_SCRIPTS:
        kinds[first : last + 1] = _WORD
    kinds[_WIDE_SPACES] = _SPACE
    return kinds


def _hash_spans(data: NDArray[np.uint8], starts: Integers, lengths: Integers) -> Hashes:
    """Returns a hash of each span of bytes. It reads eight at a time, and for most words once is enough."""
    eights: Hashes = np.ndarray(len(data) - 7, "<u8", data, strides=(1,))

    def hash_eight(at: Integers, left: Integers) -> Hashes:
        return mix((eights[at] & _LOW_BYTES[np.minimum(left, 8)]) + left.view(np.uint64) * np.uint64(GOLDEN))

    hashes = hash_eight(starts, lengths)
    if (long := np.flatnonzero(lengths > 8)).size:
        counts = (lengths[long] - 1) // 8
        offsets = offsets_of(counts)
        skipped = 8 * (np.arange(1, offsets[-1] + 1) - np.repeat(offsets[:-1], counts))
        rest = hash_eight(np.repeat(starts[long], counts) + skipped, np.repeat(lengths[long], counts) - skipped)
        hashes[long] += np.add.reduceat(rest, offsets[:-1])
    return hashes


def ngrams(words: Runs, ngram: int) -> Runs:
    """Returns each shingle's hash: a polynomial in its words, so a difference of running sums at any length."""
    size, lengths = len(words.hashes), np.diff(words.offsets)
    widths = np.minimum(lengths, min(ngram, size))
    counts = lengths - widths + 1
    offsets = offsets_of(counts)
    starts = np.arange(offsets[-1]) + np.repeat(words.offsets[:-1] - offsets[:-1], counts)
    sums = np.zeros(size + 1, np.uint64)
    np.cumsum(words.hashes * _powers(GOLDEN, size), out=sums[1:])
    hashes = sums[starts + np.repeat(widths, counts)] - sums[starts]
    return Runs(mix(hashes * _powers(pow(GOLDEN, -1, 2**64), size + 1)[starts]), offsets)


def _powers(base: int, count: int) -> Hashes:
    return np.cumprod(np.full(count, base, np.uint64), dtype=np.uint64)
