"""Reading many headers at once, where small and ordinary members follow each other."""

from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from lazyset.features.arrays import Integers
from lazyset.io.fs.tar.headers import (
    BLOCK,
    CHECKSUM,
    FILES,
    FOLDER,
    KIND,
    LONG_NAME,
    MAGIC,
    NAME,
    PAX,
    PREFIX,
    SIZE,
    TarError,
    name_of,
    names_a_file,
    read_extension,
)
from lazyset.io.fs.tar.members import Members

Blocks: TypeAlias = NDArray[np.uint8]
"""A row for each block."""

_IS_FILE = np.isin(np.arange(256), list(FILES))
_IS_ORDINARY = np.isin(np.arange(256), [*FILES, FOLDER, LONG_NAME, PAX])
# Fields that say nothing about a name or a size.
_IDLE_PAX = r"^(\d+ ([amc]time|[ug]id|[ug]name)=.*\n)+$"


def read_run(data: memoryview, offset: int) -> tuple[Members, int]:
    """Returns the files at the start of `data`, for as long as nothing is unusual, and the bytes that they span."""
    blocks = np.frombuffer(data, np.uint8, len(data) // BLOCK * BLOCK).reshape(-1, BLOCK)
    places, headers, sizes = _chain(blocks)
    kinds = headers[:, KIND]
    extends = (kinds == PAX) | (kinds == LONG_NAME)
    members_at, renamed = np.flatnonzero(~extends), {}
    told = _telling(blocks, places, kinds, sizes, np.flatnonzero(extends))
    columns = members_at.searchsorted(told), kinds[told], BLOCK * (places[told] + 1), sizes[told]
    for member, kind, start, size in zip(*(column.tolist() for column in columns), strict=True):
        try:
            extension = read_extension(kind, bytes(data[start : start + size]))
        except TarError:
            extension = None
        if extension is None or extension.size is not None:
            members_at = members_at[:member]
            break
        if extension.path is not None:
            renamed[member] = extension.path
    edges = BLOCK * np.concatenate([[0], places[members_at + 1]])
    starts = offset + BLOCK * (places[members_at] + 1)
    names, is_named = _names(headers, members_at, renamed)
    run = Members(names, offset + edges[:-1], starts, starts + sizes[members_at])
    is_file = is_named & _IS_FILE[kinds[members_at]]
    return run if is_file.all() else run[is_file], int(edges[-1])


def _chain(blocks: Blocks) -> tuple[Integers, Blocks, Integers]:
    """Returns the block numbers of the first ordinary headers and of the next, those headers, and their sizes.

    Content can look like a header, so a candidate counts only if each one before it leads to the next.
    """
    is_candidate = _field(blocks, MAGIC.start, "<u4") == int.from_bytes(b"usta", "little")
    is_candidate[0] = True
    places = np.flatnonzero(is_candidate)
    headers = blocks.take(places[:-1], axis=0)
    sizes = np.where(headers[:, KIND] == FOLDER, 0, _octal(headers[:, SIZE]))
    leads_on = (sizes >= 0) & (places[:-1] + 1 + (sizes + BLOCK - 1) // BLOCK == places[1:])
    # A header's checksum counts its own field as spaces, and has one byte after its terminator.
    checksums = headers[:, CHECKSUM]
    sums = headers.sum(1, np.uint16) - checksums.sum(1, np.uint16) + 8 * ord(" ")
    usual = leads_on & _IS_ORDINARY[headers[:, KIND]] & (sums == _octal(checksums[:, :-1]))
    count = len(usual) if usual.all() else int(usual.argmin())
    return places[: count + 1], headers[:count], sizes[:count]


def _telling(
    blocks: Blocks, places: Integers, kinds: NDArray[np.uint8], sizes: Integers, extensions: Integers
) -> Integers:
    """Returns those of the extensions that may give a name or a size. Most have only times and owners."""
    if not len(extensions):
        return extensions
    text = pa.array(_field(blocks.take(places[extensions] + 1, axis=0), 0, "S512"), pa.binary())
    is_whole = pc.binary_length(text).to_numpy() == sizes[extensions]
    is_idle = pc.match_substring_regex(text, _IDLE_PAX).to_numpy(zero_copy_only=False)
    return extensions[~(is_whole & is_idle & (kinds[extensions] == PAX))]


def _field(blocks: Blocks, at: int, dtype: str) -> NDArray[Any]:
    return blocks[:, at : at + np.dtype(dtype).itemsize].view(dtype)[:, 0]


def _octal(fields: NDArray[np.uint8]) -> NDArray[np.int64]:
    """Returns the number in each row of digits that a space or a zero byte ends, and -1 for any other row."""
    digits = np.ascontiguousarray(fields[:, :-1].T) - ord("0")
    is_number = (digits.max(0) < 8) & (fields[:, -1] | ord(" ") == ord(" "))
    return np.where(is_number, 8 ** np.arange(len(digits))[::-1] @ digits, -1)


def _names(headers: Blocks, chosen: Integers, renamed: dict[int, str]) -> tuple[pa.Array, NDArray[np.bool_]]:
    """Returns the names in the chosen headers, and for each whether it can be a file's."""
    letters = headers[chosen, : NAME.stop + 1]
    letters[:, -1] = 0  # A name that fills its field has no terminator.
    lengths = (letters == 0).argmax(1)
    width = lengths.max(initial=0)
    text = letters[:, :width][np.arange(width) < lengths[:, None]]
    if renamed or not len(text) or text.max() > 127 or headers[:, PREFIX.start].any():
        names = [renamed.get(n) or name_of(headers[place].tobytes()) for n, place in enumerate(chosen.tolist())]
        return pa.array(names, pa.large_string()), np.array(list(map(names_a_file, names)), bool)
    edges = np.zeros(len(chosen) + 1, np.int64)
    ends = lengths.cumsum(out=edges[1:])
    array = pa.Array.from_buffers(pa.large_string(), len(chosen), [None, pa.py_buffer(edges), pa.py_buffer(text)])
    return array, (lengths > 0) & (text[ends - 1] != ord("/"))
