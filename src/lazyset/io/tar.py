"""The members of a tar stream. `tarfile` takes ten times as long over each header.

One loop reads every kind of header. Where small, ordinary members follow each other, `_run` takes them at once.
"""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby
from typing import Any, Self
from zlib import adler32

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from lazyset.config import PIECE_BYTES
from lazyset.features.arrays import Integers
from lazyset.io.compression import skip_to
from lazyset.io.limits import check_record_size

SMALL_BYTES = 16 << 10
"""Beyond this, seeking is cheaper than reading."""

_BLOCK = 512
_FIRST_BYTES = 256 << 10
_MOST_MEMBERS = 8192
# Looking for a run has a fixed cost. After each that is too short to repay it, twice as many members are read singly.
_SHORTEST_RUN, _LONGEST_PAUSE = 32, 16_384
_FILES, _LINKS = b"07\0", b"12S"
_FOLDER, _LONG_NAME, _PAX = b"5Lx"
_ADLER_MODULUS = 65521
_NOTHING = memoryview(b"")
_IS_FILE = np.isin(np.arange(256), list(_FILES))
_IS_ORDINARY = np.isin(np.arange(256), [*_FILES, _FOLDER, _LONG_NAME, _PAX])
# Fields that say nothing about a name or a size.
_IDLE_PAX = r"^(\d+ ([amc]time|[ug]id|[ug]name)=.*\n)+$"


class TarError(OSError):
    pass


_Member = tuple[str, int, int, int]
"""One of `Members`."""


@dataclass(frozen=True)
class Members:
    """Files of an archive, in order. The first header of each is at its offset, and its content from start to stop."""

    names: pa.Array
    offsets: Integers
    starts: Integers
    stops: Integers

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        numbers = zip(*((part.offsets, part.starts, part.stops) for part in parts), strict=True)
        return cls(pa.concat_arrays([part.names for part in parts]), *map(np.concatenate, numbers))

    def __len__(self) -> int:
        return len(self.offsets)

    def __getitem__(self, chosen: slice | NDArray[np.bool_]) -> "Members":
        names = self.names[chosen] if isinstance(chosen, slice) else self.names.filter(chosen)
        return Members(names, self.offsets[chosen], self.starts[chosen], self.stops[chosen])


