"""A table of a SQLite file, in the order of its row ids or its primary key."""

import os
import re
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from lazyset.features import Features, Value
from lazyset.io.formats.database.log import LoggedFile, beside
from lazyset.io.formats.database.reader import DatabaseReader
from lazyset.io.limits import most_record_bytes
from lazyset.io.loose_rows import LooseRows, in_batches
from lazyset.plan.source import Cursor, SourceBatch

_ROW_IDS = ("_rowid_", "rowid", "oid")
_STORED = re.compile(r"create\s+table\b", re.IGNORECASE)
_GENERATED_ON_READING = 2
_LIVE_JOURNAL = b"\xd9\xd5\x05\xf9"


class _Table(NamedTuple):
    name: str
    columns: list[str]
    row_id: str | None
    """What its row id can be called, if it has one."""
    key: str
    """The terms that order it."""


class SqliteReader(DatabaseReader):
    name, title = "sqlite", "SQLite"
    extensions = (".sqlite", ".sqlite3", ".db3", ".db")
    magic, log_suffix = (0, b"SQLite format 3\0"), "-wal"
    infers_types = parses_in_python = True
    mixed = Value("string")

    @property
    def header(self) -> list[str]:
        return self._table.columns

    def scan(self, columns: Sequence[str] | None, start: Cursor, expected: Features) -> Iterator[SourceBatch]:
        table = self._table
        typing = LooseRows(table.columns, expected)
        # Without a row id to go to, SQLite passes over the earlier rows.
        first_id, row = start.bookmark or (-(2**63), 0 if table.row_id else start.row)
        terms = [_quoted(name) if columns is None or name in columns else "null" for name in table.columns]
        query = f"select {', '.join(terms)}, {table.row_id or 0} from {_quoted(table.name)} not indexed"
        query += f" where {table.row_id} >= {int(first_id)}" if table.row_id else ""
        query += f" order by {table.key}" if table.key else ""
        query += "" if table.row_id else f" limit -1 offset {int(row)}"
        yield from typing.batches([], start)
        with self._connection(f"table {table.name!r}") as connection:
            for rows in in_batches(self._fetched(connection.execute(query), row), self.batch_bytes):
                self.file.verify()  # No lock keeps a writer out.
                cursor = Cursor(row, (rows[0][-1], row) if table.row_id else ())
                yield from typing.batches([cells[:-1] for cells in rows], cursor)
                row += len(rows)

    def _fetched(self, result: sqlite3.Cursor, row: int) -> Iterator[tuple[object, ...]]:
        try:
            for cells in result:
                yield cells
                row += 1
        except sqlite3.Error as error:
            self.file.verify()
            way_out = "Raise lazyset.settings.max_record_size." if isinstance(error, sqlite3.DataError) else ""
            raise self.unreadable(f"table {self._table.name!r}, row {row}", str(error)[:200], way_out) from None

    @cached_property
    def _table(self) -> _Table:
        self._require_settled()
        with self._connection("its tables") as connection:
            # SQLite would fill the rest of a last page with zeros, and read those as rows.
            if os.path.getsize(self.path) % connection.execute("pragma page_size").fetchone()[0]:
                raise self.unreadable("its last page", "the file is cut off")
            stored, computed = list[str](), list[str]()
            # SQLite goes by the statement, whatever the catalog's other columns say.
            for name, kind, statement in connection.execute("select name, type, sql from sqlite_master order by name"):
                if kind in ("table", "view") and not name.startswith("sqlite_"):
                    (stored if _STORED.match(str(statement)) else computed).append(name)
            table = self.chosen(stored, computed)
            kinds = {each[1]: each[6] for each in connection.execute(f"pragma table_xinfo({_quoted(table)})")}
            self.warn_of_generated(table, [name for name, kind in kinds.items() if kind == _GENERATED_ON_READING])
            columns = [name for name, kind in kinds.items() if kind != _GENERATED_ON_READING]
            # Only a table without row ids is itself an index.
            index = connection.execute(f"pragma index_xinfo({_quoted(table)})").fetchall()
        key = [f"{_quoted(n)} collate {_quoted(by)}{' desc' * down}" for _, _, n, down, by, is_key in index if is_key]
        free = [alias for alias in _ROW_IDS if alias not in map(str.lower, kinds)]
        row_id = free[0] if free and not key else None
        return _Table(table, columns, row_id, row_id or ", ".join(key))

    def _require_settled(self) -> None:
        if journal := beside(self.file, "-journal"):
            with journal.open() as stream:
                if stream.read(len(_LIVE_JOURNAL)) == _LIVE_JOURNAL:
                    way_out = "Let the write end, or open the database once with SQLite, which undoes it."
                    raise self.unreadable("its journal", "a write is under way, or was cut short", way_out)

    @contextmanager
    def _connection(self, where: str) -> Iterator[sqlite3.Connection]:
        self.file.verify()
        # Even when it only reads, SQLite makes files beside a database in WAL mode, unless that is immutable.
        url = Path(self.path).as_uri() + ("?mode=ro" if isinstance(self.file, LoggedFile) else "?mode=ro&immutable=1")
        try:
            with closing(sqlite3.connect(url, uri=True, check_same_thread=False)) as connection:
                connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, min(max(most_record_bytes(), 1 << 20), 2**31 - 1))
                connection.execute("pragma trusted_schema = off")
                connection.execute("pragma cell_size_check = on")
                connection.set_authorizer(_only_reading)
                yield connection
        except (sqlite3.Error, UnicodeDecodeError) as error:
            self.file.verify()
            raise self.unreadable(where, error) from None


def _only_reading(action: int, _: str | None, __: str | None, ___: str | None, view: str | None) -> int:
    """Returns SQLite's code for whether an action is allowed. No function is, nor anything on behalf of a view."""
    is_reading = action in (sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_PRAGMA)
    return sqlite3.SQLITE_OK if is_reading and view is None else sqlite3.SQLITE_DENY


def _quoted(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"  # In double quotes, an unknown name would be taken for a string.
