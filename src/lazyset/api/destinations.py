"""Where an export goes: a path, a URL, an open file, or a folder of shards."""

import io
import os
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import dataclass
from functools import partial
from typing import IO, Any, TypeGuard

import pyarrow as pa

from lazyset.api.arguments import at_least, names_of
from lazyset.features import Features
from lazyset.io.embedding import embedded, holds_media
from lazyset.io.encoders import Encoder
from lazyset.io.fs.file_systems import file_system
from lazyset.io.partitioning import require_keys
from lazyset.io.shard_files import ShardFiles
from lazyset.io.shard_folder import ShardFolder
from lazyset.io.writer_options import is_append
from lazyset.physical.cluster.job import workers_for_rows
from lazyset.physical.cluster.shards import write_shards
from lazyset.physical.parallel_export import FilesFor, Sharding, Written, reported, write_spans
from lazyset.physical.workers import Workers
from lazyset.plan.node import Node
from lazyset.progress import progress
from lazyset.store.atomic import atomic_file
from lazyset.utils.py_utils import convert_file_size_to_int

Destination = str | bytes | os.PathLike[str] | IO[bytes]

_SHARD_SIZE = "500MB"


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
        raise IsADirectoryError(f"{path!r} is a folder. Name a file, or pass max_shard_size or num_shards.")
    return atomic_file(path, fs)


@dataclass(frozen=True)
class Export:
    """An export to one file, or with `sharding` to a folder."""

    destination: Destination
    storage_options: dict[str, Any] | None
    encoder: Encoder
    split: str
    sharding: Sharding | None
    partition_by: tuple[str, ...]
    appends: bool

    @classmethod
    def of(
        cls,
        destination: Destination,
        storage_options: dict[str, Any] | None,
        encoder: Encoder,
        split: str,
        *,
        mode: str,
        max_shard_size: int | str | None,
        num_shards: int | None = None,
        partition_by: str | Iterable[str] | None = None,
    ) -> "Export":
        """Returns the export that a method's arguments ask for."""
        keys, appends = names_of(partition_by), is_append(mode)
        is_sharded = bool(keys) or max_shard_size is not None or num_shards is not None
        if appends and not is_sharded and not _is_folder(destination, storage_options):
            raise ValueError(
                f"mode={mode!r} adds shards to a folder, so name one. To append to a single text file, pass a file "
                "from open(path, 'ab'), and no mode."
            )
        sharding = sharding_of(max_shard_size, num_shards) if is_sharded or appends else None
        if sharding and not is_path(destination):
            raise TypeError("Shards go into a folder, so give its path rather than an open file.")
        return cls(destination, storage_options, encoder, split, sharding, keys, appends)

    def write(self, features: Features, tables: Iterable[pa.Table], total: int | None = None) -> int:
        """Writes the tables in this process, and returns what the encoder counts for them."""
        with progress(f"Writing {self.encoder.label}", total) as advance:
            tables = reported(tables, advance)

            def write_here(files_for: FilesFor) -> Written:
                files = files_for(features)
                return Written(files.write(tables, features), files.features)

            if self.sharding:
                return self._to_folder(write_here)
            with opened(self.destination, self.storage_options) as sink:
                tables = embedded(tables, features) if self.encoder.embeds_media else tables
                return self.encoder(sink, tables, features, {})

    def write_spans(self, plan: Node, workers: Workers) -> int:
        """Does what `write` does, with spans of the rows read and written apart, by the workers if there are any."""
        if not self.sharding:
            raise ValueError("Workers write shards into a folder. Give its path, and max_shard_size or num_shards.")
        label, one_each = f"Writing {self.encoder.label}", holds_media(plan.features)  # Nothing tells what media weigh.
        return self._to_folder(partial(shards_of, plan, self.sharding, workers, label, one_each=one_each))

    def _to_folder(self, write: Callable[[FilesFor], Written]) -> int:
        assert self.sharding and is_path(self.destination)
        encoder, keys = self.encoder, self.partition_by
        fs, path = file_system(os.fsdecode(self.destination), self.storage_options)
        if (fs or os.path).isfile(path):
            raise FileExistsError(f"{path!r} is a file. Shards go into a folder, so name another path.")
        folder = ShardFolder(path, fs, self.split, encoder, keys, appends=self.appends)
        most_bytes, stack = self.sharding.most_bytes, ExitStack()

        def files_for(features: Features) -> ShardFiles:
            if keys:
                require_keys(keys, features)
            stack.close()
            stack.enter_context(folder.draft)  # Only now, so that a failure in earlier steps leaves no folder.
            stored = folder.features_for(features)
            return ShardFiles(folder.draft.path, fs, encoder, stored, most_bytes, keys, encoder.embeds_media)

        with stack:
            shards, features = write(files_for)
            folder.publish(shards, features)
        return sum(shard.nbytes for shard in shards)


def shards_of(
    plan: Node, sharding: Sharding, workers: Workers, label: str, files_for: FilesFor, *, one_each: bool
) -> Written:
    """Returns a plan's rows as files: written by the user's workers, or else by the cluster's, or else here."""
    if not workers and (cluster := workers_for_rows(plan)):
        return write_shards(plan, sharding, files_for, cluster, one_each=one_each)
    return write_spans(plan, sharding, files_for, workers, label, one_each=one_each)


def is_path(destination: Destination) -> TypeGuard[str | bytes | os.PathLike[str]]:
    return isinstance(destination, str | bytes | os.PathLike)


def _is_folder(destination: Destination, storage_options: dict[str, Any] | None) -> bool:
    """Returns whether it is a folder, or a path without an extension and so meant as one."""
    if not is_path(destination):
        return False
    fs, path = file_system(url := os.fsdecode(destination), storage_options)
    return not os.path.splitext(url)[1] or bool((fs or os.path).isdir(path))


def _shard_bytes(max_shard_size: int | str) -> int:
    return at_least(1, "max_shard_size", convert_file_size_to_int(max_shard_size))
