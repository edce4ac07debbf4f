"""The plan as either engine's own object."""

from typing import TYPE_CHECKING

from lazyset.api.analytics import Analytics
from lazyset.api.dataset.base import Indexed
from lazyset.engines import engine_for
from lazyset.execution.access import single_pass

if TYPE_CHECKING:
    import duckdb
    import polars


class Querying(Indexed, Analytics):
    def to_lazyframe(self) -> "polars.LazyFrame":
        """A Polars `LazyFrame` with the same rows in the same order. Deferred functions finish now."""
        return engine_for("Polars").compile_plan(self._as_query_input(), single_pass)

    def to_duckdb(self) -> "duckdb.DuckDBPyRelation":
        """A DuckDB relation with the same rows in the same order. Deferred functions finish now."""
        return engine_for("DuckDB").to_relation(self._as_query_input(), single_pass)
