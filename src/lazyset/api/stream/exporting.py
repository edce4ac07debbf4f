"""Exporting a stream's rows. An export reads a pass of its own, from the start of the epoch."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from lazyset.api.destinations import Destination, Export
from lazyset.api.exports import Exports
from lazyset.api.stream.base import Streamed
from lazyset.classes import classes
from lazyset.features import Features
from lazyset.physical.workers import Workers
from lazyset.plan.nodes import Scan
from lazyset.store.rows.stored import StoredRows
from lazyset.streaming.batch import StreamBatch
from lazyset.streaming.collect import uniform_tables
from lazyset.streaming.groups import grouped

if TYPE_CHECKING:
    from lazyset.api.dataset import Dataset


class Exporting(Streamed, Exports):
    def to_json(
        self,
        path_or_buf: Destination,
        batch_size: int | None = None,
        storage_options: dict[str, Any] | None = None,
        *,
        max_shard_size: int | str | None = None,
        mode: str = "overwrite",
        **to_json_kwargs: Any,
    ) -> int:
        """Writes the whole epoch as `Dataset.to_json` does, in a pass of its own. The position does not move."""
        return self._write_text(
            "json", path_or_buf, batch_size, storage_options, to_json_kwargs, mode=mode, max_shard_size=max_shard_size
        )

    def to_csv(
        self,
        path_or_buf: Destination,
        batch_size: int | None = None,
        storage_options: dict[str, Any] | None = None,
        *,
        max_shard_size: int | str | None = None,
        mode: str = "overwrite",
        **to_csv_kwargs: Any,
    ) -> int:
        """Writes the whole epoch as `Dataset.to_csv` does, in a pass of its own. The position does not move."""
        return self._write_text(
            "csv", path_or_buf, batch_size, storage_options, to_csv_kwargs, mode=mode, max_shard_size=max_shard_size
        )

    def to_sql(self, name: str, con: Any, batch_size: int | None = None, **sql_writer_kwargs: Any) -> int:
        """Writes the whole epoch as `Dataset.to_sql` does, in a pass of its own. The position does not move."""
        return self._write_sql(name, con, batch_size, sql_writer_kwargs)

    def to_parquet(
        self,
        path_or_buf: Destination,
        batch_size: int | None = None,
        storage_options: dict[str, Any] | None = None,
        *,
        max_shard_size: int | str | None = None,
        mode: str = "overwrite",
        partition_by: str | Iterable[str] | None = None,
        **parquet_writer_kwargs: Any,
    ) -> int:
        """Writes the whole epoch as `Dataset.to_parquet` does, in a pass of its own. The position does not move."""
        return self._write_parquet(
            path_or_buf,
            batch_size,
            storage_options,
            parquet_writer_kwargs,
            Workers(None, None),
            mode=mode,
            max_shard_size=max_shard_size,
            partition_by=partition_by,
        )

    def cache(self) -> "Dataset":
        """Returns a `Dataset` of the rows in order, read now. They spill to disk beyond `settings.memory`.

        >>> stream.cache()[-1]
        {'id': 5}
        """
        features, tables = self._all_tables()
        rows = classes.Dataset._of(Scan.of(StoredRows.of(tables, features)), self._info, self._split, self._format)
        rows._rows_asked_for = self._rows_asked_for
        return rows

    def _write(self, export: Export, workers: Workers) -> int:
        return export.write(*self._all_tables())

    def _all_tables(self) -> tuple[Features, Iterator[pa.Table]]:
        return uniform_tables(self._plan, self._separate_pass())

    def _tables_of(self, size: int) -> Iterator[tuple[pa.Table, Features]]:
        """Returns tables of `size` rows, each with its own types, so that an endless stream has batches too."""
        return (group.table(self._plan.features) for group in grouped(self._separate_pass(), size))

    def _separate_pass(self) -> Iterator[StreamBatch]:
        twin = self._formatted(self._format)
        twin.set_epoch(self.epoch)
        batches = twin._passes.begin()[1]
        self._passes.failures = twin._passes.failures
        return batches
