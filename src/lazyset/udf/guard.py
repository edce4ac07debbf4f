"""A function whose errors are caught: it is tried again after a wait, and may fail without ending the step."""

import asyncio
import copy
import time
from collections.abc import Callable
from functools import partial
from random import SystemRandom
from typing import Any, NamedTuple

from lazyset.plan.steps import Call
from lazyset.udf.answers import UNKNOWN, Answers
from lazyset.udf.instances import came_from_building
from lazyset.udf.rows import Row, renewed

FIRST_WAIT_SECONDS, _LONGEST_WAIT_SECONDS = 0.25, 30.0
_MOST_DOUBLINGS = 16


class Failed(NamedTuple):
    """What a guarded call gives in place of a result."""

    error: Exception

    @property
    def text(self) -> str:
        message = str(self.error).encode(errors="backslashreplace").decode()
        return type(self.error).__name__ + (f": {message}" if message else "")


class Guard:
    """Is called with a whole row or batch, even for `input_columns`, so that decoding a value is guarded too."""

    def __init__(self, call: Call, answers: Answers | None) -> None:
        self._call, self._answers = call, answers

    def __call__(self, item: Any, *others: Any) -> Any:
        if self._answers and (known := self._answers.recall(item)) is not UNKNOWN:
            return known
        renew, began, tries = self._renewer(item), time.monotonic(), 0
        while True:
            try:
                return self._kept(item, self._attempt(item, others), began)
            except Exception as error:
                if (tries := tries + 1) > self._call.retries or came_from_building(error):
                    return self._given_up(error)
            time.sleep(_wait_after(tries))
            item = renew()

    def _attempt(self, item: Any, others: tuple[Any, ...]) -> Any:
        call = self._call
        given = [item] if call.input_columns is None else [item[name] for name in call.input_columns]
        return call.function(*given, *others, **call.kwargs)

    def _renewer(self, item: Any) -> Callable[[], Any]:
        """Returns a function that gives the item as it is now, since an attempt that fails may have edited it."""
        if isinstance(item, Row):
            return partial(renewed, item)
        return _snapshot(item) if self._call.retries else lambda: item

    def _kept(self, item: Any, result: Any, began: float) -> Any:
        if self._answers:
            self._answers.keep(item, result, time.monotonic() - began)
        return result

    def _given_up(self, error: Exception) -> Failed:
        if not self._call.tolerates_errors or came_from_building(error):
            raise error
        return Failed(error)


class AsyncGuard(Guard):
    """A call keeps its place among those under way while it waits, so a service that refuses calls is sent fewer."""

    async def __call__(self, item: Any, *others: Any) -> Any:
        if self._answers and (known := self._answers.recall(item)) is not UNKNOWN:
            return known
        renew, began, tries = self._renewer(item), time.monotonic(), 0
        while True:
            try:
                return self._kept(item, await self._attempt(item, others), began)
            except Exception as error:
                if (tries := tries + 1) > self._call.retries or came_from_building(error):
                    return self._given_up(error)
            await asyncio.sleep(_wait_after(tries))
            item = renew()


def _wait_after(tries: int) -> float:
    """Returns a wait that doubles with each try. It varies, so that calls which failed together return apart."""
    longest = min(FIRST_WAIT_SECONDS * 2 ** min(tries - 1, _MOST_DOUBLINGS), _LONGEST_WAIT_SECONDS)
    return longest * SystemRandom().uniform(0.75, 1.25)


def _snapshot(item: Any) -> Callable[[], Any]:
    if not isinstance(item, dict):
        return partial(copy.deepcopy, copy.deepcopy(item))
    saved = _with_own_containers(dict(dict.items(item)))  # As it is stored, so that no media are decoded.

    def restore() -> Any:
        item.clear()
        item.update(_with_own_containers(saved))
        return item

    return restore


def _with_own_containers(value: Any) -> Any:
    if type(value) is dict:
        return {key: _with_own_containers(each) for key, each in value.items()}
    return list(map(_with_own_containers, value)) if type(value) is list else value
