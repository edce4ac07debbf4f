"""One pass over all of a dataset's rows, for a reader who keeps or writes them."""

from collections.abc import Iterator
from contextlib import suppress

import pyarrow as pa

from lazyset.config import memory_budget
from lazyset.engines.inputs import ParquetInput
from lazyset.engines.support import passes_intact
from lazyset.errors import QueryError
from lazyset.features.cast import conform
from lazyset.physical.queries import QueryBuilder
from lazyset.physical.reader import single_pass, verify_sources
from lazyset.physical.results import is_pending
from lazyset.plan.node import Node, walk
from lazyset.plan.nodes import Slice, sources
from lazyset.runtime.forks import inherited_polars

_ROW_GROUPS_HELD = 16
"""About as many as Polars may have in memory while it streams."""


def all_tables(plan: Node) -> Iterator[pa.Table]:
    """Yields the rows in order, in storage types. Where Polars can, it gives them from one query."""
    done = 0
    if query := _streaming_query(plan):
        from lazyset.engines import polars

        # Polars may have moved a step ahead of the filter that guards it. If not, the steps as written fail too.
        with suppress(QueryError):
            for table in polars.frame_tables(polars.compile_query(query)):
                if table.num_rows:
                    yield conform(table, plan.features, done)
                    done += table.num_rows
            verify_sources(plan)
            return
    yield from single_pass.tables(Slice(plan, done, None) if done else plan)


def _streaming_query(plan: Node) -> Node | None:
    """Returns the plan as one query, if Polars can stream its rows from Parquet files and would save a step by it."""
    if not is_pending(plan) or not passes_intact(plan.features) or inherited_polars():
        return None
    query = QueryBuilder(single_pass, "Polars", dry_run=True).build(plan)
    if not (query.has_work and all(node.is_row_wise or isinstance(node, ParquetInput) for node in walk(query))):
        return None
    groups = (group for source in sources(plan) for shard in source.row_groups or () for group in shard)
    return query if max(group.nbytes for group in groups) * _ROW_GROUPS_HELD <= memory_budget() else None
