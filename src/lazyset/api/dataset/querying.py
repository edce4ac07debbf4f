"""The plan as either engine's own object, and an account of its run."""

from typing import TYPE_CHECKING, Self

from lazyset.api.analytics import Analytics
from lazyset.api.dataset.base import Indexed
from lazyset.engines import engine_for
from lazyset.physical.profiling import profile
from lazyset.physical.reader import single_pass, verify_sources
from lazyset.plan.nodes import Scan

if TYPE_CHECKING:
    import duckdb
    import polars


class Querying(Indexed, Analytics):
    def profile(self) -> Self:
        """Reads all the rows, and returns a dataset with a row for each step of the plan, the first step first.

        Its columns are `step`, `engine`, `rows_in`, `rows_out` and `seconds`, and for a function the rows that it
        `computed` and those that it `reused` from the cache. Work that was done earlier counts, and is not repeated.

        >>> [(step["rows_in"], step["rows_out"]) for step in ds.filter("id > 0").profile()]
        [(3, 3), (3, 2)]
        """
        verify_sources(self._plan)
        return self._of(Scan.of(profile(self._plan)), None, None)

    def to_lazyframe(self) -> "polars.LazyFrame":
        """A Polars `LazyFrame` with the same rows in the same order. Deferred functions finish now."""
        return engine_for("Polars").compile_plan(self._as_query_input(), single_pass)

    def to_duckdb(self) -> "duckdb.DuckDBPyRelation":
        """A DuckDB relation with the same rows in the same order. Deferred functions finish now."""
        return engine_for("DuckDB").to_relation(self._as_query_input(), single_pass)
