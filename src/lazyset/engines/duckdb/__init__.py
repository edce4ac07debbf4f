"""DuckDB runs SQL, and any query compiles to a relation."""

from lazyset.engines.duckdb.bind import bind, bind_aggregate, bind_query, parameters_in, tables_in, unknown_functions_in
from lazyset.engines.duckdb.foreign import relation_features, relation_tables
from lazyset.engines.duckdb.functions import Function
from lazyset.engines.duckdb.pivot import with_listed_values
from lazyset.engines.duckdb.run import collect, run_sql, to_relation
from lazyset.engines.duckdb.syntax import without_terminator

__all__ = [
    "Function",
    "bind",
    "bind_aggregate",
    "bind_query",
    "collect",
    "parameters_in",
    "relation_features",
    "relation_tables",
    "run_sql",
    "tables_in",
    "to_relation",
    "unknown_functions_in",
    "with_listed_values",
    "without_terminator",
]
