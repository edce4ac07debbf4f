"""A dataset card: the YAML at the top of README.md, which may declare configs and features, and two files beside it."""

import json
import re
from dataclasses import dataclass, field
from typing import Any

from lazyset.errors import CardError
from lazyset.features import Features
from lazyset.io.discovery.locate import require_inside
from lazyset.io.fs.files import DataFile
from lazyset.io.limits import MOST_CARD_BYTES, MOST_CARD_VALUES, MOST_DEPTH
from lazyset.io.text import encoding_of

CARD_FILES = "README.md", ".huggingface.yaml", "dataset_infos.json"

_FRONT_MATTER = re.compile(r"\s*---[ \t]*\r?\n(.*?)^---[ \t]*\r?$\n?", re.DOTALL | re.MULTILINE)


@dataclass(frozen=True)
class Config:
    name: str = "default"
    data_files: dict[str, list[str]] | None = None
    data_dir: str | None = None
    is_default: bool = False
    options: dict[str, Any] = field(default_factory=dict)


class Card:
    def __init__(
        self, readme: DataFile | None, standalone: DataFile | None = None, older_infos: DataFile | None = None
    ) -> None:
        self._name = "README.md"
        self.files = [file for file in (readme, standalone, older_infos) if file]
        self._older_infos = self._read_infos(older_infos) if older_infos else {}
        self.metadata, self.text = self._read(readme) if readme else ({}, "")
        if standalone:
            self.metadata = self.metadata | self._parsed(self._whole_text(standalone))
        try:
            self.configs = {config.name: config for config in map(self._config, self.metadata.get("configs") or ())}
        except (AttributeError, KeyError, TypeError):
            raise self._error(
                "each entry of `configs` needs a config_name, and data_files as paths or as splits with paths"
            ) from None

    @property
    def default_config(self) -> str | None:
        marked = [name for name, config in self.configs.items() if config.is_default]
        names = marked or [name for name in self.configs if name == "default"] or list(self.configs) or ["default"]
        return names[0] if len(names) == 1 else None

    def info(self, config: str) -> dict[str, Any]:
        """Returns the config's entry in `dataset_info`."""
        entries = self.metadata.get("dataset_info") or []
        entries = [entry for entry in (entries if isinstance(entries, list) else [entries]) if isinstance(entry, dict)]
        unnamed = config if len(self.configs) <= 1 else "default"
        return next((entry for entry in entries if str(entry.get("config_name", unnamed)) == config), {})

    def sizes(self, config: str) -> dict[str, Any]:
        """Returns the config's `download_size` and `dataset_size`, and its `splits` by name, where they are told."""
        info = self.info(config) or self._older_info(config)
        listed = info.get("splits")
        splits = listed.values() if isinstance(listed, dict) else listed if isinstance(listed, list) else ()
        by_name = {str(each.get("name")): _numbers(each) for each in splits if isinstance(each, dict)}
        return _numbers(info) | {"splits": by_name}

    def features(self, config: str) -> Features | None:
        described = self.configs.get(config, Config()).options.get("features") or self.info(config).get("features")
        try:
            if described:
                return Features.from_card(described)
            return Features.from_dict(older) if (older := self._older_info(config).get("features")) else None
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise self._error(f"its features cannot be read ({error}). Pass features= in their place") from None

    def _config(self, entry: dict[str, Any]) -> Config:
        options = dict(entry)
        name = str(options.pop("config_name", "default"))
        files, folder = options.pop("data_files", None), options.pop("data_dir", None)
        if isinstance(files, list) and files and all(isinstance(each, dict) for each in files):
            files = {each["split"]: each["path"] for each in files}
        elif files is not None and not isinstance(files, dict):
            files = {"train": files}
        splits = files and {
            str(split): [paths] if isinstance(paths, str) else list(paths) for split, paths in files.items()
        }
        for path in [folder or "", *(path for paths in (splits or {}).values() for path in paths)]:
            require_inside(path, self._name)
        for key in ("description", "version"):
            options.pop(key, None)
        return Config(name, splits or None, folder, bool(options.pop("default", False)), options)

    def _older_info(self, config: str) -> dict[str, Any]:
        # A push used to name its only config after the repository.
        infos = self._older_infos
        return infos.get(config) or (next(iter(infos.values())) if len(infos) == 1 and config == "default" else {})

    def _read_infos(self, file: DataFile) -> dict[str, dict[str, Any]]:
        try:
            return {name: dict(info) for name, info in json.loads(self._whole_text(file) or "{}").items()}
        except CardError:
            raise
        except (AttributeError, TypeError, ValueError, RecursionError) as error:
            raise self._error(f"it is not a JSON object with an entry for each config ({error})") from None

    def _whole_text(self, file: DataFile) -> str:
        if len(content := self._content(file)) > MOST_CARD_BYTES:
            raise self._error(f"it is larger than {MOST_CARD_BYTES >> 20} MiB")
        return content.decode(encoding_of(content), "replace")

    def _content(self, file: DataFile) -> bytes:
        self._name = str(file)
        with file.open() as stream:
            return stream.read(MOST_CARD_BYTES + 1)

    def _read(self, file: DataFile) -> tuple[dict[str, Any], str]:
        content = self._content(file)
        text = content.decode(encoding_of(content), "replace")
        if match := _FRONT_MATTER.match(text):
            return self._parsed(match[1]), text[match.end() :]
        if len(content) > MOST_CARD_BYTES and text.lstrip().startswith("---"):
            raise self._error(f"its YAML is larger than {MOST_CARD_BYTES >> 20} MiB")
        return {}, text

    def _parsed(self, source: str) -> dict[str, Any]:
        import yaml

        loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
        try:
            self._check_size(yaml.parse(source, loader))
            metadata = yaml.load(source, loader) or {}
        except yaml.YAMLError as error:
            raise self._error(f"its YAML is invalid: {' '.join(str(error).split())}") from None
        return metadata if isinstance(metadata, dict) else {}

    def _check_size(self, events: Any) -> None:
        """Raises if the YAML would be too large or too deep with its aliases expanded, before anything is built."""
        sizes: dict[str, int] = {}
        opened: list[tuple[str, int]] = []
        total = 0
        for event in events:
            kind = type(event).__name__
            total += sizes.get(event.anchor, MOST_CARD_VALUES) if kind == "AliasEvent" else 1
            if kind in ("MappingStartEvent", "SequenceStartEvent"):
                opened.append((event.anchor, total))
            elif kind in ("MappingEndEvent", "SequenceEndEvent"):
                anchor, before = opened.pop()
                sizes[anchor] = total - before
            elif kind == "ScalarEvent":
                sizes[event.anchor] = 1 + len(event.value) // 64
            if total > MOST_CARD_VALUES or len(opened) > 2 * MOST_DEPTH:
                raise self._error(f"its YAML expands to over {MOST_CARD_VALUES} values, or nests too deeply")

    def _error(self, problem: str) -> CardError:
        return CardError(f"{self._name!r}: {problem}. Correct the card, or name a format and data_files to pass it by.")


def _numbers(entry: dict[str, Any]) -> dict[str, Any]:
    """Returns the whole numbers of an entry. A size that was written by hand may be anything."""
    return {key: value for key, value in entry.items() if type(value) is int}
