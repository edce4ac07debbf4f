"""`%sql` and `%%sql`, which `%load_ext lazyset` gives to IPython."""

import keyword
import re
from collections.abc import Mapping
from types import FunctionType
from typing import Any

from IPython.core.error import UsageError
from IPython.core.magic import needs_local_scope, no_var_expand

from lazyset.api.dataset import Dataset
from lazyset.api.dicts import DatasetDict, IterableDatasetDict
from lazyset.api.queries import run_sql
from lazyset.api.tables import is_table
from lazyset.api.view import View
from lazyset.display.preview import ROWS_IF_ALL
from lazyset.display.text import one_line
from lazyset.errors import LazysetError
from lazyset.physical.reader import access

# The other branches pass over the places where a dollar sign is no parameter.
_PARAMETER = re.compile(
    r"""
    \b[eE]'(?:\\.|[^'\\])*' | '[^']*' | "[^"]*" | --[^\n]* | /\*.*?\*/
    | \$(?P<tag>\w*)\$.*?\$(?P=tag)\$
    | (?<![\w$])\$(?P<name>[^\W\d]\w*)
    """,
    re.VERBOSE | re.DOTALL,
)


def register(shell: Any) -> None:
    @no_var_expand
    @needs_local_scope
    def sql(line: str, cell: str | None = None, local_ns: Mapping[str, Any] | None = None) -> Dataset:
        """Runs a DuckDB SELECT over the notebook's datasets, streams, frames and paths, and returns a Dataset.

        A table is a variable's name, or `name_split` for a split of a dict. `$name` is a variable's value. The
        notebook's annotated functions can be called.

            %%sql [variable for the result]
            select label, count(*) from reviews_train where score > $least group by 1

            longest = %sql select max(length(text)) from reviews_train
        """
        target, query = ("", line) if cell is None else (line.strip(), cell)
        if target and (not target.isidentifier() or keyword.iskeyword(target)):
            raise UsageError(f"%%sql takes a variable's name, not {target!r}. The query starts on the next line.")
        result = _run(query, {**shell.user_ns, **(local_ns or {})})
        if target:
            shell.user_ns[target] = result
        return result

    shell.register_magic_function(sql, "line_cell")


def _run(query: str, variables: Mapping[str, Any]) -> Dataset:
    if not query.strip():
        raise UsageError("Write a query, as in: %sql select count(*) from ds")
    params = _parameters(query, variables)
    try:
        from lazyset.engines import duckdb

        tables = _tables(variables, mentioned := duckdb.tables_in(query))
        if mentioned is None:  # It would open them all, and finish their deferred work.
            tables = {name: view for name, view in tables.items() if _mentions(query, name)}
        own = {
            name: value for name, value in variables.items() if type(value) is FunctionType and _mentions(query, name)
        }
        unknown = duckdb.unknown_functions_in(query) if own else set()
        if functions := {name: function for name, function in own.items() if name.lower() in unknown}:
            tables["functions"] = functions
        result = run_sql(query, params or None, tables)
        access.count(result._plan, ROWS_IF_ALL + 1)  # A view alone would give up on a slow query.
    except Exception as error:
        raise UsageError(one_line(error, named=not isinstance(error, LazysetError))) from None
    return result


def _tables(variables: Mapping[str, Any], mentioned: set[str] | None) -> dict[str, Any]:
    # IPython keeps earlier outputs under names that begin with an underscore.
    named = {name: value for name, value in variables.items() if not re.fullmatch(r"_+\d*", name)}
    splits = {
        f"{name}_{split}": view
        for name, value in named.items()
        if issubclass(type(value), DatasetDict | IterableDatasetDict)
        for split, view in value.items()
    }
    # Only the disk can tell whether text is a path, so it is asked only about what the query reads.
    candidates = (name for name in named if type(named[name]) is not str or name.lower() in (mentioned or ()))
    return splits | {name: named[name] for name in candidates if is_table(named[name])}


def _parameters(query: str, variables: Mapping[str, Any]) -> dict[str, Any]:
    params = {}
    for name in filter(None, (match["name"] for match in _PARAMETER.finditer(query))):
        if name not in variables:
            raise UsageError(f"The query has the parameter ${name}, but no variable is named {name!r}.")
        if isinstance(value := variables[name], View):
            raise UsageError(f"{name!r} is a table, so write it without the $.")
        params[name] = value
    return params


def _mentions(query: str, name: str) -> bool:
    return bool(re.search(rf"(?<!\w){re.escape(name)}(?!\w)", query, re.IGNORECASE))
