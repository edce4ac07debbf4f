"""One pass over all of a dataset's rows, for a reader who keeps or writes them."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import TypeVar

import pyarrow as pa

from lazyset.config import memory_budget
from lazyset.engines.inputs import ParquetInput
from lazyset.engines.support import passes_intact
from lazyset.errors import QueryError
from lazyset.features import Features
from lazyset.features.cast import conform
from lazyset.features.types import identical
from lazyset.physical.queries import QueryBuilder
from lazyset.physical.reader import single_pass, verify_sources
from lazyset.physical.results import is_pending, materialize_functions, with_present_types
from lazyset.plan.node import Node, walk
from lazyset.plan.nodes import Slice, sources
from lazyset.runtime.forks import inherited_polars

T = TypeVar("T")

_ROW_GROUPS_HELD = 16
"""Polars may have about this many row groups in memory while it streams."""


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


def export_while_computing(plan: Node, export: Callable[[Features, Iterator[pa.Table]], T]) -> T:
    """Returns what `export` makes of the rows, which it gets while deferred functions are still computing later ones.

    If those widen a type, it is broken off and called again. So an export that fails must leave nothing behind.
    """
    features = with_present_types(plan).features

    def require_same_types(present: Node) -> None:
        if not identical(present.features, features):
            raise _TypesChanged

    def tables() -> Iterator[pa.Table]:
        for table in all_tables(plan):
            require_same_types(with_present_types(plan))
            yield table
        require_same_types(materialize_functions(plan))

    with suppress(_TypesChanged):
        return export(features, tables())
    plan = materialize_functions(plan)
    return export(plan.features, all_tables(plan))


class _TypesChanged(Exception):
    pass


def _streaming_query(plan: Node) -> Node | None:
    """Returns the plan as one query, if Polars can stream its rows from Parquet files and would save a step by it."""
    if plan.provisional or not is_pending(plan) or not passes_intact(plan.features) or inherited_polars():
        return None
    query = QueryBuilder(single_pass, "Polars", dry_run=True).build(plan)
    if not (query.has_work and all(node.is_row_wise or isinstance(node, ParquetInput) for node in walk(query))):
        return None
    groups = (group for source in sources(plan) for shard in source.row_groups or () for group in shard)
    return query if max(group.nbytes for group in groups) * _ROW_GROUPS_HELD <= memory_budget() else None
