"""Packing: the items of the lists, end to end, are cut into rows of one length."""

import numpy as np
import pyarrow as pa

from lazyset.features.arrays import columns_of, concat_tables, make_list, make_table, single_array
from lazyset.physical.budget import afford_bytes
from lazyset.physical.operators.base import Rows
from lazyset.physical.operators.explode import aligned_items
from lazyset.physical.results import row_bytes
from lazyset.plan.node import Node
from lazyset.plan.nodes import Pack, Scan, is_from_files
from lazyset.store.rows.stored import StoredRows


def pack(rows: Rows, node: Pack) -> Node:
    """Returns the full rows. The items that are left over at the end are dropped."""
    afford_bytes(rows.count(node.child) * row_bytes(node.child))
    stored, first_row = StoredRows(node.features, "packed rows"), 0
    stored.from_files = is_from_files(node)
    held: list[pa.Table] = []
    for table in rows.tables(node.child, node.names):
        items = concat_tables([*held, aligned_items(table, first_row, "packed")[1]])
        count, first_row = items.num_rows // node.length, first_row + table.num_rows
        full, held = items.slice(0, count * node.length), [items.slice(count * node.length)]
        lengths = np.full(count, node.length)
        lists = {name: make_list(lengths, single_array(column), None) for name, column in columns_of(full).items()}
        stored.append(make_table(lists, count))
    return Scan.of(stored)
