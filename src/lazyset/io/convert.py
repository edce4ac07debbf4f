"""Files that cannot seek, converted once to Arrow files in the cache, which a `Dataset` then maps."""

import json
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, groupby
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from lazyset.errors import DatasetGenerationError
from lazyset.features import Features
from lazyset.features.schema import storage_schema
from lazyset.io.formats.arrow.reader import ArrowReader
from lazyset.io.fs.files import DataFile, download
from lazyset.io.reader import Reader
from lazyset.io.schema_rule import conform_file
from lazyset.plan.identity import identity_of, unique_identity
from lazyset.plan.source import START, SourceBatch
from lazyset.runtime.threads import thread_count
from lazyset.store.atomic import atomic_file
from lazyset.store.entries import LABEL, note_growth, use
from lazyset.store.leases import held_parts, locked

_LAYOUT_VERSION = 3
_FEW_FILES = 32
_SMALL_FILE_BYTES, _BUNDLE_BYTES, _USUAL_INFLATION = 512 << 10, 8 << 20, 8
_SMALL_BATCH_BYTES, _JOINED_BATCH_BYTES = 512 << 10, 4 << 20


class Run(NamedTuple):
    """Consecutive files with the same features. A file whose types widen is alone, with a part for each step."""

    first: Reader
    parts: Sequence[Reader]
    file_rows: list[int]
    """How many rows each of the files has."""
    identity: str


class _Layout(NamedTuple):
    """What an entry's file `layout` says. Writing it is what puts a conversion in place of the one before."""

    prefix: str
    """What the name of each part begins with."""
    forced: bool
    """Whether it was made although the files seemed unchanged, and so may hold other rows than the one before."""
    runs: list[tuple[int, int, list[int]]]
    """The place of each run's first file, its number of parts, and the rows in each of its files."""


class _Rows(NamedTuple):
    features: Features
    table: pa.Table


def bundles(readers: Sequence[Reader]) -> list[list[Reader]]:
    """Returns groups of files that share a cache entry.

    An entry costs as much as parsing 100 kB, so many small files share one.
    """
    if len(readers) <= _FEW_FILES:
        return [[reader] for reader in readers]
    found: list[list[Reader]] = []
    room = 0
    for reader in readers:
        size = (reader.file.stamp[0] or 0) * (1 if reader.file.seekable else _USUAL_INFLATION)
        small = reader.file.stamp[0] is not None and size <= _SMALL_FILE_BYTES
        if not small or room <= 0:
            found.append([])
            room = _BUNDLE_BYTES if small else 0
        found[-1].append(reader)
        room -= size
    return found


def convert(
    bundle: Sequence[Reader], *, cache: Path, target: Features | None, again: bool, advance: Callable[[int], None]
) -> list[Run]:
    """Returns the files as mapped Arrow files, in the types of `target` or else in those that they have."""
    folder = cache / entry_name(bundle, target)
    use(folder, bundle[0])
    with locked(folder / "lock"):
        if not again and (runs := _open_runs(folder, bundle)) is not None:
            return runs
        _write_entry(folder, bundle, target, again, advance)
        if (runs := _open_runs(folder, bundle)) is None:
            raise OSError(f"The cache entry {str(folder)!r} was damaged as it was written. Check the disk.")
    note_growth(sum(part.file.stamp[0] or 0 for part in parts_of(runs)))
    return runs


def entry_name(bundle: Sequence[Reader], target: Features | None) -> str:
    """Returns the name under which the copy of these files is kept."""
    how = bundle[0].identity_with(bundle[0].options, bundle[0].declared)
    return identity_of(_LAYOUT_VERSION, how, target, [reader.file.identity for reader in bundle])


def _write_entry(
    folder: Path, bundle: Sequence[Reader], target: Features | None, forced: bool, advance: Callable[[int], None]
) -> None:
    """Converts the files into `folder`. Earlier conversions stay while a dataset in any process reads them."""
    first, layout = bundle[0], _Layout(unique_identity(), forced, [])
    download(reader.file for reader in bundle)
    try:
        runs = _runs(bundle, target) if len(bundle) > 1 else [(0, _read(first, target, Features()), [])]
        for start, rows, file_rows in runs:
            count = _write_parts(partial(_part_path, folder, layout.prefix, start), rows, advance)
            layout.runs.append((start, count, file_rows))
        label = f"{first.name} {first.file}" + f" and {len(bundle) - 1} more" * (len(bundle) > 1)
        (folder / LABEL).write_text(label, encoding="utf-8", errors="replace")
        with atomic_file(os.fspath(folder / "layout")) as file:
            file.write(json.dumps(layout).encode())
    except BaseException:
        for path in folder.glob(f"{layout.prefix}-*"):
            path.unlink(missing_ok=True)
        raise
    if earlier := [path for path in folder.glob("*.arrow") if not path.name.startswith(layout.prefix)]:
        wanted = held_parts(folder)
        for path in earlier:
            if path.name.partition("-")[0] not in wanted:
                path.unlink(missing_ok=True)


