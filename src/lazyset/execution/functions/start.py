"""Starting a `map` or a `filter` on a dataset: its first chunk now, and the others later if nobody could tell."""

import warnings
import weakref
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import repeat
from pathlib import Path

from lazyset.errors import UnreadResultWarning
from lazyset.execution.access import access, settle, verify_sources
from lazyset.execution.functions.aliases import note_alias, original_digest
from lazyset.execution.functions.calling import is_async
from lazyset.execution.functions.doubt import Doubt
from lazyset.execution.functions.parallel import compute_in_workers, dropped_batch_size
from lazyset.execution.functions.replay import UNREPEATABLE, Replay, generations, is_repeatable
from lazyset.execution.functions.task import Task, snapshot_of, state_of
from lazyset.execution.storage.folder import Folder
from lazyset.execution.work import journal
from lazyset.execution.work.base import rows_per_batch
from lazyset.execution.work.derivation import Derivation
from lazyset.execution.work.journal import Journal
from lazyset.execution.work.sieve import Sieve
from lazyset.execution.workers import Workers
from lazyset.features.types import NULL, has_media, leaves
from lazyset.io import cache
from lazyset.plan.fingerprint import digest, fingerprint
from lazyset.plan.nodes import Node, PythonFilter, PythonMap
from lazyset.plan.positions import ENDLESS
from lazyset.plan.steps import Call, Outputs

_MOST_MEDIA_ROWS = 64
_HAVE_MODES = {"jax", "keras", "tensorflow", "torch"}
"""What these compute depends on the `with` block around it: `no_grad`, `autocast`, a device."""


@dataclass(frozen=True)
class Schedule:
    """When and where a function runs. None of it changes the result."""

    lazy: bool
    workers: Workers
    chunk_rows: int
    label: str
    record: bool
    replay: bool


class Start:
    """Plans the step at once, so that its fingerprint is known. `run` then does what must happen at the call."""

    def __init__(self, child: Node, call: Call, outputs: Outputs | None, workers: Workers) -> None:
        """A `call.identity` is the user's own name for the step, and stands in where the function has no digest."""
        before = self._before = snapshot_of(call)
        self._has_digest, self._is_named = Doubt.UNFROZEN not in before.doubt, bool(call.identity)
        self._digest = original_digest(before.digest) if before.has_tokenizer else before.digest
        own = self._digest if self._has_digest or not self._is_named else None
        call = replace(call, identity=digest(call.identity, own, call.with_rank and workers.num_proc))
        self.node: PythonMap | PythonFilter
        self.node = PythonFilter(child, call) if outputs is None else PythonMap(child, call, outputs)
        self._task = Task(child, call, outputs)

    def run(self, schedule: Schedule) -> Node:
        task = self._task
        verify_sources(task.child)
        if task.outputs and task.outputs.features is not None:
            settle(task.child)  # A column that passes through must go on having the type that was declared.
        size, replay = _chunk_rows(task, schedule.chunk_rows), self._replay(schedule)
        work = self.node.memo.work = _new_work(replay, size, schedule.label)
        if schedule.workers:
            self._run_in_workers(work, replay, size, schedule)
        elif not (schedule.lazy and self._defer(work, replay)):
            work.finish()
        if isinstance(work, Derivation):
            _conclude(work, task)
        return self.node

    def _replay(self, schedule: Schedule) -> Replay:
        task, before = self._task, self._before
        known = self._has_digest or self._is_named
        repeatable = schedule.record and known and not before.doubt & UNREPEATABLE and is_repeatable(task.child)
        state = (state_of(task.call) if before.has_tokenizer else before.digest) if self._has_digest else None
        replay = Replay(task, None, state, repeatable=repeatable)
        if repeatable:
            name, shared = (
                digest(journal.VERSION, fingerprint(self.node), generations(task.child)),
                schedule.workers.executor is not None,
            )
            with suppress(OSError):  # Without a cache folder, there is no cache.
                entry = replay.entry = Folder.named("results", name, shared=shared)
                if not schedule.replay:
                    entry.remove()
                if entry.fs is None:
                    cache.use(Path(entry.path), replay)
                replay.generation, replay.journal = entry.identity(), Journal(entry)
        if before.has_tokenizer and self._has_digest:
            replay.on_conclusion = partial(note_alias, task, self._digest)
        return replay

    def _defer(self, work: Derivation | Sieve, replay: Replay) -> bool:
        task, before = self._task, self._before
        transformed = task.call.presenter.name == "custom"
        if before.doubt or before.packages & _HAVE_MODES or is_async(task.call.function) or transformed:
            return False
        work.run_next_chunk()
        # A column that is all None so far will change its type, and with it what later steps are given.
        unclear = isinstance(work, Derivation) and (work.idle or NULL in leaves(work.store.features))
        if work.finished or unclear or replay.doubt or snapshot_of(task.call).digest != before.digest:
            return False
        if not task.freeze(before):
            return False
        replay.state = task.frozen_as
        if isinstance(work, Derivation):
            work.fix_shape()
        message = (
            f"The result of the {task.call.verb} at {task.call.site} was never read, so {task.call.name} ran on its "
            "first batch only. To run it on every row for its effects, pass lazy=False."
        )
        work.when_unread = weakref.finalize(work, warnings.warn, message, UnreadResultWarning)
        return True

    def _run_in_workers(self, work: Derivation | Sieve, replay: Replay, size: int, schedule: Schedule) -> None:
        with schedule.workers.scratch() as outbox:
            compute_in_workers(replay, self._before, schedule.workers, outbox, size, schedule.label)
            replay.journal = Journal(*filter(None, (replay.entry, outbox)))
            work.finish()
        if replay.entry and replay.entry.fs is None:
            cache.note_growth(sum(path.stat().st_size for path in Path(replay.entry.path).glob("*.arrow")))


def _chunk_rows(task: Task, most_rows: int) -> int:
    """Whole batches, of about `most_rows` rows in all unless the rows are heavy."""
    # Stored media say little about their decoded size.
    most_rows = min(most_rows, _MOST_MEDIA_ROWS) if has_media(task.child.features) else most_rows
    call, rows = task.call, rows_per_batch(task.child, most_rows)
    if not call.batched:
        return rows
    return max(1, rows // call.batch_size) * call.batch_size if call.batch_size else ENDLESS


def _new_work(replay: Replay, size: int, label: str) -> Derivation | Sieve:
    task = replay.task
    if task.outputs is None:
        return Sieve(access, task.child, replay, repeat(size), label)
    multiple_of = dropped_batch_size(task.call)
    return Derivation(access, task.child, replay, size, label, multiple_of=multiple_of, use_json=task.outputs.use_json)


def _conclude(work: Derivation, task: Task) -> None:
    """Name the columns of a map whose function was never called, or never returned anything."""
    assert task.outputs
    if work.idle and work.store.length:
        work.names = task.child.columns
    elif not work.chunks_done:
        declared = task.outputs.features
        for name, feature in (declared or {}).items():
            work.store.set_feature(name, feature)
        work.names = tuple(declared or (name for name in task.child.columns if name not in task.outputs.remove))
