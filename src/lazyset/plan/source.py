"""The contract between a plan and wherever its rows come from."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import accumulate
from typing import Literal, NamedTuple, TypeAlias

import pyarrow as pa

from lazyset.features import Features

Medium: TypeAlias = Literal["memory", "python", "disk", "network"]


class Cursor(NamedTuple):
    """A position in a shard: the number of rows before it, and what lets the format seek there."""

    row: int = 0
    bookmark: tuple[int, ...] = ()


START = Cursor()


class SourceBatch(NamedTuple):
    """Consecutive rows of a shard, in the storage types of `features`."""

    table: pa.Table
    features: Features
    cursor: Cursor
    """Where the first row is. Its bookmark also serves any later row of the batch."""
    cost: int = 0
    """The bytes of input behind it, where a survey should count those and not the table's."""


class RowGroup(NamedTuple):
    """Rows that can be read without the ones before them, such as a Parquet row group."""

    num_rows: int
    nbytes: int
    """An estimate of their decoded size."""


class ParquetRows(NamedTuple):
    """Consecutive rows of a local file that an engine may read by itself."""

    path: str
    schema: pa.Schema
    file_rows: int
    rows: range


class Source(ABC):
    """Rows in numbered shards. The same scan gives the same rows every time."""

    features: Features
    num_shards: int

    from_files = False
    """Whether the rows came from files, as opposed to the program's memory."""
    named_files: object = None
    """What another process needs to read the remote files that the rows name. Unpickling it is enough."""
    keeps_shards_whole = False
    """Whether a stream's `shard` gives only whole shards, as in `datasets`."""
    reads_a_plan = False
    """Whether a scan reads other sources. It may wait for the decoding threads then, and must not run on one."""
    calls_python = False
    """Whether reading the rows runs a function of the user's."""

    @abstractmethod
    def scan(self, shard: int, columns: Sequence[str], start: Cursor = START) -> Iterator[SourceBatch]:
        """Yields a shard's rows from exactly `start` to its end, in batches bounded by bytes and never empty."""

    def scan_until(self, shard: int, columns: Sequence[str], start: Cursor, stop: int) -> Iterator[SourceBatch]:
        """Yields what `scan` does, for a reader who ends before the row `stop`. It may end anywhere after that."""
        return self.scan(shard, columns, start)

    def scan_briefly(self, shard: int, columns: Sequence[str], start: Cursor) -> Iterator[SourceBatch]:
        """Yields what `scan` does, for a reader who wants only a few rows."""
        return self.scan(shard, columns, start)

    @abstractmethod
    def describe(self) -> str:
        """Returns a few words for `explain()` and for errors."""

    @property
    @abstractmethod
    def identity(self) -> str:
        """Returns a name that only these rows have."""

    @property
    def signature(self) -> str:
        """Returns a looser name, for a stream's state. A copy of the data has it too, so that a state can travel."""
        return self.identity

    @property
    def file_ends(self) -> list[int]:
        """Returns the number of rows up to the end of each file that they came from."""
        return []

    @property
    def row_groups(self) -> list[list[RowGroup]] | None:
        """Returns the row groups of each shard, or None for a source that can only be streamed."""
        return None

    def shard_row_groups(self, shard: int) -> list[RowGroup] | None:
        """Returns the row groups of one shard, without opening the others."""
        return None if self.row_groups is None else self.row_groups[shard]

    def shard_rows(self, shard: int) -> int | None:
        row_groups = self.shard_row_groups(shard)
        return None if row_groups is None else sum(group.num_rows for group in row_groups)

    def rows_before(self, shard: int) -> int:
        """Returns the number of rows in the earlier shards, without opening the later ones."""
        starts = self._shard_starts
        while (counted := len(starts) - 1) < shard:
            starts[counted + 1] = starts[counted] + (self.shard_rows(counted) or 0)
        return starts[shard]

    @cached_property
    def _shard_starts(self) -> dict[int, int]:
        return {0: 0}

    def shard_bytes(self, shard: int) -> int | None:
        """Returns the size of a shard that has no row groups, but that `scan_bytes` can enter anywhere."""
        return None

    def scan_bytes(self, shard: int, span: range, columns: Sequence[str], start: Cursor) -> Iterator[SourceBatch]:
        """Yields the rows that begin within these bytes, as `scan` would. It numbers them from zero."""
        raise NotImplementedError

    @property
    def seeks_rows(self) -> bool:
        """Tells whether a scan may start within a row group, and not pay for the rows before."""
        return False

    @property
    def medium(self) -> Medium:
        """Returns what a scan waits for."""
        return "memory"

    @property
    def holds_text(self) -> bool:
        """Tells whether the source is text files, whose rows are seldom large."""
        return False

    @property
    def num_rows(self) -> int | None:
        return None

    @property
    def row_bytes(self) -> int:
        """Returns the bytes to allow for a row, as `RowSize` finds them."""
        return 1

    @property
    def mapped(self) -> bool:
        """Tells whether reading a row group again costs nothing, because it is memory-mapped."""
        return False

    def parquet_rows(self, shard: int, columns: Sequence[str]) -> ParquetRows | None:
        """Returns where a shard's rows lie, if a file holds `columns` exactly as the features describe them."""
        return None

    def column_widths(self, shard: int) -> Mapping[str, float]:
        """Returns about how many bytes a value of each column has, if the format stores the columns apart."""
        return {}

    @cached_property
    def shard_ends(self) -> list[int]:
        """Returns the number of rows up to the end of each shard, for a source that can count them."""
        return list(accumulate(self.shard_rows(shard) or 0 for shard in range(self.num_shards)))

    def verify(self) -> None:  # noqa: B027
        """Raises `SourceChangedError` if the data is no longer what was opened."""

    def verify_rows(self, rows: range) -> None:
        """Does what `verify` does, for a reader of only these rows."""
        self.verify()
