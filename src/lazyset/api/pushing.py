"""`push_to_hub`, for datasets, streams and their dicts."""

import posixpath
import re
import uuid
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import pyarrow as pa

from lazyset.api.destinations import sharding_by_split, sharding_of
from lazyset.api.exports import Exports
from lazyset.classes import classes
from lazyset.errors import SchemaError
from lazyset.features import Features
from lazyset.features.cast import conform
from lazyset.io.discovery.locate import require_inside
from lazyset.io.embedding import embedded
from lazyset.io.formats.parquet.writer import split_by_size
from lazyset.io.fs.hub import is_repository_name
from lazyset.io.hub.card_update import Push
from lazyset.io.writer_options import is_append
from lazyset.physical.parallel_export import Sharding, reported
from lazyset.plan.positions import shard_range
from lazyset.progress import progress

if TYPE_CHECKING:
    from huggingface_hub import CommitInfo

_SPLIT = re.compile(r"\w+(\.\w+)*")
_CONFIG = re.compile(r"[^<>:/\\|?*]+")


class Pushing(Exports):
    def push_to_hub(
        self,
        repo_id: str,
        config_name: str = "default",
        set_default: bool | None = None,
        split: str | None = None,
        data_dir: str | None = None,
        commit_message: str | None = None,
        commit_description: str | None = None,
        private: bool | None = None,
        token: str | None = None,
        revision: str | None = None,
        create_pr: bool | None = False,
        max_shard_size: int | str | None = None,
        num_shards: int | None = None,
        embed_external_files: bool = True,
        num_proc: int | None = None,
        *,
        mode: str = "overwrite",
    ) -> "CommitInfo":
        """Uploads the rows in order as Parquet, replacing that split's shards, updates the card and returns the commit.

        The repository and the branch `revision` are made if they are missing. It is all one commit, so a push that
        fails changes no file. Shards hold 500 MB unless `max_shard_size` or `num_shards` is given. `num_proc` is
        ignored: they are written and uploaded one at a time. With `mode="append"` the split's shards stay, and these
        follow them.

        >>> commit = ds.push_to_hub("me/animals", "en", split="test")
        >>> load_dataset("me/animals", "en").num_rows
        {'test': 3}
        """
        name = str(split or self._split_name)
        config = _Config(config_name, set_default, data_dir, replaces_all=False, appends=is_append(mode))
        change = _Change(repo_id, commit_message, commit_description, private, revision, create_pr)
        sharding = {name: sharding_of(max_shard_size, num_shards)}
        return _push({name: self}, sharding, config, change, token, embed=embed_external_files)


class PushingSplits(dict[str, Any]):
    def push_to_hub(
        self,
        repo_id: str,
        config_name: str = "default",
        set_default: bool | None = None,
        data_dir: str | None = None,
        commit_message: str | None = None,
        commit_description: str | None = None,
        private: bool | None = None,
        token: str | None = None,
        revision: str | None = None,
        create_pr: bool | None = False,
        max_shard_size: int | str | None = None,
        num_shards: dict[str, int] | None = None,
        embed_external_files: bool = True,
        num_proc: int | None = None,
        *,
        mode: str = "overwrite",
    ) -> "CommitInfo":
        """Uploads every split as `Dataset.push_to_hub` does, in one commit, and returns that.

        These splits replace all that the config had, unless `mode="append"`.
        """
        config = _Config(config_name, set_default, data_dir, replaces_all=not is_append(mode), appends=is_append(mode))
        change = _Change(repo_id, commit_message, commit_description, private, revision, create_pr)
        sharding = sharding_by_split(self, max_shard_size, num_shards)
        return _push(self, sharding, config, change, token, embed=embed_external_files)


class _Config(NamedTuple):
    name: str
    is_default: bool | None
    data_dir: str | None
    replaces_all: bool
    """Whether the splits that it had before, and that are not pushed now, are removed."""
    appends: bool


