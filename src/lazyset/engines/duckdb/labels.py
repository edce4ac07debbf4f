"""Rewriting SQL that has a `ClassLabel` in it, whose column holds numbers."""

from collections.abc import Iterable, Mapping, Set
from typing import Any

from lazyset.engines.duckdb.syntax import Tree
from lazyset.engines.duckdb.trees import arguments_of, constant_of, is_null, rewrite
from lazyset.engines.labels import NO_CLASS, class_number, is_class_number, renumbering
from lazyset.features import ClassLabel, Feature, Json, Value
from lazyset.features.dtypes import is_text
from lazyset.features.types import leaves

_BY_NAME = f"if(_0 is null, null, coalesce(list_position(_1, _0::varchar) - 1, try_cast(_0 as bigint), {NO_CLASS}))"


def to_name(node: Tree, label: ClassLabel) -> None:
    rewrite(node, "if(_0 >= 0, _1[_0 + 1], null)", node, label.names)


def to_number(node: Tree, feature: Feature | None, label: ClassLabel, params: Mapping[str, Any]) -> None:
    """Makes a value that is compared with a label one of that label's numbers, if it is text or another label."""
    if write_out(node, label, params) or is_null(node) or node["class"] == "CONSTANT":
        return
    if isinstance(feature, ClassLabel):
        if feature.names != label.names:
            rewrite(node, "if(_0 >= 0, _1[_0 + 1], _0)", node, renumbering(feature, label))
    elif isinstance(feature, Json):
        rewrite(node, "_0 ->> '$'", node)
        rewrite(node, _BY_NAME, node, label.names)
    elif feature is None:  # Only DuckDB knows its type.
        rewrite(node, f"if(typeof(_0) = 'VARCHAR', {_BY_NAME}, try_cast(_0 as double))", node, label.names)
    elif isinstance(feature, Value) and is_text(feature.pa_type):
        rewrite(node, _BY_NAME, node, label.names)


def numeral_names(features: Iterable[Feature]) -> set[str]:
    """Returns the names of classes that DuckDB would take for the number of another class."""
    found = (leaf for feature in features for leaf in leaves(feature) if isinstance(leaf, ClassLabel))
    named = ((name, number) for label in found for number, name in enumerate(label.names))
    return {name for name, number in named if name.lstrip("-").isdecimal() and name != str(number)}


def refuse_if_ambiguous(unknown: list[Tree], sides: list[Tree], names: Set[str]) -> None:
    """Makes a comparison with one of these names fail, if its other side is an integer that may have been a label."""
    if name := next((text for side in sides if (text := constant_of(side, "STRING")) in names), None):
        message = (
            f"'{name}' may be a class's name or a number here, since the query hides which column it is compared "
            "with. For the class, name the column or call decode_labels() first. For the number, drop the quotes."
        )
        for side in unknown:
            if side["class"] != "CONSTANT":
                rewrite(side, "if(typeof(_0) = 'BIGINT', error(_1), _0)", side, message)


def write_out(node: Tree, label: ClassLabel, params: Mapping[str, Any]) -> bool:
    """Replaces a name, or a list of names, with class numbers. It tells whether the node now gives only classes."""
    if node.get("function_name") == "list_value":
        written = [write_out(item, label, params) for item in arguments_of(node)]
        return all(written)
    if (text := constant_of(node, "STRING")) is not None:
        rewrite(node, "_0", class_number(label, text))
    elif node["class"] == "PARAMETER":
        value = params.get(node["identifier"].lower())
        items = value if isinstance(value, list) else [value]
        numbers = [class_number(label, item) if isinstance(item, str) else item for item in items]
        if numbers != items:  # DuckDB refuses a parameter that the query does not mention.
            rewrite(node, "if(_0 is null, null, _1)", node, numbers if isinstance(value, list) else numbers[0])
        return all(number is None or (type(number) is int and is_class_number(label, number)) for number in numbers)
    number = constant_of(node, "INTEGER")
    return is_null(node) or (number is not None and is_class_number(label, int(number)))