class Archive:
    """Headers are read ahead of content, since they cost less the more of them are handled at once.

    With `seeks`, skipping is cheap, and content is read when it is asked for. Otherwise that of the `wanted` names is
    kept as it passes, until it is released.
    """

    def __init__(self, stream: Any, wanted: Callable[[str], bool] | None, *, seeks: bool) -> None:
        self._stream, self._wanted, self.seeks = stream, wanted, seeks
        self._kept: deque[tuple[int, memoryview]] = deque()

    def members(self, offset: int = 0) -> Iterator[Members]:
        """The files from `offset` on, in batches. Those before a fault are given before it is raised."""
        parts: list[_Member | Members] = []
        count, total, limit = 0, 0, _FIRST_BYTES
        try:
            for part, nbytes in self._walk(offset):
                parts.append(part)
                count, total = count + (len(part) if isinstance(part, Members) else 1), total + nbytes
                # A run falls a little short of what was read.
                if total > limit - limit // 8 or count >= _MOST_MEMBERS:
                    yield _joined(parts)
                    parts, count, total, limit = [], 0, 0, PIECE_BYTES * (16 if self.seeks else 2)
        except Exception:
            if parts:
                yield _joined(parts)
            raise
        if parts:
            yield _joined(parts)

    def contents(self, starts: Integers, stops: Integers) -> tuple[pa.Buffer, Integers]:
        """A buffer that holds these ascending spans, and where each begins in it."""
        check_record_size(int((stops - starts).max()))
        if self.seeks:
            apart = np.flatnonzero(starts[1:] - stops[:-1] > SMALL_BYTES)
            origins = np.concatenate([starts[:1], starts[apart + 1]])
            lengths = np.concatenate([stops[apart], stops[-1:]]) - origins
            buffer = self._read(origins.tolist(), lengths.tolist())
        else:
            first, last = int(starts[0]), int(stops[-1])
            spans = [(start, data) for start, data in self._kept if first <= start + len(data) and start <= last]
            origins, lengths = np.array([(start, len(data)) for start, data in spans]).T
            buffer = pa.allocate_buffer(int(lengths.sum()))
            writer = pa.FixedSizeBufferWriter(buffer)
            for _, data in spans:
                writer.write(data)
        return buffer, starts + (lengths.cumsum() - lengths - origins)[origins.searchsorted(starts, "right") - 1]

    def release(self, offset: int) -> None:
        """No content up to `offset` will be asked for."""
        while self._kept and self._kept[0][0] + len(self._kept[0][1]) <= offset:
            self._kept.popleft()

    def _read(self, origins: list[int], lengths: list[int]) -> pa.Buffer:
        rest = memoryview(buffer := pa.allocate_buffer(sum(lengths)))
        for origin, length in zip(origins, lengths, strict=True):
            self._stream.seek(origin)
            if length and self._stream.readinto(rest[:length]) < length:
                raise TarError("the archive is cut off")
            rest = rest[length:]
        return buffer

    def _walk(self, offset: int) -> Iterator[tuple[_Member | Members, int]]:
        """Single files and runs, each with about the bytes that it takes to read."""
        stream, wanted, seeks = self._stream, self._wanted, self.seeks
        skip_to(stream, offset)
        data, at, base = b"", 0, offset
        start, name, size = offset, None, None
        ended, typical, pause, next_pause = False, 0, 0, _SHORTEST_RUN

        def have(count: int) -> bool:
            """Whether `count` bytes from `at` are in `data`, after reading them if need be."""
            nonlocal data, at, base
            spare = PIECE_BYTES if data else _FIRST_BYTES
            if typical > SMALL_BYTES:
                spare = 4 * _BLOCK if seeks else PIECE_BYTES // 2
            if at and seeks:  # Reading a few bytes again is cheaper than joining.
                stream.seek(base + at - 1)  # One byte early, to see that the content skipped was all there.
                data, base, at = b"", base + at - 1, 1
            if (gap := at - len(data)) > 1:
                for lacking in range(gap - 1, 0, -PIECE_BYTES):
                    stream.read(min(lacking, PIECE_BYTES))
                data, base, at = b"", base + at - 1, 1
            kept = min(at, len(data))
            data, base, at = data[kept:] + stream.read(at + count - len(data) + spare), base + kept, at - kept
            return at + count <= len(data)

        while True:
            if at + _BLOCK > len(data) and not have(_BLOCK):
                if ended and not data[at:].strip(b"\0"):
                    return
                raise TarError("the archive is cut off") if base or data else TarError("the file is empty")
            may_run = pause <= 0 and typical <= SMALL_BYTES and start == base + at
            if may_run and data[at] and len(data) - at > _SHORTEST_RUN * _BLOCK:
                run, length = _run(rest := memoryview(data)[at:], start)
                if len(run) >= _SHORTEST_RUN:
                    typical, next_pause = length // len(run), _SHORTEST_RUN
                else:
                    pause, next_pause = next_pause, min(2 * next_pause, _LONGEST_PAUSE)
                if run:
                    if not seeks:
                        self._kept.append((start, rest[:length]))
                    yield run, length
                at, start = at + length, start + length
            header = data[at : at + _BLOCK]
            if ended := not header[0] and not header.strip(b"\0"):
                # Another archive may follow, where several were joined end to end.
                at += _BLOCK
                start = base + at
                continue
            length, kind = _checked_size(header), header[156]
            length = size if size is not None and kind in _FILES else length
            if length >> 62:  # No stream can seek so far.
                raise TarError("a header is damaged, or this is not a tar archive")
            at += _BLOCK
            path = name or _name(header) if kind in _FILES or kind in _LINKS else ""
            if kind in _LINKS:
                raise TarError(
                    f"{path!r} is a link or a sparse file. Make the archive with tar --dereference --hard-dereference"
                )
            extends, is_file = kind in (_LONG_NAME, _PAX), path[-1:] not in "/"
            is_wanted = is_file and (wanted is None or wanted(path))
            first, body = base + at, _NOTHING
            if extends or (is_wanted and not seeks):
                if at + length > len(data):
                    check_record_size(length)
                    if not have(length):
                        raise TarError("the archive is cut off")
                body = memoryview(data)[at : at + length]
            at += length + -length % _BLOCK
            if extends:
                fields = _extension(kind, bytes(body))
                name = fields[b"path"].decode(errors="backslashreplace") if b"path" in fields else name
                size = _number(fields[b"size"], 10) if b"size" in fields else size
                continue
            pause, typical = pause - 1, typical + (length - typical) // 32
            if at > len(data) and not have(_BLOCK) and at > len(data):
                raise TarError("the archive is cut off")
            if is_wanted and not seeks:
                self._kept.append((first, body))
            if is_file:
                yield (
                    (path, start, first, first + length),
                    len(path) + (length * is_wanted if seeks else base + at - start),
                )
            start, name, size = base + at, None, None


