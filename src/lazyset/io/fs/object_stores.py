"""Files on S3, or on any other file system of fsspec."""

from collections.abc import Generator
from typing import Any

from lazyset.io.fs.remote import Info, RemoteFile, is_same_version
from lazyset.store.file_systems import in_this_process

_LARGEST_REQUEST = 64 << 20


class StoreFile(RemoteFile):
    def __init__(self, fs: Any, path: str, info: Info | None) -> None:
        super().__init__(fs.unstrip_protocol(path), info)
        self._fs, self._path = fs, path

    @property
    def _place(self) -> object:
        return self._fs.protocol, self._path

    def _stat(self) -> Info:
        fs = in_this_process(self._fs)
        fs.invalidate_cache(self._path)
        return fs.info(self._path)

    def _fetch(self, span: range) -> Generator[bytes, None, None]:
        fs = in_this_process(self._fs)
        exactly = {"cache_type": "none"} if "hf" in fs.protocol else {}  # It would read 5 MiB ahead.
        for start in span[::_LARGEST_REQUEST]:
            try:
                data = fs.cat_file(self._path, start=start, end=min(start + _LARGEST_REQUEST, span.stop), **exactly)
            finally:
                self._require_unchanged()
            yield data

    def _require_unchanged(self) -> None:
        """fsspec has no conditional read. Bytes are of this version if the store still has it after they came."""
        try:
            is_same = is_same_version(self.info, self._stat())
        except FileNotFoundError:
            is_same = False
        if not is_same:
            raise self._changed()
