"""Exporting a dataset's rows to files, to a database and to a stream."""

from collections.abc import Iterable, Iterator
from functools import cached_property, partial
from typing import Any

import pyarrow as pa

from lazyset.api.arguments import workers_for
from lazyset.api.dataset.base import Indexed
from lazyset.api.destinations import Destination, Export, is_path
from lazyset.api.exports import Exports
from lazyset.api.stream import IterableDataset
from lazyset.api.table_view import TableView
from lazyset.config import BATCH_BYTES
from lazyset.features import Features
from lazyset.features.arrays import slice_table
from lazyset.formatting import Format
from lazyset.physical.cluster.job import workers_for_rows
from lazyset.physical.exporting import all_tables, export_while_computing
from lazyset.physical.reader import access
from lazyset.physical.results import known_length
from lazyset.physical.workers import Workers


class Exporting(Indexed, Exports):
    @cached_property
    def data(self) -> TableView:
        """A view that acts as an Arrow table of the rows. Its shape, schema and `nbytes` do not build the table."""
        return TableView(self._plan)

    def to_json(
        self,
        path_or_buf: Destination,
        batch_size: int | None = None,
        num_proc: int | None = None,
        storage_options: dict[str, Any] | None = None,
        *,
        max_shard_size: int | str | None = None,
        num_shards: int | None = None,
        mode: str = "overwrite",
        **to_json_kwargs: Any,
    ) -> int:
        """Writes the rows in order as JSON Lines, a batch at a time, and returns the bytes before compression.

        The options are pandas' `orient`, `lines`, `index`, `indent`, `force_ascii`, `date_format`, `date_unit`,
        `double_precision` and `compression`, and `binary_format="base64"` for bytes that are not UTF-8. Whatever was at
        the path stays whole until the export has succeeded.

        `max_shard_size`, `num_shards` and `mode` are as for `to_parquet`. `num_proc` counts only for shards.

        >>> ds.select_columns("id").to_json("ids.jsonl.gz")
        27
        """
        return self._write_text(
            "json",
            path_or_buf,
            batch_size,
            storage_options,
            to_json_kwargs,
            num_proc,
            mode=mode,
            max_shard_size=max_shard_size,
            num_shards=num_shards,
        )

    def to_csv(
        self,
        path_or_buf: Destination,
        batch_size: int | None = None,
        num_proc: int | None = None,
        storage_options: dict[str, Any] | None = None,
        *,
        max_shard_size: int | str | None = None,
        num_shards: int | None = None,
        mode: str = "overwrite",
        **to_csv_kwargs: Any,
    ) -> int:
        """Writes the rows in order as CSV, a batch at a time, and returns the bytes before compression.

        A nested value is written as JSON. The options are those of pandas' `to_csv`, and `binary_format` as for
        `to_json`. Whatever was at the path stays whole until the export has succeeded.

        `max_shard_size`, `num_shards` and `mode` are as for `to_parquet`. `num_proc` counts only for shards.

        >>> ds.to_csv("rows.csv", sep=";", columns=["id", "lang"])
        23
        """
        return self._write_text(
            "csv",
            path_or_buf,
            batch_size,
            storage_options,
            to_csv_kwargs,
            num_proc,
            mode=mode,
            max_shard_size=max_shard_size,
            num_shards=num_shards,
        )

    def to_sql(
        self, name: str, con: Any, batch_size: int | None = None, num_proc: int | None = None, **sql_writer_kwargs: Any
    ) -> int:
        """Writes the rows in order to the table `name`, a batch at a time, and returns their number.

        `con` is a sqlite3 connection, a SQLAlchemy engine or connection, or a URI. A nested value is written as JSON.
        It needs pandas, whose `to_sql` gets the options. `num_proc` is ignored.

        >>> ds.to_sql("rows", "sqlite:///rows.db", if_exists="replace")
        3
        """
        return self._write_sql(name, con, batch_size, sql_writer_kwargs)

    def to_parquet(
        self,
        path_or_buf: Destination,
        batch_size: int | None = None,
        storage_options: dict[str, Any] | None = None,
        *,
        max_shard_size: int | str | None = None,
        num_shards: int | None = None,
        num_proc: int | None = None,
        executor: Any = None,
        mode: str = "overwrite",
        partition_by: str | Iterable[str] | None = None,
        **parquet_writer_kwargs: Any,
    ) -> int:
        """Writes the rows in order, a batch at a time, and returns their size as Arrow data.

        With `max_shard_size` (of Arrow data, such as `"300MB"`) or `num_shards`, the path is a folder, and gets files
        such as `train-00000-of-00003.parquet`. Only then can `num_proc` or an `executor` share the work. `batch_size`
        is the most rows in a row group. Whatever was at the path stays whole until the export has succeeded.

        `mode="append"` adds shards after the folder's own. `partition_by` names columns, and puts the rows of each of
        their values in a folder such as `lang=en`, so that order is kept only within each.

        >>> nbytes = ds.to_parquet("shards", num_shards=2)
        >>> load_dataset("./shards", split="train")[:] == ds[:]
        True
        """
        return self._write_parquet(
            path_or_buf,
            batch_size,
            storage_options,
            parquet_writer_kwargs,
            workers_for(num_proc, executor),
            mode=mode,
            max_shard_size=max_shard_size,
            num_shards=num_shards,
            partition_by=partition_by,
        )

    def to_iterable_dataset(self, num_shards: int | None = 1) -> IterableDataset:
        """Returns a stream of the same rows in the same order, in `num_shards` consecutive shards.

        Deferred functions finish now, and no row is copied.

        >>> next(iter(ds.to_iterable_dataset(num_shards=2)))
        {'id': 0, 'text': 'a fox', 'lang': 'en'}
        """
        if (format := self._format).type == "custom":
            raise NotImplementedError("A stream has no transform. Call with_format(None) first, and map the stream.")
        stream = IterableDataset._over(self._plan, self._info, self._split, num_shards)
        if format.columns is not None and not format.others_too:
            stream = stream.select_columns(format.shown(self._plan.columns))
        stream._format = Format(format.type, format.options)
        return stream

    def _write(self, export: Export, workers: Workers) -> int:
        if export.appends:
            self._final_features()  # The first rows' types may not fit the earlier shards, though the final ones do.
        is_for_cluster = not workers and workers_for_rows(self._plan)
        if is_for_cluster and not export.sharding:
            access.materialize(self._as_query_input())  # One file is written here, from rows that are computed there.
        if workers or (export.sharding and (is_for_cluster or export.sharding.num_shards)):
            return export.write_spans(self._plan, workers)
        write = partial(export.write, total=known_length(self._plan))
        if is_path(export.destination):  # What went into an open file cannot be taken back.
            return export_while_computing(self._plan, write)
        return write(*self._all_tables())

    def _all_tables(self) -> tuple[Features, Iterator[pa.Table]]:
        features = self._final_features()
        return features, all_tables(self._plan)

    def _tables_of(self, size: int) -> Iterator[tuple[pa.Table, Features]]:
        features = self._final_features()
        return (
            (slice_table(window, start, start + size), features)
            for window in access.windows(self._plan, self._plan.columns, size, BATCH_BYTES)
            for start in range(0, window.num_rows, size)
        )

    def _one_table(self) -> tuple[pa.Table, Features]:
        features = self._final_features()
        return access.fetch(self._plan, list(features), range(len(self))), features

    def _rows_to_export(self) -> int | None:
        return known_length(self._plan)
