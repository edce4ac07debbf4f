"""A pandas column of equally shaped arrays, whose `to_numpy()` is one numeric array. Importing this imports pandas."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import pyarrow as pa
from pandas.api.extensions import ExtensionArray, ExtensionDtype, take
from pandas.api.indexers import check_array_indexer

from lazyset.features.from_python import infer_array


class ArraysDtype(ExtensionDtype):
    name, type, kind, na_value = "array", np.ndarray, "O", None

    @classmethod
    def construct_array_type(cls) -> Any:
        return Arrays


class Arrays(ExtensionArray):
    """Each row is an array, or None where pandas has filled a gap."""

    dtype = ArraysDtype()

    def __init__(self, rows: Sequence[Any] | np.ndarray) -> None:
        self._rows = np.fromiter(rows, object, len(rows))

    @classmethod
    def _from_sequence(cls, scalars: Any, *, dtype: Any = None, copy: bool = False) -> Self:
        return cls(scalars)

    @classmethod
    def _concat_same_type(cls, to_concat: Sequence[Self]) -> Self:
        return cls(np.concatenate([each._rows for each in to_concat]))

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, int | np.integer):
            return self._rows[key]
        return type(self)(self._rows[check_array_indexer(self, key)])

    def __setitem__(self, key: Any, value: Any) -> None:
        self._rows[key] = value

    def __eq__(self, other: Any) -> Any:
        return np.array([np.array_equal(mine, theirs) for mine, theirs in zip(self._rows, other, strict=True)], bool)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        is_even = len({np.shape(row) for row in self._rows}) == 1 and not self.isna().any()
        return np.stack(list(self._rows), dtype=dtype) if is_even and dtype != np.dtype(object) else self._rows

    def __arrow_array__(self, type: pa.DataType | None = None) -> pa.Array:
        return infer_array(list(self._rows), use_json=False)

    @property
    def nbytes(self) -> int:
        return sum(getattr(row, "nbytes", 0) for row in self._rows)

    def isna(self) -> np.ndarray:
        return np.array([row is None for row in self._rows], bool)

    def take(self, indices: Any, *, allow_fill: bool = False, fill_value: Any = None) -> Self:
        numbers = take(np.arange(len(self)), indices, allow_fill=allow_fill, fill_value=-1)
        return type(self)([fill_value if number < 0 else self._rows[number] for number in numbers])

    def copy(self) -> Self:
        return type(self)(self._rows)
