"""Working ahead of a stream's reader, on other threads. States are taken at delivery, so they never notice."""

import sys
from collections.abc import Iterable, Iterator
from typing import Any

from lazyset.features.lazy_row import stored_items
from lazyset.runtime.threads import map_in_threads
from lazyset.streaming.batch import ArrowRows, Chunk, Record
from lazyset.streaming.groups import coalesced

_ROWS_PER_THREAD = 4


def decode_ahead(chunks: Iterable[Chunk], threads: int) -> Iterator[Chunk]:
    """Yields the rows with their media decoded, several at once."""
    windows = (window for chunk in chunks for window in chunk.windows())
    for chunk in coalesced(windows, threads * _ROWS_PER_THREAD):
        records: list[Record] = map_in_threads(dict, chunk.records(), threads)
        yield Chunk(records, 0, chunk.length, chunk.marks, chunk.offset)


def weigh(chunk: Chunk) -> int:
    """Returns about how many bytes the rows take."""
    if isinstance(chunk.data, ArrowRows):
        return 1 + chunk.data.nbytes * chunk.length // chunk.data.table.num_rows
    return sum(map(_size_of, chunk.records()))


def _size_of(value: Any) -> int:
    """An estimate, which takes a long list's first item for all of them."""
    if isinstance(value, dict):
        return sys.getsizeof(value) + sum(_size_of(member) for _, member in stored_items(value))
    if isinstance(value, list | tuple) and value:
        sample = value if len(value) <= 4 else value[:1]
        return sys.getsizeof(value) + sum(map(_size_of, sample)) * len(value) // len(sample)
    if hasattr(value, "getbands"):
        return value.width * value.height * len(value.getbands())
    return size if isinstance(size := getattr(value, "nbytes", None), int) else sys.getsizeof(value)
