"""From the files of a split to a source, for a stream or for random access."""

import os
import posixpath
import warnings
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial, reduce
from itertools import chain, groupby
from pathlib import Path
from typing import Any, TypeVar

import pyarrow as pa

from lazyset.config import STREAM_BATCH_BYTES, cache_folder, settings
from lazyset.errors import ColumnError, DatasetGenerationError, DataWarning
from lazyset.features import Features
from lazyset.features.media.trust import untrusted
from lazyset.features.schema import pick, stored_alike
from lazyset.features.types import NULL
from lazyset.features.widen import fill_nulls
from lazyset.io.convert import Run, bundles, convert, parts_of
from lazyset.io.file_source import FileSource
from lazyset.io.formats.arrow.reader import ArrowReader
from lazyset.io.formats.parquet.reader import ParquetReader
from lazyset.io.fs.file_systems import file_system
from lazyset.io.fs.files import DataFile
from lazyset.io.fs.remote import REQUESTS_AT_ONCE
from lazyset.io.reader import Reader
from lazyset.io.schema_rule import Rule, surveyed
from lazyset.io.shared_copies import share, shared_runs
from lazyset.plan.source import START, SourceBatch
from lazyset.progress import progress
from lazyset.runtime.cluster import executor_for, has_executor, map_on, with_warnings
from lazyset.runtime.threads import map_in_threads
from lazyset.store.folder import Folder

T = TypeVar("T")
R = TypeVar("R")

_CONVERTING_THREADS, _DOWNLOADING_THREADS = 2, 8
_CROWDED_BUNDLE = 64
_SURVEYED_FOOTERS, _SURVEYED_REMOTE_FOOTERS = 2048, 16


@dataclass(frozen=True)
class Opened:
    """Files whose own features are known, and which may still be read as wider ones."""

    format: type[Reader]
    features: Features
    values: Callable[[str], Iterable[pa.Array]]
    """Those of a column, or for a stream the ones that it surveys."""
    source: Callable[[Features], FileSource]
    readers: Sequence[Reader]


@dataclass(frozen=True)
class Constants:
    """The columns that have one value throughout each file, and come from its path."""

    features: Features
    rows: Mapping[str, pa.Table]
    """A row for each file, by its name."""
    order: Sequence[str] = ()
    """The order that columns had before some became folders, if that is known."""
    file_column: str | None = None


