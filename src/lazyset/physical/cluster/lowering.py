"""The operator of a step that needs all its input, if that input may be too large for this process."""

from dataclasses import replace
from functools import partial

from lazyset.physical.cluster import relational
from lazyset.physical.cluster.job import Job, one_bar, workers_for_exchange
from lazyset.physical.cluster.partitions import Partitions, without_input
from lazyset.physical.cluster.pipelines import identity_over
from lazyset.physical.cluster.sources import selected_rows, write_rows, written_rows
from lazyset.physical.lowering import lower
from lazyset.physical.operators.base import Blocking, Operator, Rows
from lazyset.physical.reader import access, single_pass
from lazyset.physical.results import materialize_functions
from lazyset.physical.workers import Workers
from lazyset.plan import nodes
from lazyset.plan.node import Node
from lazyset.plan.nodes import Join, Project, narrowed

_EXCHANGING = nodes.Sort, nodes.Distinct, nodes.Aggregate, nodes.HashShuffle, nodes.Pack, Join


def operator_of_exchange(node: Node) -> Operator | None:
    is_large = isinstance(node, _EXCHANGING) and workers_for_exchange(*node.children) is not None
    return Blocking(access, node, _run) if is_large else None


def _run(rows: Rows, node: Node) -> Node:
    with one_bar():
        needed = node.needs(set()) if isinstance(node, nodes.Aggregate) else None
        inputs = [rows.materialize(narrowed(materialize_functions(child), needed)) for child in node.children]
        step = node.with_children(inputs)
        # Only now is it known how many rows the steps beneath have left.
        if (workers := workers_for_exchange(*inputs)) is None or not all(map(rows.count, inputs)):
            return lower(replace(step), access, single_pass).result()
        return _join(workers, step) if isinstance(step, Join) else _unary(workers, step)


def _job(workers: Workers, step: Node) -> Job:
    return Job(workers, step.describe(), identity_over(step.children, [step]))


def _unary(workers: Workers, node: Node) -> Node:
    [child], job = node.children, _job(workers, node)
    step, parts = without_input(node), Partitions.of(child)
    match step:
        case nodes.Distinct():
            return selected_rows(job, partial(relational.distinct, step=step, parts=parts), child)
        case nodes.Sort():
            return written_rows(job, partial(relational.sort, step=step, parts=parts), node)
        case nodes.Aggregate():
            return written_rows(job, partial(relational.aggregate, step=step, parts=parts), node)
        case nodes.HashShuffle():
            return written_rows(job, partial(relational.hash_shuffle, step=step, parts=parts), node)
    assert isinstance(step, nodes.Pack)
    return written_rows(job, partial(relational.pack, step=step, parts=parts), node)


def _join(workers: Workers, node: Join) -> Node:
    (left, right), job, step = node.parts, _job(workers, node), without_input(node)
    assert isinstance(step, Join)
    if node.how in ("semi", "anti"):
        sides = Partitions.of(left), Partitions.of(Project.keeping(right, node.right_keys))
        return selected_rows(job, lambda job: relational.join(job, step, *sides), left)
    if node.how != "full":
        ordering, other = map(Partitions.of, (right, left) if node.how == "right" else (left, right))
        return written_rows(job, lambda job: relational.join(job, step, ordering, other), node)
    # A full join is a left join, and then the right side's rows that have no match.
    matched = _join(workers, replace(node, how="left"))
    alone = Partitions.of(_join(workers, Join((right, left), node.right_keys, node.left_keys, "anti")))

    def with_nulls(number: int) -> Node:
        return step.with_children([step.parts[0], alone.part(number)])

    rest = written_rows(job, lambda job: write_rows(job, len(alone), with_nulls), node)
    return nodes.Concat((matched, rest), (access.count(matched), access.count(rest)))
