"""The members of a tar stream. `tarfile` takes ten times as long over each header."""

from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any
from zlib import adler32

from lazyset.io.compression import skip_to
from lazyset.io.limits import check_record_size

_BLOCK = 512
_READ_BYTES = 1 << 20
_FILES = b"07\0"
_LONG_NAME, _PAX, _LINKS = ord("L"), ord("x"), b"12S"
_ADLER_MODULUS = 65521


class TarError(OSError):
    pass


def members(
    stream: Any, offset: int, wanted: Callable[[str], bool] | None, *, seeks: bool
) -> Iterator[tuple[int, str, bytes | None]]:
    """Each file's offset and name, with its content unless that is not `wanted`. With `seeks`, skipping is cheap."""
    skip_to(stream, offset)
    data, at, base = b"", 0, offset
    start, name, size = offset, None, None

    def have(count: int, spare: int) -> bool:
        """Whether `count` bytes from `at` are in `data`, after reading them if need be."""
        nonlocal data, at, base
        if at and seeks:  # Reading a few bytes again is cheaper than joining.
            stream.seek(base + at - 1)  # One byte early, to see that the content skipped was all there.
            data, base, at = b"", base + at - 1, 1
        if (gap := at - len(data)) > 1:
            for lacking in range(gap - 1, 0, -_READ_BYTES):
                stream.read(min(lacking, _READ_BYTES))
            data, base, at = b"", base + at - 1, 1
        kept = min(at, len(data))
        data, base, at = data[kept:] + stream.read(at + count - len(data) + spare), base + kept, at - kept
        return at + count <= len(data)

    spare, ended = _READ_BYTES, False
    while True:
        # Nearly every member is a small plain file. This loop is the one below without the rest.
        while name is None and size is None and (header := data[at : at + _BLOCK])[156:157] == b"0":
            first = at + _BLOCK
            if first > len(data) or header[345] or (length := _size(header[124:136])) > len(data) - first:
                break
            if adler32(header) & 0xFFFF != _expected_sum(header[148:156]):
                break
            path, at = (
                header[:100].partition(b"\0")[0].decode(errors="backslashreplace"),
                first + length + -length % _BLOCK,
            )
            if path[-1:] not in "/":
                yield start, path, data[first : first + length] if wanted is None or wanted(path) else None
            start, ended, spare = base + at, False, _READ_BYTES
        if at + _BLOCK > len(data) and not have(_BLOCK, spare):
            if ended and not data[at:].strip(b"\0"):
                return
            raise TarError("the archive is cut off") if base or data else TarError("the file is empty")
        header = data[at : at + _BLOCK]
        if ended := not header[0] and not header.strip(b"\0"):
            # Another archive may follow, where several were joined end to end.
            at += _BLOCK
            start = base + at
            continue
        length, kind = _checked_size(header), header[156]
        length = size if size is not None and kind in _FILES else length
        at += _BLOCK
        path = name or _name(header) if kind in _FILES or kind in _LINKS else ""
        if kind in _LINKS:
            raise TarError(
                f"{path!r} is a link or a sparse file. Make the archive with tar --dereference --hard-dereference"
            )
        body = None
        if kind in (_LONG_NAME, _PAX) or (path and (wanted is None or wanted(path))):
            if at + length > len(data):
                check_record_size(length)
                if not have(length, spare):
                    raise TarError("the archive is cut off")
            body = data[at : at + length]
        elif seeks:
            spare = _READ_BYTES if length < 16 << 10 else 4 * _BLOCK
        at += length + -length % _BLOCK
        if body is not None and kind in (_LONG_NAME, _PAX):
            fields = {b"path": body.rstrip(b"\0")} if kind == _LONG_NAME else _pax_fields(body)
            name = fields[b"path"].decode(errors="backslashreplace") if b"path" in fields else name
            size = _number(fields[b"size"], 10) if b"size" in fields else size
            continue
        if path and not path.endswith("/"):
            yield start, path, body
        start, name, size = base + at, None, None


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


def _pax_fields(body: bytes) -> dict[bytes, bytes]:
    fields, at = {}, 0
    while at < len(body) and body[at]:
        digits = body[at : at + 20].partition(b" ")[0]
        length = max(_number(digits, 10), len(digits) + 1)
        key, _, value = body[at + len(digits) + 1 : at + length - 1].partition(b"=")
        fields[key], at = value, at + length
    return fields