def _joined(parts: list[_Member | Members]) -> Members:
    runs: list[Members] = []
    for kind, alike in groupby(parts, type):
        group: list[Any] = list(alike)
        if kind is tuple:
            names, *numbers = zip(*group, strict=True)
            group = [Members(pa.array(names, pa.large_string()), *np.array(numbers, np.int64))]
        runs += group
    return Members.join(runs)


def _run(data: memoryview, offset: int) -> tuple[Members, int]:
    """The files at the start of `data`, for as long as nothing is unusual, and the bytes that they span.

    Content can look like a header, so a candidate counts only if each one before it leads to the next.
    """
    blocks = np.frombuffer(data, np.uint8, len(data) // _BLOCK * _BLOCK).reshape(-1, _BLOCK)
    is_candidate = _field(blocks, 257, "<u4") == int.from_bytes(b"usta", "little")
    is_candidate[0] = True
    places = np.flatnonzero(is_candidate)
    headers = blocks.take(places[:-1], axis=0)
    kinds, sizes = headers[:, 156], _octal(headers[:, 124:136])
    # A header's checksum counts its own field as spaces.
    sums = headers.sum(1, np.uint16) - headers[:, 148:156].sum(1, np.uint16) + 8 * ord(" ")
    usual = (places[:-1] + 1 - sizes // -_BLOCK == places[1:]) & (sizes >= 0)
    usual &= _IS_ORDINARY[kinds] & (sums == _octal(headers[:, 148:155]))
    usual, extends = np.logical_and.accumulate(usual), (kinds == _PAX) | (kinds == _LONG_NAME)
    own, extensions = np.flatnonzero(usual & ~extends), np.flatnonzero(usual & extends)
    renamed: dict[int, str] = {}
    if len(extensions):
        text = pa.array(_field(blocks.take(places[extensions] + 1, axis=0), 0, "S512"), pa.binary())
        idle = pc.match_substring_regex(text, _IDLE_PAX).to_numpy(zero_copy_only=False) & (kinds[extensions] == _PAX)
        told = extensions[~idle | (pc.binary_length(text).to_numpy() != sizes[extensions])]
        parts = own.searchsorted(told), kinds[told], _BLOCK * (places[told] + 1), sizes[told]
        for member, kind, first, size in zip(*(part.tolist() for part in parts), strict=True):
            try:
                fields = _extension(kind, bytes(data[first : first + size]))
            except TarError:
                fields = None
            if fields is None or b"size" in fields:
                own = own[:member]
                break
            if b"path" in fields:
                renamed[member] = fields[b"path"].decode(errors="backslashreplace")
    edges = _BLOCK * np.concatenate([[0], places[own + 1]])
    (names, is_named), starts = _names(headers, own, renamed), offset + _BLOCK * (places[own] + 1)
    run, is_file = Members(names, offset + edges[:-1], starts, starts + sizes[own]), is_named & _IS_FILE[kinds[own]]
    return run if is_file.all() else run[is_file], int(edges[-1])


def _field(blocks: NDArray[np.uint8], at: int, dtype: str) -> NDArray[Any]:
    return blocks[:, at : at + np.dtype(dtype).itemsize].view(dtype)[:, 0]


def _octal(fields: NDArray[np.uint8]) -> NDArray[np.int64]:
    """The number in each row of digits that a space or a zero byte ends, and -1 for any other row."""
    digits = np.ascontiguousarray(fields[:, :-1].T) - ord("0")
    is_number = (digits.max(0) < 8) & (fields[:, -1] | ord(" ") == ord(" "))
    return np.where(is_number, 8 ** np.arange(len(digits))[::-1] @ digits, -1)


def _names(headers: NDArray[np.uint8], chosen: Integers, renamed: dict[int, str]) -> tuple[pa.Array, NDArray[np.bool_]]:
    """With whether each can be that of a file, being neither empty nor ended by a slash."""
    letters = headers[chosen, :101]
    letters[:, 100] = 0
    lengths = (letters == 0).argmax(1)
    width = lengths.max(initial=0)
    text = letters[:, :width][np.arange(width) < lengths[:, None]]
    if renamed or not len(text) or text.max() > 127 or headers[:, 345].any():
        names = [renamed.get(n) or _name(headers[place].tobytes()) for n, place in enumerate(chosen.tolist())]
        return pa.array(names, pa.large_string()), np.array([name[-1:] not in "/" for name in names], bool)
    edges = np.zeros(len(chosen) + 1, np.int64)
    ends = lengths.cumsum(out=edges[1:])
    array = pa.Array.from_buffers(pa.large_string(), len(chosen), [None, pa.py_buffer(edges), pa.py_buffer(text)])
    return array, (lengths > 0) & (text[ends - 1] != ord("/"))


def _checked_size(header: bytes) -> int:
    # Adler-32 begins with one plus the sum of the bytes, and is far quicker than `sum`.
    if adler32(header) & 0xFFFF != _expected_sum(header[148:156]):
        raise TarError("a header is damaged, or this is not a tar archive")
    return _size(header[124:136])


@lru_cache(4096)
def _size(field: bytes) -> int:
    if not (digits := field[:-1]).strip(b"01234567") and not field[-1]:
        return int(digits, 8)
    return int.from_bytes(field[1:]) if field[0] == 0x80 else _number(field, 8)


@lru_cache(4096)
def _expected_sum(field: bytes) -> int:
    """A header's checksum counts its own field as spaces."""
    return (_number(field, 8) - len(field) * ord(" ") + sum(field) + 1) % _ADLER_MODULUS


def _number(field: bytes, radix: int) -> int:
    digits = field.strip(b"\0 ") or b"0"
    if not digits.isdigit() or (radix == 8 and max(digits) > ord("7")):
        raise TarError("a header is damaged, or this is not a tar archive")
    return int(digits, radix)


def _name(header: bytes) -> str:
    name = header[:100].partition(b"\0")[0]
    if header[345] and header[257:263] == b"ustar\0":
        name = header[345:500].partition(b"\0")[0] + b"/" + name
    return name.decode(errors="backslashreplace")


def _extension(kind: int, body: bytes) -> dict[bytes, bytes]:
    """What a header of this kind says about the member after it."""
    if kind == _LONG_NAME:
        return {b"path": body.rstrip(b"\0")}
    fields, at = {}, 0
    while at < len(body) and body[at]:
        digits = body[at : at + 20].partition(b" ")[0]
        length = max(_number(digits, 10), len(digits) + 1)
        key, _, value = body[at + len(digits) + 1 : at + length - 1].partition(b"=")
        fields[key], at = value, at + length
    return fields
