"""Running async functions, on a loop of lazyset's own, which a notebook's running loop does not disturb."""

import asyncio
import os
import threading
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from lazyset.config import settings

# One loop for the life of the process, because a semaphore or a client belongs to the loop that first used it.
_loops: dict[int, asyncio.AbstractEventLoop] = {}


def await_all(calls: Sequence[Callable[[], Awaitable[Any]]], on_error: Callable[[Exception, int], None]) -> list[Any]:
    """The results, in order. The first error cancels the calls that are still running."""
    if os.getpid() not in _loops:
        _loops[os.getpid()] = loop = asyncio.new_event_loop()
        threading.Thread(target=loop.run_forever, name="lazyset-async", daemon=True).start()
    future = asyncio.run_coroutine_threadsafe(_gather(calls, on_error), _loops[os.getpid()])
    try:
        return future.result()
    finally:
        future.cancel()


async def _gather(
    calls: Sequence[Callable[[], Awaitable[Any]]], on_error: Callable[[Exception, int], None]
) -> list[Any]:
    slots = asyncio.Semaphore(settings.concurrency)

    async def run(number: int) -> Any:
        async with slots:
            try:
                return await calls[number]()
            except Exception as error:
                on_error(error, number)
                raise

    tasks = [asyncio.ensure_future(run(number)) for number in range(len(calls))]
    try:
        return await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()
