"""Reading the files that media values point to into the rows, so that an export stands alone."""

import os
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, groupby
from operator import itemgetter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lazyset.config import BATCH_BYTES
from lazyset.features import Feature, Features, List, Map, arrays
from lazyset.features.from_python import list_of
from lazyset.features.media.base import Media
from lazyset.features.types import leaves

_ARCHIVE = r"::.*"
"""In a chained URL the file comes first, and the archive that holds it after."""
_FOLDERS = r"^.*[/\\]" if os.sep == "\\" else r"^.*/"


def holds_media(feature: Feature) -> bool:
    return any(isinstance(leaf, Media) for leaf in leaves(feature))


def embedded(tables: Iterable[pa.Table], features: Features, *, links: bool = False) -> Iterator[pa.Table]:
    """Yields the rows with their files' bytes, and with paths cut to names, in tables bounded by what was read.

    Without `links`, a web address stays as it is, and so does any URL that its feature may not follow.
    """
    columns = {name: feature for name, feature in features.items() if holds_media(feature)}
    for table in tables:
        if columns:
            yield from _embedded(table, columns, links)
        else:
            yield table


def _embedded(table: pa.Table, columns: Mapping[str, Feature], links: bool) -> Iterator[pa.Table]:
    rows = np.arange(table.num_rows)
    found = (_pointers(arrays.single_array(table[name]), feature, rows) for name, feature in columns.items())
    wanted = [(row, media, path) for row, media, path in chain(*found) if links or not _is_link(media, path)]
    contents: dict[str, bytes] = {}
    start = nbytes = 0
    for row, pointers in groupby(sorted(wanted, key=itemgetter(0)), itemgetter(0)):
        for _, media, path in pointers:
            contents[path] = _content(media, path)
            nbytes += len(contents[path])
        if nbytes >= BATCH_BYTES:
            yield _filled_table(table.slice(start, row + 1 - start), columns, contents)
            contents, start, nbytes = {}, row + 1, 0
    if start < table.num_rows:
        yield _filled_table(table.slice(start), columns, contents)


def _is_link(media: Media, path: str) -> bool:
    # A local path is never passed over: in a local file, it would be trusted more than it is now.
    return path.startswith(("http://", "https://")) or ("://" in path and media.follows != "urls")


def _content(media: Media, path: str) -> bytes:
    try:
        return media.content({"bytes": None, "path": path})
    except FileNotFoundError as error:
        error.add_note("An export holds its media's files. To write only paths, cast the column to a dict of Values.")
        raise


def _pointers(array: pa.Array, feature: Feature, rows: arrays.Integers) -> Iterator[tuple[int, Media, str]]:
    """Yields the row, feature and path of each value that is only a path. `rows` has the row of each value."""
    if isinstance(feature, Media):
        parts = arrays.struct_parts(array)
        bare = pc.and_(parts["bytes"].is_null(), parts["path"].is_valid())
        owners = rows[bare.to_numpy(zero_copy_only=False)].tolist()
        yield from (
            (row, feature, path) for row, path in zip(owners, parts["path"].filter(bare).to_pylist(), strict=True)
        )
    elif isinstance(feature, dict):
        for member, part in zip(feature.values(), array.flatten(), strict=True):
            yield from _pointers(part, member, rows)
    elif isinstance(feature, List | Map) and holds_media(feature):
        lengths, items = arrays.list_parts(array)
        yield from _pointers(items, _item(feature), np.repeat(rows, lengths))


def _filled_table(table: pa.Table, columns: Mapping[str, Feature], contents: Mapping[str, bytes]) -> pa.Table:
    filled = {name: _filled(arrays.single_array(table[name]), feature, contents) for name, feature in columns.items()}
    return arrays.make_table(arrays.columns_of(table) | filled, table.num_rows)


def _filled(array: pa.Array, feature: Feature, contents: Mapping[str, bytes]) -> pa.Array:
    if not holds_media(feature):
        return array
    mask = arrays.null_mask(array)
    if isinstance(feature, List | Map):
        lengths, items = arrays.list_parts(array)
        items = _filled(items, _item(feature), contents)
        return (
            arrays.make_map(lengths, items, mask)
            if isinstance(feature, Map)
            else list_of(feature, lengths, items, mask)
        )
    if isinstance(feature, dict):
        members = zip(feature.items(), array.flatten(), strict=True)
        return arrays.make_struct(
            {name: _filled(part, member, contents) for (name, member), part in members}, len(array), mask
        )
    data, paths = array.flatten()
    if contents and data.null_count:
        pairs = zip(data.to_pylist(), paths.to_pylist(), strict=True)
        data = pa.array([contents.get(path) if stored is None else stored for stored, path in pairs], data.type)
    names = pc.replace_substring_regex(pc.replace_substring_regex(paths, _ARCHIVE, ""), _FOLDERS, "")
    return arrays.make_struct({"bytes": data, "path": pc.if_else(data.is_valid(), names, paths)}, len(array), mask)


def _item(feature: List | Map) -> Feature:
    return (feature.entries if isinstance(feature, Map) else feature).feature
