"""Sending rows to numbered buckets, through files. A bucket has its rows in the order of the tasks that sent them.

Each task writes one file: the offsets of its pieces, and then the pieces, each an Arrow stream.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from lazyset.features.arrays import Integers, concat_tables, from_numbers, offsets_of, take_rows
from lazyset.io.fs.remote import REQUESTS_AT_ONCE
from lazyset.physical.cluster.job import Job
from lazyset.runtime.threads import map_in_threads
from lazyset.store.folder import Folder

MOST_BUCKETS_IN_ONE_ROUND = 256
"""Beyond it rows travel twice, by the high digit of their bucket and then by the low, so that no piece is tiny."""

_BUCKET = "lazyset bucket"
_OFFSET = np.dtype("<i8")

Send = Callable[[int], tuple[pa.Table, Integers]]
"""Gives a task's rows, and the bucket of each."""


@dataclass(frozen=True)
class Exchange:
    folder: Folder
    stage: str
    files: int
    base: int | None = None
    """After two rounds, the number of values that a digit has."""

    def receive(self, bucket: int) -> pa.Table:
        if self.base is None:
            return self.pieces(range(self.files), bucket)
        high, low = divmod(bucket, self.base)
        return self.pieces(range(high, self.files, self.base), low)

    def pieces(self, files: range, number: int) -> pa.Table:
        """Returns the piece with this number from each of the files."""
        names, threads = [f"{self.stage}-{file}" for file in files], REQUESTS_AT_ONCE if self.folder.fs else 1
        found = [piece for piece in map_in_threads(lambda name: self._piece(name, number + 1), names, threads) if piece]
        return concat_tables(found or [self._piece(names[0], 0)])

    def _piece(self, name: str, place: int) -> pa.Table | None:
        start, stop = np.frombuffer(
            self.folder.read_range(name, place * _OFFSET.itemsize, 2 * _OFFSET.itemsize), _OFFSET
        )
        return table_from(self.folder.read_range(name, int(start), int(stop - start))) if stop > start else None


def exchange(job: Job, stage: str, senders: int, buckets: int, send: Send) -> Exchange:
    """Returns the buckets, once each of so many tasks has sent its rows to them."""
    folder = job.folder
    if buckets <= MOST_BUCKETS_IN_ONE_ROUND:
        job.run(stage, senders, lambda number: _write(folder, f"{stage}-{number}", *send(number), buckets))
        return Exchange(folder, stage, senders)
    base, first = math.isqrt(buckets - 1) + 1, Exchange(folder, f"{stage} high", senders)

    def by_high_digit(number: int) -> None:
        table, targets = send(number)
        _write(
            folder,
            f"{first.stage}-{number}",
            table.append_column(_BUCKET, from_numbers(targets)),
            targets // base,
            base,
        )

    def by_low_digit(number: int) -> None:
        index, high = divmod(number, base)
        table = first.pieces(range(senders)[index * base : (index + 1) * base], high)
        _write(folder, f"{stage}-{number}", table.drop_columns(_BUCKET), table[_BUCKET].to_numpy() % base, base)

    job.run(first.stage, senders, by_high_digit)
    job.run(stage, files := -(-senders // base) * base, by_low_digit)
    return Exchange(folder, stage, files, base)


def bytes_of(table: pa.Table) -> pa.Buffer:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema, options=pa.ipc.IpcWriteOptions(allow_64bit=True)) as writer:
        writer.write_table(table)
    return sink.getvalue()


def table_from(content: pa.Buffer) -> pa.Table:
    return pa.ipc.open_stream(content).read_all()


def _write(folder: Folder, name: str, table: pa.Table, targets: Integers, count: int) -> None:
    # Small integers are sorted in linear time.
    table = take_rows(table, np.argsort(targets.astype(np.min_scalar_type(count)), kind="stable")).combine_chunks()
    sizes = np.bincount(targets, minlength=count)
    pieces = [
        bytes_of(table.slice(at, size)) if size else b"" for at, size in zip(offsets_of(sizes), sizes, strict=False)
    ]
    pieces.insert(0, bytes_of(pa.Table.from_batches([], table.schema)))  # An empty bucket has columns too.
    offsets = offsets_of(list(map(len, pieces))) + (len(pieces) + 1) * _OFFSET.itemsize
    folder.write(name, b"".join([offsets.astype(_OFFSET).tobytes(), *pieces]))
