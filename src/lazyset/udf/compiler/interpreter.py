"""Going through a function's statements and expressions once, for many rows at a time.

At an `if`, the rows part, and each share runs the rest of the function in a frame of its own. So no variable ever has
to hold two things, and only what the shares return is merged.
"""

import ast
import inspect
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from types import FunctionType, MethodType
from typing import Any

import numpy as np

from lazyset.features.arrays import Integers
from lazyset.plan.identity.code import closure_of, parameters_of
from lazyset.udf.compiler import loops
from lazyset.udf.compiler.frame import NO_EDITS, Frame
from lazyset.udf.compiler.merging import flattened, merged, spans_of
from lazyset.udf.compiler.rules import apply, iterated, truth
from lazyset.udf.compiler.values import (
    NONE,
    Constant,
    Dict,
    Held,
    OneShot,
    Sequence,
    Spans,
    Spread,
    Untranslatable,
    Value,
    clock,
    forced,
    opened,
    storable,
)
from lazyset.udf.proof.allowed import listed_name
from lazyset.udf.proof.objects import interface_of
from lazyset.udf.proof.source import definition_of

_MOST_PATHS = 32
_LEFT = "the left operand"
"""The variable in which `and` and `or` keep that, so that it goes along with the rows."""
_OPERATORS: dict[type, str] = {
    ast.Add: "+",
    ast.Sub: "-",
    ast.Mult: "*",
    ast.Div: "/",
    ast.FloorDiv: "//",
    ast.Mod: "%",
    ast.Pow: "**",
    ast.Eq: "==",
    ast.Lt: "<",
    ast.LtE: "<=",
    ast.Gt: ">",
    ast.GtE: ">=",
    ast.In: "in",
    ast.Is: "is",
    ast.BitOr: "|",
    ast.USub: "negative",
}
_NEGATIONS: dict[type, str] = {ast.NotEq: "==", ast.NotIn: "in", ast.IsNot: "is"}
_CONVERSIONS = {ord("s"): "builtins:str", ord("r"): "builtins:repr", ord("a"): "builtins:ascii"}

Return = tuple[Frame, Value]
Comprehension = ast.ListComp | ast.GeneratorExp | ast.DictComp


@dataclass
class _Exits:
    """The frames that have left a block by `return` or by `continue`."""

    returned: list[Return] = field(default_factory=list)
    continued: list[Frame] = field(default_factory=list)


def returns_of(frame: Frame, function: Any, args: list[Value], kwargs: dict[str, Value], began: int) -> list[Return]:
    """Returns each way out of a call of the user's function. The variables under no name go along with the rows."""
    if type(function) is partial:
        given = {name: Constant(value) for name, value in function.keywords.items()}
        return returns_of(frame, function.func, [*map(Constant, function.args), *args], given | kwargs, began)
    if type(function) is MethodType:
        return returns_of(frame, function.__func__, [Constant(function.__self__), *args], kwargs, began)
    if type(function) is not FunctionType:
        if not callable(function) or type(method := function.__call__) not in (MethodType, FunctionType):
            raise Untranslatable(f"a call of a {type(function).__name__}")
        return returns_of(frame, method, args, kwargs, began)
    definitions, kept = frame.evaluation.definitions, frame.evaluation.kept
    if function.__code__ not in definitions:
        definitions[function.__code__] = definition_of(function)
    if function not in kept:
        kept[function] = parameters_of(function)
    if (definition := definitions[function.__code__]) is None:
        raise Untranslatable("a function without source")
    signature = kept[function]
    variables = frame.variables | _bound(signature, args, kwargs)
    frame = Frame(frame.evaluation, frame.origins, np.arange(frame.length), function, variables, began)
    if isinstance(definition, ast.Lambda):
        return [(frame, evaluate(frame, definition.body))]
    if not isinstance(definition, ast.FunctionDef) or inspect.isgeneratorfunction(function):
        raise Untranslatable("a function that is suspended")
    ended = _run(definition.body, [frame], exits := _Exits())
    return exits.returned + [(each, NONE) for each in ended]


