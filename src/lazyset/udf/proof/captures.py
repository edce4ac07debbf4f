"""All that a proved function uses from outside itself: describing it for the proof, naming it, and copying it."""

import builtins
import copy
import datetime
import inspect
import marshal
import operator
import re
from collections import Counter, OrderedDict
from collections.abc import Callable, Collection
from decimal import Decimal
from enum import Enum, EnumType
from functools import partial
from itertools import chain
from types import (
    BuiltinMethodType,
    CellType,
    FunctionType,
    MemberDescriptorType,
    MethodDescriptorType,
    MethodType,
    ModuleType,
)
from typing import Any

import numpy as np

from lazyset.features import ClassLabel
from lazyset.plan.identity.code import closure_of, is_users_file
from lazyset.plan.identity.values import SCALARS, is_flat, is_plain
from lazyset.udf.proof.allowed import RULES, listed_name
from lazyset.udf.proof.objects import interface_of
from lazyset.udf.proof.values import DATA, NOTHING, Capture, Kind, Listed, Method, Obstacle, Text, Value, either

_CONSTANTS = SCALARS | {range, re.Pattern, Decimal}
_CONSTANTS |= {datetime.date, datetime.datetime, datetime.time, datetime.timedelta, datetime.timezone}
# Not `defaultdict`, which changes when it is read.
_DICTS = (dict, OrderedDict, Counter)
_CONTAINERS: dict[type, tuple[Kind, ...]] = {
    **dict.fromkeys((list, *_DICTS), (Kind.DATA, Kind.SHARED)),
    tuple: (Kind.DATA,),
    set: (Kind.SET, Kind.SHARED),
    frozenset: (Kind.SET,),
}
_NESTED = Value.of(Kind.DATA, Kind.SHARED, holding=[Value.of(Kind.DATA, Kind.SHARED)])
_MOST_KNOWN_TEXTS = 64
_MOST_WATCHED_ITEMS = 32
_TUPLE_FIELD = type(inspect.getattr_static(inspect.Attribute, "name"))


class Captures:
    def __init__(self) -> None:
        self._captures: dict[int, Capture] = {}
        self._values: dict[int, tuple[object, Value | None]] = {}
        """Each container with what it holds, or with None while that is being found."""
        self.listed: set[str] = set()
        """The entries of the allow list that are used."""
        self.array_sizes: dict[int, int] = {}

    def value_of(self, target: Any) -> Value:
        """Returns what the proof may know of an object. A dict is not looked into until `opened` is called."""
        cls = type(target)
        if cls is str:
            return Value.of(Text(target))
        if target is None:
            return NOTHING
        if _is_constant(target):
            return DATA
        if cls is np.ndarray and not target.dtype.hasobject:
            self.array_sizes[id(target)] = target.nbytes
            return DATA | Value.of(Kind.SHARED, Kind.ARRAY)
        if cls in _CONTAINERS and cls is not dict:
            return self._container(target)
        if name := listed_name(target):
            self.listed.add(name)
            return Value.of(Listed(name))
        if cls is MethodDescriptorType and target.__objclass__ is str and f".{target.__name__}" in RULES:
            return Value.of(Method(target.__name__, None))
        return Value.of(self._captures.setdefault(id(target), Capture(target)))

    def opened(self, value: Value) -> Value:
        """Returns the value with any captured dict described in full, for a use that may reach all of it."""
        dicts = {tag for tag in value.itself if isinstance(tag, Capture) and type(tag.target) is dict}
        for capture in dicts:
            capture.is_used_whole = True
        others = Value(value.itself - dicts, value.inside)
        return either([others, *(self._container(capture.target) for capture in dicts)]) if dicts else value

    def variable(self, function: Capture, name: str) -> Value:
        """Returns the value of an enclosed, global or built-in name."""
        if name not in function.members:
            target: Any = function.target
            is_enclosed = name in target.__code__.co_freevars
            scopes = [closure_of(target)] if is_enclosed else [target.__globals__, target.__builtins__]
            if not (holders := [scope for scope in scopes if name in scope]):
                raise Obstacle(hint="not defined yet")
            function.members[name] = holders[0][name]
        return self.value_of(function.members[name])

    def attribute(self, capture: Capture, name: str) -> object:
        """Returns an attribute without running any code. A property is returned as itself."""
        if name not in capture.members:
            capture.members[name] = _static_attribute(capture.target, name)
        return capture.members[name]

    def content(self, target: object, *, with_objects: bool = True) -> object:
        """Returns values with the identity of all that is used. Listed objects are large, and can be left out."""
        return _Description(self._captures, with_objects).of(target)

    def copy(self, target: object) -> Any:
        """Returns a copy of all that is used, which nothing else can change."""
        return _Copy(self._captures).of(target)

    @property
    def has_tokenizer(self) -> bool:
        return any(
            interface_of(each.target) and type(each.target) is not ClassLabel for each in self._captures.values()
        )

    def watch(self) -> list[Callable[[], bool]] | None:
        """Returns a test for each captured variable, attribute and container, or None if one would be slow."""
        containers: list[Any] = [
            container for container, _ in self._values.values() if type(container) not in (tuple, frozenset)
        ]
        if self.array_sizes or any(len(container) > _MOST_WATCHED_ITEMS for container in containers):
            return None
        tests: list[Callable[[], bool]] = [partial(operator.eq, each, each.copy()) for each in containers]
        for capture in self._captures.values():
            for name, member in capture.members.items():
                if not (callable(member) or isinstance(member, ModuleType | property)):
                    tests.append(partial(_is_still, _getter(capture.target, name), member))
        return tests

    def _container(self, target: Any) -> Value:
        if id(target) not in self._values:
            self._values[id(target)] = target, None
            groups = [target.keys(), target.values()] if type(target) in _DICTS else [target]
            self._values[id(target)] = target, Value.of(*_CONTAINERS[type(target)], holding=map(self._items, groups))
        if (value := self._values[id(target)][1]) is None:
            raise Obstacle(hint="it contains itself")
        return value

    def _items(self, items: Any) -> Value:
        if len(items) <= _MOST_KNOWN_TEXTS and set(map(type, items)) == {str}:
            return Value.of(*map(Text, items))
        if is_flat(items):
            return DATA
        if len(items) > _MOST_KNOWN_TEXTS and is_plain(items):
            return _NESTED
        # Many rows of one shape come to the same few values.
        return either({self._without_texts(self.opened(self.value_of(item))) for item in items})

    @staticmethod
    def _without_texts(value: Value) -> Value:
        itself, inside = (
            frozenset(Kind.DATA if isinstance(tag, Text) else tag for tag in tags)
            for tags in (value.itself, value.inside)
        )
        return Value(itself, inside)


