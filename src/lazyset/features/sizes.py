"""The size of rows as `datasets` would count it, and cutting tables by that size."""

from bisect import bisect_right
from collections.abc import Mapping

import pyarrow as pa

from lazyset.features.arrays import columns_of, struct_parts
from lazyset.features.dtypes import is_list
from lazyset.features.types import Feature, declared_type


def declared_nbytes(table: pa.Table, features: Mapping[str, Feature]) -> int:
    """Returns the bytes that the table takes in its declared types."""
    return sum(
        _nbytes(chunk, declared_type(features[name]))
        for name, column in columns_of(table).items()
        for chunk in column.chunks
    )


def rows_within(table: pa.Table, features: Mapping[str, Feature], limit: int) -> int:
    """Returns how many of the first rows fit in `limit` bytes."""
    if declared_nbytes(table, features) <= limit:
        return table.num_rows
    counts = range(1, table.num_rows + 1)
    return bisect_right(counts, limit, key=lambda count: declared_nbytes(table.slice(0, count), features))


def _nbytes(array: pa.Array, declared: pa.DataType) -> int:
    if isinstance(array, pa.ExtensionArray):
        return _nbytes(array.storage, declared.storage_type)
    validity = -(-len(array) // 8) if array.null_count and not pa.types.is_null(declared) else 0
    if pa.types.is_struct(declared):
        return validity + sum(_nbytes(part, declared[name].type) for name, part in struct_parts(array).items())
    if is_list(declared):
        offset = 0 if pa.types.is_fixed_size_list(declared) else 8 if pa.types.is_large_list(declared) else 4
        return validity + offset * len(array) + _nbytes(array.flatten(), declared.value_type)
    if pa.types.is_large_string(array.type) or pa.types.is_large_binary(array.type):
        offsets = memoryview(array.buffers()[1]).cast("B")[array.offset * 8 :][: (len(array) + 1) * 8].cast("q")
        content = offsets[-1] - offsets[0] if len(array) else 0
        return validity + content + len(array) * (8 if declared == array.type else 4)
    if pa.types.is_map(declared) or pa.types.is_null(declared):
        return array.nbytes
    return validity + -(-len(array) * declared.bit_width // 8)
