"""Polars hangs, without a word, in a process forked after its thread pool started.

Such a process (a DataLoader worker, for one) hands its Polars work to a fresh interpreter instead.
"""

import os
from collections.abc import Callable
from typing import Any, TypeVar

import cloudpickle

from lazyset.runtime.forks import inherited_polars
from lazyset.runtime.helper import Helper

T = TypeVar("T")

_helpers: dict[int, Helper] = {}


def run_safely(function: Callable[..., T], *args: Any) -> T:
    """Returns `function(*args)`: from here, or from the helper if Polars would hang here."""
    if not inherited_polars():
        return function(*args)
    if (helper := _helpers.get(os.getpid())) is None or not helper.is_alive:
        helper = _helpers[os.getpid()] = Helper(POLARS_MAX_THREADS="1")
    return helper.call(cloudpickle.dumps(lambda _: function(*args)))
