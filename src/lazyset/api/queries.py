"""SQL over datasets and streams."""

import copy
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from lazyset.api.view import View
from lazyset.classes import classes
from lazyset.errors import QueryError
from lazyset.plan.nodes import Project, Sql
from lazyset.plan.optimize import optimize

if TYPE_CHECKING:
    from lazyset.api.dataset import Dataset


def sql(query: str, params: Any = None, /, **tables: Any) -> "Dataset":
    """Returns the result of a DuckDB `SELECT` over datasets and streams, which it knows by their keywords.

    The query is checked now, which finishes the deferred functions of the datasets that it names. It runs once, when
    rows are read, and its result is kept. Row order is what the query defines.

    >>> sql("select id from train anti join test using (text)", train=ds, test=ds.take(1))[:]
    {'id': [1]}
    """
    if params is None and not isinstance(tables.get("params"), View):
        params = tables.pop("params", None)
    return run_sql(query, params, tables)


def run_sql(query: str, params: Any, tables: Mapping[str, Any]) -> "Dataset":
    """Returns the `Dataset` for a query.

    Only the tables that it names are made ready, with only the columns it reads.
    """
    if not isinstance(query, str):
        raise TypeError(f"A query is SQL text, not a {type(query).__name__}.")
    for name, table in tables.items():
        if not isinstance(table, View):
            hint = (
                "Choose one of its splits." if isinstance(table, dict) else "Make it one, or pass a value in params=."
            )
            raise TypeError(f"The table {name!r} is a {type(table).__name__}, not a dataset or a stream. {hint}")
    from lazyset.engines import duckdb

    query, params = duckdb.without_terminator(query), _plain(params)
    mentioned = duckdb.tables_in(query)
    used = [str(name) for name in tables if mentioned is None or str(name).lower() in mentioned]
    if alike := [name for name in used if sum(name.lower() == other.lower() for other in used) > 1]:
        raise QueryError(f"SQL ignores case, so it cannot tell the tables {alike} apart. Rename one.")
    plans = {name: tables[name]._as_query_input() for name in used}
    bound = duckdb.bind_query(query, params, {name: plan.features for name, plan in plans.items()}, list(tables))
    parts = tuple(optimize(Project.keeping(plan, bound.reads[name])) for name, plan in plans.items())
    return classes.Dataset._of(Sql(parts, tuple(plans), params, bound.needs_order, query=query, outputs=bound.outputs))


def _plain(value: Any) -> Any:
    """Returns a copy of the value, in which numpy's values have become Python's."""
    if isinstance(value, Mapping):
        return {key: _plain(member) for key, member in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    return value.tolist() if isinstance(value, np.ndarray | np.number | np.bool_ | np.str_) else copy.deepcopy(value)
