"""Proving a call, and reading an attribute."""

import ast
import os
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from types import BuiltinMethodType, FunctionType, MethodType
from typing import Any

from lazyset.plan.identity.code import is_users_file
from lazyset.udf.proof import allowed
from lazyset.udf.proof.allowed import Gives, Reads, Rule
from lazyset.udf.proof.captures import defaults_of
from lazyset.udf.proof.flow import Flow, Scope, describe
from lazyset.udf.proof.objects import OPTIONAL_OUTPUTS, interface_of, require_steady
from lazyset.udf.proof.source import definition_of
from lazyset.udf.proof.values import (
    DATA,
    NOTHING,
    Capture,
    Inner,
    Kind,
    Listed,
    Mapping,
    Method,
    Obstacle,
    Tag,
    Text,
    Value,
    either,
    is_data,
)

RESULT = "the result"

_FUNCTION_KEYWORDS = ("key", "repl")
_KEYWORDS_BESIDE_AN_ARRAY = {"axis", "dtype", "keepdims"}


@dataclass(frozen=True)
class Arguments:
    place: object
    """Where the call stands in the code."""
    positional: Sequence[Value] = ()
    keywords: dict[str, Value] = field(default_factory=dict)
    unpacked: Value | None = None
    """What `*` and `**` give, which may land on any parameter."""

    @property
    def all(self) -> list[Value]:
        return [*self.positional, *self.keywords.values(), *filter(None, [self.unpacked])]

    def after(self, *leading: Value) -> "Arguments":
        return replace(self, positional=[*leading, *self.positional])


