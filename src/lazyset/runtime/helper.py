"""A child process that answers calls one at a time. Unlike a pool, a DataLoader's worker may start one."""

import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from multiprocessing.connection import wait
from typing import IO, Any, TypeVar

import cloudpickle

from lazyset.config import SIGNAL_SECONDS
from lazyset.errors import WorkerError
from lazyset.runtime.forks import own_fork
from lazyset.runtime.pickling import pickled_job, portable_error
from lazyset.runtime.pool import end_with

T = TypeVar("T")


def call_in_child(work: Callable[[int], T], *, fork: bool) -> T:
    """Returns what `work` gives in a child that is then thrown away. It is told the descriptor of its answer."""
    if not fork:
        helper = Helper()
        try:
            return helper.call(pickled_job(work))
        finally:
            helper.stop()
    reading, writing = os.pipe()
    with own_fork():
        child = os.fork()
    if not child:
        try:
            os.close(reading)
            _begin()
            _answer(work, os.fdopen(writing, "wb"))
        finally:
            os._exit(0)
    try:
        os.close(writing)
        with os.fdopen(reading, "rb") as answers:
            return _unpacked(_next_answer(answers))
    finally:
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)


class Helper:
    """A new interpreter. It ends when it is stopped, or when its parent does."""

    def __init__(self, **environment: str) -> None:
        command = [sys.executable, "-c", f"from {__name__} import serve; serve()"]
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)} | environment
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment)
        self._lock = threading.Lock()

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def call(self, pickled_work: bytes) -> Any:
        """Returns what a function gives there. It is told the descriptor of its answer."""
        assert self._process.stdin and self._process.stdout
        with self._lock:
            try:
                with suppress(BrokenPipeError):  # Its answer is then missing too.
                    pickle.dump(pickled_work, self._process.stdin)
                    self._process.stdin.flush()
                answer = _next_answer(self._process.stdout)
            except BaseException:  # Half an exchange would put every later answer out of step.
                self.stop()
                raise
        return _unpacked(answer)

    def stop(self) -> None:
        self._process.kill()
        with suppress(OSError), self._process:  # Leaving the block closes the pipes, and waits.
            pass


def serve() -> None:
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # What a function prints must not land among the answers.
    _begin()
    with suppress(EOFError, OSError):
        while True:
            _answer(partial(_call_pickled, pickle.load(sys.stdin.buffer)), answers)


def _call_pickled(work: bytes, descriptor: int) -> object:
    return pickle.loads(work)(descriptor)


def _begin() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent hears Ctrl-C too.
    threading.Thread(target=end_with, args=(os.getppid(),), daemon=True).start()


def _answer(work: Callable[[int], object], answers: IO[bytes]) -> None:
    try:
        answer = cloudpickle.dumps((work(answers.fileno()), None))
    except Exception as error:
        answer = cloudpickle.dumps((None, portable_error(error, "a helper process")))
    pickle.dump(answer, answers)
    answers.flush()


def _next_answer(answers: IO[bytes]) -> bytes:
    # Once Polars is loaded, Ctrl-C no longer breaks into a read.
    while sys.platform != "win32" and not wait([answers.fileno()], SIGNAL_SECONDS):
        pass
    try:
        return pickle.load(answers)
    except (EOFError, pickle.UnpicklingError):
        raise WorkerError("A helper process died. If memory ran out, use smaller batches.") from None


def _unpacked(answer: bytes) -> Any:
    result, error = pickle.loads(answer)
    if error is not None:
        raise error
    return result