def evaluate(frame: Frame, node: ast.expr) -> Value:
    """Returns the expression's value in each of the frame's rows."""
    match node:
        case ast.Constant():
            return Constant(node.value)
        case ast.Name():
            return _variable(frame, node.id)
        case ast.Attribute():
            return apply(frame, "attribute", evaluate(frame, node.value), Constant(node.attr))
        case ast.Subscript(slice=ast.Slice() as part):
            whole = evaluate(frame, node.value)
            bounds = [evaluate(frame, each) if each else NONE for each in (part.lower, part.upper, part.step)]
            return apply(frame, "slice", whole, *bounds)
        case ast.Subscript():
            return apply(frame, "item", evaluate(frame, node.value), evaluate(frame, node.slice))
        case ast.BinOp() if type(node.op) in _OPERATORS:
            return apply(frame, _OPERATORS[type(node.op)], evaluate(frame, node.left), evaluate(frame, node.right))
        case ast.UnaryOp(op=ast.USub()):
            return apply(frame, "negative", evaluate(frame, node.operand))
        case ast.UnaryOp(op=ast.Not()):
            return apply(frame, "not", condition(frame, node.operand))
        case ast.Compare(ops=[operator], comparators=[right]):
            name = _NEGATIONS.get(type(operator)) or _OPERATORS[type(operator)]
            found = apply(frame, name, evaluate(frame, node.left), evaluate(frame, right))
            return apply(frame, "not", found) if type(operator) in _NEGATIONS else found
        case ast.Compare():
            return condition(frame, _as_conjunction(node))
        case ast.BoolOp():
            return _short_circuit(frame, node, node.values, evaluate)
        case ast.IfExp():
            yes, no = partial(evaluate, node=node.body), partial(evaluate, node=node.orelse)
            return _choose(frame, condition(frame, node.test), node, yes, no)
        case ast.JoinedStr():
            return apply(frame, "concatenate", *(evaluate(frame, part) for part in node.values))
        case ast.FormattedValue():
            value = evaluate(frame, node.value)
            value = apply(frame, _CONVERSIONS[node.conversion], value) if node.conversion in _CONVERSIONS else value
            spec = evaluate(frame, node.format_spec) if node.format_spec else Constant("")
            return apply(frame, "builtins:format", value, spec)
        case ast.List() | ast.Tuple():
            return _display(frame, node)
        case ast.Set():
            return apply(frame, "set of", *(evaluate(frame, member) for member in node.elts))
        case ast.Dict():
            return Dict(_members(frame, zip(node.keys, node.values, strict=True)))
        case ast.ListComp() | ast.GeneratorExp() | ast.DictComp():
            items = _comprehend(replace(frame, began=NO_EDITS, variables=dict(frame.variables)), node, node.generators)
            if isinstance(node, ast.DictComp):
                return apply(frame, "builtins:dict", items)
            return Sequence(items.content, list if isinstance(node, ast.ListComp) else OneShot)
        case ast.Call():
            return _call(frame, node)
    raise Untranslatable(f"`{ast.unparse(node)}`")


def condition(frame: Frame, node: ast.expr) -> Value:
    """Returns whether the expression is true. The operands of `and` and `or` may then differ in type."""
    if isinstance(node, ast.BoolOp):
        return _short_circuit(frame, node, node.values, condition)
    return apply(frame, "builtins:bool", evaluate(frame, node))


def _run(statements: list[ast.stmt], frames: list[Frame], exits: _Exits) -> list[Frame]:
    """Returns the frames that come to the end of the statements."""
    for statement in statements:
        frames = [after for frame in frames for after in _execute(frame, statement, exits)]
        if len(frames) + len(exits.returned) > _MOST_PATHS:
            raise Untranslatable("too many ways through the code")
    return frames


