"""Random access to a source's files, through a cache of decoded row groups.

A pass in order over a large source keeps only the row groups around it. Rows that are read out of order are
kept, so no way of reading decodes a row group again and again: in memory if this process is alone and they are few,
and otherwise as mapped files in the store, which all processes share.
"""

import os
import weakref
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, wait
from functools import partial
from itertools import islice

import numpy as np
import pyarrow as pa

from lazyset.config import memory_budget
from lazyset.features.arrays import single_array
from lazyset.features.types import storage_type
from lazyset.plan.positions import Positions, as_array, is_ascending, is_run
from lazyset.plan.source import Source
from lazyset.runtime.stopwatch import Stopwatch
from lazyset.runtime.threads import Lock, submit, thread_count
from lazyset.store.rows.column import BatchedColumn
from lazyset.store.rows.column_batches import ColumnBatches, unsort
from lazyset.store.rows.row_groups import RowGroups
from lazyset.store.rows.shared_columns import Decoded, SharedColumns
from lazyset.store.rows.stored import StoredRows

Job = tuple[int, tuple[str, ...]]
"""A row group, and the columns of it to decode."""

_SMALL_SOURCE_SHARE = 8
_MOST_OPEN_JOBS = 32
_MOST_PREVIEWS, _MOST_PREVIEWED_ROWS = 3, 32

_decoded: "weakref.WeakKeyDictionary[Source, DecodedRows]" = weakref.WeakKeyDictionary()


def rows_of(source: Source) -> "StoredRows | DecodedRows":
    if isinstance(source, StoredRows):
        return source
    if (decoded := _decoded.get(source)) is None:
        decoded = _decoded.setdefault(source, DecodedRows(source))
    return decoded


