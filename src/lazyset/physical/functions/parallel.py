"""A run's missing rows, computed by workers. They write the results, and report only where those are."""

import time
from collections.abc import Collection, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from itertools import accumulate

from lazyset.physical.functions.run import Run
from lazyset.physical.reader import access
from lazyset.physical.workers import Workers
from lazyset.plan.positions import shard_range
from lazyset.plan.steps import Call
from lazyset.progress import progress
from lazyset.runtime.pickling import portable_error
from lazyset.runtime.pool import may_fork
from lazyset.runtime.scheduler import CLOSING
from lazyset.store.batches import StoredBatch

_TASKS_FOR_EACH_WORKER = 64
_MOST_BATCHES_IN_A_TASK = 256


@dataclass
class _Job:
    blank: Run
    batch_rows: int
    is_closed: bool
    """Whether each worker is told when it has had its last task. On an executor, any task may be the last."""
    _run: Run | None = field(default=None, init=False)

    def __call__(
        self, task: range, rank: int
    ) -> tuple[int, Exception | None, tuple[Sequence[StoredBatch], str | None]]:
        """Returns how many rows the function was called on, the first error that it let pass, and the run's report."""
        run = self._run or self.blank.fresh()
        before = run.rows_computed
        self._run = run if self.is_closed else None
        for batch in _cut([task], self.batch_rows):
            run.fill(batch, rank)
        error = run.task.first_error and portable_error(run.task.first_error, "a worker")
        run.task.first_error = None
        return run.rows_computed - before, error, run.report(last=not self.is_closed or task == CLOSING)


def compute_in_workers(run: Run, packages: Collection[str], workers: Workers, batch_rows: int, label: str) -> None:
    """Has the workers compute all that the run lacks. `packages` are the libraries that the function uses."""
    call = run.task.call
    access.materialize_rows(run.task.child)
    total = access.count(run.task.child)
    total -= total % dropped_batch_size(call)
    fork = workers.executor is None and may_fork({*packages, call.presenter.name or ""})
    fill = partial(fill_in_workers, run, workers, range(total), batch_rows, label, fork)
    run.prepare(fill)
    fill(run.missing(range(total), batch_rows))
    run.workers_finished()


def dropped_batch_size(call: Call) -> int:
    return call.batch_size if call.batched and call.drop_last_batch and call.batch_size else 1


def fill_in_workers(
    run: Run, workers: Workers, rows: range, batch_rows: int, label: str, fork: bool, spans: list[range]
) -> None:
    """Has the workers compute these spans of `rows`. With `fork` they have the driver's memory, as threads do too."""
    if not spans:
        return
    call, call_rows, count = run.task.call, run.task.batch_size or len(rows), workers.num_proc or 1
    size = batch_rows * min(
        max(1, len(rows) // batch_rows // (count * _TASKS_FOR_EACH_WORKER)), _MOST_BATCHES_IN_A_TASK
    )
    if call.with_rank:  # As in `datasets`, a row's rank is that of its shard, whatever is left to do.
        runs = [_cut(_within(spans, shard), size) for [shard] in _divided([rows], count, call_rows)]
    else:
        runs = [_cut(share, size) for share in _divided(spans, count, call_rows)]
    reports = workers.run(
        _Job(run.for_workers(forked=fork), batch_rows, is_closed=workers.executor is None),
        runs,
        fork=fork,
        warm=not call.obstacle,
        may_steal=lambda: run.may_move_rows and not call.with_rank,
        closing=True,
    )
    with closing(reports), progress(label, len(rows), done=len(rows) - sum(map(len, spans))) as advance:
        began = time.monotonic()
        for task, (computed, error, report) in reports:
            run.task.first_error = run.task.first_error or error
            run.receive(*report)
            run.rows_computed += computed
            run.spend((now := time.monotonic()) - began)
            began = now
            advance(len(task))


def _within(spans: list[range], rows: range) -> list[range]:
    return [part for span in spans if (part := range(max(span.start, rows.start), min(span.stop, rows.stop)))]


def _divided(spans: list[range], count: int, batch: int) -> list[list[range]]:
    """Returns the spans as at most `count` consecutive shares, cut only between calls."""
    starts = list(accumulate((-(-len(span) // batch) for span in spans), initial=0))
    calls_by_rank = (shard_range(starts[-1], count, rank) for rank in range(min(count, starts[-1])))
    return [
        [
            part
            for span, at in zip(spans, starts, strict=False)
            if (part := span[max(0, calls.start - at) * batch : max(0, calls.stop - at) * batch])
        ]
        for calls in calls_by_rank
    ]


def _cut(spans: list[range], size: int) -> list[range]:
    return [span[start : start + size] for span in spans for start in range(0, len(span), size)]
