"""Going through a function's statements and expressions. Whatever has no case here is an obstacle."""

import ast
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from typing import Any

from lazyset.plan.identity.code import is_users_file
from lazyset.udf.proof import allowed
from lazyset.udf.proof.calls import RESULT, Arguments, Calls
from lazyset.udf.proof.flow import Comprehension, Scope
from lazyset.udf.proof.keys import ROW
from lazyset.udf.proof.objects import OPTIONAL_OUTPUTS
from lazyset.udf.proof.values import (
    DATA,
    NOTHING,
    Capture,
    Inner,
    Kind,
    Listed,
    Mapping,
    Obstacle,
    Value,
    either,
)

_SET_OPERATORS = (ast.BitAnd, ast.BitOr, ast.BitXor, ast.Sub)
_LONGEST_QUOTE = 40


class Walker(Calls):
    def enter(self, scope: Scope) -> None:
        assert isinstance(scope.node, ast.FunctionDef | ast.Lambda)
        if isinstance(scope.node, ast.Lambda):
            self.assign((scope, RESULT), self._value(scope.node.body, scope))
        else:
            self._block(scope.node.body, scope)

    @contextmanager
    def _naming(self, node: ast.expr | ast.stmt, scope: Scope) -> Iterator[None]:
        """Tells an obstacle the innermost place in the user's own code."""
        try:
            yield
        except Obstacle as obstacle:
            file, first = _filename(scope), _filename(next(iter(self.scopes.values())))
            if not obstacle.place and is_users_file(file):
                obstacle.what = obstacle.what or _quoted(node.func if isinstance(node, ast.Call) else node)
                obstacle.place = f"line {node.lineno}" + f" of {os.path.basename(file)}" * (file != first)
            raise

    def _block(self, statements: Sequence[ast.stmt], scope: Scope) -> None:
        for statement in statements:
            with self._naming(statement, scope):
                self._statement(statement, scope)

    def _statement(self, node: ast.stmt, scope: Scope) -> None:
        match node:
            case ast.Expr():
                self._value(node.value, scope)
            case ast.Return():
                self.assign((scope, RESULT), self._value(node.value, scope))
            case ast.Assign(targets=[ast.Tuple(elts=targets)], value=ast.Tuple(elts=values)) if _pair_up(node):
                for target, value in zip(targets, values, strict=True):
                    self._bind(target, self._value(value, scope), scope)
            case ast.Assign():
                for target in node.targets:
                    self._bind(target, self._value(node.value, scope), scope)
            case ast.AnnAssign(target=ast.Name()):
                self._bind(node.target, self._value(node.value, scope), scope)
            case ast.AugAssign():
                self._update(node, scope)
            case ast.Delete():
                for target in node.targets:
                    self._bind(target, NOTHING, scope)
            case ast.If() | ast.While():
                self._test(node.test, scope)
                self._block(node.body + node.orelse, scope)
            case ast.For():
                self._loop(node.target, node.iter, scope, scope)
                self._block(node.body + node.orelse, scope)
            case ast.Try():
                for handler in node.handlers:
                    self.require_readable(self._value(handler.type, scope))
                    self.assign((scope, handler.name), DATA)
                handling = [statement for handler in node.handlers for statement in handler.body]
                self._block(node.body + handling + node.orelse + node.finalbody, scope)
            case ast.Raise(exc=error, cause=other) | ast.Assert(msg=error, test=other):
                self.require_readable(self._value(error, scope))
                self._test(other, scope)
            case ast.Match():
                self._match(node, scope)
            case ast.FunctionDef(decorator_list=[]):
                self.assign((scope, node.name), self._define(node, scope))
            case ast.Import() | ast.ImportFrom(level=0):
                self._import(node, scope)
            case ast.Pass() | ast.Break() | ast.Continue():
                pass
            case _:
                raise Obstacle()

    def _bind(self, target: ast.expr, value: Value, scope: Scope) -> None:
        match target:
            case ast.Name():
                self.assign((scope.owner_of(target.id), target.id), value)
            case ast.Tuple() | ast.List():
                for part in target.elts:
                    self._bind(part, self.iterate(value), scope)
            case ast.Starred():
                self._bind(target.value, Value.of(Kind.DATA, holding=[value, DATA]), scope)
            case ast.Subscript():
                container, key = self._value(target.value, scope), self._key(target.slice, scope)
                self.change(container, key, self.iterate(value) if isinstance(target.slice, ast.Slice) else value)
                self.keys.add(container, key)
            case _:
                raise Obstacle()

    def _update(self, node: ast.AugAssign, scope: Scope) -> None:
        """Proves `x += y`, which may change the object in `x` and put the items of `y` in it."""
        current, other = self._value(node.target, scope), self._value(node.value, scope)
        if not current.itself <= {Kind.SET, Kind.SHARED}:
            self.require_ordered(other)
        self.change(current, self.items(other))
        self.keys.add_those_of(current, other)
        self._bind(node.target, current | self._operate(node, current, other), scope)

    def _loop(self, target: ast.expr, iterable: ast.expr, outer: Scope, scope: Scope, any_order: bool = False) -> None:
        value = self._value(iterable, outer)
        if any_order and Kind.SET in value:
            value, self.follows_a_set = Value(value.itself - {Kind.SET} | {Kind.DATA}, value.inside), True
        match target, iterable:
            case _, ast.List(elts=items):
                self._bind(target, either([self._value(item, outer) for item in items]), scope)
                return
            case ast.Tuple(elts=[key, item]), ast.Call(func=ast.Attribute(attr="items", value=owner), args=[]):
                mapping = self._value(owner, outer)
                if not any(isinstance(tag, Capture) for tag in mapping.itself):  # Keys and values are told apart.
                    self._bind(key, self.iterate(mapping), scope)
                    self._bind(item, self.items(mapping), scope)
                    return
        self._bind(target, self.iterate(value), scope)

    def _match(self, node: ast.Match, scope: Scope) -> None:
        self.require_comparable(subject := self._value(node.subject, scope))
        parts = self.anything_in(subject) | DATA
        for case in node.cases:
            for pattern in ast.walk(case.pattern):
                match pattern:
                    case ast.MatchClass(kwd_attrs=[_, *_]):
                        raise Obstacle()
                    case ast.MatchValue(value=constant) | ast.MatchClass(cls=constant):
                        self.require_data(self._value(constant, scope))
                    case ast.MatchMapping():
                        self.require_data(either([self._value(key, scope) for key in pattern.keys]))
                        self.assign((scope, pattern.rest), parts)
                    case ast.MatchAs() | ast.MatchStar():
                        self.assign((scope, pattern.name), parts)
            self._test(case.guard, scope)
            self._block(case.body, scope)

    def _define(self, node: ast.FunctionDef | ast.Lambda, scope: Scope) -> Value:
        inner, parameters = Scope(node, scope.function, scope), node.args
        by_place = zip(reversed(parameters.posonlyargs + parameters.args), reversed(parameters.defaults), strict=False)
        for parameter, default in [*by_place, *zip(parameters.kwonlyargs, parameters.kw_defaults, strict=True)]:
            self.assign((inner, parameter.arg), self._value(default, scope))
        annotations = [arg.annotation for arg in ast.iter_child_nodes(parameters) if isinstance(arg, ast.arg)]
        for annotation in [*annotations, getattr(node, "returns", None)]:
            self._value(annotation, scope)
        return Value.of(Inner(node, scope))

    def _import(self, node: ast.Import | ast.ImportFrom, scope: Scope) -> None:
        for alias in node.names:
            path = alias.name if isinstance(node, ast.Import) else f"{node.module}.{alias.name}"
            module = path if path in allowed.MODULES or isinstance(node, ast.Import) else str(node.module)
            if module not in allowed.MODULES:
                raise Obstacle()
            try:
                value = self.captures.value_of(import_module(module))
            except ImportError:
                raise Obstacle() from None
            if module != path:
                value = self.attribute(value, alias.name, alias)
            elif isinstance(node, ast.Import) and not alias.asname:
                value = self.captures.value_of(sys.modules[path.partition(".")[0]])
            self.assign((scope, alias.asname or alias.name.partition(".")[0]), value)

    def _test(self, node: ast.expr | None, scope: Scope) -> Value:
        self.require_truth(value := self._value(node, scope))
        return value

    def _key(self, node: ast.expr, scope: Scope) -> Value:
        self.require_comparable(key := self._value(node, scope))
        return key

    def _value(self, node: ast.expr | None, scope: Scope) -> Value:
        if node is None:
            return NOTHING
        with self._naming(node, scope):
            return self.captures.opened(self._expression(node, scope))

    def _unopened(self, node: ast.expr, scope: Scope) -> Value:
        """Returns what `_value` does, for a use that only hands a captured dict on or asks it for one key."""
        with self._naming(node, scope):
            return self._expression(node, scope)

    def _expression(self, node: ast.expr, scope: Scope) -> Value:
        match node:
            case ast.Constant():
                return self.captures.value_of(node.value)
            case ast.Name():
                owner = scope.owner_of(node.id)
                return self.read((owner, node.id)) if owner else self.captures.variable(scope.function, node.id)
            case ast.Attribute():
                return self.attribute(self._value(node.value, scope), node.attr, (node, scope))
            case ast.Subscript():
                return self._subscript(node, scope)
            case ast.Call():
                return self._call_expression(node, scope)
            case ast.BoolOp():
                return either([self._test(value, scope) for value in node.values])
            case ast.IfExp():
                self._test(node.test, scope)
                return self._value(node.body, scope) | self._value(node.orelse, scope)
            case ast.UnaryOp(op=ast.Not()):
                self._test(node.operand, scope)
            case ast.UnaryOp():
                self.require_data(self._value(node.operand, scope))
            case ast.BinOp():
                return self._operate(node, self._value(node.left, scope), self._value(node.right, scope))
            case ast.Compare():
                self._compare(node, scope)
            case ast.JoinedStr() | ast.FormattedValue() | ast.Slice():
                for part in ast.iter_child_nodes(node):
                    assert isinstance(part, ast.expr)
                    self.require_readable(self._value(part, scope))
            case ast.List() | ast.Tuple():
                items = [self._value(item, scope) for item in node.elts]
                return Value.of(Kind.DATA, holding=items if isinstance(node, ast.Tuple) else [*items, DATA])
            case ast.Set():
                return Value.of(Kind.SET, holding=[DATA, *(self._key(item, scope) for item in node.elts)])
            case ast.Starred():
                return self.iterate(self._value(node.value, scope))
            case ast.Dict():
                return self._dict(node, scope)
            case ast.ListComp() | ast.SetComp() | ast.DictComp() | ast.GeneratorExp():
                return self._comprehension(node, scope, any_order=isinstance(node, ast.SetComp))
            case ast.Lambda():
                return self._define(node, scope)
            case ast.NamedExpr() if not self.follows_a_set:
                self._bind(node.target, value := self._value(node.value, scope), scope)
                return value
            case ast.Yield() | ast.YieldFrom():
                value = self._value(node.value, scope)
                item = value if isinstance(node, ast.Yield) else self.iterate(value)
                self.assign((scope, RESULT), Value.of(Kind.DATA, holding=[item, DATA]))
                return self.anything_in(value) | DATA
            case _:
                raise Obstacle()
        return DATA

    def _subscript(self, node: ast.Subscript, scope: Scope) -> Value:
        container = self._unopened(node.value, scope)
        self._key(node.slice, scope)
        if isinstance(node.slice, ast.Constant):
            # Settings in a dict count only by the keys that are used.
            name = node.slice.value
            dicts: list[Any] = [
                tag for tag in container.itself if isinstance(tag, Capture) and type(tag.target) is dict
            ]
            if dicts and len(dicts) == len(container.itself) and all(name in tag.target for tag in dicts):
                return either([self.captures.value_of(tag.members.setdefault(name, tag.target[name])) for tag in dicts])
        self.require_data(container := self.captures.opened(container))
        if isinstance(node.slice, ast.Slice) and Kind.ARRAY not in container:
            return Value.of(Kind.DATA, holding=[self.items(container), DATA])
        return self.items(container)

    def _operate(self, node: ast.BinOp | ast.AugAssign, left: Value, right: Value) -> Value:
        self.require_comparable(both := left | right)
        self.require_data(both)
        if isinstance(node.op, ast.Mod):
            self.require_readable(right)
        inside = self.items(Value(inside=both.inside | {Kind.DATA})).inside
        if isinstance(node.op, _SET_OPERATORS) and (Kind.SET in both or Kind.VIEW in both):
            is_sure = any(side.itself <= {Kind.SET, Kind.VIEW, Kind.SHARED} for side in (left, right))
            return Value(frozenset({Kind.SET} if is_sure else {Kind.SET, Kind.DATA}), inside)
        if isinstance(node.op, ast.BitOr) and left.itself and all(isinstance(tag, Mapping) for tag in left.itself):
            union = Value(frozenset({ROW if left.itself == {ROW} else Mapping(node)}), inside)
            self.keys.add_those_of(union, both)
            return union
        return Value(frozenset({Kind.DATA} if both.itself else ()), inside)

    def _compare(self, node: ast.Compare, scope: Scope) -> None:
        operands = [node.left, *node.comparators]
        values = [self._value(operand, scope) for operand in operands]
        for place, operator in enumerate(node.ops):
            pair = values[place : place + 2]
            if not isinstance(operator, ast.Is | ast.IsNot):
                self.require_comparable(either(pair))
            # An identity does not tell which equal objects are the same one.
            elif not any(map(_is_singleton, operands[place : place + 2], pair)):
                raise Obstacle()

    def _dict(self, node: ast.Dict, scope: Scope) -> Value:
        mapping, held = Value.of(Mapping((node, scope))), [DATA]
        for key, item in zip(node.keys, node.values, strict=True):
            value = self._value(item, scope)
            if key is None:
                self.require_data(value)
                self.keys.add_those_of(mapping, value)
                held.append(self.items(value))
            else:
                self.keys.add(mapping, name := self._key(key, scope))
                held += [name, value]
        return mapping | Value.of(holding=held)

    def _comprehension(self, node: Comprehension, outer: Scope, *, any_order: bool) -> Value:
        """Returns a comprehension's value. With `any_order` it may go through a set, if it changes nothing."""
        scope, before = Scope(node, outer.function, outer), self.follows_a_set
        for place, loop in enumerate(node.generators):
            self._loop(loop.target, loop.iter, scope if place else outer, scope, any_order)
            for condition in loop.ifs:
                self._test(condition, scope)
        if isinstance(node, ast.DictComp):
            key, item = self._key(node.key, scope), self._value(node.value, scope)
            self.keys.add(result := Value.of(Mapping((node, scope)), holding=[key, item, DATA]), key)
        elif isinstance(node, ast.SetComp):
            result = Value.of(Kind.SET, holding=[self._key(node.elt, scope), DATA])
        else:
            result = Value.of(Kind.DATA, holding=[self._value(node.elt, scope), DATA])
        self.follows_a_set = before
        return result

    def _call_expression(self, node: ast.Call, scope: Scope) -> Value:
        callee = self._value(node.func, scope)
        if len(node.args) == 1 and not node.keywords and _ignores_order(callee, only := node.args[0]):
            assert isinstance(only, Comprehension)
            return self.call(callee, Arguments((node, scope), [self._comprehension(only, scope, any_order=True)]))
        positional: list[Value] = []
        unpacked: list[Value] = []
        for argument in node.args:
            if unpacked or isinstance(argument, ast.Starred):
                unpacked.append(self._value(argument, scope))
            else:
                positional.append(self._unopened(argument, scope))
        keywords = {}
        for keyword in node.keywords:
            if keyword.arg is None:
                self.require_data(options := self._value(keyword.value, scope))
                unpacked.append(self.items(options))
            elif not _turns_an_output_off(keyword):
                keywords[keyword.arg] = self._unopened(keyword.value, scope)
        return self.call(callee, Arguments((node, scope), positional, keywords, either(unpacked) if unpacked else None))


