"""WebDataset: tar archives in which consecutive files of one stem are a row, and each suffix is a column.

A member is decoded by its last extension. Whatever is not listed here stays bytes, pickles above all.
"""

import gzip
import io
import json
import warnings
import zlib
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from itertools import chain, islice
from typing import Any

import numpy as np
import pyarrow as pa

from lazyset.config import PIECE_BYTES
from lazyset.errors import DataWarning
from lazyset.features import Audio, Feature, Features, Image, Value, Video
from lazyset.features.arrays import columns_of, make_struct, make_table
from lazyset.features.media.base import Media
from lazyset.features.types import storage_type
from lazyset.io.formats.json.records import Tables
from lazyset.io.limits import check_column_count, check_record_size, most_record_bytes
from lazyset.io.reader import Reader
from lazyset.io.schema_rule import SURVEY_BYTES
from lazyset.io.tar import members
from lazyset.plan.source import START, Cursor, Piece

Sample = dict[str, Any]

# A survey of local archives goes on until it has passed both. That is 100,000 members if they are tiny.
_SURVEYED_HEADERS, _SURVEYED_LOCAL_BYTES = 10_000, 100 << 20
_FIRST_PIECE_BYTES = 256 << 10
_MOST_PIECE_ROWS = 4096
_REMEMBERED_SAMPLES = 4096
_TEXT, _BYTES = Value("string"), Value("binary")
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


