"""From a config of a dataset to the plans of its splits."""

import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

from lazyset.api.dataset import Dataset
from lazyset.api.dicts import DatasetDict, IterableDatasetDict
from lazyset.api.info import DatasetInfo, SplitInfo
from lazyset.api.stream import IterableDataset
from lazyset.combine import concatenate_datasets
from lazyset.engines import pyarrow as arrow_engine
from lazyset.errors import DataFilesNotFoundError
from lazyset.execution.access import access
from lazyset.execution.compaction import materialized
from lazyset.execution.storage.stored import StoredRows
from lazyset.execution.streams.plan_source import PlanSource
from lazyset.features import Feature, Features
from lazyset.io import media_folder
from lazyset.io.archives import ZipMember
from lazyset.io.card import Config
from lazyset.io.files import DataFile
from lazyset.io.formats import READERS
from lazyset.io.formats.parquet import as_expression
from lazyset.io.layout import belongs, find_splits, infer_format, of_format
from lazyset.io.locate import DataFiles, unzipped
from lazyset.io.open_files import Opening
from lazyset.io.splits import SplitPart, parse_split
from lazyset.load.origin import Origin
from lazyset.plan.nodes import Filter, Node, Project, Scan, Slice

_MOST_MEDIA_SHARDS = 1024


