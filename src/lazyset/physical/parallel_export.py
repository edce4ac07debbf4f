"""A folder of shards, written by workers. They report sizes, and the driver gives the files their names."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import pyarrow as pa

from lazyset.io.shard_files import Shard, ShardFiles
from lazyset.physical.reader import access, single_pass
from lazyset.physical.results import row_bytes
from lazyset.physical.workers import Workers
from lazyset.plan.node import Node
from lazyset.plan.optimize import optimize
from lazyset.plan.positions import select, shard_range
from lazyset.progress import progress
from lazyset.runtime.pool import may_fork

_SHARDS_IN_A_TASK = 8


@dataclass(frozen=True)
class ShardWriter:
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


def spans_of(plan: Node, count: int) -> tuple[range, ...]:
    total = access.count(plan)
    return tuple(shard_range(total, count, index) for index in range(count))


def tasks_for(plan: Node, workers: Workers, most_bytes: int, *, one_each: bool) -> int:
    """Returns how many spans to cut the rows into by size.

    With `one_each`, no worker is left out for want of a full shard.
    """
    total = access.count(plan)
    shards = -(-total * row_bytes(plan) // most_bytes)
    # Each task's last shard is short, so a task has several.
    return max(
        1, min(total if one_each else min(total, shards), max(workers.num_proc or 2, shards // _SHARDS_IN_A_TASK))
    )


def reported(tables: Iterable[pa.Table], advance: Callable[[int], None]) -> Iterator[pa.Table]:
    for table in tables:
        yield table
        advance(table.num_rows)
