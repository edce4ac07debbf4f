"""A folder of Parquet shards, written by workers. They report sizes, and the driver gives the files their names."""

import posixpath
import uuid
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from lazyset.execution.access import access, single_pass
from lazyset.execution.work.base import row_bytes
from lazyset.execution.workers import Workers
from lazyset.io.atomic import Staging
from lazyset.io.file_systems import in_this_process
from lazyset.io.parquet_writer import publish_shards, split_by_size, write_parquet
from lazyset.plan.nodes import Node
from lazyset.plan.optimize import optimize
from lazyset.plan.positions import select, shard_range
from lazyset.progress import progress

_SHARDS_IN_A_TASK = 8


@dataclass(frozen=True)
class ShardWriter:
    plan: Node
    folder: str
    fs: Any
    most_bytes: int | None
    group_rows: int | None
    options: Mapping[str, Any]
    spans: tuple[range, ...]
    tag: str

    def __call__(self, places: range, rank: int) -> list[tuple[str, int]]:
        """Write `spans[places.start]`, and give the hidden name and the size of each file."""
        tables, features = single_pass.tables(optimize(select(self.plan, self.spans[places.start]))), self.plan.features
        written = []
        for shard in split_by_size(tables, features, self.most_bytes) if self.most_bytes else [tables]:
            path = posixpath.join(self.folder, name := f".{self.tag}-{uuid.uuid4().hex}.partial")
            with in_this_process(self.fs).open(path, "wb") if self.fs else pa.OSFile(path, "wb") as sink:
                written.append((name, write_parquet(sink, shard, features, self.group_rows, self.options)))
        return written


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
    plan = access.resolve_all(plan)
    total, tag = access.count(plan), uuid.uuid4().hex
    if num_shards is None:  # Each task's last shard is short, so a task has several.
        shards = -(-total * row_bytes(plan) // (most_bytes or 1))
        num_shards = max(1, min(total, shards, max(workers.num_proc or 2, shards // _SHARDS_IN_A_TASK)))
    spans = tuple(shard_range(total, num_shards, index) for index in range(num_shards))
    count = min(workers.num_proc or 1, num_shards)
    shares = [[range(n, n + 1) for n in shard_range(num_shards, count, rank)] for rank in range(count)]
    writer, written = ShardWriter(plan, folder, fs, most_bytes, group_rows, options, spans, tag), {}
    with Staging(folder, fs) as staging, progress("Writing Parquet", total) as advance:
        try:
            for places, files in workers.run(writer, shares, fork=True):
                written[places.start] = files
                advance(len(spans[places.start]))
            files = [file for place in range(num_shards) for file in written[place]]
            staging.adopt([name for name, _ in files])
            publish_shards(staging, prefix, len(files))
        finally:  # Also those of a worker that died, whose task another did again.
            staging.adopt([name for name in staging.existing_names() if name.startswith(f".{tag}-")])
    return sum(nbytes for _, nbytes in files)
