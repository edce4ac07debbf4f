"""Reading one header."""

from functools import lru_cache
from typing import NamedTuple
from zlib import adler32

BLOCK = 512
NAME, SIZE, CHECKSUM = slice(0, 100), slice(124, 136), slice(148, 156)
KIND, MAGIC, PREFIX = 156, slice(257, 263), slice(345, 500)

FILES, LINKS = b"07\0", b"12S"
FOLDER, LONG_NAME, PAX = b"5Lx"

CUT_OFF = "the archive is cut off"
_DAMAGED = "a header is damaged, or this is not a tar archive"
_ADLER_MODULUS = 65521
_FARTHEST_SEEK = 1 << 62


class TarError(OSError):
    pass


class Extension(NamedTuple):
    """What a `LONG_NAME` or `PAX` header says about the member after it."""

    path: str | None
    size: int | None


def checked_size(header: bytes) -> int:
    # Adler-32 begins with one plus the sum of the bytes, and is far quicker than `sum`.
    if adler32(header) & 0xFFFF != _expected_sum(header[CHECKSUM]):
        raise TarError(_DAMAGED)
    return _size(header[SIZE])


def name_of(header: bytes) -> str:
    name = header[NAME].partition(b"\0")[0]
    if header[PREFIX.start] and header[MAGIC] == b"ustar\0":
        name = header[PREFIX].partition(b"\0")[0] + b"/" + name
    return name.decode(errors="backslashreplace")


def names_a_file(path: str) -> bool:
    """Returns whether the path can be a file's. Old archives mark a folder only by a slash at the end."""
    return path != "" and path[-1] != "/"


def read_extension(kind: int, body: bytes) -> Extension:
    fields = {b"path": body.rstrip(b"\0")} if kind == LONG_NAME else _pax_fields(body)
    path, size = fields.get(b"path"), fields.get(b"size")
    if b"GNU.sparse.major" in fields or b"GNU.sparse.size" in fields:
        name = fields.get(b"GNU.sparse.name")
        raise not_stored_whole(repr(name.decode(errors="backslashreplace")) if name else "a member")
    return Extension(
        None if path is None else path.decode(errors="backslashreplace"),
        None if size is None else _believable(_number(size, 10)),
    )


def not_stored_whole(member: str) -> TarError:
    return TarError(f"{member} is a link or a sparse file. Make the archive with tar --dereference --hard-dereference")


def _pax_fields(body: bytes) -> dict[bytes, bytes]:
    """Returns the fields of a PAX header, each of which is written `<length> <key>=<value>\\n`."""
    fields, at = {}, 0
    while at < len(body) and body[at]:
        digits = body[at : at + 20].partition(b" ")[0]
        length = max(_number(digits, 10), len(digits) + 1)
        key, _, value = body[at + len(digits) + 1 : at + length - 1].partition(b"=")
        fields[key], at = value, at + length
    return fields


@lru_cache(4096)
def _size(field: bytes) -> int:
    if not (digits := field[:-1]).strip(b"01234567") and not field[-1]:
        return int(digits, 8)
    is_binary = field[0] == 0x80
    return _believable(int.from_bytes(field[1:]) if is_binary else _number(field, 8))


def _believable(size: int) -> int:
    if size >= _FARTHEST_SEEK:
        raise TarError(_DAMAGED)
    return size


@lru_cache(4096)
def _expected_sum(field: bytes) -> int:
    """Returns the low half of the Adler-32 of a header with this checksum, which counts its field as spaces."""
    return (_number(field, 8) - len(field) * ord(" ") + sum(field) + 1) % _ADLER_MODULUS


def _number(field: bytes, radix: int) -> int:
    digits = field.strip(b"\0 ") or b"0"
    if not digits.isdigit() or (radix == 8 and max(digits) > ord("7")):
        raise TarError(_DAMAGED)
    return int(digits, radix)
