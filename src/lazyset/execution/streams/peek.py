"""A stream's columns and first rows, found with copies of its Python functions, so that nothing changes."""

import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from enum import Enum, auto
from typing import Any, NamedTuple, TypeAlias

import pyarrow as pa

from lazyset.errors import CastError, Unaffordable
from lazyset.execution.functions.calling import is_async
from lazyset.execution.functions.doubt import Doubt
from lazyset.execution.functions.task import snapshot_of
from lazyset.execution.functions.watch import SideEffectBlocked, Watch, under, unwatched, watching
from lazyset.execution.streams.chunk import ArrowRows, Chunk, State
from lazyset.execution.streams.groups import Group
from lazyset.execution.streams.positions import initial_state
from lazyset.execution.streams.run import Pass
from lazyset.execution.work.allowance import little_work
from lazyset.features import Features
from lazyset.features.schema import empty_table
from lazyset.features.types import NULL, leaves
from lazyset.plan.nodes import Filter, Memo, Node, PythonFilter, PythonMap, Slice, WithColumns, walk
from lazyset.plan.optimize import optimize_stream
from lazyset.plan.steps import Call
from lazyset.plan.stream_nodes import EditColumns, Generate, Mix, NodeSplit

_SAMPLE_SIZES = (16, 128)
_MOST_CALLS = 100_000
_SECONDS = 0.2
_SECONDS_FOR_SHOWN_ROWS = 1.5

Limit: TypeAlias = Callable[[int], None]
"""Told how many calls or chunks a step has had, it raises `_GaveUp` if there may be no more."""


class Obstacle(Enum):
    GENERATOR = auto()
    FUNCTION = auto()
    WORK = auto()


class Peeked(NamedTuple):
    names: list[str] | None = None
    features: Features | None = None


class Sample(NamedTuple):
    rows: pa.Table | None
    features: Features | None
    whole: bool
    """Whether the stream ends after them."""
    reordered: bool
    """Whether a shuffle or a split by rank was left out, so that a pass begins with other rows."""
    obstacle: Obstacle | None
    error: Exception | None


class _GaveUp(Exception):
    def __init__(self, obstacle: Obstacle) -> None:
        self.obstacle = obstacle


class _LimitedPass(Pass):
    def __init__(self, plan: Node, epoch: int, limit: Limit) -> None:
        super().__init__(plan, epoch, threads=False)
        self._limit = limit

    def chunks(self, node: Node, state: State) -> Iterator[Chunk]:
        for done, chunk in enumerate(super().chunks(node, state), 1):
            yield chunk
            self._limit(done)


def peek(plan: Node, *, generators: bool = False) -> Peeked:
    """Whatever cannot be found without changing something is None. With `generators`, those are run as they are."""
    group, peeked = Group(), Peeked()
    with watching(harmless=True) as watch, unwatched():
        try:
            copy = _with_copied_functions(optimize_stream(plan), watch, _limit_calls, generators)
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


def carried(step: Node, beneath: Peeked) -> Peeked | None:
    """A step's columns from those of its input, where that takes no reading."""
    known = beneath.features
    if known is None or NULL in leaves(known):
        return None
    match step:
        case WithColumns():
            known = Features(known | step.outputs)
        case EditColumns() if not step.fill and known.keys() >= set(step.mentioned):
            known = Features({new: known[old] for new, old in step.names_among(known).items()})
        case Filter() | PythonFilter() | Slice() | Mix():
            pass
        case _:
            return None
    return Peeked(list(known), known)


def sample(plan: Node, most: int, epoch: int) -> Sample:
    """As many of the first `most` rows as come quickly, and what stopped the others."""
    group, limit, whole = Group(), _limit_time(most), False
    rows = features = obstacle = error = None
    with watching(harmless=True) as watch, unwatched(), little_work():
        try:
            copy = _with_copied_functions(optimize_stream(plan), watch, limit)
            for chunk in _LimitedPass(copy, epoch, limit).chunks(copy, initial_state(copy)):
                group.add(chunk.slice(0, most - group.length))
                if group.length == most:
                    break
            else:
                rows, whole = empty_table(plan.features), True
        except _GaveUp as stop:
            obstacle = stop.obstacle
        except Unaffordable:  # Of a dataset beneath the stream.
            obstacle = Obstacle.WORK
        except SideEffectBlocked:
            obstacle = Obstacle.FUNCTION
        except Exception as raised:
            error = raised
    try:
        if group.length:
            rows, features = group.joined().table(plan.features)
    except (CastError, TypeError) as raised:
        rows, error = None, error or raised
    reordered = any(isinstance(node, Mix | NodeSplit) for node in walk(plan))
    return Sample(rows, features, whole, reordered, obstacle, error)


def _limit_calls(done: int) -> None:
    if done >= _MOST_CALLS:
        raise _GaveUp(Obstacle.WORK)


def _limit_time(rows: int) -> Limit:
    """A step is given longer for as many turns as there are rows to show. After those, it is searching."""
    start = time.monotonic()

    def limit(done: int) -> None:
        if done and time.monotonic() - start > (_SECONDS_FOR_SHOWN_ROWS if done < rows else _SECONDS):
            raise _GaveUp(Obstacle.WORK)

    return limit


def _describe(group: Group, plan: Node) -> Peeked:
    rows = group.joined()
    names = list(rows.data.features if isinstance(rows.data, ArrowRows) else rows.stored_columns())
    try:
        return Peeked(names, rows.table(plan.features)[1])
    except (CastError, TypeError):
        return Peeked(names)


def _with_copied_functions(node: Node, watch: Watch, limit: Limit, generators: bool = False) -> Node:
    if isinstance(node, Generate) and not generators:  # It may be draining a queue, or waiting for one.
        raise _GaveUp(Obstacle.GENERATOR)
    if isinstance(node, Mix | NodeSplit):  # Every rank finds the same features, and fills no window for them.
        return _with_copied_functions(node.child, watch, limit, generators)
    node = node.with_children([_with_copied_functions(child, watch, limit, generators) for child in node.children])
    if isinstance(node, PythonMap | PythonFilter):
        return replace(node, call=_copied(node.call, watch, limit), memo=Memo())
    return node


def _copied(call: Call, watch: Watch, limit: Limit) -> Call:
    snapshot = snapshot_of(call)
    leaks = Doubt.WRITES in snapshot.doubt or Doubt.SHARED | Doubt.MEMORY in snapshot.doubt
    if leaks or is_async(call.function) or (copied := snapshot.thaw()) is None:
        raise _GaveUp(Obstacle.FUNCTION)
    return replace(call, function=_guarded(copied[0], call.name, watch, limit), kwargs=dict(copied[1]))


def _guarded(function: Callable[..., Any], name: str, watch: Watch, limit: Limit) -> Callable[..., Any]:
    calls = 0

    def guarded(*args: Any, **kwargs: Any) -> Any:
        nonlocal calls
        limit(calls)
        calls += 1
        with under(watch):
            return function(*args, **kwargs)

    guarded.__name__ = name  # For an error's note.
    return guarded
