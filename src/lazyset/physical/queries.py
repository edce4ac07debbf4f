"""A whole plan as an engine's query, for a reader who wants its values and not row ids: SQL, a group, an export."""

from collections.abc import Sequence, Set
from dataclasses import replace
from functools import partial

import pyarrow as pa

from lazyset.config import settings
from lazyset.engines.inputs import BatchInput, input_bytes, parquet_input, shares_of_memory
from lazyset.engines.support import POLARS_ROWS, can_fuse, casts_integers
from lazyset.features import Features, Value
from lazyset.features.schema import pick
from lazyset.features.types import storage_type
from lazyset.physical.fusion import rebuilt
from lazyset.physical.operators.base import Rows
from lazyset.physical.results import finished, known_length, pending_steps, row_bytes, with_present_types
from lazyset.plan import nodes
from lazyset.plan.node import Node
from lazyset.plan.optimize import optimize
from lazyset.plan.steps import EngineName
from lazyset.runtime.forks import inherited_polars


class QueryBuilder:
    """Builds an engine's query from a plan.

    What the engine cannot do exactly as lazyset does is done by lazyset, and reaches the engine as batches.
    """

    def __init__(self, rows: Rows, engine: EngineName, *, dry_run: bool = False, for_user: bool = False) -> None:
        """A query `for_user` is run by them, so its errors may be the engine's own."""
        self._is_for_user = for_user
        self._rows, self._engine, self._is_dry_run = rows, engine, dry_run
        self.fused: list[Node] = []
        """The steps of the plan that the query has taken over."""

    def build(self, node: Node, wanted: Set[str] | None = None) -> Node:
        """Returns a query for these columns of a plan whose functions have finished. None stands for all."""
        wanted = set(node.columns) if wanted is None else wanted
        if operator := finished(node):
            return self.build(optimize(nodes.narrowed(with_present_types(operator.result()), wanted)))
        if isinstance(node, nodes.Scan):
            scan = replace(node, names={new: old for new, old in node.names.items() if new in wanted})
            return parquet_input(scan) or self._batches(node, wanted)
        if nodes.is_unused(node, wanted):
            return self.build(node.children[0], wanted)
        return self._fused(node, wanted) or self._batches(node, wanted)

    def _fused(self, node: Node, wanted: Set[str]) -> Node | None:
        is_fusable = can_fuse(node, self._engine) or (self._is_for_user and casts_integers(node))
        if not is_fusable or (node.takes_work and not settings.optimize):
            return None
        before = len(self.fused)
        inputs = [self.build(child, needed) for child, needed in nodes.inputs_needed(node, wanted)]
        query = rebuilt(node, inputs, wanted)
        # Polars does not spill. And rows that lazyset reads anyway are picked faster by lazyset.
        is_held = isinstance(node, nodes.Sort | nodes.Distinct | nodes.Gather)
        is_too_large = self._engine == "Polars" and is_held and shares_of_memory(input_bytes(query)) > 1
        is_in_vain = node.ignores_columns and all(isinstance(each, BatchInput) for each in inputs)
        if is_too_large or is_in_vain:
            del self.fused[before:]
            return None
        self.fused.append(node)
        return query

    def _batches(self, node: Node, wanted: Set[str]) -> Node:
        # Work that is left to an engine's threads cannot be interrupted. A user's query runs only as far as it is read.
        if not self._is_dry_run and not any(isinstance(step, nodes.Query) for step in pending_steps(node, wanted)):
            self._rows.materialize_rows(optimize(nodes.narrowed(node, wanted)))
        return batch_input(self._rows, node, [name for name in node.columns if name in wanted])


def batch_input(rows: Rows, node: Node, columns: Sequence[str]) -> BatchInput:
    return BatchInput(pick(node.features, columns), known_length(node), row_bytes(node), partial(rows.tables, node))


def with_comparable_keys(node: Node, keys: Sequence[str]) -> Node:
    """Returns the plan with those of these columns that are durations as numbers, since DuckDB has no nanoseconds."""
    durations = [name for name in keys if pa.types.is_duration(storage_type(node.features[name]))]
    return nodes.Cast(node, Features(dict.fromkeys(durations, Value("int64")))) if durations else node


def relational_engine(nbytes: int, num_rows: int) -> EngineName:
    """Returns the engine that sorts, joins or de-duplicates so much. Only DuckDB spills, and works after a fork."""
    return "DuckDB" if inherited_polars() or shares_of_memory(nbytes) > 1 or num_rows >= POLARS_ROWS else "Polars"
