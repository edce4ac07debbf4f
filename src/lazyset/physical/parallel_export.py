"""A folder of shards, written by workers. They report sizes, and the driver gives the files their names."""

import posixpath
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import pyarrow as pa

from lazyset.features import Features
from lazyset.io.embedding import embedded, holds_media
from lazyset.io.formats.parquet.writer import publish_shards, split_by_size, write_parquet
from lazyset.physical.reader import access, single_pass
from lazyset.physical.results import row_bytes
from lazyset.physical.workers import Workers
from lazyset.plan.node import Node
from lazyset.plan.optimize import optimize
from lazyset.plan.positions import select, shard_range
from lazyset.progress import progress
from lazyset.runtime.pool import may_fork
from lazyset.store.atomic import Staging
from lazyset.store.file_systems import in_this_process

_SHARDS_IN_A_TASK = 8

Written = list[tuple[str, int]]
"""The hidden name of each file, and its size as Arrow data."""


@dataclass(frozen=True)
class ShardWriter:
    """Writes each span of rows as one file, or with `most_bytes` as many as it needs."""

    plan: Node
    folder: str
    fs: Any
    encode: Callable[[Any, Iterable[pa.Table], Features], int]
    spans: tuple[range, ...]
    most_bytes: int | None
    tag: str

    def __call__(self, task: range, rank: int) -> Written:
        return self._write(self.spans[task.start], lambda rows: None)

    def run(self, workers: Workers, description: str) -> Written:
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

    def _write(self, span: range, advance: Callable[[int], None]) -> Written:
        features, written = self.plan.features, []
        tables = reported(embedded(single_pass.tables(optimize(select(self.plan, span))), features), advance)
        for shard in split_by_size(tables, features, self.most_bytes) if self.most_bytes else [tables]:
            path = posixpath.join(self.folder, name := f".{self.tag}-{uuid.uuid4().hex}.partial")
            with in_this_process(self.fs).open(path, "wb") if self.fs else pa.OSFile(path, "wb") as sink:
                written.append((name, self.encode(sink, shard, features)))
        return written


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


def export_in_workers(
    plan: Node,
    workers: Workers,
    folder: str,
    fs: Any,
    *,
    prefix: str,
    num_shards: int | None,
    most_bytes: int | None,
    group_rows: int | None,
    options: Mapping[str, Any],
) -> int:
    plan, tag = access.materialize(plan), uuid.uuid4().hex
    # Nothing tells beforehand what media will weigh.
    spans = spans_of(plan, num_shards or tasks_for(plan, workers, most_bytes or 1, one_each=holds_media(plan.features)))
    encode = partial(write_parquet, group_rows=group_rows, options=options)
    with Staging(folder, fs) as staging:
        try:
            files = ShardWriter(plan, folder, fs, encode, spans, most_bytes, tag).run(workers, "Writing Parquet")
            staging.adopt([name for name, _ in files])
            publish_shards(staging, prefix, len(files))
        finally:  # Also those of a worker that died, whose task another did again.
            staging.adopt([name for name in staging.existing_names() if name.startswith(f".{tag}-")])
    return sum(nbytes for _, nbytes in files)


def reported(tables: Iterable[pa.Table], advance: Callable[[int], None]) -> Iterator[pa.Table]:
    for table in tables:
        yield table
        advance(table.num_rows)
