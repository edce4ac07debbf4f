"""Which steps an engine runs exactly as lazyset defines them. It imports no engine."""

import numpy as np
import pyarrow as pa

from lazyset.features import ClassLabel, Feature, Features, Value
from lazyset.features.dtypes import is_bytes, is_text
from lazyset.features.types import leaves, storage_type
from lazyset.plan import nodes
from lazyset.plan.node import Node, walk
from lazyset.plan.steps import EngineName

POLARS_ROWS = 2**32 - 1
"""Polars' default build numbers rows in 32 bits."""

_MOST_LOOKED_UP_ROWS = 1 << 20


def can_fuse(node: Node, engine: EngineName) -> bool:
    """Tells whether a step may be a part of this engine's query, which may then run any number of times."""
    if engine == "pyarrow" or not node.is_repeatable:
        return False
    if engine == "Polars" and any((part.num_rows or 0) >= POLARS_ROWS for part in (node, *node.children)):
        return False
    match node:
        case nodes.Project() | nodes.Slice() | nodes.Gather() | nodes.Concat() | nodes.Zip():
            return bool(node.columns)
        case nodes.Cast():
            before = node.child.features
            return all(name in before and _widens(before[name], target) for name, target in node.targets.items())
        case nodes.Filter():
            return node.engines == [engine]
        case nodes.WithColumns():
            is_exact = all(expression.has_exact_type for expression in node.expressions)
            return node.engines == [engine] and is_exact and passes_intact(node.outputs)
        case nodes.Sort():
            keys = [storage_type(node.child.features[name]) for name in node.keys]
            return all(reads_alike(key) and not pa.types.is_nested(key) for key in keys)
        case nodes.Distinct():
            return all(compares_alike(node.child.features[name]) for name in node.keys)
        case nodes.Join():
            left, right = node.parts
            is_lookup = node.how == "inner" and 0 < (right.num_rows or 0) <= _MOST_LOOKED_UP_ROWS
            return is_lookup and all(compares_alike(left.features[name]) for name in node.left_keys)
    return False


def casts_integers(node: Node) -> bool:
    """Tells whether a step only casts integers to others. An engine does that alike, but refuses in its own words."""
    if not isinstance(node, nodes.Cast):
        return False
    features = [*(node.child.features.get(name) for name in node.targets), *node.targets.values()]
    return all(isinstance(feature, Value) and pa.types.is_integer(feature.pa_type) for feature in features)


def has_guards(query: Node) -> bool:
    """Tells whether an engine might move a filter ahead of a step that keeps bad rows from it.

    Such a query may fail where the steps as written do not. It is then run again, with its filters kept in place.
    """
    filters = (node for node in walk(query) if isinstance(node, nodes.Filter))
    return any(node.child.has_work for node in filters)


def signed_keys(sort: nodes.Sort) -> list[tuple[str, bool, bool]]:
    """Returns each key's column, whether an engine must negate it, and whether it must then sort in descending order.

    To both engines NaN is the largest number, negated or not. So the sign can always put it beside the nulls.
    """
    keys = []
    for key in sort.by:
        is_float = pa.types.is_floating(storage_type(sort.child.features[key.column]))
        is_negated = is_float and key.descending == sort.nulls_last
        keys.append((key.column, is_negated, key.descending != is_negated))
    return keys


def compares_alike(feature: Feature) -> bool:
    """Tells whether every engine finds the same values of this type equal, and gives them back as they were."""
    stored = storage_type(feature)
    return isinstance(feature, Value | ClassLabel) and reads_alike(stored) and not pa.types.is_floating(stored)


def passes_intact(features: Features) -> bool:
    """Tells whether these columns come out of every engine as they went in."""
    is_plain = all(isinstance(leaf, Value | ClassLabel) for leaf in leaves(features))
    return is_plain and all(reads_alike(storage_type(feature)) for feature in features.values())


def reads_alike(arrow_type: pa.DataType) -> bool:
    """Tells whether every engine holds values of this type as Arrow does."""
    if pa.types.is_struct(arrow_type):
        distinct = len({name.lower() for name in arrow_type.names if name}) == arrow_type.num_fields
        return distinct and all(reads_alike(member.type) for member in arrow_type)
    if pa.types.is_list(arrow_type) or pa.types.is_large_list(arrow_type):
        return reads_alike(arrow_type.value_type)
    exact = pa.bool_(), pa.float32(), pa.float64(), pa.date32(), pa.timestamp("us")
    return pa.types.is_integer(arrow_type) or is_text(arrow_type) or is_bytes(arrow_type) or arrow_type in exact


def _widens(before: Feature, after: Feature) -> bool:
    """Tells whether a cast can neither fail nor round. The engines differ in both."""
    source, target = storage_type(before), storage_type(after)
    if isinstance(after, ClassLabel):  # Labels must be checked against their classes.
        return False
    if pa.types.is_integer(source) and pa.types.is_integer(target):
        return bool(np.can_cast(str(source), str(target)))
    is_number = pa.types.is_integer(source) or source == pa.float32()
    return is_number and target == pa.float64() and source.bit_width <= 32
