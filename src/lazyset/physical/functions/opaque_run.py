"""The run of an opaque function, which takes an earlier run's result only whole, or to go on where it was killed."""

import os
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, partial
from typing import Literal, Self

from lazyset.features.same import same_values
from lazyset.physical.functions import notices
from lazyset.physical.functions.placed import Placed
from lazyset.physical.functions.run import Run
from lazyset.physical.functions.task import Computed, Task
from lazyset.physical.functions.writer import Writer
from lazyset.physical.reader import access
from lazyset.plan.identity import NoIdentity
from lazyset.plan.positions import ENDLESS, Positions
from lazyset.plan.steps import Derived
from lazyset.store.batches import StoredBatch
from lazyset.store.results import Results, RunRecord
from lazyset.udf.effects import Observer, evidence_in_code
from lazyset.udf.identity import Examined, state_of

_SPOT_CHECKED_ROWS = 100
_WORK_FOR_EACH_CHECK = 20
"""Comparing large captures is slow, so it takes at most about a twentieth of the time."""


class OpaqueRun(Run):
    """A run whose batches are always written. They stay if it is killed or fails, or if all of them may be reused."""

    caches = True

    def __init__(
        self,
        task: Task,
        results: Results,
        input_identity: Callable[[], str],
        examined: Examined | None,
        *,
        reuse: bool,
        keep_whole: bool,
    ) -> None:
        """`examined` is None for a function that has no identity, and goes by a fingerprint that the user gave."""
        super().__init__(task, results)
        self._input_identity: Callable[[], str] = cache(input_identity)
        self._state = examined and examined.state
        self._keep_whole = keep_whole
        self._has_failed = self._is_recorded = self._is_reused = self._is_pickled = False
        self._killed: list[StoredBatch] = []
        self._evidence: str | None = None
        if not keep_whole:
            reason = f"it is opaque ({task.call.obstacle}) and its input is not from files"
            self.why_uncached = f"{reason}. {notices.PASS_TRUE}"
        self._note_evidence(examined and evidence_in_code(examined.functions))
        results.keep_while(self)
        if keep_whole or results.has_records():
            self._reuse_or_remove(results.read_record(self._input_identity()), reuse and not self._evidence)
        self._release = results.claim(self.name)

    def _start_afresh(self) -> None:
        super()._start_afresh()
        self._observer: Observer | None = None
        self._next_thorough_check = 0.0

    @property
    def may_move_rows(self) -> bool:
        """Whether no effect has been seen.

        A function that draws by chance, or remembers, gives repeatable results only on a fixed run of rows.
        """
        return not self._evidence

    def prepare(self, fill: Callable[[list[range]], None]) -> None:
        """Takes over a killed run's batches, if the function still gives the same for the first rows."""
        killed, self._killed = self._killed, []
        if not killed:
            return
        size = self.task.batch_size or ENDLESS
        fill([killed[0].rows[: max(size, _SPOT_CHECKED_ROWS // size * size)]])
        self.flush()
        fresh = self.placed.batches
        before, now = self.results.load(killed[0]), self.results.load(fresh[0]) if fresh else None
        if self._evidence or before is None or now is None or not _begin_alike(before, now):
            self.results.remove({batch.file for batch in killed} - self.files.keys())
            return
        self.results.remove(self.files.keys() - {batch.file for batch in killed})
        self.placed, self.files = Placed(), {}
        self._place(killed)
        rows = sum(len(batch.rows) for batch in self.placed.batches)
        message = f"goes on from a run that was stopped, with {rows:,} rows from that. Its first rows came out the same"
        notices.notify(self.task.call, f"{message} again. To start afresh, pass load_from_cache_file=False.")

    def finish(self) -> None:
        if os.getpid() != self._owner:
            return
        if self._keep_whole and not self._is_reused:
            self._check_for_effects(thorough=True)
        if self._is_reused or (self._keep_whole and not self._evidence and not self._has_failed):
            self.flush()
            if self.caches and not self._is_reused:
                self._record("done")
        else:
            self._discard()
        self._release()

    def fail(self, error: BaseException) -> None:
        super().fail(error)
        if self._is_worker or os.getpid() != self._owner or self._has_failed:
            return
        self._has_failed = isinstance(error, Exception)  # Ctrl-C is a kill.
        if self._has_failed and self.caches and self.results.files(self.name):
            self._record("failed")
            error.add_note(f"The rows that were finished are kept. {notices.PASS_TRUE}, and they are not run again.")
        self._release()

    def for_workers(self, *, forked: bool) -> Self:
        if not self._evidence:
            self._record("running")
        twin = super().for_workers(forked=forked)
        del twin._release
        twin._input_identity, twin._is_pickled = partial(str, self._input_identity()), not forked
        return twin

    def fresh(self) -> Self:
        if self._is_pickled and self._state:  # The function may have come out of its pickle a little different.
            self._is_pickled = False
            with suppress(NoIdentity):
                self._state = state_of(self.task.call)
        return super().fresh()

    def report(self, *, last: bool) -> tuple[Sequence[StoredBatch], str | None]:
        self._check_for_effects(thorough=last or time.monotonic() > self._next_thorough_check)
        return super().report(last=last)[0], self._evidence

    def receive(self, written: Sequence[StoredBatch], evidence: str | None) -> None:
        super().receive(written, evidence)
        self._note_evidence(evidence)

    def _reuse_or_remove(self, record: RunRecord | None, reuse: bool) -> None:
        """Takes what may be taken from the latest run over the same input, and removes the rest."""
        if record is None:
            return
        if record.state == "done" and reuse and self._keep_whole:
            # A result that is not all there is not used at all: the function may carry something from row to row.
            if all(self._recall(batch, range(ENDLESS)) is not None for batch in record.batches):
                self.name, self._is_reused = record.run, True
                self._place(record.batches)
                return
            self.files = {}
        if record.state == "running" and not self.results.is_abandoned(record.run):
            return
        batches = sorted(self.results.batches_in(self.results.files(record.run)), key=lambda batch: batch.rows.start)
        if record.state == "running" and reuse and batches and batches[0].rows.start == 0:
            self.name, self._killed = record.run, batches
        else:
            self.results.remove(self.results.files(record.run))

    def _recall(self, batch: StoredBatch, free: range) -> Derived | None:
        return self._load(batch) if self._is_reused else super()._recall(batch, free)

    def _run_task(self, rows: Positions, rank: int | None) -> Computed:
        self._observer = self._observer or Observer(self.task.call, self._state)
        computed = self.task.compute(rows, rank, self._observer)
        self._note_evidence("it failed on some rows" if computed.result.failures else None)
        return computed

    def _write_pending(self) -> None:
        """Writes the pending batches, after a check for effects.

        A run can be resumed only while it has a record, so the record is removed before a batch with effects is
        written.
        """
        if self._writer.pending:
            self._check_for_effects(thorough=time.monotonic() > self._next_thorough_check)
            if not (self._evidence or self._is_recorded or self._has_failed):
                self._record("running")
        super()._write_pending()

    def _check_for_effects(self, *, thorough: bool) -> None:
        if self._observer and not self._evidence:
            began = time.monotonic()
            self._note_evidence(self._observer.evidence(thorough=thorough and self._state is not None))
            if thorough:
                self._next_thorough_check = began + (time.monotonic() - began + 0.001) * _WORK_FOR_EACH_CHECK

    def _note_evidence(self, evidence: str | None) -> None:
        if evidence and not self._evidence:
            self._evidence, self.why_uncached = evidence, f"{evidence}. {notices.PASS_TRUE}"
            if self._is_recorded:
                self.results.remove_record(self._input_identity())
            if not self._is_worker:
                self.spend(0)

    def _record(self, state: Literal["running", "failed", "done"]) -> None:
        identity, batches = self._input_identity(), self.placed.batches if state == "done" else []
        if state == "done" and (not batches or any(self.placed.gaps(range(self._rows_taken())))):
            return
        other = self.results.read_record(identity)
        if other and other.run != self.name and other.state == "done":  # It ran at the same time, and ended first.
            if state != "done":
                return
            self.results.remove(self.results.files(other.run))
        self.results.write_record(identity, RunRecord(self.name, state, batches))
        self._is_recorded = True

    def _rows_taken(self) -> int:
        total, size = access.count(self.task.child), self.task.batch_size
        return total - total % size if size and self.task.call.drop_last_batch else total

    def _discard(self) -> None:
        self._finish_writing()
        self._writer, self.caches = Writer(self.results), False
        if self.files:
            self.results.remove(self.results.files(self.name))
        if self._is_recorded:
            self.results.remove_record(self._input_identity())


def _begin_alike(left: Derived, right: Derived) -> bool:
    """Tells whether two results agree, as far as the shorter goes."""
    if left.names != right.names or left.changed.keys() != right.changed.keys():
        return False
    count = min(left.num_rows, right.num_rows)
    pairs = ((typed.array, right.changed[name].array) for name, typed in left.changed.items())
    return all(same_values(ours[:count].to_pylist(), theirs[:count].to_pylist()) for ours, theirs in pairs)
