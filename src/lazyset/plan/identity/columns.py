"""The identity of Arrow values, whatever their slicing and whatever lies under their nulls. Types are not included."""

import hashlib
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
import xxhash

from lazyset.features.arrays import Integers, list_parts, offsets_of, single_array, to_mask

IDENTITY_BYTES = 16

Column: TypeAlias = pa.Array | pa.ChunkedArray


class _Buffer(NamedTuple):
    """One of the flat arrays that a column comes apart into. Earlier ones tell the sizes of later ones."""

    values: np.ndarray
    bounds: Integers
    """Where each group of rows starts in `values`, and where the last one ends."""


class ColumnHasher:
    """Takes a column in parts, and gives the same identity however it was cut."""

    def __init__(self) -> None:
        self._length = 0
        self._hashers: list[xxhash.xxh3_128] = []

    def update(self, column: Column) -> "ColumnHasher":
        self._length += len(column)
        for array in filter(len, column.chunks if isinstance(column, pa.ChunkedArray) else [column]):
            buffers = list(_buffers(array, np.array([0, len(array)])))
            self._hashers = self._hashers or [xxhash.xxh3_128() for _ in buffers]
            for hasher, buffer in zip(self._hashers, buffers, strict=True):
                hasher.update(buffer.values.data)
        return self

    def digest(self) -> bytes:
        return xxhash.xxh3_128_digest(b"%d:" % self._length + b"".join(each.digest() for each in self._hashers))


def batch_identity(columns: Iterable[Column], context: str) -> str:
    """Returns the identity of some columns' values, together with that of `context`."""
    digests = (ColumnHasher().update(column).digest() for column in columns)
    return xxhash.xxh3_128_hexdigest(context.encode() + b"".join(digests))


def group_identities(columns: Iterable[Column], bounds: Integers, context: str) -> np.ndarray:
    """Returns an identity for the rows between each two bounds, as an array of byte strings.

    The hash is cryptographic, since whoever writes one row of a corpus must not be able to make it pass for another.
    """
    parts = [[b"%b %d:" % (context.encode(), length) for length in np.diff(bounds).tolist()]]
    for values, cuts in (buffer for column in columns for buffer in _buffers(single_array(column), bounds)):
        content = values.tobytes()
        parts.append([content[start:stop] for start, stop in pairwise((cuts * values.itemsize).tolist())])
    digests = [hashlib.sha256(b"".join(group)).digest()[:IDENTITY_BYTES] for group in zip(*parts, strict=True)]
    return np.frombuffer(b"".join(digests), f"S{IDENTITY_BYTES}")


def _buffers(array: pa.Array, bounds: Integers) -> Iterator[_Buffer]:
    if isinstance(array, pa.ExtensionArray):
        array = array.storage
    if isinstance(array, pa.DictionaryArray):
        array = array.dictionary_decode()
    if pa.types.is_null(kind := array.type):
        return
    present = to_mask(array.is_valid()) if array.null_count else np.ones(len(array), bool)
    yield _Buffer(present, bounds)
    if array.null_count:
        array, bounds = array.drop_null(), offsets_of(present)[bounds]
    if pa.types.is_struct(kind):
        for member in array.flatten():
            yield from _buffers(member, bounds)
    elif pa.types.is_nested(kind):
        lengths, items = list_parts(array)
        yield _Buffer(lengths, bounds)
        yield from _buffers(items, offsets_of(lengths)[bounds])
    elif pa.types.is_boolean(kind):
        yield _Buffer(to_mask(array), bounds)
    elif pa.types.is_primitive(kind) or isinstance(kind, pa.FixedSizeBinaryType):
        width = kind.byte_width
        yield _Buffer(_bytes_of(array.buffers()[1], array.offset * width, len(array) * width), bounds * width)
    else:
        yield from _variable_width_buffers(array, bounds)


def _variable_width_buffers(array: pa.Array, bounds: Integers) -> Iterator[_Buffer]:
    if array.type not in (pa.large_string(), pa.large_binary()):
        array = array.cast(pa.large_binary())
    _, offset_buffer, data = array.buffers()
    offsets = np.frombuffer(offset_buffer, np.int64, len(array) + 1, array.offset * 8) if len(array) else offsets_of([])
    yield _Buffer(np.diff(offsets), bounds)
    yield _Buffer(_bytes_of(data, offsets[0], offsets[-1] - offsets[0]), offsets[bounds] - offsets[0])


def _bytes_of(buffer: pa.Buffer | None, start: int, length: int) -> np.ndarray:
    return np.frombuffer(buffer, np.uint8, length, start) if buffer and length else np.empty(0, np.uint8)
