"""Pushing Parquet shards to a dataset on the Hub. They are uploaded one by one, and readers see them all at once."""

import copy
import json
import os
import posixpath
import tempfile
import traceback
import uuid
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

import pyarrow as pa
from huggingface_hub import CommitInfo, CommitOperationAdd, CommitOperationDelete, HfApi, RepoFile, errors
from huggingface_hub.utils.sha import git_hash

from lazyset.config import cache_folder, settings
from lazyset.errors import CardError, LazysetError, RemoteError
from lazyset.io.appending import require_appendable, shard_numbers
from lazyset.io.discovery.card import Card
from lazyset.io.discovery.locate import Folder
from lazyset.io.formats.parquet.reader import ParquetReader
from lazyset.io.formats.parquet.writer import write_parquet
from lazyset.io.fs.hub import Token, secret_of
from lazyset.io.fs.retry import is_transient, status_of, wait_after
from lazyset.io.hub.card_update import CardUpdate, Push
from lazyset.io.limits import MOST_CARD_BYTES

T = TypeVar("T")
Shards = Iterable[Iterable[pa.Table]]
Files = Mapping[str, RepoFile]
Changes = Callable[[str, Files], list[Any]]
"""Gives the operations that remain to be done on top of a commit with these files."""

_CARD, _OLD_INFOS = "README.md", "dataset_infos.json"
_OVERTAKEN = (409, 412)
_MOST_OPERATIONS = 100
"""The Hub advises no more for a commit."""
_STAGING = ".pushing"
"""The start of the name of a folder for shards on their way. Readers pass over it, unless the card names it."""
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
    secret = secret_of(token)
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
        self._replaced: set[str] = set()
        """The shards that the card named before the push was staged."""
        self._pull_request: str | None = None
        """Its URL, once there is one."""
        self._sizes = {split: {"num_bytes": 0, "num_examples": 0} for split in push.splits}

    def run(self, shards: Mapping[str, Shards]) -> CommitInfo:
        sha, files = self._head()
        update = self._update(self._push, sha, files)  # What cannot be committed is refused before the long part.
        if self._push.append_tag:
            return self._append(shards, [self._file(sha, path) for path in update.kept_shards()[-1:]])
        added = [addition for split, parts in shards.items() for addition in self._upload_split(split, parts)]
        head = self._head()
        if len(self._everything(self._push, added, *head)) > _MOST_OPERATIONS:
            self._stage(added)
        return self._apply(partial(self._everything, self._push, added))

    def _append(self, shards: Mapping[str, Shards], samples: list[Any]) -> CommitInfo:
        """Adds the shards in one commit however many they are, since the card's globs match each as it arrives."""
        push = self._push
        for sample in samples:  # The card may not have the features.
            require_appendable(push.features, ParquetReader(sample).features, self._repo_id)
        added = {split: self._upload_split(split, parts) for split, parts in shards.items()}

        def changes(sha: str, files: Files) -> list[Any]:
            if any(path.endswith(f"-{push.append_tag}.parquet") for path in files):
                return []  # The commit was made, and its answer lost.
            for split, own in added.items():
                earlier = (path for path in files if path.startswith(push.path(split, "")))
                for addition, number in zip(own, shard_numbers(earlier, len(own)), strict=True):
                    addition.path_in_repo = push.path(split, f"{number}-{push.append_tag}.parquet")
            additions = [addition for own in added.values() for addition in own]
            return [*additions, *self._description(push, additions, sha, files)]

        return self._apply(changes)

    def _stage(self, added: list[CommitOperationAdd]) -> None:
        """Has the card name a hidden copy of the shards, so that their usual place can change over many commits."""
        push = replace(self._push, folder=posixpath.join(self._push.folder, f"{_STAGING}-{uuid.uuid4().hex[:8]}"))
        copies = list(map(copy.copy, added))  # The Hub stores equal content once.
        for each in copies:
            each.path_in_repo = posixpath.join(push.folder, posixpath.basename(each.path_in_repo))
        self._replaced = self._update(self._push, *self._head()).superseded()
        self._apply(lambda sha, files: _absent(copies, files))
        self._apply(lambda sha, files: self._description(push, added, sha, files))

    def _repository(self) -> str:
        """Returns the repository's full name, after creating it and the branch if they are missing."""
        api, commit = self._api, self._commit
        name, info = commit.repo_id, self._info(commit.repo_id) if "/" in commit.repo_id else None
        if info is None:
            create = partial(api.create_repo, name, repo_type="dataset", private=commit.private, exist_ok=True)
            name = _persistently(create, name).repo_id
            info = _persistently(partial(api.dataset_info, name, timeout=60), name)
        if commit.private and not info.private:
            raise ValueError(f"{name!r} exists, and is public. Make it private on the Hub, or leave private=True out.")
        if commit.revision and not commit.revision.startswith("refs/pr/") and not self._info(info.id, commit.revision):
            branch = partial(api.create_branch, info.id, branch=commit.revision, repo_type="dataset", exist_ok=True)
            _persistently(branch, name)
        return info.id

    def _info(self, name: str, revision: str | None = None) -> Any:
        try:
            return _persistently(partial(self._api.dataset_info, name, revision=revision, timeout=60), name)
        except (errors.RepositoryNotFoundError, errors.RevisionNotFoundError):
            return None

    def _head(self) -> tuple[str, dict[str, RepoFile]]:
        """Returns the revision's latest commit, and its files."""
        return _persistently(self._head_once, self._repo_id)

    def _head_once(self) -> tuple[str, dict[str, RepoFile]]:
        sha = self._api.dataset_info(self._repo_id, revision=self._where["revision"], timeout=60).sha
        tree = self._api.list_repo_tree(self._repo_id, recursive=True, revision=sha, repo_type="dataset")
        return str(sha), {entry.path: entry for entry in tree if isinstance(entry, RepoFile)}

    def _file(self, sha: str, name: str) -> Any:
        return Folder(f"hf://datasets/{self._repo_id}@{sha}", None, self._token).file(name)

    def _update(self, push: Push, sha: str, files: Files) -> CardUpdate:
        if _CARD in files and files[_CARD].size > MOST_CARD_BYTES:
            raise CardError(f"The card of {self._repo_id!r} is over {MOST_CARD_BYTES >> 20} MiB. Shorten it.")
        card = Card(self._file(sha, _CARD) if _CARD in files else None)
        return CardUpdate(push, card, {path: file.size for path, file in files.items()})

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

    def _everything(self, push: Push, added: list[CommitOperationAdd], sha: str, files: Files) -> list[Any]:
        """Returns all that the push has yet to change. Staged shards go last, once the card no longer names them."""
        staged = {path for path in files if path.startswith(posixpath.join(push.folder, f"{_STAGING}-"))}
        staged = {path for path in staged if posixpath.basename(path).partition("-")[0] in push.splits}
        stale = self._update(push, sha, files).superseded() | (self._replaced & files.keys())
        stale -= staged | {addition.path_in_repo for addition in added}
        return [
            *_absent(added, files),
            *_deletions(stale),
            *self._description(push, added, sha, files),
            *_deletions(staged),
        ]

    def _description(self, push: Push, added: list[CommitOperationAdd], sha: str, files: Files) -> list[Any]:
        card = self._update(push, sha, files).text(self._sizes, sum(each.upload_info.size for each in added))
        return [*(self._without_old_info(sha) if _OLD_INFOS in files else ()), CommitOperationAdd(_CARD, card.encode())]

    def _apply(self, changes: Changes) -> CommitInfo:
        """Commits the changes in order, and returns the last commit.

        Each goes on top of the latest commit, and the Hub refuses it if another came first. So no edit of a card is
        lost, and a commit whose answer was lost is not made twice.
        """
        while True:
            made, is_last = _persistently(partial(self._commit_first, changes), self._repo_id, _OVERTAKEN)
            if is_last:
                return made

    def _commit_first(self, changes: Changes) -> tuple[CommitInfo, bool]:
        """Commits as many changes as the Hub advises. Returns the commit, and whether none are left."""
        sha, files = self._head_once()
        operations, commit = changes(sha, files), self._commit
        most = len(operations) if self._push.append_tag else _MOST_OPERATIONS
        made = self._api.create_commit(
            self._repo_id,
            list(map(copy.copy, operations[:most])),  # The client takes each only once.
            commit_message=commit.message,
            commit_description=commit.description,
            create_pr=commit.create_pr and self._pull_request is None,
            parent_commit=sha,
            **self._where,
        )
        if commit.create_pr and made.pr_url and self._pull_request is None:
            self._pull_request, self._where["revision"] = made.pr_url, made.pr_revision
        elif self._pull_request:
            told = {name: getattr(made, name) for name in ("commit_url", "commit_message", "commit_description", "oid")}
            made = CommitInfo(**told, pr_url=self._pull_request, _endpoint=self._api.endpoint)
        return made, len(operations) <= most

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


def _persistently(action: Callable[[], T], name: str, statuses: Collection[int] = ()) -> T:
    """Returns the action's result, after any transient failures or `statuses`. The client's errors say the most."""
    for attempt in range(settings.retries):
        try:
            return action()
        except Exception as error:
            if isinstance(error, LazysetError) or not (is_transient(error) or status_of(error) in statuses):
                raise
            wait_after(error, attempt, name)
    return action()


def _absent(added: list[CommitOperationAdd], files: Files) -> list[CommitOperationAdd]:
    """Returns the additions whose content is not yet at its path."""

    def is_there(addition: CommitOperationAdd) -> bool:
        if (file := files.get(addition.path_in_repo)) is None:
            return False
        if file.lfs:
            return file.lfs.sha256 == addition.upload_info.sha256.hex()
        with addition.as_file() as content:
            return file.blob_id == git_hash(content.read())

    return [addition for addition in added if not is_there(addition)]


def _deletions(paths: Iterable[str]) -> list[CommitOperationDelete]:
    return [CommitOperationDelete(path, is_folder=False) for path in sorted(paths)]
