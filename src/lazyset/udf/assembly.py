"""Putting together the results of calls that were made at different times."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from lazyset.features.arrays import Integers, from_numbers, offsets_of, runs, single_array
from lazyset.features.infer import Typed
from lazyset.features.types import NULL
from lazyset.plan.positions import ENDLESS
from lazyset.plan.steps import Derived, Failure, Outputs
from lazyset.udf.inputs import Inputs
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


def assemble(inputs: Inputs, outputs: Outputs | None, parts: Sequence[Part], bounds: Integers | None = None) -> Derived:
    """Returns the result for the inputs, each of whose calls is in one of the parts.

    `bounds` say where the calls began and ended, if that is not where the inputs' own do.
    """
    sources = [part.starts_and_stops() for part in parts]
    taken = [runs(starts, stops - starts) for starts, stops in sources]
    if len(parts) == 1 and np.array_equal(taken[0], np.arange(parts[0].result.num_rows)):
        return parts[0].result
    lengths = np.empty(sum(len(part.calls) for part in parts), np.int64)
    for part, (starts, stops) in zip(parts, sources, strict=True):
        lengths[part.targets] = stops - starts
    ends, given = offsets_of(lengths), inputs.call_bounds() if bounds is None else bounds
    order = np.argsort(np.concatenate([runs(ends[part.targets], lengths[part.targets]) for part in parts]))

    def piece(name: str, part: Part, wanted: Integers) -> Typed:
        if typed := part.result.changed.get(name):
            return Typed(single_array(typed.array).take(from_numbers(wanted)), typed.feature)
        if name not in part.result.names:
            return Typed(pa.nulls(len(wanted)), NULL)
        passed = from_numbers(runs(given[part.targets], np.diff(given)[part.targets]))
        return Typed(inputs.read(name).take(passed), inputs.features[name])

    answered = [part for part in parts if not part.result.has_only_failures]
    results, names, changed = [part.result for part in answered], _names(inputs, answered), {}
    rows = range(inputs.numbers[0], inputs.numbers[-1] + 1)
    for name in names:
        if any(name in result.changed or name not in result.names for result in results):
            batches = [piece(name, part, wanted) for part, wanted in zip(parts, taken, strict=True)]
            column = joined_column(name, batches, rows, use_json=outputs is None or outputs.use_json)
            changed[name] = Typed(single_array(column.array).take(from_numbers(order)), column.feature)
    may_resize, idle = any(result.may_resize for result in results), all(result.idle for result in results)
    call_rows = (inputs.call.batch_size or ENDLESS) if inputs.call.batched else 1
    failures = sorted(failure for part in parts for failure in _moved_failures(part, call_rows, given, ends))
    return Derived(int(ends[-1]), names, changed, may_resize, idle, failures=tuple(failures))


def _moved_failures(part: Part, call_rows: int, given: Integers, ends: Integers) -> Iterator[Failure]:
    """Yields the failures of a part's wanted calls, at their places among all the rows that go in and come out."""
    by_call = defaultdict(list)
    for failure in part.result.failures:
        by_call[failure.row // call_rows].append(failure)
    if by_call:
        for call, target, start in zip(part.calls, part.targets, part.starts_and_stops()[0], strict=True):
            for row, output, error in by_call.get(call, ()):
                yield Failure(int(given[target] + row % call_rows), int(ends[target] + output - start), error)


def _names(inputs: Inputs, parts: Sequence[Part]) -> tuple[str, ...]:
    """Returns the columns in the order that one run would give: the input's, and then the others as they appear."""
    choices = list(dict.fromkeys(part.result.names for part in sorted(parts, key=lambda part: part.targets.min())))
    found = dict.fromkeys(chain(*choices))
    if len(choices) > 1:
        found = dict.fromkeys(chain(filter(found.__contains__, inputs.features), found))
    return tuple(found)
