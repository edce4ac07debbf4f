"""A feature in a few characters."""

from lazyset.features.class_label import ClassLabel
from lazyset.features.types import Feature, List, Value


def type_name(feature: Feature) -> str:
    """Returns a name of the feature that is short enough for a table's header."""
    match feature:
        case Value():
            return feature.dtype
        case ClassLabel():
            return f"ClassLabel({feature.num_classes})"
        case List():
            return f"list<{type_name(feature.feature)}>"
        case dict():
            return "{" + ", ".join(f"{name}: {type_name(member)}" for name, member in feature.items()) + "}"
    return type(feature).__name__
