"""Rows to look at: the first, as far as they can be had without running the plan, or those that were asked for."""

from collections.abc import Sequence
from contextlib import suppress

import pyarrow as pa

from lazyset.errors import Unaffordable
from lazyset.features import Features
from lazyset.features.arrays import concat_tables
from lazyset.features.cast import conform
from lazyset.features.schema import pick
from lazyset.physical.budget import little_work
from lazyset.physical.reader import access, single_pass
from lazyset.physical.results import is_pending, known_length, with_present_types
from lazyset.plan.node import Node


def rows_at(plan: Node, rows: range, columns: Sequence[str] | None = None) -> tuple[pa.Table, Features]:
    """Returns rows that exist, and their features. A deferred function runs only as far as they need."""
    columns = plan.columns if columns is None else columns
    table = access.fetch(plan, columns, rows) if rows else pa.table({})
    features = pick(with_present_types(plan).features, columns)
    return conform(table, features), features


def first_rows(plan: Node, most: int) -> tuple[pa.Table | None, int | None]:
    """Returns some of the first `most` rows, or None if any would take too long, and the length if it is known."""
    if not is_pending(plan):
        return single_pass.fetch(plan, plan.columns, range(access.count(plan, most))), access.count(plan)
    tables, length = [], None
    with suppress(Unaffordable), little_work():
        for row in range(most):
            if access.count(plan, row + 1) <= row:
                length = row
                break
            tables.append(access.fetch(plan, plan.columns, range(row, row + 1)))
        if length is None and not with_present_types(plan).provisional:
            length = access.count(plan)
    length = known_length(plan) if length is None else length
    if not tables and length != 0:
        return None, length
    features = with_present_types(plan).features
    return concat_tables([conform(table, features) for table in tables or [pa.table({})]]), length