def parts_of(target: Any) -> tuple[Any, ...] | None:
    """Returns what a bound method or a `partial` is made of, or None for anything else."""
    if type(target) is MethodType:
        return target.__func__, target.__self__
    if type(target) is partial:
        return target.func, target.args, tuple(target.keywords.items())
    if type(target) is BuiltinMethodType and not isinstance(target.__self__, ModuleType | type | None):
        return target.__name__, target.__self__
    if type(target) is property:
        return (target.fget,)
    return None


def _getter(target: Any, name: Any) -> Callable[[], object]:
    """Returns a function that gives the present value of a function's variable, a dict's item or an attribute."""
    if type(target) is not FunctionType:
        return partial(target.get, name) if type(target) is dict else partial(getattr, target, name, None)
    if name not in target.__code__.co_freevars:
        return partial(target.__globals__.get, name)
    return partial(getattr, (target.__closure__ or ())[target.__code__.co_freevars.index(name)], "cell_contents")


def _is_still(get: Callable[[], object], value: object) -> bool:
    return get() is value


def _is_constant(target: Any) -> bool:
    cls = type(target)
    if cls in _CONSTANTS or issubclass(cls, np.number | np.bool_ | np.str_ | np.dtype):
        return True
    if not issubclass(cls, Enum) or type(target._value_) not in SCALARS:
        return False
    members = chain.from_iterable(vars(base).values() for base in cls.__mro__)
    code = (getattr(member, "fget", member) for member in members if not isinstance(member, cls))
    return not any(type(member) is FunctionType and is_users_file(member.__code__.co_filename) for member in code)


def _static_attribute(target: Any, name: str) -> object:
    cls = type(target)
    if issubclass(cls, EnumType) and name in target.__members__:
        return target.__members__[name]
    if parts_of(target) or cls is FunctionType or type(inspect.getattr_static(cls, "__getattribute__")) is FunctionType:
        raise Obstacle()
    try:
        found: Any = inspect.getattr_static(cls if name == "__call__" else target, name)
    except AttributeError:
        raise Obstacle() from None
    is_class = issubclass(cls, type)
    in_instance = not is_class and name in getattr(target, "__dict__", ()) and vars(target)[name] is found
    if in_instance or not hasattr(type(found), "__get__"):
        return found
    if type(found) is staticmethod:
        return found.__func__
    if type(found) is classmethod:
        return MethodType(found.__func__, target if is_class else cls)
    if type(found) is FunctionType:
        return found if is_class else MethodType(found, target)
    if not is_class and type(found) is property:
        return found
    if not is_class and type(found) in (MemberDescriptorType, _TUPLE_FIELD) and hasattr(target, name):
        return getattr(target, name)
    raise Obstacle()


