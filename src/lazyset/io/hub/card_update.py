"""What a push changes in a repository besides adding its shards: the card, and the files that go."""

import copy
import posixpath
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

from lazyset.errors import SchemaError
from lazyset.features import Features
from lazyset.io.appending import require_appendable
from lazyset.io.discovery.card import Card, Config
from lazyset.io.discovery.locate import may_be_data
from lazyset.io.discovery.splits import SHARD_NAME
from lazyset.io.formats import READERS

_NOT_FOR_READERS = ("config_name", "default", "description", "version")
_DATA_ENDINGS = tuple(ending for reader in READERS.values() for ending in (*reader.extensions, ".gz", ".zst", ".zip"))


@dataclass(frozen=True)
class Push:
    config: str
    folder: str
    features: Features
    splits: Sequence[str]
    whole: bool
    """Whether these splits are all that the config is to have."""
    set_default: bool | None
    append_tag: str | None = None
    """In an append, what its shards' names end with. It tells them from those of any other push."""

    def path(self, split: str, ending: str) -> str:
        return posixpath.join(self.folder, f"{split}-{ending}")


class CardUpdate:
    """The changes for one push. It raises if the push does not fit the repository, whose `files` map to sizes."""

    def __init__(self, push: Push, card: Card, files: Mapping[str, int]) -> None:
        self._push, self._card, self._files = push, card, files
        configs = card.configs or ({"default": Config()} if _by_shard_names(files, "data") else {})
        self._patterns = {name: _patterns(config, files) for name, config in configs.items()}
        self._before = self._patterns.pop(push.config, {})
        self._pushed = {split: [push.path(split, "*")] for split in push.splits}
        self._kept = {} if push.whole else {key: globs for key, globs in self._before.items() if key not in push.splits}
        if push.append_tag:
            self._kept, self._pushed = self._before, {split: self._extended(split) for split in push.splits}
            self._require_known_shards()
        self._require_fit()

    def kept_shards(self) -> list[str]:
        """Returns the files of the config that stay."""
        return sorted(_matching(self._files, self._kept))

    def _extended(self, split: str) -> list[str]:
        """Returns the split's globs after an append: they match what they did before, and the new shards."""
        push, globs = self._push, self._before.get(split, [])
        if _matching({push.path(split, f"00000-of-00001-{push.append_tag}.parquet"): 0}, {split: globs}):
            return globs
        is_first = not globs and not _matching(self._files, {split: self._pushed[split]})
        return [*globs, push.path(split, "*" if is_first else f"*-{push.append_tag}.parquet")]

    def _require_known_shards(self) -> None:
        """Raises if the new card would hide earlier data, or mix Parquet with another format."""
        others = [path for path in self.kept_shards() if not path.endswith(".parquet")]
        if not self._before and (self._push.config in self._card.configs or not self._patterns):
            others = [path for path in self._files if may_be_data(path) and path.endswith(_DATA_ENDINGS)]
        if others:
            raise ValueError(
                f"An append adds to Parquet shards that the card names, and {others[0]!r} is none. Push all the rows "
                "once without mode='append'."
            )

    def superseded(self) -> set[str]:
        """Returns the files to delete: those that the new globs match, and old shards that nothing else reads."""
        dropped = {split: globs for split, globs in self._before.items() if split not in self._kept}
        shards = {path for path in _matching(self._files, dropped) if SHARD_NAME.fullmatch(posixpath.basename(path))}
        unread = shards.difference(*(_matching(self._files, globs) for globs in (self._kept, *self._patterns.values())))
        return unread | _matching(self._files, self._pushed)

    def text(self, sizes: Mapping[str, Mapping[str, int]], uploaded: int) -> str:
        """Returns the new README.md. `sizes` has `num_bytes` and `num_examples` for each split."""
        import yaml

        metadata = self._card.metadata | {"dataset_info": self._infos(sizes, uploaded), "configs": self._configs()}
        return f"---\n{yaml.safe_dump(metadata, sort_keys=False, allow_unicode=True)}---\n{self._card.text}"

    def _require_fit(self) -> None:
        push = self._push
        known = self._card.features(push.config) if self._kept else None
        if known is not None and known != (new := Features.from_card(push.features.to_card())):
            if push.append_tag:
                require_appendable(new, known, push.config)
            raise SchemaError(
                f"The splits {list(self._kept)} on the Hub have the features {known}, and this one has "
                f"{push.features}. Cast it, give it another config_name, or push all splits as a DatasetDict."
            )
        for name, splits in self._patterns.items():
            if any(globs in self._pushed.values() for globs in splits.values()):
                raise ValueError(f"The config {name!r} has its shards in {push.folder!r}. Pass another data_dir.")
        if push.set_default and "default" in self._patterns:
            raise ValueError("A config that is named 'default' is always the default. Rename it in the card first.")
        marked = [name for name, config in self._card.configs.items() if config.is_default and name != push.config]
        if push.config == "default" and marked and not push.set_default:
            raise ValueError(
                f"The default config is {marked[0]!r}. Name one with config_name=, or pass set_default=True for a new "
                "default."
            )

    def _configs(self) -> list[dict[str, Any]]:
        push, listed = self._push, copy.deepcopy(self._card.metadata.get("configs") or [])
        entries = dict(zip((str(entry.get("config_name", "default")) for entry in listed), listed, strict=True))
        for name, splits in self._patterns.items():
            # Files that were found by their names alone are no longer found once the card has configs.
            entries.setdefault(name, {"config_name": name, "data_files": _spelled(splits)})
            if push.set_default:
                entries[name].pop("default", None)
        entry = {
            key: value
            for key, value in entries.get(push.config, {}).items()
            if key in _NOT_FOR_READERS or (self._kept and key != "data_dir")
        }
        splits = self._pushed if push.whole else self._before | self._pushed
        entry = entries[push.config] = {"config_name": push.config} | entry | {"data_files": _spelled(splits)}
        if push.set_default is not None:
            entry.pop("default", None)
        if push.set_default and push.config != "default":
            entry["default"] = True
        return list(entries.values())

    def _infos(self, sizes: Mapping[str, Mapping[str, int]], uploaded: int) -> Any:
        push, card = self._push, self._card
        listed = card.metadata.get("dataset_info") or []
        unnamed = next(iter(card.configs)) if len(card.configs) == 1 else "default"
        named = ({"config_name": unnamed} | each for each in (listed if isinstance(listed, list) else [listed]) if each)
        entries = {str(each["config_name"]): each for each in named}
        entry = entries.setdefault(push.config, {"config_name": push.config})
        recorded = {each.get("name"): each for each in entry.get("splits") or () if each.get("name") in self._kept}
        for key in ("splits", "download_size", "dataset_size", "size_in_bytes", "download_checksums"):
            entry.pop(key, None)
        # `datasets` holds every split to what is written here, so nothing is claimed of those that are unknown.
        if not self._kept:
            entry["features"] = push.features.to_card()
        if recorded.keys() == self._kept.keys():
            for split, size in sizes.items():
                earlier = recorded.get(split, {})  # Only an append keeps the split.
                recorded[split] = {"name": split} | {key: size[key] + (earlier.get(key) or 0) for key in size}
            entry["splits"] = [recorded[split] for split in self._before | self._pushed if split in recorded]
            entry["download_size"] = uploaded + sum(self._files[path] for path in _matching(self._files, self._kept))
            entry["dataset_size"] = sum(split.get("num_bytes") or 0 for split in entry["splits"])
        if list(entries) == ["default"] and not self._patterns:
            return {key: value for key, value in entry.items() if key != "config_name"}
        return list(entries.values())


