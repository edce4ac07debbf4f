"""Plain HTTP. fsspec's own needs aiohttp, fails after a fork, and mistakes a whole file for the range it asked for."""

import os
import warnings
from collections.abc import Generator, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from tempfile import SpooledTemporaryFile
from typing import Any, Self
from urllib.parse import urlsplit, urlunsplit

import httpx2
import xxhash

from lazyset.errors import AccessError, CacheWarning, DataFilesNotFoundError, UnreachableError
from lazyset.io.fs.recent import recent_bytes
from lazyset.io.fs.remote import PROBE_BYTES, SMALL_BYTES, Info, RemoteFile, is_same_version
from lazyset.io.fs.retry import retried
from lazyset.store.fetched import load_record, save_record

_TIMEOUT_SECONDS = 60
_MOST_HELD_BYTES = 32 << 20
_RANGE_REFUSALS = (400, 405, 406, 416, 501)
_PROBES_OF_A_NEW_ETAG = 3

_clients: dict[int, httpx2.Client] = {}


class _StatusError(OSError):
    def __init__(self, response: httpx2.Response) -> None:
        super().__init__(f"status {response.status_code}")
        self.response = response


class Http:
    """As much of a file system as single URLs need."""

    protocol: tuple[str, ...] = ("http", "https")

    def __init__(
        self, headers: Mapping[str, str] | None = None, auth: tuple[str, str] | None = None, **others: Any
    ) -> None:
        client = dict(others.pop("client_kwargs", {}))
        self.headers = {**client.pop("headers", {}), **(headers or {}), "Accept-Encoding": "identity"}
        self._auth = auth or client.pop("auth", None)
        client.pop("trust_env", None)
        if unknown := [*others, *client]:
            raise ValueError(f"For HTTP, storage_options takes 'headers' and 'auth', not {unknown[0]!r}.")
        # The client would quote such a value in its error.
        if odd := [name for name, value in self.headers.items() if value != value.strip() or not value.isprintable()]:
            raise ValueError(f"The header {odd[0]!r} has a line break, or a space at its end. Copy its value again.")

    def unstrip_protocol(self, url: str) -> str:
        """Returns the URL without the password and the query, either of which may be a secret."""
        parts = urlsplit(url)
        return urlunsplit((parts.scheme, parts.netloc.rpartition("@")[2], parts.path, "", ""))

    def isdir(self, url: str) -> bool:
        return False

    def invalidate_cache(self) -> None:
        pass

    def remote_file(self, url: str, info: Info | None) -> RemoteFile:
        return HttpFile(self, url, self.unstrip_protocol(url), info)

    @contextmanager
    def get(self, url: str, headers: Mapping[str, str], *, signed_in: bool = True) -> Iterator[httpx2.Response]:
        """Yields the answer, whatever its status."""
        sent = {name: value for name, value in self.headers.items() if signed_in or name.lower() != "authorization"}
        auth = self._auth if signed_in else None
        with self._client().stream(
            "GET", url, headers=sent | dict(headers), auth=auth, timeout=_TIMEOUT_SECONDS
        ) as got:
            yield got

    def require_success(self, response: httpx2.Response, name: str) -> None:
        if (status := response.status_code) in (404, 410):
            raise DataFilesNotFoundError(f"There is no file at {name!r}. Check the URL.")
        if status in (401, 403):
            raise AccessError(f"{name!r} answered {status}. Pass storage_options={{'headers': ...}} to sign in.")
        if status >= 300:
            raise _StatusError(response)

    def _client(self) -> httpx2.Client:
        """Returns this process's client, since a forked child must not share its parent's connections."""
        if os.getpid() not in _clients:
            _clients[os.getpid()] = httpx2.Client(follow_redirects=True)
        return _clients[os.getpid()]


