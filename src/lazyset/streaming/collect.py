"""A stream's rows as tables of one schema, for an export."""

import pickle
import tempfile
from collections.abc import Iterable, Iterator
from typing import IO

import pyarrow as pa

from lazyset.config import cache_folder
from lazyset.features import Features
from lazyset.features.cast import conform
from lazyset.features.types import NULL, leaves
from lazyset.features.widen import widen
from lazyset.plan.node import Node
from lazyset.streaming.batch import StreamBatch
from lazyset.streaming.groups import coalesced

_MOST_BYTES_IN_MEMORY = 64 << 20


def uniform_tables(plan: Node, batches: Iterable[StreamBatch]) -> tuple[Features, Iterator[pa.Table]]:
    """Returns the features and the tables. If a later row may widen a type, all rows first wait in a temporary file."""
    hints = plan.features
    tables = (batch.table(hints) for batch in coalesced(batches, 1000))
    if not plan.provisional and NULL not in leaves(hints):
        return hints, (conform(table, hints) for table, _ in tables)
    features, count = Features(), 0
    spool = tempfile.SpooledTemporaryFile(_MOST_BYTES_IN_MEMORY, dir=str(cache_folder("spill")))  # noqa: SIM115
    for table, table_features in tables:
        features.update({name: widen(features.get(name, NULL), feature) for name, feature in table_features.items()})
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, table.schema, options=pa.ipc.IpcWriteOptions(allow_64bit=True)) as writer:
            writer.write_table(table)
        pickle.dump(sink.getvalue(), spool)
        count += 1
    return features or hints, _read_back(spool, count, features)


def _read_back(spool: IO[bytes], count: int, features: Features) -> Iterator[pa.Table]:
    with spool:
        spool.seek(0)
        for _ in range(count):
            yield conform(pa.ipc.open_stream(pickle.load(spool)).read_all(), features)
