"""A column that a user or a user's function supplied, as an Arrow array with its feature."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from lazyset.errors import CastError
from lazyset.features.arrays import single_array
from lazyset.features.cast import MISFITS, cast_array, cast_column, misfit_error
from lazyset.features.class_label import ClassLabel
from lazyset.features.dtypes import is_number, is_text
from lazyset.features.from_python import MixedTypesError, as_numpy, encode_array, from_ndarray, infer_array
from lazyset.features.lazy_row import Undecoded
from lazyset.features.media.audio import Audio, Sound
from lazyset.features.media.base import Media
from lazyset.features.media.image import Image, is_image
from lazyset.features.media.pdf import Pdf, is_pdf
from lazyset.features.media.video import Clip, Video
from lazyset.features.numbers import integer_lists
from lazyset.features.types import (
    NULL,
    Custom,
    Feature,
    Json,
    List,
    Map,
    Value,
    feature_of,
    leaves,
    replace_leaves,
    storage_type,
)

# `datasets` stores what tokenizers return in narrower integers, and knows these columns by name.
_TOKENIZER_TYPES = {
    "input_ids": Value("int32"),
    "attention_mask": Value("int8"),
    "token_type_ids": Value("int8"),
    "special_tokens_mask": Value("int8"),
}


class Typed(NamedTuple):
    array: pa.Array
    feature: Feature


def as_column(name: str, values: Any) -> list[Any] | np.ndarray | pa.Array | pa.ChunkedArray:
    """Returns any collection of values as a list, a numpy array or an Arrow array."""
    if isinstance(values, list | pa.Array | pa.ChunkedArray):
        return values
    if hasattr(values, "to_arrow"):
        return values.to_arrow()
    if hasattr(values, "iloc") and values.ndim == 1:
        return values.tolist() if values.dtype == object else pa.Array.from_pandas(values)
    if isinstance(values, range):
        return np.arange(values.start, values.stop, values.step)
    if hasattr(values, "__array__") and hasattr(values, "shape") and len(values.shape):
        array = as_numpy(values)
        return array.tolist() if array.dtype.kind in "OUS" else array
    if isinstance(values, Iterable) and not isinstance(values, str | bytes | Mapping) and not hasattr(values, "shape"):
        return list(values)
    raise TypeError(
        f"Column {name!r} must be a list or an array with one value per row, not a {type(values).__name__}."
    )


def declare_column(name: str, values: Any, feature: Feature, first_row: int = 0) -> Typed:
    """Returns the column as `feature`, or raises `CastError`."""
    rows = range(first_row, first_row + len(values))
    if isinstance(values, np.ndarray):
        values = from_ndarray(values)
    if not isinstance(values, list):
        return Typed(single_array(cast_column(values, feature, name, rows)), feature)
    try:
        return Typed(encode_array(values, feature), feature)
    except MISFITS as error:
        raise misfit_error(values, lambda batch: encode_array(batch, feature), feature, name, rows, error) from None


def infer_column(
    name: str, values: Any, *, use_json: bool, previous: Feature | None = None, first_row: int = 0
) -> Typed:
    """Returns the column in a type inferred from its values. It keeps its `previous` feature if they fit that."""
    if previous is not None and isinstance(values, list) and _is_lost_in_python(previous):
        try:
            return Typed(encode_array(values, previous), previous)
        except MISFITS:
            pass
    if previous is not None and isinstance(values, list) and _has_names_among_numbers(values, previous):
        return declare_column(name, values, previous, first_row)
    if isinstance(values, list) and (media := _media_feature(values)) is not None:
        return declare_column(name, values, media, first_row)
    if name in _TOKENIZER_TYPES and previous is None and (lists := integer_lists(values)):
        tokens = List(_TOKENIZER_TYPES[name])
        with suppress(*MISFITS):  # Straight to the narrow type, without 64-bit values in between.
            return Typed(cast_array(lists, tokens), tokens)
    array, feature = infer_plainly(name, values, use_json, first_row)
    is_arrow = isinstance(values, pa.Array | pa.ChunkedArray)
    return fit_column(name, array, feature, previous, first_row, by_name=not is_arrow)


def fit_column(
    name: str, array: pa.Array, feature: Feature, previous: Feature | None, first_row: int = 0, *, by_name: bool = True
) -> Typed:
    """Returns the values as their `previous` feature if they fit it, as tokens if the name says so, or as `feature`."""
    if feature == NULL:
        return Typed(array, feature)
    if previous is not None and _same_kind(feature, previous):
        try:
            rows = range(first_row, first_row + len(array))
            return Typed(single_array(cast_column(array, previous, name, rows)), previous)
        except CastError:
            if any(isinstance(leaf, ClassLabel) for leaf in leaves(previous)):
                raise
    if name in _TOKENIZER_TYPES and by_name:
        narrow = replace_leaves(feature, lambda leaf: _TOKENIZER_TYPES[name] if leaf == Value("int64") else leaf)
        with suppress(*MISFITS):
            return Typed(cast_array(array, narrow), narrow)
    return Typed(array if array.type == storage_type(feature) else cast_array(array, feature), feature)


def infer_plainly(name: str, values: Any, use_json: bool, first_row: int) -> Typed:
    """Returns the column in the type of its values, whatever its name."""
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return declare_column(name, values, feature_of(values.type, keep_large=True), first_row)
    try:
        array = from_ndarray(values) if isinstance(values, np.ndarray) else infer_array(values, use_json=use_json)
    except MISFITS as error:
        way_out = " Pass on_mixed_types='use_json' to keep them as JSON." if isinstance(error, MixedTypesError) else ""
        last_row = first_row + len(values) - 1
        raise CastError(f"Column {name!r}, rows {first_row} to {last_row}: {error}.{way_out}") from None
    return Typed(array, feature_of(array.type))


def _has_names_among_numbers(values: list[Any], feature: Feature) -> bool:
    """Tells whether a label, alone or in lists and structs, is given by name in some values and by number in others."""
    if isinstance(feature, ClassLabel):
        kinds = set(map(type, values)) - {type(None)}
        return len(kinds) > 1 and str in kinds and all(issubclass(kind, str | int | np.integer) for kind in kinds)
    if not any(isinstance(leaf, ClassLabel) for leaf in leaves(feature)):
        return False
    if isinstance(feature, List):
        return _has_names_among_numbers(list(chain.from_iterable(_instances(values, (list, tuple)))), feature.feature)
    structs, members = _instances(values, (dict,)), feature.items() if isinstance(feature, dict) else ()
    return any(_has_names_among_numbers([each.get(key) for each in structs], member) for key, member in members)


def _is_lost_in_python(feature: Feature) -> bool:
    """Tells whether inference cannot find this feature again from the Python values that it gives."""
    match feature:
        case Custom():
            return True
        case dict():
            return any(_is_lost_in_python(member) for member in feature.values())
        case List():
            return _is_lost_in_python(feature.feature)
    return isinstance(feature, Json | Map | Media)


def _media_feature(values: Sequence[Any]) -> Feature | None:
    """Returns the feature of a column with decoded media at any depth, judged by its first non-empty value."""
    match first := next(filter(_tells, values), None):
        case Undecoded():
            return first.feature
        case Sound() | Clip():
            return Audio() if isinstance(first, Sound) else Video()
        case list() | tuple():
            nested = isinstance(first[0], list | tuple | dict) or first[0] is None
            items = list(chain.from_iterable(_instances(values, (list, tuple)))) if nested else first[:1]
            return (inner := _media_feature(items)) and List(inner)
        case dict():
            return _media_struct(_instances(values, (dict,)))
    return Image() if is_image(first) else Pdf() if is_pdf(first) else None


def _media_struct(structs: Sequence[dict[str, Any]]) -> Feature | None:
    keys = set[str]().union(*structs)
    if all(type(structs[0].get(key)) in (str, int, float, bool) for key in keys):
        return None
    members = {key: [each.get(key) for each in structs] for key in dict.fromkeys(chain.from_iterable(structs))}
    media = {key: _media_feature(member) for key, member in members.items()}
    if not any(media.values()):
        return None
    return {key: media[key] or infer_plainly(key, member, True, 0).feature for key, member in members.items()}


def _tells(value: Any) -> bool:
    return value is not None and not (isinstance(value, list | tuple) and not value)


def _instances(values: Sequence[Any], classes: tuple[type, ...]) -> Sequence[Any]:
    if set(map(type, values)).issubset(classes):
        return values
    return [value for value in values if isinstance(value, classes)]


def _same_kind(found: Feature, previous: Feature) -> bool:
    """Tells whether a cast keeps the kind of values: it may turn 2.0 into 2 or True into 1, but not "2" into 2."""
    if found == NULL:
        return True
    if isinstance(found, List) and isinstance(previous, List):
        return _same_kind(found.feature, previous.feature)
    if isinstance(found, dict) and isinstance(previous, dict):
        return all(key in previous and _same_kind(member, previous[key]) for key, member in found.items())
    first, second = storage_type(found), storage_type(previous)
    if pa.types.is_boolean(first) and pa.types.is_integer(second):
        return True
    if isinstance(previous, ClassLabel):
        return is_text(first) or pa.types.is_integer(first)
    if pa.types.is_timestamp(first) and pa.types.is_timestamp(second):
        return (first.tz is None) == (second.tz is None)
    kinds = is_number, pa.types.is_duration, pa.types.is_decimal, pa.types.is_time, pa.types.is_date
    return first == second or any(kind(first) and kind(second) for kind in kinds)
