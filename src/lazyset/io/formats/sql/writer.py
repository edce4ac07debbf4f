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
from lazyset.options import options_of, require_options


def write_sql(name: str, con: Any, tables: Iterable[pa.Table], features: Features, options: Mapping[str, Any]) -> int:
    """Inserts the rows, and returns their number. The features decide the column types, not the first rows."""
    pandas, arguments, count = require("pandas", "sql"), {"index": False, **options}, 0
    require_options(options, [*options_of(pandas.DataFrame.to_sql, besides=["name", "con"]), "binary_format"])
    spelling = Spelling(arguments.pop("binary_format", "text"))
    batches = (
        pa.table(spelled_columns(table, lambda array: _storable(array, spelling)), table.column_names)
        for table in _at_least_one(iter(tables), features)
    )
    with _connected(con) as connection:
        for table in batches:
            frame = table.to_pandas(types_mapper=pandas.ArrowDtype)
            frame.index += count
            if isinstance(given := arguments.get("dtype") or {}, Mapping):
                arguments["dtype"] = {**_column_types(table.schema, connection), **given} or None
            frame.to_sql(name, connection, **arguments)
            arguments["if_exists"], count = "append", count + table.num_rows
    return count


def _at_least_one(tables: Iterator[pa.Table], features: Features) -> Iterator[pa.Table]:
    return chain([next(tables, empty_table(features))], tables)


@contextmanager
def _connected(con: Any) -> Iterator[Any]:
    """Yields a connection. With SQLAlchemy it is in one transaction, which is the caller's if they began one."""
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
    """Returns the SQL types of the columns for which pandas would choose text, or go by the first batch."""
    if isinstance(con, sqlite3.Connection):
        binary, date = "BLOB", "DATE"
    elif _is_sqlalchemy(con, "Connection"):
        binary, date = sys.modules["sqlalchemy"].LargeBinary, sys.modules["sqlalchemy"].Date
    else:
        return {}
    types = {pa.large_binary(): binary, pa.date32(): date}
    return {column.name: types[column.type] for column in schema if column.type in types}


def _storable(array: pa.Array, spelling: Spelling) -> pa.Array:
    """Returns the array in a type that every database has, or else as text."""
    dtype = array.type
    if is_text(dtype) or pa.types.is_boolean(dtype) or pa.types.is_signed_integer(dtype):
        return array
    if is_bytes(dtype) or pa.types.is_fixed_size_binary(dtype):
        return array.cast(pa.large_binary())
    if pa.types.is_floating(dtype):
        return array.cast(pa.float64())
    if pa.types.is_date(dtype):
        return array.cast(pa.date32())
    try:
        if pa.types.is_integer(dtype) or pa.types.is_duration(dtype):
            return array.cast(pa.int64())
        if pa.types.is_timestamp(dtype):
            return array.cast(pa.timestamp("us", dtype.tz and "UTC"))
    except pa.ArrowInvalid:
        raise SchemaError(f"SQL cannot hold all of its {dtype} values exactly. Cast it to Value('string').") from None
    return spelling.plain(array)