@dataclass(frozen=True)
class Opening:
    """How to read a split's files."""

    format: type[Reader]
    options: Mapping[str, Any] = field(default_factory=dict)
    declared: Features | None = None
    trusted: bool = False
    """Whether the user declared the features, and so allows media paths to lead anywhere."""
    union_by_name: bool = False
    on_bad_files: str = "error"
    cache_dir: str | None = None
    convert_again: bool = False
    threads: int | None = None
    columns: Collection[str] | None = None
    """The only ones that will be read, if that is known."""
    constants: Constants | None = None

    @property
    def rule(self) -> Rule:
        constants = self.constants.features if self.constants else ()
        return Rule(
            by_name=self.union_by_name or self.format.unites_columns,
            mixed=self.format.mixed,
            kept=self.columns,
            fills_declared=not self.trusted or any(name in (self.declared or ()) for name in constants),
            unites_fields=not self.format.infers_types,
        )

    def stream(self, files: Sequence[DataFile]) -> Opened:
        """Reads some footers, or the first rows of a format that has none. Nothing is converted."""
        readers = self._readers(files)
        for reader in readers:
            reader.batch_bytes = STREAM_BATCH_BYTES
        if self.declared is not None or not readers:
            features, partly = self.declared or Features(), False
        elif readers[0].features is None:
            features, partly = self.rule.survey(readers), True
        else:
            most = _SURVEYED_REMOTE_FOOTERS if readers[0].file.fs else _SURVEYED_FOOTERS
            features, partly = self._from_footers(readers[:most]), len(readers) > most

        def values(name: str) -> Iterator[pa.Array]:
            return _chunks((piece for _, pieces, _ in surveyed(readers) for piece in pieces), name)

        return Opened(self.format, features, values, partial(self._source, readers, readers, surveyed=partly), readers)

    def indexed(self, files: Sequence[DataFile]) -> Opened:
        """Reads every footer, or converts the files that cannot seek."""
        readers = self._readers(files)
        if self.format is ParquetReader and (executor := _executor_for(readers)):
            for reader, footer in zip(readers, map_on(executor, _footer_of, readers), strict=True):
                vars(reader).update(footer)
        _each(self.rule.require_declared, readers, files)
        if all(segments is not None for segments in _each(lambda reader: reader.segments, readers, files)):
            features = self.declared or self._from_footers(readers)
            source = partial(self._source, readers, readers)
            return Opened(self.format, features, partial(_values, readers), source, readers)
        converted = self._converted(self._bundles(readers), self.declared)
        runs = list(chain.from_iterable(converted))
        features, source = self.declared or self._from_runs(runs), partial(self._converted_source, readers, converted)
        return Opened(self.format, features, partial(_values, parts_of(runs)), source, readers)

    def own_columns(self, readers: Sequence[Reader], features: Features) -> Collection[str]:
        """Returns the columns that are in the files. Declared features name constants too, so then a header tells."""
        return features if self.declared is None else (readers and readers[0].header) or ()

    def _converted_source(
        self, readers: Sequence[Reader], converted: list[list[Run]], features: Features
    ) -> FileSource:
        # Parts from before a type widened would need a cast at every read, so such files are converted again.
        stale = {
            place: bundle
            for place, bundle in enumerate(self._bundles(readers))
            if not all(stored_alike(part.features or {}, features) for part in parts_of(converted[place]))
        }
        fresh = dict(zip(stale, self._converted(list(stale.values()), features), strict=True))
        runs = [run for place, own in enumerate(converted) for run in fresh.get(place, own)]
        return self._source(readers, parts_of(runs), features, converted=runs)

    def _bundles(self, readers: Sequence[Reader]) -> list[list[Reader]]:
        """Returns the groups of files that are converted together. Those must have the same constants."""
        if self.constants is None:
            return bundles(readers)
        rows = self.constants.rows
        alike = groupby(readers, lambda reader: rows[str(reader.file)].to_pylist())
        return [bundle for _, group in alike for bundle in bundles(list(group))]

    def _readers(self, files: Sequence[DataFile]) -> list[Reader]:
        readers = _each(lambda file: self.format(file, self.options, self.declared), files, files)
        return readers if self.on_bad_files == "error" else list(filter(self._opens, readers))

    def _opens(self, reader: Reader) -> bool:
        try:
            return reader.features is not None or next(reader.survey(), None) is not None
        except DatasetGenerationError as error:
            if self.on_bad_files == "warn":
                warnings.warn(f"A file was left out. {error}", DataWarning, stacklevel=2)
            return False

    def _from_footers(self, readers: Sequence[Reader]) -> Features:
        found = _each(lambda reader: reader.features or Features(), readers, [reader.file for reader in readers])
        names = [str(reader.file) for reader in readers]
        if all(features == found[0] for features in found):
            return self.rule.unite(zip(names, found, strict=True))
        telling = (
            Features(features | dict.fromkeys(reader.empty_columns(), NULL))
            for reader, features in zip(readers, found, strict=True)
        )
        united = self.rule.unite(zip(names, telling, strict=True))
        return reduce(lambda known, features: Features(fill_nulls(dict(known), dict(features))), found, united)

    def _converted(self, bundled: Sequence[list[Reader]], target: Features | None) -> list[list[Run]]:
        executor = None if self.convert_again else _executor_for(list(chain.from_iterable(bundled)))
        fs, shared = file_system(os.fspath(settings.shared), None) if executor and settings.shared else (None, None)
        if fs and shared and not self.cache_dir:
            folder = Folder(posixpath.join(shared, "converted"), fs)
            layouts = _convert_on(executor, partial(share, folder, target), bundled)
            pairs = list(zip(bundled, layouts, strict=True))
            return map_in_threads(lambda pair: shared_runs(folder, *pair), pairs, REQUESTS_AT_ONCE)
        cache = cache_folder("converted", self.cache_dir or shared)
        if executor:
            _convert_on(executor, partial(_convert_only, cache, target), bundled)
        # Small local files are mostly Python's work, at which threads only hinder each other.
        small = sum(len(bundle) for bundle in bundled if not bundle[0].file.fs) > _CROWDED_BUNDLE * len(bundled)
        with progress("Converting", None) as advance:
            one = partial(convert, cache=cache, target=target, again=self.convert_again, advance=advance)
            is_remote = any(bundle[0].file.fs for bundle in bundled)  # Each thread then mostly waits.
            threads = _DOWNLOADING_THREADS if is_remote else 1 if small else _CONVERTING_THREADS
            return map_in_threads(one, bundled, self.threads or threads)

    def _from_runs(self, runs: Sequence[Run]) -> Features:
        features = self.rule.unite(
            (str(run.first.file), (run.parts[-1] if run.parts else run.first).features or Features()) for run in runs
        )

        def narrower(name: str) -> Iterator[pa.Array]:
            return _values(
                [part for part in parts_of(runs) if (part.features or Features()).get(name) != features[name]], name
            )

        return self.rule.holding(features, narrower)

    def _source(
        self,
        named: Sequence[Reader],
        readers: Sequence[Reader],
        features: Features,
        *,
        surveyed: bool = False,
        converted: Sequence[Run] = (),
    ) -> FileSource:
        if not self.trusted:
            features = untrusted(features, remote=any(reader.file.fs for reader in named))
        first = named[0].file.name if named else "no files"
        label = f"{self.format.name} {first}" + f" and {len(named) - 1} more" * (len(named) > 1)
        own = self.own_columns(named, features)
        constants: list[pa.Table] = []
        if self.constants:
            require_free(self.constants.file_column, own)
        if self.constants and (added := [name for name in self.constants.features if name not in own]):
            origins = [run.first for run in converted for _ in run.parts] if converted else readers
            constants = [self.constants.rows[str(reader.file)].select(added) for reader in origins]
            features = Features(features | pick(self.constants.features, added))
            if self.declared is None:
                features = Features(pick(features, [n for n in self.constants.order if n in features]) | features)
        return FileSource(
            readers, features, label, self.rule, surveyed=surveyed, converted=converted, constants=constants
        )


