"""Finding the columns of a stream that has Python functions, by running copies of them on its first rows."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

from lazyset.errors import CastError
from lazyset.execution.functions.calling import is_async
from lazyset.execution.functions.doubt import Doubt
from lazyset.execution.functions.task import snapshot_of
from lazyset.execution.functions.watch import SideEffectBlocked, Watch, under, unwatched, watching
from lazyset.execution.streams.chunk import ArrowRows
from lazyset.execution.streams.groups import Group
from lazyset.execution.streams.positions import initial_state
from lazyset.execution.streams.run import Pass
from lazyset.features import Features
from lazyset.features.types import NULL, leaves
from lazyset.plan.nodes import Memo, Node, PythonFilter, PythonMap
from lazyset.plan.optimize import optimize_stream
from lazyset.plan.steps import Call
from lazyset.plan.stream_nodes import Generate, Mix, NodeSplit

_SAMPLE_SIZES = (16, 128)
_MOST_CALLS = 100_000


class Peeked(NamedTuple):
    names: list[str] | None = None
    features: Features | None = None


class _GaveUp(Exception):
    pass


def peek(plan: Node) -> Peeked:
    """Whatever cannot be found without changing something is None."""
    group, peeked = Group(), Peeked()
    with watching(harmless=True) as watch, unwatched():
        try:
            copy = _with_copied_functions(optimize_stream(plan), watch)
            sizes = list(_SAMPLE_SIZES)
            for chunk in Pass(copy, 0, threads=False).chunks(copy, initial_state(copy)):
                group.add(chunk.slice(0, sizes[-1] - group.length))
                if group.length >= sizes[0]:
                    peeked, sizes = _describe(group, plan), [size for size in sizes if size > group.length]
                    if not sizes or peeked.features is None or NULL not in leaves(peeked.features):
                        return peeked
        except (Exception, SideEffectBlocked):
            pass  # An error is for the pass that reads these rows to raise.
    return _describe(group, plan) if group.length else peeked


def _describe(group: Group, plan: Node) -> Peeked:
    rows = group.joined()
    names = list(rows.data.features if isinstance(rows.data, ArrowRows) else rows.stored_columns())
    try:
        return Peeked(names, rows.table(plan.features)[1])
    except (CastError, TypeError):
        return Peeked(names)


def _with_copied_functions(node: Node, watch: Watch) -> Node:
    if isinstance(node, Generate):  # It may be draining a queue, or waiting for one.
        raise _GaveUp
    if isinstance(node, Mix | NodeSplit):  # Every rank finds the same features, and fills no window for them.
        return _with_copied_functions(node.child, watch)
    node = node.with_children([_with_copied_functions(child, watch) for child in node.children])
    if isinstance(node, PythonMap | PythonFilter):
        return replace(node, call=_copied(node.call, watch), memo=Memo())
    return node


def _copied(call: Call, watch: Watch) -> Call:
    snapshot = snapshot_of(call)
    leaks = Doubt.WRITES in snapshot.doubt or Doubt.SHARED | Doubt.MEMORY in snapshot.doubt
    if leaks or is_async(call.function) or (copied := snapshot.thaw()) is None:
        raise _GaveUp
    return replace(call, function=_guarded(copied[0], watch), kwargs=dict(copied[1]))


def _guarded(function: Callable[..., Any], watch: Watch) -> Callable[..., Any]:
    calls = 0

    def guarded(*args: Any, **kwargs: Any) -> Any:
        nonlocal calls
        if (calls := calls + 1) > _MOST_CALLS:
            raise _GaveUp
        with under(watch):
            return function(*args, **kwargs)

    return guarded
