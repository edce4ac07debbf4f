"""Polars, DuckDB and pyarrow behind one interface. Each is imported where it is first needed, as they load slowly."""

import sys
from typing import Any, Protocol

import pyarrow as pa

from lazyset.engines import arrow
from lazyset.features import Features
from lazyset.plan.node import Node
from lazyset.plan.steps import EngineName, Expression


class Engine(Protocol):
    def collect(self, query: Node) -> pa.Table:
        """Returns the rows of a query in order. Its leaves are `Input`s, and each step is one that the engine has."""


class Language(Engine, Protocol):
    """An engine that users write expressions for."""

    def bind(self, native: Any, name: str | None, features: Features, *, predicate: bool = False) -> Expression:
        """Returns the expression, once it has been checked against these columns. It gives a value for each row."""

    def bind_aggregate(self, native: Any, name: str | None, features: Features) -> Expression:
        """Returns the expression, once it has been checked against these columns. It gives a value for each group."""


def engine_for(name: EngineName) -> Engine:
    return arrow if name == "pyarrow" else _language(name)


def is_expression(value: object) -> bool:
    """Tells whether the value is SQL text or a Polars expression."""
    return isinstance(value, str) or ("polars" in sys.modules and isinstance(value, sys.modules["polars"].Expr))


def language_of(native: object) -> Language:
    """Returns the engine that an expression is written for."""
    if not is_expression(native):
        raise TypeError(f"An expression is SQL text or a Polars expression, not a {type(native).__name__}.")
    return _language("DuckDB" if isinstance(native, str) else "Polars")


def _language(name: EngineName) -> Language:
    if name == "Polars":
        from lazyset.engines import polars

        return polars
    from lazyset.engines import duckdb

    return duckdb
