"""A stream's expressions. Those that follow one another are fused, and run as one query on each batch."""

from collections.abc import Iterable, Iterator

from lazyset.engines.inputs import TableInput
from lazyset.features import Features
from lazyset.features.arrays import columns_of
from lazyset.features.cast import conform
from lazyset.features.schema import pick
from lazyset.features.widen import fill_nulls
from lazyset.physical.fusion import FusedSteps, Fusion, fuse, fused_runners
from lazyset.physical.operators.base import Columns
from lazyset.plan.explain import explain
from lazyset.plan.node import Node
from lazyset.plan.nodes import Evaluation, Project
from lazyset.plan.optimize import optimize_stream
from lazyset.streaming.batch import StreamBatch, infer_table
from lazyset.streaming.columns import project, with_columns
from lazyset.streaming.groups import coalesced


def fused_in_stream(node: Evaluation) -> FusedSteps:
    """Returns the steps that run as one query with this one. After a function, each finds its own input's types."""
    return FusedSteps(node.engines[0], (node,)) if node.provisional else fuse(node, node.engines[0])


def evaluate(fused: FusedSteps, batches: Iterable[StreamBatch]) -> Iterator[StreamBatch]:
    """Yields the rows that the steps make of their input's."""
    last = fused.steps[-1]
    assert isinstance(last, Evaluation)
    if len(fused.steps) == 1:
        expected = Features(item for expression in last.expressions for item in expression.inputs.items())
    else:
        expected = pick(fused.input.features, fused.reads)
    for batch in coalesced(batches):
        rows, computed = fused.collect(_query_input(batch, expected))
        if rows is None or len(rows):
            yield assembled(fused, batch if rows is None else batch.take(rows), columns_of(computed))


def explain_stream(plan: Node) -> str:
    """Returns the plan as text. Steps that will run as one query have its number."""

    def query_of(node: Node) -> Fusion | None:
        return fused_in_stream(node).with_last(node) if isinstance(node, Evaluation) else None

    return explain(plan := optimize_stream(plan), fused_runners(plan, query_of))


def _query_input(batch: StreamBatch, expected: Features) -> TableInput:
    """Returns the columns that the expressions read, in the types that they were checked against."""
    if isinstance(batch.data, list):
        records = batch.records()
        columns = {name: [row.get(name) for row in records] for name in expected}
        table, found = infer_table(columns, batch.length, expected)
    else:
        table, found = batch.table()
    features = Features({name: fill_nulls(found[name], feature) for name, feature in expected.items()})
    return TableInput.of(conform(table, features), features)


def assembled(fused: FusedSteps, kept: StreamBatch, computed: Columns) -> StreamBatch:
    """Returns the result of the steps, from the input's rows that were kept and the columns computed for them."""
    if len(fused.steps) == 1:
        return with_columns(kept, computed, fused.computed)
    last = fused.steps[-1]
    [passed] = project(Project(fused.input, fused.passed), [kept])
    [ordered] = project(Project.keeping(last, last.columns), [with_columns(passed, computed, fused.computed)])
    return ordered
