"""Arrow rows as what users ask for with `with_format`."""

from lazyset.formatting.format import Format

__all__ = ["Format"]
