"""The feature of a Polars expression, which is rewritten on the way wherever labels or `Json` need that."""

import io
import json
import sys
from collections.abc import Mapping
from typing import Any

import polars as pl

from lazyset.engines.labels import NO_CLASS, class_number, is_class_number, one_label, renumbering
from lazyset.errors import QueryError
from lazyset.features import ClassLabel, Feature, Features, Json, List, Value
from lazyset.features.dtypes import is_text
from lazyset.features.types import leaves

Tree = dict[str, Any]

_EQUALITIES = {"Eq", "NotEq", "EqValidity", "NotEqValidity"}
_ORDERS = {"Lt", "LtEq", "Gt", "GtEq"}
_LOGIC = {"And", "Or", "Xor", "LogicalAnd", "LogicalOr"}
_ONE_OF = {"FillNull", "Coalesce"}
_REORDERING = {"FillNullWithStrategy", "Shift", "Reverse", "DropNulls", "Unique", "Mode"}
_CHOOSING = {"First", "Last", "Min", "Max"}
_USE_SQL = 'Write it as SQL text, which can: "messages[1].role = \'user\'" or "meta.words > 9".'


def resolved(native: pl.Expr, features: Features) -> tuple[pl.Expr, Feature | None]:
    """Returns the expression as it is to run, and its feature if that is known to be one of the input's."""
    if not any(isinstance(leaf, ClassLabel | Json) for leaf in leaves(features)):
        return native, None
    try:
        tree = _tree(native)
    except Exception:  # It holds a Python object, which refused to be pickled in a way of its own.
        return native, None
    written = json.dumps(tree)
    feature = _resolve(tree, features, None)
    if json.dumps(tree) == written:
        return native, feature
    name = native.meta.output_name(raise_if_undetermined=False)
    return _expression(tree) if name is None else _expression(tree).alias(name), feature


def names_of_classes(name: str, feature: Feature) -> pl.Expr:
    """Returns an expression for a column with each label in it, at any depth, replaced by its name."""

    def decoded(values: pl.Expr, inner: Feature) -> pl.Expr:
        if isinstance(inner, ClassLabel):
            return values.replace_strict(range(inner.num_classes), inner.names, default=None, return_dtype=pl.String)
        if isinstance(inner, List):
            return values.list.eval(decoded(pl.element(), inner.feature))
        if not isinstance(inner, dict):
            raise QueryError(f"The labels in column {name!r} lie in a {type(inner).__name__}. Decode them with map.")
        labelled = {key: each for key, each in inner.items() if ClassLabel in map(type, leaves(each))}
        return values.struct.with_fields(decoded(pl.field(key), each).alias(key) for key, each in labelled.items())

    return decoded(pl.col(name), feature)


def _resolve(tree: Any, features: Mapping[str, Feature], element: Feature | None) -> Feature | None:
    """Returns a node's feature, after rewriting it in place. `element` is the feature of `pl.element()`."""

    def within(node: Any) -> Feature | None:
        return _resolve(node, features, element)

    match tree:
        case "Element":
            return element
        case {"Column": str(name)}:
            return features.get(name)
        case {"Literal": _}:
            return None
        case {"Alias": [inner, _]}:
            return within(inner)
        case {"BinaryExpr": {"left": left, "op": operator, "right": right} as node}:
            node["left"], node["right"] = _operands([left, right], [within(left), within(right)], operator)
            return None
        case {"Ternary": {"predicate": predicate, "truthy": truthy, "falsy": falsy} as node}:
            within(predicate)
            (node["truthy"], node["falsy"]), feature = _one_of([truthy, falsy], [within(truthy), within(falsy)])
            return feature
        case {"Function": {"input": list(inputs), "function": function}}:
            return _call(inputs, list(map(within, inputs)), _path(function))
        case {"Eval": {"expr": lists, "evaluation": evaluation, "variant": "List"}}:
            item = _resolve(evaluation, features, _item(_without_json(within(lists))))
            return None if item is None else List(item)
        case {"Agg": dict(node)} if node.keys() <= _CHOOSING:
            [inner] = node.values()
            chosen = within(inner.get("input", inner) if isinstance(inner, dict) else inner)
            return _without_json(chosen) if node.keys() <= {"Min", "Max"} else chosen
        case {"Cast": {"expr": inner} as node} if isinstance(within(inner), Json):
            node["expr"] = _tree(_as_text(_expression(inner)))
            return None
        case {"Cast": _}:
            return None
    children = tree.values() if isinstance(tree, dict) else tree if isinstance(tree, list) else ()
    for child in children:
        within(child)
    return None


def _call(inputs: list[Any], found: list[Feature | None], path: list[str]) -> Feature | None:
    first = found[0] if found else None
    match path:
        case [name] if name in _ONE_OF:
            inputs[:], feature = _one_of(inputs, found)
            return feature
        case [name, *_] if name in _REORDERING:
            return first
        case ["Replace", *_] if isinstance(first, ClassLabel):
            inputs[:], feature = _one_of(inputs, found)
            return feature
        case ["ReplaceStrict", *_] if isinstance(first, ClassLabel):
            inputs[1] = _as_number(inputs[1], found[1], first)
        case ["Boolean", "IsIn" | "IsBetween", *_]:
            inputs[:] = _operands(inputs, found, "Eq" if path[1] == "IsIn" else "Lt")
        case ["StringExpr", name, *_] if isinstance(first, ClassLabel):
            names = _expression(inputs[0]).replace_strict(range(first.num_classes), first.names, default=None)
            inputs[0] = _tree(names)
        case ["StringExpr", name, *_] if isinstance(first, Json) and not name.startswith("Json"):
            inputs[0] = _tree(_as_text(_expression(inputs[0])))
        case ["StructExpr" | "ListExpr", *_] if isinstance(first, Json):
            _without_json(first)
        case ["StructExpr", "FieldByName", name] if isinstance(first, dict):
            return first.get(name)
        case ["ListExpr", "Get", *_]:
            return _item(first)
        case ["ListExpr", "Contains" | "CountMatches", *_]:
            if isinstance(label := _without_json(_item(first)), ClassLabel):
                inputs[1] = _as_number(inputs[1], found[1], label)
    return None


