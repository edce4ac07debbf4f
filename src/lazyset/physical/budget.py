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
class _Allowance:
    deadline: float
    function_rows: int = 0


_current: ContextVar[_Allowance | None] = ContextVar("allowance", default=None)


@contextmanager
def little_work() -> Iterator[None]:
    token = _current.set(_Allowance(time.monotonic() + _SECONDS))
    try:
        yield
    finally:
        _current.reset(token)


def query_seconds() -> float | None:
    return None if _current.get() is None else _QUERY_SECONDS


def afford_bytes(nbytes: int) -> None:
    """For an engine's step over this much input."""
    if (own := _current.get()) and (nbytes > _MOST_BYTES or time.monotonic() > own.deadline):
        raise Unaffordable


def afford_function(rows: int, total: int | None) -> None:
    """For a chunk of a user's function, whose input has `total` rows."""
    if own := _current.get():
        own.function_rows += rows
        if own.function_rows > (total or 0) * _MOST_SHARE_OF_A_FUNCTIONS_ROWS or time.monotonic() > own.deadline:
            raise Unaffordable
