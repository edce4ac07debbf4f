"""pyarrow as an engine: Parquet's `filters=`, fields of structs, and sorts by types that the others would change."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lazyset.engines.inputs import BatchInput, Numbered, TableInput
from lazyset.errors import QueryError, list_columns
from lazyset.features import Feature, Features, Value
from lazyset.features.arrays import columns_of, from_numbers, make_table, single_array, struct_parts, take_rows
from lazyset.features.schema import empty_table, pick
from lazyset.plan import nodes
from lazyset.plan.identity import identity_of, identity_or_unique
from lazyset.plan.node import Node
from lazyset.plan.steps import Expression


def bind_filters(native: Any, features: Features) -> Expression:
    """Returns a pyarrow expression as a filter's predicate, once it has been checked against these columns."""
    inputs = Features({name: feature for name, feature in features.items() if name in str(native)})
    try:
        empty_table(inputs).filter(native)
    except pa.ArrowException as error:
        raise QueryError(f"filters= was refused: {str(error).splitlines()[0]}. {list_columns(features)}") from None
    outputs = Features(keep=Value("bool"))
    return Expression("pyarrow", native, str(native), identity_or_unique(native), inputs, outputs, True, True)


def struct_field(column: str, path: tuple[str, ...], features: Features, result: Feature) -> Expression:
    """Returns the expression for a member of a struct, under the name `column.path`."""
    name, inputs = ".".join((column, *path)), pick(features, [column])
    return Expression("pyarrow", path, name, identity_of(column, path), inputs, Features({name: result}), True, True)


def collect(query: Node) -> pa.Table:
    if isinstance(query, TableInput | BatchInput):
        return query.whole_table()
    table = collect(query.children[0])
    columns = columns_of(table)
    match query:
        case Numbered():
            return make_table(columns | {query.name: from_numbers(np.arange(table.num_rows))}, table.num_rows)
        case nodes.Project():
            return make_table({new: columns[old] for new, old in query.names.items()}, table.num_rows)
        case nodes.Filter():
            return table.filter(query.predicate.native)
        case nodes.WithColumns():
            fields = {field.text: _member(columns[field.reads[0]], field.native) for field in query.expressions}
            return make_table(columns | fields, table.num_rows)
    assert isinstance(query, nodes.Sort)
    return take_rows(table, _order(table, query))


def _member(column: pa.ChunkedArray, path: tuple[str, ...]) -> pa.Array:
    values = single_array(column)
    for name in path:
        values = struct_parts(values)[name]
    return values


def _order(table: pa.Table, sort: nodes.Sort) -> np.ndarray:
    nulls = "at_end" if sort.nulls_last else "at_start"
    # By position, since Arrow reads a name with a leading dot as a path.
    keys = pa.table({str(index): table[key.column] for index, key in enumerate(sort.by)})
    by = [(str(index), "descending" if key.descending else "ascending", nulls) for index, key in enumerate(sort.by)]
    try:
        return pc.sort_indices(keys, by).to_numpy().astype(np.int64)
    except pa.ArrowException:
        nested = [key for key in sort.keys if pa.types.is_nested(table[key].type)]
        types = pick(sort.child.features, nested or sort.keys)
        raise QueryError(
            f"Values of {types} have no order. Derive a number or a string to sort by, with with_columns."
        ) from None
