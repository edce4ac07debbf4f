"""The columns that a row gets from its file's path: those of `key=value` folders, and the path itself."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress

import pyarrow as pa

from lazyset.errors import DatasetGenerationError
from lazyset.features import Features, Value
from lazyset.features.arrays import columns_of, make_table
from lazyset.features.cast import cast_column
from lazyset.io.discovery.partitions import PartitionNote, partition_of, partition_table
from lazyset.io.formats.parquet.reader import ParquetReader
from lazyset.io.fs.files import DataFile
from lazyset.io.open_files import Constants, Opening, require_free

_PARTITIONED = re.compile(r"(.*?)/((?:[^/=]+=[^/=]*/)+[^/]+)")
_SHORTENED = re.compile(r"~[0-9a-f]{16}/")


def path_columns(
    found: Sequence[DataFile], files: Sequence[DataFile], opening: Opening, file_column: str | None
) -> tuple[pa.Table, Constants] | None:
    """Returns a row for each file, and those as constants, or None if there are no such columns.

    `found` has the files as they were listed, and `files` the same as they will be read.
    """
    partitions = [partition_of(file.found_as) for file in found]
    notes = _notes(files, partitions) if opening.format is ParquetReader else {}
    if file_column is None and not any(partitions):
        return None
    noted = Opening(ParquetReader, union_by_name=True).rule.unite((name, note.keys) for name, note in notes.items())
    table, features = partition_table(partitions, opening.declared, noted)
    if file_column is not None:
        require_free(file_column, features)
        features[file_column] = (opening.declared or Features()).get(file_column, Value("string"))
        paths = cast_column(pa.array(map(str, found), pa.large_string()), features[file_column], file_column)
        table = make_table(columns_of(table) | {file_column: paths}, len(files))
    rows = {str(file): table.slice(number, 1) for number, file in enumerate(files)}
    order = next((note.columns for note in notes.values()), ())
    return (table, Constants(features, rows, order, file_column)) if features else None


def _notes(files: Sequence[DataFile], partitions: list[dict[str, str | None]]) -> dict[str, PartitionNote]:
    """Returns a note for each of lazyset's exports among the files, and completes the `partitions` of their files.

    Only one footer of an export is read, and those of the files whose folders have a value cut short.
    """
    notes: dict[str, PartitionNote | None] = {}
    for file, partition in zip(files, partitions, strict=True):
        if "=" not in file.path or not (match := _PARTITIONED.fullmatch(str(file).replace(os.sep, "/"))):
            continue
        root, rest = match.groups()
        if root not in notes:
            notes[root] = _note_of(file)
        folders = partition_of(rest)
        # Another program may have carried the note over to other folders.
        if (note := notes[root]) and note.keys.keys() <= folders.keys():
            own = _note_of(file) if _SHORTENED.search(rest) else None
            partition |= zip(own.keys, own.values, strict=False) if own else {key: folders[key] for key in note.keys}
    return {root: note for root, note in notes.items() if note}


def _note_of(file: DataFile) -> PartitionNote | None:
    with suppress(DatasetGenerationError):  # Opening the files reports it, or with `on_bad_files` passes over it.
        return PartitionNote.of(ParquetReader(file).schema)
    return None
