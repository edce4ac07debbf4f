"""The size of a dataset's rows, found without holding them."""

import numpy as np

from lazyset.features.sizes import declared_nbytes
from lazyset.physical.reader import access, single_pass
from lazyset.plan.node import Node
from lazyset.plan.nodes import Cast, Gather, Project
from lazyset.progress import progress


def declared_size(plan: Node) -> int:
    plan, total = _in_stored_order(access.materialize(plan)), 0
    with progress("Measuring", plan.num_rows) as advance:
        for table in single_pass.tables(plan):
            total += declared_nbytes(table, plan.features)
            advance(table.num_rows)
    return total


def _in_stored_order(plan: Node) -> Node:
    """Returns a plan of the same rows in their stored order.

    Order does not change the size, and rows that are read out of order would stay in the cache.
    """
    if isinstance(plan, Gather):
        return Gather(plan.child, np.sort(plan.indices))
    return plan.with_children([_in_stored_order(plan.children[0])]) if isinstance(plan, Project | Cast) else plan
