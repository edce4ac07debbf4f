"""Small helpers, at the import paths that `datasets` programs use."""

from lazyset.utils import py_utils

__all__ = ["py_utils"]
