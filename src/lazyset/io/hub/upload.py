"""Pushing Parquet shards to a dataset on the Hub. They are uploaded one by one, and appear in one commit."""

import json
import os
import re
import tempfile
import time
import traceback
import uuid
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
from huggingface_hub import CommitInfo, CommitOperationAdd, CommitOperationDelete, HfApi, RepoFile, errors, get_token

from lazyset.config import cache_folder, settings
from lazyset.errors import CardError, RemoteError
from lazyset.io.discovery.card import Card
from lazyset.io.discovery.locate import Folder
from lazyset.io.formats.parquet.writer import write_parquet
from lazyset.io.fs.hub import Token
from lazyset.io.fs.retry import retried
from lazyset.io.hub.card_update import CardUpdate, Push
from lazyset.io.limits import MOST_CARD_BYTES

Shards = Iterable[Iterable[pa.Table]]

_CARD, _OLD_INFOS = "README.md", "dataset_infos.json"
_OVERTAKEN = (409, 412)
# The Hub's viewer reads by pages, and its storage skips the chunks that it has already.
_PARQUET = {"write_page_index": True, "use_content_defined_chunking": True}


@dataclass(frozen=True)
class Commit:
    repo_id: str
    message: str
    description: str | None
    private: bool | None
    revision: str | None
    create_pr: bool


def upload(push: Push, shards: Mapping[str, Shards], commit: Commit, token: Token) -> CommitInfo:
    secret = token if isinstance(token, str) else get_token()
    if secret is not None and not re.fullmatch(r"[!-~]+", secret):  # An HTTP client would quote it in its error.
        raise ValueError("The token is empty, or has a space, a line break or another odd character. Copy it again.")
    try:
        with tempfile.TemporaryDirectory(dir=cache_folder("spill")) as scratch:
            return _Upload(push, commit, token, scratch).run(shards)
    except Exception as error:
        if not secret or secret not in "".join(traceback.format_exception(error)):
            raise
        problem = f"{type(error).__name__}: {error}".replace(secret, "<token>")
    raise RemoteError(f"The push to {commit.repo_id!r} failed with {problem}")


