"""Worker processes on this machine. Each is an `Executor` of its own, so that the scheduler can tell it what to run.

A worker is forked where that is safe: it starts in milliseconds, and shares the driver's rows. Otherwise it is a new
interpreter from loky, which does not run the user's script again, and which may stay warm for the next job.
"""

import copy
import multiprocessing
import os
import pickle
import signal
import sys
import threading
import time
from collections.abc import Callable, Collection, Generator, Sequence
from concurrent.futures import BrokenExecutor, Executor, Future, ProcessPoolExecutor
from contextlib import suppress
from dataclasses import asdict
from functools import partial
from multiprocessing.process import BaseProcess
from typing import Any, Self

import cloudpickle

from lazyset.config import settings
from lazyset.errors import WorkerError
from lazyset.runtime.forks import after_fork, own_fork
from lazyset.runtime.pickling import pickled_job, portable_error
from lazyset.runtime.scheduler import Job, schedule

_HANG_AFTER_A_FORK = ("polars", "duckdb", "jax", "tensorflow")
_WARM_SECONDS = 300
_KILL = getattr(signal, "SIGKILL", signal.SIGTERM)

_warm: list["_Worker"] = []
_job: Job | None = None
"""In a worker, what its tasks are given to."""


def may_fork(packages: Collection[str]) -> bool:
    """Tells whether code that uses these libraries works in a forked process. Some hang there, and CUDA fails."""
    torch = sys.modules.get("torch")
    if sys.platform != "linux" or (torch and torch.cuda.is_initialized()):
        return False
    return not any(package in packages and package in sys.modules for package in _HANG_AFTER_A_FORK)


def may_fork_unasked(packages: Collection[str]) -> bool:
    """Tells whether it also goes unnoticed. JAX warns of every fork, whatever the child does."""
    return may_fork({*packages, "jax"})


def run_in_processes(
    job: Job,
    runs: Sequence[Sequence[range]],
    *,
    fork: bool,
    warm: bool = False,
    may_steal: Callable[[], bool] = lambda: False,
    closing: bool = False,
) -> Generator[tuple[range, Any], None, None]:
    """Yields each task with its result, as they finish, from a worker for each run of tasks. See `schedule`.

    A job is `warm` if it leaves nothing behind in a process, and uses nothing that another job may have left.
    """
    with Pool(job, len(runs), fork=fork, warm=warm) as pool:
        for task, rank, future in schedule(pool.submit, runs, may_steal=may_steal, closing=closing):
            yield task, pool.result_of(future, rank)


class Pool:
    """Workers that call one job with each task and their rank. They are stopped, or left warm, when its block ends."""

    def __init__(self, job: Callable[[Any, int], Any], count: int, *, fork: bool, warm: bool = False) -> None:
        self._job, self._count, self._fork, self._warm = job, count, fork, warm and not fork
        self._workers: list[_Worker] = []
        self._owner = os.getpid()

    def __enter__(self) -> Self:
        content = None if self._fork else pickled_job((self._job, asdict(settings)))
        for _ in range(self._count):
            self._workers.append(
                _Worker(self._job) if self._fork else (self._warm and _take_warm_worker()) or _Worker(None)
            )
            if content is not None:
                self._workers[-1].executor.submit(_receive, content)
        return self

    def __exit__(self, failure: type[BaseException] | None, *details: object) -> None:
        while self._workers and os.getpid() == self._owner:  # A forked child may drop its copy of a stream's pass.
            worker = self._workers.pop()
            if self._warm and failure is None:
                worker.executor.submit(_receive, None)
                _warm.append(worker)
            else:
                worker.stop()

    def submit(self, task: Any, rank: int) -> Future[bytes]:
        return self._workers[rank].submit(task, rank)

    def result_of(self, future: Future[bytes], rank: int) -> Any:
        """Returns what the job gave for a task that has ended, or raises what it raised."""
        return self._workers[rank].result_of(future, rank)


