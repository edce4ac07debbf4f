"""A name for a stream's function that outlasts its process, and what the function has seen."""

from collections.abc import Callable, Mapping
from functools import partial
from types import FunctionType
from typing import Any

from lazyset.execution.functions.bytecode import facts_of
from lazyset.execution.functions.captures import cell_contents
from lazyset.plan.fingerprint import digest

_CHANGING = frozenset("add append clear discard extend insert pop remove update".split())


def signature_of(function: Callable[..., Any], kwargs: Mapping[str, Any]) -> str:
    """A digest of its code and of the numbers and strings that it is given or captures, and does not seem to change."""
    values: list[object] = [*kwargs.values()]
    collections = [value for value in values if isinstance(value, list | set)]
    while isinstance(function, partial):
        values += [*function.args, *function.keywords.values()]
        function = function.func
    function = getattr(function, "__func__", function)
    if not isinstance(function, FunctionType):
        return digest(getattr(function, "__qualname__", type(function).__qualname__), _scalars(values))
    facts = facts_of(function.__code__)
    values += function.__defaults__ or ()
    if not facts.rebinds:
        values += [function.__globals__.get(name) for name in facts.globals]
        values += [value for cell in function.__closure__ or () for value in cell_contents(cell)]
    if _CHANGING.isdisjoint(function.__code__.co_names):
        values += [tuple(own) if isinstance(own, list) else frozenset(own) for own in collections]
    return digest(facts.digest, _scalars(values))


def _scalars(values: list[object]) -> list[object]:
    found: list[object] = []
    for value in values:
        if type(value) in (bool, int, float, str, bytes):
            found.append(value)
        elif type(value) is tuple:
            found.append(_scalars(list(value)))
        elif type(value) is frozenset:
            found.append(sorted(map(repr, _scalars(list(value)))))
    return found
