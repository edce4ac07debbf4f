"""A dataset's plan as the source of a stream."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

from lazyset.config import STREAM_BATCH_BYTES
from lazyset.features.schema import pick
from lazyset.physical.forking import materialize_at_fork
from lazyset.physical.identities import rows_identity
from lazyset.physical.reader import access, verify_sources
from lazyset.physical.results import materialize_functions, row_bytes
from lazyset.plan import version1
from lazyset.plan.identity import identity_of
from lazyset.plan.node import Node
from lazyset.plan.nodes import Slice, named_files, sources
from lazyset.plan.positions import shard_range
from lazyset.plan.source import START, Cursor, RowGroup, Source, SourceBatch

_PROBED_ROWS = 32


class PlanSource(Source):
    def __init__(self, plan: Node, num_shards: int) -> None:
        self._plan = plan = materialize_functions(plan)
        self._length = access.count(plan)
        self.features, self.num_shards = plan.features, num_shards
        self.named_files = named_files(plan)
        self.keeps_shards_whole = any(source.keeps_shards_whole for source in sources(plan))
        materialize_at_fork(self, plan)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_plan": access.materialize(self._plan)}

    def scan(self, shard: int, columns: Sequence[str], start: Cursor = START) -> Iterator[SourceBatch]:
        rows, row = shard_range(self._length, self.num_shards, shard)[start.row :], start.row
        features = pick(self.features, columns)
        for table in access.windows(Slice(self._plan, rows.start, rows.stop), columns, 1, STREAM_BATCH_BYTES):
            yield SourceBatch(table, features, Cursor(row))
            row += table.num_rows

    def describe(self) -> str:
        return f"a dataset of {self._length} rows"

    @property
    def identity(self) -> str:
        return identity_of(rows_identity(self._plan), self.num_shards)

    @cached_property
    def signature(self) -> str:
        """Returns a digest of the first and last rows, which differ with the filter or shuffle as well as the data."""
        ends = range(self._length)[:_PROBED_ROWS], range(self._length)[-_PROBED_ROWS:]
        tables = [access.fetch(self._plan, list(self.features), rows) for rows in ends]
        probes = [version1.digest(row) for table in tables for row in table.to_pylist()]
        return version1.digest(self._length, self.num_shards, probes)

    @cached_property
    def row_groups(self) -> list[list[RowGroup]]:
        lengths = map(self.shard_rows, range(self.num_shards))
        return [[RowGroup(length, length * self.row_bytes)] for length in lengths]

    def shard_rows(self, shard: int) -> int:
        return len(shard_range(self._length, self.num_shards, shard))

    @property
    def seeks_rows(self) -> bool:
        return True

    @property
    def num_rows(self) -> int:
        return self._length

    @cached_property
    def row_bytes(self) -> int:
        return row_bytes(self._plan)

    def verify(self) -> None:
        verify_sources(self._plan)
