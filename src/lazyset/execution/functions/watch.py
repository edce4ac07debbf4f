"""Noticing what a function does outside itself, through Python's audit events and the global random states."""

import os
import pickle
import random
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache
from types import FrameType
from typing import Any, TypeVar

import numpy as np

from lazyset.execution.functions.doubt import Doubt

T = TypeVar("T")

_READING = "open os.listdir os.scandir glob.glob"
_TALKING = (
    "socket.connect socket.bind socket.sendto http.client.send os.putenv _thread.start_new_thread "
    "_thread.start_joinable_thread"
)
_CHANGING = (
    "subprocess.Popen os.system os.exec os.fork os.posix_spawn os.spawn os.mkdir os.remove os.rename os.rmdir os.link "
    "os.symlink os.truncate os.chmod sqlite3.connect"
)
_CHANGES = Doubt.WRITES | Doubt.CHANGES_FILES
_EVENTS = {
    event: doubt
    for events, doubt in ((_READING, Doubt.READS), (_TALKING, Doubt.WRITES), (_CHANGING, _CHANGES))
    for event in events.split()
}


class SideEffectBlocked(BaseException):
    """Not an `Exception`, so that the function's own handlers let it through."""


@dataclass(eq=False)
class Watch:
    blocks: bool
    earlier_threads: list[threading.Thread]
    doubt: Doubt = Doubt.NONE


_watch: ContextVar[Watch | None] = ContextVar("watch")
_active: set[Watch] = set()


@contextmanager
def watching(*, harmless: bool = False) -> Iterator[Watch]:
    """With `harmless`, writing raises `SideEffectBlocked` and the random states are put back."""
    _install_hook()
    watch = Watch(harmless, threading.enumerate())
    states = [(get, put, get()) for get, put in _global_generators()]
    token = _watch.set(watch)
    _active.add(watch)
    try:
        yield watch
    finally:
        _watch.reset(token)
        _active.discard(watch)
        for get, put, before in states:
            if _comparable(get()) != _comparable(before):
                watch.doubt |= Doubt.RANDOM
                if harmless:
                    put(before)


def unwatched() -> AbstractContextManager[None]:
    """For lazyset's own reading, which a function sets off by looking at a column."""
    return under(None)


@contextmanager
def under(watch: Watch | None) -> Iterator[None]:
    token = _watch.set(watch)
    try:
        yield
    finally:
        _watch.reset(token)


def under_same_watch(function: Callable[[], T]) -> Callable[[], T]:
    """For running in another context."""
    watch = _watch.get(None)

    def watched() -> T:
        with under(watch):
            return function()

    return watched


@cache
def _install_hook() -> None:
    sys.addaudithook(_hook)


def _hook(event: str, args: tuple[Any, ...]) -> None:
    if event not in _EVENTS or not _active:
        return
    doubt = _CHANGES if event == "open" and args[2] & (os.O_WRONLY | os.O_RDWR) else _EVENTS[event]
    try:
        watches = [own] if (own := _watch.get()) else []
    except LookupError:  # A thread of its own, which a watched function may have started.
        thread = threading.current_thread()
        watches = [watch for watch in list(_active) if doubt == _CHANGES and thread not in watch.earlier_threads]
    for watch in () if not watches or _is_importing(sys._getframe()) else watches:
        watch.doubt |= doubt
        if Doubt.WRITES in doubt and watch.blocks:
            raise SideEffectBlocked(event)


def _is_importing(frame: FrameType | None) -> bool:
    """Whether an import lies between the event and the function that lazyset called."""
    while frame and not frame.f_globals.get("__name__", "").endswith("functions.calling"):
        if frame.f_code.co_filename.startswith("<frozen importlib"):
            return True
        frame = frame.f_back
    return False


def _global_generators() -> list[tuple[Callable[[], Any], Callable[[Any], Any]]]:
    generators: list[tuple[Any, Any]] = [(random.getstate, random.setstate), (np.random.get_state, np.random.set_state)]
    if hasattr(torch := sys.modules.get("torch"), "get_rng_state"):
        generators.append((getattr(torch, "get_rng_state"), getattr(torch, "set_rng_state")))  # noqa: B009
    return generators


def _comparable(state: Any) -> object:
    """Of torch, of Python, or of numpy."""
    if hasattr(state, "numpy"):
        return state.numpy().tobytes()
    return state if len(state) == 3 and isinstance(state, tuple) else pickle.dumps(state)
