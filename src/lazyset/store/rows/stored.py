"""Rows that exist nowhere else: given by the user, or computed."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import pyarrow as pa

from lazyset.config import BATCH_BYTES
from lazyset.features import Feature, Features
from lazyset.features.arrays import columns_of, compacted, make_table
from lazyset.features.cast import cast_array
from lazyset.features.schema import pick
from lazyset.features.types import storage_type
from lazyset.plan.identity import ColumnHasher, identity_of
from lazyset.plan.positions import Positions
from lazyset.plan.row_size import RowSize
from lazyset.plan.source import START, Cursor, Source, SourceBatch
from lazyset.store.rows.column import BatchedColumn

_MOST_BATCH_ROWS = 1 << 16


class StoredRows(Source):
    """Rows as a source. Whoever computes them adds them, and uses it as a source only once they are all there."""

    num_shards = 1

    def __init__(self, features: Mapping[str, Feature], label: str) -> None:
        self.features = Features()
        self.columns: dict[str, BatchedColumn] = {}
        self.length = 0
        self.file_identities: Sequence[str] = ()
        """The identities of the files that the rows name, as the rows of a folder of images do."""
        self._label = label
        self._sizes: defaultdict[str, RowSize] = defaultdict(RowSize)
        for name, feature in features.items():
            self.set_feature(name, feature)

    @classmethod
    def of(
        cls, tables: Iterable[pa.Table], features: Features, label: str = "rows in memory", from_files: bool = False
    ) -> "StoredRows":
        stored = cls(features, label)
        stored.from_files = from_files
        for table in tables:
            stored.append(table)
        return stored

    def __reduce__(self) -> tuple[Any, ...]:
        # Copied, since a pickled slice would carry all that it was cut from.
        tables = [compacted(batch.table) for batch in self.scan(0, list(self.features))]
        return type(self).of, (tables, self.features, self._label, self.from_files), {"named_files": self.named_files}

    def set_feature(self, name: str, feature: Feature) -> None:
        """Adds a column, or casts the rows that one has. A failed cast changes nothing."""
        if name in self.columns:
            column = self.columns[name].converted(storage_type(feature), lambda array: cast_array(array, feature))
        else:
            column = BatchedColumn(storage_type(feature))
        self.columns[name], self.features[name] = column, feature

    def put(self, name: str, start: int, values: pa.Array | pa.ChunkedArray, *, mapped: bool = False) -> None:
        for array in values.chunks if isinstance(values, pa.ChunkedArray) else [values]:
            if len(array):
                weight = self.columns[name].add(start, array, mapped=mapped).weight or array.nbytes
                self._sizes[name].add(len(array), weight)
                start += len(array)

    def append(self, table: pa.Table) -> None:
        for name, column in columns_of(table).items():
            self.put(name, self.length, column)
        self.length += table.num_rows

    def read(self, names: Sequence[str], rows: Positions) -> list[pa.ChunkedArray]:
        return [self.columns[name].read(rows) for name in names]

    def scan(self, shard: int, columns: Sequence[str], start: Cursor = START) -> Iterator[SourceBatch]:
        features, size = pick(self.features, columns), max(1, min(_MOST_BATCH_ROWS, BATCH_BYTES // self.row_bytes))
        for first in range(start.row, self.length, size):
            rows = range(first, min(first + size, self.length))
            table = make_table(dict(zip(columns, self.read(columns, rows), strict=True)), len(rows))
            yield SourceBatch(table, features, Cursor(first))

    def describe(self) -> str:
        return self._label

    @property
    def num_rows(self) -> int:
        return self.length

    @property
    def row_bytes(self) -> int:
        return max(1, sum(size.nbytes for size in list(self._sizes.values())))

    def bytes_of(self, names: Sequence[str]) -> int:
        """Returns the part of `row_bytes` that these columns take."""
        return sum(size.nbytes for name, size in list(self._sizes.items()) if name in names)

    @cached_property
    def identity(self) -> str:
        return identity_of(self.identity_of_first(self.length), list(self.file_identities))

    def identity_of_first(self, count: int) -> str:
        """Returns the identity of the first `count` rows."""
        columns = self.read(list(self.features), range(count))
        return identity_of(self.features, count, [ColumnHasher().update(column).digest() for column in columns])
