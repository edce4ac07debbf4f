"""Turning a column's values into class numbers."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from lazyset.config import BATCH_BYTES
from lazyset.features import ClassLabel, Features, List
from lazyset.features.arrays import list_parts, make_list, null_mask, single_array
from lazyset.physical.reader import access
from lazyset.plan.node import Node
from lazyset.plan.nodes import Project, Scan, Zip
from lazyset.store.rows.stored import StoredRows


def distinct_values(plan: Node, column: str) -> list[Any]:
    """Returns a column's distinct values, in the order of their first appearance."""
    parts = [_encoded(table.column(0)).dictionary for table in access.windows(plan, [column], 1, BATCH_BYTES)]
    return _encoded(pa.chunked_array(parts)).dictionary.to_pylist() if parts else []


def encoded_as_classes(plan: Node, column: str, include_nulls: bool) -> Node:
    values = distinct_values(plan, column)
    label = ClassLabel(names=sorted({str(value) for value in values if include_nulls or value is not None}))
    numbers = {name: number for number, name in enumerate(label.names)}
    stored = StoredRows(Features({column: label}), "class numbers")
    for table in access.windows(plan, [column], 1, BATCH_BYTES):
        encoded = _encoded(table.column(0))
        classes = [numbers[str(v)] if include_nulls or v is not None else None for v in encoded.dictionary.to_pylist()]
        stored.append(pa.table({column: pa.array(classes, pa.int64()).take(encoded.indices)}))
    return with_stored_columns(plan, stored)


def renumbered(plan: Node, column: str, label: ClassLabel, numbers: Sequence[int | None], target: ClassLabel) -> Node:
    """Returns the plan with each class in a column replaced by its entry in `numbers`.

    The column holds labels, or lists of them. -1 stays as it is.
    """
    feature = plan.features[column]
    stored = StoredRows(Features({column: List(target) if isinstance(feature, List) else target}), "class numbers")
    for table in access.windows(plan, [column], 1, BATCH_BYTES):
        array = single_array(table.column(0))
        lengths, labels = list_parts(array) if isinstance(feature, List) else (None, array)
        new = pa.array([-1, *numbers], pa.int64()).take(pc.add(labels, 1))
        if new.null_count > labels.null_count:
            name = label.names[labels.filter(pc.and_(new.is_null(), labels.is_valid()))[0].as_py()]
            raise KeyError(f"Column {column!r} has the class {name!r}, which label2id lacks. Add it there.")
        stored.append(pa.table({column: new if lengths is None else make_list(lengths, new, null_mask(array))}))
    return with_stored_columns(plan, stored)


def with_stored_columns(plan: Node, stored: StoredRows) -> Node:
    """Returns the plan with these columns in place of its own of the same names, and the others last."""
    others = Project.keeping(plan, [name for name in plan.columns if name not in stored.features])
    return Project.keeping(Zip((others, Scan.of(stored)), stored.length), list(plan.features | stored.features))


def _encoded(column: pa.ChunkedArray) -> pa.DictionaryArray:
    array = single_array(column)
    if not isinstance(array, pa.ExtensionArray):
        return pc.dictionary_encode(array, null_encoding="encode")
    plain = pc.dictionary_encode(array.storage, null_encoding="encode")
    return pa.DictionaryArray.from_arrays(plain.indices, array.type.wrap_array(plain.dictionary))
