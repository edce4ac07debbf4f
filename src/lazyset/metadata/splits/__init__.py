"""Splits as objects: their names, their slices and their sizes."""

from lazyset.metadata.splits.names import NamedSplit, ReadInstruction, Split
from lazyset.metadata.splits.sizes import SplitDict, SplitInfo

__all__ = ["NamedSplit", "ReadInstruction", "Split", "SplitDict", "SplitInfo"]
