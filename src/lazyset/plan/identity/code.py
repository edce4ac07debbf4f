"""What code consists of, and whose it is. The user's own counts by value, and a library's by its name and version."""

import dis
import hashlib
import marshal
import os
import site
import sys
import sysconfig
from collections.abc import Iterator
from dataclasses import is_dataclass
from functools import cache, lru_cache
from importlib import import_module
from importlib.util import find_spec
from inspect import CO_ASYNC_GENERATOR, CO_COROUTINE, CO_GENERATOR, CO_VARARGS, CO_VARKEYWORDS, Signature, signature
from itertools import takewhile
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

import lazyset.errors

_FLAGS = CO_VARARGS | CO_VARKEYWORDS | CO_GENERATOR | CO_COROUTINE | CO_ASYNC_GENERATOR

# These are worked out from a class's other members, and hold addresses or change as the class is used.
_DERIVED_MEMBERS = frozenset(
    "__annotate__ __annotate_func__ __annotations__ __annotations_cache__ __classdictcell__ __dict__ __firstlineno__ "
    "__signature__ __slotnames__ __weakref__ _abc_impl _value2member_map_ __pydantic_core_schema__ "
    "__pydantic_parent_namespace__ __pydantic_serializer__ __pydantic_setattr_handlers__ __pydantic_validator__".split()
)


_LOADS_FROM_OUTSIDE = ("NAME", "GLOBAL", "GLOBALS", "DEREF")

Path = tuple[str, ...]


class Mentions(NamedTuple):
    """The names in a function's code, and in the functions inside it."""

    globals: tuple[str, ...]
    imports: tuple[str, ...]
    paths: dict[str, list[Path]]
    """For each global or enclosed variable, the attributes that follow it in each place where it is read."""
    texts: tuple[str, ...]


def nested_code(code: CodeType) -> Iterator[CodeType]:
    """Yields the code, and that of the functions and comprehensions inside it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested_code(constant)


def instructions_in(code: CodeType) -> Iterator[dis.Instruction]:
    """Yields the instructions of the code, and of the functions and comprehensions inside it."""
    for inner in nested_code(code):
        yield from dis.get_instructions(inner)


@lru_cache(maxsize=1024)
def mentions_in(code: CodeType) -> Mentions:
    steps = [step for step in instructions_in(code) if step.opname != "EXTENDED_ARG"]
    global_names, paths = dict[str, None](), dict[str, list[Path]]()
    for index, step in enumerate(steps):
        if step.opname.startswith("LOAD") and step.opname.endswith(_LOADS_FROM_OUTSIDE):
            attributes = takewhile(_loads_an_attribute, (steps[after] for after in range(index + 1, len(steps))))
            paths.setdefault(step.argval, []).append(tuple(load.argval for load in attributes))
            if not step.opname.endswith("DEREF"):
                global_names[step.argval] = None
    return Mentions(
        tuple(global_names),
        tuple(dict.fromkeys(step.argval for step in steps if step.opname == "IMPORT_NAME")),
        paths,
        tuple(constant for inner in nested_code(code) for constant in inner.co_consts if isinstance(constant, str)),
    )


def _loads_an_attribute(step: dis.Instruction) -> bool:
    return step.opname in ("LOAD_ATTR", "LOAD_METHOD")


def through_modules(value: object, path: Path) -> object:
    """Returns what the path leads to, as far as it runs through the members of the user's own modules."""
    for name in path:
        if not is_users_module(value) or name not in vars(value):
            break
        value = vars(value)[name]
    return value


@lru_cache(maxsize=1024)
def code_identity(code: CodeType) -> str:
    """Returns a digest of what the code does. Its file and line numbers are left out, so moving it changes nothing."""
    arguments = code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount, code.co_flags & _FLAGS
    names = code.co_names, code.co_varnames, code.co_freevars, code.co_cellvars
    constants = tuple(map(_constant, code.co_consts))
    return hashlib.sha256(marshalled((code.co_code, code.co_exceptiontable, arguments, names, constants))).hexdigest()


def marshalled(value: Any) -> bytes:
    """Returns plain values as bytes. Later versions of the format would also tell which objects are shared."""
    return marshal.dumps(value, 2)


def _constant(value: object) -> object:
    """Returns a constant in a form for marshal. Code, sets and slices become lists, which no other constant is."""
    match value:
        case CodeType():
            return ["code", code_identity(value)]
        case frozenset():
            return ["set", sorted(map(marshalled, value))]
        case slice():
            return ["slice", value.start, value.stop, value.step]
        case tuple():
            return tuple(map(_constant, value))
    return value