class _Upload:
    def __init__(self, push: Push, commit: Commit, token: Token, scratch: str) -> None:
        self._push, self._commit, self._token, self._scratch = push, commit, token, scratch
        self._api = HfApi(token=token, library_name="lazyset")
        self._repo_id = self._repository()
        self._where: dict[str, Any] = {"repo_type": "dataset", "revision": commit.revision}
        self._sizes = {split: {"num_bytes": 0, "num_examples": 0} for split in push.splits}

    def run(self, shards: Mapping[str, Shards]) -> CommitInfo:
        self._update(*self._head())  # What cannot be committed is refused before the long part.
        added = [addition for split, parts in shards.items() for addition in self._upload_split(split, parts)]
        for attempt in range(settings.retries):
            try:
                return self._commit_all(added)
            except errors.HfHubHTTPError as error:
                if error.response.status_code not in _OVERTAKEN:
                    raise
            time.sleep(settings.retry_wait * (attempt + 1))
        return self._commit_all(added)

    def _repository(self) -> str:
        """Returns the repository's full name, after creating it and the branch if they are missing."""
        api, commit = self._api, self._commit
        name, info = commit.repo_id, self._info(commit.repo_id) if "/" in commit.repo_id else None
        if info is None:
            name = api.create_repo(name, repo_type="dataset", private=commit.private, exist_ok=True).repo_id
            info = api.dataset_info(name)
        if commit.private and not info.private:
            raise ValueError(f"{name!r} exists, and is public. Make it private on the Hub, or leave private=True out.")
        if commit.revision and not commit.revision.startswith("refs/pr/") and not self._info(info.id, commit.revision):
            api.create_branch(info.id, branch=commit.revision, repo_type="dataset", exist_ok=True)
        return info.id

    def _info(self, name: str, revision: str | None = None) -> Any:
        try:
            return retried(lambda: self._api.dataset_info(name, revision=revision, timeout=60), name)
        except (errors.RepositoryNotFoundError, errors.RevisionNotFoundError):
            return None

    def _head(self) -> tuple[str, dict[str, RepoFile]]:
        """Returns the revision's latest commit, and its files."""
        api, name = self._api, self._repo_id
        sha = retried(lambda: api.dataset_info(name, revision=self._commit.revision, timeout=60), name).sha
        tree = retried(lambda: list(api.list_repo_tree(name, recursive=True, revision=sha, repo_type="dataset")), name)
        return str(sha), {entry.path: entry for entry in tree if isinstance(entry, RepoFile)}

    def _file(self, sha: str, name: str) -> Any:
        return Folder(f"hf://datasets/{self._repo_id}@{sha}", None, self._token).file(name)

    def _update(self, sha: str, files: Mapping[str, RepoFile]) -> CardUpdate:
        if _CARD in files and files[_CARD].size > MOST_CARD_BYTES:
            raise CardError(f"The card of {self._repo_id!r} is over {MOST_CARD_BYTES >> 20} MiB. Shorten it.")
        card = Card(self._file(sha, _CARD) if _CARD in files else None)
        return CardUpdate(self._push, card, {path: file.size for path, file in files.items()})

    def _upload_split(self, split: str, shards: Shards) -> list[CommitOperationAdd]:
        added = [self._upload_shard(split, tables) for tables in shards]
        for index, addition in enumerate(added):  # Only now is their number known. An upload goes by content.
            addition.path_in_repo = self._push.path(split, f"{index:05}-of-{len(added):05}.parquet")
        return added

    def _upload_shard(self, split: str, tables: Iterable[pa.Table]) -> CommitOperationAdd:
        size, path = self._sizes[split], os.path.join(self._scratch, name := f"{uuid.uuid4().hex}.parquet")

        def counted() -> Iterator[pa.Table]:
            for table in tables:
                size["num_examples"] += table.num_rows
                yield table

        with pa.OSFile(path, "wb") as sink:
            size["num_bytes"] += write_parquet(sink, counted(), self._push.features, None, _PARQUET)
        addition = CommitOperationAdd(self._push.path(split, name), path)
        self._api.preupload_lfs_files(self._repo_id, [addition], create_pr=self._commit.create_pr, **self._where)
        if getattr(addition, "_should_ignore", False):
            raise ValueError(f"The .gitignore of {self._repo_id!r} would leave the shards out. Edit it.")
        addition.upload_info.sha256  # noqa: B018  The client may put off reading the file for it.
        if not addition.path_or_fileobj:  # Otherwise the Hub wants it within the commit.
            os.remove(path)
        return addition

    def _commit_all(self, added: list[CommitOperationAdd]) -> CommitInfo:
        """Commits on top of the latest commit. The Hub refuses if another came first, so no edit of a card is lost."""
        sha, files = self._head()
        update, commit = self._update(sha, files), self._commit
        card = update.text(self._sizes, sum(addition.upload_info.size for addition in added))
        stale = update.superseded() - {addition.path_in_repo for addition in added}
        stored = {(path, file.lfs.sha256) for path, file in files.items() if file.lfs}
        operations: list[Any] = [
            *(each for each in added if (each.path_in_repo, each.upload_info.sha256.hex()) not in stored),
            *(CommitOperationDelete(path, is_folder=False) for path in sorted(stale)),
            CommitOperationAdd(_CARD, card.encode()),
            *(self._without_old_info(sha) if _OLD_INFOS in files else ()),
        ]
        return self._api.create_commit(
            self._repo_id,
            operations,
            commit_message=commit.message,
            commit_description=commit.description,
            create_pr=commit.create_pr,
            parent_commit=sha,
            **self._where,
        )

    def _without_old_info(self, sha: str) -> list[Any]:
        """Returns operations that drop this config from dataset_infos.json, which `datasets` trusts over the card."""
        with self._file(sha, _OLD_INFOS).open() as stream:
            infos = json.loads(stream.read())
        config = self._push.config
        if config not in infos and not (len(infos) == 1 and config == "default"):
            return []
        others = {name: info for name, info in infos.items() if name != config and len(infos) > 1}
        return [
            CommitOperationAdd(_OLD_INFOS, json.dumps(others).encode()) if others else CommitOperationDelete(_OLD_INFOS)
        ]
