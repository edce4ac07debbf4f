"""The numpy format, and the base of the other array libraries' formats.

As in `datasets`, integers become int64 and floats float32 unless `dtype=` is given, lists of equal length
are stacked, and a null among numbers is NaN.
"""

import warnings
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from lazyset.errors import DataWarning
from lazyset.features import Feature, Features, Image, List
from lazyset.features.arrays import columns_of, list_parts, offsets_of, single_array, struct_parts
from lazyset.features.dtypes import is_bytes, is_number, is_text
from lazyset.features.from_python import as_numpy
from lazyset.features.media.audio import Sound
from lazyset.features.media.image import is_image
from lazyset.features.ndarrays import to_ndarrays
from lazyset.features.to_python import to_python
from lazyset.features.types import ArrayND, leaves, storage_type
from lazyset.formatting.images import decode_images
from lazyset.formatting.python import PythonPresenter

_EXACT_IN_FLOAT32, _EXACT_IN_FLOAT64 = 2**24, 2**53


class ArrayPresenter(PythonPresenter):
    """Presents rows as tensors. Subclasses say how to make one, and how to hold values that form none."""

    def __init__(self, **options: Any) -> None:
        self.options = options

    def tensor(self, array: np.ndarray) -> Any:
        """Returns a tensor, which may share the array: a writable one of numbers or booleans that nothing else uses."""
        raise NotImplementedError

    def image(self, pixels: np.ndarray) -> Any:
        return self.tensor(pixels)

    def collection(self, items: list[Any]) -> Any:
        return items

    def stack(self, tensors: list[Any]) -> Any:
        raise NotImplementedError

    def rows(self, table: pa.Table, features: Features) -> list[Any]:
        columns = [self.values(column, features[name]) for name, column in columns_of(table).items()]
        names, rows = table.column_names, zip(*columns, strict=True) if columns else [()] * table.num_rows
        return [dict(zip(names, row, strict=True)) for row in rows]

    def values(self, column: pa.ChunkedArray, feature: Feature) -> list[Any]:
        return self._each(single_array(column), feature)

    def column(self, column: pa.ChunkedArray, feature: Feature) -> Any:
        return self._whole(single_array(column), feature)

    def dense_batch(self, columns: Mapping[str, np.ndarray]) -> dict[str, Any]:
        """Returns what `batch` would, from arrays of numbers that nothing else uses."""
        return {name: self._converted(numbers, shared=False) for name, numbers in columns.items()}

    def loose_value(self, value: Any) -> Any:
        if is_image(value):
            return self.image(np.array(value))
        if isinstance(value, Mapping) and not isinstance(value, Sound):
            return {key: self.loose_value(member) for key, member in value.items()}
        if isinstance(value, list | tuple):
            return self.loose_column(value)
        if isinstance(value, bool | int | float) or hasattr(value, "__array__"):
            array = as_numpy(value)
            if array.dtype.kind in "biuf":
                return self._converted(array)
            return self.loose_column(list(array)) if array.dtype == object and array.ndim else value
        return value

    def loose_column(self, values: Sequence[Any]) -> Any:
        types = set(map(type, values))
        if types <= {int, float} or types == {bool}:
            return self.loose_value(np.array(values))
        if types - {int, float} == {type(None)} != types:
            return self._converted(np.array(values, np.float64), padded=float not in types)
        return self._stacked([self.loose_value(value) for value in values])

    def _whole(self, array: pa.Array, feature: Feature) -> Any:
        dense = _rectangle(array, feature)
        return self._stacked(self._each(array, feature)) if dense is None else self._from_dense(dense, feature)

    def _each(self, array: pa.Array, feature: Feature) -> list[Any]:
        if isinstance(feature, dict) and feature:
            members = [self._each(member, feature[name]) for name, member in struct_parts(array).items()]
            values = [dict(zip(feature, row, strict=True)) for row in zip(*members, strict=True)]
        elif isinstance(feature, ArrayND) and (is_number(feature.item.pa_type) or feature.dtype == "bool"):
            return [self._from_dense(dense, feature) for dense in to_ndarrays(array, feature)]
        elif isinstance(feature, List):
            lengths, items = list_parts(array)
            bounds = pairwise(offsets_of(lengths).tolist())
            dense = _rectangle(items, feature.feature)
            if dense is not None and (dense.dtype.kind != "f" or not _holds_integers(feature)):
                values = [self._converted(dense[start:stop]) for start, stop in bounds]
            else:
                values = [self._whole(items[start:stop], feature.feature) for start, stop in bounds]
        else:
            return self._scalars(array, feature)
        if array.null_count:
            return [value if valid else None for value, valid in zip(values, array.is_valid().to_pylist(), strict=True)]
        return values

    def _from_dense(self, dense: np.ndarray | None, feature: Feature) -> Any:
        if dense is None or dense.dtype == object:  # Booleans with nulls among them form no tensor.
            return dense if dense is None else self.loose_value(dense)
        return self._converted(dense, padded=dense.dtype.kind == "f" and _holds_integers(feature))

    def _scalars(self, array: pa.Array, feature: Feature) -> list[Any]:
        if is_number(array.type):
            return [self._converted(np.asarray(number)) for number in _numbers(array)]
        if isinstance(feature, Image) and feature.decodes:
            return decode_images(array, feature, self.loose_value)
        return [self.loose_value(value) for value in to_python(array, feature)]

    def _converted(self, array: np.ndarray, *, padded: bool = False, shared: bool = True) -> Any:
        """Returns a tensor in the format's dtype. `padded` marks integers that are floats only to hold NaN."""
        kind, dtype = array.dtype.kind, array.dtype
        if padded and (np.abs(array) >= _EXACT_IN_FLOAT64).any():
            warnings.warn(
                "Integers of 2**53 or more are rounded, since a null beside them makes them floats. Fill the nulls, or "
                "leave the column out of the format with columns= and output_all_columns=True.",
                DataWarning,
                stacklevel=2,
            )
        if "dtype" in self.options or kind == "b":
            pass
        elif kind == "f":
            exact = not padded or not (np.abs(array) > _EXACT_IN_FLOAT32).any()
            dtype = np.dtype(np.float32 if exact else np.float64)
        elif dtype != np.uint64 or not (array >> np.uint64(63)).any():
            dtype = np.dtype(np.int64)
        return self.tensor(array.astype(dtype, copy=shared))

    def _stacked(self, items: list[Any]) -> Any:
        kinds = {(type(item), getattr(item, "shape", None), getattr(item, "dtype", None)) for item in items}
        alike = len(kinds) == 1 and hasattr(items[0], "shape") and hasattr(items[0], "dtype")
        return self.stack(items) if alike else self.collection(items)