class Calls(Flow, ABC):
    def __init__(self) -> None:
        super().__init__()
        self.scopes: dict[Capture, Scope] = {}
        """The scope of each function from outside that is called, in the order that they were met."""
        self.entered: set[tuple[Scope, bool]] = set()
        """The functions that have been gone through in this round."""

    @abstractmethod
    def enter(self, scope: Scope) -> None:
        """Goes through a function's body."""

    def attribute(self, value: Value, name: str, place: object) -> Value:
        found = [self._attribute_of(tag, name, place) for tag in value.itself if not is_data(tag)]
        if data := frozenset(filter(is_data, value.itself)):
            found.append(self._attribute_of_data(Value(data, value.inside), name, place))
        return either(found)

    def call(self, callee: Value, arguments: Arguments) -> Value:
        return either([self._call(tag, arguments) for tag in self.captures.opened(callee).itself])

    def _attribute_of_data(self, value: Value, name: str, place: object) -> Value:
        if name in allowed.ATTRIBUTES:
            return self.items(value) | DATA
        if (rule := allowed.RULES.get(f".{name}")) is None:
            raise Obstacle()
        if rule.changes:  # Now, since a library may be the one to call it.
            self.change(value)
        self.assign(method := Method(name, place), value)
        return Value.of(method, holding=[value, DATA])

    def _attribute_of(self, tag: Tag, name: str, place: object) -> Value:
        if isinstance(tag, Listed):
            if f"{tag.name}.{name}" in allowed.RULES:
                return Value.of(Listed(f"{tag.name}.{name}"))
            if tag.name == "builtins:str" and hasattr(str, name):
                return self.captures.value_of(getattr(str, name))
        if not isinstance(tag, Capture):
            raise Obstacle()
        if interface := interface_of(tag.target):
            require_steady(tag.target, name)
            if name in interface.attributes:
                return self.captures.opened(self.captures.value_of(getattr(tag.target, name)))
            if name not in interface.methods:
                raise Obstacle()
            self.assign(method := Method(name, (place, tag)), Value.of(tag))
            return Value.of(method)
        member: Any = self.captures.attribute(tag, name)
        if type(member) is property:
            return self.call(self.captures.value_of(member.fget), Arguments(place, [Value.of(tag)]))
        return self.captures.value_of(member)

    def _call(self, tag: Tag, arguments: Arguments) -> Value:
        match tag:
            case Capture():
                return self._call_captured(tag, arguments)
            case Inner():
                assert isinstance(tag.scope, Scope)
                return self._call_defined(Scope(tag.node, tag.scope.function, tag.scope), arguments)
            case Listed() if tag.name in allowed.RULES:
                return self._call_listed(tag.name, arguments)
            case Method(place=(_, Capture() as owner)):
                return self._call_object(owner.target, tag.name, arguments)
            case Method():
                leading = [] if tag.place is None else [self.read(tag)]
                return self._call_listed(f".{tag.name}", arguments.after(*leading))
            case Listed() | Kind.TYPE:
                raise Obstacle()
        # Of all data, only what `itemgetter` makes can be called.
        for value in arguments.all:
            self.require_data(value)
        return either(map(self.anything_in, arguments.all)) | DATA

    def _call_captured(self, capture: Capture, arguments: Arguments) -> Value:
        target: Any = capture.target
        cls, value_of = type(target), self.captures.value_of
        if cls is FunctionType:
            return self._call_function(capture, target, arguments)
        if cls is partial:
            keywords = {name: value_of(value) for name, value in target.keywords.items()} | arguments.keywords
            bound = replace(arguments, keywords=keywords).after(*map(value_of, target.args))
            return self.call(value_of(target.func), bound)
        if cls in (MethodType, BuiltinMethodType) and target.__self__ is not None:
            owner, place = self.captures.opened(value_of(target.__self__)), (arguments.place, id(target))
            if _is_listed_method(target, owner):
                return self.call(self.attribute(owner, target.__name__, place), arguments)
            if cls is MethodType:
                return self.call(value_of(target.__func__), arguments.after(owner))
        if interface_of(target):
            return self._call_object(target, "__call__", arguments)
        if issubclass(cls, type) or type(getattr(cls, "__call__", None)) is not FunctionType:  # noqa: B004
            raise Obstacle(hint=describe(target))
        return self.call(self.attribute(Value.of(capture), "__call__", arguments.place), arguments)

    def _call_function(self, capture: Capture, function: FunctionType, arguments: Arguments) -> Value:
        try:
            return self._call_defined(self._scope_of(capture, function), arguments)
        except Obstacle as obstacle:
            if obstacle.place or is_users_file(function.__code__.co_filename):
                raise
            raise Obstacle(hint=describe(function)) from None  # What it met inside a library would tell nobody much.

    def _scope_of(self, capture: Capture, function: FunctionType) -> Scope:
        if capture not in self.scopes:
            node = definition_of(function)
            if node is None or isinstance(node, ast.AsyncFunctionDef):
                name, file = function.__code__.co_name, os.path.basename(function.__code__.co_filename)
                raise Obstacle(f"async {name}" if node else f"no source for {name} in {file}")
            self.scopes[capture] = scope = Scope(node, capture)
            positional, by_name = defaults_of(function)
            parameters = [parameter.arg for parameter in node.args.posonlyargs + node.args.args]
            for name, default in [*zip(reversed(parameters), reversed(positional), strict=False), *by_name]:
                self.assign((scope, name), self.captures.value_of(default))
        return self.scopes[capture]

    def _call_defined(self, scope: Scope, arguments: Arguments) -> Value:
        assert isinstance(scope.node, ast.FunctionDef | ast.Lambda)
        parameters, opened = scope.node.args, self.captures.opened
        by_place = [parameter.arg for parameter in parameters.posonlyargs + parameters.args]
        by_name = [parameter.arg for parameter in parameters.args + parameters.kwonlyargs]
        given = list(zip(by_place, arguments.positional, strict=False))
        given += [(name, value) for name, value in arguments.keywords.items() if name in by_name]
        spare = [
            *arguments.positional[len(by_place) :],
            *(v for n, v in arguments.keywords.items() if n not in by_name),
        ]
        if arguments.unpacked is not None:
            spare.append(arguments.unpacked)
            given += [(name, arguments.unpacked) for name in by_place[len(arguments.positional) :] + by_name]
        for rest in filter(None, (parameters.vararg, parameters.kwarg)):
            given.append((rest.arg, Value.of(Kind.DATA, holding=[DATA, *map(opened, spare)])))
        for name, value in given:
            self.assign((scope, name), value)
        if (scope, self.follows_a_set) not in self.entered:
            self.entered.add((scope, self.follows_a_set))
            self.enter(scope)
        return self.read((scope, RESULT))

    def _call_object(self, target: object, method: str, arguments: Arguments) -> Value:
        """Proves a call of a tokenizer, or of another listed object."""
        interface = interface_of(target)
        if interface is None or method not in interface.methods:
            raise Obstacle()
        require_steady(target, method)
        values = list(map(self.captures.opened, arguments.all))
        for value in values:
            self.require_readable(value)
        if method == "apply_chat_template":
            may_name_template = len(arguments.positional) > 3 or arguments.unpacked is not None
            if may_name_template or "chat_template" in arguments.keywords:
                raise Obstacle(hint="it may be given another template")
        if method == "pad":  # It writes into what it is given.
            self.change(self.anything_in(values[0]) if values else NOTHING)
            return either(map(self.anything_in, values)) | DATA
        if method != "__call__":
            return DATA
        outputs = ["input_ids", *(key for option, key in OPTIONAL_OUTPUTS.items() if option in arguments.keywords)]
        encoding = Value.of(Mapping(arguments.place), holding=[DATA])
        self.keys.add(encoding, Value.of(*map(Text, outputs)))
        return encoding

    def _call_listed(self, name: str, arguments: Arguments) -> Value:
        opened, rule = self.captures.opened, allowed.RULES[name]
        positional = list(map(opened, arguments.positional))
        keywords = {key: opened(value) for key, value in arguments.keywords.items()}
        callbacks = [keywords.pop(key) for key in _FUNCTION_KEYWORDS if key in keywords and name != "builtins:dict"]
        if (at := allowed.CALLBACKS.get(name, len(positional))) < len(positional):
            callbacks.append(positional.pop(at))
        arguments = replace(arguments, positional=positional, keywords=keywords)
        if name == "builtins:len" and all(isinstance(tag, Capture) for tag in either(positional).itself):
            return either([self._call_object(tag.target, "__len__", Arguments(None)) for tag in _captures(positional)])
        if callbacks and rule.reads is Reads.MEMBERS:  # Ties between keys are settled by the order.
            rule = rule._replace(reads=Reads.ALL)
        self._check_arguments(name, rule, arguments)
        results = either([self._call_back(callback, arguments) for callback in callbacks])
        if rule.changes:
            self._note_change(name, rule, arguments)
        return self._special_result(name, arguments) or self._result(rule, arguments, results)

    def _check_arguments(self, name: str, rule: Rule, arguments: Arguments) -> None:
        values = arguments.all
        first = values[0] if values else NOTHING
        if name == "PIL.Image:open" and not first.itself <= {Kind.BUFFER}:
            raise Obstacle(hint="it may read a file")
        if name in (".pop", "builtins:next"):
            self.require_ordered(first)
        if name == "builtins:next" and self.follows_a_set:
            self.change(first)
        if name == ".update" and first.itself <= {Kind.SET, Kind.SHARED}:
            rule = rule._replace(reads=Reads.MEMBERS)
        for value in values:
            self.require_data(value)
            if rule.reads is not Reads.NOTHING and not all(_is_inert(t) for t in value.itself if isinstance(t, Listed)):
                raise Obstacle()
            if rule.reads is Reads.MEMBERS:
                self.require_readable(self.items(value))
            elif rule.reads is Reads.ITEMS:
                self.require_ordered(value)
            elif rule.reads is Reads.ALL and not (name == ".remove" and value is first):
                self.require_readable(value)
        may_be_numpy = name.startswith(("numpy:", ".")) and rule.reads is Reads.ALL
        if may_be_numpy and any(Kind.ARRAY in self.anything_in(value) for value in values):
            self._require_no_output(name, arguments)

    @staticmethod
    def _require_no_output(name: str, arguments: Arguments) -> None:
        """Raises if numpy may be given an array to write to, after its inputs or by keyword."""
        too_many = arguments.unpacked is not None or len(arguments.positional) > allowed.most_inputs(name)
        if too_many or not arguments.keywords.keys() <= _KEYWORDS_BESIDE_AN_ARRAY:
            raise Obstacle(hint="it may write to a captured array")

    def _call_back(self, callback: Value, arguments: Arguments) -> Value:
        """Returns what a function gives when a library calls it on its other arguments, or on its own results."""
        variable = arguments.place, callback
        values = arguments.all
        given = either(map(self.anything_in if len(values) > 1 else self.items, values)) | self.read(variable) | DATA
        result = self.captures.opened(self.call(callback, Arguments(variable, unpacked=given)))
        self.require_comparable(result)
        self.assign(variable, result)
        return result

    def _note_change(self, name: str, rule: Rule, arguments: Arguments) -> None:
        container, *added = arguments.all
        if rule.reads is not Reads.NOTHING:
            added = [*map(self.items, arguments.positional[1:]), *arguments.all[len(arguments.positional) :]]
        self.change(container, *added)
        if name == ".setdefault" and added:
            self.keys.add(container, added[0])
        elif name == ".update":
            self._add_keys(container, replace(arguments, positional=arguments.positional[1:]))

    def _add_keys(self, mapping: Value, arguments: Arguments) -> None:
        """Notes the keys that `dict` or `update` takes from these arguments."""
        self.keys.add_those_of(mapping, either(arguments.positional))
        self.keys.add(mapping, Value.of(*map(Text, arguments.keywords)))
        self.keys.add(mapping, NOTHING if arguments.unpacked is None else DATA)

    def _special_result(self, name: str, arguments: Arguments) -> Value | None:
        first = arguments.all[0] if arguments.all else NOTHING
        match name:
            case "builtins:type":
                return Value.of(Kind.TYPE)
            case "io:BytesIO":
                return Value.of(Kind.BUFFER, holding=[DATA])
            case "builtins:dict":
                mapping = Value.of(Mapping(arguments.place), holding=self._contents(arguments))
                self._add_keys(mapping, arguments)
                return mapping
            case ".keys" if first.itself and all(isinstance(tag, Mapping) for tag in first.itself):
                return Value.of(Kind.VIEW, holding=[Value(self.iterate(first).itself)])
            case ".copy" | "copy:copy":  # Taking a copy for the original only gives both more keys.
                return Value(first.itself - {Kind.SHARED, Kind.ARRAY}, self.items(first).inside | {Kind.DATA})
            case "copy:deepcopy":
                itself, inside = (tags - {Kind.SHARED, Kind.ARRAY} for tags in (first.itself, self.items(first).inside))
                return Value(itself, inside | {Kind.DATA})
        return None

    def _result(self, rule: Rule, arguments: Arguments, from_callbacks: Value) -> Value:
        values = arguments.all
        match rule.gives:
            case Gives.NEW:
                return DATA
            case Gives.ITEM:
                others = values[1:] if rule.reads is Reads.NOTHING or len(values) == 1 else values
                found = either([*map(self.items, values[:1]), *others])
                return self.anything_in(found | either(values)) if arguments.unpacked else found | _pairs(found)
            case Gives.ANY:
                data = (value for value in values if not all(isinstance(tag, Listed) for tag in value.itself))
                found = either([*map(self.anything_in, data), from_callbacks, DATA])
                return found | Value.of(holding=[found])
        kind = {Gives.SET: Kind.SET, Gives.VIEW: Kind.VIEW}.get(rule.gives, Kind.DATA)
        return Value.of(kind, holding=[*self._contents(arguments), from_callbacks])

    def _contents(self, arguments: Arguments) -> list[Value]:
        """Returns what a container that is built from these arguments may hold."""
        return [DATA, *map(self.items, arguments.positional), *arguments.all[len(arguments.positional) :]]


def _is_listed_method(method: Any, owner: Value) -> bool:
    """Tells whether a bound method is one that data or a listed object has by its type."""
    if type(method) is BuiltinMethodType:
        return all(map(is_data, owner.itself))
    on_class = getattr(type(method.__self__), getattr(method, "__name__", ""), None)
    return interface_of(method.__self__) is not None and on_class is method.__func__


def _is_inert(listed: Listed) -> bool:
    """Tells whether it may be handed to any listed function, as a `dtype` is, even if that were to call it."""
    rule = allowed.RULES.get(listed.name)
    is_class = isinstance(allowed.resolve(listed.name), type) and listed.name != "builtins:type"
    return is_class and (rule is None or rule.gives is not Gives.SET)


def _pairs(item: Value) -> Value:
    """Returns a tuple that holds the item, as `popitem` gives it."""
    return Value.of(holding=[item])


def _captures(values: Sequence[Value]) -> list[Capture]:
    return [tag for tag in either(values).itself if isinstance(tag, Capture)]
