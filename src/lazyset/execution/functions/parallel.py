"""A task's missing rows, computed by workers. They write the results, and report only how many rows are done."""

import sys
from dataclasses import dataclass, field, replace
from itertools import accumulate

from lazyset.execution.access import access, prepare
from lazyset.execution.functions.replay import Replay
from lazyset.execution.functions.snapshot import Snapshot
from lazyset.execution.functions.task import Task, state_of
from lazyset.execution.storage.folder import Folder
from lazyset.execution.workers import Workers
from lazyset.plan.positions import shard_range
from lazyset.plan.steps import Call
from lazyset.progress import progress

_TASKS_ON_AN_EXECUTOR = 64
_MOST_CHUNKS_IN_A_TASK = 256


@dataclass
class _Job:
    task: Task
    entry: Folder | None
    outbox: Folder
    state: str | None
    repeatable: bool
    chunk_rows: int
    last_rows: frozenset[int] | None
    """Where each process's share ends. On an executor, any task may be a worker's last."""
    _replay: Replay | None = field(default=None, init=False)
    _arrived: bool = field(default=False, init=False)

    def __call__(self, span: range, rank: int) -> bool:
        """Whether the function is still repeatable."""
        if self.state and not self._arrived:  # A function that was sent here may pickle a little differently.
            self.state, self._arrived = state_of(self.task.call), True
        replay = self._replay or Replay(
            self.task, self.entry, self.state, repeatable=self.repeatable, outbox=self.outbox
        )
        self._replay = replay if self.last_rows else None
        while span:
            span = range(replay.run(span[: self.chunk_rows], rank)[0].stop, span.stop)
        if not self.last_rows or span.stop in self.last_rows:
            replay.write_pending()
        return replay.repeatable


def compute_in_workers(
    replay: Replay, before: Snapshot, workers: Workers, outbox: Folder, chunk_rows: int, label: str
) -> None:
    task, call = replay.task, replay.task.call
    prepare(task.child)
    total = access.count(task.child)
    total -= total % dropped_batch_size(call)
    batch = (call.batch_size or max(total, 1)) if call.batched else 1
    if workers.executor is not None:
        size = chunk_rows * min(max(1, total // chunk_rows // _TASKS_ON_AN_EXECUTOR), _MOST_CHUNKS_IN_A_TASK)
        shares = [_cut(list(replay.journal.gaps(range(total))), size)]
        task = replace(task, child=access.resolve_all(task.child))
    elif call.with_rank:  # As in `datasets`, a row's rank is that of its shard, whatever is left to do.
        owned = (rows for [rows] in _divided([range(total)], workers.num_proc or 1, batch))
        shares = [_cut(list(replay.journal.gaps(rows)), chunk_rows) for rows in owned]
    else:
        shares = [
            _cut(own, chunk_rows)
            for own in _divided(list(replay.journal.gaps(range(total))), workers.num_proc or 1, batch)
        ]
    last_rows = None if workers.executor is not None else frozenset(share[-1].stop for share in shares if share)
    job = _Job(task, replay.entry, outbox, replay.state, replay.repeatable, chunk_rows, last_rows)
    if missing := sum(len(span) for share in shares for span in share):
        with progress(label, total, done=total - missing) as advance:
            for span, repeatable in workers.run(job, shares, fork=_may_fork(call, before)):
                replay.repeatable &= repeatable
                advance(len(span))


def dropped_batch_size(call: Call) -> int:
    return call.batch_size if call.batched and call.drop_last_batch and call.batch_size else 1


def _divided(spans: list[range], count: int, batch: int) -> list[list[range]]:
    """Into at most `count` consecutive shares, cut only between batches."""
    starts = list(accumulate((-(-len(span) // batch) for span in spans), initial=0))
    owned = (shard_range(starts[-1], count, rank) for rank in range(min(count, starts[-1])))
    return [
        [
            part
            for span, at in zip(spans, starts, strict=False)
            if (part := span[max(0, own.start - at) * batch : max(0, own.stop - at) * batch])
        ]
        for own in owned
    ]


def _cut(spans: list[range], size: int) -> list[range]:
    return [span[start : start + size] for span in spans for start in range(0, len(span), size)]


def _may_fork(call: Call, snapshot: Snapshot) -> bool:
    """Polars and an initialised CUDA both fail in a forked process."""
    torch = sys.modules.get("torch")
    if sys.platform != "linux" or (torch and torch.cuda.is_initialized()):
        return False
    uses_polars = "polars" in snapshot.packages or call.presenter.name == "polars"
    return not (uses_polars and "polars" in sys.modules)
