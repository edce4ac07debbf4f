"""Writing a database table, through pandas."""

import sqlite3
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from importlib import import_module
from itertools import chain
from typing import Any

import pyarrow as pa

from lazyset.errors import SchemaError
from lazyset.extras import require
from lazyset.features import Features
from lazyset.features.dtypes import is_bytes, is_text
from lazyset.features.schema import empty_table
from lazyset.io.spelling import Spelling, spelled_columns


def write_sql(name: str, con: Any, tables: Iterable[pa.Table], features: Features, options: Mapping[str, Any]) -> int:
    """Insert the tables' rows, and return their number. The features decide the column types, not the first rows."""
    pandas, own, count = require("pandas", "sql"), {"index": False, **options}, 0
    spelling = Spelling(own.pop("binary_format", "text"))
    batches = (
        pa.table(spelled_columns(table, lambda array: _storable(array, spelling)), table.column_names)
        for table in _at_least_one(iter(tables), features)
    )
    with _connected(con) as connection:
        for table in batches:
            frame = table.to_pandas(types_mapper=pandas.ArrowDtype)
            frame.index += count
            if isinstance(given := own.get("dtype") or {}, Mapping):
                own["dtype"] = {**_column_types(table.schema, connection), **given} or None
            frame.to_sql(name, connection, **own)
            own["if_exists"], count = "append", count + table.num_rows
    return count


def _at_least_one(tables: Iterator[pa.Table], features: Features) -> Iterator[pa.Table]:
    return chain([next(tables, empty_table(features))], tables)


@contextmanager
def _connected(con: Any) -> Iterator[Any]:
    """With SQLAlchemy, all batches go in one transaction. It is the caller's, if they have begun one."""
    if isinstance(con, str):
        try:
            engine = import_module("sqlalchemy").create_engine(con)
        except ModuleNotFoundError as error:
            raise ImportError(f"This URI needs {error.name}. Install it, or pass a sqlite3 connection.") from None
        try:
            with engine.begin() as connection:
                yield connection
        finally:
            engine.dispose()
    elif _is_sqlalchemy(con, "Engine"):
        with con.begin() as connection:
            yield connection
    elif _is_sqlalchemy(con, "Connection") and not con.in_transaction():
        with con.begin():
            yield con
    else:
        yield con


def _is_sqlalchemy(con: Any, kind: str) -> bool:
    return "sqlalchemy" in sys.modules and isinstance(con, getattr(sys.modules["sqlalchemy"].engine, kind))


def _column_types(schema: pa.Schema, con: Any) -> dict[str, Any]:
    """Those for which pandas would choose text, or go by the values of the first batch."""
    if isinstance(con, sqlite3.Connection):
        binary, date = "BLOB", "DATE"
    elif _is_sqlalchemy(con, "Connection"):
        binary, date = sys.modules["sqlalchemy"].LargeBinary, sys.modules["sqlalchemy"].Date
    else:
        return {}
    types = {pa.large_binary(): binary, pa.date32(): date}
    return {column.name: types[column.type] for column in schema if column.type in types}


def _storable(array: pa.Array, spelling: Spelling) -> pa.Array:
    """In a type that every database has. What has no such type becomes text."""
    own = array.type
    if is_text(own) or pa.types.is_boolean(own) or pa.types.is_signed_integer(own):
        return array
    if is_bytes(own) or pa.types.is_fixed_size_binary(own):
        return array.cast(pa.large_binary())
    if pa.types.is_floating(own):
        return array.cast(pa.float64())
    if pa.types.is_date(own):
        return array.cast(pa.date32())
    try:
        if pa.types.is_integer(own) or pa.types.is_duration(own):
            return array.cast(pa.int64())
        if pa.types.is_timestamp(own):
            return array.cast(pa.timestamp("us", own.tz and "UTC"))
    except pa.ArrowInvalid:
        raise SchemaError(f"SQL cannot hold all of its {own} values exactly. Cast it to Value('string').") from None
    return spelling.plain(array)
