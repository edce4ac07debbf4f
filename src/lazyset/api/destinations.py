"""Where an export goes: a path, a URL, an open file, or a folder of shards."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import IO, Any

import pyarrow as pa

from lazyset.api.arguments import at_least
from lazyset.features import Features
from lazyset.io.atomic import Staging, atomic_file
from lazyset.io.file_systems import file_system
from lazyset.io.parquet_writer import split_by_size, write_parquet, write_shards
from lazyset.progress import progress
from lazyset.utils.py_utils import convert_file_size_to_int

Destination = str | os.PathLike[str] | IO[bytes]


def opened(destination: Destination, storage_options: dict[str, Any] | None) -> AbstractContextManager[Any]:
    """A binary file to write to. A path gets its content only if the block ends well."""
    if not isinstance(destination, str | os.PathLike):
        return nullcontext(destination)
    fs, path = file_system(os.fspath(destination), storage_options)
    if (fs or os.path).isdir(path):
        raise IsADirectoryError(f"{path!r} is a folder. Name a file, or for Parquet pass max_shard_size or num_shards.")
    return atomic_file(path, fs)


def export_parquet(
    destination: Destination,
    tables: Iterable[pa.Table] | None,
    shards: Iterable[Iterable[pa.Table]] | None,
    features: Features,
    *,
    total: int | None,
    prefix: str,
    group_rows: int | None,
    max_shard_size: int | str | None,
    storage_options: dict[str, Any] | None,
    options: Mapping[str, Any],
) -> int:
    """Write either `tables`, as one file or cut by size, or a file for each of `shards`."""
    group_rows = None if group_rows is None else at_least(1, "batch_size", group_rows)
    if shards is not None and max_shard_size is not None:
        raise ValueError("Give either max_shard_size or num_shards, not both.")
    with progress("Writing Parquet", total) as advance:
        if max_shard_size is not None:
            limit = at_least(1, "max_shard_size", convert_file_size_to_int(max_shard_size))
            shards = split_by_size(tables or (), features, limit)
        if shards is None:
            with opened(destination, storage_options) as sink:
                return write_parquet(sink, reported(tables or (), advance), features, group_rows, options)
        if not isinstance(destination, str | os.PathLike):
            raise TypeError("Shards go into a folder, so give its path rather than an open file.")
        fs, folder = file_system(os.fspath(destination), storage_options)
        with Staging(folder, fs) as staging:
            prefix = prefix if re.fullmatch(r"\w+", prefix) else "train"
            counted = (reported(shard, advance) for shard in shards)
            return write_shards(staging, prefix, counted, features, group_rows, options)


def reported(tables: Iterable[pa.Table], advance: Callable[[int], None]) -> Iterator[pa.Table]:
    for table in tables:
        yield table
        advance(table.num_rows)
