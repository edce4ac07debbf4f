"""Arrays of text, built and taken apart through their bytes. Unlike `pyarrow.array`, none of this imports pandas."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lazyset.features.arrays import Integers, offsets_of

TEXT = pa.large_string()


def from_bounds(data: np.ndarray, bounds: Integers, nulls_of: pa.Array | None = None) -> pa.Array:
    """Returns the values that lie between these bounds in `data`, which they share."""
    validity = nulls_of.is_valid().buffers()[1] if nulls_of is not None and nulls_of.null_count else None
    return pa.Array.from_buffers(TEXT, len(bounds) - 1, [validity, pa.py_buffer(bounds), pa.py_buffer(data)])


def from_words(words: Iterable[str]) -> pa.Array:
    encoded = [word.encode() for word in words]
    return from_bounds(np.frombuffer(b"".join(encoded), np.uint8), offsets_of(list(map(len, encoded))))


def literal(text: str) -> pa.Scalar:
    data = text.encode()
    return from_bounds(np.frombuffer(data, np.uint8), np.array([0, len(data)]))[0]


def joined(*parts: pa.Array | str) -> pa.Array:
    """Returns the parts end to end, for each row. It is null where a part is."""
    return pc.binary_join_element_wise(*(literal(part) if isinstance(part, str) else part for part in (*parts, "")))


def filled(text: pa.Array, word: str) -> pa.Array:
    return pc.coalesce(text, literal(word)) if text.null_count else text


def bounds_of(text: pa.Array) -> Integers:
    """Returns where each value begins in `content`, and where the last one ends."""
    offsets = _offsets(text)
    return offsets - offsets[0]


def content(text: pa.Array) -> np.ndarray:
    """Returns the bytes of all the values, end to end."""
    offsets, data = _offsets(text), text.buffers()[2]
    return np.frombuffer(data or b"", np.uint8)[offsets[0] : offsets[-1]]


def _offsets(text: pa.Array) -> Integers:
    if not len(text):
        return np.zeros(1, np.int64)
    return np.frombuffer(text.buffers()[1], np.int64, len(text) + 1, text.offset * 8)
