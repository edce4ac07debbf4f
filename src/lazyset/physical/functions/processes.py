"""Running a task's chunks in worker processes."""

import multiprocessing
import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import IO, Any, TypeVar

import cloudpickle

from lazyset.config import SIGNAL_SECONDS
from lazyset.errors import WorkerError
from lazyset.plan.identity.code import is_users_module
from lazyset.runtime.forks import own_fork
from lazyset.udf.confinement import confine

T = TypeVar("T")
Job = Callable[[range, int], Any]


def run_in_processes(job: Job, shares: Sequence[Sequence[range]], *, fork: bool) -> Iterator[tuple[range, Any]]:
    """Each span with its result, as they finish. The worker of rank `n` runs `shares[n]`."""
    workers: list[_Worker] = []
    arrivals: queue.Queue[tuple[_Worker, Any]] = queue.Queue()
    try:
        for rank, spans in enumerate(shares):
            workers.append(_Worker(job, spans, rank, fork))
        for worker in workers:  # Only now, since a process with threads should not fork.
            threading.Thread(target=worker.forward, args=(arrivals,), daemon=True).start()
        for _ in range(sum(map(len, shares))):
            worker, message = _next_of(arrivals)
            if message is None:
                raise worker.death()
            span, result, error = pickle.loads(message)
            if error is not None:
                raise error
            yield span, result
    finally:
        for worker in workers:
            worker.stop()


def run_confined(work: Callable[[], T], *, fork: bool) -> T:
    """Returns `work()` from a child process, in which it can change nothing. If that dies, it is a `WorkerError`."""
    fork = fork and not multiprocessing.current_process().daemon  # Such a one may not have children of that kind.
    [(_, result)] = run_in_processes(_Confined(work), [[range(1)]], fork=fork)
    return result


@dataclass
class _Confined:
    work: Callable[[], Any]

    def __call__(self, span: range, rank: int) -> Any:
        return self.work()


def for_worker(job: object) -> bytes:
    """With the user's modules as they are here, if they can be pickled. A worker may import another version."""
    modules = [each for each in list(sys.modules.values()) if is_users_module(each) and getattr(each, "__file__", None)]
    known = cloudpickle.list_registry_pickle_by_value()
    added = {
        each.__name__: each for each in modules if sys.modules.get(each.__name__) is each and each.__name__ not in known
    }
    try:
        for module in added.values():
            cloudpickle.register_pickle_by_value(module)
        with suppress(Exception):
            return cloudpickle.dumps(job, protocol=5)
    finally:
        for module in added.values():
            cloudpickle.unregister_pickle_by_value(module)
    return cloudpickle.dumps(job, protocol=5)


def _end_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.2)
    os._exit(1)


def _next_of(arrivals: "queue.Queue[tuple[_Worker, Any]]") -> "tuple[_Worker, Any]":
    while True:
        with suppress(queue.Empty):
            return arrivals.get(timeout=SIGNAL_SECONDS)


class _Worker:
    def __init__(self, job: Job, spans: Sequence[range], rank: int, fork: bool) -> None:
        self._rank, self._expected = rank, len(spans)
        self._process: Any
        if fork:
            reading, writing = os.pipe()
            self._process = multiprocessing.get_context("fork").Process(
                target=_work, args=(job, spans, rank, writing, reading)
            )
            with own_fork():
                self._process.start()
            os.close(writing)
            self._answers: IO[bytes] = os.fdopen(reading, "rb")
        else:
            # Not multiprocessing's spawn, which would run the user's script again.
            order = for_worker((job, spans, rank))
            command = [sys.executable, "-c", f"from {__name__} import serve; serve()"]
            environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
            self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment)
            self._answers = self._process.stdout
            with suppress(BrokenPipeError), self._process.stdin as orders:
                orders.write(order)

    def forward(self, arrivals: "queue.Queue[tuple[_Worker, Any]]") -> None:
        with self._answers:
            try:
                for _ in range(self._expected):
                    arrivals.put((self, pickle.load(self._answers)))
            except (EOFError, pickle.UnpicklingError):
                arrivals.put((self, None))

    def stop(self) -> int:
        self._process.kill()
        if isinstance(self._process, subprocess.Popen):
            return self._process.wait()
        self._process.join()
        return self._process.exitcode

    def death(self) -> WorkerError:
        code = self.stop()
        cause = f"was killed by {signal.Signals(-code).name}" if code < 0 else f"exited with status {code}"
        return WorkerError(
            f"The worker of rank {self._rank} {cause}. If memory ran out, lower num_proc or batch_size. "
            "To debug the function, run it without num_proc."
        )


def serve() -> None:
    """A worker that was started afresh."""
    answers = os.dup(1)
    os.dup2(2, 1)  # What the function prints must not land among the answers.
    job, spans, rank = pickle.load(sys.stdin.buffer)
    _work(job, spans, rank, answers)


def _work(job: Job, spans: Sequence[range], rank: int, descriptor: int, parents_end: int | None = None) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent hears Ctrl-C too, and ends its workers.
    threading.Thread(target=_end_with, args=(os.getppid(),), daemon=True).start()
    if parents_end is not None:
        os.close(parents_end)
    if isinstance(job, _Confined):
        confine(descriptor)
    with suppress(BrokenPipeError), os.fdopen(descriptor, "wb") as answers:
        for span in spans:
            try:
                message = pickle.dumps((span, job(span, rank), None), protocol=5)
            except Exception as error:
                message = cloudpickle.dumps((span, None, _portable(error, rank)))
            sys.stdout.flush()
            pickle.dump(message, answers, protocol=5)
            answers.flush()


def _portable(error: Exception, rank: int) -> Exception:
    trace = "".join(traceback.format_tb(error.__traceback__)).rstrip()
    error.add_note(f"Raised in the worker of rank {rank}:\n{trace}")
    try:
        pickle.loads(cloudpickle.dumps(error))
    except Exception:
        return WorkerError("".join(traceback.format_exception_only(error)))
    return error
