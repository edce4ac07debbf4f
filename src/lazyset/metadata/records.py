"""What the dataclasses of dataset_info.json have in common."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any


def brief_repr(record: Any) -> str:
    """Returns the `repr` of a dataclass without the fields that have their default."""
    shown = (each.name for each in fields(record) if getattr(record, each.name) != each.default)
    return f"{type(record).__name__}({', '.join(f'{name}={getattr(record, name)!r}' for name in shown)})"


def known_fields(kind: Any, described: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the entries that a dataclass takes. Files from other versions of `datasets` have more."""
    return {each.name: described[each.name] for each in fields(kind) if each.name in described}
