"""A folder of shards, written by workers. They report sizes, and the driver gives the files their names."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import pyarrow as pa

from lazyset.features import Features
from lazyset.io.shard_files import Shard, ShardFiles
from lazyset.physical.reader import access, single_pass
from lazyset.physical.results import materialize_functions, row_bytes
from lazyset.physical.workers import Workers
from lazyset.plan.node import Node
from lazyset.plan.optimize import optimize
from lazyset.plan.positions import select, shard_range
from lazyset.progress import progress
from lazyset.runtime.pool import may_fork

_SHARDS_IN_A_TASK = 8


class Sharding(NamedTuple):
    """Either a number of shards, or the most bytes of Arrow data in one."""

    num_shards: int | None
    most_bytes: int | None


class Written(NamedTuple):
    shards: list[Shard]
    features: Features
    """Those of the files."""


FilesFor = Callable[[Features], ShardFiles]
"""Says how rows with these features are written."""


def write_spans(
    plan: Node, sharding: Sharding, files_for: FilesFor, workers: Workers, description: str, *, one_each: bool
) -> Written:
    """Writes spans of the rows apart, by the workers if there are any, and returns the files."""
    plan = materialize_functions(plan)
    plan = access.materialize(plan) if workers else plan
    files, spans = files_for(plan.features), spans_for(plan, sharding, workers, one_each=one_each)
    return Written(_ShardWriter(plan, files, spans).run(workers, description), files.features)


@dataclass(frozen=True)
class _ShardWriter:
    """Writes each span of rows as its own files."""

    plan: Node
    files: ShardFiles
    spans: tuple[range, ...]

    def __call__(self, task: range, rank: int) -> list[Shard]:
        return self._write(self.spans[task.start], lambda rows: None)

    def run(self, workers: Workers, description: str) -> list[Shard]:
        """Writes the files, and returns them in the order of their rows. Without workers, this process writes them."""
        with progress(description, sum(map(len, self.spans))) as advance:
            if not workers:
                return [file for span in self.spans for file in self._write(span, advance)]
            count, written = min(workers.num_proc or 1, len(self.spans)), {}
            runs = [[range(n, n + 1) for n in shard_range(len(self.spans), count, rank)] for rank in range(count)]
            for task, files in workers.run(self, runs, fork=may_fork(()), warm=True, may_steal=lambda: True):
                written[task.start] = files
                advance(len(self.spans[task.start]))
        return [file for index in sorted(written) for file in written[index]]

    def _write(self, span: range, advance: Callable[[int], None]) -> list[Shard]:
        tables = reported(single_pass.tables(optimize(select(self.plan, span))), advance)
        return self.files.write(tables, self.plan.features)


def spans_for(plan: Node, sharding: Sharding, workers: Workers, *, one_each: bool) -> tuple[range, ...]:
    """Returns the rows of each task. With `one_each`, no worker is left out for want of a full shard."""
    total, count = access.count(plan), sharding.num_shards or 1
    if workers and sharding.most_bytes:
        shards = -(-total * row_bytes(plan) // sharding.most_bytes)
        # Each task's last shard is short, so a task has several.
        wanted = max(workers.num_proc or 2, shards // _SHARDS_IN_A_TASK)
        count = max(1, min(wanted, total if one_each else min(total, shards)))
    return tuple(shard_range(total, count, index) for index in range(count))


def reported(tables: Iterable[pa.Table], advance: Callable[[int], None]) -> Iterator[pa.Table]:
    for table in tables:
        yield table
        advance(table.num_rows)
