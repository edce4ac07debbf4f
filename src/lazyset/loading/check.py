"""Reading all of a dataset, to list every problem where a load would stop at the first."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Literal, NamedTuple

import pyarrow as pa

from lazyset.errors import DataFilesNotFoundError, DataWarning, LazysetError, SchemaError
from lazyset.features import ClassLabel, Feature, Features, Json, Value
from lazyset.features.media.trust import untrusted
from lazyset.features.to_python import decoder
from lazyset.features.types import NULL, has_media, leaves
from lazyset.features.widen import widen
from lazyset.io.discovery.layout import with_tars_opened
from lazyset.io.discovery.locate import unzipped
from lazyset.io.discovery.splits import parse_split
from lazyset.io.formats import READERS
from lazyset.io.fs.files import DataFile
from lazyset.io.open_files import Opening
from lazyset.io.schema_rule import Rule, conform_file, loses_labels
from lazyset.loading.builder import DatasetBuilder
from lazyset.loading.split_files import SplitFiles
from lazyset.plan.source import START
from lazyset.progress import progress

_FAULTS = (LazysetError, OSError, ValueError, pa.ArrowException)

Advance = Callable[[int], None]
Found = list[tuple[str, Features]]
"""The features of each file that could be read."""


class Problem(NamedTuple):
    """One finding. `file` is None if no single file is to blame."""

    kind: Literal["file", "columns", "type", "media"]
    file: str | None
    message: str


class _IntactFiles(SplitFiles):
    """Finds each split's files, and sets damaged archives aside where a load would raise."""

    @cached_property
    def damaged(self) -> dict[DataFile, Problem]:
        return {}

    def forget(self) -> None:
        self._found.clear()
        self.damaged.clear()

    def _intact(self, files: list[DataFile], format: str | None = None) -> list[DataFile]:
        for file in files:
            try:
                if format:
                    with_tars_opened([file], format)
                else:
                    unzipped([file])
            except (LazysetError, OSError, pa.ArrowException) as error:
                self.damaged[file] = _bad(file, error)
        return [file for file in files if file not in self.damaged]


class Checker(DatasetBuilder):
    """A builder that lists a dataset's problems. It reads each file alone, and converts nothing."""

    _files_class = _IntactFiles
    _files: _IntactFiles

    num_files = num_rows = 0
    """These count what has been read so far."""

    @property
    def config_name(self) -> str:
        """Returns the config's name. Unlike `config`, it looks for no files, which may be what is wrong."""
        return self._config.name

    def problems(self, split: str | None = None) -> list[Problem]:
        """Returns the problems of every split, or of the whole of each split that an expression names."""
        try:
            names = self.split_names
        except DataFilesNotFoundError:
            if not self._files.damaged:
                raise
            self.num_files += len(self._files.damaged)
            return list(self._files.damaged.values())  # The folder has nothing else.
        if split is not None:
            names = [split] if split in names else [part.name for part in parse_split(split, names)]
        self._files.forget()  # So that only the archives of these splits are set aside.
        problems: list[Problem] = []
        found: Found = []
        with progress("Checking", None) as advance:
            for name in dict.fromkeys(names):
                problems += self._of_split(name, found, advance)
        self.num_files += len(self._files.damaged)
        return list(dict.fromkeys([*self._files.damaged.values(), *problems, *_type_conflicts(found)]))

    def _of_split(self, split: str, everywhere: Found, advance: Advance) -> Iterator[Problem]:
        known = len(self._files.damaged)
        try:
            format, files = self._files.of(split)
        except _FAULTS as error:
            only_damaged = isinstance(error, DataFilesNotFoundError) and len(self._files.damaged) > known
            if not only_damaged:
                yield Problem("file", None, f"Split {split!r}: {error}")
            return
        self.num_files += len(files)
        if format not in READERS:
            yield from self._of_media_folder(split, advance)
            return
        opening = self._opening(format)
        found: Found = []
        for file in files:
            try:
                yield from self._of_file(file, opening, found, advance)
            except _FAULTS as error:
                yield _bad(file, error)
        yield from _column_conflicts(found, opening.rule)
        everywhere += found

    def _of_file(self, file: DataFile, opening: Opening, found: Found, advance: Advance) -> Iterator[Problem]:
        reader, rule = opening.format(file, opening.options, opening.declared), opening.rule
        try:
            rule.require_declared(reader)
        except SchemaError as error:
            yield Problem("columns", str(file), str(error))
        features = reader.features or Features()
        for batch in reader.scan(None, START, reader.declared):
            table, features = batch.table, reader.declared or batch.features
            table.validate(full=True)  # A load takes a binary file's offsets and UTF-8 on trust.
            if reader.declared:
                table = conform_file(table, features, batch.cursor.row, str(file))
            features = Features({name: feature for name, feature in features.items() if rule.keeps(name)})
            allowed = features if opening.trusted else untrusted(features, remote=bool(file.fs))
            for row, column, _, fault in _undecodable(table, allowed):
                where = f"{str(file)!r}, row {batch.cursor.row + row}, column {column!r}"
                yield Problem("media", str(file), f"{where}: {fault}")
            self.num_rows += table.num_rows
            advance(table.num_rows)
        if features:
            found.append((str(file), features))

    def _of_media_folder(self, split: str, advance: Advance) -> Iterator[Problem]:
        try:
            features, tables = self.as_dataset(split)._all_tables()
        except _FAULTS as error:
            yield Problem("file", None, f"Split {split!r}: {error}")
            return
        for batch in (batch for table in tables for batch in table.to_batches(64)):
            for _, _, value, fault in _undecodable(batch, features):
                yield Problem("media", value.get("path") if isinstance(value, dict) else None, str(fault))
            self.num_rows += batch.num_rows
            advance(batch.num_rows)


