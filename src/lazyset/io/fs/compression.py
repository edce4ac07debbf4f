"""Compressed files, known by their first bytes rather than their names."""

import bz2
import gzip
import lzma
import re
import zipfile
import zlib
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import pyarrow as pa

DAMAGE = (EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, OSError)
"""What reading a truncated or corrupt stream raises."""

_SUFFIX = re.compile(r"\.(gz|gzip|bz2|xz|zst|zstd|lz4)$")
_ZSTD = re.compile(rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18")  # pzstd begins with a frame that is skipped.
_BZIP2 = re.compile(rb"BZh[1-9](1AY&SY|\x17rE8P\x90)")


def without_compression(name: str) -> str:
    return _SUFFIX.sub("", re.sub(r"\.tgz$", ".tar", name))


def decompressed(stream: Any) -> AbstractContextManager[Any]:
    head = stream.read(10)
    stream.seek(0)
    if head.startswith(b"\x1f\x8b\x08"):
        return gzip.GzipFile(fileobj=stream, mode="rb")
    if _BZIP2.match(head):
        return bz2.BZ2File(stream)
    if head.startswith(b"\xfd7zXZ\0"):
        return lzma.LZMAFile(stream)
    if _ZSTD.match(head):
        return pa.CompressedInputStream(stream, "zstd")
    if head.startswith(b"\x04\x22\x4d\x18"):
        return pa.CompressedInputStream(stream, "lz4")
    return nullcontext(stream)


def skip_to(stream: Any, offset: int) -> None:
    """Moves a stream from its start to `offset`, by reading if it cannot seek."""
    if stream.seekable():
        stream.seek(offset)
        return
    while offset and (data := stream.read(min(offset, 8 << 20))):
        offset -= len(data)