def _execute(frame: Frame, node: ast.stmt, exits: _Exits) -> list[Frame]:
    match node:
        case ast.Expr():
            evaluate(frame, node.value)
        case ast.Assign():
            value = evaluate(frame, node.value)
            for target in node.targets:
                _assign(frame, target, value)
        case ast.AnnAssign(value=ast.expr() as expression):
            _assign(frame, node.target, evaluate(frame, expression))
        case ast.AugAssign() if type(node.op) in _OPERATORS:
            _update(frame, node.target, _OPERATORS[type(node.op)], partial(evaluate, frame, node.value))
        case ast.Delete(targets=[ast.Subscript() as target]):
            apply(frame, ".pop", evaluate(frame, target.value), evaluate(frame, target.slice))
        case ast.Import(names=[ast.alias(name=name) as alias]) if "." not in name and name in sys.modules:
            frame.variables[alias.asname or name] = Constant(sys.modules[name])
        case ast.Assert():
            frame.guard(truth(frame, condition(frame, node.test)))
        case ast.If():
            shares = _shares(frame, condition(frame, node.test))
            ways = [(is_true, frame if len(shares) == 1 else frame.branch(rows)) for is_true, rows in shares]
            return [end for is_true, way in ways for end in _run(node.body if is_true else node.orelse, [way], exits)]
        case ast.For(orelse=[]):
            return _loop(frame, node, exits)
        case ast.Try(finalbody=[]):  # A row that raises fails a guard, so only Python ever runs a handler.
            return _run([*node.body, *node.orelse], [frame], exits)
        case ast.Return():
            exits.returned.append((frame, storable(evaluate(frame, node.value)) if node.value else NONE))
            return []
        case ast.Continue():
            exits.continued.append(frame)
            return []
        case ast.Raise():
            frame.give_up()
            return []
        case ast.Pass():
            pass
        case _:
            raise Untranslatable(f"`{ast.unparse(node).splitlines()[0]}`")
    return [frame]


def _assign(frame: Frame, target: ast.expr, value: Value) -> None:
    match target:
        case ast.Name():
            frame.variables[target.id] = storable(value)
        case ast.Subscript():
            apply(frame, "assign", evaluate(frame, target.value), evaluate(frame, target.slice), storable(value))
        case ast.Tuple() | ast.List():
            members = iterated(frame, apply(frame, "unpack", value, Constant(len(target.elts)))).content
            assert isinstance(members, list)
            for inner, member in zip(target.elts, members, strict=True):
                _assign(frame, inner, forced(member))
        case _:
            raise Untranslatable(f"an assignment to `{ast.unparse(target)}`")


def _update(frame: Frame, target: ast.expr, operator: str, operand: Callable[[], Value]) -> None:
    """Runs `target += operand` or the like, which changes a list in place."""
    if any(isinstance(node, ast.Call) for node in ast.walk(target)):
        raise Untranslatable("a call in the target of an assignment")
    old = evaluate(frame, target)
    if old.kind in (str, int, float, bool):
        _assign(frame, target, apply(frame, operator, old, operand()))
    elif operator == "+":
        apply(frame, ".extend", old, operand())
    else:
        raise Untranslatable(f"{operator}= on a {old.kind.__name__}")


def _loop(frame: Frame, node: ast.For, exits: _Exits) -> list[Frame]:
    items = iterated(frame, evaluate(frame, node.iter))
    if isinstance(items.content, Spans):
        _loop_over_spans(frame, node, items.content)
        return [frame]
    frames, frame.variables[node] = [frame], items  # Where the rows part, each share needs its own items.
    for index in range(len(items.content)):
        for each in frames:
            members: Any = each.variables[node]
            _assign(each, node.target, forced(members.content[index]))
        frames = _run(node.body, frames, turn := _Exits(exits.returned)) + turn.continued
    return frames


def _loop_over_spans(frame: Frame, node: ast.For, spans: Spans) -> None:
    """Runs every turn at once, which is the same as in order if the turns only add to lists, texts and counts."""
    totals, assigned = loops.totals_of(node), loops.assigned_in(node)
    body = frame.inner(spans.owners, _names_in(node) - assigned)
    body.began = next(clock)
    loops.start_totals(body, totals, [evaluate(frame, total) for total in totals])
    _assign(body, node.target, spans.flat)
    ends = _run(node.body, [body], exits := _Exits()) + exits.continued
    if exits.returned:
        raise Untranslatable("a return from a loop over a row's list")
    for total in totals:
        added = forced(merged([(end.indices, evaluate(end, total)) for end in ends], body.length))
        _update(frame, total, "+", partial(loops.summed, frame, spans, added))
    for name in assigned:  # They would hold what the last turn left.
        frame.variables.pop(name, None)


