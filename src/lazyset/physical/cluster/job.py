"""One step's work on many partitions: its tasks, and the folder in which they leave their results.

<stage>-<number>          What a task wrote.
<stage>-<number>.done     What it reported. A task that finds this file has nothing to do.
manifest                  The partitions of the result, written last.
"""

import json
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lazyset.config import bytes_in, memory_budget, settings
from lazyset.errors import Unaffordable
from lazyset.physical.budget import is_preview
from lazyset.physical.cluster import partitions
from lazyset.physical.results import input_bytes
from lazyset.physical.workers import Workers
from lazyset.plan.identity import identity_of, unique_identity
from lazyset.plan.identity.code import version_of
from lazyset.plan.node import Node
from lazyset.plan.nodes import sources
from lazyset.progress import Progress, progress
from lazyset.runtime.cluster import as_a_task, executor_for, has_executor, is_in_a_task
from lazyset.runtime.cores import is_worker
from lazyset.runtime.threads import map_in_threads
from lazyset.store import entries
from lazyset.store.folder import Folder

RESULT = "result"
"""The stage whose files stay."""

LEAST_ROWS_PAST_MEMORY = 1 << 25
_BYTES_FOR_A_ROW = 32
"""What the operators of a single machine hold for each row, however they spill."""
_ABANDONED = "abandoned"
_VERSION, _REMOVALS_AT_ONCE = 1, 16

_advance: ContextVar[Progress | None] = ContextVar("advance", default=None)


def workers_for_rows(*plans: Node) -> Workers | None:
    """Returns the cluster's workers, if the plans' input is large enough to go there."""
    executor = executor_for(sum(map(input_bytes, plans))) if has_executor() else None
    return None if executor is None else Workers(executor=executor)


def workers_for_exchange(*plans: Node) -> Workers | None:
    """Returns the workers that exchange these rows: the cluster's, or None if the usual operator will do.

    An empty `Workers` means this process alone, which has too many rows to hold a number for each.
    """
    if workers := workers_for_rows(*plans):
        return workers
    length = sum(plan.num_rows or sum(source.num_rows or 0 for source in sources(plan)) for plan in plans)
    is_past_memory = length >= max(LEAST_ROWS_PAST_MEMORY, memory_budget() // _BYTES_FOR_A_ROW)
    return Workers() if is_past_memory and not (is_in_a_task() or is_worker()) else None


@contextmanager
def one_bar() -> Iterator[None]:
    """Counts all the tasks within the block on one progress bar. A preview ends here, before any has begun."""
    if is_preview():
        raise Unaffordable
    if _advance.get() is not None:
        yield
        return
    with progress("Running partitions", None, " tasks") as advance:
        token = _advance.set(advance)
        try:
            yield
        finally:
            _advance.reset(token)


class Abandoned(Exception):
    """A task raises this to end its job without a result.

    Unlike after other errors, the driver waits for the running tasks, and then removes the job's files.
    """


@dataclass(frozen=True)
class _Stage:
    folder: Folder
    name: str
    work: Callable[[int], Any]

    def __call__(self, task: range, rank: int) -> Any:
        marker = f"{self.name}-{task.start}.done"
        with suppress(FileNotFoundError):
            return json.loads(bytes(self.folder.read(marker)))
        if self.folder.has(_ABANDONED):
            return None
        try:
            report = self.work(task.start)
        except Abandoned:
            self.folder.write(_ABANDONED, b"")
            return None
        self.folder.write(marker, json.dumps(report).encode())
        return report


class Job:
    """A job with the same `identity` takes up the work where an earlier one was stopped. None stands for a new one."""

    def __init__(self, workers: Workers, label: str, identity: object, *, beneath: Folder | None = None) -> None:
        """Its folder is in shared storage, or else a hidden one `beneath` another."""
        # Machines agree on a row's partition only if their engines hash alike.
        cut = bytes_in(settings.partition_size), partitions.LEAST_COUNT, version_of("duckdb")
        is_reusable = identity is not None and settings.caching
        self.identity = identity_of(_VERSION, cut, identity) if is_reusable else unique_identity()
        self.label, self._workers = label, workers
        if beneath:
            self.folder = Folder(beneath.path_of(f".{self.identity}.partial"), beneath.fs)
        else:
            self.folder = workers.folder("partitions", self.identity)
            self.folder.keep_while(self)

    @property
    def is_finished(self) -> bool:
        return self.folder.has("manifest")

    def write_label(self) -> None:
        """Writes the label that says what the folder is for. The first write also creates the folder."""
        self.folder.write(entries.LABEL, self.label.encode(errors="replace"))

    def manifest(self, compute: Callable[["Job"], list[Any]]) -> list[Any]:
        """Returns what the tasks of the last stage reported. Unless an earlier job got so far, `compute` runs them."""
        with suppress(FileNotFoundError):
            return list(json.loads(bytes(self.folder.read("manifest"))))
        self.write_label()
        reports = compute(self)
        self.folder.write("manifest", json.dumps(reports).encode())
        spent = [name for name in self.folder.names() if _is_scratch(name)]
        map_in_threads(self.folder.remove, spent, _REMOVALS_AT_ONCE if self.folder.fs else 1)
        if self.folder.fs is None:
            entries.note_growth(sum(path.stat().st_size for path in Path(self.folder.path).glob(f"{RESULT}-*")))
        return reports

    def run(self, stage: str, count: int, work: Callable[[int], Any]) -> list[Any]:
        """Returns what `work` reports for each number below `count`, as JSON would give it back."""
        job, tasks, reports = _Stage(self.folder, stage, work), [range(n, n + 1) for n in range(count)], {}
        if advance := _advance.get():
            advance.expect(count)
        with closing(self._workers.run(job, [tasks], fork=False) if self._workers else _here(job, tasks)) as ended:
            for task, report in ended:
                reports[task.start] = report
                if advance:
                    advance(1)
        if self.folder.has(_ABANDONED):
            self.folder.remove()
            raise Abandoned
        return [reports[number] for number in range(count)]


def _here(job: _Stage, tasks: list[range]) -> Any:
    for task in tasks:
        with as_a_task():
            report = job(task, 0)
        yield task, report


def _is_scratch(name: str) -> bool:
    return name.endswith(".done") or not (name.startswith(f"{RESULT}-") or name in ("manifest", entries.LABEL))
