"""Working ahead of a stream's reader, on other threads. States are taken at delivery, so they never notice."""

import sys
from collections.abc import Iterable, Iterator
from typing import Any

from lazyset.features.lazy_row import stored_items
from lazyset.runtime.threads import map_in_threads
from lazyset.streaming.batch import ArrowRows, Record, StreamBatch
from lazyset.streaming.groups import coalesced

_ROWS_PER_THREAD = 4


def decode_ahead(batches: Iterable[StreamBatch], threads: int) -> Iterator[StreamBatch]:
    """Yields the rows with their media decoded, several at once."""
    windows = (window for batch in batches for window in batch.windows())
    for batch in coalesced(windows, threads * _ROWS_PER_THREAD):
        records: list[Record] = map_in_threads(dict, batch.records(), threads)
        yield StreamBatch(records, 0, batch.length, batch.checkpoints, batch.offset)


def weigh(batch: StreamBatch) -> int:
    """Returns about how many bytes the rows take."""
    if isinstance(batch.data, ArrowRows):
        return 1 + batch.data.nbytes * batch.length // batch.data.table.num_rows
    return sum(map(_size_of, batch.records()))


def _size_of(value: Any) -> int:
    """Returns an estimate of a value's bytes, which takes a long list's first item for all of them."""
    if isinstance(value, dict):
        return sys.getsizeof(value) + sum(_size_of(member) for _, member in stored_items(value))
    if isinstance(value, list | tuple) and value:
        sample = value if len(value) <= 4 else value[:1]
        return sys.getsizeof(value) + sum(map(_size_of, sample)) * len(value) // len(sample)
    if hasattr(value, "getbands"):
        return value.width * value.height * len(value.getbands())
    return size if isinstance(size := getattr(value, "nbytes", None), int) else sys.getsizeof(value)
