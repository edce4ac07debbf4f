"""The nodes that only a query has: the ways in which rows reach an engine, and their numbers."""

from bisect import bisect_right
from collections.abc import Callable, Generator, Sequence

import pyarrow as pa

from lazyset.config import memory_budget
from lazyset.engines.support import reads_alike
from lazyset.features import Features, Value
from lazyset.features.arrays import concat_tables
from lazyset.features.schema import empty_table
from lazyset.features.types import storage_type
from lazyset.plan.node import Node, Unary, immutable, walk
from lazyset.plan.nodes import Scan
from lazyset.plan.source import ParquetRows

ROW_ID = "lazyset row id"

_MEMORY_PER_INPUT_BYTE = 3


@immutable
class Input(Node):
    """A leaf of a query."""

    given: Features
    length: int | None
    row_bytes: int
    """The bytes to allow for a row of the dataset that these columns are from."""

    def describe(self) -> str:
        return "Input"

    def _num_rows(self) -> int | None:
        return self.length

    def _features(self) -> Features:
        return self.given


@immutable
class ParquetInput(Input):
    """Local files of one schema, which the engine reads by itself."""

    files: tuple[ParquetRows, ...]
    names: tuple[str, ...]
    """The name that each column has in the files."""
    start: int
    """How many rows of the first file are left out."""

    @property
    def is_whole(self) -> bool:
        return self.length == sum(file.file_rows for file in self.files)


@immutable
class TableInput(Input):
    table: pa.Table

    @classmethod
    def of(cls, table: pa.Table, features: Features) -> "TableInput":
        return cls(features, table.num_rows, 1, table)

    def whole_table(self) -> pa.Table:
        return self.table


@immutable
class BatchInput(Input):
    """Rows that lazyset hands to the engine as it asks for them, afresh for each scan."""

    read: Callable[[Sequence[str]], Generator[pa.Table, None, None]]
    """Yields the rows in order, with these columns."""

    def whole_table(self) -> pa.Table:
        return concat_tables([empty_table(self.features), *self.read(self.columns)])


@immutable
class Numbered(Unary):
    """Adds each row's number, by which the columns that stayed behind are gathered afterwards."""

    name: str = ROW_ID

    keeps_length = True

    def describe(self) -> str:
        return "Number the rows"

    def _features(self) -> Features:
        return Features(self.child.features | {self.name: Value("int64")})


def parquet_input(scan: Scan) -> ParquetInput | None:
    """Returns a scan as files, if an engine would read from them what pyarrow does."""
    source, names, files = scan.source, tuple(scan.names.values()), list[ParquetRows]()
    if not (names and source.num_shards and source.parquet_rows(0, names) and scan.num_rows):
        return None
    rows, ends = scan.rows or range(scan.num_rows), source.shard_ends
    first, last = bisect_right(ends, rows.start), bisect_right(ends, rows.stop - 1)
    for shard in range(first, last + 1):
        file = source.parquet_rows(shard, names)
        if file is None or (files and not _follows(file, files[-1])):
            return None
        files.append(file)
    schema = files[0].schema
    # Such a column can stop an engine from opening the file at all.
    if "" in schema.names or any(word in str(schema.types) for word in ("decimal256", "tz=", "extension")):
        return None
    if not all(reads_alike(schema.field(name).type) for name in names):
        return None
    start = files[0].rows.start + rows.start - (ends[first - 1] if first else 0)
    return ParquetInput(scan.features, len(rows), source.row_bytes, tuple(files), names, start)


def key_bytes(features: Features, row_bytes: int) -> int:
    """Returns the bytes to allow for these columns and a row id, if the whole row has `row_bytes`."""
    is_fixed_width = all(pa.types.is_primitive(storage_type(feature)) for feature in features.values())
    return 8 + (8 * len(features) if is_fixed_width else row_bytes)


def input_bytes(query: Node) -> int:
    """Returns about how much a query is given, as far as its inputs know their lengths."""
    inputs = (node for node in walk(query) if isinstance(node, Input))
    return sum((each.length or 0) * key_bytes(each.features, each.row_bytes) for each in inputs)


def shares_of_memory(nbytes: int) -> int:
    """Returns into how many parts so much input must be cut, for an engine to hold each within the memory budget."""
    return 1 + nbytes * _MEMORY_PER_INPUT_BYTE // max(memory_budget(), 1)


def _follows(file: ParquetRows, before: ParquetRows) -> bool:
    return file.rows.start == 0 and before.rows.stop == before.file_rows and file.schema.equals(before.schema)
