"""Writing a Parquet file."""

import base64
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from lazyset.config import BATCH_BYTES
from lazyset.features import Features
from lazyset.features.cast import conform
from lazyset.features.dtypes import is_number
from lazyset.features.schema import storage_schema
from lazyset.features.sizes import declared_nbytes, rows_within
from lazyset.features.types import identical, without_empty_structs

_ROW_GROUP_ROWS = 1 << 20
_SAMPLED_ROWS = 1 << 14


def write_parquet(
    sink: Any,
    tables: Iterable[pa.Table],
    features: Features,
    group_rows: int | None,
    options: Mapping[str, Any],
    notes: Mapping[bytes, bytes] | None = None,
) -> int:
    """Writes the tables as one file, with `notes` in its footer, and returns their size as Arrow data."""
    if not identical(
        writable := Features({name: without_empty_structs(each) for name, each in features.items()}), features
    ):
        tables, features = (conform(table, writable) for table in tables), writable
    declared, nbytes = features.arrow_schema, 0
    declared = declared.with_metadata({**declared.metadata, **(notes or {})})
    # Parquet pages are the same for either width of offsets. So the rows go in as they are, and the
    # file is labelled with the declared types, which are what every reader then gives back.
    label = {**declared.metadata, b"ARROW:schema": base64.b64encode(declared.serialize())}
    groups = _row_groups(tables, features, group_rows or _ROW_GROUP_ROWS)
    schema, group = storage_schema(features), next(groups, None)
    options = {"use_dictionary": _dictionary_columns(schema, group), **options, "store_schema": False}
    with pq.ParquetWriter(sink, schema, **options) as writer, ThreadPoolExecutor(1) as encoder:
        # Encoding one row group overlaps with computing the next, and no more than those two are held.
        writing: Future[None] | None = None
        while group is not None:
            nbytes += declared_nbytes(group, features)
            if writing:
                writing.result()
            writing = encoder.submit(writer.write_table, group, group.num_rows)
            group = next(groups, None)
        if writing:
            writing.result()
        writer.add_key_value_metadata(label)
    return nbytes


def split_by_size(
    tables: Iterable[pa.Table], features: Features, most_bytes: int, most_rows: int | None = None
) -> Iterator[Iterator[pa.Table]]:
    """Consecutive runs of rows within the limits: at least one run, and one row to a run where any remain.

    Each run must be read to its end before the next is taken.
    """
    remaining = (table for table in tables if table.num_rows)
    ahead = next(remaining, None)

    def run() -> Iterator[pa.Table]:
        nonlocal ahead
        nbytes = rows = 0
        while ahead is not None:
            count = min(rows_within(ahead, features, most_bytes - nbytes), (most_rows or 2**63) - rows)
            if rows and not count:
                return
            part = ahead.slice(0, max(count, 1))
            nbytes, rows = nbytes + declared_nbytes(part, features), rows + part.num_rows
            yield part
            ahead = ahead.slice(part.num_rows) if part.num_rows < ahead.num_rows else next(remaining, None)

    yield run()
    while ahead is not None:
        yield run()


def _row_groups(tables: Iterable[pa.Table], features: Features, most_rows: int) -> Iterator[pa.Table]:
    for run in split_by_size(tables, features, BATCH_BYTES, most_rows):
        if parts := list(run):
            yield pa.concat_tables(parts)


def _dictionary_columns(schema: pa.Schema, rows: pa.Table | None) -> bool | list[str]:
    """Returns the columns for a dictionary: all but numbers that never repeat. On those it is slow and in vain."""
    if rows is None or rows.num_rows < _SAMPLED_ROWS:
        return True
    numbers = [field.name for field in schema if is_number(field.type) and field.type.bit_width >= 32]
    sample = np.linspace(0, rows.num_rows - 1, _SAMPLED_ROWS, dtype=np.int64)
    distinct = {name for name in numbers if len(np.unique(rows[name].to_numpy()[sample])) > 0.99 * _SAMPLED_ROWS}
    pq.write_metadata(schema, footer := pa.BufferOutputStream())
    leaves = pq.read_metadata(pa.BufferReader(footer.getvalue())).schema
    return [leaf.path for leaf in leaves if leaf.path not in distinct]
