"""Cutting a source into the row groups in which it is decoded, and decoding one."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate, count

import numpy as np
import pyarrow as pa

from lazyset.config import BATCH_BYTES
from lazyset.features.arrays import concat_tables, slice_table
from lazyset.plan.positions import Positions, as_array, is_run
from lazyset.plan.source import Cursor, Source

_LEAST_ROWS, _LEAST_BYTES = 4096, 4 << 20
_MOST_ROWS, _MOST_BYTES = 1 << 20, 2 * BATCH_BYTES


class RowGroups:
    """The row groups to decode. As a rule they are the files' own, but tiny ones are joined and a huge one is cut."""

    def __init__(self, source: Source) -> None:
        shards = source.row_groups or []
        self._shard_starts = list(accumulate((sum(s.num_rows for s in shard) for shard in shards), initial=0))
        self.nbytes = sum(group.nbytes for shard in shards for group in shard)
        self.starts = [0]
        self.continuations: set[int] = set()
        """The row groups that begin inside one of the file's, where no scan can seek."""
        row = pending_bytes = 0
        for num_rows, nbytes in (group for shard in shards for group in shard if group.num_rows):
            size = num_rows if source.mapped else max(1, min(_MOST_ROWS, _MOST_BYTES * num_rows // max(nbytes, 1)))
            for start in range(row + size, row + num_rows, size):
                self.continuations.add(len(self.starts))
                self.starts.append(start)
            row, pending_bytes = row + num_rows, pending_bytes + nbytes
            if source.mapped or row - self.starts[-1] >= _LEAST_ROWS or pending_bytes >= _LEAST_BYTES:
                self.starts.append(row)
                pending_bytes = 0
        if row > self.starts[-1]:
            self.starts.append(row)
        self._bounds = np.array(self.starts, np.int64)

    def __len__(self) -> int:
        return len(self.starts) - 1

    def divide(self, ascending: Positions) -> list[tuple[int, Positions]]:
        """Returns each row group that holds some of the rows, with those rows."""
        if is_run(ascending):
            start, stop = int(ascending[0]), int(ascending[-1]) + 1
            groups = range(bisect_right(self.starts, start) - 1, bisect_right(self.starts, stop - 1))
            return [(n, range(max(start, self.starts[n]), min(stop, self.starts[n + 1]))) for n in groups]
        rows = as_array(ascending)
        cuts = np.searchsorted(rows, self._bounds)
        return [(n, rows[cuts[n] : cuts[n + 1]]) for n in np.flatnonzero(np.diff(cuts)).tolist()]

    def decode(self, source: Source, names: Sequence[str], first: int) -> Iterator[pa.Table]:
        """Yields a table for the row group `first`, and for each that continues it."""
        last = next(group for group in count(first + 1) if group not in self.continuations)
        tables = self._scan(source, names, range(self.starts[first], self.starts[last]))
        spare = None
        for group in range(first, last):
            slices, lacking = [], self.starts[group + 1] - self.starts[group]
            while lacking:
                table = next(tables) if spare is None else spare
                slices.append(slice_table(table, 0, lacking))
                spare = slice_table(table, lacking, table.num_rows) if table.num_rows > lacking else None
                lacking -= slices[-1].num_rows
            yield concat_tables(slices)

    def preview(self, source: Source, names: Sequence[str], rows: range) -> pa.Table | None:
        """Returns a few rows without decoding their whole row group, or None if they go on in another shard."""
        shard = bisect_right(self._shard_starts, rows.start) - 1
        tables, lacking = [], len(rows)
        for batch in source.scan_briefly(shard, names, Cursor(rows.start - self._shard_starts[shard])):
            tables.append(slice_table(batch.table, 0, lacking))
            if not (lacking := lacking - tables[-1].num_rows):
                return concat_tables(tables)
        return None

    def _scan(self, source: Source, names: Sequence[str], rows: range) -> Iterator[pa.Table]:
        for shard in range(bisect_right(self._shard_starts, rows.start) - 1, source.num_shards):
            before = self._shard_starts[shard]
            for batch in source.scan_until(shard, names, Cursor(max(0, rows.start - before)), rows.stop - before):
                yield batch.table
