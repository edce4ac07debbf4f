"""What SQL takes as a table, besides datasets and streams: frames, Arrow tables and paths."""

import glob
import os
from typing import Any

import pyarrow as pa

from lazyset.api.view import View
from lazyset.classes import classes
from lazyset.errors import QueryError
from lazyset.loading.entry import load_dataset
from lazyset.plan.identity.libraries import loaded_class


def is_table(value: object) -> bool:
    """Tells whether SQL can read the value. Text counts if it is a URL, or if some file has that path."""
    frames = (
        loaded_class("pandas", "DataFrame"),
        loaded_class("polars", "DataFrame"),
        loaded_class("polars", "LazyFrame"),
    )
    if type(value) is str:
        path = os.path.expanduser(value)
        return "://" in path or os.path.exists(path) or any(glob.iglob(path, recursive=True))
    # Not `isinstance`, which would wake any lazy proxy among a notebook's variables.
    return issubclass(type(value), (View, pa.Table, pa.RecordBatch, os.PathLike, *frames))


def require_table(name: str, value: object) -> None:
    if is_table(value):
        return
    if isinstance(value, str):
        raise TypeError(f"The table {name!r} is {value[:200]!r}, but no file has that path. For a value, use params=.")
    hint = "Choose one of its splits." if isinstance(value, dict) else "Make it one, or pass a value in params=."
    raise TypeError(f"The table {name!r} is a {type(value).__name__}, not a dataset, a stream or a frame. {hint}")


def as_view(name: str, table: Any) -> View:
    """Returns a table as a dataset or a stream. A path gives the rows that `load_dataset` does."""
    if isinstance(table, View):
        return table
    if isinstance(table, pa.Table | pa.RecordBatch):
        return classes.Dataset(pa.table(table))
    if not isinstance(table, str | os.PathLike):
        is_pandas = isinstance(table, loaded_class("pandas", "DataFrame"))
        return classes.Dataset.from_pandas(table) if is_pandas else classes.Dataset.from_polars(table)
    splits = load_dataset(table if "://" in str(table) else os.path.abspath(os.path.expanduser(table)))
    if len(splits) > 1:
        raise QueryError(
            f"The table {name!r} has the splits {list(splits)}. Load one with load_dataset, and pass that."
        )
    return next(iter(splits.values()))
