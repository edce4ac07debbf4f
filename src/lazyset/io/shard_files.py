"""Writing rows as the files of a draft, under hidden names. Workers do this too."""

import posixpath
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import pyarrow as pa

from lazyset.features import Features
from lazyset.features.cast import conform
from lazyset.features.schema import pick
from lazyset.features.types import identical
from lazyset.io.discovery.partitions import PartitionNote
from lazyset.io.embedding import embedded
from lazyset.io.formats.parquet.writer import split_by_size
from lazyset.io.partitioning import Partition, partitioned
from lazyset.store.file_systems import in_this_process


class Shard(NamedTuple):
    written: str
    """Its name in the draft."""
    nbytes: int
    num_rows: int
    partition: Partition


@dataclass(frozen=True)
class ShardFiles:
    """Writes rows as one file, or as many as `most_bytes` and `partition_by` take."""

    folder: str
    fs: Any
    encode: Callable[[Any, Iterable[pa.Table], Features, Mapping[bytes, bytes]], int]
    features: Features
    """Those of the files. In an append they are the earlier shards', whose order may differ from the rows'."""
    most_bytes: int | None
    partition_by: tuple[str, ...] = ()
    embeds_media: bool = True

    def write(self, tables: Iterable[pa.Table], own: Features) -> list[Shard]:
        """Returns the files of these rows, in order. The rows' `own` features say which paths are trusted."""
        features, keys = self.features, self.partition_by
        tables = embedded(tables, own) if self.embeds_media else tables
        if not identical(own, features):
            tables = (conform(table, features) for table in tables)
        stored = pick(features, [name for name in features if name not in keys])
        return [
            self._file(shard, stored, partition)
            for partition, rows in (partitioned(tables, features, keys) if keys else [((), iter(tables))])
            for shard in (split_by_size(rows, stored, self.most_bytes) if self.most_bytes else [rows])
        ]

    def _file(self, tables: Iterable[pa.Table], stored: Features, partition: Partition) -> Shard:
        num_rows, keys = 0, self.partition_by

        def counted() -> Iterator[pa.Table]:
            nonlocal num_rows
            for table in tables:
                num_rows += table.num_rows
                yield table

        notes = PartitionNote(list(self.features), pick(self.features, keys), partition).encoded() if keys else {}
        path = posixpath.join(self.folder, name := f".{uuid.uuid4().hex}.partial")
        with in_this_process(self.fs).open(path, "wb") if self.fs else pa.OSFile(path, "wb") as sink:
            nbytes = self.encode(sink, counted(), stored, notes)
        return Shard(name, nbytes, num_rows, partition)
