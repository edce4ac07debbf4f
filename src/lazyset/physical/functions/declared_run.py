"""The run of a function with `cache=`. On the user's word, each call's result is filed by the values it was given."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from functools import cache, partial
from itertools import groupby
from pathlib import Path

import numpy as np

from lazyset.features.arrays import Integers, runs
from lazyset.physical.functions.call_index import ABSENT, CallIndex
from lazyset.physical.functions.content_index import ContentIndex
from lazyset.physical.functions.run import Done, Run
from lazyset.physical.functions.task import SECONDS, Computed, Task
from lazyset.physical.reader import access
from lazyset.plan.identity.columns import IDENTITY_BYTES
from lazyset.plan.positions import ENDLESS, Positions
from lazyset.plan.steps import Derived
from lazyset.store.batches import Batch, Origin, StoredBatch
from lazyset.store.journal import Journal
from lazyset.store.results import Results
from lazyset.udf.answers import Answers
from lazyset.udf.assembly import Part, assemble

Identities = Callable[[tuple[str, ...]], np.ndarray]
"""Gives the identities of some calls, going by these columns."""

_CALLS_IN_A_BATCH = 1 << 32
"""A call's id is its batch's number times this, plus its index in that batch."""


class DeclaredRun(Run):
    caches = may_move_rows = True

    def __init__(self, task: Task, results: Results, *, reuse: bool) -> None:
        super().__init__(task, results)
        self._reuse, task.gives_shapes = reuse, True
        results.keep_while(self)

    def _start_afresh(self) -> None:
        super()._start_afresh()
        self._batches: list[StoredBatch | Derived] = []
        self._unwritten: deque[int] = deque()
        self._indexes: dict[tuple[str, ...], CallIndex] = {}
        """An index for each choice of columns that calls are known by."""
        self._listed: set[str] = set()
        self._unfiled: ContentIndex | None = None
        """The batches that runs without `cache=` left, such as a run that failed."""
        self._journal: Journal | None = None
        self._answers: Answers | None = None
        """The journal's entries for the calls that are being made, until all their results are filed."""

    def flush(self) -> None:
        super().flush()
        if self._journal and self._answers is None:
            self._journal.clear()

    def finish(self) -> None:
        super().finish()
        if self.caches and (journal := self._open_journal()) and (index := self._indexes.get(self._given())):
            journal.remove_others(lambda calls: ABSENT not in index.find(np.array(calls, f"S{IDENTITY_BYTES}")))

    def missing(self, rows: range, batch_rows: int) -> list[range]:
        batches = (rows[start : start + batch_rows] for start in range(0, len(rows), batch_rows))
        return [batch for batch in batches if ABSENT in self._look_up(batch, self._identities(batch))]

    def workers_finished(self) -> None:
        self._look_for_others()

    def _look_for_others(self) -> None:
        self._finish_writing()
        if self._unfiled is not None:
            self._index_files(self.results.files(self.name))

    def _next_shared(self, span: range, free: range) -> Done:
        if self._process != os.getpid():
            self._finish_writing()
            self._unwritten.clear()
            self._journal = None
        return super()._next_shared(span, free)

    def _compute(self, rows: range, rank: int | None) -> Done:
        bounds, identities = self.task.call_bounds(len(rows)), self._identities(rows)
        call_ids = self._look_up(rows, identities)
        if (absent := np.flatnonzero(call_ids == ABSENT)).size:
            # Of calls with equal arguments only the first is made, as would happen in a later run.
            calls = absent[np.sort(np.unique(identities(self._given())[absent], return_index=True)[1])]
            wanted = rows if len(calls) == len(call_ids) else rows.start + runs(bounds[calls], np.diff(bounds)[calls])
            journal = self._open_journal()
            self._answers = Answers(journal, identities(self._given())[calls].tolist()) if journal else None
            computed = self._call_function(wanted, rank)
            columns = self._given(computed.read)
            done = len(self.task.call_bounds(len(computed.rows))) - 1
            # Any of these calls may later be taken without the others, and must not have their types then.
            for group, result in computed.by_shape() or [(list(range(done)), computed.result)]:
                self._file(rows, columns, identities(columns)[calls[group]], result)
            if computed.failure:
                raise computed.failure
            self._answers = None
            if journal and journal.age > SECONDS:
                self.flush()
            if len(calls) == len(call_ids):
                return rows[: len(computed.rows)], computed.result
            call_ids = self._find(identities)
        count = int(np.argmax(np.append(call_ids, ABSENT) == ABSENT))
        return rows[: bounds[count]], self._assembled(rows[: bounds[count]], call_ids[:count])

    def _run_task(self, rows: Positions, rank: int | None) -> Computed:
        return self.task.compute(rows, rank, answers=self._answers)

    def _open_journal(self) -> Journal | None:
        """Returns the journal, or None in an object store, where nothing can be appended."""
        if self._journal is None and self.results.folder.fs is None:
            self._journal = Journal(Path(self.results.folder.path), reuse=self._reuse)
        return self._journal

    def _identities(self, rows: range) -> Identities:
        return cache(partial(self.task.call_identities, rows))

    def _given(self, also_read: Iterable[str] = ()) -> tuple[str, ...]:
        """Returns the columns that the function is given, and any others whose values went into its result."""
        given = {*(self.task.call.input_columns or self.task.child.columns), *also_read}
        return tuple(name for name in self.task.child.columns if name in given)

    def _look_up(self, rows: range, identities: Identities) -> Integers:
        """Returns the id of the stored call for each call on these rows, or `ABSENT`."""
        access.fetch(self.task.child, (), rows)
        if self._unfiled is None:
            self._unfiled = ContentIndex(self._index_files(self.results.files("" if self._reuse else self.name)))
        call_ids, bounds, tried = self._find(identities), self.task.call_bounds(len(rows)), -1
        while ABSENT in call_ids and (first := int(np.argmax(call_ids == ABSENT))) > tried:
            if self._take_unfiled(rows.start + int(bounds[tried := first])):
                call_ids = self._find(identities)
        return call_ids

    def _find(self, identities: Identities) -> Integers:
        call_ids = np.full(len(identities(self._given())), ABSENT)
        for columns, index in self._indexes.items():
            if columns == self._given(columns):
                call_ids = np.maximum(call_ids, index.find(identities(columns)))  # The latest has the highest id.
        for number in np.unique(call_ids[call_ids != ABSENT] // _CALLS_IN_A_BATCH).tolist():
            if self._result(number) is None:
                call_ids[call_ids // _CALLS_IN_A_BATCH == number] = ABSENT
        return call_ids

    def _take_unfiled(self, row: int) -> bool:
        """Files the calls of a batch that begins at this row, and returns whether there was one."""
        assert self._unfiled is not None
        for batch in self._unfiled.matches(self.task, range(row, ENDLESS)):
            if (result := self._load(batch)) is not None:
                columns = self._given(batch.origin.columns)
                self._file(batch.rows, columns, self.task.call_identities(batch.rows, columns), result)
                return True
        return False

    def _index_files(self, files: list[str]) -> list[StoredBatch]:
        """Adds the calls in those of the files that are new, and returns the batches that are not filed by call."""
        new = [file for file in files if file not in self._listed]
        self._listed.update(new)
        batches = list(self.results.batches_in(new))
        filed = [(batch._replace(calls=None), batch.calls) for batch in batches if batch.calls is not None]
        for columns, group in groupby(reversed(filed), lambda pair: pair[0].origin.columns):
            self._index(columns, list(group))
        return [batch for batch in batches if batch.calls is None]

    def _index(self, columns: tuple[str, ...], batches: Sequence[tuple[StoredBatch | Derived, np.ndarray]]) -> None:
        """Adds batches, the latest last, each with the identities of its calls."""
        starts = (len(self._batches) + np.arange(len(batches))) * _CALLS_IN_A_BATCH
        call_ids = runs(starts, np.array([len(calls) for _, calls in batches], np.int64))
        self._batches += [batch for batch, _ in batches]
        identities = np.concatenate([calls for _, calls in batches])
        self._indexes.setdefault(columns, CallIndex()).add(identities[::-1], call_ids[::-1])

    def _file(self, rows: range, columns: tuple[str, ...], calls: np.ndarray, result: Derived) -> None:
        self._index(columns, [(result, calls)])
        if self._writes:
            self._unwritten.append(len(self._batches) - 1)
            self._keep(Batch(rows, Origin(columns, "", "", None, False), result, calls))

    def _note_written(self, batches: Sequence[StoredBatch]) -> None:
        for batch in batches:  # From now on it takes no memory.
            self._batches[self._unwritten.popleft()] = batch
            self.files[batch.file] = None
            self._listed.add(batch.file)

    def _result(self, number: int) -> Derived | None:
        batch = self._batches[number]
        return self._load(batch) if isinstance(batch, StoredBatch) else batch

    def _assembled(self, rows: range, call_ids: Integers) -> Derived:
        """Returns the results of these calls, one after another."""
        numbers, calls = np.divmod(call_ids, _CALLS_IN_A_BATCH)
        order = np.argsort(numbers, kind="stable")
        groups = np.split(order, np.flatnonzero(np.diff(numbers[order])) + 1)
        parts = [(self._result(int(numbers[group[0]])), group) for group in groups]
        return assemble(
            self.task.inputs(rows),
            self.task.outputs,
            [Part(result, calls[group], group) for result, group in parts if result],
        )
