"""The names of Arrow's scalar types, as `Value` spells them."""

import re
from functools import cache

import pyarrow as pa

_SPELLINGS = {
    "halffloat": "float16",
    "float": "float32",
    "double": "float64",
    "bool_": "bool",
    "utf8": "string",
    "large_utf8": "large_string",
    "date32[day]": "date32",
    "date64[ms]": "date64",
}
_ZONED = re.compile(r"timestamp\[(s|ms|us|ns),\s*tz=(.+)\]")
_DECIMAL = re.compile(r"(decimal(?:32|64|128|256))\((\d+),\s*(-?\d+)\)")
_FIXED_BINARY = re.compile(r"fixed_size_binary\[(\d+)\]")


def canonical_dtype(dtype: str) -> str:
    return _SPELLINGS.get(dtype, dtype)


def dtype_of(arrow_type: pa.DataType) -> str:
    return "uuid" if arrow_type == pa.uuid() else canonical_dtype(str(arrow_type))


@cache
def parse_dtype(dtype: str) -> pa.DataType:
    if match := _ZONED.fullmatch(dtype):
        return pa.timestamp(match[1], match[2])
    if match := _DECIMAL.fullmatch(dtype):
        return getattr(pa, match[1])(int(match[2]), int(match[3]))
    if match := _FIXED_BINARY.fullmatch(dtype):
        return pa.binary(int(match[1]))
    if dtype == "uuid":
        return pa.uuid()
    try:
        return pa.type_for_alias(dtype)
    except ValueError:
        raise ValueError(
            f"{dtype!r} is not a type. Use a name such as 'int32', 'float32', 'bool', 'string', 'binary', "
            "'date32', 'timestamp[us, tz=UTC]' or 'decimal128(10, 2)'."
        ) from None


def is_text(arrow_type: pa.DataType) -> bool:
    return arrow_type in (pa.string(), pa.large_string(), pa.string_view())


def is_bytes(arrow_type: pa.DataType) -> bool:
    return arrow_type in (pa.binary(), pa.large_binary(), pa.binary_view())


def is_number(arrow_type: pa.DataType) -> bool:
    return pa.types.is_integer(arrow_type) or pa.types.is_floating(arrow_type)


def is_list(arrow_type: pa.DataType) -> bool:
    """Tells whether the type is a list in any of Arrow's layouts. A map is not."""
    layouts = pa.ListType, pa.LargeListType, pa.FixedSizeListType, pa.ListViewType, pa.LargeListViewType
    return isinstance(arrow_type, layouts) and not pa.types.is_map(arrow_type)


def is_json(arrow_type: pa.DataType) -> bool:
    return isinstance(arrow_type, pa.JsonType)
