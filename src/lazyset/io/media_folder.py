"""Folders of images, audio or video, with labels from their folders' names or columns from metadata files."""

import posixpath
import re
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow as pa

from lazyset.errors import DataFilesNotFoundError, DataWarning, SchemaError
from lazyset.features import Audio, ClassLabel, Feature, Features, Image, List, Video
from lazyset.features.arrays import columns_of, make_table
from lazyset.features.cast import conform
from lazyset.features.from_python import encode_array
from lazyset.features.media.base import Media
from lazyset.features.schema import empty_table
from lazyset.io.files import DataFile
from lazyset.io.formats import READERS
from lazyset.io.locate import require_inside
from lazyset.io.open_files import Opening
from lazyset.io.urls import url_of

MEDIA_FOLDERS: dict[str, tuple[str, type[Media]]] = {
    "imagefolder": ("image", Image),
    "audiofolder": ("audio", Audio),
    "videofolder": ("video", Video),
}
OPTIONS = ("drop_labels", "drop_metadata")

_METADATA = {"metadata.csv": "csv", "metadata.jsonl": "json", "metadata.parquet": "parquet"}
_FILE_COLUMN = re.compile(r"(?:(.+)_)?file_name(s?)")


def is_metadata(file: DataFile) -> bool:
    return file.name.lower() in _METADATA


def read_media_folder(
    format: str, own: Sequence[DataFile], others: Sequence[DataFile], options: Mapping[str, Any]
) -> tuple[pa.Table, Features]:
    """The rows of one split, which hold paths. The `others` are every split's files, since all share their labels."""
    column, kind = MEDIA_FOLDERS[format]
    media, metadata = [file for file in own if not is_metadata(file)], list(filter(is_metadata, own))
    if metadata and not options.get("drop_metadata"):
        return _described(column, kind(), media, metadata, {_path(file) for file in others})
    columns, features = {column: encode_array(list(map(url_of, media)), kind())}, Features({column: kind()})
    paths = [_path(file) for file in others if not is_metadata(file)]
    labels = sorted(set(map(_folder_name, paths)))
    # Folders that are all alike, that lie at different depths, or that only name the splits, are not classes.
    are_classes = (
        len(labels) > 1 and len({path.count("/") for path in paths}) == 1 and not set(labels) <= _SPLIT_FOLDERS
    )
    if are_classes if options.get("drop_labels") is None else not options["drop_labels"]:
        features["label"] = ClassLabel(names=labels)
        columns["label"] = encode_array([_folder_name(_path(file)) for file in media], features["label"])
    return make_table(columns, len(media)), features


_SPLIT_FOLDERS = {"train", "training", "validation", "valid", "val", "dev", "test", "testing", "eval", "evaluation"}


def as_declared(table: pa.Table, found: Features, declared: Features) -> pa.Table:
    """Labels go by name, since the declared classes may be in another order."""
    if isinstance(found.get("label"), ClassLabel) and "label" in declared:
        names = pa.array(found["label"].names, pa.large_string()).take(table["label"])
        table = table.set_column(table.column_names.index("label"), "label", names)
    return conform(table, declared)


def _described(
    column: str, feature: Media, media: Sequence[DataFile], metadata: Sequence[DataFile], everywhere: set[str]
) -> tuple[pa.Table, Features]:
    """A row for each row of metadata that is about this split."""
    by_path, used = {_path(file): file for file in media}, set()
    parts = []
    for file in metadata:
        source = Opening(READERS[_METADATA[file.name.lower()]]).indexed([file])
        pieces = (piece.table for n in range(source.num_shards) for piece in source.scan(n, list(source.features)))
        table = pa.concat_tables([empty_table(source.features), *pieces])
        if not any(map(_FILE_COLUMN.fullmatch, source.features)):
            raise SchemaError(f"{str(file)!r} needs a column named 'file_name', and has {list(source.features)}.")
        elsewhere: set[int] = set()

        def url(name: str | None, row: int, file: DataFile = file, elsewhere: set[int] = elsewhere) -> str | None:
            if name is None:
                return None
            require_inside(name := str(name), str(file))
            path = posixpath.normpath(posixpath.join(posixpath.dirname(_path(file)), name.replace("\\", "/")))
            if path not in everywhere:
                raise DataFilesNotFoundError(f"{str(file)!r}, row {row}, names {name!r}, which is not among the files.")
            used.add(path)
            elsewhere.update([row] * (path not in by_path))
            return url_of(by_path[path]) if path in by_path else None

        columns, features = {}, Features()
        for name, values in columns_of(table).items():
            own: Feature = source.features[name]
            if match := _FILE_COLUMN.fullmatch(name):
                name, own = (match[1] or column + match[2]), List(feature) if match[2] else feature
                rows = enumerate(values.to_pylist())
                values = encode_array([v and [url(e, n) for e in v] if match[2] else url(v, n) for n, v in rows], own)
            columns[name], features[name] = values, own
        kept = pa.array([row not in elsewhere for row in range(table.num_rows)], pa.bool_())
        parts.append((str(file), make_table(columns, table.num_rows).filter(kept), features))
    if unused := [file for path, file in by_path.items() if path not in used]:
        message = f"{len(unused)} files, such as {str(unused[0])!r}, are in no metadata file and were left out."
        warnings.warn(f"{message} Pass drop_metadata=True to load every file.", DataWarning, stacklevel=2)
    features = Opening(READERS["json"]).rule.unite((name, own_features) for name, _, own_features in parts)
    return pa.concat_tables([conform(table, features) for _, table, _ in parts]), features


def _path(file: DataFile) -> str:
    return posixpath.normpath(file.path.replace("\\", "/"))


def _folder_name(path: str) -> str:
    return posixpath.basename(posixpath.dirname(path)).removesuffix(".zip")