class NumpyPresenter(ArrayPresenter):
    name = "numpy"

    def tensor(self, array: np.ndarray) -> Any:
        return np.asarray(array, **self.options)

    def collection(self, items: list[Any]) -> Any:
        return np.fromiter(items, object, len(items))

    def stack(self, tensors: list[Any]) -> Any:
        return np.stack(tensors)

    def values(self, column: pa.ChunkedArray, feature: Feature) -> list[Any]:
        array = single_array(column)
        if is_number(array.type):
            return _numbers(array)
        if is_text(array.type):
            return [text if text is None else np.str_(text) for text in array.to_pylist()]
        return self._each(array, feature)

    def column(self, column: pa.ChunkedArray, feature: Feature) -> Any:
        if not len(column):
            return self.tensor(np.empty(0, np.float32))
        if (is_text(column.type) or is_bytes(column.type)) and not column.null_count:
            values = column.to_pylist()
            # numpy's own strings drop trailing NULs.
            if not any(value[-1:] in ("\0", b"\0") for value in values):
                return np.array(values)
        return super().column(column, feature)

    def loose_value(self, value: Any) -> Any:
        return value if isinstance(value, np.number) and not self.options else super().loose_value(value)

    def loose_column(self, values: Sequence[Any]) -> Any:
        return np.array(values) if set(map(type, values)) == {str} else super().loose_column(values)

    def _scalars(self, array: pa.Array, feature: Feature) -> list[Any]:
        if pa.types.is_timestamp(array.type) or pa.types.is_duration(array.type) or pa.types.is_date(array.type):
            return [np.asarray(moment) for moment in array.to_numpy(zero_copy_only=False)]
        return super()._scalars(array, feature)


def _rectangle(array: pa.Array, feature: Feature) -> np.ndarray | None:
    """Returns numbers, booleans or equally long lists of them as one array, and None for other values."""
    if isinstance(feature, List):
        if array.null_count and isinstance(feature, ArrayND) and feature.length > 0 and is_number(feature.item.pa_type):
            return np.array(to_ndarrays(array, feature))
        lengths, items = list_parts(array)
        if array.null_count or not len(array) or lengths.tobytes() != lengths[:1].tobytes() * len(lengths):
            return None
        inner = _rectangle(items, feature.feature)
        return None if inner is None else inner.reshape(len(array), lengths[0], *inner.shape[1:])
    if is_number(array.type) or (pa.types.is_boolean(array.type) and not array.null_count):
        return array.to_numpy(zero_copy_only=False)
    return None


def _holds_integers(feature: Feature) -> bool:
    return pa.types.is_integer(storage_type(next(leaves(feature))))


def _numbers(array: pa.Array) -> list[Any]:
    """Returns each number in its stored type, even where a null beside it would make numpy use floats."""
    if not array.null_count or pa.types.is_floating(array.type):
        return list(array.to_numpy(zero_copy_only=False))
    numbers, valid = array.fill_null(0).to_numpy(), array.is_valid().to_pylist()
    return [number if present else np.float64("nan") for number, present in zip(numbers, valid, strict=True)]
