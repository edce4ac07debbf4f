"""The metadata files of a media folder, which name its files and give their other columns."""

import posixpath
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from typing import Any

import pyarrow as pa

from lazyset.errors import ColumnError, DataFilesNotFoundError, SchemaError
from lazyset.features import Feature, Features, List
from lazyset.features.arrays import columns_of, make_table
from lazyset.features.cast import conform
from lazyset.features.from_python import encode_array
from lazyset.features.media.base import Media
from lazyset.features.schema import empty_table
from lazyset.features.to_python import to_python
from lazyset.io.discovery.left_out import warn_left_out
from lazyset.io.discovery.locate import require_inside
from lazyset.io.file_source import FileSource
from lazyset.io.formats import READERS
from lazyset.io.fs.files import DataFile
from lazyset.io.open_files import Opened, Opening
from lazyset.io.shared_types import sources_alike

_FORMATS = {"metadata.csv": "csv", "metadata.jsonl": "json", "metadata.parquet": "parquet"}
_FILE_KEY = re.compile(r"(?:(.+)_)?file_name(s?)")


def is_metadata(file: DataFile) -> bool:
    return file.name.lower() in _FORMATS


def path_of(file: DataFile) -> str:
    return posixpath.normpath(file.path.replace("\\", "/"))


class Metadata:
    """The files of every split that is being loaded are opened together, so that they agree on their types."""

    def __init__(self, files: Sequence[DataFile], column: str, feature: Media, declared: Features | None) -> None:
        self._column, self._feature = column, feature
        self._sources = sources_alike({path_of(file): self._opened(file, declared) for file in files})

    def rows(
        self, files: Sequence[DataFile], others: Sequence[DataFile], everywhere: Collection[str]
    ) -> tuple[pa.Table, Features]:
        """Returns the rows of metadata that are about the split with these files, and their features."""
        media = {path_of(file): file for file in (*others, *files) if not is_metadata(file)}
        used: set[str] = set()
        parts = [(str(file), *self._described(file, media, everywhere, used)) for file in filter(is_metadata, files)]
        unused = [file for file in files if not is_metadata(file) and path_of(file) not in used]
        warn_left_out(unused, "not in any metadata file", "Pass drop_metadata=True to load every file.")
        features = Opening(READERS["json"]).rule.unite((name, feature) for name, _, feature in parts)
        return pa.concat_tables([conform(table, features) for _, table, _ in parts]), features

    def _opened(self, file: DataFile, declared: Features | None) -> Opened:
        format = READERS[_FORMATS[file.name.lower()]]
        opened = Opening(format).indexed([file])
        naming = {name: feature for name, feature in opened.features.items() if self._names_files(name, feature)}
        if not naming:
            raise SchemaError(f"{str(file)!r} needs a column named 'file_name', and has {list(opened.features)}.")
        if declared is None:
            return opened
        offered = dict(self._member(name, feature) for name, feature in opened.features.items())
        if format.name != "json" and (absent := [name for name in declared if name not in offered]):
            problem = ColumnError.unknown(absent[0], offered)
            raise SchemaError(f"{str(file)!r} lacks a declared column. {problem} Correct the features.")
        typed = {name: feature for name, feature in declared.items() if name in opened.features}
        return Opening(format, declared=Features(typed | naming)).indexed([file])

    def _described(
        self, file: DataFile, media: Mapping[str, DataFile], everywhere: Collection[str], used: set[str]
    ) -> tuple[pa.Table, Features]:
        source, folder = self._sources[path_of(file)], posixpath.dirname(path_of(file))
        table = _whole(source)
        elsewhere: set[int] = set()

        def url(row: int, name: str) -> str | None:
            require_inside(name, str(file))
            path = posixpath.normpath(posixpath.join(folder, name.replace("\\", "/")))
            if path not in everywhere:
                raise DataFilesNotFoundError(f"{str(file)!r}, row {row}, names {name!r}, which is not among the files.")
            used.add(path)
            if path in media:
                return str(media[path])
            elsewhere.add(row)
            return None

        columns, features = {}, Features()
        for key, values in columns_of(table).items():
            found = source.features[key]
            name, feature = self._member(key, found)
            if self._names_files(key, found):
                rows = enumerate(to_python(values, found))
                values = encode_array([self._value(key, found, v, partial(url, n)) for n, v in rows], feature)
            columns[name], features[name] = values, feature
        kept = pa.array([row not in elsewhere for row in range(table.num_rows)], pa.bool_())
        return make_table(columns, table.num_rows).filter(kept), features

    def _names_files(self, key: str, feature: Feature) -> bool:
        return self._member(key, feature) != (key, feature)

    def _name(self, key: str) -> str:
        return (match[1] or self._column + match[2]) if (match := _FILE_KEY.fullmatch(key)) else key

    def _member(self, key: str, feature: Feature) -> tuple[str, Feature]:
        """Returns the name and feature of a column or field, with media in place of file names at any depth."""
        if match := _FILE_KEY.fullmatch(key):
            feature = List(self._feature) if match[2] else self._feature
        elif isinstance(feature, dict):
            feature = dict(self._member(*item) for item in feature.items())
        elif isinstance(feature, List) and self._names_files("", feature.feature):
            feature = List(self._member("", feature.feature)[1])
        return self._name(key), feature

    def _value(self, key: str, feature: Feature, value: Any, url: Callable[[str], str | None]) -> Any:
        if value is None:
            return None
        if match := _FILE_KEY.fullmatch(key):
            return [None if each is None else url(str(each)) for each in value] if match[2] else url(str(value))
        if isinstance(feature, dict):
            return {self._name(name): self._value(name, member, value[name], url) for name, member in feature.items()}
        return [self._value("", feature.feature, each, url) for each in value] if isinstance(feature, List) else value


def _whole(source: FileSource) -> pa.Table:
    tables = (batch.table for n in range(source.num_shards) for batch in source.scan(n, list(source.features)))
    return pa.concat_tables([empty_table(source.features), *tables])
