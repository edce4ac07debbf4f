"""Telling apart the things that a function may capture: the user's own from a library's, fixed from changing."""

import sys
from collections import deque
from contextlib import suppress
from enum import EnumType
from functools import partial, partialmethod
from importlib.util import find_spec
from types import BuiltinFunctionType, CellType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

from lazyset.execution.functions.bytecode import facts_of, is_users_file
from lazyset.plan.fingerprint import digest

_CONTAINERS = (list, dict, set, deque, bytearray)
_SCALARS = (bool, int, float, str, bytes, type(None))
_MADE_BY_PYTHON = {"_abc_impl", "_field_defaults", "_fields", "_is_protocol", "_is_runtime_protocol", "model_config"}

_file_digests: dict[int, tuple[object, str]] = {}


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
    members: dict[str, object] = {}
    fields, is_enum = field_defaults(cls), isinstance(cls, EnumType)
    for name, member in vars(cls).items():
        hidden = name.startswith("__") or name in _MADE_BY_PYTHON or name in fields or (is_enum and name[0] == "_")
        for place, part in enumerate(_parts_of(member)):
            if isinstance(part, FunctionType):
                if goes_by_value(part) and not (fields and name.startswith("__") and _is_generated(part)):
                    members[f"{name} {place}"] = part
            elif not hidden:
                members[f"{name} {place}"] = part
    return members


def _parts_of(member: Any) -> list[object]:
    """The functions and values that a method, a property or a decorator is made of."""
    if isinstance(member, property):
        return [part for own in (member.fget, member.fset, member.fdel) if own for part in _parts_of(own)]
    if isinstance(member, partial | partialmethod):
        return [*_parts_of(member.func), (member.args, member.keywords)]
    if isinstance(member, MethodType):
        return [member.__func__, member.__self__]
    users = is_users_module(sys.modules.get(type(member).__module__))
    if isinstance(member, FunctionType | type) or not hasattr(member, "__get__") or users:
        return [member]
    inner = [getattr(member, name) for name in ("__func__", "__wrapped__", "func") if hasattr(member, name)]
    return _parts_of(inner[0]) if inner else list(filter(goes_by_value, getattr(member, "__dict__", {}).values()))


def field_defaults(cls: type) -> dict[str, object]:
    """The fields of an enum, a dataclass, a named tuple or a pydantic model, each with its value or how it gets one."""
    own = vars(cls)
    if isinstance(cls, EnumType):
        return {name: member.value for name, member in own["_member_map_"].items()}
    if isinstance(own.get("_fields"), tuple) and issubclass(cls, tuple):
        return dict.fromkeys(own["_fields"]) | own.get("_field_defaults", {})
    fields = own.get("__dataclass_fields__") or own.get("__pydantic_fields__") or {}
    return {name: (field.default, field.default_factory) for name, field in fields.items()}


def module_stamp(module: ModuleType) -> str:
    """A digest of its file and its constants. A module that is passed around may be asked for any of its names."""
    constants = [item for item in vars(module).items() if type(item[1]) in _SCALARS and not item[0].startswith("__")]
    return digest(_file_digest(module.__spec__, vars(module).get("__file__")), constants)


def _file_digest(spec: object, path: str | None) -> str | None:
    """As it was when this import of the module was first seen. A reload gives it another spec."""
    if id(spec) not in _file_digests and spec and path:
        with suppress(OSError), open(path, "rb") as file:
            _file_digests[id(spec)] = spec, digest(file.read())
    return _file_digests.get(id(spec), (None, None))[1]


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
