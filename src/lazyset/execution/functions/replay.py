"""Running a task, or replaying what an earlier run of it recorded."""

import time
import uuid
import warnings
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from contextvars import copy_context
from typing import Any

from lazyset.config import BATCH_BYTES
from lazyset.execution.functions.doubt import Doubt
from lazyset.execution.functions.task import Task, state_of
from lazyset.execution.functions.watch import unwatched, watching
from lazyset.execution.storage.folder import Folder
from lazyset.execution.threads import submit
from lazyset.execution.work.derivation import Derived
from lazyset.execution.work.journal import Journal, Recorded, record
from lazyset.features import Value
from lazyset.features.arrays import from_numbers
from lazyset.features.infer import Typed
from lazyset.features.types import identical
from lazyset.io import cache
from lazyset.io.file_source import FileSource
from lazyset.plan import nodes
from lazyset.plan.nodes import Node, walk

UNREPEATABLE = Doubt.CHANGES_FILES | Doubt.RANDOM

_SECONDS = 1.5
"""For a chunk, and between two writes. A kill loses at most one of each."""
_KEPT = "kept"


class Replay:
    """A result is recorded only if the function did nothing but return it, so replaying one leaves nothing undone.

    `state` is the digest of what it captures, and None if there can be none. In a worker, a result that is not fit
    for `entry` goes to `outbox`.
    """

    calls_python = True

    def __init__(
        self, task: Task, entry: Folder | None, state: str | None, *, repeatable: bool, outbox: Folder | None = None
    ) -> None:
        self.task, self.entry, self.repeatable, self.state, self._outbox = task, entry, repeatable, state, outbox
        self.journal = Journal()
        self.generation = uuid.uuid4().hex
        """Of its entry. Later steps are named by it, so that computing this one anew does the same for them."""
        self.doubt = Doubt.NONE
        """What the function has been seen to do."""
        self.on_conclusion: Callable[[], None] | None = None
        self._labelled = False
        self._writing: Future[int] | None = None
        self._pending: list[Recorded] = []
        self._pending_bytes, self._written_at = 0, time.monotonic()

    def run(self, span: range, rank: int | None = None) -> tuple[range, Any]:
        with unwatched():
            if (recalled := self.journal.recall(span.start)) is not None:
                return recalled[0], self._replayed(*recalled)
        try:
            with watching() as watch:
                done, result = self.task(next(self.journal.gaps(span)), rank, _SECONDS)
        except BaseException:
            with suppress(Exception):
                self.write_pending()
                self._finish_writing()
            raise
        self.doubt |= watch.doubt
        self.repeatable &= not watch.doubt & UNREPEATABLE
        if self._outbox or (self.entry and self.repeatable):
            self._keep(done, result)
        return done, result

    def conclude(self) -> None:
        self.write_pending()
        self._finish_writing()
        if self.on_conclusion and self.repeatable:
            with unwatched():
                self.on_conclusion()

    def write_pending(self) -> None:
        pending, self._pending, self._pending_bytes = self._pending, [], 0
        with unwatched():
            if pending and self.repeatable:
                unchanged = self.state is None or state_of(self.task.call) == self.state
                self.repeatable = unchanged and is_repeatable(self.task.child, settled=True)
            if pending and (folder := (self.repeatable and self.entry) or self._outbox):
                self._write(folder, pending)
        self._written_at = time.monotonic()

    def _keep(self, span: range, result: Any) -> None:
        if self.task.outputs is None:
            result = Derived(len(result), (), {_KEPT: Typed(from_numbers(result + span.start), Value("int64"))})
        self._pending.append((span, result))
        self._pending_bytes += sum(typed.array.get_total_buffer_size() for typed in result.changed.values())
        if self._pending_bytes > BATCH_BYTES or time.monotonic() > self._written_at + _SECONDS:
            self.write_pending()

    def _write(self, folder: Folder, pending: list[Recorded]) -> None:
        """Outside a worker, on another thread, while the function goes on."""
        self._finish_writing()
        call = self.task.call
        label = f"{call.verb} {call.name} at {call.site}" if folder is self.entry and not self._labelled else None
        self._labelled |= label is not None
        if not self._outbox:
            self._writing = submit(copy_context().run, _write_files, folder, pending, label)
            return
        try:
            _write_files(folder, pending, label)
        except OSError as error:
            error.add_note(f"A worker was writing its results to {folder.path!r}. Free space there.")
            raise

    def _finish_writing(self) -> None:
        writing, self._writing = self._writing, None
        if writing is None:
            return
        try:
            with unwatched():
                cache.note_growth(writing.result())
        except OSError as error:
            self.entry = None
            warnings.warn(f"The results of {self.task.call.name} are not cached: {error}", RuntimeWarning, stacklevel=2)

    def _replayed(self, span: range, derived: Derived) -> Any:
        if self.task.outputs is None:
            return derived.changed[_KEPT].array.to_numpy() - span.start
        # An input's own feature also says whether the paths of its media may be followed.
        known = self.task.child.features
        changed = {
            name: Typed(typed.array, known[name]) if identical(typed.feature, known.get(name, {})) else typed
            for name, typed in derived.changed.items()
        }
        return derived._replace(changed=changed)


def _write_files(folder: Folder, results: list[Recorded], label: str | None) -> int:
    if label:
        folder.write(cache.LABEL, label.encode(errors="replace"))
    return record(folder, results)


def is_repeatable(plan: Node, *, settled: bool = False) -> bool:
    """Whether its fingerprint names its rows. With `settled`, its functions are first checked for changes."""
    for node in walk(plan):
        if isinstance(node, nodes.PythonMap | nodes.PythonFilter):
            step = getattr(node.memo.work, "step", None)
            if settled and isinstance(step, Replay):
                step.write_pending()
            if not (isinstance(step, Replay) and step.repeatable):
                return False
        elif isinstance(node, nodes.Sql | nodes.Foreign) or not all(
            each.repeatable for each in getattr(node, "expressions", ())
        ):
            return False  # A query's rows may come in another order.
    return True


def generations(plan: Node) -> list[str]:
    return [step.generation for step in _replays(plan)]


def _replays(plan: Node) -> list[Replay]:
    steps = (getattr(node.memo.work, "step", None) for node in walk(plan) if isinstance(node, nodes.Worked))
    return [step for step in steps if isinstance(step, Replay)]


def cached_files(plan: Node) -> list[str]:
    sources = (source for source in nodes.sources(plan) if isinstance(source, FileSource))
    files = [reader.file.path for source in sources for reader in source.readers if reader.mapped]
    for entry in filter(None, (step.entry for step in _replays(plan))):
        files += [f"{entry.path}/{name}" for name in sorted(entry.names()) if name.endswith(".arrow")]
    return files
