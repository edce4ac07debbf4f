"""Rows from a database."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from typing import Any

from lazyset.errors import ColumnError
from lazyset.extras import require

_ROWS_AT_ONCE = 1000


@contextmanager
def sql_rows(sql: Any, con: Any, params: Any) -> Iterator[tuple[list[str], Iterable[Sequence[Any]]]]:
    """The names and rows of a query's result, or of a table that is named by one word."""
    is_table = isinstance(sql, str) and re.fullmatch(r"\w+", sql) is not None
    with ExitStack() as stack:
        if hasattr(con, "cursor"):
            result = stack.enter_context(closing(con.cursor()))
            result.execute(f'select * from "{sql}"' if is_table else sql, *([] if params is None else [params]))
            names = [column[0] for column in result.description]
        else:
            alchemy = require("sqlalchemy", "sql")
            if isinstance(con, str):
                stack.callback((con := alchemy.create_engine(con)).dispose)
            con = stack.enter_context(con.connect()) if isinstance(con, alchemy.Engine) else con
            sql = alchemy.Table(sql, alchemy.MetaData(), autoload_with=con).select() if is_table else sql
            result = con.exec_driver_sql(sql, params) if isinstance(sql, str) else con.execute(sql, params)
            names = list(result.keys())
        if repeated := [name for name in names if names.count(name) > 1]:
            raise ColumnError(f"The query returns more than one column named {repeated[0]!r}. Give each an alias.")
        yield names, (row for rows in iter(lambda: list(result.fetchmany(_ROWS_AT_ONCE)), []) for row in rows)
