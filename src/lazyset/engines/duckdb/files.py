"""The stored tables of a DuckDB file, which is trusted with nothing."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from typing import NamedTuple

import duckdb
import pyarrow as pa

from lazyset.config import memory_budget
from lazyset.engines.duckdb.bind import result_features
from lazyset.features import Features

Error = duckdb.Error
InUse = duckdb.ResourceInUseException

_LEAST_MEMORY = 256 << 20
_BATCH_ROWS = 2048
_AS_TEXT = ("bignum", "bit", "time with time zone", "uhugeint", "union", "variant")
"""The types that Arrow would be given only in part, or as DuckDB's own bytes."""


class Table(NamedTuple):
    schema: str
    name: str

    def __str__(self) -> str:
        return self.name if self.schema == "main" else f"{self.schema}.{self.name}"


class Database:
    def __init__(self, connection: duckdb.DuckDBPyConnection) -> None:
        self._connection = connection

    def tables(self) -> list[Table]:
        """Returns the stored tables, in the order of their names."""
        return self._listed("select schema_name, table_name from duckdb_tables()")

    def views(self) -> list[Table]:
        """Returns the views, in the order of their names."""
        return self._listed("select schema_name, view_name from duckdb_views()")

    def columns(self, table: Table) -> dict[str, bool]:
        """Returns for each column whether it is generated."""
        query = (
            "select column_name, is_generated from duckdb_columns() "
            "where database_name = 'file' and schema_name = ? and table_name = ? order by column_index"
        )
        return dict(self._connection.execute(query, list(table)).fetchall())

    def features(self, table: Table, names: Sequence[str]) -> Features:
        """Returns the features of these stored columns."""
        return Features(zip(names, result_features(self._relation(table, names, 0)), strict=True))

    def rows(self, table: Table, names: Sequence[str], offset: int) -> Iterator[pa.RecordBatch]:
        """Yields these stored columns from a row on, in the order in which the rows are stored."""
        yield from self._relation(table, names, offset).to_arrow_reader(_BATCH_ROWS)

    def _listed(self, query: str) -> list[Table]:
        found = self._connection.sql(f"{query} where database_name = 'file' and not internal order by all")
        return [Table(*each) for each in found.fetchall()]

    def _relation(self, table: Table, names: Sequence[str], offset: int) -> duckdb.DuckDBPyRelation:
        source, terms = f"file.{_quoted(table.schema)}.{_quoted(table.name)}", list(map(_quoted, names)) or ["true"]
        types = self._connection.sql(f"select {', '.join(terms)} from {source}").types
        terms = [term + "::varchar" * (kind.id in _AS_TEXT) for term, kind in zip(terms, types, strict=True)]
        return self._connection.sql(f"select {', '.join(terms)} from {source} offset {int(offset)}")


@contextmanager
def opened(path: str) -> Iterator[Database]:
    """Yields the database at a path, read-only and cut off from every other file."""
    config: dict[str, str | bool | int | float | list[str]] = {
        "autoinstall_known_extensions": False,
        "autoload_known_extensions": False,
        "python_enable_replacements": False,
        "arrow_large_buffer_size": True,
        "memory_limit": f"{max(memory_budget(), _LEAST_MEMORY)}B",
        "temp_directory": "",
        # Without threads of its own, a connection survives a fork.
        "threads": 1,
        "async_threads": 0,
    }
    with closing(duckdb.connect(config=config)) as connection:
        connection.execute("set TimeZone = 'UTC'")
        connection.execute("set allowed_paths = ?", [[path, f"{path}.wal"]])
        connection.execute("set enable_external_access = false")
        connection.execute("set lock_configuration = true")
        # Attached, and never the default catalog, so that no macro of its can stand in for a function.
        connection.execute("attach '" + path.replace("'", "''") + "' as file (read_only, type duckdb)")
        yield Database(connection)


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
