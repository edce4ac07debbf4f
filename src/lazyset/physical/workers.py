"""Where a job's tasks run: in `num_proc` processes, or on the user's executor."""

import hashlib
import os
import posixpath
import uuid
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Future, wait
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from lazyset.config import cache_root, settings
from lazyset.errors import WorkerError
from lazyset.io.fs.file_systems import file_system
from lazyset.runtime.cluster import as_a_task, futures_executor
from lazyset.runtime.dask_worker import release_memory
from lazyset.runtime.pickling import pickled_job, unpickled_job
from lazyset.runtime.pool import run_in_processes
from lazyset.runtime.scheduler import Job, schedule
from lazyset.runtime.threads import run_in_threads
from lazyset.store.folder import Folder

_SECONDS_FOR_RUNNING_TASKS = 5
_MOST_SUBMITTED = 16_384


@dataclass(frozen=True)
class Workers:
    num_proc: int | None = None
    executor: Any = None
    threads: bool = False
    """Whether the `num_proc` workers are threads of this process."""

    def __post_init__(self) -> None:
        if self.executor is not None and not hasattr(self.executor, "submit"):
            kind = type(self.executor).__name__
            raise TypeError(f"executor takes a concurrent.futures.Executor or a Dask Client, not a {kind}.")
        if self.executor is not None and self.num_proc:
            raise ValueError("Give either num_proc or executor, not both.")

    def __bool__(self) -> bool:
        return bool(self.num_proc) or self.executor is not None

    @property
    def futures_executor(self) -> Any:
        return futures_executor(self.executor)

    def folder(self, kind: str, name: str) -> Folder:
        """Returns a folder that the workers reach: in the cache, or for an executor's under `settings.shared`."""
        if self.executor is None or not settings.shared:
            return Folder(os.fspath(cache_root() / kind / name))
        fs, path = file_system(os.fspath(settings.shared), None)
        return Folder(posixpath.join(path if fs else os.path.abspath(path), kind, name), fs)

    @contextmanager
    def _scratch(self) -> Iterator[Folder]:
        folder = self.folder("jobs", uuid.uuid4().hex)
        folder.keep_while(folder)
        try:
            yield folder
        finally:
            folder.remove()

    def run(
        self, job: Job, runs: Sequence[Sequence[range]], *, fork: bool, warm: bool = False, **scheduling: Any
    ) -> Generator[tuple[range, Any], None, None]:
        """Yields each task with its result, as they finish. `run_in_processes` describes the other arguments."""
        if self.executor is not None:
            return self._on_executor(job, runs)
        if self.threads:
            return run_in_threads(job, runs, **scheduling)
        return run_in_processes(job, runs, fork=fork, warm=warm, **scheduling)

    def _on_executor(self, job: Job, runs: Sequence[Sequence[range]]) -> Generator[tuple[range, Any], None, None]:
        executor = self.futures_executor
        futures: set[Future[Any]] = set()
        with self._scratch() as folder:
            file_systems: list[object] = []
            folder.write("job", content := pickled_job(job, file_systems))
            named = _Named(folder, hashlib.sha256(content).hexdigest(), file_systems)

            def submit(task: range, _: int) -> Future[Any]:
                futures.add(future := executor.submit(_run_task, named, task))
                return future

            # The executor knows which of its workers is idle, so it is given more tasks than it can have workers.
            tasks = [task for run in runs for task in run]
            lanes = [tasks[lane::_MOST_SUBMITTED] for lane in range(min(len(tasks), _MOST_SUBMITTED))]
            try:
                for task, _, future in schedule(submit, lanes):
                    futures.remove(future)
                    yield task, future.result()
            except BrokenExecutor as error:
                raise WorkerError(f"One of the executor's workers died: {error} Finished rows are kept.") from error
            finally:
                wait([future for future in futures if not future.cancel()], _SECONDS_FOR_RUNNING_TASKS)
                _load_job.cache_clear()


def _run_task(named: "_Named", task: range) -> Any:
    try:
        with as_a_task():
            return _load_job(named)(task, 0)
    finally:
        release_memory()


@dataclass(frozen=True)
class _Named:
    folder: Folder
    digest: str
    file_systems: list[object] = field(compare=False)
    """Those that the job uses. They come with each task, so that no credentials are stored."""

    def __hash__(self) -> int:
        return hash(self.digest)


@lru_cache(1)
def _load_job(named: _Named) -> Job:
    """Returns the job, once for each worker. It is in a file, so that a large plan is not sent with every task."""
    try:
        content = named.folder.read("job")
    except FileNotFoundError:
        raise WorkerError(
            f"A worker cannot see {named.folder.path!r}. Set settings.shared to a place that all machines reach."
        ) from None
    if hashlib.sha256(content).hexdigest() != named.digest:
        raise WorkerError(f"The job in {named.folder.path!r} was changed after it was written. Run it again.")
    return unpickled_job(content, named.file_systems)
