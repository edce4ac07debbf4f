"""From a config of a dataset to the plans of its splits."""

import os
import warnings
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from lazyset.classes import classes
from lazyset.config import settings
from lazyset.engines.arrow import bind_filters
from lazyset.errors import DataWarning, UnsupportedError
from lazyset.features import Feature, Features
from lazyset.io.discovery import media_folder
from lazyset.io.discovery.card import Config
from lazyset.io.discovery.locate import DataFiles
from lazyset.io.discovery.partitions import may_pass
from lazyset.io.discovery.splits import SplitPart, parse_split
from lazyset.io.formats import READERS
from lazyset.io.formats.parquet.reader import as_expression
from lazyset.io.fs.files import DataFile, download
from lazyset.io.fs.remote import REQUESTS_AT_ONCE
from lazyset.io.media_urls import NamedFiles
from lazyset.io.open_files import Opened, Opening
from lazyset.io.path_columns import path_columns
from lazyset.io.shared_types import sources_alike
from lazyset.loading.download import DownloadMode
from lazyset.loading.origin import Origin
from lazyset.loading.split_files import SplitFiles
from lazyset.metadata.info import DatasetInfo
from lazyset.metadata.splits import SplitInfo
from lazyset.options import require_options
from lazyset.physical.compaction import copied
from lazyset.physical.reader import access
from lazyset.physical.stacking import stacked, stacked_streams
from lazyset.plan.node import Node
from lazyset.plan.nodes import Filter, Project, Scan, Slice, sources
from lazyset.runtime.threads import map_in_threads
from lazyset.store.rows.stored import StoredRows
from lazyset.streaming.plan_source import PlanSource

_MOST_MEDIA_SHARDS = 1024
_SHARED_OPTIONS = ("union_by_name", "on_bad_files")
_IGNORED_WHEN_PREPARING = (
    "output_dir download_config download_mode verification_mode dl_manager base_path file_format max_shard_size "
    "num_proc storage_options token"
).split()


