"""A stream's columns and first rows, found so that nothing changes.

Proved functions run here, as copies. If any is opaque, the whole preview runs in a child process that is confined.
"""

import signal
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from enum import Enum, auto
from functools import partial
from itertools import count
from typing import Any, NamedTuple, TypeAlias, TypeVar

import pyarrow as pa

from lazyset.errors import CastError, Unaffordable
from lazyset.features import Features
from lazyset.features.schema import empty_table
from lazyset.features.types import NULL, leaves
from lazyset.physical.budget import little_work
from lazyset.plan.identity import Hasher
from lazyset.plan.node import Node, walk
from lazyset.plan.nodes import (
    EditColumns,
    Filter,
    Generate,
    NodeSplit,
    PythonFilter,
    PythonMap,
    Slice,
    WindowShuffle,
    WithColumns,
)
from lazyset.plan.optimize import optimize_stream
from lazyset.plan.steps import Call
from lazyset.runtime.helper import call_in_child
from lazyset.runtime.pool import may_fork
from lazyset.streaming.batch import ArrowRows, State, StreamBatch
from lazyset.streaming.checkpoints import initial_state
from lazyset.streaming.groups import Group
from lazyset.streaming.run import Pass
from lazyset.udf import proof
from lazyset.udf.calling import is_async
from lazyset.udf.confinement import SideEffectBlocked, any_in_shared_memory, confine, guarded
from lazyset.udf.identity import examine

_SAMPLE_SIZES = (16, 128)
_MOST_CALLS = 100_000
_SECONDS = 0.2
_SECONDS_FOR_SHOWN_ROWS = 1.5
_MOST_SECONDS_FOR_A_CALL = 120
"""Some libraries hang after a fork. The child is then ended."""

T = TypeVar("T")

Limit: TypeAlias = Callable[[int], None]
"""A function that is told how many calls or batches a step has had, and raises `_GaveUp` if it may have no more."""


class Obstacle(Enum):
    GENERATOR = auto()
    FUNCTION = auto()
    WORK = auto()


class PreviewedColumns(NamedTuple):
    names: list[str] | None = None
    features: Features | None = None


class Sample(NamedTuple):
    rows: pa.Table | None
    features: Features | None
    whole: bool
    """Whether the stream ends after these rows."""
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

    def batches(self, node: Node, state: State) -> Iterator[StreamBatch]:
        for done, batch in enumerate(super().batches(node, state), 1):
            yield batch
            self._limit(done)


def preview_columns(plan: Node, *, generators: bool = False) -> PreviewedColumns:
    """Returns the names and features, each None if finding it would have effects. With `generators`, those are run."""
    try:
        return _harmlessly(partial(_preview_columns, plan), plan, generators)
    except _GaveUp:
        return PreviewedColumns()


def _preview_columns(plan: Node, copy: Node) -> PreviewedColumns:
    group, previewed, sizes = Group(), PreviewedColumns(), list(_SAMPLE_SIZES)
    copy = _with_calls(copy, lambda node: _limited(node.call, _limit_calls))
    try:
        for batch in Pass(copy, 0, threads=False).batches(copy, initial_state(copy)):
            group.add(batch.slice(0, sizes[-1] - group.length))
            if group.length >= sizes[0]:
                previewed, sizes = _describe(group, plan), [size for size in sizes if size > group.length]
                if not sizes or previewed.features is None or NULL not in leaves(previewed.features):
                    return previewed
    except (Exception, SideEffectBlocked):
        pass  # An error is for the pass that reads these rows to raise.
    return _describe(group, plan) if group.length else previewed


def carried(step: Node, beneath: PreviewedColumns) -> PreviewedColumns | None:
    """Returns a step's columns from those of its input, or None where that would take reading."""
    known = beneath.features
    if known is None or NULL in leaves(known):
        return None
    match step:
        case WithColumns():
            known = Features(known | step.outputs)
        case EditColumns() if not step.fill and known.keys() >= set(step.mentioned):
            known = Features({new: known[old] for new, old in step.names_among(known).items()})
        case Filter() | PythonFilter() | Slice() | WindowShuffle():
            pass
        case _:
            return None
    return PreviewedColumns(list(known), known)


def sample(plan: Node, most: int, epoch: int) -> Sample:
    """Returns as many of the first `most` rows as come quickly, and what stopped the others."""
    reordered = any(isinstance(node, WindowShuffle | NodeSplit) for node in walk(plan))
    try:
        return _harmlessly(partial(_sample, plan, most, epoch), plan, False)._replace(reordered=reordered)
    except _GaveUp as stop:
        return Sample(None, None, False, reordered, stop.obstacle, None)


