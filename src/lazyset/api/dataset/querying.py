"""SQL, and the plan as either engine's own object."""

import copy
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Self

from lazyset.api.dataset.base import Indexed
from lazyset.engines import engine_for
from lazyset.execution.access import settle, single_pass, verify_sources
from lazyset.plan.nodes import Node, Project, Sql

if TYPE_CHECKING:
    import duckdb
    import polars


class Querying(Indexed):
    def sql(self, query: str, params: Any = None) -> Self:
        """The result of a DuckDB `SELECT` over this dataset, which it knows as `self`.

        The query is checked now, and runs once, when rows are read. Row order is what the query defines.

        >>> ds.sql("select lang, count(*) as n from self where score > $least group by 1", {"least": 0.5})
        """
        return self._of(plan_query(query, params, {"self": self._plan}))

    def to_lazyframe(self) -> "polars.LazyFrame":
        """The plan as a Polars `LazyFrame` with the same rows in the same order. Python functions finish first."""
        verify_sources(self._plan)
        return engine_for("Polars").compile_plan(settle(self._plan), single_pass)

    def to_duckdb(self) -> "duckdb.DuckDBPyRelation":
        """The plan as a DuckDB relation with the same rows in the same order. Python functions finish first."""
        verify_sources(self._plan)
        return engine_for("DuckDB").to_relation(settle(self._plan), single_pass)


def plan_query(query: str, params: Any, tables: Mapping[str, Node]) -> Node:
    if not isinstance(query, str):
        raise TypeError(f"A query is SQL text, not a {type(query).__name__}.")
    params = copy.deepcopy(params)
    features = {name: settle(plan).features for name, plan in tables.items()}
    outputs, reads = engine_for("DuckDB").bind_query(query, params, features)
    parts = tuple(Project.keeping(plan, reads[name]) for name, plan in tables.items())
    return Sql(parts, tuple(tables), query, params, outputs)
