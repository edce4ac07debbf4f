"""Polars runs expressions, sorts, groups and joins, and any query compiles to a `LazyFrame`."""

from lazyset.engines.polars.bind import bind, bind_aggregate, bind_class_names
from lazyset.engines.polars.compiler import compile_query
from lazyset.engines.polars.frames import frame_features, frame_tables, is_lazy, to_table, to_user_frame
from lazyset.engines.polars.run import collect

__all__ = [
    "bind",
    "bind_aggregate",
    "bind_class_names",
    "collect",
    "compile_query",
    "frame_features",
    "frame_tables",
    "is_lazy",
    "to_table",
    "to_user_frame",
]
