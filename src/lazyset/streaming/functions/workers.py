"""A stream's function on workers, some batches ahead of the reader.

Rows go to a worker without their checkpoints, and what comes back is given those again. So a state is the same as if
the function had run here.
"""

import pickle
import random
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Future
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from queue import SimpleQueue
from typing import Any, TypeAlias
from weakref import WeakSet

import cloudpickle
import numpy as np

from lazyset.errors import WorkerError
from lazyset.features.arrays import compacted
from lazyset.features.lazy_row import LazyRow, stored_items
from lazyset.physical.workers import Workers
from lazyset.runtime.pickling import pickled_job, portable_error
from lazyset.runtime.pool import Pool
from lazyset.runtime.scheduler import next_of
from lazyset.runtime.threads import thread_count
from lazyset.streaming.batch import ArrowRows, Checkpoints, State, StreamBatch
from lazyset.streaming.functions.calling import Ahead, Function, Numbered
from lazyset.streaming.functions.compiled import compiled_rows
from lazyset.streaming.groups import joined
from lazyset.udf.compiler import Compiler

_TASKS_FOR_EACH_WORKER = 2

Submit: TypeAlias = Callable[[bytes], Callable[[], bytes]]
"""It starts a task, and returns a function that waits for its answer."""


@dataclass
class _Job:
    function: Function
    compiler: Compiler | None
    seed: int | None = None
    """For the global generators of worker processes, which would otherwise draw the same numbers in every pass."""

    def __call__(self, task: bytes, rank: int = 0) -> bytes:
        if self.seed is not None:
            _seed_generators(self.seed + rank)
            self.seed = None
        content, first = pickle.loads(task)
        batch, results, error = _unpacked(content, _row_before, 0), [], None
        try:
            compiled = compiled_rows(self.compiler, self.function.call, batch, first) if self.compiler else None
            for result in self.function.apply(batch, first) if compiled is None else compiled.batches():
                results.append(result)
        except Exception as raised:
            error = portable_error(raised, "a worker")
        if self.function.call.tolerates_errors:
            sources = [each.state_after(1)["row"] for each in results]
            return cloudpickle.dumps(((list(map(_packed, results)), sources, self.function.written), error))
        if self.function.outputs is None:  # The driver has the rows, and needs only to know which of them pass.
            kept = [each.state_after(count + 1)["row"] for each in results for count in range(each.length)]
            return cloudpickle.dumps((kept, error))
        return cloudpickle.dumps((_packed(joined(results)) if results else None, error))


def computed_ahead(
    function: Function, compiler: Compiler | None, tasks: Iterator[Numbered], workers: Workers, *, fork: bool
) -> Iterator[tuple[Numbered, Callable[[], Ahead]]]:
    """Yields each task in order, with a function that waits for its result. Later tasks are under way meanwhile."""
    job, count = _Job(function, compiler), workers.num_proc or thread_count()
    waiting: deque[tuple[Numbered, Callable[[], Ahead]]] = deque()
    with _in_pool(job, count, fork) if workers.num_proc else _on_executor(job, workers.futures_executor) as submit:
        try:
            for batch, first in tasks:
                answer = submit(cloudpickle.dumps((_packed(batch), first)))
                waiting.append(((batch, first), partial(_result, function, batch, answer)))
                if len(waiting) >= count * _TASKS_FOR_EACH_WORKER:
                    yield waiting.popleft()
        except Exception:  # The rows before a failing one are still delivered.
            yield from waiting
            raise
        yield from waiting


def _result(function: Function, batch: StreamBatch, answer: Callable[[], bytes]) -> Ahead:
    content, error = pickle.loads(answer())
    if function.call.tolerates_errors:
        packed, sources, written = content
        function.written.update(written)
        results = [
            _unpacked(each, batch.checkpoints, batch.offset + row) for each, row in zip(packed, sources, strict=True)
        ]
        return Ahead(joined(results) if results else None, sources, error)
    if function.outputs is None:
        return Ahead.kept(batch, content, error)
    rows = _unpacked(content, batch.checkpoints, batch.offset) if content else None
    return Ahead(rows, range(rows.length if rows else 0), error)


@contextmanager
def _in_pool(job: _Job, count: int, fork: bool) -> Iterator[Submit]:
    running: list[list[Future[bytes]]] = [[] for _ in range(count)]

    def submit(task: bytes) -> Callable[[], bytes]:
        for futures in running:
            futures[:] = [future for future in futures if not future.done()]
        rank = min(range(count), key=lambda each: len(running[each]))
        running[rank].append(future := pool.submit(task, rank))
        return lambda: pool.result_of(_ended(future), rank)

    if job.function.call.obstacle:  # A proved function draws nothing.
        job = replace(job, seed=int(np.random.randint(1 << 31)))
    with Pool(job, count, fork=fork, warm=not job.function.call.obstacle) as pool:
        yield submit


@contextmanager
def _on_executor(job: _Job, executor: Any) -> Iterator[Submit]:
    content, futures = pickled_job(job), WeakSet[Future[bytes]]()

    def answer_of(future: Future[bytes]) -> bytes:
        try:
            return _ended(future).result()
        except BrokenExecutor as error:
            raise WorkerError(f"One of the executor's workers died: {error} Resume from the stream's state.") from error

    def submit(task: bytes) -> Callable[[], bytes]:
        futures.add(future := executor.submit(_run_on_executor, content, task))
        return partial(answer_of, future)

    try:
        yield submit
    finally:
        for future in list(futures):
            future.cancel()


def _run_on_executor(job: bytes, task: bytes) -> bytes:
    return _unpickled(job, threading.get_ident())(task)


@lru_cache(maxsize=16)
def _unpickled(job: bytes, thread: int) -> _Job:
    """Returns the job, once for each thread, since a tokenizer cannot be shared."""
    return pickle.loads(job)


def _seed_generators(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed)
    if torch := sys.modules.get("torch"):
        torch.default_generator.manual_seed(seed)


def _ended(future: Future[bytes]) -> Future[bytes]:
    ended: SimpleQueue[Future[bytes]] = SimpleQueue()
    future.add_done_callback(ended.put)
    return next_of(ended)


def _packed(batch: StreamBatch) -> Any:
    """Returns the rows in a form that pickles without the rest of their table, and without decoding their media."""
    if isinstance(batch.data, ArrowRows):
        table, features = batch.table()
        return compacted(table), features
    return [list(stored_items(row)) if type(row) is LazyRow else row for row in batch.records()]


def _unpacked(content: Any, checkpoints: Checkpoints, offset: int) -> StreamBatch:
    if isinstance(content, tuple):
        return StreamBatch.of_table(content[0], content[1], checkpoints, offset)
    return StreamBatch(
        [LazyRow(row) if type(row) is list else row for row in content], 0, len(content), checkpoints, offset
    )


def _row_before(count: int) -> State:
    """Returns which of the task's rows a result came from. In a worker it stands in for the checkpoints."""
    return {"row": count - 1}
