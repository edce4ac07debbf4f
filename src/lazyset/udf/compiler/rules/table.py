"""The table of rules, and what happens where none fits.

A function has the name that it has on the allow list, a method a dot and its name, and an operator its sign.
"""

import operator
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from lazyset.udf.compiler.frame import Frame
from lazyset.udf.compiler.rules.python import RESULT_KINDS, in_python
from lazyset.udf.compiler.values import Constant, Untranslatable, Value
from lazyset.udf.proof import allowed

F = TypeVar("F", bound=Callable[..., Value | None])

OPERATORS: dict[str, Callable[..., Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "//": operator.floordiv,
    "==": operator.eq,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "%": operator.mod,
    "**": operator.pow,
    "|": operator.or_,
    "negative": operator.neg,
    "not": operator.not_,
    "is": operator.is_,
    "in": lambda member, whole: member in whole,
    "item": operator.getitem,
    "slice": lambda whole, *bounds: whole[slice(*bounds)],
    "attribute": getattr,
    "concatenate": lambda *texts: "".join(texts),
    "set of": lambda *members: frozenset(members),
}


@dataclass(frozen=True)
class Known:
    """Among a rule's kinds: a constant of one of these. The rule is given the Python object."""

    kinds: Any = object


@dataclass(frozen=True)
class _Rule:
    compute: Callable[..., Value | None]
    kinds: tuple[Any, ...]
    keywords: bool

    def arguments(self, args: tuple[Value, ...]) -> list[Any] | None:
        """Returns the arguments as the rule takes them, or None if they are not of its kinds."""
        kinds = self.kinds[:-1] + (object,) * (len(args) - len(self.kinds) + 1) if ... in self.kinds else self.kinds
        if len(kinds) != len(args) or not all(map(_is_of, args, kinds)):
            return None
        return [arg.value if isinstance(kind, Known) else arg for arg, kind in zip(args, kinds, strict=True)]  # type: ignore[union-attr]


_rules: dict[str, list[_Rule]] = defaultdict(list)


def rule(name: str, *kinds: Any, keywords: bool = False) -> Callable[[F], F]:
    """Returns a decorator that enters a rule for arguments of these kinds. A last `...` stands for any others.

    A kind is a type, a tuple of types, `object` or `Known`. A rule that returns None leaves the case to the next.
    """

    def enter(compute: F) -> F:
        _rules[name].append(_Rule(compute, kinds, keywords))
        return compute

    return enter


def apply(frame: Frame, name: str, /, *args: Value, **kwargs: Value) -> Value:
    """Returns the result of an operation: from Python if it is the same in every row, or else by a rule."""
    operation = python_operation(name)
    is_constant = all(isinstance(each, Constant) for each in (*args, *kwargs.values()))
    if operation and is_constant and args and (result := _folded(operation, args, kwargs)):
        return result
    for candidate in _rules.get(name, ()):
        fitting = candidate.arguments(args) if candidate.keywords or not kwargs else None
        if fitting is not None and (found := candidate.compute(frame, *fitting, **kwargs)) is not None:
            return found
    if operation and name in RESULT_KINDS:
        return in_python(frame, RESULT_KINDS[name], operation, *args, **kwargs)
    raise Untranslatable(f"{name.rpartition(':')[2]} of {' and '.join(arg.kind.__name__ for arg in args)}")


def python_operation(name: str) -> Callable[..., Any] | None:
    """Returns what Python does for an operation, or None if that may change an argument."""
    if name in OPERATORS:
        return OPERATORS[name]
    if name in allowed.RULES and allowed.RULES[name].changes:
        return None
    if name.startswith("."):
        return partial(_call_method, name[1:])
    return allowed.resolve(name) if name in allowed.RULES else None


def _call_method(name: str, owner: Any, /, *args: Any, **kwargs: Any) -> Any:
    return getattr(owner, name)(*args, **kwargs)


def _folded(operation: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Constant | None:
    try:
        result = operation(*(arg.value for arg in args), **{name: each.value for name, each in kwargs.items()})
    except Exception as error:
        raise Untranslatable(f"a constant that raises {type(error).__name__}") from None
    return None if isinstance(result, Iterator) else Constant(result)


def _is_of(value: Value, kind: Any) -> bool:
    if isinstance(kind, Known):
        return isinstance(value, Constant) and _is_of(value, kind.kinds)
    return kind is object or value.kind in (kind if isinstance(kind, tuple) else (kind,))
