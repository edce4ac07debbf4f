"""Checking a Polars expression against a schema, and finding out what it needs."""

from collections.abc import Iterable
from dataclasses import replace

import polars as pl

from lazyset.engines.inputs import ROW_ID
from lazyset.engines.polars.fork_safety import run_safely
from lazyset.engines.polars.frames import empty_frame, frame_features, translated_errors
from lazyset.engines.polars.meaning import names_of_classes, resolved
from lazyset.errors import QueryError, require_columns
from lazyset.features import ClassLabel, Features, List, Value
from lazyset.features.schema import pick
from lazyset.features.types import feature_of, replace_leaves
from lazyset.plan.identity import identity_of, unique_identity
from lazyset.plan.steps import Expression

_CALLBACKS = "AnonymousFunction FoldHorizontal ReduceHorizontal CumFoldHorizontal CumReduceHorizontal".split()
_CHOOSING = ("first()", "last()", "min()", "max()")
_MERGED_BY = {"count": "sum", "len": "sum", "sum": "sum", "min": "min", "max": "max"}
_LEFT_TO_CHANCE = ("Random", "Sample", "Unique", "Mode", "ValueCounts", "FfiPlugin")


def bind(native: pl.Expr, name: str | None, features: Features, *, predicate: bool = False) -> Expression:
    return run_safely(_bind, native if name is None else native.alias(name), features, predicate)


def bind_aggregate(native: pl.Expr, name: str | None, features: Features) -> Expression:
    return run_safely(_bind_aggregate, native if name is None else native.alias(name), features)


def bind_class_names(name: str, features: Features) -> Expression:
    """Returns the expression for a column whose labels, at any depth, have become their names."""
    text = replace_leaves(features[name], lambda leaf: Value("string") if isinstance(leaf, ClassLabel) else leaf)
    inputs, outputs = pick(features, [name]), Features({name: text})

    return run_safely(_bind_class_names, name, inputs, outputs)


def _bind_class_names(name: str, inputs: Features, outputs: Features) -> Expression:
    native = names_of_classes(name, inputs[name]).alias(name)
    return replace(_expression_of(native, native, inputs, outputs, row_wise=True), text=f"the class names of {name}")


def uses_selectors(native: pl.Expr) -> bool:
    return _has_any(_tree_of(native), ["Selector"])


def _expression_of(
    native: pl.Expr, written: pl.Expr, inputs: Features, outputs: Features, *, row_wise: bool
) -> Expression:
    tree, text = _tree_of(native), " ".join(str(written).split())
    calls_python = _has_any(tree, _CALLBACKS)
    repeatable = not calls_python and not _has_any(tree, _LEFT_TO_CHANCE)
    # The text would not do for the identity: it leaves out options, and the middle of a long list.
    identity = unique_identity() if calls_python else identity_of(tree)
    return Expression("Polars", native, text, identity, inputs, outputs, row_wise, repeatable, calls_python)


def _bind(native: pl.Expr, features: Features, predicate: bool) -> Expression:
    roots = list(dict.fromkeys(filter(None, native.meta.root_names())))
    require_columns(roots, features)
    # A constant reads a column all the same, so that Polars knows how many rows there are.
    reads = tuple(features) if uses_selectors(native) else tuple(roots or list(features)[:1])
    inputs = pick(features, reads)
    frame, written = empty_frame(inputs).lazy(), native
    with translated_errors():
        native, passed = resolved(native, inputs)
        schema = frame.select(native).collect_schema()
        if predicate and schema.dtypes() != [pl.Boolean]:
            raise QueryError(f"A filter needs one true-or-false expression, but {native} gives {schema.dtypes()}.")
        arrow_schema = pl.DataFrame(schema=schema).cast({pl.Int128: pl.Int64}).to_arrow().schema
        row_wise = _is_row_wise(frame, native)
    outputs = Features({field.name: feature_of(field.type) for field in arrow_schema})
    if len(outputs) == 1 and roots and native.meta.undo_aliases().meta.is_column():
        outputs = Features(dict.fromkeys(outputs, features[roots[0]]))
    elif len(outputs) == 1 and passed is not None:
        outputs = Features(dict.fromkeys(outputs, passed))
    return _expression_of(native, written, inputs, outputs, row_wise=row_wise)


def _bind_aggregate(native: pl.Expr, features: Features) -> Expression:
    roots = list(dict.fromkeys(filter(None, native.meta.root_names())))
    require_columns(roots, features)
    if uses_selectors(native):
        raise QueryError(f"{native} must name its columns, so that it cannot take in the keys.")
    inputs, written = pick(features, roots), native
    with translated_errors():
        native, _ = resolved(native, inputs)
        grouped = empty_frame(inputs).lazy().with_row_index(ROW_ID).group_by(ROW_ID).agg(native)
        outputs = frame_features(grouped.drop(ROW_ID))
    if len(roots) == len(outputs) == 1:
        method, feature = str(native.meta.undo_aliases()).removeprefix(str(pl.col(roots[0]))), features[roots[0]]
        if not method or method[1:] in _CHOOSING:
            outputs = Features(dict.fromkeys(outputs, feature if method else List(feature)))
    bound = _expression_of(native, written, inputs, outputs, row_wise=False)
    return replace(bound, merging=_merging(native.meta.undo_aliases(), inputs, outputs))


def _merging(native: pl.Expr, inputs: Features, outputs: Features) -> pl.Expr | None:
    """Returns the aggregate that exactly combines this one's partial results, or None if there is none."""
    (name, result), *others = outputs.items()
    if native.meta.eq(pl.len()):
        return pl.col(name).sum()
    if others or not isinstance(result, Value) or not inputs or len(operands := native.meta.pop()) != 1:
        return None
    method = next((each for each in _MERGED_BY if getattr(operands[0], each)().meta.eq(native)), None)
    # The order in which floats are added changes their sum.
    if method is None or (method == "sum" and "int" not in result.dtype):
        return None
    is_row_wise = _is_row_wise(empty_frame(inputs).lazy(), operands[0])
    return getattr(pl.col(name), _MERGED_BY[method])() if is_row_wise else None


def _is_row_wise(frame: pl.LazyFrame, native: pl.Expr) -> bool:
    """Tells whether no row of the result depends on another. Exactly then does Polars move a slice beneath it."""
    return not frame.with_columns(native).slice(0, 1).explain().startswith("SLICE")


def _tree_of(native: pl.Expr) -> str:
    """Returns all of an expression as JSON."""
    try:
        return native.meta.serialize(format="json")
    except Exception:  # It holds a Python object, which refused to be pickled in a way of its own.
        return '{"AnonymousFunction":null,"Selector":null}'


def _has_any(tree: str, kinds: Iterable[str]) -> bool:
    """Tells whether there is a node of one of these kinds. No column's name can match, as its quotes are escaped."""
    return any(form % kind in tree for kind in kinds for form in ('"%s":', '"function":"%s"', '"method":"%s"'))
