"""Plain Python values, and the base of the formats whose rows and batches are dicts."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from lazyset.features import Feature, Features, Image
from lazyset.features.arrays import columns_of
from lazyset.features.to_python import to_python, to_rows
from lazyset.formatting.images import decode_images


class PythonPresenter:
    name: str | None = None
    tabular = False

    def values(self, column: pa.ChunkedArray, feature: Feature) -> list[Any]:
        return to_python(column, feature)

    def column(self, column: pa.ChunkedArray, feature: Feature) -> Any:
        if isinstance(feature, Image) and feature.decodes:
            return decode_images(column, feature, self.loose_value)
        return to_python(column, feature)

    def rows(self, table: pa.Table, features: Features) -> list[Any]:
        return to_rows(table, features)

    def batch(self, table: pa.Table, features: Features) -> Any:
        return {name: self.column(column, features[name]) for name, column in columns_of(table).items()}

    def loose_value(self, value: Any) -> Any:
        return value

    def loose_column(self, values: Sequence[Any]) -> Any:
        return values
