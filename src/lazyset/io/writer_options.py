"""Checking the options of writers."""

from collections.abc import Mapping, Sequence
from typing import Any

from lazyset.options import require_options


def with_defaults(options: Mapping[str, Any], defaults: Mapping[str, Any]) -> dict[str, Any]:
    require_options(options, [*defaults, "compression"])
    return {**defaults, **options}


def is_append(mode: str) -> bool:
    """Returns whether the mode adds to what is there. pandas' spellings count too."""
    if mode not in ("overwrite", "append", "w", "wb", "a", "ab"):
        raise ValueError(f"mode must be 'overwrite' or 'append', not {mode!r}.")
    return mode.startswith("a")


def require_choice(name: str, value: object, choices: Sequence[object]) -> None:
    if value not in choices:
        raise ValueError(f"{name} must be one of {list(choices)}, not {value!r}.")
