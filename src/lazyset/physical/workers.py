"""Running a job's parts in processes of our own, or on the user's executor."""

import hashlib
import os
import pickle
import posixpath
import sys
import uuid
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from lazyset.config import SIGNAL_SECONDS, cache_root, settings
from lazyset.errors import WorkerError
from lazyset.io.fs.file_systems import file_system
from lazyset.store import entries
from lazyset.store.folder import Folder

Job = Callable[[range, int], Any]
"""Given some rows and the worker's rank. What it returns must be small."""

_SECONDS_FOR_RUNNING_TASKS = 5
_HANG_AFTER_A_FORK = ("polars", "duckdb", "jax", "tensorflow")


@dataclass(frozen=True)
class Workers:
    num_proc: int | None = None
    executor: Any = None

    def __post_init__(self) -> None:
        if self.executor is not None and not hasattr(self.executor, "submit"):
            kind = type(self.executor).__name__
            raise TypeError(f"executor takes a concurrent.futures.Executor or a Dask Client, not a {kind}.")
        if self.executor is not None and self.num_proc:
            raise ValueError("Give either num_proc or executor, not both.")

    def __bool__(self) -> bool:
        return bool(self.num_proc) or self.executor is not None

    def folder(self, kind: str, name: str) -> Folder:
        """Returns a folder that the workers reach: in the cache, or for an executor's under `settings.shared`."""
        if self.executor is None or not settings.shared:
            return Folder(os.fspath(cache_root() / kind / name))
        fs, path = file_system(os.fspath(settings.shared), None)
        return Folder(posixpath.join(path if fs else os.path.abspath(path), kind, name), fs)

    @contextmanager
    def _scratch(self) -> Iterator[Folder]:
        folder = self.folder("jobs", uuid.uuid4().hex)
        if folder.fs is None:
            entries.use(Path(folder.path), folder)
        try:
            yield folder
        finally:
            folder.remove()

    def run(self, job: Job, shares: Sequence[Sequence[range]], *, fork: bool) -> Iterator[tuple[range, Any]]:
        """Each span with its result, as they finish. A share is one process's, and an executor has no shares."""
        from lazyset.physical.functions.processes import for_worker, run_in_processes  # Slow to import.

        if self.executor is None:
            yield from run_in_processes(job, shares, fork=fork and sys.platform == "linux")
            return
        # Dask would otherwise answer an equal call from its memory.
        executor = self.executor.get_executor(pure=False) if hasattr(self.executor, "get_executor") else self.executor
        futures: dict[Future[Any], range] = {}
        with self._scratch() as folder:
            folder.write("job", content := for_worker(job))
            digest = hashlib.sha256(content).hexdigest()
            try:
                for span in (span for share in shares for span in share):
                    futures[executor.submit(_run_part, folder, digest, span)] = span
                waiting = set(futures)
                while waiting:
                    done, waiting = wait(waiting, SIGNAL_SECONDS, FIRST_COMPLETED)
                    yield from ((futures[future], future.result()) for future in done)
            except BrokenExecutor as error:
                raise WorkerError(f"One of the executor's workers died: {error} Finished rows are kept.") from error
            finally:
                wait([future for future in futures if not future.cancel()], _SECONDS_FOR_RUNNING_TASKS)
                _load_job.cache_clear()


def may_fork(packages: Collection[str]) -> bool:
    """Tells whether code that uses these libraries works in a forked process. Some hang there, and CUDA fails."""
    torch = sys.modules.get("torch")
    if sys.platform != "linux" or (torch and torch.cuda.is_initialized()):
        return False
    return not any(package in packages and package in sys.modules for package in _HANG_AFTER_A_FORK)


def _run_part(folder: Folder, digest: str, span: range) -> Any:
    return _load_job(_Named(folder, digest))(span, 0)


@dataclass(frozen=True)
class _Named:
    folder: Folder
    digest: str

    def __hash__(self) -> int:
        return hash(self.digest)


@lru_cache(1)
def _load_job(named: _Named) -> Job:
    """Once for each worker. The job is in a file, so that a plan over many files is not sent with every task."""
    try:
        content = named.folder.read("job")
    except FileNotFoundError:
        raise WorkerError(
            f"A worker cannot see {named.folder.path!r}. Set settings.shared to a place that all machines reach."
        ) from None
    if hashlib.sha256(content).hexdigest() != named.digest:
        raise WorkerError(f"The job in {named.folder.path!r} was changed after it was written. Run it again.")
    return pickle.loads(content)
