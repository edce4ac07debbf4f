"""The keys that verbs take: columns, nested fields, and Polars or SQL expressions."""

import re
from collections.abc import Iterable
from typing import Any, TypeVar

from lazyset import engines
from lazyset.api.view import View
from lazyset.features import Features
from lazyset.features.fields import Field
from lazyset.plan.nodes import WithColumns
from lazyset.plan.steps import Expression

V = TypeVar("V", bound=View)

_NAME = re.compile(r"[\w ]*(\.[\w ]+)*")
"""Text like this names a column or a field, perhaps wrongly. Any other is SQL, unless a column has that name."""


def keys_in(keys: Any) -> list[Any]:
    """Returns one key, or several, as a list."""
    is_one = engines.is_expression(keys) or not isinstance(keys, Iterable)
    return [] if keys is None else [keys] if is_one else list(keys)


def with_keys(view: V, keys: Any, *, hidden: bool = False) -> tuple[V, tuple[str, ...]]:
    """Returns the rows with a column for each key that is not one already, and the names of all the keys' columns.

    A key is named as it was written, and may so replace a column. A `hidden` one has a name that no column has.
    """
    names: list[str] = []
    computed: list[Expression] = []
    for key in keys_in(keys):
        if isinstance(key, str) and key in view._plan.columns:
            names.append(key)
            continue
        features = view._final_features()
        if isinstance(key, str) and key in features:  # A stream's map has made it.
            names.append(key)
            continue
        name = f"lazyset key {len(names)}" if hidden else key if isinstance(key, str) else None
        computed.append(view._bind(_field_as_sql(key, features) if _is_name(key) else key, name))
        names += computed[-1].outputs
    if not names or len(set(names)) < len(names):
        raise ValueError(f"Name at least one column, field or expression, and each once, not {names}.")
    return view._derive(WithColumns(view._plan, tuple(computed))) if computed else view, tuple(names)


def with_field(view: V, key: Any, *, hidden: bool = False) -> tuple[V, str]:
    """Returns what `with_keys` does for one key, but leaves a nested field to a verb that can reach it."""
    if _is_name(key):
        return view, key
    if not engines.is_expression(key):
        raise TypeError(f"This takes one column, field or expression, not {key!r}.")
    view, [name] = with_keys(view, key, hidden=hidden)
    return view, name


def _is_name(key: object) -> bool:
    return isinstance(key, str) and bool(_NAME.fullmatch(key))


def _field_as_sql(name: str, features: Features) -> str:
    field = Field.named(name, features)
    return ".".join(f'"{part}"' for part in (field.column, *field.path))