class DecodedRows:
    def __init__(self, source: Source) -> None:
        self._source = weakref.ref(source)  # This cache goes when its source does.
        self._mapped, self._num_rows = source.mapped, source.num_rows
        self._reads_ahead = not (source.mapped or source.reads_a_plan)
        self._row_groups = RowGroups(source)
        self._shared = SharedColumns(source, self._row_groups.nbytes)
        self.columns = {name: BatchedColumn(storage_type(feature)) for name, feature in source.features.items()}
        self._decoded_before: set[tuple[int, str]] = set()
        self._previewed: set[int] = set()
        self._most_previews = _MOST_PREVIEWS if source.medium == "disk" and not source.mapped else 0
        self._recent: deque[int] = deque(maxlen=4)
        """The row groups where the latest reads ended."""
        self._jobs: dict[Job, Future[Decoded]] = {}
        self._open_scans: dict[tuple[int, Job], Iterator[pa.Table]] = {}
        self._lock, self.stopwatch = Lock(), Stopwatch()

    def read(self, names: Sequence[str], rows: Positions, *, keep: bool = True) -> list[pa.ChunkedArray]:
        """Returns the columns at these rows. Without `keep`, rows read in order are not held for a later pass."""
        held = [self.columns[name].batches for name in names]
        if not len(rows) or all(batches.num_rows == self._num_rows for batches in held):
            return [
                self.columns[name].read(rows, batches, again=keep) for name, batches in zip(names, held, strict=True)
            ]
        del held  # It would keep in memory the batches that are spilled meanwhile.
        with self._lock, self.stopwatch.running():
            if (few := self._preview(names, rows)) is not None:
                return few.columns
            if is_ascending(rows):
                return list(map(pa.chunked_array, self._read_in_order(names, rows, keep=keep, scattered=False)))
            order = np.argsort(as_array(rows))
            columns = self._read_in_order(names, as_array(rows)[order], keep=True, scattered=True)
            return [unsort(arrays, order) for arrays in columns]

    def _preview(self, names: Sequence[str], rows: Positions) -> pa.Table | None:
        """Returns the rows of an early, small read such as `ds[0]`, or else None. It decodes little and keeps none."""
        source = self._source()
        spent = len(self._previewed) >= self._most_previews
        if spent or len(rows) > _MOST_PREVIEWED_ROWS or not is_run(rows) or source is None:
            return None
        group = self._row_groups.divide(rows)[0][0]
        if group in self._previewed or (group, names[0]) in self._decoded_before:
            return None
        self._previewed.add(group)
        return self._row_groups.preview(source, names, range(int(rows[0]), int(rows[-1]) + 1))

    def _read_in_order(
        self, names: Sequence[str], rows: Positions, *, keep: bool, scattered: bool
    ) -> list[list[pa.Array]]:
        divided = self._row_groups.divide(rows)
        first, last = divided[0][0], divided[-1][0]
        continues = first - 1 in self._recent
        if last not in self._recent:
            self._recent.append(last)
        wanted = [group for group, _ in divided]
        if continues and not scattered:
            wanted += range(last + 1, min(last + 1 + thread_count(), len(self._row_groups)))
        jumps = scattered or not (continues or (first == 0 and len(rows) > 1))
        small = keep and self._row_groups.nbytes <= memory_budget() // _SMALL_SOURCE_SHARE
        if jumps and small and len(divided) == 1 and len(self._recent) == self._recent.maxlen and not self._mapped:
            # Random access will want every row group, so the other cores decode some meanwhile.
            wanted += list(islice(self._untouched(tuple(names), first), thread_count() - 1))
        results: list[list[pa.Array]] = [[] for _ in names]
        for index, (group, group_rows) in enumerate(divided):
            returns = jumps and keep and (group, names[0]) in self._decoded_before
            durable = returns or (scattered and len(divided) > 1)
            upcoming = wanted[index + 1 : index + 1 + thread_count()]
            held = self._hold(names, group, upcoming, durable, trim=not small)
            for arrays, batches in zip(results, held, strict=True):
                chunks = batches.read(group_rows).chunks
                # A lone row comes as a slice, which would keep its whole row group in memory.
                arrays += [pa.concat_arrays(chunks)] if len(group_rows) == 1 and len(divided) > 1 else chunks
        return results

    def _untouched(self, names: tuple[str, ...], besides: int) -> Iterator[int]:
        for group in range(len(self._row_groups)):
            begun = (group, names[0]) in self._decoded_before or (group, names) in self._jobs
            if not begun and group != besides and group not in self._row_groups.continuations:
                yield group

    def _hold(
        self, names: Sequence[str], group: int, upcoming: list[int], durable: bool, *, trim: bool
    ) -> list[ColumnBatches]:
        """Returns the batches of each column, with this row group among them."""
        start = self._row_groups.starts[group]
        held = {name: self.columns[name].batches for name in names}
        if absent := tuple(name for name in held if not held[name].find(start)):
            if upcoming and self._reads_ahead:
                self._start([group, *upcoming], absent, share=durable)
            job = self._jobs.pop((group, absent), None)
            decoded = job.result() if job else self._decode(group, absent, share=durable)
            for name, (array, mapped) in zip(absent, decoded, strict=True):
                column = self.columns[name]
                column.is_shared |= mapped and not self._mapped
                if trim:
                    column.keep_only_near(start - 1, start + len(array) + 1)
                batch = column.add(start, array, durable=durable, mapped=mapped)
                held[name] = ColumnBatches(array.type, [batch])
                self._decoded_before.add((group, name))
        return [held[name] for name in names]

    def _start(self, groups: list[int], names: tuple[str, ...], *, share: bool) -> None:
        for group in groups:
            if (group, names) not in self._jobs and not self.columns[names[0]].batches.find(
                self._row_groups.starts[group]
            ):
                before = self._jobs.get((group - 1, names)) if group in self._row_groups.continuations else None
                self._jobs[group, names] = submit(self._decode, group, names, share, before)
        while len(self._jobs) > _MOST_OPEN_JOBS:
            del self._jobs[next(iter(self._jobs))]

    def _decode(self, group: int, names: tuple[str, ...], share: bool, after: Future[Decoded] | None = None) -> Decoded:
        if after:
            wait([after])
        if share and self._shared.is_wanted:
            rows = range(*self._row_groups.starts[group : group + 2])
            return self._shared.load_or_decode(names, rows, partial(self._scan_row_group, group, names))
        return [(array, self._mapped) for array in self._scan_row_group(group, names)]

    def _scan_row_group(self, group: int, names: tuple[str, ...]) -> list[pa.Array]:
        source = self._source()
        assert source is not None, "only a row group read ahead outlives its source"
        # By process, since a scan that came through a fork may share its file's position.
        scan = self._open_scans.pop((os.getpid(), (group, names)), None) or self._row_groups.decode(
            source, names, group
        )
        table = next(scan)
        if group + 1 in self._row_groups.continuations:
            if len(self._open_scans) >= _MOST_OPEN_JOBS:
                self._open_scans.clear()
            self._open_scans[os.getpid(), (group + 1, names)] = scan
        return [single_array(column) for column in table.columns]
