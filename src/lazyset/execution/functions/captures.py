"""Telling apart the things that a function may capture: the user's own from a library's, fixed from changing."""

import sys
from collections import deque
from enum import EnumType
from functools import partial
from importlib.util import find_spec
from types import BuiltinFunctionType, CellType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

from lazyset.execution.functions.bytecode import facts_of, is_users_file

_CONTAINERS = (list, dict, set, deque, bytearray)


def goes_by_value(function: object) -> bool:
    """A library's closure does too, since it may be a decorator around the user's function."""
    if not isinstance(function, FunctionType):
        return False
    code = function.__code__
    return is_users_file(code.co_filename) or ("<locals>" in code.co_qualname and bool(function.__closure__))


def is_sentinel(value: object) -> bool:
    """Whether it holds nothing, and so can only matter by being itself."""
    cls = type(value)
    if cls is object:
        return True
    plain = cls.__bases__ == (object,) and getattr(value, "__dict__", None) == {} and cls.__new__ is object.__new__
    return plain and not hasattr(cls, "__slots__") and not is_users_module(sys.modules.get(cls.__module__))


def is_users_module(value: object) -> bool:
    if not isinstance(value, ModuleType) or value.__name__ in sys.builtin_module_names:
        return False
    path = vars(value).get("__file__") or next(iter(vars(value).get("__path__") or ()), None)
    if path is None and (parent := sys.modules.get(value.__name__.rpartition(".")[0])):
        return is_users_module(parent)
    return value.__name__ == "__main__" or path is None or is_users_file(path)


def is_users_package(name: str) -> bool:
    """Without importing it."""
    if name in sys.modules:
        return is_users_module(sys.modules[name])
    spec = find_spec(name) if name else None
    return spec is None or (spec.origin not in ("built-in", "frozen") and is_users_file(spec.origin or ""))


def own_members(cls: type) -> dict[str, object]:
    """The methods and values that the user wrote in a class, apart from its fields."""
    if isinstance(cls, EnumType):
        return {name: member for name, member in vars(cls).items() if goes_by_value(member)}
    members: dict[str, object] = {}
    fields = field_defaults(cls)
    for name, member in vars(cls).items():
        member = getattr(member, "__func__", None) or getattr(member, "fget", None) or getattr(member, "func", member)
        if isinstance(member, FunctionType):
            if goes_by_value(member) and not (fields and name.startswith("__") and _is_generated(member)):
                members[name] = member
        elif not (name.startswith(("__", "_abc", "_field")) or name in fields or hasattr(member, "__get__")):
            members[name] = member
    return members


def field_defaults(cls: type) -> dict[str, str]:
    """The fields of an enum, a dataclass or a named tuple, each with its value as text."""
    names = vars(cls).get("_member_map_") or vars(cls).get("__dataclass_fields__") or vars(cls).get("_fields") or ()
    return {name: repr(getattr(cls, name, None)) for name in names}


def _is_generated(method: FunctionType) -> bool:
    return method.__code__.co_filename == "<string>" or hasattr(method, "__wrapped__")


def is_self_contained(member: object) -> bool:
    """Whether nothing that the user does later, short of editing the class, changes what this member does."""
    if not isinstance(member, FunctionType):
        return False
    scope = member.__globals__
    used = [scope[name] for name in facts_of(member.__code__).globals if name in scope]
    used += [value for cell in member.__closure__ or () for value in cell_contents(cell)]
    code = ModuleType | FunctionType | BuiltinFunctionType | type
    return all(isinstance(value, code) and not goes_by_value(value) and not is_users_module(value) for value in used)


def holds_empty_container(value: object, depth: int = 6) -> bool:
    if isinstance(value, _CONTAINERS) and not value:
        return True
    inner: Any = ()
    if isinstance(value, dict):
        inner = value.values()
    elif isinstance(value, list | tuple):
        inner = value
    elif isinstance(value, partial):
        inner = [value.func, *value.args, *value.keywords.values()]
    elif isinstance(value, MethodType | BuiltinFunctionType):
        inner = [value.__self__]
    elif isinstance(value, SimpleNamespace) or is_users_module(sys.modules.get(type(value).__module__)):
        inner = getattr(value, "__dict__", {}).values()
    return depth > 0 and len(inner) < 1000 and any(holds_empty_container(each, depth - 1) for each in inner)


def cell_contents(cell: CellType) -> tuple[object, ...]:
    try:
        return (cell.cell_contents,)
    except ValueError:
        return ()
