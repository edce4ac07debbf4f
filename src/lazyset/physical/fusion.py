"""Fusion: the longest run of steps that one engine can do as one query.

The query reads only the columns that its steps need. It returns those that they compute, and a row id by which the
others are gathered, so those never pass through an engine.
"""

from collections.abc import Callable, Sequence, Set
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count
from typing import NamedTuple, TypeVar

import numpy as np
import pyarrow as pa

from lazyset.config import settings
from lazyset.engines import engine_for
from lazyset.engines.inputs import ROW_ID, Numbered
from lazyset.engines.support import can_fuse
from lazyset.features import Features
from lazyset.features.arrays import Integers, columns_of, make_table
from lazyset.features.cast import conform
from lazyset.features.schema import pick
from lazyset.physical.results import started
from lazyset.plan.node import Node, Unary, walk
from lazyset.plan.nodes import Distinct, Evaluation, Filter, Project, Sort, WithColumns, is_unused
from lazyset.plan.optimize import optimize
from lazyset.plan.steps import EngineName

E = TypeVar("E", bound=Evaluation)


class Answer(NamedTuple):
    rows: Integers | None
    """The input's number for each row, or None if every row keeps its number."""
    computed: pa.Table


class Fusion(NamedTuple):
    """The nodes of a plan that one query stands for, as `explain()` shows them."""

    engine: EngineName
    steps: Sequence[Node]


@dataclass(frozen=True, eq=False)
class FusedSteps:
    engine: EngineName
    steps: tuple[Unary, ...]
    """The steps in the order that they run. Each is the input of the next."""

    @property
    def input(self) -> Node:
        return self.steps[0].child

    @property
    def keeps_rows(self) -> bool:
        return all(isinstance(step, WithColumns | Project) for step in self.steps)

    @cached_property
    def passed(self) -> dict[str, str]:
        """Each column of the result that no step computes, and its name in the input."""
        names = {name: name for name in self.input.columns}
        for step in self.steps:
            if isinstance(step, Project):
                names = {new: names[old] for new, old in step.names.items() if old in names}
            elif isinstance(step, WithColumns):
                names = {new: old for new, old in names.items() if new not in step.outputs}
        return names

    @cached_property
    def passing(self) -> Node:
        """The input with only the passed columns, under the names that they have in the result."""
        return optimize(Project(self.input, self.passed))

    @cached_property
    def computed(self) -> Features:
        last = self.steps[-1]
        return pick(last.features, [name for name in last.columns if name not in self.passed])

    @cached_property
    def reads(self) -> list[str]:
        """The columns of the input that the query needs."""
        return [name for name in self.input.columns if name in self._wanted[0]]

    def with_last(self, node: Node) -> Fusion:
        """Returns the steps as the plan has them, given the node of which the last is a copy."""
        return Fusion(self.engine, [*self.steps[:-1], node])

    def collect(self, given: Node, *, first_row: int = 0, limit: int | None = None) -> Answer:
        """Returns the query's answer for an engine's input that has the columns in `reads`.

        If the last step is a sort, it may have a `limit`. `first_row` is for errors.
        """
        columns: dict[str, pa.ChunkedArray] = {}
        for part in self._by_engine():
            table = engine_for(part.engine).collect(part._query(given, limit))
            columns |= columns_of(table)
        rows = None if self.keeps_rows else columns.pop(ROW_ID).to_numpy().astype(np.int64, copy=False)
        return Answer(rows, conform(make_table(columns, table.num_rows), self.computed, first_row, parse_json=True))

    @cached_property
    def _wanted(self) -> list[Set[str]]:
        """The columns that are needed of the input, and of each step."""
        wanted: list[Set[str]] = [self.computed.keys()]
        for step in reversed(self.steps):
            wanted.insert(0, step.needs(wanted[0]) or set())
        return wanted

    def _by_engine(self) -> list["FusedSteps"]:
        """Returns these steps as one query for each engine.

        One call of `with_columns` may mix SQL and Polars. Such a step is never fused with another.
        """
        step = self.steps[-1]
        if not isinstance(step, WithColumns) or len(step.engines) == 1:
            return [self]
        return [FusedSteps(engine, (only_for(engine, step),)) for engine in step.engines]

    def _query(self, given: Node, limit: int | None) -> Node:
        query = given if self.keeps_rows else Numbered(given)
        for step, wanted in zip(self.steps, self._wanted[1:], strict=True):
            if limit and isinstance(step, Sort) and step is self.steps[-1]:
                step = replace(step, limit=limit)
            query = rebuilt(step, [query], wanted)
        return query


def fuse(last: Unary, engine: EngineName) -> FusedSteps:
    """Returns the steps that run as one query with this one. It holds a copy of that, so an operator may keep it."""
    steps, length = [replace(last)], 1
    read = last.needs(set()) or set()
    while settings.optimize and can_fuse(last, engine) and _joins(step := steps[-1].child, last, engine, read):
        assert isinstance(step, Unary)
        steps.append(step)
        read = step.needs(read) or set()
        if not isinstance(step, Project):  # A projection that comes first belongs to the input.
            length = len(steps)
    return FusedSteps(engine, tuple(reversed(steps[:length])))


def fused_runners(plan: Node, query_of: Callable[[Node], Fusion | None]) -> dict[Node, str]:
    """Returns who runs each step that is in a query. `query_of` gives the query that a node would be the last of."""
    runners: dict[Node, str] = {}
    numbers = count(1)
    for node in reversed(list(walk(plan))):
        if node not in runners and (query := query_of(node)):
            if len(steps := [step for step in query.steps if step.takes_work]) > 1:
                runners |= dict.fromkeys(steps, f"{query.engine}, fused query {next(numbers)}")
            elif not isinstance(node, Evaluation):  # That one knows its engines.
                runners[node] = query.engine
    return runners


def nearest_engine(node: Node) -> EngineName | None:
    """Returns the engine of the last expression that a sort or a de-duplication of this node could be fused with."""
    while isinstance(node, Project | Sort | Distinct) and not started(node):
        node = node.child
    return node.engines[0] if isinstance(node, Filter | WithColumns) and not started(node) else None


def only_for(engine: EngineName, step: E) -> E:
    """Returns the step with only those of its expressions that are written for this engine."""
    return replace(step, expressions=tuple(each for each in step.expressions if each.engine == engine))


def rebuilt(step: Node, inputs: Sequence[Node], wanted: Set[str]) -> Node:
    """Returns the step over inputs that have only what it needs, giving the wanted columns and any row id."""
    names = [name for name in step.columns if name in wanted] + [ROW_ID] * (ROW_ID in inputs[0].features)
    if isinstance(step, Project):
        return Project(inputs[0], {name: step.names.get(name, ROW_ID) for name in names})
    node = step.with_children(inputs)
    return node if tuple(names) == node.columns else Project.keeping(node, names)


def _joins(step: Node, last: Node, engine: EngineName, read: Set[str]) -> bool:
    """Tells whether a step joins the query of the later ones, which read these of its columns."""
    if isinstance(step, Sort | Distinct):  # A later filter would otherwise have to wait for all the rows.
        fits = isinstance(last, Sort | Distinct)
    else:  # Columns that the later steps do not read are left until somebody does.
        fits = isinstance(step, Project | Filter | WithColumns) and not is_unused(step, read)
    return fits and not started(step) and can_fuse(step, engine)
