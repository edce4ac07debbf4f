"""Putting together the results of calls that were made at different times."""

from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from lazyset.features.arrays import Integers, from_numbers, offsets_of, single_array
from lazyset.features.infer import Typed
from lazyset.features.types import NULL
from lazyset.physical.functions.task import Task
from lazyset.plan.steps import Derived
from lazyset.udf.mapping import joined_column


class Part(NamedTuple):
    result: Derived
    calls: Integers
    """The indices of the result's calls that are wanted."""
    targets: Integers
    """The index of each wanted call among all the calls that are put together."""

    def starts_and_stops(self) -> tuple[Integers, Integers]:
        """Returns the rows of its result at which each wanted call begins and ends."""
        bounds = self._bounds()
        return bounds[self.calls], bounds[self.calls + 1]

    def _bounds(self) -> Integers:
        """Returns where each of its result's calls begins. A function that leaves no column gives no row."""
        result = self.result
        if result.lengths or result.num_rows:
            return offsets_of(result.lengths) if result.lengths else np.arange(result.num_rows + 1)
        return np.zeros(self.calls.max() + 2, np.int64)


def spans(starts: Integers, stops: Integers) -> Integers:
    """Returns the numbers from each start to its stop, one span after another."""
    offsets = offsets_of(stops - starts)
    return np.arange(offsets[-1]) + np.repeat(starts - offsets[:-1], stops - starts)


def assemble(task: Task, rows: range, parts: Sequence[Part]) -> Derived:
    """Returns the result for these rows, each of whose calls is in one of the parts."""
    sources = [part.starts_and_stops() for part in parts]
    taken = [spans(*bounds) for bounds in sources]
    if len(parts) == 1 and np.array_equal(taken[0], np.arange(parts[0].result.num_rows)):
        return parts[0].result
    lengths = np.empty(sum(len(part.calls) for part in parts), np.int64)
    for part, (starts, stops) in zip(parts, sources, strict=True):
        lengths[part.targets] = stops - starts
    ends, inputs = offsets_of(lengths), rows.start + task.call_bounds(len(rows))
    order = np.argsort(np.concatenate([spans(ends[part.targets], ends[part.targets + 1]) for part in parts]))

    def piece(name: str, part: Part, wanted: Integers) -> Typed:
        if typed := part.result.changed.get(name):
            return Typed(single_array(typed.array).take(from_numbers(wanted)), typed.feature)
        if name not in part.result.names:
            return Typed(pa.nulls(len(wanted)), NULL)
        passed = task.read([name], spans(inputs[part.targets], inputs[part.targets + 1]))
        return Typed(passed[name], task.features[name])

    results = [part.result for part in parts]
    names, changed = _names(task, parts), {}
    for name in names:
        if any(name in result.changed or name not in result.names for result in results):
            batches = [piece(name, part, wanted) for part, wanted in zip(parts, taken, strict=True)]
            column = joined_column(name, batches, rows, use_json=task.outputs is None or task.outputs.use_json)
            changed[name] = Typed(single_array(column.array).take(from_numbers(order)), column.feature)
    may_resize, idle = any(result.may_resize for result in results), all(result.idle for result in results)
    return Derived(int(ends[-1]), names, changed, may_resize, idle)


def _names(task: Task, parts: Sequence[Part]) -> tuple[str, ...]:
    """Returns the columns in the order that one run would give: the input's, and then the others as they appear."""
    first, *others = dict.fromkeys(part.result.names for part in sorted(parts, key=lambda part: part.targets.min()))
    found = dict.fromkeys(chain(first, *others))
    return tuple(dict.fromkeys(chain(filter(found.__contains__, task.child.columns), found))) if others else first
