"""Applies the rewrite rules until none fits."""

from collections.abc import Callable
from weakref import WeakSet

from lazyset.config import settings
from lazyset.plan.nodes import Node
from lazyset.plan.rules.compose_selections import compose_selections
from lazyset.plan.rules.flatten_concats import flatten_concats
from lazyset.plan.rules.push_columns import push_columns
from lazyset.plan.rules.push_predicates import push_predicates
from lazyset.plan.rules.push_slices import push_slices


class Optimizer:
    """Remembers the nodes it has finished with, so a step costs the same however long the plan beneath it."""

    def __init__(self, *rules: Callable[[Node], Node | None]) -> None:
        self._rules = rules
        self._finished: WeakSet[Node] = WeakSet()

    def __call__(self, node: Node) -> Node:
        if not settings.optimize or node in self._finished:
            return node
        children = tuple(self(child) for child in node.children)
        if children != node.children:
            node = node.with_children(children)
        for rule in self._rules:
            if (rewritten := rule(node)) is not None:
                return self(rewritten)
        self._finished.add(node)
        return node


optimize = Optimizer(push_columns, compose_selections, push_slices, push_predicates, flatten_concats)

# A saved state has an entry for each step that counts rows, so on a stream those steps stay as written.
optimize_stream = Optimizer(push_columns)
