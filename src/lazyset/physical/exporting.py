"""One pass over all of a dataset's rows, for a reader who keeps or writes them."""

from collections.abc import Iterator
from contextlib import suppress

import pyarrow as pa

from lazyset.engines import engine_for
from lazyset.engines.fusion import streams_from_files
from lazyset.errors import QueryError
from lazyset.features.cast import conform
from lazyset.physical.reader import single_pass, verify_sources
from lazyset.plan.nodes import Node, Slice


def all_tables(plan: Node) -> Iterator[pa.Table]:
    """Yields the rows in order, in storage types. Where Polars can, it gives them from one query."""
    done = 0
    if streams_from_files(plan):
        polars = engine_for("Polars")
        with suppress(QueryError):
            for table in polars.frame_tables(polars.compile_plan(plan, single_pass)):
                if table.num_rows:
                    yield conform(table, plan.features, done)
                    done += table.num_rows
            verify_sources(plan)
            return
    yield from single_pass.tables(Slice(plan, done, None) if done else plan)
