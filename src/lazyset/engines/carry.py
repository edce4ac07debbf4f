"""Types that an engine cannot take, replaced by ones that hold the same values."""

from collections.abc import Callable

import pyarrow as pa

from lazyset.features import Feature, Json, Value
from lazyset.features.arrays import columns_of, make_table
from lazyset.features.cast import cast_column
from lazyset.features.types import Leaf, feature_of, replace_leaves, storage_type


def for_engine(table: pa.Table, change: Callable[[pa.DataType], pa.DataType | None]) -> pa.Table:
    """Returns the table with `change` applied to every scalar type. JSON goes as its text.

    A 256-bit decimal goes as a 128-bit one where its precision allows, else as text.
    """

    def carried(leaf: Leaf) -> Feature:
        if isinstance(leaf, Json):
            return Value("string")
        arrow_type = leaf.pa_type
        if pa.types.is_decimal(arrow_type):
            return Value(
                f"decimal128({arrow_type.precision}, {arrow_type.scale})" if arrow_type.precision <= 38 else "string"
            )
        return leaf if (changed := change(arrow_type)) is None else feature_of(changed)

    columns = columns_of(table)
    for name, column in columns.items():
        wanted = replace_leaves(feature_of(column.type), carried)
        if storage_type(wanted) != column.type:
            columns[name] = cast_column(column, wanted, name, parse_json=True)
    return make_table(columns, table.num_rows)
