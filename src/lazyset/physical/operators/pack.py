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
from lazyset.plan.positions import ENDLESS
from lazyset.store.rows.stored import StoredRows


def pack(rows: Rows, node: Pack) -> Node:
    """Returns the full rows. The items that are left over at the end are dropped."""
    afford_bytes(rows.count(node.child) * row_bytes(node.child))
    return packed(rows, node, 0, 0, ENDLESS)


def packed(rows: Rows, node: Pack, first_row: int, skipped: int, most_rows: int) -> Node:
    """Returns the first `most_rows` full rows after so many `skipped` items. `first_row` is for errors."""
    stored = StoredRows(node.features, "packed rows")
    stored.from_files = is_from_files(node)
    held: list[pa.Table] = []
    for table in rows.tables(node.child, node.names):
        items = concat_tables([*held, aligned_items(table, first_row, "packed")[1]])
        items, skipped = items.slice(min(skipped, items.num_rows)), max(0, skipped - items.num_rows)
        count, first_row = min(items.num_rows // node.length, most_rows - stored.length), first_row + table.num_rows
        full, held = items.slice(0, count * node.length), [items.slice(count * node.length)]
        lengths = np.full(count, node.length)
        lists = {name: make_list(lengths, single_array(column), None) for name, column in columns_of(full).items()}
        stored.append(make_table(lists, count))
        if stored.length == most_rows:
            break
    return Scan.of(stored)
