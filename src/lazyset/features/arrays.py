"""Taking Arrow arrays apart and putting them together, with 64-bit offsets and whatever the slice."""

from collections.abc import Mapping, Sequence
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

Integers: TypeAlias = NDArray[np.int64]


def single_array(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    if isinstance(column, pa.Array):
        return column
    if column.num_chunks == 1:
        return column.chunk(0)
    return pa.concat_arrays(column.chunks) if column.num_chunks else pa.nulls(0, column.type)


def to_numbers(array: pa.Array) -> np.ndarray:
    """Returns a view of integers or floats without nulls. `to_numpy` would import pandas, in every loader worker."""
    kind = "f" if pa.types.is_floating(array.type) else "i" if pa.types.is_signed_integer(array.type) else "u"
    width = array.type.byte_width
    return np.frombuffer(array.buffers()[1], f"{kind}{width}", len(array), array.offset * width)


def from_numbers(numbers: np.ndarray) -> pa.Array:
    """Returns a view of a flat array of integers or floats. `pyarrow.array` is slower, and imports pandas."""
    data = pa.py_buffer(np.ascontiguousarray(numbers))
    return pa.Array.from_buffers(pa.from_numpy_dtype(numbers.dtype), len(numbers), [None, data], 0)


def from_mask(mask: np.ndarray) -> pa.BooleanArray:
    return pa.Array.from_buffers(pa.bool_(), len(mask), [None, pa.py_buffer(np.packbits(mask, bitorder="little"))], 0)


def to_mask(array: pa.BooleanArray) -> np.ndarray:
    """Returns a copy of booleans. What it holds for a null is undefined."""
    bits = np.frombuffer(array.buffers()[1] or b"", np.uint8)[array.offset // 8 :]
    return np.unpackbits(bits, count=array.offset % 8 + len(array), bitorder="little")[array.offset % 8 :].view(bool)


def null_mask(array: pa.Array) -> pa.BooleanArray | None:
    return array.is_null() if array.null_count else None


def list_parts(array: pa.Array) -> tuple[Integers, pa.Array]:
    """Returns the length of each list (0 for a null one) and all their items, in order."""
    if pa.types.is_map(array.type):
        array = array.view(pa.list_(array.type.field(0)))
    if type(array) is pa.LargeListArray and len(array) and not array.null_count:  # The usual case needs no kernel.
        offsets = np.frombuffer(array.buffers()[1], np.int64, len(array) + 1, array.offset * 8)
        return offsets[1:] - offsets[:-1], array.values.slice(offsets[0], offsets[-1] - offsets[0])
    lengths = pc.list_value_length(array)
    if lengths.null_count:
        lengths = lengths.fill_null(0)
    return lengths.to_numpy().astype(np.int64, copy=False), array.flatten()


def offsets_of(lengths: Integers | Sequence[int]) -> Integers:
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def runs(starts: Integers, lengths: Integers) -> Integers:
    """Returns `range(start, start + length)` for each start, end to end."""
    offsets = offsets_of(lengths)
    return np.repeat(starts - offsets[:-1], lengths) + np.arange(offsets[-1])


def make_list(lengths: Integers, items: pa.Array, mask: pa.BooleanArray | None) -> pa.Array:
    return pa.LargeListArray.from_arrays(from_numbers(offsets_of(lengths)), items, mask=mask)


def make_fixed_list(lengths: Integers, items: pa.Array, mask: pa.BooleanArray | None, size: int) -> pa.Array:
    present = np.ones(len(lengths), bool) if mask is None else ~mask.to_numpy(zero_copy_only=False)
    if (wrong := lengths[present & (lengths != size)]).size:
        raise ValueError(f"a list has {wrong[0]} items, not {size}")
    if mask is not None:
        # A null list still owns `size` slots.
        owned = np.repeat(present, size)
        items = items.take(pa.array(np.cumsum(owned) - 1, mask=~owned))
    validity = None if mask is None else pa.array(present).buffers()[1]
    return pa.Array.from_buffers(pa.list_(items.type, size), len(lengths), [validity], children=[items])


def make_map(lengths: Integers, entries: pa.StructArray, mask: pa.BooleanArray | None) -> pa.Array:
    return pa.MapArray.from_arrays(pa.array(offsets_of(lengths), pa.int32()), *entries.flatten(), mask=mask)


def make_struct(members: Mapping[str, pa.Array], length: int, mask: pa.BooleanArray | None) -> pa.Array:
    if not members:
        return pa.array(
            [None if null else {} for null in (mask.to_pylist() if mask else [False] * length)], pa.struct([])
        )
    return pa.StructArray.from_arrays(list(members.values()), list(members), mask=mask)


def struct_parts(array: pa.StructArray) -> dict[str, pa.Array]:
    """Returns each member's array by name, null wherever the struct is."""
    return dict(zip(array.type.names, array.flatten(), strict=True))


def make_table(columns: Mapping[str, pa.Array | pa.ChunkedArray], num_rows: int) -> pa.Table:
    """Returns a table that knows its length even when it has no columns."""
    if not columns:
        return pa.Table.from_arrays([pa.nulls(num_rows)], ["_"]).select([])
    return pa.Table.from_arrays(list(columns.values()), list(columns))


def columns_of(table: pa.Table) -> dict[str, pa.ChunkedArray]:
    return dict(zip(table.column_names, table.columns, strict=True))


def slice_table(table: pa.Table, start: int, stop: int) -> pa.Table:
    length = max(0, min(stop, table.num_rows) - start)
    return table.slice(start, length) if table.num_columns else make_table({}, length)


def take_rows(table: pa.Table, rows: Integers) -> pa.Table:
    """Returns a copy of these rows, so the table should be small."""
    return table.take(from_numbers(rows)) if table.num_columns else make_table({}, len(rows))


def concat_tables(tables: Sequence[pa.Table]) -> pa.Table:
    if len(tables) == 1:
        return tables[0]
    if not tables[0].num_columns:
        return make_table({}, sum(table.num_rows for table in tables))
    return pa.concat_tables(tables)


def compacted(table: pa.Table) -> pa.Table:
    """Returns a copy that holds nothing of the arrays that the table's were cut from."""
    columns = {name: pa.concat_arrays([single_array(column)]) for name, column in columns_of(table).items()}
    return make_table(columns, table.num_rows)
