"""Names for plans: equal plans over unchanged data get equal names, in any process."""

import dataclasses
import hashlib
from collections.abc import Mapping
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from lazyset.features import Features
from lazyset.plan.nodes import Foreign, Memo, Node
from lazyset.plan.source import Source
from lazyset.plan.steps import Call, Expression, Outputs

_known: WeakKeyDictionary[Node, str] = WeakKeyDictionary()


def digest(*parts: object) -> str:
    """Sixteen hexadecimal digits for some bytes, or for values whose `repr` says all about them."""
    hasher = hashlib.sha256()
    for part in parts:
        data = part if isinstance(part, bytes | memoryview) else repr(part).encode(errors="backslashreplace")
        hasher.update(b"%d:" % len(data))
        hasher.update(data)
    return hasher.hexdigest()[:16]


def fingerprint(node: Node) -> str:
    if node not in _known:
        _known[node] = digest(type(node).__name__, *_fields(node, *["query"] * isinstance(node, Foreign)))
    return _known[node]


def portable_parameters(node: Node, *ignored: str) -> list[object]:
    """What a node itself does, in terms that another machine shares. A function's code is left out."""
    ignored += ("child", "parts")
    values = [getattr(node, field.name) for field in dataclasses.fields(node) if field.name not in ignored]
    return [type(node).__name__, *map(_portable, values)]


def _portable(value: object) -> object:
    match value:
        case Source():
            return value.signature
        case Expression():
            return value.text
        case Call():
            return _fields(value, "function", "presenter", "site", "kwargs", "identity")
        case tuple():
            return [_portable(item) for item in value]
    return describe(value)


def _fields(record: Any, *ignored: str) -> list[object]:
    names = [field.name for field in dataclasses.fields(record) if field.name not in ignored]
    return [describe(getattr(record, name)) for name in names]


def describe(value: object) -> object:
    """A node's parameter as plain values for `digest`."""
    match value:
        case Node():
            return fingerprint(value)
        case Source() | Expression():
            return value.fingerprint
        case Call():
            return [value.presenter.name, *_fields(value, "function", "presenter", "site", "kwargs")]
        case Outputs():
            return _fields(value)
        case Memo():
            return None
        case Features():
            return value.to_dict()
        case np.ndarray():
            return digest(value.tobytes())
        case Mapping():
            return [(key, describe(item)) for key, item in value.items()]
        case tuple() | list():
            return [describe(item) for item in value]
    return value
