"""A query's result, kept as it arrives, so that an unordered or random query reads the same twice."""

import os
from collections.abc import Iterator, Sequence
from copy import copy
from functools import cached_property

import pyarrow as pa

from lazyset.errors import CastError, QueryError, Unaffordable
from lazyset.features.cast import conform
from lazyset.physical.budget import afford_bytes, query_seconds
from lazyset.physical.operators.base import Located, Operator, Rows
from lazyset.physical.queries import QueryBuilder
from lazyset.physical.results import finished, rows_per_batch
from lazyset.physical.weights import afford_columns
from lazyset.plan.node import Node, walk
from lazyset.plan.nodes import Foreign, Scan, Sql, sources
from lazyset.plan.positions import ENDLESS, Positions, highest
from lazyset.progress import progress
from lazyset.store.rows.stored import StoredRows

_BATCH_ROWS = 1 << 15

# Dropping a result that came through a fork would crash DuckDB.
_inherited: list[object] = []


class SqlOperator(Operator):
    def __init__(self, rows: Rows, node: Sql | Foreign) -> None:
        super().__init__()
        self._rows, self._query = rows, copy(node)
        self.store = StoredRows(node.outputs, "query result")
        self._batches: Iterator[pa.Table] | None = None
        self._process = os.getpid()
        self._pinned = 0
        """How many of the first rows other steps have built on."""

    @property
    def num_rows(self) -> int | None:
        return self.store.length if self.finished else None

    @property
    def row_bytes(self) -> int:
        return self.store.row_bytes

    def count(self, limit: int) -> int:
        needed, query = limit, self._query
        if isinstance(query, Foreign) and query.engine == "DuckDB" and limit:
            needed = ENDLESS  # A half-read result would block the user's connection.
        if self.store.length < needed and not self.finished:
            with self._lock, progress("Running the query", None, done=self.store.length) as advance:
                while self.store.length < needed and not self.finished:
                    advance(self._pull())
        return min(limit, self.store.length)

    def locate(self, columns: Sequence[str], rows: Positions) -> Located:
        self.count(highest(rows) + 1)
        return Located(self.store, None, rows)

    def result(self) -> Node:
        self.finish()
        return self._result

    @cached_property
    def _result(self) -> Node:
        return Scan.of(self.store)

    def pin(self, limit: int) -> None:
        """Computes the first rows, and promises that they stay as they are."""
        self._pinned = max(self._pinned, self.count(limit))

    def _pull(self) -> int:
        if self._batches is not None:
            afford_bytes(0)
        batches, self._batches = self._batches, None
        if self._process != os.getpid():
            _inherited.append(batches)
            batches, self._process = None, os.getpid()
        if batches is None:
            batches = self._restart()
        with self.stopwatch.running():
            table = next(batches, None)
        if table is None:
            self.finished = True
            return 0
        self._append(table, self.store)
        self._batches = batches
        return table.num_rows

    def _restart(self) -> Iterator[pa.Table]:
        """Starts the query afresh, checks the pinned rows, and returns the batches after them.

        A run that broke off cannot be continued, since another may give other rows. So its rows are dropped.
        """
        store, batches, count = StoredRows(self._query.outputs, self.store.describe()), self._start(), self._pinned
        while store.length < count and (table := next(batches, None)) is not None:
            self._append(table, store)
        if count and (store.length < count or store.identity_of_first(count) != self.store.identity_of_first(count)):
            raise QueryError(
                "This query was interrupted, and gave other rows when it was started again. Later steps were built on "
                "its first rows, so it cannot go on. Make the query anew."
            )
        self.store = store
        return batches

    def _append(self, table: pa.Table, store: StoredRows) -> None:
        try:
            store.append(conform(table, self._query.outputs, store.length, parse_json=True))
        except CastError as error:
            error.add_note("This is a query's result: cast that column in the query, as with ::double or ::varchar.")
            raise

    def _start(self) -> Iterator[pa.Table]:
        query, seconds = self._query, query_seconds()
        if seconds:
            _afford(query)
        if isinstance(query, Foreign) and query.engine == "Polars":
            from lazyset.engines import polars

            return polars.frame_tables(query.query)
        from lazyset.engines import duckdb

        if isinstance(query, Foreign):
            return duckdb.relation_tables(query.query)
        with self.stopwatch.running():
            parts = list(map(QueryBuilder(self._rows, "DuckDB").build, query.parts))
        return duckdb.run_sql(query.with_children(parts), rows_per_batch(query, _BATCH_ROWS), seconds)


def _afford(query: Node) -> None:
    """Raises `Unaffordable` for work that a preview would leave on DuckDB's threads, where nothing limits it."""
    for node in walk(query):
        is_waiting = node.takes_work and not finished(node)
        if (isinstance(node, Scan) and node.num_rows is None) or (is_waiting and isinstance(node, Foreign)):
            raise Unaffordable
    for part in query.children:
        if any(node.takes_work and not finished(node) for node in walk(part)):
            sizes = [(source.num_rows or 0, source.row_bytes) for source in sources(part)]
            most_bytes = sum(rows * row_bytes for rows, row_bytes in sizes)
            afford_columns(part, part.columns, sum(rows for rows, _ in sizes), most_bytes)
