"""A function as it is now, with all that it captures: to copy, to compare with later, and to name.

The user's own functions and modules are taken by value. Classes and library code are only referred to.
"""

import io
import logging
import pickle
import random
import sys
import uuid
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import is_dataclass
from functools import lru_cache, partial
from types import BuiltinFunctionType, CellType, CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from lazyset.execution.functions.bytecode import doubt_of_name, facts_of, is_users_file
from lazyset.execution.functions.captures import (
    cell_contents,
    field_defaults,
    goes_by_value,
    holds_empty_container,
    is_self_contained,
    is_sentinel,
    is_users_module,
    is_users_package,
    module_stamp,
    own_members,
)
from lazyset.execution.functions.doubt import Doubt
from lazyset.plan.fingerprint import digest

_MOST_BYTES = 64 << 20
_MOST_OBJECTS = 300_000
_ATOMS = frozenset({str, int, float, bool, bytes, type(None), tuple, list, dict})
_GENERATORS = (random.Random, np.random.RandomState, np.random.Generator)


class Snapshot:
    def __init__(self, value: object, *, with_tokenizers: bool = True) -> None:
        sink = _BoundedSink()
        pickler = _Pickler(sink, with_tokenizers)
        try:
            pickler.note_captured(value)
            pickler.dump(value)
        except Exception:  # Any object may refuse to be pickled, in any way.
            pickler.doubt |= Doubt.UNFROZEN
        self._data, self._referred = sink.getvalue(), pickler.referred
        self.doubt = pickler.doubt
        self.has_tokenizer = pickler.has_tokenizer
        self.packages = pickler.packages
        """The libraries that it uses."""
        self.digest = uuid.uuid4().hex[:16] if Doubt.UNFROZEN in self.doubt else digest(self._data)

    def thaw(self) -> Any:
        """A copy of the value, or None if none can be made."""
        if Doubt.UNFROZEN not in self.doubt:
            with suppress(Exception):
                return _Unpickler(io.BytesIO(self._data), self._referred).load()
        return None


class _BoundedSink(io.BytesIO):
    def write(self, data: Any) -> int:
        if self.tell() + memoryview(data).nbytes > _MOST_BYTES:
            raise OverflowError("too large to copy")
        return super().write(data)


class _ModuleView(NamedTuple):
    """One of the user's modules, and the attribute names that a function uses."""

    module: ModuleType
    names: frozenset[str]


