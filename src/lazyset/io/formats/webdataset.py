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
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa

from lazyset.config import BATCH_BYTES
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

_SURVEYED_HEADERS = 100_000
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

    def scan(self, columns: Sequence[str] | None, start: Cursor, expected: Features) -> Iterator[Piece]:
        def wanted(column: str) -> bool:
            # One that the survey did not meet is read too, so that it is reported and not dropped.
            return columns is None or column in columns or not (self.declared or column in expected)

        return self._pieces(wanted, start, expected)

    def survey(self) -> Iterator[Piece]:
        return self._pieces(lambda column: _extension(column) in _PARSERS, START, Features())

    def _pieces(self, wanted: Callable[[str], bool], start: Cursor, expected: Features) -> Iterator[Piece]:
        offset, row = start.bookmark or (0, 0)
        tables, seen = Tables(self, expected), dict.fromkeys(["__key__", "__url__"])
        seeks = self.file.seekable and not self.file.fs
        earlier: dict[str, frozenset[str]] = {}
        for first, nbytes, samples in self._batches(offset, lru_cache(1024)(wanted), seeks):
            self._refuse_scattered(samples, earlier)
            seen |= dict.fromkeys(column for sample in samples for column in sample)
            with self.reading(f"sample {samples[0]['__key__']!r} or a later one"):
                check_column_count(len(seen))
                table, features = self._table(samples, list(seen), tables, row)
            cost = (sum(map(len, samples)) - len(samples)) * SURVEY_BYTES // _SURVEYED_HEADERS if seeks else 4 * nbytes
            yield Piece(table, features, Cursor(row, (first, row)), cost)
            row += len(samples)

    def _refuse_scattered(self, samples: list[Sample], earlier: dict[str, frozenset[str]]) -> None:
        """A key may come again, but not with only members that it lacked. The first samples are enough to tell."""
        for sample in samples:
            if (members := earlier.get(key := sample["__key__"])) is None:
                if len(earlier) < _REMEMBERED_SAMPLES:
                    earlier[key] = frozenset(sample) - {"__key__"}
            elif members.isdisjoint(sample):
                way_out = "Make the archive again with tar --sort=name."
                raise self.unreadable(f"sample {key!r}", "its members are not next to each other", way_out)

    def _batches(
        self, offset: int, wanted: Callable[[str], bool], seeks: bool
    ) -> Iterator[tuple[int, int, list[Sample]]]:
        """The offset, the size and the samples of each."""
        samples: list[Sample] = []
        sample: Sample = {"__key__": None}
        limit, held, at = _FIRST_PIECE_BYTES, 0, offset

        def place() -> str:
            return f"after sample {sample['__key__']!r}" if sample["__key__"] else f"byte {offset}"

        with self.file.content() as stream:
            found = members(
                stream,
                offset,
                lambda path: wanted(path.rpartition("/")[2].partition(".")[2]),
                seeks=seeks and stream.seekable(),
            )
            while True:
                with self.reading(place):
                    for at, path, body in found:
                        stem, _, column = path.rpartition("/")[2].partition(".")
                        if not stem or not column:
                            self._pass_over(path, hidden=not stem)
                            continue
                        key = path[: -len(column) - 1]
                        if key != sample["__key__"]:
                            sample = {"__key__": key}
                            samples.append(sample)
                        elif column in sample:
                            raise OSError(f"it has two members named {path!r}")
                        sample[column] = body
                        held += len(body) if body else 0
                        if (
                            len(sample) == 2
                            and len(samples) > 1
                            and (held > limit or len(samples) > _MOST_PIECE_ROWS or (not seeks and at - offset > limit))
                        ):
                            break
                    else:
                        break
                yield offset, at - offset, samples[:-1]
                offset, samples, held, limit = at, [sample], 0, min(limit * 4, BATCH_BYTES // 8)
        if samples:
            yield offset, at - offset, samples

    def _table(self, samples: list[Sample], names: list[str], tables: Tables, row: int) -> tuple[pa.Table, Features]:
        parsed = [name for name in names if _extension(name) in _PARSERS and not self._stays_raw(name)]
        records = [{name: self._parsed(sample, name) for name in parsed} for sample in samples]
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
            return pa.array([self._parsed(sample, name, _text) for sample in samples], pa.large_string())
        bodies = [self._parsed(sample, name, bytes) if _is_packed(name) else sample.get(name) for sample in samples]
        content = pa.array(bodies, pa.large_binary())
        if not isinstance(feature, Media):
            return content
        paths = pa.array([f"{sample['__key__']}.{name}" for sample in samples], pa.large_string())
        return make_struct({"bytes": content, "path": paths}, len(samples), content.is_null())

    def _parsed(self, sample: Sample, name: str, parse: Callable[[bytes], Any] | None = None) -> Any:
        if (body := sample.get(name)) is None:
            return None
        try:
            return (parse or _PARSERS[_extension(name)])(_unpacked(body) if _is_packed(name) else body)
        except (ValueError, OSError, EOFError, zlib.error) as error:
            way_out = f"Correct it, or declare {name!r} as Value('binary') in features=."
            raise self.unreadable(f"member '{sample['__key__']}.{name}'", error, way_out) from None

    def _pass_over(self, path: str, *, hidden: bool) -> None:
        if not hidden:
            message = f"{str(self.file)!r} has a member without a suffix, {path!r}, which belongs to no sample."
            warnings.warn(message, DataWarning, stacklevel=2)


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


def _text(body: bytes) -> str:
    return body.decode().removeprefix("\ufeff")