def _path(function: Any) -> list[str]:
    """Returns the names that lead to a function, such as `StructExpr`, `FieldByName` and the field's."""
    if isinstance(function, dict) and len(function) == 1:
        return [*function, *_path(*function.values())]
    return [function] if isinstance(function, str) else []


def _operands(sides: list[Any], found: list[Feature | None], operator: str) -> list[Any]:
    pairs = list(zip(sides, found, strict=True))
    if operator in _ORDERS:
        one_label(found, "A comparison by order")
    label = next((feature for feature in found if isinstance(feature, ClassLabel)), None)
    if label and operator in _EQUALITIES | _ORDERS:
        return [_as_number(side, feature, label) for side, feature in pairs]
    if not any(isinstance(feature, Json) for feature in found):
        return sides
    values = [value for side, feature in pairs if not isinstance(feature, Json) for value in _values(side) or [...]]
    kinds = {float if type(value) is int else type(value) for value in values if value is not None}
    if len(kinds) != 1 or not kinds <= {str, float, bool} or operator in _LOGIC:
        raise QueryError(f"Polars can combine Json only with literals of one kind. {_USE_SQL}")
    [kind] = kinds
    return [
        _tree(_as_kind(_expression(side), kind, operator in _EQUALITIES)) if isinstance(feature, Json) else side
        for side, feature in pairs
    ]


def _as_kind(values: pl.Expr, kind: type, is_equality: bool) -> pl.Expr:
    """Returns `Json` values of one kind. Any other is null, or for an equality something that no literal equals."""
    if kind is str:
        other = "\0" + values if is_equality else None
        return pl.when(values.str.starts_with('"')).then(_as_text(values)).otherwise(other)
    if kind is bool:
        values = values.replace({"true": "1", "false": "0", "1": "", "0": ""})
    numbers = values.cast(pl.Float64, strict=False)
    return pl.when(values.is_not_null()).then(numbers.fill_null(-sys.float_info.max)) if is_equality else numbers


def _as_text(values: pl.Expr) -> pl.Expr:
    return values.str.json_path_match("$")


def _one_of(choices: list[Any], found: list[Feature | None]) -> tuple[list[Any], Feature | None]:
    """Returns the choices as they are to run, and the feature of a value that is one of them."""
    pairs = list(zip(choices, found, strict=True))
    if label := one_label(found, "This expression"):
        choices = [side if _values(side) is None else _as_number(side, None, label) for side in choices]
        literals = [_values(side) or [...] for side, feature in zip(choices, found, strict=True) if feature != label]
        fits = (v is None or (type(v) is int and is_class_number(label, v)) for values in literals for v in values)
        return choices, label if all(fits) else None
    if text := next((feature for feature in found if isinstance(feature, Json)), None):
        return [side if isinstance(feature, Json) else _as_json(side) for side, feature in pairs], text
    return choices, None


def _as_json(side: Any) -> Any:
    if (values := _values(side)) is None or len(values) != 1:
        raise QueryError(f"Polars can choose only between Json and literals. {_USE_SQL}")
    return side if values[0] is None else _tree(pl.lit(json.dumps(values[0], ensure_ascii=False)))


def _as_number(side: Any, feature: Feature | None, label: ClassLabel) -> Any:
    """Returns a value that meets a label as one of that label's numbers, if it is text or another label."""
    if (values := _values(side)) is not None:
        if not any(isinstance(value, str) for value in values):
            return side
        numbers = [None if value is None else class_number(label, value) for value in values]
        is_list = isinstance(pl.select(_expression(side)).dtypes[0], pl.List)
        return _tree(pl.lit(numbers, pl.List(pl.Int64)) if is_list else pl.lit(numbers[0], pl.Int64))
    if isinstance(feature, ClassLabel) and feature.names != label.names:
        return _tree(_expression(side).replace(range(feature.num_classes), renumbering(feature, label)))
    _without_json(feature)
    if isinstance(feature, Value) and is_text(feature.pa_type):
        text, numbers = _expression(side), list(range(label.num_classes))
        return _tree(pl.when(text.is_not_null()).then(text.replace_strict(label.names, numbers, default=NO_CLASS)))
    return side


def _values(side: Any) -> list[Any] | None:
    """Returns a literal's value, or its items if it is a list. It returns None for any other expression."""
    if not isinstance(side, dict) or (expression := _expression(side)).meta.root_names() or "Element" in repr(side):
        return None
    if "Literal" not in side and "Agg" not in side:
        return None
    values = pl.select(expression).to_series()
    return (values.explode() if isinstance(values.dtype, pl.List) else values).to_list()


def _item(feature: Feature | None) -> Feature | None:
    return feature.feature if isinstance(feature, List) else None


def _without_json(feature: Feature | None) -> Any:
    if isinstance(feature, Json):
        raise QueryError(f"Polars has Json only as text, and cannot look into its values like this. {_USE_SQL}")
    return feature


def _tree(expression: pl.Expr) -> Any:
    return json.loads(expression.meta.serialize(format="json"))


def _expression(tree: Any) -> pl.Expr:
    return pl.Expr.deserialize(io.StringIO(json.dumps(tree)), format="json")
