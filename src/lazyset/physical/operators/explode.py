"""Exploding: the items of the lists are stored, and the other columns are gathered once for each."""

import numpy as np
import pyarrow as pa

from lazyset.errors import SchemaError
from lazyset.features.arrays import columns_of, list_parts, make_table, single_array
from lazyset.features.schema import pick
from lazyset.physical.budget import afford_bytes
from lazyset.physical.operators.base import Rows, beside
from lazyset.physical.results import row_bytes
from lazyset.plan.node import Node
from lazyset.plan.nodes import Explode
from lazyset.store.rows.stored import StoredRows


def explode(rows: Rows, node: Explode) -> Node:
    """Returns a row for each item, and one with None for each list that has none."""
    length = rows.count(node.child)
    afford_bytes(length * row_bytes(node.child))
    stored, counts = StoredRows(pick(node.features, node.names), "list items"), [np.empty(0, np.int64)]
    for table in rows.tables(node.child, node.names):
        parts = {name: list_parts(single_array(column)) for name, column in columns_of(table).items()}
        lengths = parts[node.names[0]][0]
        for other_lengths, _ in parts.values():
            if (uneven := np.flatnonzero(other_lengths != lengths)).size:
                row, sizes = sum(map(len, counts)) + uneven[0], {n: int(p[0][uneven[0]]) for n, p in parts.items()}
                raise SchemaError(f"Columns exploded together need lists of one length, but row {row} has {sizes}.")
        counts.append(np.maximum(lengths, 1))
        present = np.repeat(lengths > 0, counts[-1])
        indices = None if present.all() else pa.array(np.cumsum(present) - 1, mask=~present)
        columns = {name: items if indices is None else items.take(indices) for name, (_, items) in parts.items()}
        stored.append(make_table(columns, len(present)))
    return beside(node.child, np.repeat(np.arange(length), np.concatenate(counts)), stored, node.columns)
