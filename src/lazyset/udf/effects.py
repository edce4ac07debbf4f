"""Evidence that an opaque function does more than return its result, so that reusing that would leave something undone.

Evidence only ever makes a function run again. Gathering it hooks nothing and changes nothing: it reads the function's
code, the states of the global random generators, and the kernel's count of what this thread has written.
"""

import dis
import os
import pickle
import random
import stat
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import pairwise
from types import FunctionType, ModuleType

import numpy as np

from lazyset.plan.identity import NoIdentity
from lazyset.plan.identity.code import closure_of, is_users_file, mentions_in, nested_code
from lazyset.plan.steps import Call
from lazyset.udf.calling import is_async
from lazyset.udf.coroutines import loop_thread
from lazyset.udf.identity import state_of

DRAWS, WRITES, CHANGES = "it uses randomness", "it may write files", "it changes what it captures"

_RANDOM = ("random", "secrets", "numpy.random", "jax.random", "os.urandom", "uuid.uuid1", "uuid.uuid4")
_WRITING = (
    *"shutil subprocess tempfile sqlite3.connect soundfile.write".split(),
    *(f"os.{name}" for name in "chmod link makedirs mkdir remove rename replace rmdir symlink system unlink".split()),
)
_WRITING_METHODS = frozenset(
    "imwrite mkdir save save_file savefig to_csv to_parquet tofile touch unlink write_bytes write_csv write_parquet "
    "write_table write_text".split()
)
_WRITING_MODES = tuple(mode + kind for mode in ("w", "a", "x", "r+", "w+", "a+") for kind in ("", "b", "t"))
_SLACK_FOR_A_LOG = 128 << 10


def evidence_in_code(functions: list[FunctionType]) -> str | None:
    """Returns what the user's code shows in any branch, taken or not."""
    for function in (function for function in functions if is_users_file(function.__code__.co_filename)):
        mentions = mentions_in(function.__code__)
        for name in (*mentions.imports, *_library_names(function)):
            for evidence, known in ((DRAWS, _RANDOM), (WRITES, _WRITING)):
                if any(f"{name}.".startswith(f"{prefix}.") for prefix in known):
                    return evidence
        for steps in (list(dis.get_instructions(code)) for code in nested_code(function.__code__)):
            if _opens_for_writing(steps) or any(_loads_a_method(s) and s.argval in _WRITING_METHODS for s in steps):
                return WRITES
    return None


def _opens_for_writing(steps: list[dis.Instruction]) -> bool:
    """Tells whether a line names `open`, and passes a mode such as "w" as an argument."""
    lines = {step.positions and step.positions.lineno for step in steps if step.argval == "open"}
    modes = (
        step
        for step, after in pairwise(steps)
        if step.opname == "LOAD_CONST"
        and after.opname.startswith(("PRECALL", "CALL", "KW_NAMES", "LOAD_CONST", "LOAD_SMALL_INT"))
    )
    return any(step.argval in _WRITING_MODES and step.positions and step.positions.lineno in lines for step in modes)


def _loads_a_method(step: dis.Instruction) -> bool:
    is_flagged = sys.version_info >= (3, 12) and step.opname == "LOAD_ATTR" and (step.arg or 0) & 1
    return step.opname == "LOAD_METHOD" or bool(is_flagged)


def _library_names(function: FunctionType) -> Iterator[str]:
    """Yields the true name of each module, and each member of one, that the code reaches through its variables."""
    variables = function.__globals__ | closure_of(function)
    for name, paths in mentions_in(function.__code__).paths.items():
        if true_name := _true_name(variables.get(name)):
            yield from (".".join((true_name, *path)) for path in paths)


def _true_name(value: object) -> str:
    if isinstance(value, ModuleType):
        return value.__name__
    owner = getattr(value, "__self__", None) if type(value) in (type(len), type(random.choice)) else value
    if isinstance(owner, random.Random | np.random.Generator | np.random.RandomState):
        return "random"
    if type(value) in (FunctionType, type(len), type):
        module = getattr(value, "__module__", None)
        return f"{'os' if module == os.name else module}.{getattr(value, '__name__', '')}"
    return ""


class Observer:
    """Watches one function in one process."""

    def __init__(self, call: Call, state: str | None) -> None:
        """`state` is the identity of what the function captures before it has run."""
        self._call, self._state = call, state
        self._evidence: str | None = None
        self._written = np.zeros(2, np.int64)
        self._log_sizes = _open_file_sizes()

    @contextmanager
    def watching(self) -> Iterator[None]:
        generators, written = _generator_states(), self._bytes_written()
        try:
            yield
        finally:
            self._written += self._bytes_written() - written
            if _generator_states()[: len(generators)] != generators:
                self._evidence = DRAWS

    @contextmanager
    def looking_away(self) -> Iterator[None]:
        """Leaves out what lazyset itself writes when the function reads a column."""
        written = self._bytes_written()
        try:
            yield
        finally:
            self._written -= self._bytes_written() - written

    def evidence(self, *, thorough: bool) -> str | None:
        """Returns what has been seen so far. Only if `thorough` are the captures compared, which takes a while."""
        if self._evidence is None and self._wrote_new_files():
            self._evidence = WRITES
        if self._evidence is None and thorough:
            try:
                self._evidence = None if state_of(self._call) == self._state else CHANGES
            except NoIdentity:
                self._evidence = CHANGES
        return self._evidence

    def _wrote_new_files(self) -> bool:
        """Tells of the time since the last look. Printing and logging, to whatever was open then, do not count."""
        (passed, for_disk), before = self._written.tolist(), self._log_sizes
        self._written[:], self._log_sizes = 0, _open_file_sizes()
        growths = [self._log_sizes.get(file, size) - size for file, size in before.items()]
        logged = sum(growth for growth in growths if growth > 0)
        # The kernel counts what is bound for a disk in whole pages.
        return passed > logged and for_disk > logged + _SLACK_FOR_A_LOG * sum(growth > 0 for growth in growths)

    def _bytes_written(self) -> np.ndarray:
        """Returns how much the function's threads have written, in all and to disks. Only Linux tells."""
        total = np.zeros(2, np.int64)
        for thread in [
            threading.get_native_id(),
            *([loop_thread().native_id] if is_async(self._call.function) else []),
        ]:
            with suppress(OSError), open(f"/proc/self/task/{thread}/io", "rb", buffering=0) as file:
                words = file.read().split()
                total += [int(words[words.index(name) + 1]) for name in (b"wchar:", b"write_bytes:")]
        return total


def _open_file_sizes() -> dict[tuple[int, int], int]:
    sizes = {}
    with suppress(OSError):
        for descriptor in os.listdir("/proc/self/fd"):
            with suppress(OSError):
                if stat.S_ISREG((status := os.fstat(int(descriptor))).st_mode):
                    sizes[status.st_dev, status.st_ino] = status.st_size
    return sizes


def _generator_states() -> list[object]:
    states: list[object] = [random.getstate(), pickle.dumps(np.random.get_state(legacy=False))]
    if get_state := getattr(sys.modules.get("torch"), "get_rng_state", None):
        states.append(get_state().numpy().tobytes())
    return states
