"""Running a query in DuckDB."""

from collections.abc import Iterator

import duckdb
import pyarrow as pa

from lazyset.engines.duckdb.bind import create_view
from lazyset.engines.duckdb.compiler import compile_query
from lazyset.engines.duckdb.session import Session
from lazyset.engines.support import has_guards
from lazyset.errors import ColumnError, QueryError
from lazyset.plan.node import Node
from lazyset.plan.nodes import Sql


def collect(query: Node) -> pa.Table:
    try:
        return _run(query, guarded=False)
    except QueryError:
        if not has_guards(query):
            raise
    return _run(query, guarded=True)


def to_relation(query: Node) -> duckdb.DuckDBPyRelation:
    if not query.columns:
        raise ColumnError("A DuckDB relation needs at least one column, and this dataset has none.")
    session = Session()
    with session.translated_errors():
        return session.cursor.sql(compile_query(query, session).named(query.columns))


def run_sql(node: Sql, batch_rows: int, first_within: float | None) -> Iterator[pa.Table]:
    """Yields the result of SQL over queries. It is interrupted if its first rows take over `first_within` seconds."""
    session = Session()
    with session.translated_errors():
        for name, table in zip(node.tables, node.parts, strict=True):
            rows = compile_query(table, session)
            rows = rows if node.needs_order else rows._replace(in_order=True)
            create_view(session, name, rows.named(table.columns))
        for function in node.functions:
            function.register(session)
        relation = session.cursor.sql(node.query, params=node.params)
        batches = (batch for reader in map(relation.to_arrow_reader, [batch_rows]) for batch in reader)
        while (batch := session.interruptibly(lambda: next(batches, None), first_within)) is not None:
            yield pa.Table.from_arrays(batch.columns, list(node.outputs))
            first_within = None


def _run(query: Node, *, guarded: bool) -> pa.Table:
    session = Session()
    with session.translated_errors():
        # By position, because DuckDB takes `a` and `A` for one name.
        sql = compile_query(query, session, guarded=guarded).named([f"c{n}" for n in range(len(query.columns))])
        table = session.interruptibly(lambda: session.cursor.sql(sql).to_arrow_table())
    return table.rename_columns(query.columns)
