"""Column types, and the one place where values are inferred, widened and cast."""

from lazyset.features.class_label import ClassLabel
from lazyset.features.schema import Features
from lazyset.features.types import Feature, Json, LargeList, List, Map, Sequence, Value

__all__ = ["ClassLabel", "Feature", "Features", "Json", "LargeList", "List", "Map", "Sequence", "Value"]
