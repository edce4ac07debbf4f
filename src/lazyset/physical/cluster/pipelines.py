"""Consecutive row-wise steps. One task takes a partition through them all."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from lazyset.physical.cluster.job import Abandoned, Job, one_bar, workers_for_rows
from lazyset.physical.cluster.partitions import Partitions, without_input
from lazyset.physical.cluster.sources import write_rows, written_rows
from lazyset.physical.functions.start import PortableFunction, may_travel
from lazyset.physical.identities import rows_identity
from lazyset.physical.reader import access
from lazyset.physical.results import finished, offload, started
from lazyset.physical.workers import Workers
from lazyset.plan import nodes
from lazyset.plan.identity import plan_identity
from lazyset.plan.node import Node
from lazyset.plan.nodes import PythonMap, PythonStep
from lazyset.runtime.cluster import has_executor


@dataclass(frozen=True)
class _PartitionSteps:
    """All that a worker needs to take a partition through a pipeline."""

    parts: Partitions
    steps: Sequence[Node | PortableFunction]

    def __len__(self) -> int:
        return len(self.parts)

    def rows_of(self, number: int) -> Node:
        plan, first_row, has_widened = self.parts.part(number), self.parts.rows(number).start, False
        for step in self.steps:
            if not isinstance(step, PortableFunction):
                plan = step.with_children([plan])
            elif has_widened:
                raise Abandoned  # In other partitions, this function would see the narrower type.
            else:
                plan, has_widened = step.run(plan, first_row)
                if not access.count(plan):
                    break  # Without rows, a function has not told its columns.
            first_row = 0
        return plan


@dataclass(frozen=True)
class Pipeline:
    workers: Workers
    partitions: _PartitionSteps
    label: str
    identity: object

    @classmethod
    def ending_at(cls, last: Node) -> "Pipeline | None":
        """Returns the pipeline, once its input has been computed, or None if the step stays here."""
        if not (steps := _steps_ending_at(last)):
            return None
        base = access.materialize(steps[0].children[0])
        if (workers := workers_for_rows(base)) is None or not access.count(base):
            return None
        call = steps[0].call if isinstance(steps[0], PythonStep) else None
        parts = Partitions.of(base, (call and call.batched and call.batch_size) or 1)
        sent = [PortableFunction.of(step) if isinstance(step, PythonStep) else without_input(step) for step in steps]
        shapes = [(step.names, step.stored) for step in sent if isinstance(step, PortableFunction)]
        identity = identity_over([base], steps)
        return cls(workers, _PartitionSteps(parts, sent), last.describe(), identity and (identity, shapes))

    def job(self) -> Job:
        """Returns the job that stores the pipeline's rows."""
        return Job(self.workers, self.label, self.identity)


def rows_of_pipeline(last: Node) -> Node | None:
    """Returns the rows of a step, from the cluster, or None if the step stays here."""
    if not (has_executor() and (steps := _steps_ending_at(last)) and workers_for_rows(last)):
        return None
    with one_bar():
        with suppress(Abandoned):
            return _stored_rows(last)
        for step in steps[:-1]:  # A map has widened a type, so each is finished before the next step.
            if isinstance(step, PythonMap):
                offload(step)
        return _stored_rows(last)


def _stored_rows(last: Node) -> Node | None:
    if (pipeline := Pipeline.ending_at(last)) is None:
        return None
    partitions = pipeline.partitions
    return written_rows(pipeline.job(), lambda job: write_rows(job, len(partitions), partitions.rows_of), last)


def identity_over(inputs: Sequence[Node], steps: Sequence[Node]) -> object:
    """Returns the identity of steps over inputs without work, or None if they may give other rows another time."""
    for step in steps:
        if not all(expression.repeatable for expression in getattr(step, "expressions", ())):
            return None
        if isinstance(step, PythonStep) and not step.call.reusable:
            return None
    return list(map(rows_identity, inputs)), [plan_identity(without_input(step), lambda _: "") for step in steps]


def _steps_ending_at(last: Node) -> list[Node]:
    """Returns the steps that one task can do, the first one first."""
    steps: list[Node] = []
    node = last
    while node.has_work and _is_row_wise(node):
        steps.insert(0, node)
        if isinstance(node, PythonStep) and not node.is_row_wise:
            break  # Its batches and indices count the rows of its whole input.
        node = node.children[0]
    return steps


def _is_row_wise(node: Node) -> bool:
    match node:
        case _ if finished(node):
            return False
        case nodes.Project() | nodes.Cast() | nodes.Explode():
            return True
        case nodes.Filter() | nodes.WithColumns():
            # What a draw by chance has already given must stay as it is.
            is_free = node.is_repeatable or not started(node)
            return node.is_row_wise and is_free and not any(each.calls_python for each in node.expressions)
    return isinstance(node, PythonStep) and may_travel(node.call)
