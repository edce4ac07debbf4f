"""Polars and DuckDB: compiling a plan for each, running it, and translating its errors.

The two packages have the same shape. Import them where they are first needed, since the engines load slowly.
"""

import sys
from importlib import import_module
from types import ModuleType

from lazyset.engines import forks  # noqa: F401  It must be watching before the first fork.
from lazyset.features import Features
from lazyset.plan.steps import Engine, Expression


def engine_for(name: Engine) -> ModuleType:
    return import_module(f"{__name__}.{name.lower()}")


def is_expression(value: object) -> bool:
    """Whether the value is SQL text or a Polars expression."""
    return isinstance(value, str) or ("polars" in sys.modules and isinstance(value, sys.modules["polars"].Expr))


def bind(native: object, name: str | None, features: Features, *, predicate: bool = False) -> Expression:
    """Check an expression against the columns, with the engine that it is written for."""
    return _written_for(native).bind(native, name, features, predicate=predicate)


def bind_aggregate(native: object, name: str | None, features: Features) -> Expression:
    return _written_for(native).bind_aggregate(native, name, features)


def _written_for(native: object) -> ModuleType:
    if not is_expression(native):
        raise TypeError(f"An expression is SQL text or a Polars expression, not a {type(native).__name__}.")
    return engine_for("DuckDB" if isinstance(native, str) else "Polars")