def _bad(file: DataFile, error: Exception) -> Problem:
    message = str(error) if repr(str(file)) in str(error) else f"{str(file)!r}: {error}"
    return Problem("type" if isinstance(error, SchemaError) else "file", str(file), message)


def _undecodable(rows: pa.Table | pa.RecordBatch, features: Features) -> Iterator[tuple[int, str, object, Exception]]:
    """Yields the row, the column, the stored value and the error for each value that cannot be decoded."""
    for name, feature in features.items():
        if not has_media(feature) or not (decode := decoder(feature)):
            continue
        for row, value in enumerate(rows.column(name).to_pylist()):
            try:
                decode(value)
            except ImportError as error:
                warnings.warn(f"Column {name!r} was not decoded. {error}", DataWarning, stacklevel=2)
                break
            except (*_FAULTS, RuntimeError) as error:
                yield row, name, value, error


def _column_conflicts(found: Found, rule: Rule) -> Iterator[Problem]:
    """Yields a problem for each file whose columns are not the commonest set, even if it is the first file."""
    alike: dict[frozenset[str], Found] = {}
    for file, features in found:
        alike.setdefault(frozenset(features), []).append((file, features))
    usual, expected = max(alike.values(), key=len, default=[("", Features())])[0]
    for file, features in found:
        try:
            rule.require_same_columns(usual, expected, file, features)
        except SchemaError as error:
            yield Problem("columns", file, str(error))


def _type_conflicts(found: Found) -> Iterator[Problem]:
    """Yields a problem for each file, of any split, that has the rarer of two types that clash."""
    columns: dict[str, dict[str, tuple[Feature, list[str]]]] = {}
    for file, features in found:
        for name, feature in features.items():
            columns.setdefault(name, {}).setdefault(repr(feature), (feature, []))[1].append(file)
    for name, types in columns.items():
        accepted: list[tuple[Feature, str]] = []
        for feature, files in sorted(types.values(), key=lambda each: -len(each[1])):
            if (clash := _first_clash(feature, accepted)) is None:
                accepted.append((feature, files[0]))
                continue
            for file in files:
                yield Problem("type", file, f"Column {name!r} is {feature} in {file!r}, but {clash}.")


def _first_clash(feature: Feature, others: Sequence[tuple[Feature, str]]) -> str | None:
    for other, file in others:
        wider, pair = widen(feature, other), (feature, other)
        renumbered = all(_count(ClassLabel, side) for side in pair) and loses_labels(feature, wider)
        stray = isinstance(wider, Json) and any(isinstance(side, Value) and side != NULL for side in pair)
        if renumbered or stray or _count(Json, wider) > max(_count(Json, side) for side in pair):
            return f"{other} in {file!r}"
    return None


def _count(kind: type, feature: Feature) -> int:
    return sum(isinstance(leaf, kind) for leaf in leaves(feature))
