"""Polars hangs, without a word, in a process forked after its thread pool started.

Such a process (a DataLoader worker, for one) hands its Polars work to a fresh interpreter instead.
"""

import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable
from typing import Any, TypeVar

import cloudpickle

from lazyset.errors import WorkerError
from lazyset.runtime.forks import inherited_polars

T = TypeVar("T")

_helpers: dict[int, tuple[subprocess.Popen[bytes], threading.Lock]] = {}


def run_safely(function: Callable[..., T], *args: Any) -> T:
    """`function(*args)`: here, or in the helper when Polars would hang here."""
    if not inherited_polars():
        return function(*args)
    if os.getpid() not in _helpers:
        _helpers[os.getpid()] = _start_helper(), threading.Lock()
    helper, lock = _helpers[os.getpid()]
    assert helper.stdin and helper.stdout
    request = cloudpickle.dumps((function, args))
    with lock:
        try:
            pickle.dump(request, helper.stdin)
            helper.stdin.flush()
            error, result = pickle.load(helper.stdout)
        except BaseException as failure:
            # Half an exchange would put every later answer out of step.
            del _helpers[os.getpid()]
            helper.kill()
            if isinstance(failure, EOFError | BrokenPipeError):
                raise WorkerError("The process that runs Polars for this forked worker died.") from None
            raise
    if error is not None:
        raise error
    return result


def _start_helper() -> subprocess.Popen[bytes]:
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "POLARS_MAX_THREADS": "1"}
    command = [sys.executable, "-c", f"from {__name__} import serve; serve()"]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment)


def serve() -> None:
    """The helper's loop, which ends when its parent does."""
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # What an expression prints must not land among the answers.
    while True:
        try:
            request = pickle.load(sys.stdin.buffer)
        except (EOFError, KeyboardInterrupt):
            return
        try:
            function, args = pickle.loads(request)
            answer = cloudpickle.dumps((None, function(*args)))
        except Exception as error:
            answer = cloudpickle.dumps((error, None))
        answers.write(answer)
        answers.flush()
