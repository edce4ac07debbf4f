"""Samples as a table.

A member is decoded by its last extension. Whatever is not listed here stays bytes, pickles above all.
"""

import gzip
import io
import json
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lazyset.features import Audio, Feature, Features, Image, Value, Video
from lazyset.features.arrays import columns_of, make_struct, make_table
from lazyset.features.media.base import Media
from lazyset.features.types import storage_type
from lazyset.io.formats.json.records import Tables
from lazyset.io.formats.webdataset.samples import Samples
from lazyset.io.fs.tar import Archive
from lazyset.io.limits import check_column_count, check_record_size, most_record_bytes
from lazyset.io.reader import Reader

_TEXT, _BYTES, _INTEGER = Value("string"), Value("binary"), Value("int64")
_PLAIN: dict[str, Feature] = {
    **dict.fromkeys(["txt", "text", "transcript"], _TEXT),
    **{extension[1:]: kind() for kind in (Image, Audio, Video) for extension in kind.extensions},
}


def _load_array(body: bytes) -> Any:
    loaded = np.load(io.BytesIO(body), allow_pickle=False)
    return loaded if isinstance(loaded, np.ndarray) else dict(loaded)


_PARSERS: dict[str, Callable[[bytes], Any]] = {
    **dict.fromkeys(["cls", "cls2", "index", "inx", "id"], int),
    **dict.fromkeys(["json", "jsn"], json.loads),
    **dict.fromkeys(["npy", "npz"], _load_array),
}


class Columns:
    """Builds tables, each with the columns of those before it. A column that is not `wanted` is all null."""

    def __init__(self, reader: Reader, wanted: Callable[[str], bool], expected: Features) -> None:
        self._reader, self._wanted, self._tables = reader, wanted, Tables(reader, expected)
        self._seen = dict.fromkeys(["__key__", "__url__"])
        self._url = pa.scalar(str(reader.file), pa.large_string())

    def table(self, archive: Archive, samples: Samples, row: int) -> tuple[pa.Table, Features]:
        self._seen |= dict.fromkeys(samples.names)
        with self._reader.reading(where := f"sample {samples.key(0)!r} or a later one"):
            check_column_count(len(self._seen))
            absent = pa.nulls(len(samples), pa.large_binary())
            bodies = dict.fromkeys(self._seen, absent) | samples.bodies(archive, self._wanted)
            values = {
                name: self._parsed(samples, name, bodies[name], _PARSERS[_extension(name)])
                for name in self._seen
                if is_parsed(name) and not self._stays_raw(name)
            }
            columns = self._typed(values, row, where)
            features = dict(self._tables.features) | {"__key__": _TEXT, "__url__": _TEXT}
            columns["__key__"] = samples.keys
            columns["__url__"] = pa.repeat(self._url, len(samples))
            for name in self._seen:
                if name not in columns:
                    features[name] = _BYTES if self._stays_raw(name) else _PLAIN.get(_extension(name), _BYTES)
                    columns[name] = self._plain(samples, name, bodies[name], features[name])
        table = make_table({name: columns[name] for name in self._seen}, len(samples))
        return table, Features({name: features[name] for name in self._seen})

    def _stays_raw(self, name: str) -> bool:
        declared = self._reader.declared.get(name)
        return isinstance(declared, Value) and storage_type(declared) in (pa.large_binary(), pa.large_string())

    def _typed(self, values: dict[str, list[Any]], row: int, where: str) -> dict[str, Any]:
        if all(not content_decides_type(name) and self._tables.features.get(name) == _INTEGER for name in values):
            with suppress(OverflowError):  # Only a huge number can change the type of a label.
                return {name: pa.array(cells, pa.int64()) for name, cells in values.items()}
        records = [dict(zip(values, cells, strict=True)) for cells in zip(*values.values(), strict=True)]
        return columns_of(self._tables.of(records, row, where))

    def _plain(self, samples: Samples, name: str, bodies: pa.Array, feature: Feature) -> pa.Array:
        if feature == _TEXT:
            return self._text(samples, name, bodies)
        if _is_packed(name):
            bodies = pa.array(self._parsed(samples, name, bodies, bytes), pa.large_binary())
        if not isinstance(feature, Media):
            return bodies
        paths = pc.binary_join_element_wise(samples.keys, *(pa.scalar(s, pa.large_string()) for s in (name, ".")))
        return make_struct({"bytes": bodies, "path": paths}, len(samples), bodies.is_null())

    def _text(self, samples: Samples, name: str, bodies: pa.Array) -> pa.Array:
        if not _is_packed(name):
            with suppress(pa.ArrowInvalid):  # Python says which member is not UTF-8.
                text = bodies.cast(pa.large_string())
                if not pc.starts_with(text, "\ufeff").true_count:
                    return text
        values = self._parsed(samples, name, bodies, lambda body: body.decode("utf-8-sig"))
        return pa.array(values, pa.large_string())

    def _parsed(self, samples: Samples, name: str, bodies: pa.Array, parse: Callable[[bytes], Any]) -> list[Any]:
        values: list[Any] = []
        packed = _is_packed(name)
        try:
            for body in bodies.to_pylist():
                values.append(body if body is None else parse(_unpacked(body) if packed else body))
        except (ValueError, OSError, EOFError, zlib.error) as error:
            way_out = f"Correct it, or declare {name!r} as Value('binary') in features=."
            raise self._reader.unreadable(f"member '{samples.key(len(values))}.{name}'", error, way_out) from None
        return values


@lru_cache(1024)
def is_parsed(column: str) -> bool:
    return _extension(column) in _PARSERS


def content_decides_type(column: str) -> bool:
    return _PARSERS.get(_extension(column), int) is not int


@lru_cache(1024)
def _extension(column: str) -> str:
    return column.lower().removesuffix(".gz").rpartition(".")[2]


def _is_packed(column: str) -> bool:
    return column.endswith((".gz", ".GZ"))


def _unpacked(body: bytes) -> bytes:
    with gzip.open(io.BytesIO(body)) as stream:
        content = b"".join(islice(iter(lambda: stream.read(1 << 20), b""), (most_record_bytes() >> 20) + 1))
    check_record_size(len(content))
    return content
