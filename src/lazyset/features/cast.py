"""Arrow arrays of any layout to the storage type of a feature, and back to its declared type."""

import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from lazyset.errors import CastError
from lazyset.features import arrays
from lazyset.features.class_label import ClassLabel
from lazyset.features.dtypes import is_bytes, is_json, is_list, is_text
from lazyset.features.from_python import encode_array, list_of, to_json_array
from lazyset.features.media.base import Media
from lazyset.features.scalars import cast_scalars
from lazyset.features.to_python import to_python
from lazyset.features.translation import TranslationVariableLanguages
from lazyset.features.types import (
    JSON_STORAGE,
    STORED_MEDIA,
    Feature,
    Json,
    List,
    Map,
    Value,
    declared_type,
    feature_of,
    leaves,
    replace_leaves,
    storage_type,
)

MISFITS = (ValueError, TypeError, OverflowError, pa.ArrowNotImplementedError)
"""What a cast or an encoding raises for a value that does not fit."""

_SMALL_OFFSET_LIMIT = 2**31 - 1


def cast_array(array: pa.Array, target: Feature, *, parse_json: bool = False) -> pa.Array:
    """Returns the array in `target`'s storage type. With `parse_json`, text cast to `Json` is parsed as JSON."""
    wanted = storage_type(target)
    if array.type == wanted and not any(isinstance(leaf, ClassLabel) for leaf in leaves(target)):
        return array
    array = _plain_layout(array)
    if array.null_count == len(array):
        return pa.nulls(len(array), wanted)
    if isinstance(target, Json):
        return _to_json(array, parse_json)
    if is_json(array.type):
        if is_text(wanted) and parse_json:
            return array.storage.cast(wanted)
        return encode_array(to_python(array, Json()), target)
    mask = arrays.null_mask(array)
    if isinstance(target, Media):
        return _to_media(array, target)
    if isinstance(target, dict) and pa.types.is_struct(array.type):
        given = arrays.struct_parts(array)
        if isinstance(target, TranslationVariableLanguages) and given.keys() != target.keys():
            return encode_array(to_python(array, feature_of(array.type)), target)
        if extra := [name for name in given if name not in target]:
            raise ValueError(f"the struct has no field {extra[0]!r}")
        members = {
            name: cast_array(given.get(name, pa.nulls(len(array))), member, parse_json=parse_json)
            for name, member in target.items()
        }
        return arrays.make_struct(members, len(array), mask)
    if isinstance(target, List | Map) and (is_list(array.type) or pa.types.is_map(array.type)):
        lengths, items = arrays.list_parts(array)
        if pa.types.is_map(array.type):
            items = pa.StructArray.from_arrays(items.flatten(), ["key", "value"])
        listed = target.entries if isinstance(target, Map) else target
        items = cast_array(items, listed.feature, parse_json=parse_json)
        if isinstance(target, Map):
            return arrays.make_map(lengths, items, mask)
        return list_of(target, lengths, items, mask)
    if isinstance(target, dict | List | Map) or pa.types.is_nested(array.type):
        raise TypeError(f"it is a {feature_of(array.type)}")
    return cast_scalars(array, target)


def cast_column(
    column: pa.Array | pa.ChunkedArray,
    target: Feature,
    name: str,
    rows: Sequence[int] | arrays.Integers | None = None,
    *,
    parse_json: bool = False,
) -> pa.ChunkedArray:
    """Applies `cast_array` to a named column. A `CastError` names the value, and its number among `rows`."""

    def convert(array: pa.Array) -> pa.Array:
        return cast_array(array, target, parse_json=parse_json)

    done: list[pa.Array] = []
    for chunk in [column] if isinstance(column, pa.Array) else column.chunks:
        try:
            done.append(convert(chunk))
        except MISFITS as error:
            numbers = (range(len(column)) if rows is None else rows)[sum(map(len, done)) :]
            raise misfit_error(chunk, convert, target, name, numbers, error) from None
    return pa.chunked_array(done, storage_type(target))