def _executor_for(readers: Sequence[Reader]) -> Any:
    return executor_for(sum(reader.file.stamp[0] or 0 for reader in readers)) if has_executor() else None


def _footer_of(reader: Reader) -> dict[str, Any]:
    """Returns all that a driver needs of a footer, by the names of the reader's cached properties."""
    return {"features": reader.features, "segments": reader.segments}


def _convert_on(executor: Any, convert_one: Callable[[list[Reader]], R], bundled: Sequence[list[Reader]]) -> list[R]:
    """Returns each bundle's result from a worker, and repeats here any warning about the data."""
    with progress("Converting", len(bundled), " tasks") as advance:
        results = map_on(executor, partial(with_warnings, convert_one), bundled, advance)
    for warning in (warning for _, issued in results for warning in issued):
        warnings.warn(warning, stacklevel=2)
    return [result for result, _ in results]


def _convert_only(cache: Path, target: Features | None, bundle: Sequence[Reader]) -> None:
    convert(bundle, cache=cache, target=target, again=False, advance=lambda rows: None)


def require_free(file_column: str | None, columns: Collection[str]) -> None:
    if file_column in columns:
        raise ColumnError(f"The data already has a column {file_column!r}. Give file_column another name.")


def open_arrow(path: str) -> FileSource:
    opened = Opening(ArrowReader).indexed([DataFile(path)])
    return opened.source(opened.features)


def _values(readers: Iterable[Reader], name: str) -> Iterator[pa.Array]:
    holders = (reader for reader in readers if name in (reader.features or ()))
    return _chunks((piece for reader in holders for piece in reader.scan([name], START, Features())), name)


def _chunks(pieces: Iterable[SourceBatch], name: str) -> Iterator[pa.Array]:
    return (chunk for piece in pieces if name in piece.table.column_names for chunk in piece.table[name].chunks)


def _each(function: Callable[[T], R], items: Sequence[T], files: Sequence[DataFile]) -> list[R]:
    """Remote files are asked at the same time, since each answer is mostly a wait."""
    return map_in_threads(function, items, REQUESTS_AT_ONCE if any(file.fs for file in files) else 1)
