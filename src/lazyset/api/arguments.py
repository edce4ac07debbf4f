"""Checks and conversions that several methods apply to their arguments."""

import operator
import os
import sys
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, get_args

import numpy as np

from lazyset.features.arrays import Integers
from lazyset.io.in_memory import DeclaredFeatures
from lazyset.metadata.info import DatasetInfo
from lazyset.physical.workers import Workers
from lazyset.plan.steps import Call, OnError
from lazyset.udf.calling import is_async

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep


def names_of(columns: str | Iterable[str] | None) -> tuple[str, ...]:
    return () if columns is None else (columns,) if isinstance(columns, str) else tuple(columns)


def at_least(least: int, name: str, value: Any) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must be an integer, not {value!r}.") from None
    if number < least:
        raise ValueError(f"{name} must be at least {least}, not {number}.")
    return number


def shard_index(count: int, index: int, name: str = "index") -> int:
    if not 0 <= at_least(-sys.maxsize, name, index) < count:
        raise ValueError(f"{name} must be from 0 to {count - 1}, not {index}.")
    return operator.index(index)


def integers_of(indices: Iterable[Any]) -> Integers:
    """Returns the row numbers as a new array, so that later edits to the user's own array change nothing."""
    array = np.array(indices if isinstance(indices, list | tuple) or hasattr(indices, "__array__") else list(indices))
    if array.size and array.dtype.kind == "O" and all(isinstance(index, int) for index in array.flat):
        array = np.array([max(-sys.maxsize, min(index, sys.maxsize)) for index in array.flat])
    if array.ndim != 1 or (array.size and array.dtype.kind not in "iu"):
        hint = " For a mask, use np.flatnonzero(mask)." if array.dtype == bool else ""
        raise TypeError(f"Row numbers must be a flat list of integers, not {array.ndim}-D {array.dtype}.{hint}")
    return (np.minimum(array, sys.maxsize) if array.dtype == np.uint64 else array).astype(np.int64, copy=False)


def seed_from_global_state() -> int:
    """Returns a seed from numpy's global state, so `np.random.seed` decides an unseeded shuffle, as in `datasets`."""
    state: Any = np.random.get_state()
    seed = int(state[1][state[2] if state[2] < len(state[1]) else 0])
    np.random.random()
    return seed


def use_json(on_mixed_types: str | None) -> bool:
    if on_mixed_types not in (None, "use_json"):
        raise ValueError(f"on_mixed_types must be 'use_json' or None, not {on_mixed_types!r}.")
    return on_mixed_types is not None


def call_site() -> str:
    """Returns the file and line from which the user called lazyset."""
    frame = sys._getframe(users_level() - 1)
    return f"{frame.f_code.co_filename}:{frame.f_lineno}"


def users_level() -> int:
    """Returns the `stacklevel` at which its caller's warning names the user's own line."""
    frame, level = sys._getframe(1), 1
    while frame.f_back and frame.f_code.co_filename.startswith(_PACKAGE):
        frame, level = frame.f_back, level + 1
    return level


def workers_for(num_proc: int | None, executor: Any) -> Workers:
    return Workers(None if num_proc in (None, 0) else at_least(1, "num_proc", num_proc), executor)


def with_policy(call: Call, on_error: OnError, retries: int, concurrency: int | None, workers: Workers) -> Call:
    """Returns the call with what is to happen when it fails, and with each process's share of `concurrency`."""
    if on_error not in get_args(OnError):
        raise ValueError(f'on_error must be "raise", "skip" or "null", not {on_error!r}.')
    if concurrency is not None:
        if not is_async(call.function):
            raise ValueError(f"concurrency limits async calls, and {call.name} is not async. Use num_proc instead.")
        processes = workers.num_proc or 1
        concurrency = at_least(processes, "concurrency", concurrency) // processes
    return replace(call, on_error=on_error, retries=at_least(0, "retries", retries), concurrency=concurrency)


def policy_given(on_error: OnError, retries: int, concurrency: int | None, init_kwargs: object) -> dict[str, object]:
    """Returns these arguments by name, each of them false unless the user gave it."""
    return {"on_error": on_error != "raise", "retries": retries, "concurrency": concurrency, "init_kwargs": init_kwargs}


def declared_in(features: DeclaredFeatures, info: DatasetInfo | None) -> DeclaredFeatures:
    if features is not None and info is not None and info.features not in (None, features):
        raise ValueError("features and info.features differ. Give only one of them.")
    return info.features if features is None and info is not None else features
