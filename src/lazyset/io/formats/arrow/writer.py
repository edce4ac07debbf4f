"""Writing Arrow IPC streams, in the declared types, as `datasets` reads them."""

from collections.abc import Iterable, Mapping
from typing import Any

import pyarrow as pa

from lazyset.config import BATCH_BYTES
from lazyset.errors import SchemaError
from lazyset.features import Features
from lazyset.features.arrays import columns_of
from lazyset.features.cast import to_declared
from lazyset.io.formats.parquet.writer import split_by_size


def write_arrow(sink: Any, tables: Iterable[pa.Table], features: Features, metadata: Mapping[bytes, bytes]) -> int:
    """Writes the tables as one stream, and returns their size as Arrow data."""
    schema, nbytes = features.arrow_schema, 0
    with pa.ipc.new_stream(sink, schema.with_metadata({**schema.metadata, **metadata})) as writer:
        for run in split_by_size(tables, features, BATCH_BYTES):
            if parts := list(run):
                writer.write_table(table := _declared(pa.concat_tables(parts).combine_chunks(), features, schema))
                nbytes += table.nbytes
    return nbytes


def _declared(table: pa.Table, features: Features, schema: pa.Schema) -> pa.Table:
    columns = [to_declared(column, features[name]) for name, column in columns_of(table).items()]
    for column, field in zip(columns, schema, strict=True):
        if column.type != field.type:
            raise SchemaError(
                f"One value of column {field.name!r} is over 2 GiB, which {features[field.name]} cannot hold in a "
                "file. Cast the column to large_string, large_binary or LargeList."
            )
    return pa.Table.from_arrays(columns, schema=schema)
