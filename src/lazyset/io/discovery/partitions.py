"""Folders named `key=value`, as Spark, Hive and pyarrow write them. Each key is a column that the files leave out."""

import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq

from lazyset.features import Feature, Features, Value
from lazyset.features.cast import cast_column
from lazyset.features.types import storage_type

NO_VALUE = "__HIVE_DEFAULT_PARTITION__"

_FOLDER = re.compile(r"([^=]+)=([^=]*)")
_SPELLINGS = {
    "int64": re.compile(r"0|-?[1-9]\d{0,17}"),
    "float64": re.compile(r"-?(0|[1-9]\d{0,8})\.(0|\d{0,5}[1-9])"),
    "bool": re.compile(r"true|false"),
}
"""Only a spelling that the value gives back makes a column more than text. `007` and `1.10` stay as they are."""
_NOTE = b"lazyset.partition"


class PartitionNote(NamedTuple):
    """What lazyset writes in the footer of a partition's file, since its folders' names cannot tell it."""

    columns: Sequence[str]
    """All of them in their order, the keys too."""
    keys: Features
    values: Sequence[str | None]
    """That of each key as text. A folder's name has only the start of a long one."""

    def encoded(self) -> dict[bytes, bytes]:
        return {_NOTE: json.dumps(self._asdict() | {"keys": self.keys.to_dict()}).encode()}

    @classmethod
    def of(cls, schema: pa.Schema) -> "PartitionNote | None":
        """Returns the note in a file's schema, or None if it has none that can be read."""
        with suppress(AttributeError, KeyError, TypeError, ValueError):
            note = json.loads((schema.metadata or {})[_NOTE])
            return cls(list(note["columns"]), Features.from_dict(note["keys"]), list(note["values"]))
        return None


def partition_of(path: str) -> dict[str, str | None]:
    """Returns the keys and values that the folders in a relative path name."""
    matches = filter(None, map(_FOLDER.fullmatch, path.split("/")[:-1]))
    return {unquote(match[1]): None if match[2] == NO_VALUE else unquote(match[2]) for match in matches}


def partition_table(
    partitions: Sequence[Mapping[str, str | None]], declared: Features | None, noted: Features
) -> tuple[pa.Table, Features]:
    """Returns a row for each file and a column for each key, with their features. `noted` has those that are known."""
    columns, features = {}, Features()
    for key in dict.fromkeys(key for partition in partitions for key in partition):
        values = [partition.get(key) for partition in partitions]
        if declared is None or key in declared:
            features[key] = (noted.get(key) or _inferred(values)) if declared is None else declared[key]
            array = pa.array(values, pa.large_string())
            if key in noted and array.null_count < len(array):  # A class is written as its number, not its name.
                array = array.cast(storage_type(noted[key]))
            columns[key] = cast_column(array, features[key], key)
    return pa.table(columns), features


def may_pass(table: pa.Table, filters: Any) -> list[int]:
    """Returns the rows of a `partition_table` whose files may hold rows that pass `filters=`."""
    numbered, everything = table.append_column("", pa.array(range(table.num_rows))), list(range(table.num_rows))
    if isinstance(filters, list):  # The terms about other columns may hold for any file.
        alternatives = [filters] if isinstance(filters[0][0], str) else filters
        filters = [[term for term in terms if term[0] in table.column_names] for terms in alternatives]
        if not all(filters):
            return everything
    try:
        return numbered.filter(pq.filters_to_expression(filters))[""].to_pylist()
    except pa.ArrowException:  # It reads another column too.
        return everything


def _inferred(values: Sequence[str | None]) -> Feature:
    texts = {value for value in values if value is not None}
    kinds = (dtype for dtype, spelling in _SPELLINGS.items() if texts and all(map(spelling.fullmatch, texts)))
    return Value(next(kinds, "string"))
