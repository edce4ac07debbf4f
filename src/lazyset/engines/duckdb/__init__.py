"""DuckDB runs SQL, and any query compiles to a relation."""

from lazyset.engines.duckdb.bind import bind, bind_aggregate, bind_query, tables_in
from lazyset.engines.duckdb.foreign import relation_features, relation_tables
from lazyset.engines.duckdb.run import collect, run_sql, to_relation
from lazyset.engines.duckdb.syntax import without_terminator

__all__ = [
    "bind",
    "bind_aggregate",
    "bind_query",
    "collect",
    "relation_features",
    "relation_tables",
    "run_sql",
    "tables_in",
    "to_relation",
    "without_terminator",
]