def _comprehend(frame: Frame, node: Comprehension, generators: list[ast.comprehension]) -> Sequence:
    """Returns what the comprehension gives from these `for` clauses on. A dict's are pairs."""
    if not generators:
        if isinstance(node, ast.DictComp):
            return Sequence([Sequence([evaluate(frame, node.key), storable(evaluate(frame, node.value))], tuple)])
        return Sequence([storable(evaluate(frame, node.elt))])
    first, items = generators[0], iterated(frame, evaluate(frame, generators[0].iter)).content

    def turn(inner: Frame, item: Held) -> Value:
        _assign(inner, first.target, forced(item))
        rest = partial(_comprehend, node=node, generators=generators[1:])
        if not first.ifs:
            return rest(inner)
        passes = _short_circuit(inner, ast.BoolOp(ast.And(), first.ifs), first.ifs, condition)
        return _choose(inner, passes, node, rest, lambda _: Sequence([]))

    if not isinstance(items, Spans):
        return iterated(frame, apply(frame, "itertools:chain", *(turn(frame, item) for item in items)))
    inner = frame.inner(items.owners, _names_in(node))
    return Sequence(flattened(items, spans_of(turn(inner, items.flat), inner.length)))


def _shares(frame: Frame, test: Value) -> list[tuple[bool, Integers]]:
    """Returns the rows that go each way. With no rows at all, both ways are taken, to see whether they translate."""
    if isinstance(test, Constant):
        return [(bool(test.value), frame.indices)]
    mask = truth(frame, test)
    shares = [(True, np.flatnonzero(mask)), (False, np.flatnonzero(~mask))]
    return [share for share in shares if len(share[1])] or shares


def _choose(
    frame: Frame, test: Value, node: ast.AST, yes: Callable[[Frame], Value], no: Callable[[Frame], Value]
) -> Value:
    if len(shares := _shares(frame, test)) == 1:
        return (yes if shares[0][0] else no)(frame)
    names = _names_in(node) | {_LEFT}
    branches = [(rows, (yes if is_true else no)(frame.inner(rows, names))) for is_true, rows in shares]
    return forced(merged(list(branches), frame.length, frame.give_up))


def _short_circuit(
    frame: Frame, node: ast.BoolOp, operands: list[ast.expr], value_of: Callable[[Frame, ast.expr], Value]
) -> Value:
    left = value_of(frame, operands[0])
    if len(operands) == 1:
        return left
    frame.variables[_LEFT] = left

    def stop(inner: Frame) -> Value:
        return Constant(isinstance(node.op, ast.Or)) if value_of is condition else forced(inner.variables[_LEFT])

    go_on = partial(_short_circuit, node=node, operands=operands[1:], value_of=value_of)
    ways = (go_on, stop) if isinstance(node.op, ast.And) else (stop, go_on)
    return _choose(frame, apply(frame, "builtins:bool", left), node, *ways)


@lru_cache(maxsize=1024)
def _as_conjunction(node: ast.Compare) -> ast.BoolOp:
    """Returns `a < b and b < c` for `a < b < c`."""
    if any(isinstance(each, ast.Attribute) and each.attr == "pop" for each in ast.walk(node)):
        raise Untranslatable("a change inside a chain of comparisons")
    lefts = [node.left, *node.comparators]
    pairs = zip(lefts, node.ops, node.comparators, strict=False)
    return ast.BoolOp(ast.And(), [ast.Compare(left, [operator], [right]) for left, operator, right in pairs])


@lru_cache(maxsize=1024)
def _names_in(node: ast.AST) -> frozenset[str]:
    return frozenset(each.id for each in ast.walk(node) if isinstance(each, ast.Name))


def _variable(frame: Frame, name: str) -> Value:
    if name in frame.variables:
        return forced(frame.variables[name])
    function = frame.function
    code = function.__code__
    if name not in code.co_varnames + code.co_cellvars:
        for scope in (
            [closure_of(function)] if name in code.co_freevars else [function.__globals__, function.__builtins__]
        ):
            if name in scope:
                return Constant(scope[name])
    raise Untranslatable(f"`{name}`, which may have no value")


def _display(frame: Frame, node: ast.List | ast.Tuple) -> Value:
    kind = list if isinstance(node, ast.List) else tuple
    if not any(isinstance(member, ast.Starred) for member in node.elts):
        return Sequence([storable(evaluate(frame, member)) for member in node.elts], kind)
    parts = [evaluate(frame, m.value if isinstance(m, ast.Starred) else ast.List([m], ast.Load())) for m in node.elts]
    return Sequence(iterated(frame, apply(frame, "itertools:chain", *parts)).content, kind)


