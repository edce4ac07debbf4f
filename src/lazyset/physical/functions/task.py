"""A function, applied to any rows of a dataset."""

import time
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from lazyset.features import Features
from lazyset.features.arrays import Integers, columns_of, from_numbers
from lazyset.features.infer import Typed
from lazyset.features.media.paths import file_digests, has_paths
from lazyset.features.types import identical
from lazyset.physical.functions.trial import TRIAL_SECONDS, Trial
from lazyset.physical.reader import access
from lazyset.physical.results import with_present_types
from lazyset.plan.identity import batch_identity, group_identities, identity_of
from lazyset.plan.node import Node
from lazyset.plan.positions import ENDLESS, Positions, as_array, compose
from lazyset.plan.steps import Call, Derived, Outputs
from lazyset.runtime.cores import Usage
from lazyset.runtime.garbage import collector_paused
from lazyset.store.batches import Origin
from lazyset.udf.answers import Answers
from lazyset.udf.compiler import Compiler, compiled_result
from lazyset.udf.effects import Observer
from lazyset.udf.inputs import Inputs
from lazyset.udf.outcome import Group, Outcome
from lazyset.udf.proof import LibrarySettings

SECONDS = 1.5
"""The time allowed for a batch, and between two writes. A kill loses at most one of each."""

Columns = Mapping[str, pa.ChunkedArray]


class Computed(NamedTuple):
    rows: Positions
    """The rows that were done."""
    result: Derived
    read: Columns
    """The values in those rows of the columns that the result depends on."""
    failure: BaseException | None
    """What the function raised on the next row."""
    by_shape: Callable[[], list[Group]]
    """Gives the result in groups of calls that do not affect each other, or nothing if that was not asked for."""


class Pace(NamedTuple):
    seconds_per_row: float
    busy_cores: float