class _Change(NamedTuple):
    repo_id: str
    message: str | None
    description: str | None
    private: bool | None
    revision: str | None
    create_pr: bool | None


def _push(
    splits: Mapping[str, Any],
    sharding: Mapping[str, Sharding],
    config: _Config,
    change: _Change,
    token: str | None,
    *,
    embed: bool,
) -> "CommitInfo":
    from lazyset.io.hub.upload import Commit, upload  # Only now, since the Hub's client is slow to import.

    _check_names(change.repo_id, config.name, splits)
    folder = _folder(config.data_dir or ("data" if config.name == "default" else config.name))
    features, shards = None, {}
    for name, rows in splits.items():
        split_features, parts = _parts(rows, sharding[name].num_shards)
        if features is not None and split_features != features:
            raise SchemaError(
                f"The splits of a config must have the same features, but {next(iter(splits))!r} has {features} and "
                f"{name!r} has {split_features}. Cast them, or push each with its own config_name."
            )
        features = split_features if features is None else features
        if embed:  # With its own features, which say how far its paths are trusted.
            parts = map(partial(embedded, features=split_features, links=True), parts)
        shards[str(name)] = _shards(name, rows._rows_to_export(), parts, features, sharding[name].most_bytes)
    if not features:
        raise ValueError("There is nothing to push: it needs a split with at least one column.")
    message = change.message or "Upload dataset"
    commit = Commit(
        change.repo_id, message, change.description, change.private, change.revision, bool(change.create_pr)
    )
    tag = uuid.uuid4().hex[:16] if config.appends else None
    push = Push(config.name, folder, features, list(shards), config.replaces_all, config.is_default, tag)
    return upload(push, shards, commit, token)


def _check_names(repo_id: str, config_name: str, splits: Mapping[str, Any]) -> None:
    if not is_repository_name(repo_id) or repo_id.startswith("buckets/"):
        raise ValueError(
            f"{repo_id!r} does not name a repository, as 'owner/name' does. For a bucket, give its URL to to_parquet."
        )
    if config_name == "data" or not _CONFIG.fullmatch(config_name):
        raise ValueError(f"A config cannot be named {config_name!r}. Choose a folder's name other than 'data'.")
    for name, rows in splits.items():
        if not _SPLIT.fullmatch(str(name)) or str(name) == "all":
            raise ValueError(f"A split on the Hub cannot be named {name!r}. Give it a word other than 'all'.")
        if not issubclass(kind := type(rows), Pushing):
            raise TypeError(f"The split {name!r} must be a lazyset dataset to be pushed, not a {kind.__name__}.")


def _folder(data_dir: str) -> str:
    require_inside(data_dir, "data_dir")
    if re.search(r"[*?\[]", data_dir):
        raise ValueError(f"A card would read the folder {data_dir!r} as a glob. Pass a data_dir without *, ? and [.")
    return "" if (folder := posixpath.normpath(data_dir)) == "." else folder


def _parts(rows: Any, count: int | None) -> tuple[Features, Iterable[Iterator[pa.Table]]]:
    """Returns the final features, and the rows in `count` parts or in one."""
    if count is None:
        features, tables = rows._all_tables()
        return features, [tables]
    # Equal shards need the number of rows, which a stream knows only at its end.
    rows = rows if issubclass(type(rows), classes.Dataset) else rows.cache()
    return rows.features, (rows.select(shard_range(len(rows), count, n))._all_tables()[1] for n in range(count))


def _shards(
    split: str, total: int | None, parts: Iterable[Iterator[pa.Table]], features: Features, most_bytes: int | None
) -> Iterator[Iterator[pa.Table]]:
    """Yields the tables of each shard. A shard must be read to its end before the next is taken."""
    with progress(f"Pushing {split}", total) as advance:
        for part in parts:
            # Splits may order their columns differently.
            counted = reported((conform(table, features) for table in part), advance)
            yield from split_by_size(counted, features, most_bytes) if most_bytes else [counted]
