"""Plans over columns that the user holds in memory."""

from collections.abc import Iterable, Mapping
from typing import Any

import pyarrow as pa

from lazyset.errors import SchemaError
from lazyset.features import Feature, Features
from lazyset.features.arrays import columns_of
from lazyset.features.cast import cast_column
from lazyset.features.infer import Typed, as_column, declare_column, infer_column
from lazyset.features.records import transpose
from lazyset.features.types import feature_of, without_empty_structs
from lazyset.plan.node import Node
from lazyset.plan.nodes import Scan
from lazyset.store.rows.stored import StoredRows

DeclaredFeatures = Mapping[str, Feature] | None


def arrow_plan(table: pa.Table | pa.RecordBatch, declared: Mapping[str, Feature] | None) -> Node:
    if not isinstance(table, pa.Table | pa.RecordBatch):
        raise TypeError(
            f"Dataset() takes a pyarrow Table, not a {type(table).__name__}. See from_dict and from_pandas."
        )
    features = Features.from_arrow_schema(table.schema) if declared is None else declared
    return columns_plan(columns_of(table), features, use_json=False, in_declared_order=True)


def columns_plan(
    mapping: Mapping[str, Any], declared: Mapping[str, Feature] | None, use_json: bool, in_declared_order: bool = False
) -> Node:
    if hasattr(mapping, "iloc"):
        mapping = _pandas_columns(mapping, False, declared)
    if not isinstance(mapping, Mapping):
        raise TypeError(f"from_dict takes a dict of columns, not a {type(mapping).__name__}. For rows, use from_list.")
    if odd := [name for name in mapping if not isinstance(name, str)]:
        raise TypeError(f"Column names must be strings, not {odd[0]!r}.")
    features = None if declared is None else Features(declared).copy()
    if features is not None and features.keys() != mapping.keys():
        raise SchemaError(f"features= names the columns {list(features)}, but the data has {list(mapping)}.")
    columns = {
        name: as_column(name, mapping[name]) for name in (features if features and in_declared_order else mapping)
    }
    if len({len(column) for column in columns.values()}) > 1:
        raise SchemaError(f"Columns must have one length, but they have { {n: len(c) for n, c in columns.items()} }.")
    typed = {name: _typed(name, column, features and features[name], use_json) for name, column in columns.items()}
    stored = StoredRows({name: column.feature for name, column in typed.items()}, "rows in memory")
    for name, column in typed.items():
        stored.put(name, 0, column.array)
        stored.length = len(column.array)
    return Scan.of(stored)


def records_plan(rows: Iterable[Mapping[str, Any]], declared: DeclaredFeatures, use_json: bool) -> Node:
    records = list(rows)
    if not all(isinstance(record, Mapping) for record in records):
        row = next(n for n, record in enumerate(records) if not isinstance(record, Mapping))
        raise TypeError(f"Row {row} is a {type(records[row]).__name__}. from_list takes a dict for each row.")
    columns = transpose(records)
    columns |= {name: [None] * len(records) for name in declared or () if name not in columns}
    return columns_plan(columns, declared, use_json)


def pandas_plan(frame: Any, declared: DeclaredFeatures, preserve_index: bool | None) -> Node:
    columns = _pandas_columns(frame, preserve_index, declared)
    return columns_plan(columns, declared, use_json=False, in_declared_order=True)


def _pandas_columns(frame: Any, preserve_index: bool | None, declared: Mapping[str, Feature] | None) -> dict[str, Any]:
    names = [str(name) for name in frame.columns]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise SchemaError(f"More than one column is named {repeated[0]!r}. Give each a name of its own.")
    series = {name: frame.iloc[:, place] for place, name in enumerate(names)}
    if preserve_index or (preserve_index is None and type(frame.index).__name__ != "RangeIndex"):
        for level, label in enumerate(frame.index.names):
            name = f"__index_level_{level}__" if label is None or str(label) in series else str(label)
            if declared is None or name in declared:
                series[name] = frame.index.get_level_values(level).to_series()
    return {name: _from_series(name, column) for name, column in series.items()}


def _from_series(name: str, series: Any) -> Any:
    if series.dtype != object:
        return as_column(name, series.copy())
    values = series.tolist()
    for place in series.isna().to_numpy().nonzero()[0].tolist():
        values[place] = None
    return values


def _typed(name: str, values: Any, feature: Any, use_json: bool) -> Typed:
    if isinstance(values, pa.ChunkedArray):  # Chunk by chunk, so that nothing is copied.
        feature = feature or feature_of(values.type, keep_large=True)
        return Typed(cast_column(values, feature, name), feature)
    if feature:
        return declare_column(name, values, feature)
    typed = infer_column(name, values, use_json=use_json)
    wanted = without_empty_structs(typed.feature) if use_json else typed.feature
    return typed if wanted == typed.feature else declare_column(name, values, wanted)
