"""Crossing between Arrow and Polars, and all use of Polars' unstable source API."""

from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from typing import Any

import polars as pl
import pyarrow as pa
from polars.io.plugins import register_io_source

from lazyset.engines.carry import for_engine
from lazyset.engines.inputs import BatchInput
from lazyset.errors import QueryError, require_columns
from lazyset.features import Features
from lazyset.features.schema import empty_table
from lazyset.features.types import feature_of
from lazyset.runtime.forks import inherited_polars


def to_frame(table: pa.Table) -> pl.DataFrame:
    if not table.num_columns:
        return pl.DataFrame(height=table.num_rows)
    frame = pl.DataFrame(for_engine(table, _carried_type), nan_to_null=False)
    frame.columns = table.column_names  # Polars renames a column called "".
    return frame


def to_user_frame(table: pa.Table, overrides: Mapping[str, Any], rechunk: bool) -> pl.DataFrame:
    """Returns the result of `to_polars`. It stays in this process, so no helper can stand in after a fork."""
    if inherited_polars():
        raise RuntimeError(
            "Polars may hang in a process that was forked after Polars was loaded. Call to_polars in the parent, "
            "or start the process with 'spawn'."
        )
    require_columns(overrides, table.column_names)
    with translated_errors():
        frame = to_frame(table)
        if overrides:
            frame = frame.with_columns(frame[name].cast(dtype) for name, dtype in overrides.items())
        return frame.rechunk() if rechunk else frame


def empty_frame(features: Features) -> pl.DataFrame:
    return to_frame(empty_table(features))


def to_table(frame: pl.DataFrame | pl.LazyFrame, optimizations: pl.QueryOptFlags | None = None) -> pa.Table:
    with translated_errors():
        # Arrow has no 128-bit integer.
        return (
            frame.lazy()
            .cast({pl.Int128: pl.Int64})
            .collect(optimizations=optimizations or pl.QueryOptFlags())
            .to_arrow()
        )


def frame_features(frame: pl.LazyFrame) -> Features:
    """Returns the features of a frame's result, without running it."""
    with translated_errors():
        schema = to_table(pl.DataFrame(schema=frame.collect_schema())).schema
    return Features({field.name: feature_of(field.type) for field in schema})


def frame_tables(frame: pl.LazyFrame) -> Iterator[pa.Table]:
    with translated_errors():
        for batch in frame.collect_batches(maintain_order=True):
            yield to_table(batch)


def is_lazy(frame: object) -> bool:
    if not isinstance(frame, pl.DataFrame | pl.LazyFrame):
        raise TypeError(f"from_polars takes a Polars DataFrame or LazyFrame, not a {type(frame).__name__}.")
    return isinstance(frame, pl.LazyFrame)


def column(name: str) -> pl.Expr:
    """Returns the column with exactly this name, which `pl.col` would read as a pattern if it looks like one."""
    return pl.selectors.by_name(name).as_expr()


def batch_source(node: BatchInput) -> pl.LazyFrame:
    """Returns a frame whose rows lazyset supplies, afresh for each query."""

    def read(columns: list[str] | None, predicate: Any, limit: int | None, _: int | None) -> Iterator[pl.DataFrame]:
        with closing(node.read(node.columns if columns is None else columns)) as tables:
            for table in tables:
                frame = to_frame(table if limit is None else table.slice(0, limit))
                # Polars trusts a source to apply the predicate that it was given.
                yield frame if predicate is None else frame.filter(predicate)
                if limit is not None and (limit := limit - table.num_rows) <= 0:
                    return

    return register_io_source(read, schema=empty_frame(node.features).schema, explain_name="lazyset")


@contextmanager
def translated_errors() -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        reason = str(error).split("\n\nResolved plan until failure")[0].strip()
        raise QueryError(f"Polars refused: {reason}") from error


def _carried_type(arrow_type: pa.DataType) -> pa.DataType | None:
    if pa.types.is_timestamp(arrow_type) and arrow_type.tz and arrow_type.tz[0] in "+-":
        return pa.timestamp(arrow_type.unit, "UTC")
    return pa.binary() if arrow_type == pa.uuid() else None