def conform(
    table: pa.Table, features: Mapping[str, Feature], first_row: int = 0, *, parse_json: bool = False
) -> pa.Table:
    """Returns the table with exactly these columns, in storage types. One that it lacks is filled with None."""
    present, rows = arrays.columns_of(table), range(first_row, first_row + table.num_rows)
    columns = {
        name: cast_column(present.get(name, pa.nulls(table.num_rows)), feature, name, rows, parse_json=parse_json)
        for name, feature in features.items()
    }
    return arrays.make_table(columns, table.num_rows)


def misfit_error(
    values: Any,
    convert: Callable[[Any], object],
    target: Feature,
    name: str,
    rows: Sequence[int] | arrays.Integers,
    error: Exception,
) -> CastError:
    """Returns an error that describes the first value that `convert` refuses, which is found by halving."""
    start, stop = 0, len(values)
    while stop - start > 1:
        middle = (start + stop) // 2
        try:
            convert(values[start:middle])
            start = middle
        except MISFITS:
            stop = middle
    try:
        convert(values[start:stop])
    except MISFITS as value_error:
        error = value_error
    value = values[start]
    shown = repr(value.as_py() if isinstance(value, pa.Scalar) else value)
    shown = shown if len(shown) <= 80 else f"{shown[:77]}..."
    return CastError(
        f"Column {name!r}, row {rows[start]}: {shown} cannot be stored as {target}: {str(error).rstrip('.')}. "
        "Correct the value, or choose a feature that holds it."
    )


def to_declared(column: pa.ChunkedArray, feature: Feature) -> pa.ChunkedArray:
    """Returns the column in its declared type, unless only 64-bit offsets can hold it in one array."""
    wanted = declared_type(feature)
    if column.type == wanted or column.nbytes > _SMALL_OFFSET_LIMIT:
        return column
    if any(isinstance(leaf, Json) for leaf in leaves(feature)):  # Arrow casts no extension type to another.
        as_text = replace_leaves(feature, lambda leaf: Value("string") if isinstance(leaf, Json) else leaf)
        narrow = to_declared(cast_column(column, as_text, "", parse_json=True), as_text)
        fits = narrow.type == declared_type(as_text)
        return pa.chunked_array([chunk.view(wanted) for chunk in narrow.chunks], wanted) if fits else column
    try:
        return column.cast(wanted)
    except pa.ArrowInvalid:
        pass  # A slice from deep inside a large array: copying it brings its offsets near zero.
    try:
        return pa.chunked_array([pa.concat_arrays(column.chunks).cast(wanted)])
    except pa.ArrowInvalid:
        return column  # Over 2^31 items in few bytes, such as booleans.


def _plain_layout(array: pa.Array) -> pa.Array:
    if pa.types.is_dictionary(array.type):
        # Widened first, since the repeats of a small dictionary may pass 2 GiB.
        return cast_array(array.dictionary, feature_of(array.type)).take(array.indices)
    if pa.types.is_run_end_encoded(array.type):
        return pc.run_end_decode(array)
    if isinstance(array, pa.ExtensionArray) and not is_json(array.type):
        return array.storage
    return array


def _to_media(array: pa.Array, target: Media) -> pa.Array:
    if is_text(array.type) or is_bytes(array.type):
        array = arrays.make_struct(
            {"path" if is_text(array.type) else "bytes": array}, len(array), arrays.null_mask(array)
        )
    if pa.types.is_struct(array.type) and set(array.type.names) <= STORED_MEDIA.keys():
        return cast_array(array, STORED_MEDIA)
    return encode_array(array.to_pylist(), target)


def _to_json(array: pa.Array, parse_json: bool) -> pa.Array:
    if is_json(array.type):
        return pa.ExtensionArray.from_storage(JSON_STORAGE, array.storage.cast(pa.large_string()))
    values = to_python(array, feature_of(array.type))
    if parse_json and is_text(array.type):
        values = [None if text is None else json.loads(text) for text in values]
    return to_json_array(values)
