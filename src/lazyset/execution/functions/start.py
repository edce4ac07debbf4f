"""Starting a `map` or a `filter` on a dataset: its first chunk now, and the others later if nobody could tell."""

import sys
import warnings
import weakref
from dataclasses import dataclass, replace
from itertools import repeat

from lazyset.errors import UnreadResultWarning
from lazyset.execution.access import access, prepare, settle, verify_sources
from lazyset.execution.functions.calling import is_async
from lazyset.execution.functions.doubt import Doubt
from lazyset.execution.functions.processes import run_in_processes
from lazyset.execution.functions.snapshot import Snapshot
from lazyset.execution.functions.task import Task, snapshot_of
from lazyset.execution.functions.watch import watching
from lazyset.execution.work.base import rows_per_batch
from lazyset.execution.work.derivation import Derivation
from lazyset.execution.work.sieve import Sieve
from lazyset.features.types import NULL, has_media, leaves
from lazyset.plan.nodes import Node, PythonFilter, PythonMap
from lazyset.plan.positions import ENDLESS, shard_range
from lazyset.plan.steps import Call, Outputs
from lazyset.progress import progress

_MOST_MEDIA_ROWS = 64
_HAVE_MODES = {"jax", "keras", "tensorflow", "torch"}
"""What these compute depends on the `with` block around it: `no_grad`, `autocast`, a device."""


@dataclass(frozen=True)
class Schedule:
    """When and where a function runs. None of it changes the result."""

    lazy: bool
    num_proc: int | None
    chunk_rows: int
    label: str


class Start:
    """Plans the step at once, so that its fingerprint is known. `run` then does what must happen at the call."""

    def __init__(self, child: Node, call: Call, outputs: Outputs | None) -> None:
        self._before = snapshot_of(call)
        self.node: PythonMap | PythonFilter
        call = replace(call, identity=call.identity or self._before.digest)
        self.node = PythonFilter(child, call) if outputs is None else PythonMap(child, call, outputs)
        self._task = Task(child, call, outputs)

    def run(self, schedule: Schedule) -> Node:
        task = self._task
        verify_sources(task.child)
        if task.outputs and task.outputs.features is not None:
            settle(task.child)  # A column that passes through must go on having the type that was declared.
        size = _chunk_rows(task, schedule.chunk_rows)
        work = self.node.memo.work = _new_work(task, size, schedule.label)
        if schedule.num_proc:
            self._run_in_processes(work, size, schedule)
        elif not (schedule.lazy and self._defer(work)):
            work.finish()
        if isinstance(work, Derivation):
            _conclude(work, task)
        return self.node

    def _defer(self, work: Derivation | Sieve) -> bool:
        task, before = self._task, self._before
        if before.doubt or before.packages & _HAVE_MODES or is_async(task.call.function):
            return False
        with watching() as watch:
            work.run_next_chunk()
        # A column that is all None so far will change its type, and with it what later steps are given.
        unclear = isinstance(work, Derivation) and (work.idle or NULL in leaves(work.store.features))
        if work.finished or unclear or watch.doubt is not Doubt.NONE or snapshot_of(task.call).digest != before.digest:
            return False
        if not task.freeze(before):
            return False
        if isinstance(work, Derivation):
            work.fix_shape()
        message = (
            f"The result of the {task.call.verb} at {task.call.site} was never read, so {task.call.name} ran on its "
            "first batch only. To run it on every row for its effects, pass lazy=False."
        )
        work.when_unread = weakref.finalize(work, warnings.warn, message, UnreadResultWarning)
        return True

    def _run_in_processes(self, work: Derivation | Sieve, size: int, schedule: Schedule) -> None:
        task, before = self._task, self._before
        prepare(task.child)
        shares = _shares(task.call, access.count(task.child), size, schedule.num_proc or 1)
        waiting, next_row = {}, 0
        with progress(schedule.label, sum(len(span) for share in shares for span in share)) as advance:
            for span, result in run_in_processes(task, shares, fork=_may_fork(task.call, before)):
                advance(len(span))
                waiting[span.start] = span, result
                while next_row in waiting:
                    span, result = waiting.pop(next_row)
                    work.accept(span, result)
                    next_row = span.stop
        work.finish()


def _chunk_rows(task: Task, most_rows: int) -> int:
    """Whole batches, of about `most_rows` rows in all unless the rows are heavy."""
    # Stored media say little about their decoded size.
    most_rows = min(most_rows, _MOST_MEDIA_ROWS) if has_media(task.child.features) else most_rows
    call, rows = task.call, rows_per_batch(task.child, most_rows)
    if not call.batched:
        return rows
    return max(1, rows // call.batch_size) * call.batch_size if call.batch_size else ENDLESS


def _new_work(task: Task, size: int, label: str) -> Derivation | Sieve:
    if task.outputs is None:
        return Sieve(access, task.child, task, repeat(size), label)
    multiple_of = _dropped_batch_size(task.call)
    return Derivation(access, task.child, task, size, label, multiple_of=multiple_of, use_json=task.outputs.use_json)


def _dropped_batch_size(call: Call) -> int:
    return call.batch_size if call.batched and call.drop_last_batch and call.batch_size else 1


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


def _shares(call: Call, num_rows: int, chunk_rows: int, num_proc: int) -> list[list[range]]:
    """The chunks of each worker: consecutive, and cut only between batches."""
    num_rows -= num_rows % _dropped_batch_size(call)
    batch = (call.batch_size or max(num_rows, 1)) if call.batched else 1
    num_batches = -(-num_rows // batch)
    batches = (shard_range(num_batches, num_proc, rank) for rank in range(min(num_proc, num_batches)))
    owned = (range(share.start * batch, min(share.stop * batch, num_rows)) for share in batches)
    return [[rows[start : start + chunk_rows] for start in range(0, len(rows), chunk_rows)] for rows in owned]


def _may_fork(call: Call, snapshot: Snapshot) -> bool:
    """Polars and an initialised CUDA both fail in a forked process."""
    torch = sys.modules.get("torch")
    if sys.platform != "linux" or (torch and torch.cuda.is_initialized()):
        return False
    uses_polars = "polars" in snapshot.packages or call.presenter.name == "polars"
    return not (uses_polars and "polars" in sys.modules)
