"""Plain HTTP. fsspec's own needs aiohttp, fails after a fork, and mistakes a whole file for the range it asked for."""

import os
from collections.abc import Generator, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any
from urllib.parse import urlsplit, urlunsplit

import httpx2

from lazyset.errors import SourceChangedError

_TIMEOUT_SECONDS = 60
_clients: dict[int, httpx2.Client] = {}


class _StatusError(ConnectionError):
    def __init__(self, response: httpx2.Response) -> None:
        super().__init__(f"status {response.status_code}")
        self.response = response


class Http:
    """As much of a file system as single URLs need."""

    protocol = ("http", "https")

    def __init__(
        self, headers: Mapping[str, str] | None = None, auth: tuple[str, str] | None = None, **others: Any
    ) -> None:
        client = dict(others.pop("client_kwargs", {}))
        self.headers = {**client.pop("headers", {}), **(headers or {}), "Accept-Encoding": "identity"}
        self._auth = auth or client.pop("auth", None)
        client.pop("trust_env", None)
        if unknown := [*others, *client]:
            raise ValueError(f"For HTTP, storage_options takes 'headers' and 'auth', not {unknown[0]!r}.")
        self._seen: dict[str, dict[str, Any]] = {}

    def unstrip_protocol(self, url: str) -> str:
        """Returns the URL without the password and the query, either of which may be a secret."""
        parts = urlsplit(url)
        return urlunsplit((parts.scheme, parts.netloc.rpartition("@")[2], parts.path, "", ""))

    def isdir(self, url: str) -> bool:
        return False

    def isfile(self, url: str) -> bool:
        return True

    def info(self, url: str) -> dict[str, Any]:
        """Returns the file's `size`, which may be None, its `ETag`, and as `ranges` whether the server sends parts."""
        with self._get(url, {"Range": "bytes=0-0"}) as response:
            self._seen[url] = _info(response)
            return self._seen[url]

    def cat_file(self, url: str, start: int, end: int) -> bytes:
        """Returns the range, or as much of its start as arrived."""
        parts: list[bytes] = []
        with self._get(url, {"Range": f"bytes={start}-{end - 1}"}) as response:
            self._require_unchanged(url, response)
            if not response.headers.get("content-range", "").startswith(f"bytes {start}-"):
                raise ConnectionError("the server did not send the range that was asked for")
            with suppress(httpx2.TransportError):
                parts.extend(response.iter_raw())
        return b"".join(parts)

    def download(self, url: str) -> Generator[bytes, None, None]:
        with self._get(url, {}) as response:
            self._require_unchanged(url, response)
            yield from response.iter_raw()

    def _require_unchanged(self, url: str, response: httpx2.Response) -> None:
        now = _info(response)
        if any(self._seen.get(url, now)[key] != now[key] for key in ("size", "ETag")):
            raise SourceChangedError(f"{self.unstrip_protocol(url)!r} changed after it was loaded. Load it again.")

    @contextmanager
    def _get(self, url: str, headers: Mapping[str, str]) -> Iterator[httpx2.Response]:
        with _client().stream("GET", url, headers={**self.headers, **headers}, auth=self._auth) as response:
            status, name = response.status_code, self.unstrip_protocol(url)
            if status in (404, 410):
                raise FileNotFoundError(f"There is no file at {name!r}. Check the URL.")
            if status in (401, 403):
                raise PermissionError(
                    f"{name!r} answered {status}. Pass storage_options={{'headers': ...}} to sign in."
                )
            if status >= 400 and status != 416:  # An empty file has no first byte.
                raise _StatusError(response)
            yield response


def _client() -> httpx2.Client:
    """Returns this process's client, since a forked child must not share its parent's connections."""
    if os.getpid() not in _clients:
        _clients[os.getpid()] = httpx2.Client(follow_redirects=True, timeout=_TIMEOUT_SECONDS)
    return _clients[os.getpid()]


def _info(response: httpx2.Response) -> dict[str, Any]:
    headers, ranged = response.headers, response.status_code in (206, 416)
    size = headers.get("content-range", "").rpartition("/")[2] if ranged else headers.get("content-length", "")
    return {
        "size": 0 if response.status_code == 416 else int(size) if size.isdigit() else None,
        "ETag": headers.get("etag") or headers.get("last-modified"),
        "ranges": ranged and size.isdigit(),
    }
