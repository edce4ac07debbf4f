"""The identity of a plan's rows."""

from collections.abc import Callable
from weakref import WeakKeyDictionary

from lazyset.plan.identity.values import identity_or_unique
from lazyset.plan.node import Node, parameter_names
from lazyset.plan.source import Source
from lazyset.plan.steps import Call, Expression, Outputs

_known: WeakKeyDictionary[Node, str] = WeakKeyDictionary()


def plan_identity(node: Node, result_identity: Callable[[Node], str]) -> str:
    """Returns a name that only these rows have. A step that is not repeatable counts by the content of its result."""
    if node not in _known:
        inputs = [plan_identity(child, result_identity) for child in node.children]
        parameters = [_content(getattr(node, name)) for name in parameter_names(node)]
        result = None if node.is_repeatable else result_identity(node)
        _known[node] = identity_or_unique(type(node), inputs, parameters, result)
    return _known[node]


def _content(value: object) -> object:
    match value:
        case Source() | Expression() | Call():
            return value.identity
        case Outputs():  # The identity of a call covers its outputs.
            return None
        case tuple():
            return tuple(map(_content, value))
    return value
