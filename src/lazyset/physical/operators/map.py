"""The operator of a map: new and changed columns, computed a batch at a time. The other columns pass through."""

from bisect import bisect_left, bisect_right, insort
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import pyarrow as pa

from lazyset.errors import CastError, SchemaError
from lazyset.features import Features, Json
from lazyset.features.cast import MISFITS, cast_column
from lazyset.features.infer import Typed
from lazyset.features.schema import pick
from lazyset.features.types import NULL, identical
from lazyset.features.widen import widen
from lazyset.physical.operators.base import Located, Operator, Rows, Step, beside
from lazyset.physical.results import known_length, with_present_types
from lazyset.plan.node import Node
from lazyset.plan.nodes import PythonMap
from lazyset.plan.positions import ENDLESS, Positions, as_array, highest, is_run
from lazyset.plan.steps import Derived
from lazyset.progress import progress
from lazyset.store.rows.stored import StoredRows


class MapOperator(Operator):
    """The operator of a map.

    Batches run in order, until its shape is fixed with rows that keep their numbers. Then any batch can run alone.
    """

    def __init__(
        self, rows: Rows, child: Node, step: Step[Derived], label: str, *, multiple_of: int = 1, use_json: bool = True
    ) -> None:
        super().__init__()
        self._rows, self._child, self.step, self._label = rows, child, step, label
        self._multiple_of, self._use_json = multiple_of, use_json
        self.store = StoredRows({}, "computed columns")
        """The columns that do not pass through from the input."""
        self.names: dict[str, None] = {}
        """All its columns, in order."""
        self._columns_are_fixed = self._aligned = self._may_resize = False
        self.idle = True
        self.batches_done = 0
        self._consumed = 0
        """The input rows before this one are done, and have become the first `store.length` rows."""
        self._done_early: dict[int, int] = {}
        """The start and stop of each finished batch beyond those."""
        self._early_starts: list[int] = []
        self._failed_inputs: list[int] = []
        self.failed_rows: list[int] = []
        """The rows of the result that stand for a failure. Batches run in order where there can be any."""

    @property
    def num_rows(self) -> int | None:
        if self.finished:
            return self.store.length
        length = known_length(self._child) if self._aligned else None
        return None if length is None else length - length % self._multiple_of

    @property
    def row_bytes(self) -> int:
        return self.store.row_bytes

    @property
    def rows_so_far(self) -> tuple[int, int]:
        """How many rows have gone in, and how many have come out."""
        early = sum(stop - start for start, stop in self._done_early.items())
        return self._consumed + early, self.store.length + early

    def count(self, limit: int) -> int:
        if self._aligned and not self.finished:
            return min(limit, self._input_length(limit))
        self._advance(limit)
        return min(limit, self.store.length)

    def finish(self) -> None:
        self._advance(ENDLESS)

    def locate(self, columns: Sequence[str], rows: Positions) -> Located:
        if not self.finished and (last := highest(rows)) >= self.store.length:
            if self._aligned:
                self._run_batches_of(rows, last)
            else:
                self._advance(last + 1)
        return Located(self.store, self._child, rows)

    def result(self) -> Node:
        self.finish()
        return self._result

    def with_present_types(self, node: Node) -> Node:
        assert isinstance(node, PythonMap)
        is_finished = self.finished  # Before the types are read, in case another thread is widening them.
        found = pick(node.child.features | self.store.features, self.names)
        if node.found is not None and is_finished == node.is_finished and identical(found, node.found):
            return node
        return replace(node, found=found, is_finished=is_finished)

    def take_shape(self, names: Sequence[str], stored: Features) -> None:
        """Begins with the columns and types that rows before its own have given, in another process."""
        self.names, self.idle = dict.fromkeys(names), False
        for name, feature in stored.items():
            self.store.set_feature(name, feature)

    def fix_shape(self) -> None:
        """Promises the columns that it has so far, and the input's length if the batches could not change it."""
        self._columns_are_fixed, self._aligned = True, not self._may_resize

    def run_next(self, lacking: int = 1) -> int:
        """Runs the next rows, the more of them the more are lacking, and returns how many those were."""
        return self._run(self._consumed, self.step.task_rows(lacking))

    @cached_property
    def _result(self) -> Node:
        return beside(self._child, range(self.store.length), self.store, list(self.names))

    @property
    def _input_features(self) -> Features:
        self._child = with_present_types(self._child)
        return self._child.features

    def _run_batches_of(self, rows: Positions, last: int) -> None:
        size = self.step.batch_rows
        numbers = range(rows[0] // size, last // size + 1) if is_run(rows) else np.unique(as_array(rows) // size)
        with self._lock:
            starts = [start for n in numbers if self._first_undone(start := int(n) * size) < start + size]
            with progress(self._label, len(starts) * size) as advance:
                index = 0
                while index < len(starts):
                    together = starts[index : index + self.step.task_rows((len(starts) - index) * size) // size]
                    count = len(together) if together[-1] - together[0] == (len(together) - 1) * size else 1
                    advance(self._run(starts[index], count * size))
                    index += count

    def _advance(self, limit: int) -> None:
        if self.store.length < limit and not self.finished:
            with self._lock, progress(self._label, known_length(self._child), done=self._consumed) as advance:
                while self.store.length < limit and not self.finished:
                    advance(self.run_next(ENDLESS if limit == ENDLESS else 1))

    def _input_length(self, limit: int) -> int:
        """Returns the input's length, counted up to `limit`, without an incomplete last batch if that is dropped."""
        length = self._rows.count(self._child, min(limit + -limit % self._multiple_of, ENDLESS))
        return length - length % self._multiple_of

    def _run(self, start: int, count: int) -> int:
        stop = min(start + count, ENDLESS)
        span = range(start, self._input_length(stop))
        while (row := self._first_undone(start)) < span.stop:
            later = bisect_right(self._early_starts, row)
            after = self._done_early[self._early_starts[later - 1]] if later else self._consumed
            free = range(after, min([ENDLESS, *self._early_starts[later : later + 1]]))
            with self.stopwatch.running():
                self._accept(*self.step.run(range(row, min(span.stop, free.stop)), free))
        length = span.stop if span.stop < stop else known_length(self._child)
        if length is not None and self._consumed >= length - length % self._multiple_of and not self.finished:
            self.finished = True
            self.step.finish()
        return row - start

    def _first_undone(self, row: int) -> int:
        row = max(row, self._consumed)
        while (index := bisect_right(self._early_starts, row)) and row < (
            stop := self._done_early[self._early_starts[index - 1]]
        ):
            row = stop
        return row

    def _accept(self, span: range, derived: Derived) -> None:
        self._failed_inputs += [span[failure.row] for failure in derived.failures]
        self.failed_rows += [self.store.length + failure.output for failure in derived.failures]
        if derived.has_only_failures:
            empty = {name: Typed(pa.nulls(derived.num_rows), NULL) for name in self.store.features}
            derived = derived._replace(names=tuple(self.names), changed=empty)
        self._admit_names(span, derived)
        resized = derived.num_rows != len(span)
        if resized and self._aligned:
            raise self._too_late(span, f"became {derived.num_rows} rows, though the first batch kept its length")
        start = span.start if self._aligned else self.store.length
        present = set(derived.names)
        absent = [name for name in self.names if name not in present]
        nulls = {name: Typed(pa.nulls(derived.num_rows), NULL) for name in absent}
        values = derived.changed | nulls
        for name in values:
            self._start_storing(name, from_input=name in self._child.features)
        passed = [name for name in self.store.features if name not in values]
        values |= zip(passed, self._from_input(passed, span), strict=True)
        for name, array in {name: self._fit(name, typed, span) for name, typed in values.items()}.items():
            in_file = derived.mapped and name in derived.changed and array is derived.changed[name].array
            self.store.put(name, start, array, mapped=in_file)
        self._record(span, derived)

    def _record(self, span: range, derived: Derived) -> None:
        self.batches_done += 1
        self.idle &= derived.idle
        self._may_resize |= derived.may_resize
        if span.start > self._consumed:
            self._done_early[span.start] = span.stop
            insort(self._early_starts, span.start)
            return
        self._consumed, length = span.stop, self.store.length + derived.num_rows
        while self._consumed in self._done_early:
            self._consumed = length = self._done_early.pop(self._early_starts.pop(0))
        self.store.length = length

    def _admit_names(self, span: range, derived: Derived) -> None:
        new = [name for name in derived.names if name not in self.names]
        if new and self._columns_are_fixed:
            raise self._too_late(span, f"gave the column {new[0]!r}, which the first batch did not")
        if self.batches_done and (self.names or not self.failed_rows):
            for name in new:
                self._start_storing(name, from_input=False)
        self.names |= dict.fromkeys(new)

    def _start_storing(self, name: str, *, from_input: bool) -> None:
        """Gives a column to the store, with what it held in the batches that are done."""
        if name in self.store.features:
            return
        self.store.set_feature(name, NULL)
        for start, stop in [(0, self.store.length), *self._done_early.items()]:
            for first in range(start, stop, self.step.batch_rows):
                span = range(first, min(first + self.step.batch_rows, stop))
                [typed] = self._from_input([name], span) if from_input else [Typed(pa.nulls(len(span)), NULL)]
                self.store.put(name, first, self._fit(name, typed, span))

    def _from_input(self, names: list[str], span: range) -> Iterable[Typed]:
        """Returns the input's values in columns that the function changes elsewhere, and null where it failed."""
        first, last = (bisect_left(self._failed_inputs, row) for row in (span.start, span.stop))
        if last - first == len(span):
            return [Typed(pa.nulls(len(span)), NULL) for _ in names]
        columns = self._rows.fetch(self._child, names, span).columns if names else []
        if first < last:
            rows = pa.array(np.arange(len(span)), mask=np.isin(as_array(span), self._failed_inputs[first:last]))
            columns = [column.take(rows) for column in columns]
        features = self._input_features if names else {}
        return [Typed(column, features[name]) for name, column in zip(names, columns, strict=True)]

    def _fit(self, name: str, typed: Typed, span: range) -> pa.Array | pa.ChunkedArray:
        """Returns the values in the stored column's type, once that has been widened to hold them."""
        known = self.store.features[name]
        if identical(typed.feature, known):
            return typed.array
        try:
            common = widen(known, typed.feature, use_json=self._use_json)
            for feature in [common, Json()] if self._use_json else [common]:
                try:
                    values = cast_column(typed.array, feature, name)
                    if feature != known:
                        self.store.set_feature(name, feature)
                    return values
                except MISFITS:
                    continue
        except TypeError:
            pass
        raise CastError(
            f"Column {name!r} is {typed.feature} in rows {span.start} to {span.stop - 1}, but {known} in others, and "
            "no type holds both. Return one type, or pass features=."
        )

    def _too_late(self, span: range, event: str) -> SchemaError:
        return SchemaError(
            f"{self._label}: rows {span.start} to {span.stop - 1} {event}, and the rest of the plan was built on "
            "that. Pass lazy=False, so that every row runs at the call."
        )
