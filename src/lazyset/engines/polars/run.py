"""Running a query in Polars."""

import polars as pl
import pyarrow as pa

from lazyset.engines.inputs import BatchInput, TableInput
from lazyset.engines.polars.compiler import compile_query
from lazyset.engines.polars.fork_safety import run_safely
from lazyset.engines.polars.frames import to_table, translated_errors
from lazyset.engines.support import has_guards
from lazyset.errors import QueryError
from lazyset.features.arrays import compacted
from lazyset.plan.node import Node
from lazyset.runtime.forks import inherited_polars


def collect(query: Node) -> pa.Table:
    return run_safely(_collect, _portable(query) if inherited_polars() else query)


def _collect(query: Node) -> pa.Table:
    try:
        return _run(query, pl.QueryOptFlags())
    except QueryError:
        if not has_guards(query):
            raise
    return _run(query, pl.QueryOptFlags(predicate_pushdown=False))


def _run(query: Node, optimizations: pl.QueryOptFlags) -> pa.Table:
    with translated_errors():
        return to_table(compile_query(query), optimizations)


def _portable(node: Node) -> Node:
    """Returns a query that another process can run. A pickled slice would carry all that it was cut from."""
    if isinstance(node, TableInput | BatchInput):
        return TableInput.of(compacted(node.whole_table()), node.features)
    return node.with_children(list(map(_portable, node.children)))
