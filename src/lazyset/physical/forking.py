"""What happens before a fork. The engines finish their pending steps, and no function of the user's runs.

A DataLoader's workers then inherit one result. Each would otherwise repeat the work, and a query that samples would
give each of them other rows. Deferred functions are shared in another way: through their run's files.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from weakref import WeakKeyDictionary

from lazyset.physical.reader import prepare
from lazyset.plan.nodes import Node, PythonFilter, PythonMap, Scan

_plans: WeakKeyDictionary[object, Node] = WeakKeyDictionary()
_forking_ourselves: ContextVar[bool] = ContextVar("forking_ourselves", default=False)
_forks = 0


def prepare_at_fork(owner: object, plan: Node) -> None:
    """For as long as `owner` lives."""
    _plans[owner] = plan


def fork_count() -> int:
    """Returns how often the user's program has forked, on the way to this process or from it."""
    return _forks


@contextmanager
def own_fork() -> Iterator[None]:
    token = _forking_ourselves.set(True)
    try:
        yield
    finally:
        _forking_ourselves.reset(token)


def _before_fork() -> None:
    global _forks
    if _forking_ourselves.get():
        return
    _forks += 1
    for plan in list(_plans.values()):
        for part in _parts_without_functions(plan):
            with suppress(Exception):  # No error can stop a fork. Whoever reads the failing rows meets it again.
                prepare(part)


def _parts_without_functions(node: Node) -> list[Node]:
    """Returns the largest parts of a plan that can be finished without calling any function of the user's."""
    if isinstance(node, Scan):
        return [] if node.source.calls_python else [node]
    parts = [part for child in node.children for part in _parts_without_functions(child)]
    is_waiting = isinstance(node, PythonMap | PythonFilter) and not (node.memo.work and node.memo.work.finished)
    return [node] if not is_waiting and parts == list(node.children) else parts


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork)
