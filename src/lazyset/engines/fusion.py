"""Finding the run of steps that an engine can take as one query, for a reader who wants all of its rows.

An engine may move a step of such a query ahead of the filter that guards it, and so fail where the steps as written do
not. Whoever runs one therefore goes on step by step after a `QueryError`.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace

from lazyset.config import memory_budget, settings
from lazyset.engines.forks import inherited_polars
from lazyset.engines.host import casts_alike, compares_alike, joins_alike, native_parquet, passes_intact
from lazyset.plan.nodes import Cast, Filter, Memo, Node, Project, Scan, WithColumns, Worked, walk
from lazyset.plan.optimize import optimize
from lazyset.plan.relational import Aggregate, Join
from lazyset.plan.steps import Engine

_SEGMENTS_HELD = 16
"""About as many row groups as Polars may have in memory while it streams."""


def aggregate_input(step: Aggregate) -> tuple[Engine, Node] | None:
    """Returns the engine that can run an aggregation together with the steps beneath it, and the columns it needs."""
    engine, *others = {expression.engine for expression in step.expressions}
    [rows] = step.parts
    if others or not _may_fuse(engine) or not all(compares_alike(rows.features[key]) for key in step.keys):
        return None
    reads = [*step.keys, *(name for expression in step.expressions for name in expression.reads)]
    return engine, optimize(Project.keeping(rows, list(dict.fromkeys(reads))))


def fused_with_aggregates(plan: Node) -> dict[Memo, str]:
    """Returns the engine of each aggregation that is still to run with steps beneath it, and of those steps."""
    engines: dict[Memo, str] = {}
    for node in walk(plan):
        if isinstance(node, Aggregate) and node.num_rows is None and (found := aggregate_input(node)):
            engine, rows = found
            if beneath := [step.memo for step in fused_steps(rows, engine) if isinstance(step, Worked)]:
                engines |= dict.fromkeys([node.memo, *beneath], engine)
    return engines


def streams_from_files(plan: Node) -> bool:
    """Tells whether Polars can give all the plan's rows straight from Parquet files, and would save a step by it."""
    steps = list(fused_steps(plan, "Polars")) if _may_fuse("Polars") else []
    if not any(isinstance(step, Worked) for step in steps) or not passes_intact(plan.features):
        return False
    scan, has_one_input = steps[-1].children[0], len(list(walk(plan))) == len(steps) + 1
    if not (has_one_input and isinstance(scan, Scan) and native_parquet(scan)):
        return False
    largest = max(group.nbytes for shard in scan.source.row_groups or () for group in shard)
    return largest * _SEGMENTS_HELD <= memory_budget()


def fused_steps(node: Node, engine: Engine) -> Iterator[Node]:
    """Yields the steps of the run that ends with this node, the last first."""
    if _is_fusable(node := _without_unused_columns(node, engine), engine):
        yield node
        for child in node.children:
            yield from fused_steps(child, engine)


def with_inputs(node: Node, engine: Engine, new_input: Callable[[Node], Node]) -> Node:
    """Returns a copy of the run that ends with this node, with each of its inputs replaced."""
    if not _is_fusable(node := _without_unused_columns(node, engine), engine):
        return new_input(node)
    if isinstance(node, Worked):
        node = replace(node, memo=Memo())
    return node.with_children([with_inputs(child, engine, new_input) for child in node.children])


def _may_fuse(engine: Engine) -> bool:
    return settings.optimize and not (engine == "Polars" and inherited_polars())


def _is_fusable(node: Node, engine: Engine) -> bool:
    match node:
        case Worked() if node.memo.work and node.memo.work.finished:
            return False
        case Filter() | WithColumns():
            is_native = all(own.engine == engine and own.row_wise and own.repeatable for own in node.expressions)
            return is_native and passes_intact(node.features)
        case Cast():
            return casts_alike(node)
        case Join():
            return joins_alike(node)
    return isinstance(node, Project)


def _without_unused_columns(node: Node, engine: Engine) -> Node:
    """Returns the node, with a join beneath it narrowed to the columns that are used.

    The optimiser leaves a join whole, since its result serves every view of it. A fused one serves only one.
    """
    if not (isinstance(node, Project) and isinstance(join := node.child, Join)):
        return node
    wanted = {*node.names.values(), *join.left_keys, *join.right_keys}
    sides = [optimize(Project.keeping(part, [name for name in part.columns if name in wanted])) for part in join.parts]
    narrow = join.with_children(sides)
    return Project(narrow, node.names) if _is_fusable(narrow, engine) else node
