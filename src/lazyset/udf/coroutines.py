"""Running async functions, on a loop of lazyset's own, which a notebook's running loop does not disturb."""

import asyncio
import os
import threading
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

# One loop for the life of the process, because a semaphore or a client belongs to the loop that first used it.
_loops: dict[int, tuple[asyncio.AbstractEventLoop, threading.Thread]] = {}

Calls = Sequence[Callable[[], Awaitable[Any]]]


def loop_thread() -> threading.Thread:
    """Returns the thread that async functions run on, started if need be."""
    if os.getpid() not in _loops:
        loop = asyncio.new_event_loop()
        (thread := threading.Thread(target=loop.run_forever, name="lazyset-async", daemon=True)).start()
        _loops[os.getpid()] = loop, thread
    return _loops[os.getpid()][1]


def await_all(calls: Calls, at_once: int, results: list[Any], on_error: Callable[[Exception, int], None]) -> None:
    """Adds the results to a list, in order, as far as the first that is missing. An error cancels the other calls."""
    loop_thread()
    finished: dict[int, Any] = {}
    future = asyncio.run_coroutine_threadsafe(_gather(calls, at_once, finished, on_error), _loops[os.getpid()][0])
    try:
        future.result()
    finally:
        future.cancel()
        while len(results) in finished:
            results.append(finished[len(results)])


async def _gather(
    calls: Calls, at_once: int, finished: dict[int, Any], on_error: Callable[[Exception, int], None]
) -> None:
    slots = asyncio.Semaphore(at_once)

    async def run(number: int) -> None:
        async with slots:
            try:
                finished[number] = await calls[number]()
            except Exception as error:
                on_error(error, number)
                raise

    tasks = [asyncio.ensure_future(run(number)) for number in range(len(calls))]
    try:
        await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()
