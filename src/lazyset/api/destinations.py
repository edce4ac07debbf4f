"""Where an export goes: a path, a URL, an open file, or a folder of shards."""

import io
import os
from collections.abc import Collection, Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import IO, Any, NamedTuple

import pyarrow as pa

from lazyset.api.arguments import at_least
from lazyset.features import Features
from lazyset.io.embedding import embedded
from lazyset.io.formats.parquet.writer import split_by_size, write_parquet, write_shards
from lazyset.io.fs.compressing import Compression, compressing
from lazyset.io.fs.file_systems import file_system
from lazyset.physical.parallel_export import export_in_workers, reported
from lazyset.physical.workers import Workers
from lazyset.plan.node import Node
from lazyset.progress import progress
from lazyset.store.atomic import Staging, atomic_file
from lazyset.utils.py_utils import convert_file_size_to_int

Destination = str | bytes | os.PathLike[str] | IO[bytes]

_SHARD_SIZE = "500MB"


class Sharding(NamedTuple):
    """Either a number of shards, or the most bytes of Arrow data in one."""

    num_shards: int | None
    most_bytes: int | None


def sharding_of(max_shard_size: int | str | None, num_shards: int | None) -> Sharding:
    if num_shards is None:
        return Sharding(None, _shard_bytes(_SHARD_SIZE if max_shard_size is None else max_shard_size))
    if max_shard_size is not None:
        raise ValueError("Give either max_shard_size or num_shards, not both.")
    return Sharding(at_least(1, "num_shards", num_shards), None)


def sharding_by_split(
    splits: Collection[str], max_shard_size: int | str | None, num_shards: Mapping[str, int] | None
) -> dict[str, Sharding]:
    """Returns how each split is sharded. A split that `num_shards` does not name is cut by size."""
    if num_shards is not None and not isinstance(num_shards, Mapping):
        raise ValueError(f"Give num_shards for each split, as in {dict.fromkeys(splits, num_shards)}.")
    if unknown := [name for name in num_shards or () if name not in splits]:
        raise ValueError(f"num_shards names {unknown[0]!r}, which is not one of the splits {list(splits)}.")
    return {name: sharding_of(max_shard_size, (num_shards or {}).get(name)) for name in splits}


def opened(destination: Destination, storage_options: dict[str, Any] | None) -> AbstractContextManager[Any]:
    """Returns a binary file to write to. A path gets its content only if the `with` block ends without an error."""
    if isinstance(destination, io.TextIOBase):
        raise TypeError("An export writes bytes. Pass a path, or a file opened with 'wb'.")
    if not isinstance(destination, str | bytes | os.PathLike):
        return nullcontext(destination)
    fs, path = file_system(os.fsdecode(destination), storage_options)
    if (fs or os.path).isdir(path):
        raise IsADirectoryError(f"{path!r} is a folder. Name a file, or for Parquet pass max_shard_size or num_shards.")
    return atomic_file(path, fs)


def write_batches(
    destination: Destination,
    storage_options: dict[str, Any] | None,
    compression: Compression,
    batches: Iterable[bytes | memoryview],
) -> int:
    """Writes encoded batches to one file, and returns its size before compression."""
    nbytes = 0
    with opened(destination, storage_options) as file, compressing(file, compression) as sink:
        for batch in batches:
            sink.write(batch)
            nbytes += len(batch)
    return nbytes


def export_parquet(
    destination: Destination,
    features: Features,
    tables: Iterable[pa.Table] | None,
    shards: Iterable[Iterable[pa.Table]] | None = None,
    *,
    total: int | None,
    prefix: str,
    group_rows: int | None,
    max_shard_size: int | str | None,
    storage_options: dict[str, Any] | None,
    options: Mapping[str, Any],
) -> int:
    """Writes either `tables`, as one file or cut by size, or a file for each of `shards`. Returns their Arrow size."""
    group_rows = None if group_rows is None else at_least(1, "batch_size", group_rows)
    if shards is not None and max_shard_size is not None:
        raise ValueError("Give either max_shard_size or num_shards, not both.")
    tables = embedded(tables or (), features)
    shards = None if shards is None else (embedded(shard, features) for shard in shards)
    with progress("Writing Parquet", total) as advance:
        if max_shard_size is not None:
            shards = split_by_size(tables, features, _shard_bytes(max_shard_size))
        if shards is None:
            with opened(destination, storage_options) as sink:
                return write_parquet(sink, reported(tables, advance), features, group_rows, options)
        if not isinstance(destination, str | bytes | os.PathLike):
            raise TypeError("Shards go into a folder, so give its path rather than an open file.")
        fs, folder = file_system(os.fsdecode(destination), storage_options)
        with Staging(folder, fs) as staging:
            counted = (reported(shard, advance) for shard in shards)
            return write_shards(staging, prefix, counted, features, group_rows, options)


def export_parquet_in_workers(
    destination: Destination,
    plan: Node,
    workers: Workers,
    *,
    prefix: str,
    group_rows: int | None,
    max_shard_size: int | str | None,
    num_shards: int | None,
    storage_options: dict[str, Any] | None,
    options: Mapping[str, Any],
) -> int:
    """Does what `export_parquet` does, with each shard read and written by a worker."""
    if (max_shard_size is None) == (num_shards is None) or not isinstance(destination, str | bytes | os.PathLike):
        raise ValueError("Workers write shards into a folder. Give its path, and max_shard_size or num_shards.")
    sharding = sharding_of(max_shard_size, num_shards)
    fs, folder = file_system(os.fsdecode(destination), storage_options)
    return export_in_workers(
        plan,
        workers,
        folder if fs else os.path.abspath(folder),  # A worker may have another current folder.
        fs,
        prefix=prefix,
        num_shards=sharding.num_shards,
        most_bytes=sharding.most_bytes,
        group_rows=None if group_rows is None else at_least(1, "batch_size", group_rows),
        options=options,
    )


def _shard_bytes(max_shard_size: int | str) -> int:
    return at_least(1, "max_shard_size", convert_file_size_to_int(max_shard_size))