def _sample(plan: Node, most: int, epoch: int, copy: Node) -> Sample:
    group, limit, whole = Group(), _limit_time(most), False
    rows = features = obstacle = error = None
    copy = _with_calls(copy, lambda node: _limited(node.call, limit))
    with little_work():
        try:
            for batch in _LimitedPass(copy, epoch, limit).batches(copy, initial_state(copy)):
                group.add(batch.slice(0, most - group.length))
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
    return Sample(rows, features, whole, False, obstacle, error)


def _limit_calls(done: int) -> None:
    if done >= _MOST_CALLS:
        raise _GaveUp(Obstacle.WORK)


def _limit_time(rows: int) -> Limit:
    """Returns a time limit. It is longer for as many turns as there are rows to show, since more are a search."""
    start = time.monotonic()

    def limit(done: int) -> None:
        if done and time.monotonic() - start > (_SECONDS_FOR_SHOWN_ROWS if done < rows else _SECONDS):
            raise _GaveUp(Obstacle.WORK)

    return limit


def _describe(group: Group, plan: Node) -> PreviewedColumns:
    rows = group.joined()
    names = list(rows.data.features if isinstance(rows.data, ArrowRows) else rows.stored_columns())
    try:
        return PreviewedColumns(names, rows.table(plan.features)[1])
    except (CastError, TypeError):
        return PreviewedColumns(names)


def _harmlessly(look: Callable[[Node], T], plan: Node, generators: bool) -> T:
    """Returns what `look` finds in a plan like this one, whose functions can change nothing."""
    plan = _in_file_order(optimize_stream(plan))
    if not generators and any(isinstance(node, Generate) for node in walk(plan)):
        raise _GaveUp(Obstacle.GENERATOR)  # It may be draining a queue, or waiting for one.
    try:
        copy = _with_calls(plan, _frozen)
    except proof.Obstacle:
        return _in_a_child(look, plan)
    return look(copy)


def _in_a_child(look: Callable[[Node], T], plan: Node) -> T:
    calls = [node.call for node in walk(plan) if isinstance(node, PythonMap | PythonFilter)]
    if any(is_async(call.function) for call in calls):  # It is there to call a service.
        raise _GaveUp(Obstacle.FUNCTION)
    packages: set[str] = set()
    addresses: list[int] = []
    try:
        for call in calls:
            examine(call, hasher := Hasher())  # What has no identity, as a lock or a connection, has no copy either.
            packages |= hasher.packages | {call.presenter.name or ""}
            addresses += hasher.addresses
        fork = may_fork(packages) and not any_in_shared_memory(addresses)
        return call_in_child(partial(_look_confined, look, plan), fork=fork)
    except Exception:  # It has no copy, the child died, or what it found could not be sent back.
        raise _GaveUp(Obstacle.FUNCTION) from None


def _look_confined(look: Callable[[Node], T], plan: Node, answer_descriptor: int) -> T:
    confine(answer_descriptor)
    return look(_with_calls(plan, lambda node: _wrapped(node.call, _guard)))


@contextmanager
def _guard() -> Iterator[None]:
    alarm = getattr(signal, "alarm", int)
    alarm(_MOST_SECONDS_FOR_A_CALL)
    try:
        with guarded():
            yield
    finally:
        alarm(0)


def _in_file_order(node: Node) -> Node:
    """Returns the plan without shuffles and splits, so that every rank finds the same features and fills no window."""
    if isinstance(node, WindowShuffle | NodeSplit):
        return _in_file_order(node.child)
    return node.with_children(list(map(_in_file_order, node.children)))


def _with_calls(node: Node, new_call: Callable[[PythonMap | PythonFilter], Call]) -> Node:
    node = node.with_children([_with_calls(child, new_call) for child in node.children])
    return replace(node, call=new_call(node)) if isinstance(node, PythonMap | PythonFilter) else node


def _frozen(node: PythonMap | PythonFilter) -> Call:
    """Returns a copy of the call. It is proved anew, since a stream's function sees its variables as they are now."""
    return proof.prove(node.call, node.child.features, getattr(node, "outputs", None)).frozen(node.call)


def _limited(call: Call, limit: Limit) -> Call:
    calls = count()

    def check() -> AbstractContextManager[None]:
        limit(next(calls))
        return nullcontext()

    return _wrapped(call, check)


def _wrapped(call: Call, around: Callable[[], AbstractContextManager[None]]) -> Call:
    """Returns the call with each run of its function inside a `with` block."""

    def run(*args: Any, **kwargs: Any) -> Any:
        with around():
            return call.function(*args, **kwargs)

    run.__name__ = call.name  # For an error's note.
    return replace(call, function=run)
