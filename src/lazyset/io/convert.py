"""Files that cannot seek, converted once to Arrow files in the cache, which a `Dataset` then maps."""

import os
from collections.abc import Callable
from itertools import groupby
from pathlib import Path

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
from lazyset.plan.source import START

_LAYOUT_VERSION = 1


def convert(
    reader: Reader, *, cache: Path, target: Features | None, again: bool, advance: Callable[[int], None]
) -> list[ArrowReader]:
    """The file's rows as `target`, or in their own types: a new part begins wherever those widen."""
    file = reader.file
    name = reader.name, reader.options_digest, str(file), file.stamp, file.signature
    folder = cache / digest(_LAYOUT_VERSION, *name, describe(target), describe(reader.declared))
    again = again or file.stamp[1] is None  # Nothing would tell that it had changed.
    if not again and (parts := _open_parts(folder)) is not None:
        return parts
    with atomic_folder(folder, replace=folder.exists()) as scratch:
        pieces = reader.scan(None, START, target or Features())
        count = 0
        for features, run in groupby(pieces, lambda piece: target or piece.features):
            schema = storage_schema(features).with_metadata(features.arrow_schema.metadata)
            with (
                pa.OSFile(os.fspath(scratch / f"{count}.arrow"), "wb") as sink,
                pa.ipc.new_file(sink, schema) as writer,
            ):
                for piece in run:
                    table = conform_file(piece.table, features, piece.cursor.row, str(file))
                    writer.write_table(table)
                    advance(table.num_rows)
            count += 1
        file.verify()
        (scratch / LABEL).write_text(f"{reader.name} {file}", encoding="utf-8", errors="replace")
        (scratch / "parts").write_text(str(count))
    parts = _open_parts(folder)
    if parts is None:
        raise OSError(f"The cache entry {str(folder)!r} was damaged as it was written. Check the disk and load again.")
    note_growth(sum(part.file.stamp[0] or 0 for part in parts))
    return parts


def _open_parts(folder: Path) -> list[ArrowReader] | None:
    """None if the entry is absent or damaged."""
    try:
        count = int((folder / "parts").read_text())
        parts = [ArrowReader(DataFile(os.fspath(folder / f"{number}.arrow"))) for number in range(count)]
        for part in parts:
            use(folder, part.file)
        return parts if all(part.mapped for part in parts) else None
    except (OSError, ValueError, DatasetGenerationError):
        return None
