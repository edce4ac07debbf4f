"""A limit on the work that a preview may start. Work asks before it begins, so nothing is left half done."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from lazyset.errors import Unaffordable

_SECONDS = 0.2
_QUERY_SECONDS = 0.35
_MOST_BYTES = 48 << 20
_MOST_SHARE_OF_A_FUNCTIONS_ROWS = 1 / 8


@dataclass
class _Budget:
    deadline: float
    function_rows: int = 0


_current: ContextVar[_Budget | None] = ContextVar("budget", default=None)


@contextmanager
def little_work() -> Iterator[None]:
    token = _current.set(_Budget(time.monotonic() + _SECONDS))
    try:
        yield
    finally:
        _current.reset(token)


def is_preview() -> bool:
    return _current.get() is not None


def query_seconds() -> float | None:
    return None if _current.get() is None else _QUERY_SECONDS


def afford_bytes(nbytes: int) -> None:
    """Raises `Unaffordable` if a preview's budget does not cover an engine's step over this much input."""
    if (budget := _current.get()) and (nbytes > _MOST_BYTES or time.monotonic() > budget.deadline):
        raise Unaffordable


def afford_function(rows: int, total: int | None) -> None:
    """Charges a function's batch of `rows` to a preview's budget, and raises `Unaffordable` if that is spent.

    `total` is the number of rows in the function's input.
    """
    if budget := _current.get():
        budget.function_rows += rows
        if budget.function_rows > (total or 0) * _MOST_SHARE_OF_A_FUNCTIONS_ROWS or time.monotonic() > budget.deadline:
            raise Unaffordable
