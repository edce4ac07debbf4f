"""Where an export goes: a path, a URL, an open file, or a folder of shards."""

import bz2
import gzip
import io
import lzma
import os
import re
import zipfile
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import IO, Any, NamedTuple

import pyarrow as pa

from lazyset.api.arguments import at_least
from lazyset.execution.parallel_export import reported as reported
from lazyset.features import Features
from lazyset.io.atomic import Staging, atomic_file
from lazyset.io.embedding import embedded
from lazyset.io.file_systems import file_system
from lazyset.io.parquet_writer import split_by_size, write_parquet, write_shards
from lazyset.progress import progress
from lazyset.utils.py_utils import convert_file_size_to_int

Destination = str | bytes | os.PathLike[str] | IO[bytes]

_SHARD_SIZE = "500MB"
_METHODS = {"gz": "gzip", "zst": "zstd"} | {name: name for name in ("gzip", "bz2", "xz", "zip", "zstd", "lz4")}
_SETTINGS = {
    "gzip": {"compresslevel", "mtime"},
    "bz2": {"compresslevel"},
    "xz": {"preset"},
    "zip": {"compresslevel", "archive_name"},
}


class Compression(NamedTuple):
    method: str | None
    settings: dict[str, Any]


class Sharding(NamedTuple):
    """Either a number of shards, or the most bytes of Arrow data in one."""

    num_shards: int | None
    most_bytes: int | None


def sharding_of(max_shard_size: int | str | None, num_shards: int | None) -> Sharding:
    if num_shards is None:
        size = _SHARD_SIZE if max_shard_size is None else max_shard_size
        return Sharding(None, at_least(1, "max_shard_size", convert_file_size_to_int(size)))
    if max_shard_size is not None:
        raise ValueError("Give either max_shard_size or num_shards, not both.")
    return Sharding(at_least(1, "num_shards", num_shards), None)


def sharding_by_split(
    splits: Collection[str], max_shard_size: int | str | None, num_shards: Mapping[str, int] | None
) -> dict[str, Sharding]:
    """A split that `num_shards` does not name is cut by size."""
    if num_shards is not None and not isinstance(num_shards, Mapping):
        raise ValueError(f"Give num_shards for each split, as in {dict.fromkeys(splits, num_shards)}.")
    if unknown := [name for name in num_shards or () if name not in splits]:
        raise ValueError(f"num_shards names {unknown[0]!r}, which is not one of the splits {list(splits)}.")
    return {name: sharding_of(max_shard_size, (num_shards or {}).get(name)) for name in splits}


def opened(destination: Destination, storage_options: dict[str, Any] | None) -> AbstractContextManager[Any]:
    """A binary file to write to. A path gets its content only if the block ends well."""
    if isinstance(destination, io.TextIOBase):
        raise TypeError("An export writes bytes. Pass a path, or a file opened with 'wb'.")
    if not isinstance(destination, str | bytes | os.PathLike):
        return nullcontext(destination)
    fs, path = file_system(os.fsdecode(destination), storage_options)
    if (fs or os.path).isdir(path):
        raise IsADirectoryError(f"{path!r} is a folder. Name a file, or for Parquet pass max_shard_size or num_shards.")
    return atomic_file(path, fs)


def compression_of(destination: Destination, asked: str | Mapping[str, Any] | None) -> Compression:
    """From a method's name, `"infer"` to go by the extension, or a dict of `method` and its settings."""
    settings: dict[str, Any] = dict(asked) if isinstance(asked, Mapping) else {"method": asked}
    method = settings.pop("method", "infer")
    name = os.path.basename(os.fsdecode(destination)) if isinstance(destination, str | bytes | os.PathLike) else ""
    if method == "infer":
        method = _METHODS.get(os.path.splitext(name)[1][1:].lower())
        method = "tar" if re.search(r"\.(tgz|tar|tar\.(gz|bz2|xz))$", name) else method
    if method is not None and method not in _METHODS.values():
        raise ValueError(f"compression must be 'infer', None or one of {sorted({*_METHODS.values()})}, not {method!r}.")
    if unknown := settings.keys() - _SETTINGS.get(method or "", set()):
        raise ValueError(f"compression={method!r} has no setting {min(unknown)!r}.")
    if method == "zip":
        settings.setdefault("archive_name", name.removesuffix(".zip") or "data")
    return Compression(method, settings)


def write_pieces(
    destination: Destination,
    storage_options: dict[str, Any] | None,
    compression: Compression,
    pieces: Iterable[bytes | memoryview],
) -> int:
    """Write one file, and return its size before compression."""
    nbytes = 0
    with opened(destination, storage_options) as file, _compressing(file, compression) as sink:
        for piece in pieces:
            sink.write(piece)
            nbytes += len(piece)
    return nbytes


def _compressing(file: Any, compression: Compression) -> AbstractContextManager[Any]:
    """Its end leaves `file` open."""
    method, settings = compression
    match method:
        case None:
            return nullcontext(file)
        case "gzip":
            # No name or time is recorded, so equal rows give equal files.
            return gzip.GzipFile("", "wb", fileobj=file, **{"compresslevel": 6, "mtime": 0, **settings})
        case "bz2":
            return bz2.BZ2File(file, "wb", **settings)
        case "xz":
            return lzma.LZMAFile(file, "wb", **settings)
        case "zip":
            return _zip_member(_Borrowed(file), **settings)
    return pa.CompressedOutputStream(_Borrowed(file), method)


@contextmanager
def _zip_member(file: Any, archive_name: str, compresslevel: int | None = None) -> Iterator[Any]:
    with (
        zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=compresslevel) as archive,
        archive.open(archive_name, "w", force_zip64=True) as member,
    ):
        yield member


class _Borrowed(io.RawIOBase):
    """A file that can only be written to, and not closed."""

    def __init__(self, file: Any) -> None:
        self._file = file

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self._file.write(data)
        return len(data)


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
    tables = embedded(tables or (), features)
    shards = None if shards is None else (embedded(shard, features) for shard in shards)
    with progress("Writing Parquet", total) as advance:
        if max_shard_size is not None:
            limit = at_least(1, "max_shard_size", convert_file_size_to_int(max_shard_size))
            shards = split_by_size(tables, features, limit)
        if shards is None:
            with opened(destination, storage_options) as sink:
                return write_parquet(sink, reported(tables, advance), features, group_rows, options)
        if not isinstance(destination, str | bytes | os.PathLike):
            raise TypeError("Shards go into a folder, so give its path rather than an open file.")
        fs, folder = file_system(os.fsdecode(destination), storage_options)
        with Staging(folder, fs) as staging:
            counted = (reported(shard, advance) for shard in shards)
            return write_shards(staging, prefix, counted, features, group_rows, options)
