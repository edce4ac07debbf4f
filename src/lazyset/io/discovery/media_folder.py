"""Folders of images, audio, video or PDFs, with labels from the folders' names or columns from metadata files."""

import posixpath
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

import pyarrow as pa

from lazyset.features import Audio, ClassLabel, Features, Image, Pdf, Value, Video
from lazyset.features.arrays import make_table, single_array, struct_parts
from lazyset.features.cast import conform
from lazyset.features.from_python import encode_array
from lazyset.features.media.base import Media
from lazyset.io.discovery.left_out import warn_left_out
from lazyset.io.discovery.media_metadata import Metadata, is_metadata, path_of
from lazyset.io.discovery.splits import SPLIT_WORDS
from lazyset.io.fs.files import DataFile
from lazyset.io.open_files import require_free

MEDIA_FOLDERS: dict[str, tuple[str, type[Media]]] = {
    "imagefolder": ("image", Image),
    "audiofolder": ("audio", Audio),
    "videofolder": ("video", Video),
    "pdffolder": ("pdf", Pdf),
}
OPTIONS = ("drop_labels", "drop_metadata")

_SPLIT_FOLDERS = {word for words in SPLIT_WORDS.values() for word in words}


def read_media_folder(
    format: str,
    splits: Mapping[str, Sequence[DataFile]],
    everywhere: Sequence[DataFile],
    others: Mapping[str, Sequence[DataFile]],
    options: Mapping[str, Any],
    declared: Features | None,
    file_column: str | None = None,
) -> dict[str, tuple[pa.Table, Features]]:
    """Returns each split's rows, which hold paths, and its features.

    `everywhere` has the files of every split, since all splits share their labels. `others` has the files that do
    not look like this medium, and count only if metadata names them.
    """
    column, kind = MEDIA_FOLDERS[format]
    described = {} if options.get("drop_metadata") else splits
    metadata = Metadata(
        [file for files in described.values() for file in files if is_metadata(file)], column, kind(), declared
    )
    read = {}
    for split, files in splits.items():
        if any(map(is_metadata, described.get(split, ()))):
            table, features = metadata.rows(
                files, others[split], set(map(path_of, chain(everywhere, *others.values())))
            )
        else:
            warn_left_out(others[split], f"the format is {format}")
            table, features = _labelled(format, files, everywhere, options)
        if file_column is not None:
            require_free(file_column, features)
            table = table.append_column(file_column, _paths(table, features))
            features = Features(features | {file_column: Value("string")})
            declared = declared and Features(declared | {file_column: declared.get(file_column, Value("string"))})
        read[split] = (table, features) if declared is None else (_as_declared(table, features, declared), declared)
    return read


def _paths(table: pa.Table, features: Features) -> pa.Array:
    """Returns the path of each row's file, which is that of its first column of media."""
    if (name := next((name for name, feature in features.items() if isinstance(feature, Media)), None)) is None:
        raise ValueError("file_column needs one file for each row, and the metadata names lists or nested ones.")
    return struct_parts(single_array(table[name]))["path"]


def _labelled(
    format: str, files: Sequence[DataFile], everywhere: Sequence[DataFile], options: Mapping[str, Any]
) -> tuple[pa.Table, Features]:
    column, kind = MEDIA_FOLDERS[format]
    media = [file for file in files if not is_metadata(file)]
    columns, features = {column: encode_array(list(map(str, media)), kind())}, Features({column: kind()})
    paths = [path_of(file) for file in everywhere if not is_metadata(file)]
    labels = sorted(set(map(_folder_name, paths)))
    # Folders that are all alike, that lie at different depths, or that only name the splits, are not classes.
    are_classes = (
        len(labels) > 1 and len({path.count("/") for path in paths}) == 1 and not set(labels) <= _SPLIT_FOLDERS
    )
    if are_classes if options.get("drop_labels") is None else not options["drop_labels"]:
        features["label"] = ClassLabel(names=labels)
        columns["label"] = encode_array([_folder_name(path_of(file)) for file in media], features["label"])
    return make_table(columns, len(media)), features


def _as_declared(table: pa.Table, found: Features, declared: Features) -> pa.Table:
    """Returns the table in the declared types. Labels go by name, since the classes may be in another order."""
    if isinstance(found.get("label"), ClassLabel) and "label" in declared:
        names = pa.array(found["label"].names, pa.large_string()).take(table["label"])
        table = table.set_column(table.column_names.index("label"), "label", names)
    return conform(table, declared)


def _folder_name(path: str) -> str:
    return posixpath.basename(posixpath.dirname(path)).removesuffix(".zip")
