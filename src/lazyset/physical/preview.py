"""A dataset's first rows, as far as they can be had without running the plan."""

from contextlib import suppress

import pyarrow as pa

from lazyset.errors import Unaffordable
from lazyset.features.arrays import concat_tables
from lazyset.features.cast import conform
from lazyset.physical.budget import little_work
from lazyset.physical.reader import access, is_pending, single_pass
from lazyset.plan.nodes import Node


def first_rows(plan: Node, most: int) -> tuple[pa.Table | None, int | None]:
    """Some of the first `most` rows, or None if any would take too long; and the length, if that is known by then."""
    if not is_pending(plan):
        return single_pass.fetch(plan, plan.columns, range(access.reach(plan, most))), access.count(plan)
    tables, length = [], None
    with suppress(Unaffordable), little_work():
        for row in range(most):
            if access.reach(plan, row + 1) <= row:
                length = row
                break
            tables.append(access.fetch(plan, plan.columns, range(row, row + 1)))
        length = plan.num_rows if length is None else length
        if length is None and not plan.provisional:
            length = access.count(plan)
    if not tables and length != 0:
        return None, plan.num_rows
    rows = [conform(table, plan.features) for table in tables or [pa.table({})]]
    return concat_tables(rows), plan.num_rows if length is None else length
