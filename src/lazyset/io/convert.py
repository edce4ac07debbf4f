"""Files that cannot seek, converted once to Arrow files in the cache, which a `Dataset` then maps."""

import json
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, groupby
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from lazyset.errors import DatasetGenerationError
from lazyset.features import Features
from lazyset.features.schema import storage_schema
from lazyset.io.atomic import atomic_folder
from lazyset.io.cache import LABEL, note_growth, use
from lazyset.io.files import DataFile
from lazyset.io.formats.arrow import ArrowReader
from lazyset.io.reader import Reader
from lazyset.io.schema_rule import conform_file
from lazyset.plan.fingerprint import describe, digest
from lazyset.plan.source import START, Piece

_LAYOUT_VERSION = 2
_FEW_FILES = 32
_SMALL_FILE_BYTES, _BUNDLE_BYTES, _USUAL_INFLATION = 512 << 10, 8 << 20, 8
_SMALL_BATCH_BYTES, _JOINED_BATCH_BYTES = 512 << 10, 4 << 20


class Run(NamedTuple):
    """Consecutive files with the same features. A file whose types widen is alone, with a part for each step."""

    first: Reader
    parts: list[ArrowReader]


class _Rows(NamedTuple):
    features: Features
    table: pa.Table


def bundles(readers: Sequence[Reader]) -> list[list[Reader]]:
    """The files that share a cache entry. An entry costs as much as parsing 100 kB, so many small files share one."""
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
    """The rows of the files as `target`, or in their own types."""
    first = bundle[0]
    files = [(str(reader.file), reader.file.stamp, reader.file.signature) for reader in bundle]
    how = first.name, first.options_digest, describe(target), describe(first.declared)
    folder = cache / digest(_LAYOUT_VERSION, how, files)
    again = again or any(reader.file.stamp[1] is None for reader in bundle)  # Nothing would tell that it had changed.
    if not again and (runs := _open_runs(folder, bundle)) is not None:
        return runs
    with atomic_folder(folder, replace=folder.exists()) as scratch:
        runs_of_rows = _runs(bundle, target) if len(bundle) > 1 else [(0, _read(first, target, Features()))]
        layout = [(start, _write_parts(scratch, start, rows, advance)) for start, rows in runs_of_rows]
        label = f"{first.name} {first.file}" + f" and {len(bundle) - 1} more" * (len(bundle) > 1)
        (scratch / LABEL).write_text(label, encoding="utf-8", errors="replace")
        (scratch / "parts").write_text(json.dumps(layout))
    if (runs := _open_runs(folder, bundle)) is None:
        raise OSError(f"The cache entry {str(folder)!r} was damaged as it was written. Check the disk and load again.")
    note_growth(sum(part.file.stamp[0] or 0 for part in parts_of(runs)))
    return runs


def _read(reader: Reader, target: Features | None, guess: Features) -> Iterator[_Rows]:
    for piece in _without_early_empties(reader.scan(None, START, target or guess)):
        features = target or piece.features
        table = piece.table
        if target or not table.schema.equals(storage_schema(features)):
            table = conform_file(table, features, piece.cursor.row, str(reader.file))
        yield _Rows(features, table)
    reader.file.verify()


def _without_early_empties(pieces: Iterable[Piece]) -> Iterator[Piece]:
    """An empty piece only names columns, which a later one does too, and in their real types."""
    piece = None
    for piece in pieces:
        if piece.table.num_rows:
            yield piece
    if piece and not piece.table.num_rows:
        yield piece


def _runs(bundle: Sequence[Reader], target: Features | None) -> Iterator[tuple[int, Iterable[_Rows]]]:
    """The rows of each run, with the place of its first file."""
    files: list[list[_Rows]] = []
    for reader in bundle:
        guess = files[-1][-1].features if reader.widens_expected and files and files[-1] else Features()
        files.append(list(_read(reader, target, guess)))

    def shared_features(place: int) -> Features | int:
        own = files[place]
        return own[0].features if own and own[0].features == own[-1].features else place

    for _, run in groupby(range(len(files)), shared_features):
        places = list(run)
        yield places[0], chain.from_iterable(files[place] for place in places)


def _write_parts(folder: Path, start: int, rows: Iterable[_Rows], advance: Callable[[int], None]) -> int:
    count = 0
    for features, alike in groupby(rows, lambda each: each.features):
        schema = storage_schema(features).with_metadata(features.arrow_schema.metadata)
        with pa.OSFile(_part_path(folder, start, count), "wb") as sink, pa.ipc.new_file(sink, schema) as writer:
            for table in _joined(each.table.select(list(features)) for each in alike):
                writer.write_table(table)
                advance(table.num_rows)
        count += 1
    return count


def _joined(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """With small tables made into one batch, since every batch costs its reader a little."""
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


def _part_path(folder: Path, start: int, number: int) -> str:
    return os.fspath(folder / f"{start}-{number}.arrow")


def _open_runs(folder: Path, bundle: Sequence[Reader]) -> list[Run] | None:
    """None if the entry is absent or damaged."""
    try:
        runs = [
            Run(bundle[start], [ArrowReader(DataFile(_part_path(folder, start, number))) for number in range(count)])
            for start, count in json.loads((folder / "parts").read_text())
        ]
        for part in parts_of(runs):
            use(folder, part.file)
        return runs if all(part.mapped for part in parts_of(runs)) else None
    except (OSError, ValueError, TypeError, IndexError, DatasetGenerationError):
        return None


def parts_of(runs: Iterable[Run]) -> list[ArrowReader]:
    return [part for run in runs for part in run.parts]
