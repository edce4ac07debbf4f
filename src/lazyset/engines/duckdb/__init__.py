"""DuckDB runs SQL, and any plan compiles to a relation."""

from lazyset.engines.duckdb.bind import bind, bind_query
from lazyset.engines.duckdb.run import evaluate, matching_rows, run_query, sort_order, to_relation

__all__ = ["bind", "bind_query", "evaluate", "matching_rows", "run_query", "sort_order", "to_relation"]
