"""Compressing a text export as it is written."""

import bz2
import gzip
import io
import lzma
import os
import re
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, NamedTuple

import pyarrow as pa

_METHODS = {"gz": "gzip", "zst": "zstd"} | {name: name for name in ("gzip", "bz2", "xz", "zip", "zstd", "lz4")}
_SETTINGS = {
    "gzip": {"compresslevel", "mtime"},
    "bz2": {"compresslevel"},
    "xz": {"preset"},
    "zip": {"compresslevel", "archive_name"},
}


class Compression(NamedTuple):
    """A method such as `gzip`, or None, and the keyword arguments of its compressor."""

    method: str | None
    settings: dict[str, Any]

    @property
    def suffix(self) -> str:
        """Returns what the name of such a file ends with, such as `.gz`."""
        return next((f".{suffix}" for suffix, method in _METHODS.items() if method == self.method), "")


def compression_of(destination: object, asked: str | Mapping[str, Any] | None) -> Compression:
    """Returns the compression for a method's name, a dict of `method` and settings, or `"infer"` by extension."""
    settings: dict[str, Any] = dict(asked) if isinstance(asked, Mapping) else {"method": asked}
    method = settings.pop("method", "infer")
    name = os.path.basename(os.fsdecode(destination)) if isinstance(destination, str | bytes | os.PathLike) else ""
    if method == "infer":
        method = _METHODS.get(os.path.splitext(name)[1][1:].lower())
        method = "tar" if re.search(r"\.(tgz|tar|tar\.(gz|bz2|xz))$", name) else method
    if method is not None and method not in _METHODS.values():
        raise ValueError(f"compression must be 'infer', None or one of {sorted({*_METHODS.values()})}, not {method!r}.")
    if unknown := settings.keys() - _SETTINGS.get(method or "", set()):
        raise ValueError(f"compression={method!r} has no setting {min(unknown)!r}.")
    if method == "zip":
        settings.setdefault("archive_name", name.removesuffix(".zip") or "data")
    return Compression(method, settings)


def compressing(file: Any, compression: Compression) -> AbstractContextManager[Any]:
    """Returns a file that compresses into `file`, and leaves it open at its end."""
    method, settings = compression
    match method:
        case None:
            return nullcontext(file)
        case "gzip":
            # No name or time is recorded, so equal rows give equal files.
            return gzip.GzipFile("", "wb", fileobj=file, **{"compresslevel": 6, "mtime": 0, **settings})
        case "bz2":
            return bz2.BZ2File(file, "wb", **settings)
        case "xz":
            return lzma.LZMAFile(file, "wb", **settings)
        case "zip":
            return _zip_member(_Borrowed(file), **settings)
    return pa.CompressedOutputStream(_Borrowed(file), method)


@contextmanager
def _zip_member(file: Any, archive_name: str, compresslevel: int | None = None) -> Iterator[Any]:
    with (
        zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=compresslevel) as archive,
        archive.open(archive_name, "w", force_zip64=True) as member,
    ):
        yield member


class _Borrowed(io.RawIOBase):
    """A file that can only be written to, and not closed."""

    def __init__(self, file: Any) -> None:
        self._file = file

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self._file.write(data)
        return len(data)
