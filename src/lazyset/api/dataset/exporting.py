"""Rows out: to Python, to pandas, to Parquet and to a stream."""

import os
from collections.abc import Iterator
from functools import cached_property
from typing import IO, Any

import pyarrow as pa

from lazyset.api.arguments import at_least
from lazyset.api.dataset.base import Indexed
from lazyset.api.destinations import export_parquet
from lazyset.api.stream import IterableDataset
from lazyset.api.table_view import TableView
from lazyset.config import BATCH_BYTES
from lazyset.execution.access import access, settle, single_pass
from lazyset.features.arrays import slice_table
from lazyset.features.media.trust import without_decoding
from lazyset.formatting import Format
from lazyset.plan.optimize import optimize
from lazyset.plan.positions import select, shard_range


class Exporting(Indexed):
    @cached_property
    def data(self) -> TableView:
        """The rows as an Arrow table. `data.nbytes` is found without building it."""
        return TableView(self._plan)

    def to_dict(self, batch_size: int | None = None, batched: bool = False) -> Any:
        """A list of Python values for each column, or with `batched` an iterator of such dicts."""
        return self._export(Format(), batch_size, batched)

    def to_list(self) -> list[dict[str, Any]]:
        features = without_decoding(settle(self._plan).features)
        return [row for table in access.tables(self._plan) for row in Format().rows(table, features)]

    def to_pandas(self, batch_size: int | None = None, batched: bool = False) -> Any:
        """A DataFrame, or with `batched` an iterator of them."""
        return self._export(Format.named("pandas", {}, None, False), batch_size, batched)

    def to_parquet(
        self,
        path_or_buf: str | os.PathLike[str] | IO[bytes],
        batch_size: int | None = None,
        storage_options: dict[str, Any] | None = None,
        *,
        max_shard_size: int | str | None = None,
        num_shards: int | None = None,
        **parquet_writer_kwargs: Any,
    ) -> int:
        """Write the rows in order, a batch at a time, and return their size as Arrow data.

        With `max_shard_size` (of Arrow data, such as `"300MB"`) or `num_shards`, the path is a folder, and gets
        files such as `train-00000-of-00003.parquet`. `batch_size` is the most rows in a row group. Whatever was
        at the path stays whole until the export has succeeded.
        """
        plan, shards = settle(self._plan), None
        if num_shards is not None:
            spans = [shard_range(len(self), num_shards, n) for n in range(at_least(1, "num_shards", num_shards))]
            shards = [single_pass.tables(optimize(select(plan, span))) for span in spans]
        return export_parquet(
            path_or_buf,
            single_pass.tables(plan) if shards is None else None,
            shards,
            plan.features,
            total=len(self),
            prefix=str(self._split or "train"),
            group_rows=batch_size,
            max_shard_size=max_shard_size,
            storage_options=storage_options,
            options=parquet_writer_kwargs,
        )

    def to_iterable_dataset(self, num_shards: int | None = 1) -> IterableDataset:
        """A stream of the same rows, in `num_shards` consecutive shards. Python functions finish first."""
        format = self._format
        stream = IterableDataset._over(self._plan, self._info, self._split, num_shards)
        if format.columns is not None and not format.others_too:
            stream = stream.select_columns(format.shown(self._plan.columns))
        stream._format = Format(format.type, format.options)
        return stream

    def _export(self, format: Format, batch_size: int | None, batched: bool) -> Any:
        features = without_decoding(settle(self._plan).features)
        if not batched:
            return format.batch(access.fetch(self._plan, list(features), range(len(self))), features)
        return (
            format.batch(table, features) for table in self._tables_of(at_least(1, "batch_size", batch_size or 1000))
        )

    def _tables_of(self, size: int) -> Iterator[pa.Table]:
        for window in access.windows(self._plan, self._plan.columns, size, BATCH_BYTES):
            yield from (slice_table(window, start, start + size) for start in range(0, window.num_rows, size))
