"""Checking a Polars expression against a schema, and finding out what it needs."""

import uuid

import polars as pl

from lazyset.engines.polars.fork_safety import run_safely
from lazyset.engines.polars.frames import empty_frame, translated_errors
from lazyset.errors import QueryError, require_columns
from lazyset.features import Features
from lazyset.features.schema import pick
from lazyset.features.types import feature_of
from lazyset.plan.fingerprint import digest
from lazyset.plan.steps import Expression


def bind(native: pl.Expr, name: str | None, features: Features, *, predicate: bool = False) -> Expression:
    return run_safely(_bind, native if name is None else native.alias(name), features, predicate)


def uses_selectors(native: pl.Expr) -> bool:
    return "cs." in str(native)


def _bind(native: pl.Expr, features: Features, predicate: bool) -> Expression:
    roots = list(dict.fromkeys(filter(None, native.meta.root_names())))
    require_columns(roots, features)
    # A constant reads a column all the same, so that Polars knows how many rows there are.
    reads = tuple(features) if uses_selectors(native) else tuple(roots or list(features)[:1])
    inputs = pick(features, reads)
    frame = empty_frame(inputs).lazy()
    with translated_errors():
        schema = frame.select(native).collect_schema()
        if predicate and schema.dtypes() != [pl.Boolean]:
            raise QueryError(f"A filter needs one true-or-false expression, but {native} gives {schema.dtypes()}.")
        arrow_schema = pl.DataFrame(schema=schema).cast({pl.Int128: pl.Int64}).to_arrow().schema
        row_wise = _is_row_wise(frame, native)
    outputs = Features({field.name: feature_of(field.type) for field in arrow_schema})
    if len(outputs) == 1 and roots and native.meta.undo_aliases().meta.is_column():
        outputs = Features(dict.fromkeys(outputs, features[roots[0]]))
    text = " ".join(str(native).split())
    repeatable = not any(word in text for word in ("python_udf", "sample", "shuffle"))
    return Expression("Polars", native, text, fingerprint_of(native), inputs, outputs, row_wise, repeatable)


def _is_row_wise(frame: pl.LazyFrame, native: pl.Expr) -> bool:
    """Polars moves a slice beneath an expression exactly when no row of the result depends on another."""
    return not frame.with_columns(native).slice(0, 1).explain().startswith("SLICE")


def fingerprint_of(native: pl.Expr) -> str:
    """Of the serialised form, since the text leaves options out: `round(1)` and `round(2)` read the same."""
    try:
        return digest(native.meta.serialize())
    except Exception:
        return uuid.uuid4().hex[:16]
