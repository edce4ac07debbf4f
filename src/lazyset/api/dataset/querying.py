"""The plan as either engine's own object, and an account of its run."""

from typing import TYPE_CHECKING, Self

from lazyset.api.analytics import Analytics
from lazyset.api.dataset.base import Indexed
from lazyset.physical.explaining import explain_dataset
from lazyset.physical.profiling import profile
from lazyset.physical.queries import QueryBuilder
from lazyset.physical.reader import single_pass, verify_sources
from lazyset.plan.nodes import Scan

if TYPE_CHECKING:
    import duckdb
    import polars


class Querying(Indexed, Analytics):
    def explain(self) -> str:
        """Returns the optimised plan, last step first, with who runs each step and which are fused. Nothing is run."""
        return explain_dataset(self._plan)

    def profile(self) -> Self:
        """Reads all the rows, and returns a dataset with a row for each step of the plan, the first step first.

        Its columns are `step`, `engine`, `rows_in`, `rows_out` and `seconds`, and for a function the rows that it
        `computed` and those that it `reused` from the cache. Work that was done earlier counts, and is not repeated.
        So that each can be counted, steps are not fused.

        >>> [(step["rows_in"], step["rows_out"]) for step in ds.filter("id > 0").profile()]
        [(3, 3), (3, 2)]
        """
        verify_sources(self._plan)
        return self._of(Scan.of(profile(self._plan)), None, None)

    def to_lazyframe(self) -> "polars.LazyFrame":
        """Returns a Polars `LazyFrame` with the same rows in the same order. Deferred functions finish now."""
        from lazyset.engines.polars import compile_query

        return compile_query(QueryBuilder(single_pass, "Polars", for_user=True).build(self._as_query_input()))

    def to_duckdb(self) -> "duckdb.DuckDBPyRelation":
        """Returns a DuckDB relation with the same rows in the same order. Deferred functions finish now."""
        from lazyset.engines.duckdb import to_relation

        return to_relation(QueryBuilder(single_pass, "DuckDB", for_user=True).build(self._as_query_input()))
