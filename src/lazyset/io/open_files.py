"""From the files of a split to a source, for a stream or for random access."""

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

import pyarrow as pa

from lazyset.config import PIECE_BYTES, cache_folder
from lazyset.errors import DatasetGenerationError, DataWarning
from lazyset.features import Features
from lazyset.features.media.trust import untrusted
from lazyset.io.convert import convert
from lazyset.io.file_source import FileSource
from lazyset.io.files import DataFile
from lazyset.io.formats.arrow import ArrowReader
from lazyset.io.reader import Reader
from lazyset.io.schema_rule import Rule
from lazyset.plan.source import START
from lazyset.progress import progress

T = TypeVar("T")
R = TypeVar("R")

_REMOTE_THREADS = 16
_CONVERTING_THREADS = 2
_SURVEYED_FOOTERS, _SURVEYED_REMOTE_FOOTERS = 2048, 16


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

    @property
    def rule(self) -> Rule:
        return Rule(self.union_by_name or self.format.unites_columns, self.format.mixed)

    def stream(self, files: Sequence[DataFile]) -> FileSource:
        """Reads some footers, or the first rows of a format that has none. Nothing is converted."""
        readers = self._readers(files)
        for reader in readers:
            reader.piece_bytes = PIECE_BYTES
        if self.declared is not None or not readers:
            return self._source(readers, readers, self.declared or Features())
        if readers[0].features is None:
            return self._source(readers, readers, self.rule.survey(readers), self.rule)
        most = _SURVEYED_REMOTE_FOOTERS if readers[0].file.fs else _SURVEYED_FOOTERS
        return self._source(readers, readers, self._from_footers(readers[:most]), self.rule if readers[most:] else None)

    def indexed(self, files: Sequence[DataFile]) -> FileSource:
        """Reads every footer, or converts the files that cannot seek."""
        readers = self._readers(files)
        if all(segments is not None for segments in _each(lambda reader: reader.segments, readers, files)):
            return self._source(readers, readers, self.declared or self._from_footers(readers))
        parts = self._converted(readers, self.declared)
        features = self.declared or self._from_parts(readers, parts)
        # Parts from before a type widened would need a cast at every read, so such files are converted again.
        stale = [n for n, own in enumerate(parts) if any(part.features != features for part in own)]
        for number, own in zip(stale, self._converted([readers[n] for n in stale], features), strict=True):
            parts[number] = own
        return self._source(readers, [part for own in parts for part in own], features)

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
        return self.rule.unite((str(reader.file), features) for reader, features in zip(readers, found, strict=True))

    def _converted(self, readers: Sequence[Reader], target: Features | None) -> list[list[ArrowReader]]:
        cache = cache_folder("converted", self.cache_dir)
        with progress("Converting", None) as advance:
            one = partial(convert, cache=cache, target=target, again=self.convert_again, advance=advance)
            return _in_threads(one, readers, self.threads or _CONVERTING_THREADS)

    def _from_parts(self, readers: Sequence[Reader], parts: list[list[ArrowReader]]) -> Features:
        found = (own[-1].features if own else reader.features for reader, own in zip(readers, parts, strict=True))
        features = self.rule.unite(
            (str(reader.file), own or Features()) for reader, own in zip(readers, found, strict=True)
        )

        def narrower(name: str) -> Iterator[pa.Array]:
            for part in (part for own in parts for part in own):
                if part.features.get(name, features[name]) != features[name]:
                    yield from (
                        chunk for piece in part.scan([name], START, features) for chunk in piece.table[name].chunks
                    )

        return self.rule.holding(features, narrower)

    def _source(
        self, named: Sequence[Reader], readers: Sequence[Reader], features: Features, rule: Rule | None = None
    ) -> FileSource:
        if not self.trusted:
            features = untrusted(features, remote=any(reader.file.fs for reader in named))
        first = named[0].file.name if named else "no files"
        label = f"{self.format.name} {first}" + f" and {len(named) - 1} more" * (len(named) > 1)
        return FileSource(readers, features, label, rule)


def open_arrow(path: str) -> FileSource:
    return Opening(ArrowReader).indexed([DataFile(path)])


def _each(function: Callable[[T], R], items: Sequence[T], files: Sequence[DataFile]) -> list[R]:
    """Remote files are asked at the same time, since each answer is mostly a wait."""
    return _in_threads(function, items, _REMOTE_THREADS if any(file.fs for file in files) else 1)


def _in_threads(function: Callable[[T], R], items: Sequence[T], threads: int) -> list[R]:
    if threads == 1 or len(items) < 2:
        return list(map(function, items))
    pool = ThreadPoolExecutor(threads, "lazyset")
    try:
        return list(pool.map(function, items))
    finally:
        pool.shutdown(cancel_futures=True)
