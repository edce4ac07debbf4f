"""Turning a column's values into class numbers."""

from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from lazyset.config import BATCH_BYTES
from lazyset.execution.access import access
from lazyset.execution.storage.stored import StoredRows
from lazyset.features import ClassLabel, Features
from lazyset.features.arrays import single_array
from lazyset.plan.nodes import Node, Project, Scan, Zip


def distinct_values(plan: Node, column: str) -> list[Any]:
    """In the order of their first appearance."""
    parts = [_encoded(table.column(0)).dictionary for table in access.windows(plan, [column], 1, BATCH_BYTES)]
    return _encoded(pa.chunked_array(parts)).dictionary.to_pylist() if parts else []


def encoded_as_classes(plan: Node, column: str, include_nulls: bool) -> Node:
    values = distinct_values(plan, column)
    label = ClassLabel(names=sorted({str(value) for value in values if include_nulls or value is not None}))
    numbers = {name: number for number, name in enumerate(label.names)}
    stored = StoredRows(Features({column: label}), "class numbers")
    for table in access.windows(plan, [column], 1, BATCH_BYTES):
        encoded = _encoded(table.column(0))
        own = [numbers[str(v)] if include_nulls or v is not None else None for v in encoded.dictionary.to_pylist()]
        stored.append(pa.table({column: pa.array(own, pa.int64()).take(encoded.indices)}))
    return with_stored_columns(plan, stored)


def with_stored_columns(plan: Node, stored: StoredRows) -> Node:
    """The plan with these columns in place of its own of the same names, and the others last."""
    others = Project.keeping(plan, [name for name in plan.columns if name not in stored.features])
    return Project.keeping(Zip((others, Scan.of(stored)), stored.length), list(plan.features | stored.features))


def _encoded(column: pa.ChunkedArray) -> pa.DictionaryArray:
    array = single_array(column)
    if not isinstance(array, pa.ExtensionArray):
        return pc.dictionary_encode(array, null_encoding="encode")
    plain = pc.dictionary_encode(array.storage, null_encoding="encode")
    return pa.DictionaryArray.from_arrays(plain.indices, array.type.wrap_array(plain.dictionary))
