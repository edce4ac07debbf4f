"""Calling a function with the arguments that `map` and `filter` promise."""

import inspect
import math
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import islice, repeat
from typing import Any

import numpy as np

from lazyset.config import settings
from lazyset.plan.steps import Call
from lazyset.udf.answers import Answers
from lazyset.udf.coroutines import await_all
from lazyset.udf.guard import AsyncGuard, Guard
from lazyset.udf.row_use import row_use
from lazyset.udf.rows import Rows, is_given

_PLACE_NOTE = "While running"
_QUICK_SECONDS = 0.002
_MOST_CALLS_UNTIMED = 256


def is_async(function: Callable[..., Any]) -> bool:
    return inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__)


def concurrency_of(call: Call) -> int:
    return call.concurrency or settings.concurrency


def bound(call: Call, answers: Answers | None = None) -> Callable[..., Any]:
    """Returns the function with its keyword arguments, and behind a guard if it needs one."""
    if call.is_guarded or answers:
        return (AsyncGuard if is_async(call.function) else Guard)(call, answers)
    return partial(call.function, **call.kwargs) if call.kwargs else call.function


def call_each(
    call: Call,
    inputs: Sequence[Iterable[Any]],
    places: Sequence[Any],
    rank: int | None = None,
    deadline: float = math.inf,
    results: list[Any] | None = None,
    answers: Answers | None = None,
) -> list[Any]:
    """Returns a result for each place: a row's number, or a batch's range of them. `inputs` are the leading arguments.

    Once the clock is past `deadline`, it returns those that it has. They go into `results` as they come, so that a
    caller has them even if a later call raises.
    """
    arguments = list(inputs)
    if call.with_indices:
        arguments.append(map(list, places) if call.batched else places)
    if call.with_rank:
        arguments.append(repeat(rank))
    function = bound(call, answers)
    results = [] if results is None else results
    if is_async(call.function):
        calls = [partial(function, *each) for each in zip(*arguments, strict=False)]
        await_all(calls, concurrency_of(call), results, lambda error, number: note_place(error, call, places[number]))
        return results
    each_result: Iterator[Any] = map(function, *arguments)
    if call.batched and len(places) > 1:
        each_result = (_detached(function(*each), each) for each in zip(*arguments, strict=False))
    elif call.verb == "map":  # The function may fill the same dict every time.
        each_result = (each.copy() if type(each) is dict else each for each in each_result)
    plain_rows = arguments[0] if len(arguments) == 1 and isinstance(arguments[0], Rows) and not call.batched else None
    try:
        size, began = 1, time.monotonic()
        while (wanted := min(len(results) + size, len(places))) > len(results) and (not results or began < deadline):
            if plain_rows:
                plain_rows.extend(results, function, row_use(function), size)
            else:
                results.extend(islice(each_result, size))
            if len(results) < wanted:
                raise StopIteration
            # The clock is read seldom while calls are quick.
            quick = (now := time.monotonic()) - began < _QUICK_SECONDS and not call.batched
            size, began = min(size * 4, _MOST_CALLS_UNTIMED) if quick else 1, now
    except StopIteration as error:  # It would end whatever loop is reading the dataset, without a word.
        failure = RuntimeError(f"{call.name} raised StopIteration.")
        note_place(failure, call, places[len(results)])
        raise failure from error
    except Exception as error:
        note_place(error, call, places[len(results)])
        raise
    return results


def _detached(result: Any, given: Sequence[Any]) -> Any:
    """Returns a copy of a batch's result, since the function may write the next one into the same buffer."""
    if result is given[0]:
        return result
    if type(result) is dict:
        return {
            name: values if is_given(given[0], name, values) else _copied(values) for name, values in result.items()
        }
    return _copied(result)


def _copied(values: Any) -> Any:
    if isinstance(values, list | np.ndarray):
        return values.copy()
    return values.clone() if hasattr(values, "detach") else values


def note_place(error: BaseException, call: Call, place: int | range) -> None:
    where = f"rows {place.start} to {place.stop - 1}" if isinstance(place, range) else f"row {place}"
    error.add_note(f"{_PLACE_NOTE} {call.name} on {where}, for the {call.verb} at {call.site}.")


def came_from_a_function(error: BaseException) -> bool:
    return any(note.startswith(_PLACE_NOTE) for note in getattr(error, "__notes__", ()))


def batches_of(call: Call, rows: range) -> list[range]:
    size = call.batch_size or len(rows)
    return [rows[start : start + size] for start in range(0, len(rows), size)]