class _Description:
    def __init__(self, captures: dict[int, Capture], with_objects: bool) -> None:
        self._captures, self._with_objects = captures, with_objects
        self._numbers: dict[int, int] = {}

    def of(self, target: Any) -> object:
        capture = self._captures.get(id(target))
        if type(target) in _CONTAINERS and (capture is None or capture.is_used_whole):
            return self._container(target)
        if capture is None and not parts_of(target):
            return ("listed", name) if (name := listed_name(target)) else self._unused_or_constant(target)
        if id(target) in self._numbers:
            return "again", self._numbers[id(target)]
        self._numbers[id(target)] = len(self._numbers)
        if parts := parts_of(target):
            return type(target).__name__, getattr(target, "__name__", ""), self.of(parts)
        if interface_of(target):
            return "object", target if self._with_objects else None
        assert capture is not None
        members = [(name, self.of(capture.members[name])) for name in sorted(capture.members, key=repr)]
        if type(target) is FunctionType:
            return "function", target.__code__, self.of(defaults_of(target)), members
        return "members", members

    def _container(self, target: Any) -> object:
        groups = [target.keys(), target.values()] if type(target) in _DICTS else [target]
        if all(map(is_plain, groups)) or (type(target) in (set, frozenset) and all(map(_is_hashable_data, target))):
            return target
        return type(target).__name__, [list(group if is_plain(group) else map(self.of, group)) for group in groups]

    @staticmethod
    def _unused_or_constant(target: object) -> object:
        is_data = _is_constant(target) or type(target) in (np.ndarray, MethodDescriptorType)
        return ("data", target) if is_data else "unused"


def _is_hashable_data(value: Any) -> bool:
    return all(map(_is_hashable_data, value)) if type(value) in (tuple, frozenset) else _is_constant(value)


def defaults_of(function: FunctionType) -> tuple[Any, ...]:
    """Returns the defaults of a function's positional arguments, and the name and default of each keyword-only one."""
    return function.__defaults__ or (), tuple((function.__kwdefaults__ or {}).items())


class _Copy:
    def __init__(self, captures: dict[int, Capture]) -> None:
        self._captures = captures
        self._copies: dict[int, tuple[object, Any]] = {}

    def of(self, target: Any) -> Any:
        if type(target) in SCALARS:
            return target
        if id(target) not in self._copies:
            self._remember(target, self._new(target))
        return self._copies[id(target)][1]

    def _remember(self, target: object, twin: Any) -> Any:
        self._copies[id(target)] = target, twin
        return twin

    def _new(self, target: Any) -> Any:
        cls, capture = type(target), self._captures.get(id(target))
        if cls is dict and capture and not capture.is_used_whole:
            return {key: self.of(item) for key, item in capture.members.items()}
        if cls in _DICTS:
            flat = is_flat(target) and is_flat(target.values())
            return target.copy() if flat else cls(dict(zip(self._all(target), self._all(target.values()), strict=True)))
        if cls in _CONTAINERS:
            return cls(target if is_flat(target) else self._all(target))
        if cls is np.ndarray:
            return target.copy(order="K")
        if capture is None and (not parts_of(target) or listed_name(target)):
            return target
        if parts := parts_of(target):
            return self._rebuilt(cls, *self._all(parts))
        assert capture is not None
        if interface_of(target):
            # A tokenizer keeps its vocabulary as plain data too, which `deepcopy` would go through item by item.
            plain = [each for each in getattr(target, "__dict__", {}).values() if type(each) in (list, dict)]
            return copy.deepcopy(target, {id(each): self._all([each])[0] for each in plain if is_plain([each])})
        return self._function(target, capture) if cls is FunctionType else self._stand_in(target, capture)

    def _all(self, targets: Collection[Any]) -> list[Any]:
        return marshal.loads(marshal.dumps(list(targets))) if is_plain(targets) else list(map(self.of, targets))

    @staticmethod
    def _rebuilt(cls: type, *parts: Any) -> Any:
        if cls is partial:
            return partial(parts[0], *parts[1], **dict(parts[2]))
        return getattr(parts[1], parts[0], None) if cls is BuiltinMethodType else cls(*parts)

    def _function(self, function: FunctionType, capture: Capture) -> FunctionType:
        code = function.__code__
        cells = {name: CellType() for name in code.co_freevars}
        scope = {"__name__": function.__module__, "__builtins__": builtins}
        twin = self._remember(function, FunctionType(code, scope, function.__name__, closure=tuple(cells.values())))
        for name, member in capture.members.items():
            if name in cells:
                cells[name].cell_contents = self.of(member)
            else:
                scope[str(name)] = self.of(member)
        positional, by_name = self.of(defaults_of(function))
        twin.__defaults__, twin.__kwdefaults__ = positional, dict(by_name)
        return twin

    def _stand_in(self, target: object, capture: Capture) -> object:
        """Returns an object with only the members that are used. They are on its class, where properties must be."""
        cls = type(type(target).__name__, (), {})
        twin = self._remember(target, cls())
        for name, member in capture.members.items():
            setattr(cls, str(name), self.of(member) if type(member) is property else staticmethod(self.of(member)))
        return twin
