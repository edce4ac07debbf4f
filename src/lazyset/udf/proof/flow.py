"""What each variable may hold, and the checks that every use of a value must pass.

Order is ignored: a variable may hold anything that is ever assigned to it. Whatever is put into any container may come
out of any other. Both only ever refuse too much.
"""

import ast
import inspect
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from types import FunctionType

from lazyset.udf.proof.captures import Captures
from lazyset.udf.proof.keys import Keys, keys_of
from lazyset.udf.proof.objects import interface_of
from lazyset.udf.proof.values import NOTHING, Capture, Inner, KeyOf, Kind, Mapping, Obstacle, Tag, Text, Value

Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp

_SET_ORDER = "the order of a set"


@dataclass(frozen=True)
class Scope:
    node: ast.FunctionDef | ast.Lambda | Comprehension
    function: Capture
    """The outermost function, which has the enclosed and global names."""
    parent: "Scope | None" = None

    def owner_of(self, name: str) -> "Scope | None":
        """Returns the scope to which a name is local, or None if it is enclosed or global."""
        return self if name in _local_names(self.node) else self.parent and self.parent.owner_of(name)


@lru_cache(maxsize=1024)
def _local_names(node: ast.FunctionDef | ast.Lambda | Comprehension) -> frozenset[str]:
    if isinstance(node, Comprehension):
        return frozenset(name for loop in node.generators for name in _bound_names(loop.target))
    body = node.body if isinstance(node.body, list) else [node.body]
    arguments = (child.arg for child in ast.iter_child_nodes(node.args) if isinstance(child, ast.arg))
    return frozenset([*arguments, *(name for statement in body for name in _bound_names(statement))])


def _bound_names(node: ast.AST) -> Iterator[str]:
    match node:
        case ast.Name(ctx=ast.Store() | ast.Del()):
            yield node.id
        case ast.alias():
            yield node.asname or node.name.partition(".")[0]
        case ast.FunctionDef(name=name) | ast.ExceptHandler(name=str(name)) | ast.MatchMapping(rest=str(name)):
            yield name
        case ast.MatchAs(name=str(name)) | ast.MatchStar(name=str(name)):
            yield name
    if isinstance(node, ast.FunctionDef | ast.Lambda):
        children: list[ast.AST] = [*node.args.defaults, *filter(None, node.args.kw_defaults)]
    elif isinstance(node, ast.comprehension):
        children = [node.iter, *node.ifs]
    else:
        children = list(ast.iter_child_nodes(node))
    for child in children:
        yield from _bound_names(child)


class Flow:
    def __init__(self) -> None:
        self.captures, self.keys = Captures(), Keys()
        self.has_grown = False
        """Whether any variable has come to hold more, so that the code must be gone through again."""
        self.follows_a_set = False
        """Whether the code at hand runs once for each member of a set."""
        self._variables: dict[object, Value] = {}
        self._stored: frozenset[Tag] = frozenset()

    def read(self, variable: object) -> Value:
        return self._variables.get(variable, NOTHING)

    def assign(self, variable: object, value: Value) -> None:
        if (wider := self.read(variable) | value) != self.read(variable):
            self._variables[variable], self.has_grown = wider, True

    def change(self, container: Value, *added: Value) -> None:
        """Checks that a container may be changed, and notes what is put in it."""
        self.require_data(container)
        if Kind.SHARED in container:
            raise Obstacle(hint="it changes captured data")
        if self.follows_a_set:
            raise Obstacle(_SET_ORDER)
        tags = {Kind.DATA if isinstance(tag, Text) else tag for tag in Value.of(holding=added).inside}
        if not tags <= self._stored:
            self._stored, self.has_grown = self._stored | tags, True

    def items(self, value: Value) -> Value:
        """Returns what may come out of a container."""
        # What is sure to be captured was not changed. A container that the function made always has data inside.
        inside = value.inside | self._stored if Kind.DATA in value.inside else value.inside
        if any(isinstance(tag, Text | KeyOf) for tag in value.itself):
            inside |= {Kind.DATA}
        return Value(inside | {Kind.SHARED, Kind.ARRAY} if Kind.ARRAY in value else inside, inside)

    def anything_in(self, value: Value) -> Value:
        """Returns the value that may be this one, or anything inside it."""
        return value | self.items(value)

    def iterate(self, value: Value) -> Value:
        """Returns what a loop over the value gives."""
        self.require_ordered(value)
        if value.itself and all(isinstance(tag, Mapping) for tag in value.itself):
            return keys_of(value) | self._keys_that_are_not_text(value)
        return self.items(value)

    def _keys_that_are_not_text(self, mapping: Value) -> Value:
        """Returns what else a key may be. It is hashable, so all that matters is that it may be a frozen set."""
        return Value.of(*{Kind.SET} & self.items(mapping).itself, holding=[self.items(mapping)])

    def require_ordered(self, value: Value) -> None:
        self.require_data(value)
        if Kind.SET in value:
            raise Obstacle(_SET_ORDER)

    def require_readable(self, value: Value) -> None:
        """Checks that all of a value may be printed, stored or gone through."""
        self.require_ordered(self.anything_in(value))

    def require_comparable(self, value: Value) -> None:
        """Checks that all of a value may be compared and hashed. Functions may, since only being themselves counts."""
        tags = self.anything_in(value).itself
        others = (tag for tag in tags if not (isinstance(tag, Capture) and type(tag.target) is FunctionType))
        self.require_data(Value.of(*others))

    def require_truth(self, value: Value) -> None:
        for tag in value.itself:
            if isinstance(tag, Capture) and not interface_of(tag.target):
                special = (inspect.getattr_static(type(tag.target), name, None) for name in ("__bool__", "__len__"))
                if any(special):
                    raise Obstacle(hint=describe(tag.target))

    @staticmethod
    def require_data(value: Value) -> None:
        """Checks that using a value can run no code that has not been proved."""
        for tag in value.itself:
            if isinstance(tag, Capture):
                raise Obstacle(hint=describe(tag.target))
            if isinstance(tag, Inner):
                raise Obstacle(hint="a function")


def describe(target: object) -> str:
    """Returns a function's or a class's full name, or the type of any other object."""
    cls = type(target)
    if not (inspect.isroutine(target) or issubclass(cls, type)):
        return f"a {cls.__qualname__}"
    module = getattr(target, "__module__", None)
    name = getattr(target, "__name__", "")
    return name if module in (None, "builtins", "__main__", "io", "_io") else f"{module}.{name}"
