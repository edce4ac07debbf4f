"""Dropping near-duplicates, by MinHash."""

from lazyset.algorithms.minhash import first_of_each_group
from lazyset.physical.budget import afford_bytes
from lazyset.physical.operators.base import Rows
from lazyset.physical.results import row_bytes
from lazyset.plan.node import Node
from lazyset.plan.nodes import NearDistinct
from lazyset.plan.positions import select


def drop_near_duplicates(rows: Rows, node: NearDistinct) -> Node:
    """Returns the first row of each group of similar texts."""
    afford_bytes(rows.count(node.child) * row_bytes(node.child))
    kept = first_of_each_group(
        lambda: (table.column(0) for table in rows.tables(node.child, [node.column])),
        threshold=node.threshold,
        ngram=node.ngram,
        num_perm=node.num_perm,
        seed=node.seed,
    )
    return select(node.child, kept)