def closure_of(function: FunctionType) -> dict[str, Any]:
    """Returns the values of the enclosed variables that have one."""
    values = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        try:
            values[name] = cell.cell_contents
        except ValueError:
            continue
    return values


def class_members(cls: type) -> dict[str, object]:
    """Returns all that was written in a class's body, or set on the class later."""
    members = {name: member for name, member in vars(cls).items() if name not in _DERIVED_MEMBERS}
    members["__annotations__"] = _annotations_of(cls)
    if is_dataclass(cls) and (cls.__doc__ or "").startswith(f"{cls.__name__}("):
        del members["__doc__"]  # It was made up from the defaults, with their addresses.
    if validators := members.get("__pydantic_decorators__"):  # Each also holds the address of its class.
        kinds = (getattr(validators, kind) for kind in validators.__dataclass_fields__)
        members["__pydantic_decorators__"] = [
            {name: decorator.info for name, decorator in kind.items()} for kind in kinds
        ]
    return members


def _annotations_of(cls: type) -> dict[str, Any]:
    try:
        return getattr(cls, "__annotations__", {})
    except NameError:  # From Python 3.14 on, one may name what does not exist.
        library = import_module("annotationlib")
        return library.get_annotations(cls, format=library.Format.STRING)


def parameters_of(function: FunctionType) -> Signature:
    """Returns the function's own signature, without evaluating its annotations."""
    bare = FunctionType(function.__code__, {}, None, function.__defaults__, function.__closure__)
    bare.__kwdefaults__ = function.__kwdefaults__
    return signature(bare)


def library_name(value: Any) -> tuple[str, str, str] | None:
    """Returns the module, name and version of a library's function or class, if that name really leads to it."""
    found: Any = sys.modules.get(getattr(value, "__module__", None) or "")
    if found is None or is_users_module(found):
        return None
    if isinstance(value, FunctionType) and is_users_file(value.__code__.co_filename):
        return None
    for name in value.__qualname__.split("."):
        found = getattr(found, "__dict__", {}).get(name)
    is_native = isinstance(value, type) and "__module__" not in vars(value)  # As the class of None is.
    if getattr(found, "__func__", found) is value or is_native:
        return value.__module__, value.__qualname__, version_of(value.__module__)
    return None


def version_of(module: str) -> str:
    """Returns the version of the package that holds a module, or nothing if it states none."""
    package = module.partition(".")[0]
    version = getattr(sys.modules.get(package), "__dict__", {}).get("__version__")
    # Results outlast lazyset's own releases, unless the version of their layout says otherwise.
    return version if isinstance(version, str) and package != "lazyset" else ""


@lru_cache(maxsize=4096)
def is_users_file(path: str) -> bool:
    """Tells whether code from this file is the user's own, as opposed to Python's or an installed library's."""
    if path.startswith("<"):
        return not path.startswith("<frozen")
    real = os.path.realpath(path)
    # Another environment's packages may be on the path too.
    return not real.startswith(_library_folders()) and f"{os.sep}site-packages{os.sep}" not in real


def is_users_module(value: object) -> bool:
    if not isinstance(value, ModuleType) or value.__name__ in sys.builtin_module_names:
        return False
    if getattr(vars(value).get("__spec__"), "origin", None) in ("built-in", "frozen"):
        return False
    path = vars(value).get("__file__") or next(iter(vars(value).get("__path__") or ()), None)
    if path is None and (parent := sys.modules.get(value.__name__.rpartition(".")[0])):
        return is_users_module(parent)
    return value.__name__ == "__main__" or path is None or is_users_file(path)


def is_library(package: str) -> bool:
    """Tells whether importing this top-level name would give a library, without importing it."""
    if package in sys.modules:
        return not is_users_module(sys.modules[package])
    spec = find_spec(package) if package else None
    return spec is not None and (spec.origin in ("built-in", "frozen") or not is_users_file(spec.origin or ""))


@cache
def _library_folders() -> tuple[str, ...]:
    paths = sysconfig.get_paths()
    folders = [paths[key] for key in ("stdlib", "platstdlib", "purelib", "platlib")]
    folders += [*site.getsitepackages(), site.getusersitepackages(), os.path.dirname(lazyset.errors.__file__)]
    return tuple(os.path.join(os.path.realpath(folder), "") for folder in folders)
