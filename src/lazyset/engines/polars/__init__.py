"""Polars runs expressions and sorts, and any plan compiles to a `LazyFrame`."""

from lazyset.engines.polars.bind import bind
from lazyset.engines.polars.compiler import compile_plan, row_limit
from lazyset.engines.polars.frames import to_table, to_user_frame
from lazyset.engines.polars.run import evaluate, matching_rows, sort_order

__all__ = ["bind", "compile_plan", "evaluate", "matching_rows", "row_limit", "sort_order", "to_table", "to_user_frame"]
