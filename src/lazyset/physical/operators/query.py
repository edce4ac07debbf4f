"""A query's result, kept as it arrives, so that an unordered or random query reads the same twice."""

import os
from collections.abc import Iterator
from dataclasses import replace

import pyarrow as pa

from lazyset.engines import engine_for
from lazyset.errors import CastError, QueryError, Unaffordable
from lazyset.features import Features
from lazyset.features.cast import conform
from lazyset.physical.budget import afford_bytes, query_seconds
from lazyset.physical.operators.base import Computing, Rows
from lazyset.plan.nodes import Foreign, Memo, Node, Scan, Sql, Worked, sources, walk
from lazyset.plan.positions import ENDLESS, Positions, highest
from lazyset.progress import progress
from lazyset.store.rows.stored import StoredRows

# Dropping a result that came through a fork would crash DuckDB.
_inherited: list[object] = []


class Query(Computing):
    def __init__(self, rows: Rows, node: Sql | Foreign) -> None:
        self._query = replace(node, memo=Memo())
        super().__init__(rows, self._query)
        self.store = StoredRows(node.outputs, "query result")
        self._batches: Iterator[pa.Table] | None = None
        self._process = os.getpid()
        self._pinned = 0
        """How many of the first rows other steps have built on."""

    @property
    def features(self) -> Features:
        return self._query.outputs

    @property
    def num_rows(self) -> int | None:
        return self.store.length if self.finished else None

    def compute(self, rows: Positions) -> None:
        self.reach(highest(rows) + 1)

    def reach(self, wanted: int) -> int:
        needed, query = wanted, self._query
        if isinstance(query, Foreign) and query.engine == "DuckDB" and wanted:
            needed = ENDLESS  # A half-read result would block the user's connection.
        if self.store.length < needed and not self.finished:
            with self._lock, progress("Running the query", None, done=self.store.length) as advance:
                while self.store.length < needed and not self.finished:
                    advance(self._pull())
        return min(wanted, self.store.length)

    def pin(self, wanted: int) -> None:
        self._pinned = max(self._pinned, self.reach(wanted))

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
        """A run that broke off cannot be continued, since another may give other rows. So its rows are dropped."""
        store, batches, count = StoredRows(self.features, self.store.describe()), self._start(), self._pinned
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
            store.append(conform(table, self.features, store.length, parse_json=True))
        except CastError as error:
            error.add_note("This is a query's result: cast that column in the query, as with ::double or ::varchar.")
            raise

    def _start(self) -> Iterator[pa.Table]:
        query, seconds = self._query, query_seconds()
        if isinstance(query, Sql):
            # Other work would go on for good on DuckDB's threads, where nothing limits it.
            for node in walk(query) if seconds else ():
                _afford_beneath(node, query)
            return engine_for("DuckDB").run_query(query, self._rows, seconds)
        if seconds:
            raise Unaffordable
        engine = engine_for(query.engine)
        return (engine.frame_tables if query.engine == "Polars" else engine.relation_tables)(query.query)


def _afford_beneath(node: Node, query: Sql) -> None:
    pending = node is not query and isinstance(node, Worked) and not (node.memo.work and node.memo.work.finished)
    if (isinstance(node, Scan) and node.num_rows is None) or (pending and isinstance(node, Foreign)):
        raise Unaffordable
    if pending:
        afford_bytes(sum((source.num_rows or 0) * source.row_bytes for source in sources(node)))
