"""One commit of a dataset on the Hub, as a file system. A push cannot change the files under it.

Its listing and ranges are asked for directly. The Hub's own file system reads ahead, has its own retries, and cannot
answer offline. Whole files come through the Hub's client, whose cache `datasets` shares.
"""

import os
import posixpath
import re
import warnings
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote

import httpx2
from fsspec.utils import glob_translate
from huggingface_hub import constants, get_session
from huggingface_hub.utils.tqdm import tqdm

from lazyset.config import settings
from lazyset.errors import (
    AccessError,
    CacheWarning,
    DataFilesNotFoundError,
    DatasetNotFoundError,
    UnreachableError,
)
from lazyset.io.fs.http import Http, HttpFile
from lazyset.io.fs.hub import Token, secret_of
from lazyset.io.fs.remote import SHARE_FETCHED_TWICE, Info, RemoteFile
from lazyset.io.fs.retry import response_of, retried, status_of
from lazyset.store.fetched import load_record, save_record

Listing = dict[str, Info]
"""Entries by their paths in the repository."""

_COMMIT = re.compile(r"[0-9a-f]{40}")
_PAGES_OF_A_SMALL_REPOSITORY = 3


class HubCommit(Http):
    protocol = ("hf",)

    def __init__(self, name: str, revision: str | None, token: Token = None, endpoint: str | None = None, **_: Any):
        """Finds the commit that the revision is now at, or offline the one that it was at when last loaded."""
        self.secret = secret_of(token)
        super().__init__({"Authorization": f"Bearer {self.secret}"} if self.secret else {})
        self.endpoint = (endpoint or constants.ENDPOINT).rstrip("/")
        self.name, self._asked = name, (name, revision)
        self._listings: dict[tuple[str, bool], Listing | None] = {}
        self._unsaved: list[tuple[Any, ...]] = []
        self.name, self.commit = self._resolve(revision)
        self.root = f"datasets/{self.name}@{self.commit}"

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_listings": {}, "_unsaved": []}

    def unstrip_protocol(self, path: str) -> str:
        return f"hf://{path}"

    def remote_file(self, path: str, info: Info | None) -> RemoteFile:
        return _HubFile(self, self._inside(path), info or self.info(path))

    def remember(self) -> None:
        """Keeps the answers so far, so that the same load needs no listing next time, and works offline."""
        while self._unsaved:
            record, *key = self._unsaved.pop()
            save_record(record, f"hf://{self.root}", self.endpoint, *key)

    def info(self, path: str) -> Info:
        inside = self._inside(path)
        if not inside:
            return {"type": "directory", "size": 0}
        if (entry := self._listing(posixpath.dirname(inside), recursive=False).get(inside)) is None:
            raise DataFilesNotFoundError(f"There is nothing at 'hf://{path}'. Check the path.")
        return entry

    def isdir(self, path: str) -> bool:
        try:
            return self.info(path)["type"] == "directory"
        except FileNotFoundError:
            return False

    def find(self, path: str, *, detail: bool = True) -> dict[str, Info]:
        """Returns the files beneath a folder, by their full paths."""
        folder = self._inside(path)
        prefix, listing = folder and f"{folder}/", self._listing(folder, recursive=True)
        files = (name for name, entry in listing.items() if entry["type"] == "file" and name.startswith(prefix))
        return {f"{self.root}/{name}": listing[name] for name in files}

    def glob(self, pattern: str, *, detail: bool = True) -> dict[str, Info]:
        inside = self._inside(pattern)
        folder, matches = posixpath.dirname(re.split(r"[*?\[]", inside)[0]), re.compile(glob_translate(inside)).match
        found = self.find(f"{self.root}/{folder}")
        return {path: entry for path, entry in found.items() if matches(self._inside(path))}

    def require_success(self, response: httpx2.Response, name: str) -> None:
        code, status = response.headers.get("X-Error-Code"), response.status_code
        if code == "GatedRepo":
            raise DatasetNotFoundError(
                f"The Hub's dataset {self.name!r} is gated. Ask for access at {self.endpoint}/datasets/{self.name}. "
                "Then log in with `hf auth login`, or pass token=."
            )
        if code == "RevisionNotFound":
            raise DatasetNotFoundError(
                f"The Hub's dataset {self.name!r} has no revision {self._asked[1]!r}. Check its branches and tags."
            )
        if code == "RepoNotFound" or status == 401:
            raise DatasetNotFoundError(
                f"{self.name!r} is neither a folder, a format, nor a dataset on the Hub. If it is private, pass token=."
            )
        if status == 403:
            raise AccessError(f"The Hub refused {name!r} with status 403. Check that the token may read it.")
        super().require_success(response, name)

    def require_online(self, what: str) -> None:
        if constants.is_offline_mode():
            raise UnreachableError(
                f"{what!r} is not on this machine, and HF_HUB_OFFLINE keeps lazyset from asking the Hub. To have all "
                "of a dataset offline, first call load_dataset_builder(...).download_and_prepare()."
            )

    def _client(self) -> httpx2.Client:
        return get_session()  # Users set their proxies and certificates there.

    def _inside(self, path: str) -> str:
        return posixpath.normpath("/" + path.removeprefix(self.root).strip("/")).lstrip("/")

    def _resolve(self, revision: str | None) -> tuple[str, str]:
        known = load_record(self.endpoint, *self._asked)
        if known and _COMMIT.fullmatch(revision or ""):
            return known
        path = f"/revision/{quote(revision, safe='')}" if revision else ""
        try:
            about = self._ask(f"{self.endpoint}/api/datasets/{self.name}{path}?expand=sha", patient=not known).json()
        except UnreachableError:
            if known:
                message = f"The Hub is out of reach, so {self.name!r} is read as it was last time, at {known[1][:7]}."
                warnings.warn(message, CacheWarning, stacklevel=2)
                return known
            if constants.is_offline_mode():
                raise DatasetNotFoundError(
                    f"{self.name!r} is neither a folder, a format, nor a dataset that was loaded here before, and "
                    "HF_HUB_OFFLINE keeps lazyset from asking the Hub."
                ) from None
            raise
        found = about["id"], about["sha"]
        self._unsaved += [(found, *self._asked), (found, *found)]
        return found

    def _listing(self, folder: str, *, recursive: bool) -> Listing:
        """Returns at least the entries of a folder. A small repository is listed whole, and a large one by folder."""
        if (everything := self._listed("", recursive=True, briefly=not (recursive and not folder))) is not None:
            return everything
        return self._listed(folder, recursive=recursive, briefly=False) or {}

    def _listed(self, folder: str, *, recursive: bool, briefly: bool) -> Listing | None:
        """Returns a listing, or None if it is wanted only `briefly` and has many pages."""
        key = folder, recursive
        if key not in self._listings and (record := load_record(self.endpoint, self.root, *key)):
            self._listings[key] = record["entries"]
        if key not in self._listings or (self._listings[key] is None and not briefly):
            self._listings[key] = listing = self._list(folder, recursive, briefly)
            self._unsaved.insert(0, ({"entries": listing}, self.root, *key))
        return self._listings[key]

    def _list(self, folder: str, recursive: bool, briefly: bool) -> Listing | None:
        listing: Listing = {}
        for number, (page, is_last) in enumerate(self._pages(folder, recursive), 1):
            if briefly and not is_last and number == _PAGES_OF_A_SMALL_REPOSITORY:
                return None
            listing.update(page)
        return listing

    def _pages(self, folder: str, recursive: bool) -> Iterator[tuple[Listing, bool]]:
        tree = f"{self.endpoint}/api/datasets/{self.name}/tree/{self.commit}/{quote(folder)}".rstrip("/")
        url: str | None = f"{tree}?recursive={str(recursive).lower()}"
        while url:
            try:
                response = self._ask(url)
            except DataFilesNotFoundError:
                return
            url = response.links.get("next", {}).get("url")
            yield dict(pair for entry in response.json() for pair in _entries(entry)), url is None

    def _ask(self, url: str, *, patient: bool = True) -> httpx2.Response:
        def once() -> httpx2.Response:
            with self.get(url, {"Accept-Encoding": "gzip"}) as response:
                self.require_success(response, self.name)
                response.read()
                return response

        self.require_online(self.name)
        return retried(once, self.name, patient=patient)


