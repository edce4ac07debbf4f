"""Exploding: the items of the lists are stored, and the other columns are gathered once for each."""

import numpy as np
import pyarrow as pa

from lazyset.errors import SchemaError
from lazyset.features.arrays import Integers, columns_of, list_parts, make_table, single_array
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
        lengths, items = aligned_items(table, sum(map(len, counts)), "exploded")
        counts.append(np.maximum(lengths, 1))
        present = np.repeat(lengths > 0, counts[-1])
        indices = None if present.all() else pa.array(np.cumsum(present) - 1, mask=~present)
        stored.append(items if indices is None else items.take(indices))
    return beside(node.child, np.repeat(np.arange(length), np.concatenate(counts)), stored, node.columns)


def aligned_items(table: pa.Table, first_row: int, verb: str) -> tuple[Integers, pa.Table]:
    """Returns the length of each row's lists, which must agree, and their items as the rows of a table."""
    parts = {name: list_parts(single_array(column)) for name, column in columns_of(table).items()}
    lengths = next(iter(parts.values()))[0]
    for other_lengths, _ in parts.values():
        if (uneven := np.flatnonzero(other_lengths != lengths)).size:
            row, sizes = first_row + uneven[0], {name: int(part[0][uneven[0]]) for name, part in parts.items()}
            raise SchemaError(f"Columns {verb} together need lists of one length, but row {row} has {sizes}.")
    return lengths, make_table({name: items for name, (_, items) in parts.items()}, 0)
