"""The formats whose rows and batches are tables."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from lazyset.extras import require
from lazyset.features import Feature, Features
from lazyset.features.arrays import columns_of, make_table, single_array, slice_table
from lazyset.features.cast import to_declared
from lazyset.features.ndarrays import to_ndarrays
from lazyset.features.to_python import decoder, to_python
from lazyset.features.types import ArrayND


class ArrowPresenter:
    """Presents rows in their declared types, except that a column of over 2 GiB keeps its 64-bit offsets."""

    name: str | None = "arrow"
    tabular = True

    def batch(self, table: pa.Table, features: Features) -> Any:
        return declared_table(table, features)

    def rows(self, table: pa.Table, features: Features) -> list[Any]:
        return [self.batch(slice_table(table, row, row + 1), features) for row in range(table.num_rows)]

    def column(self, column: pa.ChunkedArray, feature: Feature) -> Any:
        return to_declared(column, feature)

    def values(self, column: pa.ChunkedArray, feature: Feature) -> list[Any]:
        return [self.column(column.slice(row, 1), feature) for row in range(len(column))]

    def loose_value(self, value: Any) -> Any:
        return value

    def loose_column(self, values: Sequence[Any]) -> Any:
        return values


class PandasPresenter(ArrowPresenter):
    name = "pandas"

    def __init__(self) -> None:
        self._pandas = require("pandas", "pandas")

    def batch(self, table: pa.Table, features: Features) -> Any:
        frame = table.to_pandas()
        for name, column in columns_of(table).items():
            if decoder(features[name]) or isinstance(features[name], ArrayND) or _would_round(column):
                frame[name] = self.column(column, features[name])
        return frame

    def column(self, column: pa.ChunkedArray, feature: Feature) -> Any:
        if isinstance(feature, ArrayND):
            from lazyset.formatting.pandas_arrays import Arrays

            return self._pandas.Series(Arrays(to_ndarrays(single_array(column), feature)))
        if decoder(feature):
            return self._pandas.Series(to_python(column, feature), dtype=object)
        return column.to_pandas(integer_object_nulls=_would_round(column))


class PolarsPresenter(ArrowPresenter):
    name = "polars"

    def batch(self, table: pa.Table, features: Features) -> Any:
        from lazyset.engines import polars

        return polars.to_user_frame(table, {}, rechunk=False)

    def column(self, column: pa.ChunkedArray, feature: Feature) -> Any:
        return self.batch(pa.table([column], [""]), Features())[:, 0]


def declared_table(table: pa.Table, features: Features) -> pa.Table:
    columns = {name: to_declared(column, features[name]) for name, column in columns_of(table).items()}
    return make_table(columns, table.num_rows)


def _would_round(column: pa.ChunkedArray) -> bool:
    """Tells whether pandas would damage the column's integers by making floats of them, as it does beside nulls."""
    if pa.types.is_struct(column.type):  # A null struct alone would turn the others' integers into floats.
        members = column.flatten()
        return any(
            _would_round(member) or (column.null_count and pa.types.is_integer(member.type)) for member in members
        )
    if not column.null_count or not pa.types.is_integer(column.type):
        return False
    try:
        column.cast(pa.float64())
    except pa.ArrowInvalid:
        return True
    return False