def _entries(listed: dict[str, Any]) -> Iterator[tuple[str, Info]]:
    """Yields one entry of the Hub's as a listing has it, after the folders that it lies in."""
    folder = path = listed["path"]
    while folder := posixpath.dirname(folder):
        yield folder, {"type": "directory", "size": 0}
    sha256 = (listed.get("lfs") or {}).get("oid")
    yield path, {"type": listed["type"], "size": listed.get("size", 0), "blob_id": listed["oid"], "sha256": sha256}


class _HubFile(HttpFile):
    is_immutable = True
    _http: HubCommit

    def __init__(self, hub: HubCommit, path: str, info: Info) -> None:
        url = f"{hub.endpoint}/datasets/{hub.name}/resolve/{hub.commit}/{quote(path)}"
        super().__init__(hub, url, f"hf://{hub.root}/{path}", info)
        self._path = path

    @property
    def _place(self) -> object:
        """Returns the same for every commit, so that a file which a push leaves alone is not fetched anew."""
        return self._http.endpoint, self._http.name, self._path

    @property
    def local_path(self) -> str | None:
        if own := super().local_path:
            return own
        hub = self._http
        cache = os.path.join(constants.HF_HUB_CACHE, "--".join(["datasets", *hub.name.split("/")]))
        for inside in (("snapshots", hub.commit, self._path), ("blobs", self.info["sha256"] or self.info["blob_id"])):
            if os.path.isfile(path := os.path.join(cache, *inside)) and os.path.getsize(path) == self.info["size"]:
                return path
        return None

    def download(self, *, again: bool = False) -> None:
        if not self.is_kept or (self.local_path and not again):
            return
        # Each worker would otherwise decide for itself, and some might go on asking for ranges.
        with self._copy.locked():
            if again:
                self._http.require_online(self.name)
                self._forget()
            if again or (not self.local_path and self.fetched_bytes <= SHARE_FETCHED_TWICE * len(self.whole)):
                again = not self._download_with_client(again) and again
        super().download(again=again)

    def _get(self, span: range | None) -> Any:
        self._http.require_online(self.name)
        return super()._get(span)

    def _download_with_client(self, again: bool) -> bool:
        """Returns whether the Hub's client got the file.

        It is asked once, since it has retries of its own. If it fails, lazyset's own request gets the file or tells why
        not. The client's errors may hold a signed URL, and may only mean that its cache cannot be written.
        """
        from huggingface_hub import hf_hub_download

        hub = self._http
        where: dict[str, Any] = {"repo_type": "dataset", "revision": hub.commit, "endpoint": hub.endpoint}
        try:
            token = hub.secret or False
            hf_hub_download(hub.name, self._path, token=token, force_download=again, tqdm_class=_Bar, **where)
        except Exception as error:
            refusal = response_of(error) if status_of(error) in (401, 403) else None
        else:
            return True
        if refusal is not None:  # Asking again would only be refused again.
            hub.require_success(refusal, self.name)
        return False


class _Bar(tqdm):
    """The client's progress bar, which like lazyset's own appears only after a second."""

    def __init__(self, *args: Any, **options: Any) -> None:
        options |= {"delay": 1} if settings.progress_bars else {"disable": True}
        super().__init__(*args, **options)  # type: ignore[no-untyped-call]
