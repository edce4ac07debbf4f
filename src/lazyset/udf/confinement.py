"""Keeping a child process, which will be thrown away, from changing anything outside itself.

It guards against accidents, and is no defence against code that means harm.
"""

import ctypes
import logging
import os
import signal
import stat
import struct
import sys
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from types import FrameType
from typing import Any

from lazyset.config import cache_folder

_OUTWARD_EVENTS = frozenset(
    "http.client.send os.chmod os.exec os.fork os.kill os.link os.mkdir os.posix_spawn os.remove os.rename os.rmdir "
    "os.spawn os.symlink os.system os.truncate os.utime socket.bind socket.connect socket.getaddrinfo socket.sendto "
    "sqlite3.connect subprocess.Popen".split()
)
_OWN_FOLDERS = ("spill", "copies", "decoded", "leases")

# From Linux's landlock.h and prctl.h.
_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF, _NO_NEW_PRIVILEGES = 444, 445, 446, 38
_WRITE, _REMOVE_OR_MAKE, _TRUNCATE = 1 << 1, 0b1_1111_1111 << 4, 1 << 14

_guarding = False


class SideEffectBlocked(BaseException):
    """Not an `Exception`, so that the function's own handlers let it through."""


def confine(kept_descriptor: int) -> None:
    """Confines this process for good. It can still answer its parent through one descriptor."""
    sys.dont_write_bytecode = True
    logging.disable()
    if hasattr(signal, "SIGALRM"):
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(1)  # Its threads did not come through the fork, and it would wait for them.
    silence = os.open(os.devnull, os.O_WRONLY)
    for descriptor in (1, 2):
        os.dup2(silence, descriptor)
    sys.stdout = sys.stderr = os.fdopen(silence, "w")
    if sys.platform == "linux":
        _cut_inherited_descriptors({1, 2, silence, kept_descriptor})
        _forbid_native_writes()
    sys.addaudithook(_block_effects)


def any_in_shared_memory(addresses: Collection[int]) -> bool:
    """Tells whether a forked process that wrote to one of these would change a file, or this process. Linux only."""
    with open("/proc/self/maps", "rb") as file:
        spans = [line.split()[0].split(b"-") for line in file if line.split()[1] == b"rw-s"]
    return any(int(start, 16) <= address < int(stop, 16) for start, stop in spans for address in addresses)


@contextmanager
def guarded() -> Iterator[None]:
    """In a confined process, raises `SideEffectBlocked` where the block would write, connect or start a program."""
    global _guarding
    _guarding, before = True, _guarding
    try:
        yield
    finally:
        _guarding = before


def _block_effects(event: str, arguments: tuple[Any, ...]) -> None:
    if not _guarding:
        return
    writes = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR) and arguments[0] != os.devnull
    if (writes or event in _OUTWARD_EVENTS) and not _is_importing(sys._getframe()):
        raise SideEffectBlocked(event)


def _is_importing(frame: FrameType | None) -> bool:
    """Tells whether an import lies between the event and lazyset's call of the function."""
    while frame and not frame.f_globals.get("__name__", "").endswith("streaming.preview"):
        if frame.f_code.co_filename.startswith("<frozen importlib"):
            return True
        frame = frame.f_back
    return False


def _cut_inherited_descriptors(kept: set[int]) -> None:
    """Makes every socket, pipe and writable file that came from the parent fail when it is written to."""
    import fcntl

    dead_end = os.open(os.devnull, os.O_RDONLY)
    for descriptor in set(map(int, os.listdir("/proc/self/fd"))) - kept - {dead_end}:
        with suppress(OSError):
            is_writable = fcntl.fcntl(descriptor, fcntl.F_GETFL) & (os.O_WRONLY | os.O_RDWR)
            if is_writable or not stat.S_ISREG(os.fstat(descriptor).st_mode):
                os.dup2(dead_end, descriptor)


def _forbid_native_writes() -> None:
    """Python does not see a library in C open a file. Linux's Landlock does, where the kernel has it."""
    libc = ctypes.CDLL(None)
    if (version := libc.syscall(_CREATE_RULESET, None, ctypes.c_size_t(0), 1)) < 1:
        return
    writing = _WRITE | _REMOVE_OR_MAKE | _TRUNCATE * (version >= 3)
    ruleset = libc.syscall(_CREATE_RULESET, struct.pack("Q", writing), ctypes.c_size_t(8), 0)
    with suppress(OSError):
        for folder in ("/dev", *(str(cache_folder(name)) for name in _OWN_FOLDERS)):
            libc.syscall(_ADD_RULE, ruleset, 1, struct.pack("=Qi", writing, os.open(folder, os.O_PATH)), 0)
    libc.prctl(_NO_NEW_PRIVILEGES, *map(ctypes.c_ulong, (1, 0, 0, 0)))
    libc.syscall(_RESTRICT_SELF, ruleset, 0)