@dataclass
class Task:
    child: Node
    call: Call
    outputs: Outputs | None
    """How a map's results become columns, or None for a filter."""
    settings: LibrarySettings | None = None
    """The libraries' settings as they were at the call, if the function runs later."""
    compiler: Compiler | None = None
    gives_shapes: bool = False
    """Whether `Computed.by_shape` is wanted. It keeps the function's Python values alive."""
    first_row: int = 0
    """The number that the input's first row has for the function, if the input is one partition of a dataset."""
    paces: deque[Pace] = field(default_factory=lambda: deque(maxlen=2), init=False)
    """Those of the latest batches."""
    trial: Trial = field(default_factory=Trial, init=False)
    first_error: Exception | None = field(default=None, init=False)
    """The first error that `on_error` has let pass."""
    _types: tuple[Features, str] | None = field(default=None, init=False)

    def compute(
        self, rows: Positions, rank: int | None, observer: Observer | None = None, answers: Answers | None = None
    ) -> Computed:
        """Returns the result for these rows, or for the first of them if they are slow or one of them fails."""
        access.fetch(self.child, (), rows)  # Functions beneath run first, since they may widen the types.
        usage, work = Usage(), partial(self._compute, rows, rank, observer, answers)
        with nullcontext() if self.call.obstacle else collector_paused():  # An opaque one may need its cycles freed.
            computed = work() if self.settings is None else self.settings.apply_to(work)
        self.paces.append(Pace(usage.seconds / max(len(computed.rows), 1), usage.busy_cores))
        return computed

    def read(self, columns: Iterable[str], rows: Positions) -> Columns:
        return columns_of(access.fetch(self.child, list(columns), rows))

    def inputs(self, rows: range) -> Inputs:
        return Inputs(self.call, self.features, lambda name: self.read([name], rows)[name], rows)

    def origin(self, rows: range, read: Columns, rank: int | None) -> Origin:
        """Returns the identity of these rows, whose values are at hand."""
        files = self._file_digests(read)
        first = self.first_row_identity(rows.start, {name: column.slice(0, 1) for name, column in read.items()})
        whole = batch_identity([*read.values(), *files], f"{first} {len(rows)}")
        return Origin(tuple(read), first, whole, rank if self.call.with_rank else None, bool(files))

    def first_row_identity(self, row: int, read: Columns) -> str:
        return batch_identity(read.values(), self._context(read) + f" {row}" * self.call.with_indices)

    def still_has(self, rows: range, origin: Origin) -> bool:
        """Tells whether these rows are the ones that a batch was computed from."""
        if access.count(self.child, rows.stop) < rows.stop:
            return False
        return self.origin(rows, self.read(origin.columns, rows), origin.rank) == origin

    def call_identities(self, rows: Positions, columns: Iterable[str]) -> np.ndarray:
        """Returns for each call on these rows the identity of its values in these columns, and of its indices."""
        read = self.read(columns, rows)
        indices = [from_numbers(as_array(rows))] * self.call.with_indices
        values = [*read.values(), *self._file_digests(read), *indices]
        return group_identities(values, self.call_bounds(len(rows)), self._context(read))

    def call_bounds(self, count: int) -> Integers:
        """Returns where each call starts among so many rows, and where the last one ends."""
        return np.append(np.arange(0, count, self.batch_size or count), count)

    @property
    def features(self) -> Features:
        """The features of the input, as far as the functions beneath have run."""
        self.child = with_present_types(self.child)
        return self.child.features

    @property
    def batch_size(self) -> int | None:
        """The rows in each call. None stands for all."""
        return self.call.batch_size if self.call.batched else 1

    def restored(self, result: Derived) -> Derived:
        """Returns a stored result with the input's own features, which also say how far media paths may lead."""
        known = self.features
        changed = {
            name: Typed(typed.array, known[name]) if identical(typed.feature, known.get(name, {})) else typed
            for name, typed in result.changed.items()
        }
        return result._replace(changed=changed)

    def _compute(
        self, rows: Positions, rank: int | None, observer: Observer | None, answers: Answers | None
    ) -> Computed:
        child, read = self.child, dict[str, pa.ChunkedArray]()

        def column(name: str) -> pa.ChunkedArray:
            if name not in read:
                with observer.looking_away() if observer else nullcontext():
                    read[name] = access.fetch(child, [name], rows).column(0)
            return read[name]

        numbers = compose(range(self.first_row, ENDLESS), rows)
        inputs = Inputs(self.call, self.features, column, numbers if isinstance(numbers, range) else numbers.tolist())
        began, is_on_trial = time.monotonic(), self.trial.is_due
        compiler = None if is_on_trial or self.trial.python_won else self.compiler
        if compiler and (compiled := compiled_result(compiler, inputs, rank)):
            if not compiler.uses_threads:  # No Python is quicker than a tokenizer's batches.
                self.trial.note((time.monotonic() - began) / max(len(rows), 1), compiled=True)
            return Computed(rows, compiled, dict(sorted(read.items())), None, list)
        with observer.watching() if observer else nullcontext():
            results = inputs.results(rank, time.monotonic() + (TRIAL_SECONDS if is_on_trial else SECONDS), answers)
        try:
            outcome = Outcome(inputs, results, self.outputs, rank, is_filed=self.gives_shapes)
            result = outcome.whole()
        except Exception:
            if inputs.failure is None:
                raise
            raise inputs.failure from inputs.failure.__cause__
        self.first_error = self.first_error or outcome.first_error
        done = rows[: len(inputs.numbers)]
        self.trial.note((time.monotonic() - began) / max(len(done), 1), compiled=False)
        used = {name: read[name].slice(0, len(done)) for name in sorted(read)}
        return Computed(done, result, used, inputs.failure, outcome.by_shape if self.gives_shapes else list)

    def _file_digests(self, read: Columns) -> list[pa.Array]:
        features = self.features
        return [
            file_digests(column, features[name]) for name, column in read.items() if has_paths(column, features[name])
        ]

    def _context(self, read: Columns) -> str:
        """Returns what else the result depends on: the name and type of every column, and which of them were read."""
        features = self.features
        if self._types is None or list(self._types[0].items()) != list(features.items()):
            self._types = features, identity_of(features)
        return f"{self._types[1]} {[index for index, name in enumerate(features) if name in read]}"
