"""The `convert` command. Its files get their names together, once all of them are whole."""

import os
import posixpath
import re
from argparse import Namespace
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import pyarrow as pa

from lazyset.cli.messages import UsageError
from lazyset.cli.sources import builders, load
from lazyset.features import Features
from lazyset.io.discovery.splits import parse_split
from lazyset.io.embedding import embedded
from lazyset.io.encoders import Encoder, ParquetEncoder, TextEncoder
from lazyset.io.formats.parquet.writer import split_by_size
from lazyset.io.fs.compressing import Compression, compression_of
from lazyset.io.fs.compression import without_compression
from lazyset.io.fs.file_systems import file_system
from lazyset.plan.positions import shard_range
from lazyset.store.atomic import Staging, atomic_file

FORMATS = ("parquet", "jsonl", "json", "csv", "tsv")

_BY_EXTENSION = {f".{name}": name for name in FORMATS} | {".parq": "parquet", ".pq": "parquet", ".ndjson": "jsonl"}
_SHARD = re.compile(r"(.+)-\d{5,}-of-\d{5,}\..+")


def convert(arguments: Namespace) -> int:
    destination = arguments.destination
    if destination in ("", "-"):
        raise UsageError("DEST is a file or a folder. To print every row, run `lazyset sql 'from self' SOURCE`.")
    if arguments.num_shards and arguments.stream:
        raise UsageError("--num-shards needs the number of rows, which --stream cannot tell. Pass --max-shard-size.")
    fs, path = file_system(destination, dict(arguments.options).get("storage_options"))
    extension = posixpath.splitext(without_compression(path.lower().removesuffix(".zip")))[1]
    sharded = arguments.num_shards or arguments.max_shard_size
    is_folder = bool(sharded or not extension or destination.endswith("/") or (fs or os.path).isdir(path))
    if not (format := arguments.to or _BY_EXTENSION.get(extension, "parquet" if is_folder else None)):
        raise UsageError(f"No format is written as {extension!r}. Pass --to, or end a folder's name with a slash.")
    writer = _Writer(format, path, dict(arguments.write_options))
    _require_free(destination, fs, path, is_folder=is_folder, overwrite=arguments.overwrite)

    [builder] = builders([arguments.sources], arguments)
    splits = _splits(builder.split_names, arguments.split)
    if len(splits) > 1 and not is_folder:
        raise UsageError(
            f"One file cannot keep the splits {builder.split_names} apart. Make DEST a folder, or pass --split with "
            "one of them or with `all`."
        )
    loaded = load(builder, splits, arguments)
    with _folder_for(posixpath.join(path, "data") if is_folder else os.path.dirname(path), fs) as folder:
        if is_folder:
            _write_folder(Staging(folder, fs), loaded, writer, arguments)
        else:
            [rows] = loaded.values()
            with atomic_file(path, fs) as sink, rows._writing(format, None) as (features, tables):
                writer.write(sink, features, writer.with_media(tables, features))
    return 0


class _Writer:
    def __init__(self, format: str, path: str, options: dict[str, Any]) -> None:
        self.format, self._compression = format, Compression(None, {})
        self._encode: Encoder
        try:
            if format == "parquet":
                if compression_of(path, "infer").method:
                    raise ValueError("Parquet is compressed within. Leave the suffix out, and pass -w compression=.")
                self._encode = ParquetEncoder(options)
                self.write(pa.BufferOutputStream(), Features(), [])  # Before any long conversion.
                return
            self._compression = compression_of(path, options.pop("compression", "infer"))
            if "columns" in options:
                raise ValueError("To choose columns, pass -o columns=A,B.")
            if format in ("csv", "tsv"):
                self._encode = TextEncoder(
                    "csv", {"sep": "," if format == "csv" else "\t"} | options, self._compression
                )
            else:
                options = {"lines": format == "jsonl", "force_ascii": False} | options
                self._encode = TextEncoder("json", options, self._compression)
        except (TypeError, ValueError, LookupError, pa.ArrowException) as error:
            raise UsageError(f"Cannot write {format} that way: {error}") from None

    @property
    def extension(self) -> str:
        return self.format + self._compression.suffix

    def with_media(self, tables: Iterable[pa.Table], features: Features) -> Iterable[pa.Table]:
        """Returns the tables with media files embedded for Parquet, as `to_parquet` does. Text keeps their paths."""
        return embedded(tables, features) if self.format == "parquet" else tables

    def write(self, sink: Any, features: Features, tables: Iterable[pa.Table]) -> None:
        self._encode(sink, tables, features, {})


def _require_free(destination: str, fs: Any, path: str, *, is_folder: bool, overwrite: bool) -> None:
    paths, path = fs or os.path, path.rstrip("/") or path
    if not paths.exists(path) or (paths.isdir(path) and not (fs.ls(path) if fs else os.listdir(path))):
        return
    if not (paths.isdir(path) if is_folder else paths.isfile(path)):
        raise FileExistsError(f"{destination!r} exists, and is not a {'folder' if is_folder else 'regular file'}.")
    if not overwrite:
        what = "is not empty. To replace the shards of these splits" if is_folder else "exists. To replace it"
        raise FileExistsError(f"{destination!r} {what}, pass --overwrite.")


def _splits(names: list[str], asked: str | None) -> dict[str, str]:
    """Returns the splits to load by their shards' name, which is one word so that a load finds the split again."""
    if asked is None or asked in names:
        chosen = {name: name for name in ([asked] if asked else names)}
    else:
        parts = {part.name for part in parse_split(asked, names)}
        chosen = {parts.pop() if len(parts) == 1 else "train": asked}
    words = {re.sub(r"\W", "_", name): split for name, split in chosen.items()}
    if len(words) < len(chosen):
        raise UsageError(f"Some of the splits {names} would get the same file names. Convert each alone with --split.")
    return words


@contextmanager
def _folder_for(folder: str, fs: Any) -> Iterator[str]:
    """Yields the folder. After a failure, it removes the empty folders that were not there before."""
    local = Path(folder).absolute()
    absent = [] if fs else [each for each in (local, *local.parents) if not each.exists()]
    try:
        yield folder
    except BaseException:
        for each in absent:
            with suppress(OSError):
                each.rmdir()
        raise


def _write_folder(staging: Staging, splits: Mapping[str, Any], writer: _Writer, arguments: Namespace) -> None:
    with staging:
        names: list[str] = []
        for split, rows in splits.items():
            count = 0
            for features, tables in _shards(rows, split, arguments.max_shard_size, arguments.num_shards, writer):
                with staging.create() as sink:
                    writer.write(sink, features, tables)
                count += 1
            names += [f"{split}-{index:05}-of-{count:05}.{writer.extension}" for index in range(count)]
        earlier = [
            name for name in staging.existing_names() if (shard := _SHARD.fullmatch(name)) and shard[1] in splits
        ]
        staging.publish(names, earlier)


def _shards(
    rows: Any, split: str, most_bytes: int | None, count: int | None, writer: _Writer
) -> Iterator[tuple[Features, Iterable[pa.Table]]]:
    """Yields each shard's features and batches, which must be read to their end before the next shard is taken."""
    partitions = [rows.select(shard_range(len(rows), count, index)) for index in range(count)] if count else [rows]
    for partition in partitions:
        with partition._writing(split, None) as (features, tables):
            tables = writer.with_media(tables, features)
            for shard in split_by_size(tables, features, most_bytes) if most_bytes else [tables]:
                yield features, shard
