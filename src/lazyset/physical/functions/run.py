"""One `map` or `filter` over one input. Subclasses say which earlier results it may take instead of computing."""

import copy
import os
import time
import weakref
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Self

from lazyset.physical.functions import notices
from lazyset.physical.functions.placed import Placed
from lazyset.physical.functions.task import Computed, Task
from lazyset.physical.functions.writer import Writer
from lazyset.physical.reader import access
from lazyset.plan.nodes import named_files
from lazyset.plan.positions import Positions
from lazyset.plan.steps import Derived
from lazyset.runtime.forks import fork_count
from lazyset.store.batches import Batch, StoredBatch
from lazyset.store.folder import Folder
from lazyset.store.results import Results, new_run

Done = tuple[range, Derived]


class Run:
    """The base run, which reuses nothing, and writes only what other processes of the same run need."""

    caches = False
    """Whether its files outlast it."""

    def __init__(self, task: Task, results: Results, why_uncached: str = "") -> None:
        self.task, self.results, self.name = task, results, new_run()
        self.why_uncached = why_uncached
        """The reason and the way out, if the user should hear of them."""
        self._owner = os.getpid()
        self._forks_before: int | None = None
        self._is_worker = False
        self.clean_up: Callable[[], object] = _nothing
        self._named_files: list[object] = []
        self._start_afresh()

    def _start_afresh(self) -> None:
        self.placed, self._writer = Placed(), Writer(self.results)
        self.files: dict[str, None] = {}
        """The files that it has read or written."""
        self._seconds, self._process = 0.0, os.getpid()
        self.rows_computed = 0

    def run(self, span: range, free: range) -> Done:
        try:
            return self._next_shared(span, free) if self._has_forked else self._next(span, free)
        except BaseException as error:
            self.fail(error)
            raise

    def finish(self) -> None:
        if self.caches:
            self.flush()

    def fail(self, error: BaseException) -> None:
        """Keeps what has been finished."""
        with suppress(Exception):
            self.flush()

    def flush(self) -> None:
        self._write_pending()
        self._finish_writing()

    def cache_files(self) -> list[str]:
        self._finish_writing()
        in_order = dict.fromkeys(batch.file for batch in self.placed.batches) | self.files
        return list(map(self.results.folder.path_of, in_order)) if self.caches else []

    def defer(self) -> None:
        """Lets the processes that are forked from now on, such as a DataLoader's, share what they compute."""
        self._forks_before = fork_count()
        self.expect_other_processes()

    def expect_other_processes(self) -> None:
        if not self.caches and self.clean_up is _nothing:
            self.results.keep_while(self)
            self.clean_up = weakref.finalize(self, _remove, self.results.folder, self._owner)

    @property
    def may_move_rows(self) -> bool:
        """Whether a row's result is the same in whichever worker it runs, as far as anything tells."""
        return not self.task.call.obstacle

    def prepare(self, fill: Callable[[list[range]], None]) -> None:
        """Does what must come before the first row. `fill` computes rows wherever the function is to run."""

    def missing(self, rows: range, batch_rows: int) -> list[range]:
        """Returns those of the rows that workers must compute."""
        return list(self.placed.gaps(rows))

    def for_workers(self, *, forked: bool) -> Self:
        """Returns a copy that writes under the same name, and that can be pickled unless the workers are `forked`."""
        twin = self.fresh()
        twin._is_worker, twin.why_uncached, twin.clean_up = True, "", _nothing
        if not forked:
            twin._named_files = named_files(self.task.child)
            twin.task = replace(self.task, child=access.materialize(self.task.child))
        return twin

    def fresh(self) -> Self:
        """Returns a copy that has done nothing yet."""
        twin = copy.copy(self)
        twin._start_afresh()
        return twin

    def fill(self, rows: range, rank: int | None) -> None:
        """Computes these rows, to be read from their files later."""
        try:
            while rows:
                rows = range(self._compute(rows, rank)[0].stop, rows.stop)
        except BaseException as error:
            self.fail(error)
            raise

    def report(self, *, last: bool) -> tuple[Sequence[StoredBatch], str | None]:
        """Returns what a worker has written since its last report, and any effect that it has seen."""
        if last:
            self.flush()
        written, self.placed = self.placed.batches, Placed()
        return written, None

    def receive(self, written: Sequence[StoredBatch], evidence: str | None) -> None:
        """Takes a worker's report: a manifest of its batches, whose values the driver maps and does not read."""
        self.results.trust(batch.file for batch in written)
        self._place(written)

    def workers_finished(self) -> None:
        """Is called once every worker has made its last report."""

    def spend(self, seconds: float) -> None:
        self._seconds += seconds
        if self.why_uncached and self._seconds > notices.COSTLY_SECONDS and os.getpid() == self._owner:
            notices.notify(self.task.call, f"is not cached, because {self.why_uncached}.")

    @property
    def _has_forked(self) -> bool:
        return self._forks_before not in (None, fork_count())

    def _next(self, span: range, free: range) -> Done:
        if (batch := self.placed.covering(span.start)) is not None:
            if (result := self._recall(batch, free)) is not None:
                return batch.rows, result
            self.placed.remove(batch)
        return self._produce(next(self.placed.gaps(span)), next(self.placed.gaps(range(span.start, free.stop))))

    def _next_shared(self, span: range, free: range) -> Done:
        if os.getpid() == self._owner:
            self._look_for_others()
            return self._next(span, free)
        if self._process != os.getpid():  # What was pending at the fork is the parent's to write.
            self._finish_writing()
            self._writer, self._process = Writer(self.results), os.getpid()
        with self.results.locked(self.name):
            self._look_for_others()
            done = self._next(span, free)
            self.flush()
        return done

    def _look_for_others(self) -> None:
        self._finish_writing()
        self._place(list(self.results.batches_in(f for f in self.results.files(self.name) if f not in self.files)))

    def _recall(self, batch: StoredBatch, free: range) -> Derived | None:
        if batch.rows.start < free.start or batch.rows.stop > free.stop:
            return None
        # Otherwise its rows are known by the identity of the whole input, or came from this run's own workers.
        if (batch.origin.by_path or self._has_forked) and not self.task.still_has(batch.rows, batch.origin):
            return None
        return self._load(batch)

    def _load(self, batch: StoredBatch) -> Derived | None:
        if (result := self.results.load(batch)) is None:
            return None
        if result.failures and not batch.file.startswith(self.name):  # Every run tries those rows anew.
            return None
        self.files[batch.file] = None
        return self.task.restored(result)

    def _produce(self, span: range, free: range) -> Done:
        """Returns the result for the first rows of `span`, or for more of `free`, which starts at the same row."""
        return self._compute(span, None)

    def _compute(self, rows: range, rank: int | None) -> Done:
        computed = self._call_function(rows, rank)
        done = rows[: len(computed.rows)]
        if self._writes:
            self._keep(Batch(done, self.task.origin(done, computed.read, rank), computed.result))
        if computed.failure:
            raise computed.failure
        return done, computed.result

    def _call_function(self, rows: Positions, rank: int | None) -> Computed:
        began = time.monotonic()
        computed = self._run_task(rows, rank)
        self.spend(time.monotonic() - began)
        self.rows_computed += len(computed.rows)
        return computed

    def _run_task(self, rows: Positions, rank: int | None) -> Computed:
        return self.task.compute(rows, rank)

    @property
    def _writes(self) -> bool:
        return self.caches or self._is_worker or os.getpid() != self._owner

    def _keep(self, batch: Batch) -> None:
        if self._writer.add(batch):
            self._write_pending()

    def _write_pending(self) -> None:
        self._finish_writing()
        if self._writer.pending:
            self._writer.start(self.name)

    def _finish_writing(self) -> None:
        try:
            self._note_written(self._writer.finish())
        except OSError as error:
            if self._is_worker:
                error.add_note(f"A worker was writing its results to {self.results.folder.path!r}. Free space there.")
                raise
            self.caches, self._writer = False, Writer(self.results)
            notices.notify(self.task.call, f"is not cached: {error}. Free space there, or move LAZYSET_CACHE.")

    def _note_written(self, batches: Sequence[StoredBatch]) -> None:
        self._place(batches)

    def _place(self, batches: Sequence[StoredBatch]) -> None:
        self.placed.add(batches)
        self.files.update(dict.fromkeys(batch.file for batch in batches))


def _nothing() -> None:
    pass


def _remove(folder: Folder, owner: int) -> None:
    if os.getpid() == owner:
        folder.remove()
