"""A stream's rows out. An export reads a pass of its own, from the start of the epoch."""

from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from lazyset.api.arguments import at_least
from lazyset.api.destinations import Destination, export_parquet
from lazyset.api.stream.base import Streamed
from lazyset.execution.streams.chunk import Chunk
from lazyset.execution.streams.collect import uniform_tables
from lazyset.execution.streams.groups import grouped
from lazyset.features import Features
from lazyset.features.arrays import concat_tables
from lazyset.features.cast import conform
from lazyset.features.media.trust import without_decoding
from lazyset.formatting import Format


class Exporting(Streamed):
    def to_dict(self, batch_size: int | None = None, batched: bool = False) -> Any:
        """A list of Python values for each column, or with `batched` an iterator of such dicts."""
        return self._export(Format(), batch_size, batched)

    def to_list(self) -> list[dict[str, Any]]:
        features, tables = self._all_tables()
        return [row for table in tables for row in Format().rows(table, without_decoding(features))]

    def to_pandas(self, batch_size: int | None = None, batched: bool = False) -> Any:
        """A DataFrame, or with `batched` an iterator of them."""
        return self._export(Format.named("pandas", {}, None, False), batch_size, batched)

    def to_parquet(
        self,
        path_or_buf: Destination,
        batch_size: int | None = None,
        storage_options: dict[str, Any] | None = None,
        *,
        max_shard_size: int | str | None = None,
        **parquet_writer_kwargs: Any,
    ) -> int:
        """As `Dataset.to_parquet`."""
        features, tables = self._all_tables()
        return export_parquet(
            path_or_buf,
            tables,
            None,
            features,
            total=None,
            prefix=str(self._split or "train"),
            group_rows=batch_size,
            max_shard_size=max_shard_size,
            storage_options=storage_options,
            options=parquet_writer_kwargs,
        )

    def _all_tables(self) -> tuple[Features, Iterator[pa.Table]]:
        return uniform_tables(self._plan, self._own_pass())

    def _batches(self, size: int) -> Iterator[tuple[pa.Table, Features]]:
        """Each with its own types, so that an endless stream has batches too."""
        return (group.table(self._plan.features) for group in grouped(self._own_pass(), size))

    def _own_pass(self) -> Iterator[Chunk]:
        twin = self._formatted(self._format)
        twin.set_epoch(self.epoch)
        return twin._passes.begin()[1]

    def _export(self, format: Format, batch_size: int | None, batched: bool) -> Any:
        if batched:
            batches = self._batches(at_least(1, "batch_size", batch_size or 1000))
            return (format.batch(table, without_decoding(features)) for table, features in batches)
        features, tables = self._all_tables()
        return format.batch(
            concat_tables(list(tables) or [conform(pa.table({}), features)]), without_decoding(features)
        )
