"""Loops over a row's own list, whose turns all run at once. Only their totals may carry over from turn to turn."""

import ast
from collections import Counter
from functools import lru_cache

from lazyset.udf.compiler.frame import Frame
from lazyset.udf.compiler.merging import flattened, spans_of
from lazyset.udf.compiler.rules import apply
from lazyset.udf.compiler.values import Birth, Constant, Dict, Sequence, Spans, Untranslatable, Value, forced


@lru_cache(maxsize=256)
def totals_of(loop: ast.For) -> list[ast.expr]:
    """Returns what the body adds to and never reads, each of which is `name` or `name["key"]`."""
    nodes = [node for statement in loop.body for node in ast.walk(statement)]
    targets = [target for node in nodes if (target := _added_to(node)) and _base(target) not in assigned_in(loop)]
    uses = Counter(node.id for node in nodes if isinstance(node, ast.Name))
    if any(name is None or uses[name] != count for name, count in Counter(map(_base, targets)).items()):
        raise Untranslatable("a loop that reads what it adds to")
    return list({ast.unparse(target): target for target in targets}.values())


@lru_cache(maxsize=256)
def assigned_in(loop: ast.For) -> frozenset[str]:
    """Returns the variables that each turn sets anew."""
    added_to = {id(_added_to(node)) for node in ast.walk(loop)}
    stores = (node for node in ast.walk(loop) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store))
    return frozenset(node.id for node in stores if id(node) not in added_to)


def start_totals(body: Frame, totals: list[ast.expr], values: list[Value]) -> None:
    """Sets each total to nothing in the body's frame, where it then gathers what one turn adds."""
    lists = [value.birth for value in values if isinstance(value, Sequence)]
    if len(set(lists)) < len(lists) or any(_reaches(value, lists) for value in _others(body, totals)):
        raise Untranslatable("a list that a loop adds to, under two names")
    for total in totals:
        body.variables.pop(_base(total), None)
    for total, value in zip(totals, values, strict=True):
        if value.kind not in (list, str, int):
            raise Untranslatable(f"a loop that adds to a {value.kind.__name__}")
        nothing = Sequence([]) if value.kind is list else Constant(value.kind())
        if isinstance(total, ast.Subscript):
            holder = forced(body.variables.setdefault(_base(total), Dict({})))
            apply(body, "assign", holder, Constant(ast.literal_eval(total.slice)), nothing)
        else:
            body.variables[_base(total)] = nothing


def summed(frame: Frame, turns: Spans, added: Value) -> Value:
    """Returns what all of each row's turns add to a total, given what each one adds."""
    if added.kind is list:
        return Sequence(flattened(turns, spans_of(added, len(turns.owners))))
    each = Sequence(Spans.packed(turns.lengths, added))
    return apply(frame, ".join", Constant(""), each) if added.kind is str else apply(frame, "builtins:sum", each)


def _added_to(node: ast.AST) -> ast.expr | None:
    match node:
        case ast.AugAssign(op=ast.Add()):
            return node.target
        case ast.Expr(value=ast.Call(func=ast.Attribute(attr="append" | "extend") as method)):
            return method.value
    return None


def _base(target: ast.expr) -> str | None:
    match target:
        case ast.Name(id=name) | ast.Subscript(value=ast.Name(id=name), slice=ast.Constant()):
            return name
    return None


def _others(body: Frame, totals: list[ast.expr]) -> list[object]:
    bases = set(map(_base, totals))
    return [value for name, value in body.variables.items() if name not in bases]


def _reaches(value: object, births: list[Birth]) -> bool:
    if isinstance(value, Dict):
        return any(_reaches(member, births) for member in value.members.values())
    if not isinstance(value, Sequence):
        return False
    members = value.content if isinstance(value.content, list) else []
    return value.birth in births or any(_reaches(member, births) for member in members)
