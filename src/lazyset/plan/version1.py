"""The digests that a stream state of version 1 holds. Users have stored them, so this module is frozen.

They go by names and printed text, and miss some differences. Use them for nothing but stream states. If a node or a
field is renamed, keep its spelling here. The samples in `tests/samples` fail if a digest changes.
"""

import dis
import hashlib
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache, partial
from types import CodeType, FunctionType
from typing import Any, NamedTuple

from lazyset.features import Features
from lazyset.plan import nodes
from lazyset.plan.node import Node, parameter_names
from lazyset.plan.source import Source
from lazyset.plan.steps import Call, Expression, Outputs

# The name of each step, and its fields. "-" is one that was always None. A newer step goes by its own.
_STEPS: dict[type, str] = {
    nodes.Scan: "Scan source names rows",
    nodes.Project: "Project names",
    nodes.Cast: "Cast targets",
    nodes.Slice: "Slice start stop step",
    nodes.Filter: "Filter - predicate",
    nodes.PythonFilter: "PythonFilter - call",
    nodes.WithColumns: "WithColumns - expressions",
    nodes.PythonMap: "PythonMap - call outputs",
    nodes.Generate: "Generate call shards declared",
    nodes.EditColumns: "EditColumns keep remove rename fill",
    nodes.WindowShuffle: "Mix salt size open_shards",
    nodes.Stride: "Stride index count even",
    nodes.Repeat: "Repeat times",
    nodes.Batch: "Batch size by drop_last",
    nodes.Pack: "Pack names length separately",
    nodes.Decode: "Decode threads",
    nodes.Concat: "Rotate width turn",
    nodes.Interleave: "Interleave salt weights stopping",
    nodes.Zip: "Beside padded",
}
_CALL = "verb input_columns with_indices with_rank batched batch_size drop_last_batch".split()
_OUTPUTS = "remove features keep_types use_json".split()
_CHANGING = frozenset("add append clear discard extend insert pop remove update".split())


def digest(*parts: object) -> str:
    """Returns sixteen hexadecimal digits for some bytes, or for the `repr` of other values."""
    hasher = hashlib.sha256()
    for part in parts:
        data = part if isinstance(part, bytes | memoryview) else repr(part).encode(errors="backslashreplace")
        hasher.update(b"%d:" % len(data))
        hasher.update(data)
    return hasher.hexdigest()[:16]


def step_digest(node: Node) -> str:
    """Returns the digest of a step's arguments, in terms that another machine shares. Code and seeds are left out."""
    spelling = _STEPS.get(type(node))
    name, *fields = spelling.split() if spelling else (type(node).__name__, *parameter_names(node))
    return digest(name, *(None if field == "-" else _argument(getattr(node, field)) for field in fields))[:10]


def options_digest(options: Mapping[str, Any], defaults: Mapping[str, Any]) -> str:
    """Returns the digest of a reader's options. With a function among them, no two are the same."""
    given = [(name, value) for name, value in options.items() if repr(value) != repr(defaults.get(name))]
    return digest(given, any("function" in repr(value) for _, value in given) and uuid.uuid4())


def function_signature(function: Callable[..., Any], kwargs: Mapping[str, Any]) -> str:
    """Returns a digest of a function's code, and of the numbers and strings that it has and does not seem to change.

    It is loose on purpose: a function's memory changes as it runs, and its stream must still resume.
    """
    values: list[object] = [*kwargs.values()]
    collections = [value for value in values if isinstance(value, list | set)]
    while isinstance(function, partial):
        values += [*function.args, *function.keywords.values()]
        function = function.func
    function = getattr(function, "__func__", function)
    if not isinstance(function, FunctionType):
        return digest(getattr(function, "__qualname__", type(function).__qualname__), _scalars(values))
    facts = _facts(function.__code__)
    values += function.__defaults__ or ()
    if not facts.rebinds:
        values += [function.__globals__.get(name) for name in facts.globals]
        for cell in function.__closure__ or ():
            with suppress(ValueError):
                values.append(cell.cell_contents)
    if _CHANGING.isdisjoint(function.__code__.co_names):
        values += [tuple(own) if isinstance(own, list) else frozenset(own) for own in collections]
    return digest(facts.digest, _scalars(values))


def _argument(value: object) -> object:
    match value:
        case Source():
            return value.signature
        case Expression():
            return value.text
        case Call():
            return [_argument(getattr(value, field)) for field in _CALL]
        case Outputs():
            return [_argument(getattr(value, field)) for field in _OUTPUTS]
        case Features():
            return value.to_dict()
        case Mapping():
            return [(key, _argument(item)) for key, item in value.items()]
        case tuple() | list():
            return [_argument(item) for item in value]
    return value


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


class _Facts(NamedTuple):
    globals: tuple[str, ...]
    rebinds: bool
    """Whether it assigns a global or enclosed name."""
    digest: str


@lru_cache(maxsize=1024)
def _facts(code: CodeType) -> _Facts:
    steps = list(_instructions(code))
    names = dict.fromkeys(step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME"))
    rebinds = any(
        step.opname in ("STORE_GLOBAL", "DELETE_GLOBAL")
        or (step.opname == "STORE_DEREF" and step.argval in code.co_freevars)
        for step in steps
    )
    return _Facts(tuple(names), rebinds, _code_digest(code))


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)


def _code_digest(code: CodeType) -> str:
    names = code.co_names, code.co_varnames, code.co_freevars
    constants = list(map(_constant, code.co_consts))
    return digest(code.co_code, code.co_exceptiontable, code.co_argcount, code.co_kwonlyargcount, constants, names)


def _constant(value: object) -> object:
    if isinstance(value, CodeType):
        return _code_digest(value)
    return sorted(map(repr, value)) if isinstance(value, frozenset) else value
