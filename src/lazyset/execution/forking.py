"""Finishing deferred work before a fork, so that DataLoader workers inherit its result and do not each repeat it."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from weakref import WeakKeyDictionary

from lazyset.execution.access import prepare
from lazyset.plan.nodes import Node

_plans: WeakKeyDictionary[object, Node] = WeakKeyDictionary()
_forking_ourselves: ContextVar[bool] = ContextVar("forking_ourselves", default=False)


def prepare_at_fork(owner: object, plan: Node) -> None:
    """For as long as `owner` lives."""
    _plans[owner] = plan


@contextmanager
def own_fork() -> Iterator[None]:
    token = _forking_ourselves.set(True)
    try:
        yield
    finally:
        _forking_ourselves.reset(token)


def _before_fork() -> None:
    if _forking_ourselves.get():
        return
    with own_fork():  # A function that is finished here may fork in its turn.
        for owner, plan in list(_plans.items()):
            # No error can stop a fork. Whoever reads the failing rows meets it again.
            with suppress(Exception):
                prepare(plan)
                del _plans[owner]


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork)
