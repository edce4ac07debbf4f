"""Random access to a source's files, through a cache of decoded units.

A pass in order over a large source keeps only the units around it. Rows that are read out of order are
kept, so no way of reading decodes a unit again and again: in memory if this process is alone and they are few, and
otherwise as mapped files in the store, which all processes share.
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
from lazyset.store.rows.column import BlockColumn
from lazyset.store.rows.column_batches import Blocks, unsort
from lazyset.store.rows.shared_columns import Decoded, SharedColumns
from lazyset.store.rows.stored import StoredRows
from lazyset.store.rows.units import Units

Job = tuple[int, tuple[str, ...]]
"""A unit, and the columns of it to decode."""

_SMALL_SOURCE_SHARE = 8
_MOST_OPEN_JOBS = 32
_MOST_GLANCES, _MOST_GLANCED_ROWS = 3, 32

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
        self._units = Units(source)
        self._shared = SharedColumns(source, self._units.nbytes)
        self.columns = {name: BlockColumn(storage_type(feature)) for name, feature in source.features.items()}
        self._decoded_before: set[tuple[int, str]] = set()
        self._glanced: set[int] = set()
        self._most_glances = _MOST_GLANCES if source.medium == "disk" and not source.mapped else 0
        self._recent: deque[int] = deque(maxlen=4)
        """The units where the latest reads ended."""
        self._jobs: dict[Job, Future[Decoded]] = {}
        self._open_scans: dict[tuple[int, Job], Iterator[pa.Table]] = {}
        self._lock, self.stopwatch = Lock(), Stopwatch()

    def read(self, names: Sequence[str], rows: Positions, *, keep: bool = True) -> list[pa.ChunkedArray]:
        """The columns at these rows. Without `keep`, rows read in order are not held for a later pass."""
        held = [self.columns[name].blocks for name in names]
        if not len(rows) or all(blocks.num_rows == self._num_rows for blocks in held):
            return [self.columns[name].read(rows, blocks, again=keep) for name, blocks in zip(names, held, strict=True)]
        del held  # It would keep in memory the blocks that are spilled meanwhile.
        with self._lock, self.stopwatch.running():
            if (few := self._glance(names, rows)) is not None:
                return few.columns
            if is_ascending(rows):
                return list(map(pa.chunked_array, self._read_in_order(names, rows, keep=keep, scattered=False)))
            order = np.argsort(as_array(rows))
            columns = self._read_in_order(names, as_array(rows)[order], keep=True, scattered=True)
            return [unsort(parts, order) for parts in columns]

    def _glance(self, names: Sequence[str], rows: Positions) -> pa.Table | None:
        """A first look at a dataset, such as `ds[0]`, decodes no further than it must, and keeps nothing."""
        source = self._source()
        spent = len(self._glanced) >= self._most_glances
        if spent or len(rows) > _MOST_GLANCED_ROWS or not is_run(rows) or source is None:
            return None
        unit = self._units.divide(rows)[0][0]
        if unit in self._glanced or (unit, names[0]) in self._decoded_before:
            return None
        self._glanced.add(unit)
        return self._units.glance(source, names, range(int(rows[0]), int(rows[-1]) + 1))

    def _read_in_order(
        self, names: Sequence[str], rows: Positions, *, keep: bool, scattered: bool
    ) -> list[list[pa.Array]]:
        divided = self._units.divide(rows)
        first, last = divided[0][0], divided[-1][0]
        continues = first - 1 in self._recent
        if last not in self._recent:
            self._recent.append(last)
        wanted = [unit for unit, _ in divided]
        if continues and not scattered:
            wanted += range(last + 1, min(last + 1 + thread_count(), len(self._units)))
        jumps = scattered or not (continues or (first == 0 and len(rows) > 1))
        small = keep and self._units.nbytes <= memory_budget() // _SMALL_SOURCE_SHARE
        if jumps and small and len(divided) == 1 and len(self._recent) == self._recent.maxlen and not self._mapped:
            # Random access will want every unit, so the other cores decode some meanwhile.
            wanted += list(islice(self._untouched(tuple(names), first), thread_count() - 1))
        results: list[list[pa.Array]] = [[] for _ in names]
        for place, (unit, part) in enumerate(divided):
            returns = jumps and keep and (unit, names[0]) in self._decoded_before
            durable = returns or (scattered and len(divided) > 1)
            upcoming = wanted[place + 1 : place + 1 + thread_count()]
            held = self._hold(names, unit, upcoming, durable, trim=not small)
            for parts, blocks in zip(results, held, strict=True):
                chunks = blocks.read(part).chunks
                # A lone row comes as a slice, which would keep its whole unit in memory.
                parts += [pa.concat_arrays(chunks)] if len(part) == 1 and len(divided) > 1 else chunks
        return results

    def _untouched(self, names: tuple[str, ...], besides: int) -> Iterator[int]:
        for unit in range(len(self._units)):
            begun = (unit, names[0]) in self._decoded_before or (unit, names) in self._jobs
            if not begun and unit != besides and unit not in self._units.continuations:
                yield unit

    def _hold(self, names: Sequence[str], unit: int, upcoming: list[int], durable: bool, *, trim: bool) -> list[Blocks]:
        """The blocks of each column, with this unit among them."""
        start = self._units.starts[unit]
        held = {name: self.columns[name].blocks for name in names}
        if absent := tuple(name for name in held if not held[name].find(start)):
            if upcoming and not self._mapped:
                self._start([unit, *upcoming], absent, share=durable)
            job = self._jobs.pop((unit, absent), None)
            decoded = job.result() if job else self._decode(unit, absent, share=durable)
            for name, (array, mapped) in zip(absent, decoded, strict=True):
                column = self.columns[name]
                column.is_shared |= mapped and not self._mapped
                if trim:
                    column.keep_only_near(start - 1, start + len(array) + 1)
                block = column.add(start, array, durable=durable, mapped=mapped)
                held[name] = Blocks(array.type, [block])
                self._decoded_before.add((unit, name))
        return [held[name] for name in names]

    def _start(self, units: list[int], names: tuple[str, ...], *, share: bool) -> None:
        for unit in units:
            if (unit, names) not in self._jobs and not self.columns[names[0]].blocks.find(self._units.starts[unit]):
                before = self._jobs.get((unit - 1, names)) if unit in self._units.continuations else None
                self._jobs[unit, names] = submit(self._decode, unit, names, share, before)
        while len(self._jobs) > _MOST_OPEN_JOBS:
            del self._jobs[next(iter(self._jobs))]

    def _decode(self, unit: int, names: tuple[str, ...], share: bool, after: Future[Decoded] | None = None) -> Decoded:
        if after:
            wait([after])
        if share and self._shared.is_wanted:
            rows = range(*self._units.starts[unit : unit + 2])
            return self._shared.load_or_decode(names, rows, partial(self._scan_unit, unit, names))
        return [(array, self._mapped) for array in self._scan_unit(unit, names)]

    def _scan_unit(self, unit: int, names: tuple[str, ...]) -> list[pa.Array]:
        source = self._source()
        assert source is not None, "only a unit read ahead outlives its source"
        # By process, since a scan that came through a fork may share its file's position.
        scan = self._open_scans.pop((os.getpid(), (unit, names)), None) or self._units.decode(source, names, unit)
        table = next(scan)
        if unit + 1 in self._units.continuations:
            if len(self._open_scans) >= _MOST_OPEN_JOBS:
                self._open_scans.clear()
            self._open_scans[os.getpid(), (unit + 1, names)] = scan
        return [single_array(column) for column in table.columns]