def _members(frame: Frame, entries: Iterable[tuple[ast.expr | None, ast.expr]]) -> dict[str, Held]:
    """Returns the members of a dict's display. An entry without a key is `**mapping`."""
    members: dict[str, Held] = {}
    for key_node, value_node in entries:
        key, value = key_node and evaluate(frame, key_node), storable(evaluate(frame, value_node))
        if key is None and isinstance(whole := opened(value), Dict):
            members |= whole.members
        elif isinstance(key, Constant) and key.kind is str:
            members[key.value] = value
        else:
            raise Untranslatable("a dict whose keys are not written in the code")
    return members


def _call(frame: Frame, node: ast.Call) -> Value:
    owner = evaluate(frame, node.func.value) if isinstance(node.func, ast.Attribute) else None
    function = evaluate(frame, node.func) if owner is None else None
    if isinstance(node.func, ast.Attribute) and owner is not None:
        name, leading = f".{node.func.attr}", [owner]
        if isinstance(owner, Constant) and (found := _own_function(owner.value, node.func.attr)) is not None:
            function = Constant(found)
    args, kwargs = _arguments(frame, node)
    if function is None:
        return apply(frame, name, *leading, *args, **kwargs)
    if not isinstance(function, Constant):
        raise Untranslatable("a function that differs between rows")
    return _call_object(frame, function.value, args, kwargs)


def _own_function(owner: Any, name: str) -> Any:
    """Returns a function of a module or of the user's object, or None for a method of data or of a tokenizer."""
    found = None if interface_of(owner) else getattr(owner, name, None)
    is_builtin_method = getattr(found, "__self__", None) is owner and type(found) is not MethodType
    return None if is_builtin_method and not listed_name(found) else found


def _call_object(frame: Frame, function: Any, args: list[Value], kwargs: dict[str, Value]) -> Value:
    if name := listed_name(function):
        return apply(frame, name, *args, **kwargs)
    if interface_of(function):
        return apply(frame, ".__call__", Constant(function), *args, **kwargs)
    if type(function) is MethodType and interface_of(function.__self__):
        return apply(frame, f".{function.__name__}", Constant(function.__self__), *args, **kwargs)
    ways = returns_of(replace(frame, variables={}), function, args, kwargs, next(clock))
    if len(ways) == 1 and ways[0][0].origins is frame.origins:
        return ways[0][1]
    return forced(merged([(way.indices, value) for way, value in ways], frame.length, frame.give_up))


def _arguments(frame: Frame, node: ast.Call) -> tuple[list[Value], dict[str, Value]]:
    args: list[Value] = []
    for argument in node.args:
        if not isinstance(argument, ast.Starred):
            args.append(evaluate(frame, argument))
        elif isinstance(items := iterated(frame, evaluate(frame, argument.value)).content, list):
            args += map(forced, items)
        elif len(node.args) == 1:
            args.append(Sequence(items, Spread))
        else:
            raise Untranslatable("a row's list as several arguments")
    groups = [_members(frame, [(ast.Constant(each.arg) if each.arg else None, each.value)]) for each in node.keywords]
    kwargs = {name: forced(value) for group in groups for name, value in group.items()}
    if len(kwargs) < sum(map(len, groups)):
        raise Untranslatable("an argument that is given twice")
    return args, kwargs


def _bound(signature: inspect.Signature, args: list[Value], kwargs: dict[str, Value]) -> dict[object, Held]:
    try:
        given = signature.bind(*map(storable, args), **kwargs).arguments
    except TypeError as error:
        raise Untranslatable(str(error)) from None
    variables: dict[object, Held] = {}
    for name, parameter in signature.parameters.items():
        if parameter.kind is parameter.VAR_POSITIONAL:
            variables[name] = Sequence(list(given.get(name, ())), tuple)
        elif parameter.kind is parameter.VAR_KEYWORD:
            variables[name] = Dict(dict(given.get(name, {})))
        else:
            variables[name] = given.get(name, Constant(parameter.default))
    return variables