class DatasetBuilder:
    """A split's files are looked for, and opened, only when that split is wanted."""

    def __init__(
        self,
        origin: Origin,
        config_name: str | None,
        data_dir: str | os.PathLike[str] | None,
        data_files: DataFiles | None,
        features: Mapping[str, Feature] | None,
        options: Mapping[str, Any],
        cache_dir: str | None,
        convert_again: bool,
    ) -> None:
        self._origin, self.cache_dir, self._convert_again = origin, cache_dir, convert_again
        data_files = origin.file if data_files is None else data_files
        own_files = data_files is not None or data_dir is not None
        config = (
            Config(config_name or "default")
            if own_files and config_name not in origin.card.configs
            else _chosen(origin, config_name)
        )
        self._folder = origin.folder / (data_dir or config.data_dir)
        if data_files is not None and not isinstance(data_files, Mapping):
            data_files = {"train": data_files}
        patterns = config.data_files if data_files is None else {str(key): value for key, value in data_files.items()}
        self.config = replace(config, data_files=patterns)  # type: ignore[arg-type]
        self._trusted = features is not None
        from_card = None if self._trusted or (own_files and config_name is None) else origin.card.features(config.name)
        self._declared = from_card if features is None else Features(features).copy()
        self._card_options = {key: value for key, value in config.options.items() if key != "features"}
        self._options = {key: value for key, value in options.items() if key != "trust_remote_code"}
        self._found: dict[str, tuple[str, list[DataFile]]] = {}

    @property
    def split_names(self) -> list[str]:
        return list(self.config.data_files or self._inferred[1])

    @property
    def name(self) -> str:
        """The format."""
        return self._origin.format or self._files(self.split_names[0])[0]

    @cached_property
    def info(self) -> DatasetInfo:
        return replace(
            self._info(self.name), features=self._declared or self.as_streaming_dataset(self.split_names[0]).features
        )

    def download_and_prepare(self, *args: Any, **kwargs: Any) -> None:
        """Convert the splits that need it. The arguments are needless here."""
        for split in self.split_names:
            self.as_dataset(split)

    def as_dataset(self, split: Any = None, in_memory: bool = False, *, num_proc: int | None = None) -> Any:
        if split is None:
            return DatasetDict({name: self.as_dataset(name, in_memory, num_proc=num_proc) for name in self.split_names})
        return self._dataset(Dataset, str(split), lambda name: self._plan(name, False, num_proc), in_memory)

    def as_streaming_dataset(self, split: Any = None) -> Any:
        if split is None:
            return IterableDatasetDict({name: self.as_streaming_dataset(name) for name in self.split_names})
        return self._dataset(IterableDataset, str(split), lambda name: self._plan(name, True, None), False)

    def _dataset(self, kind: Any, expression: str, plan_of: Callable[[str], Node], in_memory: bool) -> Any:
        parts = [SplitPart(expression)] if expression in self.split_names else parse_split(expression, self.split_names)
        plans = {name: plan_of(name) for name in dict.fromkeys(part.name for part in parts)}
        info = self._info(self._files(parts[0].name)[0])
        views = [kind._of(_sliced(plans[part.name], part, kind is Dataset), info, expression) for part in parts]
        view = views[0] if len(views) == 1 else concatenate_datasets(views, info, expression)
        return view._derive(materialized(view._plan)) if in_memory else view

    def _plan(self, split: str, streaming: bool, threads: int | None) -> Node:
        format, files = self._files(split)
        options = self._card_options | self._options
        columns, filters = options.pop("columns", None), options.pop("filters", None)
        if format in media_folder.MEDIA_FOLDERS:
            plan = self._media_plan(format, files, options, streaming)
        else:
            reader = READERS[format]
            shared = {key: options.pop(key) for key in ("union_by_name", "on_bad_files") if key in options}
            if shared.get("on_bad_files", "error") not in ("error", "warn", "skip"):
                raise ValueError(f"on_bad_files must be 'error', 'warn' or 'skip', not {shared['on_bad_files']!r}.")
            if filters is not None and "filters" in reader.defaults:
                options["filters"] = as_expression(filters)
            opening = Opening(reader, reader.checked_options(options), self._declared, self._trusted, **shared)
            opening = replace(opening, cache_dir=self.cache_dir, convert_again=self._convert_again, threads=threads)
            plan = Scan.of(opening.stream(files) if streaming else opening.indexed(files))
        if filters is not None:
            plan = Filter(plan, arrow_engine.bind(as_expression(filters), plan.features))
        return plan if columns is None else Project.keeping(plan, list(columns))

    def _media_plan(self, format: str, files: list[DataFile], options: Mapping[str, Any], streaming: bool) -> Node:
        if unknown := [name for name in options if name not in media_folder.OPTIONS]:
            raise ValueError(f"The format {format!r} has no option {unknown[0]!r}. It takes {media_folder.OPTIONS}.")
        everywhere = [file for split in self.split_names for file in self._files(split)[1]]
        table, features = media_folder.read_media_folder(format, files, everywhere, options)
        if self._declared is not None:
            table, features = media_folder.as_declared(table, features, self._declared), self._declared
        plan = Scan.of(StoredRows.of([table], features, f"{format} of {table.num_rows} rows"))
        return Scan.of(PlanSource(plan, max(1, min(table.num_rows, _MOST_MEDIA_SHARDS)))) if streaming else plan

    def _files(self, split: str) -> tuple[str, list[DataFile]]:
        """A split's format and files."""
        if split not in self._found:
            if self.config.data_files is None:
                format, listed = self._inferred[0], self._inferred[1][split]
                swept = set(listed)
            else:
                format, (listed, swept) = self._origin.format, self._folder.match(self.config.data_files[split])
            files = unzipped(listed)
            swept.update(file for file in files if isinstance(file, ZipMember))
            format = format or infer_format(files, self._origin.file or self._folder.url)
            swept = set(files) if format in media_folder.MEDIA_FOLDERS else swept
            self._found[split] = format, of_format(files, format, swept, inferred=self._origin.format is None)
        return self._found[split]

    @cached_property
    def _inferred(self) -> tuple[str | None, dict[str, list[DataFile]]]:
        """The folder's format and splits, where nothing names its files."""
        if self._folder.file("state.json") or self._folder.file("dataset_dict.json"):
            raise ValueError(f"{self._folder.url!r} was written by save_to_disk. Open it with load_from_disk.")
        named = self._folder.files()
        archives = {name: file for name, file in named.items() if file.extension == ".zip"}
        format = self._origin.format or infer_format(
            unzipped(list(archives.values())[:2]) + list(named.values()), self._folder.url
        )
        loose = [file for file in named.values() if file.extension != ".zip"]
        if not archives and not any(belongs(file, format) for file in loose):
            raise DataFilesNotFoundError(f"{self._folder.url!r} has no {format} files. Pass data_files= or data_dir=.")
        kept = set(of_format(loose, format, set(loose), inferred=self._origin.format is None))
        wanted = {
            name: file for name, file in named.items() if name in archives or (file in kept and belongs(file, format))
        }
        return format, find_splits(wanted, media=format in media_folder.MEDIA_FOLDERS)

    def _info(self, format: str) -> DatasetInfo:
        described = self._origin.card.info(self.config.name)
        counts = {each.get("name"): each for each in described.get("splits") or () if isinstance(each, dict)}
        sizes = {
            name: {key: counts.get(name, {}).get(key, 0) for key in ("num_bytes", "num_examples")}
            for name in self.split_names
        }
        return DatasetInfo(
            builder_name=format,
            dataset_name=self._origin.name,
            config_name=self.config.name,
            splits={name: SplitInfo(name, **size) for name, size in sizes.items()},
            download_size=described.get("download_size"),
            dataset_size=described.get("dataset_size"),
        )


def _chosen(origin: Origin, name: str | None) -> Config:
    configs = origin.card.configs
    if not configs and (origin.format or name in (None, "default")):
        return Config(name or "default")
    if (name := name or origin.card.default_config) not in configs:
        asked = "has several configs" if name is None else f"has no config {name!r}"
        raise ValueError(f"{origin.name!r} {asked}. Pass one of {list(configs) or ['default']} as the second argument.")
    return configs[name]


def _sliced(plan: Node, part: SplitPart, indexed: bool) -> Node:
    if not (part.start or part.stop):
        return plan
    length = (access.count(plan) if indexed else plan.num_rows) if part.needs_length else None
    if part.needs_length and length is None:
        raise ValueError(
            f"A stream of {part.name!r} does not know its length, which a percentage or a negative bound needs. "
            "Give row numbers, or load without streaming=True."
        )
    return Slice(plan, *part.bounds(length))