def _patterns(config: Config, files: Mapping[str, int]) -> dict[str, list[str]]:
    """Returns the globs of each split, from the top of the repository."""
    folder = config.data_dir or ""
    if config.data_files is None:
        return _by_shard_names(files, posixpath.join(folder, "data"))
    return {
        split: [posixpath.normpath(posixpath.join(folder, each)) for each in globs]
        for split, globs in config.data_files.items()
    }


def _by_shard_names(files: Mapping[str, int], folder: str) -> dict[str, list[str]]:
    shards = (SHARD_NAME.fullmatch(path.removeprefix(f"{folder}/")) for path in files if path.startswith(f"{folder}/"))
    return {shard[1]: [f"{folder}/{shard[1]}-*"] for shard in shards if shard}


def _matching(files: Mapping[str, int], splits: Mapping[str, list[str]]) -> set[str]:
    patterns = [pattern for globs in splits.values() for pattern in globs]
    return {path for path in files if any(_matches(path, pattern) for pattern in patterns)}


def _matches(path: str, pattern: str) -> bool:
    """Returns whether the glob matches the path. Only `**` reaches across folders."""
    if "**" in pattern:
        return fnmatchcase(path, pattern.replace("**/", "*"))
    return fnmatchcase(path, pattern) and path.count("/") == pattern.count("/")


def _spelled(splits: Mapping[str, list[str]]) -> list[dict[str, Any]]:
    return [{"split": split, "path": globs[0] if len(globs) == 1 else globs} for split, globs in splits.items()]
