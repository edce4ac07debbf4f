"""Sizes written as text."""

import re
from fractions import Fraction

_SIZE = re.compile(r"\s*(\d+(?:\.\d+)?)\s*(?:([kmgtp])(i?))?(b?)\s*", re.IGNORECASE)


def convert_file_size_to_int(size: int | str) -> int:
    """The number of bytes in a size such as `"300MB"` (powers of 1000) or `"1GiB"` (powers of 1024).

    As in `datasets`, a decimal unit that ends in a lower-case `b` counts bits.
    """
    if isinstance(size, int):
        return size
    match = _SIZE.fullmatch(size) if isinstance(size, str) else None
    if match is None or not match[4]:
        raise ValueError(f"{size!r} is not a size. Give a number of bytes, or text such as '300MB' or '1GiB'.")
    number, prefix, binary, unit = match.groups()
    power = "kmgtp".index(prefix.lower()) + 1 if prefix else 0
    amount = int(Fraction(number) * (1024 if binary else 1000) ** power)
    return amount // 8 if prefix and not binary and unit == "b" else amount
