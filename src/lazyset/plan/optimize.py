"""Applies the rewrite rules until none fits."""

from collections.abc import Callable
from weakref import WeakSet

from lazyset.config import settings
from lazyset.plan.node import Node
from lazyset.plan.rules.compose_selections import compose_selections
from lazyset.plan.rules.flatten_combinations import flatten_combinations
from lazyset.plan.rules.push_columns import push_columns, push_columns_beneath_work
from lazyset.plan.rules.push_predicates import push_predicates
from lazyset.plan.rules.push_slices import push_slices


class Optimizer:
    """Remembers the nodes it has finished with, so a step costs the same however long the plan beneath it."""

    def __init__(self, *rules: Callable[[Node], Node | None], beneath_work: bool) -> None:
        self._rules, self._beneath_work = rules, beneath_work
        self._finished: WeakSet[Node] = WeakSet()

    def __call__(self, node: Node) -> Node:
        if not settings.optimize or node in self._finished:
            return node
        if self._beneath_work or not node.takes_work:
            node = node.with_children([self(child) for child in node.children])
        for rule in self._rules:
            if (rewritten := rule(node)) is not None:
                return self(rewritten)
        self._finished.add(node)
        return node


# A dataset's results are filed under its nodes, so one that takes work is never rebuilt. It reads only what it needs.
optimize = Optimizer(
    push_columns, compose_selections, push_slices, push_predicates, flatten_combinations, beneath_work=False
)

# A saved state has an entry for each step that counts rows, so on a stream those steps stay as written.
optimize_stream = Optimizer(push_columns, push_columns_beneath_work, beneath_work=True)
