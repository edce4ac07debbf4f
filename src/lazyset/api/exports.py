"""The exports that a dataset and a stream share: to Python, pandas, Polars, Parquet, JSON, CSV and SQL."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

import pyarrow as pa

from lazyset.api.arguments import at_least, names_of, workers_for
from lazyset.api.destinations import Destination, Export
from lazyset.api.view import View
from lazyset.features import Features
from lazyset.features.arrays import concat_tables
from lazyset.features.cast import conform
from lazyset.features.media.trust import without_decoding
from lazyset.formatting import Format
from lazyset.io.encoders import ParquetEncoder, TextEncoder, small_batches
from lazyset.io.formats.sql.writer import write_sql
from lazyset.io.fs.compressing import compression_of
from lazyset.physical.parallel_export import reported
from lazyset.physical.workers import Workers
from lazyset.progress import progress


class Exports(View):
    """The export methods. An export has every column as it is stored, whatever format is set."""

    @abstractmethod
    def _all_tables(self) -> tuple[Features, Iterator[pa.Table]]:
        """Returns the final features, and all the rows in their storage types."""

    @abstractmethod
    def _tables_of(self, size: int) -> Iterator[tuple[pa.Table, Features]]:
        """Yields tables of `size` rows and then one of the rest, each with its features."""

    def _one_table(self) -> tuple[pa.Table, Features]:
        features, tables = self._all_tables()
        return concat_tables(list(tables) or [conform(pa.table({}), features)]), features

    @property
    def _split_name(self) -> str:
        """The name that exported shards begin with."""
        return str(self._split or "train")

    def _rows_to_export(self) -> int | None:
        """Returns the number of rows for the progress bar, or None if it is not known."""
        return None

    def to_dict(self, batch_size: int | None = None, batched: bool = False) -> Any:
        """Returns a list of Python values for each column, in order. All rows are read now, and media stay undecoded.

        With `batched`, it returns an iterator of such dicts instead, which reads `batch_size` rows (1,000) at a time.
        """
        return self._export(Format().batch, batch_size, batched)

    def to_list(self) -> list[dict[str, Any]]:
        """Returns a dict for each row, in order. All rows are read now, and media stay undecoded."""
        features, tables = self._all_tables()
        return [row for table in tables for row in Format().rows(table, without_decoding(features))]

    def to_pandas(self, batch_size: int | None = None, batched: bool = False) -> Any:
        """Returns a pandas DataFrame of the rows in order. All are read now, and media stay undecoded.

        With `batched`, it returns an iterator of frames instead, which reads `batch_size` rows (1,000) at a time.
        """
        return self._export(Format.named("pandas", {}, None, False).batch, batch_size, batched)

    def to_polars(
        self,
        batch_size: int | None = None,
        batched: bool = False,
        schema_overrides: Mapping[str, Any] | None = None,
        rechunk: bool = True,
    ) -> Any:
        """Returns a Polars DataFrame of the rows in order. All are read now, and a `Json` column becomes its text.

        With `batched`, it returns an iterator of frames instead, which reads `batch_size` rows (1,000) at a time.
        """
        from lazyset.engines import polars

        convert = partial(polars.to_user_frame, overrides=schema_overrides or {}, rechunk=rechunk)
        return self._export(lambda table, _: convert(table), batch_size, batched)

    def _export(self, convert: Callable[[pa.Table, Features], Any], batch_size: int | None, batched: bool) -> Any:
        if batched:
            batches = self._tables_of(at_least(1, "batch_size", batch_size or 1000))
            return (convert(table, without_decoding(features)) for table, features in batches)
        table, features = self._one_table()
        return convert(table, without_decoding(features))

    @abstractmethod
    def _write(self, export: Export, workers: Workers) -> int:
        """Returns what the export counts, after giving it all the rows."""

    def _write_parquet(
        self,
        target: Destination,
        batch_size: int | None,
        storage: dict[str, Any] | None,
        options: dict[str, Any],
        workers: Workers,
        **layout: Any,
    ) -> int:
        encoder = ParquetEncoder(options, None if batch_size is None else at_least(1, "batch_size", batch_size))
        return self._write(Export.of(target, storage, encoder, self._split_name, **layout), workers)

    def _write_text(
        self,
        format: str,
        target: Destination,
        batch_size: int | None,
        storage: dict[str, Any] | None,
        options: dict[str, Any],
        num_proc: int | None = None,
        **layout: Any,
    ) -> int:
        compression = compression_of(target, options.pop("compression", "infer"))
        if format == "csv":
            batch_size = options.pop("chunksize", None) or batch_size
        encoder = TextEncoder(format, options, compression, _most_rows(batch_size))
        export = Export.of(target, storage, encoder, self._split_name, **layout)
        chosen = self if options.get("columns") is None else self.select_columns(names_of(options["columns"]))
        return chosen._write(export, workers_for(num_proc if export.sharding else None, None))

    def _write_sql(self, name: str, con: Any, batch_size: int | None, options: dict[str, Any]) -> int:
        with self._writing("SQL", batch_size) as (features, tables):
            return write_sql(name, con, tables, features, options)

    @contextmanager
    def _writing(self, kind: str, batch_size: int | None) -> Iterator[tuple[Features, Iterator[pa.Table]]]:
        most_rows, (features, tables) = _most_rows(batch_size), self._all_tables()
        with progress(f"Writing {kind}", self._rows_to_export()) as advance:
            yield features, reported(small_batches(tables, most_rows), advance)


def _most_rows(batch_size: int | None) -> int | None:
    return at_least(1, "batch_size", batch_size) if batch_size else None