class _Pickler(pickle.Pickler):
    def __init__(self, sink: io.BytesIO, with_tokenizers: bool) -> None:
        super().__init__(sink, protocol=5)
        self._with_tokenizers, self.has_tokenizer = with_tokenizers, False
        self.referred: list[object] = []
        self.doubt = Doubt.NONE
        self.packages: set[str] = set()
        self._places: dict[int, tuple[int, object]] = {}
        self._globals: dict[int, dict[str, Any]] = {}
        self._views: dict[tuple[int, frozenset[str]], _ModuleView] = {}
        self._texts: dict[str, str] = {}
        self._objects = 0

    def persistent_id(self, value: Any) -> Any:
        """For what is referred to: its place in `referred`, and a description that is the same in any process."""
        self._objects += 1
        if self._objects > _MOST_OBJECTS:
            raise OverflowError("too many objects to copy")
        if type(value) is str:  # One object for equal texts, since a pickle tells a repeated object from an equal one.
            return self._texts.setdefault(value, value)
        if type(value) in _ATOMS:
            return None
        if id(value) in self._places:
            return (self._places[id(value)][0], None)
        kept, description = self._refer(value)
        if description is None:
            return None
        self._places[id(value)] = len(self.referred), value
        self.referred.append(kept)
        return (len(self.referred) - 1, description)

    def _refer(self, value: Any) -> tuple[object, object]:
        if _is_tokenizer(type(value)):  # type: ignore[arg-type]
            self.has_tokenizer = True
            if not self._with_tokenizers:
                users = is_users_module(sys.modules.get(type(value).__module__))
                held = getattr(value, "__dict__", {}).values() if users else ()  # Such as a vocabulary that it fills.
                return value, (
                    "a tokenizer",
                    [each for each in held if isinstance(each, Collection) and not isinstance(each, str)],
                )
        if isinstance(value, _GENERATORS):
            self.doubt |= Doubt.RANDOM
        elif isinstance(value, logging.Logger):
            self.doubt |= Doubt.WRITES
        elif isinstance(value, Iterator):
            self.doubt |= Doubt.MEMORY
        if type(value) in (set, frozenset):
            twin = value.copy()
            self.doubt |= Doubt.NONE if list(twin) == list(value) else Doubt.SHARED
            return twin, sorted(value, key=repr)  # Their own order differs between processes.
        if isinstance(value, CodeType):
            return value, facts_of(value).digest
        if isinstance(value, type):
            return value, self._describe_class(value)
        if isinstance(value, ModuleType):
            self.doubt |= doubt_of_name(value.__name__.rpartition(".")[2]) & Doubt.RANDOM
            self.doubt |= Doubt.UNFROZEN if is_users_module(value) else Doubt.NONE
            return value, self._describe_library(value.__name__)
        if isinstance(value, FunctionType) and not goes_by_value(value):
            return value, (
                self._describe_library(value.__module__),
                value.__qualname__,
                facts_of(value.__code__).digest,
            )
        if hasattr(value, "cache_info") and hasattr(value, "__wrapped__"):
            self.doubt |= Doubt.SHARED if goes_by_value(value.__wrapped__) else Doubt.NONE
            return value, ("cached", value.__wrapped__)
        if hasattr(type(value), "_frozen"):  # A dataset, whose rows never change.
            frozen: tuple[object, str] = value._frozen()
            return frozen
        return value, ("sentinel", type(value)) if is_sentinel(value) else None

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, FunctionType):
            return self._reduce_function(value)
        if isinstance(value, CellType):
            return CellType, (), cell_contents(value), None, None, _fill_cell
        if isinstance(value, _ModuleView):
            members = {name: vars(value.module)[name] for name in sorted(value.names) if name in vars(value.module)}
            self.note_captured(*members.values())
            members = {name: self._viewed(member, value.names) for name, member in members.items()}
            return _new_module, (value.module.__name__, module_stamp(value.module)), members, None, None, _fill_module
        return NotImplemented

    def note_captured(self, *values: object) -> None:
        for value in values:
            if isinstance(value, FunctionType | BuiltinFunctionType) and not goes_by_value(value):
                self.doubt |= doubt_of_name(value.__name__)
            if holds_empty_container(value):
                self.doubt |= Doubt.MEMORY

    def _reduce_function(self, function: FunctionType) -> Any:
        code, cells = function.__code__, function.__closure__ or ()
        facts, scope = facts_of(code), function.__globals__
        used = {name: scope[name] for name in facts.globals if name in scope}
        enclosed = {
            name: value for name, cell in zip(code.co_freevars, cells, strict=True) for value in cell_contents(cell)
        }
        if is_users_file(code.co_filename):
            captured = used | enclosed
            self.doubt |= facts.doubt
            self.note_captured(
                *captured.values(), *function.__defaults__ or (), *(function.__kwdefaults__ or {}).values()
            )
            if any(
                not isinstance(captured.get(name), ModuleType) or is_users_module(captured[name])
                for name in facts.changed
            ):
                self.doubt |= Doubt.MEMORY
            if "getattr" in facts.globals and any(map(is_users_module, captured.values())):
                self.doubt |= Doubt.UNFROZEN
            self._note_imports(facts.imports)
        used = {name: self._viewed(value, facts.attributes) for name, value in used.items()}
        cells = tuple(
            CellType(self._viewed(enclosed[name], facts.attributes)) if is_users_module(enclosed.get(name)) else cell
            for name, cell in zip(code.co_freevars, cells, strict=True)
        )
        if not is_users_file(code.co_filename):
            return (
                _new_library_function,
                (code, sys.modules[scope["__name__"]], cells),
                _state(function, {}),
                None,
                None,
                _fill_function,
            )
        shared = self._globals.setdefault(id(scope), {"__name__": scope.get("__name__")})
        return _new_function, (code, shared, cells), _state(function, used), None, None, _fill_function

    def _viewed(self, value: object, names: frozenset[str]) -> object:
        if not is_users_module(value):
            return value
        assert isinstance(value, ModuleType)
        return self._views.setdefault((id(value), names), _ModuleView(value, names))

    def _note_imports(self, imports: frozenset[str]) -> None:
        for name in imports:
            package = name.partition(".")[0]
            self.packages.add(package)
            if is_users_package(package):
                self.doubt |= Doubt.UNFROZEN
            self.doubt |= doubt_of_name(name.rpartition(".")[2]) & Doubt.RANDOM

    def _describe_library(self, module: str | None) -> tuple[str | None, str]:
        package = (module or "").partition(".")[0]
        self.packages.add(package)
        version = vars(sys.modules.get(package, sys)).get("__version__")
        return module, version if isinstance(version, str) else ""

    def _describe_class(self, cls: type) -> object:
        if not is_users_module(sys.modules.get(cls.__module__) or ModuleType(cls.__module__)):
            return self._describe_library(cls.__module__), cls.__qualname__
        members = own_members(cls)
        if not all(map(is_self_contained, members.values())):
            self.doubt |= Doubt.SHARED
        written = cls.__doc__ if not is_dataclass(cls) else None  # A dataclass makes one up, with addresses in it.
        return cls.__qualname__, cls.__bases__, written, field_defaults(cls), members


class _Unpickler(pickle.Unpickler):
    def __init__(self, data: io.BytesIO, referred: list[object]) -> None:
        super().__init__(data)
        self._referred = referred

    def persistent_load(self, reference: Any) -> Any:
        return reference if isinstance(reference, str) else self._referred[reference[0]]


@lru_cache(1024)
def _is_tokenizer(cls: type) -> bool:
    return any("tokenizer" in base.__name__.lower() for base in cls.__mro__)


def _state(function: FunctionType, used: dict[str, object]) -> tuple[Any, ...]:
    return used, function.__name__, function.__defaults__, function.__kwdefaults__, vars(function)


def _new_function(code: CodeType, scope: dict[str, Any], cells: tuple[CellType, ...]) -> FunctionType:
    scope.setdefault("__builtins__", __builtins__)
    return FunctionType(code, scope, closure=cells)


def _new_library_function(code: CodeType, module: ModuleType, cells: tuple[CellType, ...]) -> FunctionType:
    return FunctionType(code, vars(module), closure=cells)


def _fill_function(function: FunctionType, state: tuple[Any, ...]) -> None:
    used, function.__name__, function.__defaults__, function.__kwdefaults__, attributes = state
    function.__globals__.update(used)
    vars(function).update(attributes)


def _fill_cell(cell: CellType, contents: tuple[object, ...]) -> None:
    if contents:
        cell.cell_contents = contents[0]


def _new_module(name: str, stamp: str) -> ModuleType:
    """The stamp is there for the digest."""
    module = ModuleType(name)
    if name in sys.modules:  # For the names that no code spells out.
        vars(module)["__getattr__"] = partial(getattr, sys.modules[name])
    return module


def _fill_module(module: ModuleType, members: dict[str, object]) -> None:
    vars(module).update(members)