def _read(reader: Reader, target: Features | None, guess: Features) -> Iterator[_Rows]:
    reader.threads = 1 if (reader.file.stamp[0] or 0) <= _SMALL_FILE_BYTES else thread_count()
    for batch in _without_early_empties(reader.scan(None, START, target or guess)):
        features = target or batch.features
        table = batch.table
        if target or not table.schema.equals(storage_schema(features)):
            table = conform_file(table, features, batch.cursor.row, str(reader.file))
        yield _Rows(features, table)
    reader.file.verify()


def _without_early_empties(batches: Iterable[SourceBatch]) -> Iterator[SourceBatch]:
    """Yields the batches that have rows, and the last in any case, since it names every column."""
    batch = None
    for batch in batches:
        if batch.table.num_rows:
            yield batch
    if batch and not batch.table.num_rows:
        yield batch


def _runs(bundle: Sequence[Reader], target: Features | None) -> Iterator[tuple[int, Iterable[_Rows], list[int]]]:
    """Yields for each run the place of its first file, its rows, and how many of them each file has."""
    files: list[list[_Rows]] = []
    for reader in bundle:
        guess = files[-1][-1].features if reader.widens_expected and files and files[-1] else Features()
        files.append(list(_read(reader, target, guess)))

    def shared_features(place: int) -> Features | int:
        batches = files[place]
        return batches[0].features if batches and batches[0].features == batches[-1].features else place

    for _, run in groupby(range(len(files)), shared_features):
        places = list(run)
        file_rows = [sum(rows.table.num_rows for rows in files[place]) for place in places]
        yield places[0], chain.from_iterable(files[place] for place in places), file_rows


def _write_parts(path_of: Callable[[int], str], rows: Iterable[_Rows], advance: Callable[[int], None]) -> int:
    count = 0
    for features, alike in groupby(rows, lambda each: each.features):
        schema = storage_schema(features).with_metadata(features.arrow_schema.metadata)
        with pa.OSFile(path_of(count), "wb") as sink, pa.ipc.new_file(sink, schema) as writer:
            for table in _joined(each.table.select(list(features)) for each in alike):
                writer.write_table(table)
                advance(table.num_rows)
        count += 1
    return count


def _joined(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """Yields the tables with small ones joined, since every batch costs its reader a little."""
    small: list[pa.Table] = []
    nbytes = 0
    for table in tables:
        size = table.get_total_buffer_size()
        if small and (size > _SMALL_BATCH_BYTES or nbytes > _JOINED_BATCH_BYTES):
            yield pa.concat_tables(small).combine_chunks()
            small, nbytes = [], 0
        if size > _SMALL_BATCH_BYTES or not table.num_columns:
            yield table
        else:
            small.append(table)
            nbytes += size
    if small:
        yield pa.concat_tables(small).combine_chunks()


def _part_path(folder: Path, prefix: str, start: int, number: int) -> str:
    return os.fspath(folder / f"{prefix}-{start}-{number}.arrow")


def _open_runs(folder: Path, bundle: Sequence[Reader]) -> list[Run] | None:
    """Returns the runs of a cache entry, or None if it is absent or damaged."""
    try:
        layout, runs = _Layout(*json.loads((folder / "layout").read_text())), []
        identity = folder.name + layout.prefix * layout.forced
        for start, count, file_rows in layout.runs:
            parts = [ArrowReader(DataFile(_part_path(folder, layout.prefix, start, n))) for n in range(count)]
            for part in parts:
                part.is_trusted = True
                use(folder, part.file, layout.prefix)
            rows = sum(group.num_rows for part in parts for group in part.segments or ())
            runs.append(Run(bundle[start], parts, file_rows or [rows], identity))
        return runs if all(part.mapped for part in parts_of(runs)) else None
    except (OSError, ValueError, TypeError, IndexError, DatasetGenerationError):
        return None


def parts_of(runs: Iterable[Run]) -> list[Reader]:
    return [part for run in runs for part in run.parts]