class _Worker:
    def __init__(self, inherited: Job | None) -> None:
        """With a job to inherit it is forked."""
        self.surroundings = _surroundings()
        self._process: BaseProcess | None = None
        self.executor: Executor
        arguments = os.getpid(), inherited
        if inherited is not None:
            self.executor = ProcessPoolExecutor(
                1, self._watched(multiprocessing.get_context("fork")), _begin, arguments
            )
            return
        import loky  # It is slow to import, and seldom needed on Linux.

        self.executor = loky.ProcessPoolExecutor(
            1,
            timeout=_WARM_SECONDS,
            context=self._watched(loky.backend.get_context("loky")),
            initializer=_begin,
            initargs=arguments,
            env={"LOKY_MAX_MEMORY_LEAK_SIZE": "1e18"},  # It would replace a worker that has grown, in mid-job.
        )

    def submit(self, task: Any, rank: int) -> Future[bytes]:
        try:
            with own_fork():
                return self.executor.submit(_run_task, task, rank)
        except BrokenExecutor as error:
            raise self._death(rank) from error

    def result_of(self, future: Future[bytes], rank: int) -> Any:
        try:
            result, error = pickle.loads(future.result())
        except BrokenExecutor:
            raise self._death(rank) from None
        if error is not None:
            raise error
        return result

    @property
    def is_alive(self) -> bool:
        return self._process is not None and self._process.is_alive()

    def stop(self) -> None:
        if self._process and self._process.pid and self.is_alive:
            with suppress(ProcessLookupError):
                os.kill(self._process.pid, _KILL)
        self.executor.shutdown()

    def _watched(self, context: Any) -> Any:
        """Returns a context through which this learns of its process. An executor has no way to kill one."""

        def new_process(**options: Any) -> BaseProcess:
            self._process = process = context.Process(**options)
            return process

        watched = copy.copy(context)
        watched.Process = new_process
        return watched

    def _death(self, rank: int) -> WorkerError:
        self.stop()
        code = (self._process and self._process.exitcode) or 0
        cause = f"was killed by {signal.Signals(-code).name}" if code < 0 else f"exited with status {code}"
        return WorkerError(
            f"The worker of rank {rank} {cause}. If memory ran out, lower num_proc or batch_size. "
            "To debug the function, run it without num_proc."
        )


def _take_warm_worker() -> _Worker | None:
    with suppress(IndexError):
        while not (worker := _warm.pop()).is_alive or worker.surroundings != _surroundings():
            worker.stop()
        return worker
    return None


def _surroundings() -> tuple[object, ...]:
    """Returns what a new interpreter takes over from this one when it starts."""
    return os.getcwd(), list(sys.path), dict(os.environ)


def _begin(driver: int, inherited: Job | None) -> None:
    global _job
    _job = inherited
    if inherited is not None:  # The threads of `tokenizers` did not come through the fork.
        os.environ["TOKENIZERS_PARALLELISM"] = "false"
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The driver hears Ctrl-C too, and ends its workers.
    threading.Thread(target=end_with, args=(driver,), daemon=True).start()


def _receive(content: bytes | None) -> None:
    """Takes a job. It is unpickled by its first task, which can report a failure."""
    global _job
    _job = None if content is None else partial(_unpickle_and_run, content)


def _unpickle_and_run(content: bytes, task: range, rank: int) -> Any:
    global _job
    job, drivers_settings = pickle.loads(content)
    for name, value in drivers_settings.items():
        setattr(settings, name, value)
    _job = job
    return job(task, rank)


def _run_task(task: range, rank: int) -> bytes:
    assert _job is not None
    try:
        return pickle.dumps((_job(task, rank), None), protocol=5)
    except Exception as error:
        return cloudpickle.dumps((None, portable_error(error, f"the worker of rank {rank}")))
    finally:
        sys.stdout.flush()


def end_with(parent: int) -> None:
    """Ends this process once its parent has gone."""
    while os.getppid() == parent:
        time.sleep(0.2)
    os._exit(1)


after_fork(_warm.clear)
