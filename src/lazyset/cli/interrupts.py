"""Ctrl-C, which an engine may disguise or ignore."""

import os
import signal
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager

INTERRUPTED = 130

_PATIENCE_SECONDS = 0.5


@contextmanager
def interruptible() -> Iterator[None]:
    """Makes the first Ctrl-C a `KeyboardInterrupt`. A second ends the process without cleaning up."""
    if not _in_main_thread() or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return

    def interrupt(*details: object) -> None:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        raise KeyboardInterrupt

    signal.signal(signal.SIGINT, interrupt)
    try:
        yield
    except Exception:
        if signal.getsignal(signal.SIGINT) is interrupt:
            raise
        raise KeyboardInterrupt from None  # An engine has made it into an error of its own.
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)


@contextmanager
def querying(*, may_exit: bool) -> Iterator[None]:
    """With `may_exit`, ends the process if DuckDB goes on with a query after Ctrl-C."""
    if not (may_exit and _in_main_thread()):
        yield
        return
    # A signal's number is written to the wakeup socket at once, wherever the main thread is.
    (reader, writer), done = socket.socketpair(), threading.Event()
    writer.setblocking(False)

    def watch() -> None:
        with reader:
            while numbers := reader.recv(64):
                if signal.SIGINT in numbers and not done.wait(_PATIENCE_SECONDS):
                    os._exit(INTERRUPTED)

    with writer:
        before = signal.set_wakeup_fd(writer.fileno())
        threading.Thread(target=watch, name="lazyset-interrupts", daemon=True).start()
        try:
            yield
        finally:
            done.set()
            signal.set_wakeup_fd(before)


def _in_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()
