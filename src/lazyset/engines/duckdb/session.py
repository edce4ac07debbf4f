"""Connections, and the Arrow data that a query may read."""

import _thread
import os
import re
import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from queue import Empty, SimpleQueue
from typing import Any, TypeVar, cast

import duckdb
import numpy as np
import pyarrow as pa

from lazyset.config import SIGNAL_SECONDS, cache_folder, memory_budget
from lazyset.engines.carry import for_engine
from lazyset.errors import QueryError, Unaffordable, list_columns
from lazyset.features import Features
from lazyset.features.arrays import make_table
from lazyset.features.schema import empty_table

T = TypeVar("T")

_LEAST_MEMORY = 256 << 20
# What Ctrl-C becomes if it arrives while DuckDB is binding a query.
_INTERRUPTED = re.compile(r"(?s)Query interrupted$|Invalid Input Error: (reading|counting) the .*KeyboardInterrupt")
_UNKNOWN_COLUMN = re.compile(r'[Cc]olumn (?:named )?"([^"]+)"(?: was)?(?: not found| does not exist|$|\n)')

# Using, closing or even dropping a connection that came through a fork hangs or crashes, so each stays here.
_databases: dict[int, duckdb.DuckDBPyConnection] = {}


def _database() -> duckdb.DuckDBPyConnection:
    if os.getpid() not in _databases:
        database = duckdb.connect(
            config={
                "autoinstall_known_extensions": False,
                "python_enable_replacements": False,
                "arrow_large_buffer_size": True,
                "memory_limit": f"{max(memory_budget(), _LEAST_MEMORY)}B",
                "temp_directory": os.fspath(cache_folder("spill") / f"duckdb-{uuid.uuid4().hex}"),
            }
        )
        database.sql("set global TimeZone = 'UTC'")
        _databases[os.getpid()] = database
    return _databases[os.getpid()]


class Session:
    """One cursor, whose views no other query sees."""

    def __init__(self) -> None:
        self.cursor = _database().cursor()
        self._sources: list[_BatchSource] = []
        self.function_errors: list[Exception] = []
        """What the user's Python functions have raised."""

    def register(self, features: Features, tables: Callable[[], Iterable[pa.Table]]) -> str:
        """Returns the name of a new view of the tables, with the columns `c0`, `c1`... and the row number `rn`."""
        self._sources.append(source := _BatchSource(features, tables))
        name = f"lazyset_batches_{len(self._sources)}"
        self.cursor.register(name, source)
        return name

    def interruptibly(self, work: Callable[[], T], seconds: float | None = None) -> T:
        """Returns `work()`, or raises `Unaffordable` after `seconds`.

        It runs on another thread, since DuckDB does not hear Ctrl-C while it fills a batch.
        """
        # Only primitives written in C: Ctrl-C inside one of `threading`'s can leave its lock held for good.
        outcomes: SimpleQueue[tuple[Any, BaseException | None]] = SimpleQueue()
        running, is_abandoned, began = _thread.allocate_lock(), False, time.monotonic()

        def run() -> None:
            with running:
                try:
                    outcomes.put((None if is_abandoned else work(), None))
                except BaseException as error:
                    outcomes.put((None, error))

        try:
            try:
                _thread.start_new_thread(run, ())
            except RuntimeError:  # No thread can be started at exit.
                run()
            while (outcome := _next_or_none(outcomes)) is None:
                if seconds is not None and time.monotonic() - began > seconds:
                    raise Unaffordable
        except BaseException:
            is_abandoned = True
            while not running.acquire(timeout=0.01):  # An interrupt that comes before the query has begun is lost.
                self.cursor.interrupt()
            running.release()
            raise
        result, error = outcome
        if error is not None:
            raise error
        return cast(T, result)

    @contextmanager
    def translated_errors(self, columns: Iterable[str] = ()) -> Iterator[None]:
        try:
            yield
        except (duckdb.Error, pa.ArrowException, OSError, RuntimeError) as error:
            # DuckDB turns an error raised in Python into text.
            for raised in [*self.function_errors, *(source.error for source in self._sources)]:
                if raised is not None:
                    raise raised from None
            if isinstance(error, duckdb.InterruptException) or _INTERRUPTED.match(str(error)):
                raise KeyboardInterrupt from None
            if not isinstance(error, duckdb.Error | pa.ArrowException | OSError):
                raise
            reason = str(error).split("\n\nLINE ")[0].strip()
            reason = re.sub(r'\n*Candidate bindings:[^\n]*"lazyset [^\n]*', "", reason)
            listing = f"\n{list_columns(columns)}" if columns and "column" in reason.lower() else ""
            if (unknown := _UNKNOWN_COLUMN.search(reason)) and (close := _closest(unknown[1], columns)):
                reason = reason.partition("\nCandidate bindings")[0].rstrip() + f" Did you mean {close!r}?"
            raise QueryError(f"DuckDB refused: {reason}{listing}") from error


def _closest(name: str, columns: Iterable[str]) -> str | None:
    by_lower_case = {column.lower(): column for column in columns}
    return next((by_lower_case[close] for close in get_close_matches(name.lower(), by_lower_case, n=1)), None)


def _next_or_none(queue: SimpleQueue[T]) -> T | None:
    try:
        return queue.get(timeout=SIGNAL_SECONDS)
    except Empty:
        return None


class _BatchSource:
    """Opens a new Arrow stream for each scan, so that a query may read it twice."""

    def __init__(self, features: Features, tables: Callable[[], Iterable[pa.Table]]) -> None:
        self._tables = tables
        self._schema = _numbered(empty_table(features), 0).schema
        self.error: Exception | None = None

    def __arrow_c_schema__(self) -> object:
        return self._schema.__arrow_c_schema__()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return pa.RecordBatchReader.from_batches(self._schema, self._batches()).__arrow_c_stream__()

    def _batches(self) -> Iterator[pa.RecordBatch]:
        row = 0
        try:
            for table in self._tables():
                yield from _numbered(table, row).to_batches()
                row += table.num_rows
        except Exception as error:
            self.error = error
            raise


def _numbered(table: pa.Table, first_row: int) -> pa.Table:
    # By position, because DuckDB takes `a` and `A` for one name.
    columns = {f"c{n}": column for n, column in enumerate(for_engine(table, _carried_type).columns)}
    columns["rn"] = pa.array(np.arange(first_row, first_row + table.num_rows))
    return make_table(columns, table.num_rows)


def _carried_type(arrow_type: pa.DataType) -> pa.DataType | None:
    if arrow_type == pa.duration("ns"):
        return pa.duration("us")  # DuckDB would drop the nanoseconds without a word, and this cast refuses to.
    return pa.float32() if arrow_type == pa.float16() else None
