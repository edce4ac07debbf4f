"""SQL over datasets and streams."""

import copy
from collections.abc import Mapping
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np

from lazyset.api.tables import as_view, is_table, require_table
from lazyset.api.view import View
from lazyset.classes import classes
from lazyset.errors import QueryError
from lazyset.features import ClassLabel
from lazyset.physical.reader import access
from lazyset.plan.nodes import Project, Sql
from lazyset.plan.optimize import optimize

if TYPE_CHECKING:
    from lazyset.api.dataset import Dataset


def sql(query: str, params: Any = None, /, **tables: Any) -> "Dataset":
    """Returns the result of a DuckDB `SELECT` over tables, which it knows by their keywords.

    A table is a dataset, a stream, a pandas or Polars frame, an Arrow table, or a path that `load_dataset` reads.
    `functions={"name": function}` lets the query call annotated Python functions, and makes it run now.

    The query is checked now, which finishes the deferred functions of the datasets that it names. It runs once, when
    rows are read, and its result is kept. Row order is what the query defines.

    >>> sql("select id from train anti join test using (text)", train=ds, test=ds.take(1))[:]
    {'id': [1]}
    """
    if params is None and not isinstance(tables.get("params"), View):
        params = tables.pop("params", None)
    return run_sql(query, params, tables)


def run_sql(query: str, params: Any, given: Mapping[str, Any]) -> "Dataset":
    """Returns the `Dataset` for a query. What is `given` are its tables, and perhaps a dict of `functions`.

    Only the tables that it names are made ready, with only the columns it reads.
    """
    if not isinstance(query, str):
        raise TypeError(f"A query is SQL text, not a {type(query).__name__}.")
    from lazyset.engines import duckdb

    tables = dict(given)
    named = tables.pop("functions", None) if not is_table(tables.get("functions")) else None
    if not isinstance(named, Mapping | None):
        raise TypeError(f"functions is a dict from each name in SQL to a function, not a {type(named).__name__}.")
    functions = tuple(duckdb.Function.of(name, function) for name, function in (named or {}).items())
    for name, table in tables.items():
        require_table(name, table)
    query, params = duckdb.without_terminator(query), _plain(params)
    views = cache(lambda name: as_view(name, tables[name]))

    def run(query: str, params: Any) -> "Dataset":
        mentioned = duckdb.tables_in(query)
        used = [name for name in tables if mentioned is None or str(name).lower() in mentioned]
        if alike := [name for name in used if sum(str(name).lower() == str(other).lower() for other in used) > 1]:
            raise QueryError(f"SQL ignores case, so it cannot tell the tables {alike} apart. Rename one.")
        plans = {str(name): views(name)._as_query_input() for name in used}
        features = {name: plan.features for name, plan in plans.items()}
        bound = duckdb.bind_query(query, params, features, list(tables), functions)
        parts = tuple(optimize(Project.keeping(plan, bound.reads[name])) for name, plan in plans.items())
        node = Sql(parts, tuple(plans), params, bound.needs_order, functions, query=bound.query, outputs=bound.outputs)
        # What a function captures may change later, so it runs now.
        return classes.Dataset._of(access.materialize(node) if functions else node)

    def pivot_values(query: str) -> list[str]:
        needed = duckdb.parameters_in(query)
        own = {name: params[name] for name in params if name.lower() in needed} if isinstance(params, dict) else params
        return _as_text(run(query, own if needed else None))

    return run(duckdb.with_listed_values(query, pivot_values), params)


def _as_text(values: "Dataset") -> list[str]:
    """Returns the column `value` as SQL would print it, with labels by name."""
    if isinstance(label := values.features["value"], ClassLabel):
        return [label.names[number] if number >= 0 else str(number) for number in values["value"]]
    return list(dict.fromkeys(values.with_columns(value="value::varchar")["value"]))


def _plain(value: Any) -> Any:
    """Returns a copy of the value, in which numpy's values have become Python's."""
    if isinstance(value, Mapping):
        return {key: _plain(member) for key, member in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    return value.tolist() if isinstance(value, np.ndarray | np.number | np.bool_ | np.str_) else copy.deepcopy(value)