class DatasetBuilder:
    """One config of a dataset. A split's files are looked for, and opened, only when that split is wanted."""

    _files_class = SplitFiles
    keeps_shards_whole = False
    """What its sources get under that name."""

    def __init__(
        self,
        origin: Origin,
        config_name: str | None,
        data_dir: str | os.PathLike[str] | None,
        data_files: DataFiles | None,
        features: Mapping[str, Feature] | None,
        options: Mapping[str, Any],
        cache_dir: str | None,
        mode: DownloadMode = DownloadMode.REUSE_DATASET_IF_EXISTS,
    ) -> None:
        self._origin, self.cache_dir, self._mode = origin, cache_dir, mode
        self._kept: dict[DataFile, DataFile] = {}
        data_files = origin.file if data_files is None else data_files
        files_given = data_files is not None or data_dir is not None
        if files_given and config_name not in origin.card.configs:
            config = _for_other_files(origin, config_name)
        else:
            config = _chosen(origin, config_name)
        self._config = config if data_files is None else replace(config, data_files=_by_split(data_files))
        self._files = self._files_class(origin, origin.folder / (data_dir or config.data_dir), self._config.data_files)

        self._trusted = features is not None
        self._declared = None if features is None else Features(features).copy()
        self._is_described = not (files_given and config_name is None)  # The card describes only its own files.
        if features is None and self._is_described:
            self._declared = origin.card.features(config.name)

        self._card_options = {key: value for key, value in config.options.items() if key != "features"}
        self._options = {key: value for key, value in options.items() if key != "trust_remote_code"}
        self._columns = self._options.pop("columns", self._card_options.pop("columns", None))
        self._filters = self._options.pop("filters", self._card_options.pop("filters", None))
        self._file_column = self._options.pop("file_column", None)
        if not isinstance(self._file_column, str | None):
            raise TypeError(f"file_column is the name of a new column, not {self._file_column!r}.")
        self._require_options(origin.format)

    @cached_property
    def config(self) -> Config:
        """Returns the config, with the files that were found for each split."""
        found = {split: list(map(str, self._files.of(split).files)) for split in self.split_names}
        return replace(self._config, data_files=found)

    @property
    def dataset_name(self) -> str:
        """Returns the name of the folder or the repository, or else of the format."""
        return self._origin.name

    @property
    def split_names(self) -> list[str]:
        """Returns the names of the splits, from the card, `data_files` or the names of the files."""
        return self._files.names

    @property
    def name(self) -> str:
        """Returns the name of the format, such as `parquet`."""
        return self._origin.format or self._files.of(self.split_names[0]).format

    @cached_property
    def info(self) -> DatasetInfo:
        """Returns the features and splits. Undeclared features are those of a stream of the first split."""
        declared = self._declared if self._file_column is None else None
        return replace(
            self._info(self.name, {}),
            features=declared or self.as_streaming_dataset(self.split_names[0]).features,
        )

    def download_and_prepare(self, *args: Any, **kwargs: Any) -> None:
        """Fetches every remote file, and converts the splits that need it. The arguments are ignored."""
        require_options(kwargs, _IGNORED_WHEN_PREPARING)
        if args[:1] not in ((), (None,)) or kwargs.get("output_dir"):
            warnings.warn("Nothing is written to output_dir. Call as_dataset(), and export that.", stacklevel=2)
        for split in self.split_names:
            download(self._kept_files(split))
        prepared = self.as_dataset()
        self._mode, self.info = DownloadMode.REUSE_DATASET_IF_EXISTS, next(iter(prepared.values())).info

    def as_dataset(self, split: Any = None, in_memory: bool = False, *, num_proc: int | None = None) -> Any:
        """Returns what `load_dataset` returns. The splits that need it are converted now."""
        return self._load(split, streaming=False, in_memory=in_memory, threads=num_proc)

    def as_streaming_dataset(self, split: Any = None) -> Any:
        """Returns what `load_dataset(streaming=True)` returns."""
        return self._load(split, streaming=True)

    def _load(self, split: Any, *, streaming: bool, in_memory: bool = False, threads: int | None = None) -> Any:
        """Returns what `split` names: an expression, a list or a dict of them, or with None every split."""
        names = self.split_names
        split = {name: name for name in names} if split is None else split
        expressions = _expressions_in(split)
        asked = [(text, [SplitPart(text)] if text in names else parse_split(text, names)) for text in expressions]
        needed = dict.fromkeys(part.name for _, parts in asked for part in parts)
        plans = self._plans(list(needed), streaming, threads)
        if not streaming or settings.cache_streams:
            self._origin.remember()
        kind, stack = (classes.IterableDataset, stacked_streams) if streaming else (classes.Dataset, stacked)
        loaded = []
        for text, parts in asked:
            info = self._info(self._files.of(parts[0].name).format, {} if streaming else plans)
            slices = [_sliced(plans[part.name], part, not streaming) for part in parts]
            plan = slices[0] if len(slices) == 1 else stack(slices)
            loaded.append(kind._of(copied(plan, in_memory=True) if in_memory else plan, info, text))
        if isinstance(split, Mapping):
            return (classes.IterableDatasetDict if streaming else classes.DatasetDict)(zip(split, loaded, strict=True))
        return loaded if isinstance(split, list | tuple) else loaded[0]

    def _plans(self, splits: Sequence[str], streaming: bool, threads: int | None) -> dict[str, Node]:
        """Returns each split's plan. Splits that are loaded together get one type for each column that they share."""
        formats = {split: self._files.of(split).format for split in splits}
        opened = {split: self._opened(split, streaming, threads) for split in splits if formats[split] in READERS}
        plans: dict[str, Node] = {split: Scan.of(source) for split, source in sources_alike(opened).items()}
        for format in set(formats.values()) - READERS.keys():
            plans |= self._media_plans(format, [split for split in splits if formats[split] == format], streaming)
        for source in (source for plan in plans.values() for source in sources(plan)):
            source.keeps_shards_whole = self.keeps_shards_whole
        return {split: self._narrowed(plans[split]) for split in splits}

    def _opened(self, split: str, streaming: bool, threads: int | None) -> Opened:
        opening, files = self._opening(self._files.of(split).format, threads), self._files_for(split, streaming)
        if columns := path_columns(self._files.of(split).files, files, opening, self._file_column):
            opening = replace(opening, constants=columns[1])
        open_files = opening.stream if streaming else opening.indexed
        if not columns or self._filters is None:
            return open_files(files)
        table, passing = columns[0], may_pass(columns[0], self._filters)
        opened = open_files([files[number] for number in passing or [0]])  # With none left, one tells the features.
        # Where the files have a key's column themselves, a folder's name says nothing certain about its values.
        own = [name for name in opening.own_columns(opened.readers, opened.features) if name in table.column_names]
        wider = may_pass(table.drop_columns(own), self._filters) if own else passing
        return opened if wider == passing else open_files([files[number] for number in wider or [0]])

    def _files_for(self, split: str, streaming: bool) -> list[DataFile]:
        return self._files.of(split).files if streaming and not settings.cache_streams else self._kept_files(split)

    def _kept_files(self, split: str) -> list[DataFile]:
        """Returns a split's files in the form that keeps what it fetches."""
        files = self._files.of(split).files
        new = [file for file in files if file.fs and file not in self._kept]
        kept = map_in_threads(lambda file: file.kept(self.cache_dir), new, REQUESTS_AT_ONCE)
        if self._mode == DownloadMode.FORCE_REDOWNLOAD:
            download(kept, again=True)
        self._kept.update(zip(new, kept, strict=True))
        return [self._kept.get(file, file) for file in files]

    def _opening(self, format: str, threads: int | None = None) -> Opening:
        reader = READERS[format]
        options = self._options_for(format)
        shared = {key: options.pop(key) for key in _SHARED_OPTIONS if key in options}
        if shared.get("on_bad_files", "error") not in ("error", "warn", "skip"):
            raise ValueError(f"on_bad_files must be 'error', 'warn' or 'skip', not {shared['on_bad_files']!r}.")
        if self._filters is not None and "filters" in reader.defaults:
            options["filters"] = as_expression(self._filters)
        if self._filters is None and self._columns is not None:  # A filter may read any column.
            shared["columns"] = frozenset(self._columns)
        opening = Opening(reader, reader.checked_options(options), self._declared, self._trusted, **shared)
        again = self._mode != DownloadMode.REUSE_DATASET_IF_EXISTS
        return replace(opening, cache_dir=self.cache_dir, convert_again=again, threads=threads)

    def _media_plans(self, format: str, splits: Sequence[str], streaming: bool) -> dict[str, Node]:
        options = self._options_for(format)
        everywhere = [file for split in self.split_names for file in self._files.of(split).files]
        files_by_split = {split: self._files_for(split, streaming) for split in splits}
        others = {split: self._files.others_of(split) for split in self.split_names}
        read = media_folder.read_media_folder(
            format, files_by_split, everywhere, others, options, self._declared, self._file_column
        )
        plans: dict[str, Node] = {}
        for split, (table, features) in read.items():
            rows = StoredRows.of([table], features, f"{format} of {table.num_rows} rows", from_files=True)
            rows.file_identities, plan = [file.identity for file in files_by_split[split]], Scan.of(rows)
            rows.named_files = NamedFiles(files_by_split[split] + others[split])
            shards = max(1, min(table.num_rows, _MOST_MEDIA_SHARDS))
            plans[split] = Scan.of(PlanSource(plan, shards)) if streaming else plan
        return plans

    def _require_options(self, format: str | None) -> None:
        """Raises for an option that the format lacks, or while that is not known, for one that every format lacks."""
        formats = [format] if format else [*READERS, *media_folder.MEDIA_FOLDERS]
        known = {"columns", "filters", "file_column"}.union(*map(_options_of, formats))
        require_options(self._options, known, of=f"the format {format!r}" if format else "", error=UnsupportedError)

    def _options_for(self, format: str) -> dict[str, Any]:
        """Returns the card's and the user's options. An unknown one in a card only warns, as users cannot edit it."""
        self._require_options(format)
        known = _options_of(format)
        if unknown := [key for key in self._card_options if key not in known]:
            message = f"The card of {self._origin.name!r} sets {unknown}, which the format {format!r} does not take."
            warnings.warn(f"{message} That was ignored.", DataWarning, stacklevel=2)
        return {key: value for key, value in self._card_options.items() if key in known} | self._options

    def _narrowed(self, plan: Node) -> Node:
        if self._filters is not None:
            plan = Filter(plan, (bind_filters(as_expression(self._filters), plan.features),))
        if self._columns is None:
            return plan
        added = [] if self._file_column is None or self._file_column in self._columns else [self._file_column]
        return Project.keeping(plan, [*self._columns, *added])

    def _info(self, format: str, plans: Mapping[str, Node]) -> DatasetInfo:
        """Returns the description. The sizes are the card's, or else those of the splits that have been opened."""
        told = self._origin.card.sizes(self._config.name) if self._is_described else {"splits": {}}
        splits = {}
        for name in self.split_names:
            num_bytes, num_examples = (
                told["splits"].get(name, {}).get(key) or 0 for key in ("num_bytes", "num_examples")
            )
            if plan := plans.get(name):
                groups = (group for source in sources(plan) for shard in source.row_groups or () for group in shard)
                num_bytes = num_bytes or sum(group.nbytes for group in groups)
                num_examples = num_examples if plan.num_rows is None else plan.num_rows
            splits[name] = SplitInfo(name, num_bytes, num_examples)
        files = {file.outermost for name in plans for file in self._files.of(name).files}
        download_size = told.get("download_size") or sum(file.stamp[0] or 0 for file in files) or None
        dataset_size = told.get("dataset_size") or sum(split.num_bytes for split in splits.values()) or None
        return DatasetInfo(
            builder_name=format,
            dataset_name=self._origin.name,
            config_name=self._config.name,
            splits=splits,
            download_size=download_size,
            dataset_size=dataset_size,
            size_in_bytes=download_size and dataset_size and download_size + dataset_size,
        )


def _options_of(format: str) -> Collection[str]:
    if reader := READERS.get(format):
        return [*reader.defaults, *reader.needless, *_SHARED_OPTIONS]
    return media_folder.OPTIONS


def _by_split(data_files: DataFiles) -> dict[str, Any]:
    if isinstance(data_files, Mapping):
        return {str(split): patterns for split, patterns in data_files.items()}
    return {"train": data_files}


def _expressions_in(split: Any) -> list[str]:
    if isinstance(split, Mapping):
        return list(map(str, split.values()))
    return list(map(str, split)) if isinstance(split, list | tuple) else [str(split)]


def _for_other_files(origin: Origin, name: str | None) -> Config:
    """Returns the config for files that the user named. Unnamed, it takes the default config's options."""
    default = origin.card.configs.get(origin.card.default_config or "") if name is None else None
    return Config(name or "default", options=default.options if default else {})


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