class HttpFile(RemoteFile):
    """Every answer says which version it is of.

    Some servers give a new date or ETag each time, or neither. Then the content decides: the file is read again in one
    answer, which must agree with every byte that this process has been given.
    """

    def __init__(self, http: Http, url: str, name: str, info: Info | None) -> None:
        super().__init__(name, info)
        self._http, self._url = http, url
        self._location: httpx2.URL | None = None
        """Where the URL last led. Asking there saves a round trip, and on the Hub a request of the rate limit."""
        self._digests: dict[range, int] = {}
        self._has_moving_version = False

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_location": None}

    @property
    def has_ranges(self) -> bool:
        return super().has_ranges and not self._has_moving_version

    @property
    def _place(self) -> object:
        return str(self._url), self._http.headers

    def kept(self, root: str | None) -> Self:
        if not self.is_immutable and self.info["ETag"] and self.info != load_record(self._place):
            save_record(self.info, self.name, self._place)
        return super().kept(root)

    def _first_stat(self) -> Info:
        known = load_record(self._place)
        try:
            # The start of a file that was kept before is probably here already.
            info, start = retried(partial(self._probe, 1 if known else PROBE_BYTES), self.name, patient=not known)
        except UnreachableError:
            if known is None:
                raise
            warnings.warn(f"{self.name!r} cannot be reached, so it is read as it was last time.", CacheWarning, 2)
            return known
        self._known_info, self._has_moving_version = info, info["ETag"] is None
        recent_bytes.add(self.identity, 0, start)
        self._digests[range(len(start))] = xxhash.xxh3_64_intdigest(start)
        return info

    def _stat(self) -> Info:
        return self._probe(1)[0]

    def _probe(self, count: int) -> tuple[Info, bytes]:
        """Returns what the server says of the file, and its first bytes."""
        self._location = None
        with self._get(range(count)) as response:
            info, start = _info(response), b""
            if response.status_code == 206 and info["size"] is None:  # It tells no size, so its parts are of no use.
                return info, start
            for data in response.iter_raw():
                if len(start := start + data) > SMALL_BYTES:
                    return info, start
        return info if info["size"] is not None else info | {"length": len(start)}, start

    def _fetch(self, span: range) -> Generator[bytes, None, None]:
        if not self._has_moving_version:
            with self._get(span if self.has_ranges else None) as response:
                if self.is_immutable or is_same_version(self.info, now := _info(response)):
                    yield from self._noted(_part(response, span), span.start)
                    return
            self._require_doubt(now)
        yield from self._noted(self._compared(span), span.start)

    def _confirm(self) -> None:
        if not self._has_moving_version and not is_same_version(self.info, now := retried(self._stat, self.name)):
            self._require_doubt(now)
        if self._has_moving_version:
            retried(lambda: list(self._compared(range(0))), self.name)

    def _require_doubt(self, now: Info) -> None:
        """Raises unless the other version may still be the same content."""
        before = self.info
        if None not in (before["size"], now["size"]) and before["size"] != now["size"]:
            raise self._changed()
        has_new_etag = now["ETag"] != now["date"] and (now["date"] is None or now["date"] != before["date"])
        if has_new_etag and all(is_same_version(now, self._stat()) for _ in range(_PROBES_OF_A_NEW_ETAG)):
            raise self._changed()
        self._has_moving_version = True

    def _compared(self, span: range) -> Iterator[bytes]:
        """Yields the span from an answer with the whole file, once that has agreed with all that was read before."""
        comparison, position = _Comparison(self._digests), 0
        with self._get(None) as response, SpooledTemporaryFile(_MOST_HELD_BYTES) as waiting:
            for data in response.iter_raw(SMALL_BYTES):
                if not comparison.agrees(position, data):
                    raise self._changed()
                waiting.write(data[max(0, span.start - position) : max(0, span.stop - position)])
                position += len(data)
                if comparison.is_done:
                    waiting.seek(0)
                    yield from iter(partial(waiting.read, SMALL_BYTES), b"")
                    waiting.truncate(waiting.seek(0))
                    if position >= span.stop:
                        return
        if not comparison.is_done:
            raise self._changed()

    def _noted(self, pieces: Iterator[bytes], start: int) -> Iterator[bytes]:
        for data in pieces:
            if not self.is_immutable:
                self._digests[range(start, start + len(data))] = xxhash.xxh3_64_intdigest(data)
            start += len(data)
            yield data

    @contextmanager
    def _get(self, span: range | None) -> Iterator[httpx2.Response]:
        """Yields a successful answer. It holds the span, or the whole file if the server will not send less."""
        headers = {"Range": f"bytes={span.start}-{span.stop - 1}"} if span else {}
        if location := self._location:
            with self._http.get(str(location), headers, signed_in=_is_same_origin(location, self._url)) as response:
                if response.is_success:  # Otherwise its signature may have expired.
                    yield response
                    return
        with self._http.get(self._url, headers) as response:
            if not (span and response.status_code in _RANGE_REFUSALS):
                self._http.require_success(response, self.name)
                self._location = response.url if response.history else None
                yield response
                return
        with self._get(None) as response:
            yield response


class _Comparison:
    """Holds a file's bytes, as they come in order, against the digests of some of its spans."""

    def __init__(self, digests: Mapping[range, int]) -> None:
        self._digests = dict(digests)
        self._coming = sorted(filter(None, self._digests), key=lambda span: -span.start)
        self._begun: dict[range, xxhash.xxh3_64] = {}

    @property
    def is_done(self) -> bool:
        return not (self._coming or self._begun)

    def agrees(self, start: int, data: bytes) -> bool:
        while self._coming and self._coming[-1].start < start + len(data):
            self._begun[self._coming.pop()] = xxhash.xxh3_64()
        for span, digest in list(self._begun.items()):
            digest.update(data[max(0, span.start - start) : span.stop - start])
            if span.stop <= start + len(data) and self._begun.pop(span).intdigest() != self._digests[span]:
                return False
        return True


def _part(response: httpx2.Response, span: range) -> Iterator[bytes]:
    """Yields the span from an answer that holds it, or the whole file."""
    position = span.start if response.status_code == 206 else 0
    if response.status_code == 206 and not response.headers.get("content-range", "").startswith(f"bytes {position}-"):
        raise OSError("the server sent another range than it was asked for")
    for data in response.iter_raw(SMALL_BYTES):
        if wanted := data[max(0, span.start - position) : span.stop - position]:
            yield wanted
        if (position := position + len(data)) >= span.stop and response.status_code != 206:
            return


def _info(response: httpx2.Response) -> dict[str, Any]:
    headers, is_part = response.headers, response.status_code == 206
    size = headers.get("content-range", "").rpartition("/")[2] if is_part else headers.get("content-length", "")
    version = headers.get("etag") or headers.get("last-modified")
    return {
        "size": int(size) if size.isdigit() else None,
        "ETag": version,
        "date": headers.get("last-modified"),
        "ranges": is_part and size.isdigit() and version is not None,  # Parts of an unknown version may not fit.
    }


def _is_same_origin(location: httpx2.URL, url: str) -> bool:
    other = httpx2.URL(url)
    return (location.scheme, location.host, location.port) == (other.scheme, other.host, other.port)
