"""The steps that treat each row alone and need no state: column verbs and casts."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import pyarrow as pa

from lazyset.errors import SchemaError, require_columns
from lazyset.features import Features
from lazyset.features.arrays import columns_of, make_table
from lazyset.features.cast import cast_column, conform
from lazyset.features.infer import declare_column
from lazyset.features.schema import pick
from lazyset.features.to_python import to_python
from lazyset.features.types import NULL
from lazyset.plan.nodes import Cast, EditColumns, Project
from lazyset.streaming.batch import ArrowRows, Record, StreamBatch
from lazyset.streaming.groups import coalesced

_MOST_ENCODED_ROWS = 256


def project(node: Project | EditColumns, batches: Iterable[StreamBatch]) -> Iterator[StreamBatch]:
    data, edited, checked = None, None, False
    fill = node.fill if isinstance(node, EditColumns) else ()
    for batch in batches:
        if isinstance(batch.data, list):
            records = batch.records()
            if not checked and isinstance(node, EditColumns):
                require_columns(node.mentioned, records[0])
            checked = True
            if fill:
                records = [row | {name: None for name in fill if name not in row} for row in records]
            else:
                records = [_projected(row, _names(node, row)) for row in records]
            yield StreamBatch(records, 0, batch.length, batch.checkpoints, batch.offset)
            continue
        if edited is None or batch.data is not data:
            data = batch.data
            if isinstance(node, EditColumns):
                require_columns(node.mentioned, data.features)
            names = _names(node, data.features)
            table = make_table({new: data.table[old] for new, old in names.items()}, data.table.num_rows)
            features = Features({new: data.features[old] for new, old in names.items()})
            if absent := {name: NULL for name in fill if name not in features}:
                table = conform(table, features := Features(features | absent))
            edited = ArrowRows(table, features)
        yield StreamBatch(edited, batch.start, batch.length, batch.checkpoints, batch.offset)


def cast(node: Cast, batches: Iterable[StreamBatch]) -> Iterator[StreamBatch]:
    seen = 0
    for batch in coalesced(batches, _MOST_ENCODED_ROWS):
        rows = range(seen, seen := seen + batch.length)
        if isinstance(batch.data, list):
            values = batch.stored_columns(node.targets)
            columns = {
                name: declare_column(name, values[name], f, rows.start).array for name, f in node.targets.items()
            }
        else:
            arrays = columns_of(batch.table()[0])
            columns = {
                name: cast_column(arrays.get(name, pa.nulls(len(rows))), feature, name, rows, parse_json=True)
                for name, feature in node.targets.items()
            }
        yield with_columns(batch, columns, node.targets)


def declare(features: Features, batches: Iterable[StreamBatch]) -> Iterator[StreamBatch]:
    """Yields the rows as Arrow, with exactly these columns."""
    seen = 0
    for batch in coalesced(batches, _MOST_ENCODED_ROWS):
        given = batch.stored_columns(features) if isinstance(batch.data, list) else columns_of(batch.table()[0])
        if extra := [name for name in given if name not in features]:
            raise SchemaError(
                f"The stream has the columns {extra}, which features= lacks. Declare them, or remove them."
            )
        absent = pa.nulls(batch.length)
        columns = {name: declare_column(name, given.get(name, absent), f, seen).array for name, f in features.items()}
        yield StreamBatch.of_table(make_table(columns, batch.length), features, batch.checkpoints, batch.offset)
        seen += batch.length


def _names(node: Project | EditColumns, available: Iterable[str]) -> Mapping[str, str]:
    return node.names if isinstance(node, Project) else node.names_among(available)


def _projected(row: Record, names: Mapping[str, str]) -> Record:
    return type(row)((new, dict.get(row, old)) for new, old in names.items())


def with_columns(batch: StreamBatch, columns: Mapping[str, Any], features: Features) -> StreamBatch:
    """Returns the rows with these columns added, or in place of their own."""
    if not columns:
        return batch
    if isinstance(batch.data, list):
        values = zip(*(to_python(column, features[name]) for name, column in columns.items()), strict=True)
        records = [row | dict(zip(columns, new, strict=True)) for row, new in zip(batch.records(), values, strict=True)]
        return StreamBatch(records, 0, batch.length, batch.checkpoints, batch.offset)
    table, input_features = batch.table()
    table = make_table(columns_of(table) | dict(columns), batch.length)
    return StreamBatch.of_table(
        table, pick(input_features | features, table.column_names), batch.checkpoints, batch.offset
    )
