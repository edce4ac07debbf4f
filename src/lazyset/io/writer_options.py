"""Checking the options that the writers of text take from pandas."""

from collections.abc import Mapping, Sequence
from typing import Any


def with_defaults(method: str, options: Mapping[str, Any], defaults: Mapping[str, Any]) -> dict[str, Any]:
    if unknown := [name for name in options if name not in defaults]:
        raise TypeError(
            f"{method} has no option {unknown[0]!r}. It has {', '.join(sorted([*defaults, 'compression']))}."
        )
    if options.get("mode", "w") not in ("w", "wb"):
        raise ValueError(f"mode={options['mode']!r} is not supported. To append, pass a file from open(path, 'ab').")
    return {**defaults, **options}


def require_choice(name: str, value: object, choices: Sequence[object]) -> None:
    if value not in choices:
        raise ValueError(f"{name} must be one of {list(choices)}, not {value!r}.")
