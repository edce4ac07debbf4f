"""A SQL query's result, kept as it arrives, so that an unordered or random query reads the same twice."""

import os
from collections.abc import Iterator
from dataclasses import replace

import pyarrow as pa

from lazyset.execution.storage.stored import StoredRows
from lazyset.execution.work.base import Computing, Rows
from lazyset.features import Features
from lazyset.features.cast import conform
from lazyset.plan.nodes import Memo, Sql
from lazyset.plan.positions import Positions, highest
from lazyset.progress import progress

# Dropping a result that came through a fork would crash DuckDB.
_inherited: list[object] = []


class Query(Computing):
    def __init__(self, rows: Rows, node: Sql) -> None:
        self._query = replace(node, memo=Memo())
        super().__init__(rows, self._query)
        self.store = StoredRows(node.outputs, "query result")
        self._batches: Iterator[pa.Table] | None = None
        self._process = os.getpid()

    @property
    def features(self) -> Features:
        return self._query.outputs

    @property
    def num_rows(self) -> int | None:
        return self.store.length if self.finished else None

    def compute(self, rows: Positions) -> None:
        self.reach(highest(rows) + 1)

    def reach(self, wanted: int) -> int:
        if self.store.length < wanted and not self.finished:
            with self._lock, progress("Running the query", None, done=self.store.length) as advance:
                while self.store.length < wanted and not self.finished:
                    advance(self._pull())
        return min(wanted, self.store.length)

    def _pull(self) -> int:
        from lazyset.engines import duckdb

        batches, self._batches = self._batches, None
        if self._process != os.getpid():
            _inherited.append(batches)
            batches, self._process = None, os.getpid()
        if batches is None:  # A run that broke off cannot be continued: another may order its rows otherwise.
            self.store = StoredRows(self.features, self.store.describe())
            batches = duckdb.run_query(self._query, self._rows)
        table = next(batches, None)
        if table is None:
            self.finished = True
            return 0
        self.store.append(conform(table, self.features, self.store.length, parse_json=True))
        self._batches = batches
        return table.num_rows
