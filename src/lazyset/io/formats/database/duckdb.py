"""A table of a DuckDB file, in the order in which its rows are stored."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING

import pyarrow as pa

from lazyset.errors import LazysetError
from lazyset.features import Features
from lazyset.features.arrays import make_table
from lazyset.io.formats.database.reader import DatabaseReader
from lazyset.io.schema_rule import conform_file
from lazyset.plan.source import Cursor, SourceBatch

if TYPE_CHECKING:
    from lazyset.engines.duckdb.files import Database, Table


class DuckdbReader(DatabaseReader):
    name, title = "duckdb", "DuckDB"
    extensions = (".duckdb", ".ddb", ".db")
    magic, log_suffix = (8, b"DUCK"), ".wal"

    @property
    def features(self) -> Features:
        return self._table[1]

    def scan(self, columns: Sequence[str] | None, start: Cursor, expected: Features) -> Iterator[SourceBatch]:
        (table, stored), row = self._table, start.row
        names = [name for name in stored if columns is None or name in columns]
        # Straight to a declared type, which may hold a HUGEINT that int64 does not.
        features = Features({name: self.declared.get(name, stored[name]) for name in names})
        yield SourceBatch(conform_file(make_table({}, 0), features, row, str(self.file)), features, start)
        with self._database(f"table {str(table)!r}") as database:
            for batch in database.rows(table, names, row):
                rows = make_table(dict(zip(names, batch.columns, strict=False)), batch.num_rows)
                yield SourceBatch(conform_file(rows, features, row, str(self.file)), features, Cursor(row))
                row += batch.num_rows

    @cached_property
    def _table(self) -> tuple["Table", Features]:
        with self._database("its tables") as database:
            tables = database.tables()
            names = list(map(str, tables))
            table = tables[names.index(self.chosen(names, list(map(str, database.views()))))]
            columns = database.columns(table)
            self.warn_of_generated(str(table), [name for name, is_generated in columns.items() if is_generated])
            return table, database.features(table, [name for name, is_generated in columns.items() if not is_generated])

    @contextmanager
    def _database(self, where: str) -> Iterator["Database"]:
        from lazyset.engines.duckdb import files  # DuckDB is slow to import.

        self.file.verify()
        try:
            with files.opened(self.path) as database:
                yield database
        except LazysetError:
            raise
        except (files.Error, pa.ArrowException, OSError) as error:
            if isinstance(error, files.InUse) or "Could not set lock" in str(error):
                way_out = "Close that connection, or read through it with Dataset.from_duckdb."
                raise self.unreadable(where, "it is open for writing", way_out) from None
            raise self.unreadable(where, error) from None