class WebDatasetReader(Reader):
    name = "webdataset"
    extensions = (".tar",)
    unites_columns = True
    infers_types = True
    parses_in_python = True

    def scan(self, columns: Sequence[str] | None, start: Cursor, expected: Features) -> Iterator[Piece]:
        def wanted(column: str) -> bool:
            # One that the survey did not meet is read too, so that it is reported and not dropped.
            return column in (columns or ()) or not (self.declared or column in expected)

        everything = columns is None or (not self.declared and expected.keys() <= set(columns))
        return self._pieces(None if everything else lru_cache(1024)(wanted), start, expected)

    def survey(self) -> Iterator[Piece]:
        return self._pieces(_is_parsed, START, Features(), surveying=True)

    def _pieces(
        self, wanted: Callable[[str], bool] | None, start: Cursor, expected: Features, *, surveying: bool = False
    ) -> Iterator[Piece]:
        offset, row = start.bookmark or (0, 0)
        tables, seen = Tables(self, expected), dict.fromkeys(["__key__", "__url__"])
        seeks = self.file.seekable and not self.file.fs
        earlier: dict[str, tuple[str, ...]] = {}
        for first, nbytes, samples in self._batches(offset, wanted, seeks):
            self._refuse_scattered(samples, earlier)
            seen |= dict.fromkeys(chain.from_iterable(samples))
            # Unless their content decides their type, samples with the same members tell a survey the same.
            telling = samples
            if surveying and not any(_PARSERS.get(_extension(name), int) is not int for name in seen):
                telling = list({tuple(sample): sample for sample in samples}.values())
            with self.reading(f"sample {samples[0]['__key__']!r} or a later one"):
                check_column_count(len(seen))
                table, features = self._table(telling, list(seen), tables, row)
            headers = sum(map(len, samples)) - len(samples)
            cost = SURVEY_BYTES * min(nbytes / _SURVEYED_LOCAL_BYTES, headers / _SURVEYED_HEADERS)
            yield Piece(table, features, Cursor(row, (first, row)), int(cost) if seeks else 4 * nbytes)
            row += len(samples)

    def _refuse_scattered(self, samples: list[Sample], earlier: dict[str, tuple[str, ...]]) -> None:
        """A key may come again, but not with only members that it lacked. The first samples are enough to tell."""
        for sample in samples:
            if (members := earlier.get(key := sample["__key__"])) is None:
                if len(earlier) < _REMEMBERED_SAMPLES:
                    earlier[key] = tuple(sample)
            elif sample.keys().isdisjoint(members[1:]):
                way_out = "Make the archive again with tar --sort=name."
                raise self.unreadable(f"sample {key!r}", "its members are not next to each other", way_out)

    def _batches(
        self, offset: int, wanted: Callable[[str], bool] | None, seeks: bool
    ) -> Iterator[tuple[int, int, list[Sample]]]:
        """The offset, the size and the samples of each."""
        samples: list[Sample] = []
        sample: Sample = {"__key__": None}
        # Content that is passed over takes no memory.
        limit, most, at = _FIRST_PIECE_BYTES, PIECE_BYTES * (8 if wanted and seeks else 1), offset

        def place() -> str:
            return f"after sample {sample['__key__']!r}" if sample["__key__"] else f"byte {offset}"

        with self.file.content() as stream:
            found = members(
                stream,
                offset,
                None if wanted is None else lambda path: wanted(path.rpartition("/")[2].partition(".")[2]),
                seeks=seeks and stream.seekable(),
            )
            while True:
                with self.reading(place):
                    for at, path, body in found:
                        stem, _, column = path.rpartition("/")[2].partition(".")
                        if not stem or not column:
                            self._pass_over(path, hidden=not stem)
                        elif (key := path[: -len(column) - 1]) == sample["__key__"]:
                            if column in sample:
                                raise OSError(f"it has two members named {path!r}")
                            sample[column] = body
                        else:
                            samples.append(sample := {"__key__": key, column: body})
                            if len(samples) > _MOST_PIECE_ROWS or (at - offset > limit and len(samples) > 1):
                                break
                    else:
                        break
                yield offset, at - offset, samples[:-1]
                offset, samples, limit = at, [sample], min(limit * 4, most)
        if samples:
            yield offset, at - offset, samples

    def _table(self, samples: list[Sample], names: list[str], tables: Tables, row: int) -> tuple[pa.Table, Features]:
        parsed = [name for name in names if _extension(name) in _PARSERS and not self._stays_raw(name)]
        records: list[Sample] = [{} for _ in samples]
        for name in parsed:
            for record, value in zip(records, self._all_parsed(samples, name, _PARSERS[_extension(name)]), strict=True):
                record[name] = value
        columns = columns_of(tables.of(records, row, f"sample {samples[0]['__key__']!r} or a later one"))
        features = dict(tables.features) | {"__key__": _TEXT, "__url__": _TEXT}
        columns["__key__"] = pa.array([sample["__key__"] for sample in samples], pa.large_string())
        columns["__url__"] = pa.repeat(pa.scalar(str(self.file), pa.large_string()), len(samples))
        for name in names:
            if name not in columns:
                features[name] = _BYTES if self._stays_raw(name) else _PLAIN.get(_extension(name), _BYTES)
                columns[name] = self._plain_column(samples, name, features[name])
        return make_table({name: columns[name] for name in names}, len(samples)), Features(
            {n: features[n] for n in names}
        )

    def _stays_raw(self, name: str) -> bool:
        declared = self.declared.get(name)
        return isinstance(declared, Value) and storage_type(declared) in (pa.large_binary(), pa.large_string())

    def _plain_column(self, samples: list[Sample], name: str, feature: Feature) -> pa.Array:
        if feature == _TEXT:
            return pa.array(self._all_parsed(samples, name, _text), pa.large_string())
        bodies = self._all_parsed(samples, name, bytes)
        content = pa.array(bodies, pa.large_binary())
        if not isinstance(feature, Media):
            return content
        paths = pa.array([f"{sample['__key__']}.{name}" for sample in samples], pa.large_string())
        return make_struct({"bytes": content, "path": paths}, len(samples), content.is_null())

    def _all_parsed(self, samples: list[Sample], name: str, parse: Callable[[bytes], Any]) -> list[Any]:
        values, packed = [], _is_packed(name)
        try:
            for sample in samples:
                body = sample.get(name)
                values.append(body if body is None else parse(_unpacked(body) if packed else body))
        except (ValueError, OSError, EOFError, zlib.error) as error:
            way_out = f"Correct it, or declare {name!r} as Value('binary') in features=."
            raise self.unreadable(f"member '{samples[len(values)]['__key__']}.{name}'", error, way_out) from None
        return values

    def _pass_over(self, path: str, *, hidden: bool) -> None:
        if not hidden:
            message = f"{str(self.file)!r} has a member without a suffix, {path!r}, which belongs to no sample."
            warnings.warn(message, DataWarning, stacklevel=2)


@lru_cache(1024)
def _extension(column: str) -> str:
    return column.lower().removesuffix(".gz").rpartition(".")[2]


@lru_cache(1024)
def _is_parsed(column: str) -> bool:
    return _extension(column) in _PARSERS


def _is_packed(column: str) -> bool:
    return column.endswith((".gz", ".GZ"))


def _unpacked(body: bytes) -> bytes:
    with gzip.open(io.BytesIO(body)) as stream:
        content = b"".join(islice(iter(lambda: stream.read(1 << 20), b""), (most_record_bytes() >> 20) + 1))
    check_record_size(len(content))
    return content


def _text(body: bytes) -> str:
    return body.decode().removeprefix("\ufeff")