def _quoted(node: ast.expr | ast.stmt) -> str:
    text = ast.unparse(node).partition("\n")[0].rstrip(":")
    if len(text) <= _LONGEST_QUOTE:
        return text
    return "..." + text[-_LONGEST_QUOTE:] if isinstance(node, ast.Attribute) else text[:_LONGEST_QUOTE] + "..."


def _filename(scope: Scope) -> str:
    function: Any = scope.function.target
    return function.__code__.co_filename


def _pair_up(node: ast.Assign) -> bool:
    """Tells whether an assignment is such as `a, b = b, a`."""
    sides = [side.elts for side in (node.targets[0], node.value) if isinstance(side, ast.Tuple)]
    return len(sides[0]) == len(sides[1]) and not any(isinstance(item, ast.Starred) for side in sides for item in side)


def _is_singleton(node: ast.expr, value: Value) -> bool:
    if isinstance(node, ast.Constant):
        return node.value is None or isinstance(node.value, bool)
    return all(isinstance(tag, Listed) for tag in value.itself)


def _turns_an_output_off(keyword: ast.keyword) -> bool:
    return keyword.arg in OPTIONAL_OUTPUTS and isinstance(keyword.value, ast.Constant) and keyword.value.value is False


def _ignores_order(callee: Value, argument: ast.expr) -> bool:
    """Tells whether a call's only argument is a comprehension whose order cannot matter to the callee."""
    if not isinstance(argument, ast.ListComp | ast.GeneratorExp):
        return False
    names = [tag.name if isinstance(tag, Listed) else "" for tag in callee.itself]
    if names == ["builtins:sum"]:  # The sum of floats depends on their order.
        match argument.elt:
            case ast.Constant(value=int()) | ast.Compare() | ast.Call(func=ast.Attribute(attr="count")):
                return True
        return False
    rules = [allowed.RULES.get(name) for name in names]
    return names == ["builtins:len"] or all(rule and rule.reads is allowed.Reads.MEMBERS for rule in rules)
