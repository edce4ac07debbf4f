"""Dividing rows by the values of some columns, and naming a `key=value` folder for each part."""

import hashlib
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, groupby
from urllib.parse import quote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lazyset.config import BATCH_BYTES
from lazyset.errors import SchemaError, require_columns
from lazyset.features import ClassLabel, Features, Value
from lazyset.features.arrays import concat_tables, single_array, take_rows
from lazyset.features.dtypes import is_number, is_text
from lazyset.features.schema import storage_schema
from lazyset.features.types import storage_type
from lazyset.io.discovery.partitions import NO_VALUE
from lazyset.io.discovery.splits import SPLIT_WORDS
from lazyset.io.formats.parquet.writer import split_by_size
from lazyset.store.spill import spill

Partition = tuple[str | None, ...]
"""The value of each key, as text."""

_KEY_TYPES = (
    is_text, is_number, pa.types.is_boolean, pa.types.is_date, pa.types.is_timestamp, pa.types.is_decimal,
    pa.types.is_null,
)  # fmt: skip
_LONGEST_KEY, _LONGEST_FOLDER = 100, 240
_WORDS = "|".join(word for words in SPLIT_WORDS.values() for word in words)
_MISREAD = re.compile(rf"(?<=[-._\d])(?=({_WORDS})($|[-._\d]))[a-z]|^(?=null$|{NO_VALUE}$).", re.IGNORECASE)
"""Matches the first letter of what a reader would take for the name of a split, or for None."""
_MISREAD_IN_KEY = re.compile(rf"(?:^|(?<=[-._\d]))(?=({_WORDS})[-._\d])[a-z]|^[._]", re.IGNORECASE)
"""Readers also pass over a folder that begins with a dot or an underscore."""


def require_keys(keys: Sequence[str], features: Features) -> None:
    require_columns(keys, features)
    if len(set(keys)) < len(keys) or len(keys) == len(features):
        raise ValueError(f"partition_by={list(keys)} must name each column once, and leave one for the files.")
    for key in keys:
        feature = features[key]
        if not isinstance(feature, Value | ClassLabel) or not any(test(storage_type(feature)) for test in _KEY_TYPES):
            raise SchemaError(
                f"Column {key!r} is {feature}, which cannot name a folder. Partition by text, numbers, booleans, "
                "classes, dates or timestamps."
            )
        if not 0 < len(_spelled_key(key)) <= _LONGEST_KEY:
            raise ValueError(f"The name of column {key!r} does not fit a folder's. Rename the column.")


def partitioned(
    tables: Iterable[pa.Table], features: Features, keys: Sequence[str]
) -> Iterator[tuple[Partition, Iterator[pa.Table]]]:
    """Yields each partition with its rows in order, less the keys. Without rows, there is one whose values are None.

    All rows first go to one temporary file, each batch sorted by partition. So any number of partitions can be
    written one after another, and each is one run of rows.
    """
    kept = storage_schema(Features({name: feature for name, feature in features.items() if name not in keys}))
    numbers: dict[Partition, int] = {}
    runs: list[np.ndarray] = []  # Each row has a partition's number, a batch's, a start and a length.

    def sorted_batches() -> Iterator[pa.Array]:
        for parts in filter(None, map(list, split_by_size(tables, features, BATCH_BYTES))):
            table = concat_tables(parts)
            partitions, codes = _partitions_in(table, keys)
            own = [numbers.setdefault(partition, len(numbers)) for partition in partitions]
            lengths = np.bincount(codes)
            runs.append(np.column_stack([own, np.full(len(own), len(runs)), lengths.cumsum() - lengths, lengths]))
            rows = take_rows(table.select(kept.names), np.argsort(codes, kind="stable"))
            yield pa.StructArray.from_arrays(list(map(single_array, rows.columns)), fields=list(kept))

    batches = [pa.Table.from_struct_array(batch) for batch in spill(sorted_batches(), pa.struct(kept))]
    if not runs:
        yield (None,) * len(keys), iter(())
        return
    index, partitions = np.concatenate(runs), list(numbers)
    for number, own in groupby(index[np.argsort(index[:, 0], kind="stable")], lambda run: run[0]):
        yield partitions[number], (batches[batch].slice(start, length) for _, batch, start, length in own)


def _partitions_in(table: pa.Table, keys: Sequence[str]) -> tuple[list[Partition], np.ndarray]:
    """Returns the distinct partitions, and each row's place among them."""
    texts = [_as_text(single_array(table[key])) for key in keys]
    codes = np.zeros(table.num_rows, np.int64)
    for text in texts:
        encoded = pc.dictionary_encode(text, null_encoding="encode")
        combined = codes * len(encoded.dictionary) + encoded.indices.to_numpy()
        _, firsts, codes = np.unique(combined, return_index=True, return_inverse=True)
    return list(zip(*(text.take(firsts).to_pylist() for text in texts), strict=True)), codes


def _as_text(values: pa.Array) -> pa.Array:
    if pa.types.is_timestamp(values.type) and values.type.tz:  # An old offset has seconds, which text leaves out.
        values = values.cast(pa.timestamp(values.type.unit, "UTC"))
    return values.cast(pa.large_string())


class FolderNames:
    """Names the folders of partitions so that no two differ only in case, which some disks do not tell apart."""

    def __init__(self, keys: Sequence[str], existing: Iterable[str]) -> None:
        self._keys = keys
        self._taken = {
            path.lower(): path for folder in existing for path in accumulate(folder.split("/"), "{}/{}".format)
        }

    def of(self, partition: Partition) -> str:
        """Returns the partition's path within the export."""
        path = ""
        for key, value in zip(self._keys, partition, strict=True):
            above = path and f"{path}/"
            path = above + _folder(key, value, escapes_case=False)
            if self._taken.setdefault(path.lower(), path) != path:
                path = above + _folder(key, value, escapes_case=True)
        return path


def _folder(key: str, value: str | None, *, escapes_case: bool) -> str:
    start = f"{_spelled_key(key)}="
    if value is None:
        return start + NO_VALUE

    def spelled(text: str) -> str:
        if escapes_case:
            return "".join(f"%{byte:02X}" for byte in text.encode())
        return _MISREAD.sub(_escaped, quote(text, safe=""))

    if len(name := start + spelled(value[:_LONGEST_FOLDER])) <= _LONGEST_FOLDER:
        return name
    end, head = "~" + hashlib.sha256(value.encode()).hexdigest()[:16], value[:40]
    while len(name := start + spelled(head) + end) > _LONGEST_FOLDER:
        head = head[:-1]
    return name


def _spelled_key(key: str) -> str:
    return _MISREAD_IN_KEY.sub(_escaped, quote(key, safe=""))


def _escaped(match: re.Match[str]) -> str:
    return f"%{ord(match[0]):02X}"
