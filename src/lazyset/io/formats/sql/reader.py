"""Rows from a database."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from typing import Any

from lazyset.errors import ColumnError, DatasetGenerationError, require_columns
from lazyset.extras import require

_ROWS_AT_ONCE = 1000


@contextmanager
def sql_rows(
    sql: Any, con: Any, params: Any, columns: Sequence[str] | None
) -> Iterator[tuple[list[str], Iterator[dict[str, Any]]]]:
    """Yields the column names and the rows of a query's result, or of a table."""
    alchemy = None if hasattr(con, "cursor") else require("sqlalchemy", "sql")
    with ExitStack() as stack:
        with _reported():
            if alchemy is None:
                result = stack.enter_context(closing(con.cursor()))
                query = f'select * from "{sql}"' if _is_word(sql) else sql
                result.execute(query, *([] if params is None else [params]))
                names = [column[0] for column in result.description or ()]
            else:
                result = _executed(alchemy, stack, sql, con, params)
                names = list(map(str, result.keys()))
        if not names:
            raise DatasetGenerationError("The statement returns no columns. Give a SELECT, or a table's name.")
        if repeated := [name for name in names if names.count(name) > 1]:
            raise ColumnError(f"The query returns more than one column named {repeated[0]!r}. Give each an alias.")
        require_columns(columns or (), names)
        yield list(columns or names), _records(result, {name: names.index(name) for name in columns or names})


def _executed(alchemy: Any, stack: ExitStack, sql: Any, con: Any, params: Any) -> Any:
    if isinstance(con, str):
        stack.callback((con := alchemy.create_engine(con)).dispose)
    con = stack.enter_context(con.connect()) if isinstance(con, alchemy.Engine) else con
    if _is_word(sql) or (isinstance(sql, str) and sql in alchemy.inspect(con).get_table_names()):
        sql = alchemy.Table(sql, alchemy.MetaData(), autoload_with=con).select()
    if not isinstance(sql, str):
        return con.execute(sql, params)
    # To SQLAlchemy, a list is several sets of parameters.
    return con.exec_driver_sql(sql, params if params is None or isinstance(params, Mapping) else tuple(params))


def _is_word(sql: Any) -> bool:
    return isinstance(sql, str) and re.fullmatch(r"\w+", sql) is not None


def _records(result: Any, places: Mapping[str, int]) -> Iterator[dict[str, Any]]:
    while True:
        with _reported():
            rows = result.fetchmany(_ROWS_AT_ONCE)
        if not rows:
            return
        yield from ({name: row[place] for name, place in places.items()} for row in rows)


@contextmanager
def _reported() -> Iterator[None]:
    try:
        yield
    except ImportError:
        raise
    except Exception as error:  # Each driver has its own classes.
        raise DatasetGenerationError(f"The database raised {type(error).__name__}: {error}") from error
