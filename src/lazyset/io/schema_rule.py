"""The one rule by which the files of a split get their features, for a `Dataset` and a stream alike."""

import copy
import json
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import takewhile

import pyarrow as pa

from lazyset.errors import CastError, ColumnError, SchemaError
from lazyset.features import ClassLabel, Feature, Features, Json, Value
from lazyset.features.arrays import columns_of
from lazyset.features.cast import conform
from lazyset.features.infer import infer_plainly
from lazyset.features.to_python import to_python
from lazyset.features.types import NULL, leaves
from lazyset.features.widen import fill_nulls, holds, widen
from lazyset.io.fs.remote import SMALL_BYTES
from lazyset.io.reader import Reader
from lazyset.plan.source import SourceBatch

SURVEY_BYTES = 64 << 20


@dataclass(frozen=True)
class Rule:
    by_name: bool
    """Whether files may have different columns, which are then united."""
    mixed: Feature
    kept: Collection[str] | None = None
    """The only columns that will be read. Files may differ in the others."""
    fills_declared: bool = False
    """Whether a file may lack a declared column. A card describes many files, and its user cannot correct it."""
    unites_fields: bool = False
    """Whether structs may differ in their fields. In a typed format, an absent field is not told from a None."""

    def widen(self, left: Feature, right: Feature) -> Feature:
        if self.unites_fields:
            with suppress(TypeError):
                return widen(left, right, use_json=False)
        return widen(left, right)

    def keeps(self, column: str) -> bool:
        return self.kept is None or column in self.kept

    def unite(self, found: Iterable[tuple[str, Features]]) -> Features:
        """Returns the features that hold the rows of every named file. A file without columns has no say."""
        united, first = Features(), ""
        labelled: dict[str, tuple[str, Feature]] = {}
        for name, features in found:
            if united and features in (united, {}):
                continue
            if united:
                self.require_same_columns(first, united, name, features)
            first = first if united else name
            for column, feature in features.items():
                if _labels(feature):
                    self.require_same_classes(column, *labelled.setdefault(column, (name, feature)), name, feature)
                wider = self.widen(known := united.get(column, NULL), feature)
                if isinstance(wider, Json) and self.keeps(column) and _is_moment(known) and _is_moment(feature):
                    raise SchemaError(
                        f"Column {column!r} is {feature} in {name!r}, but {known} in an earlier file, and only one "
                        "has a time zone. Pass features= with a zone, to read the others as UTC."
                    )
                united[column] = self.mixed if isinstance(wider, Json) and feature != wider else wider
        return united

    def holding(self, features: Features, narrower: Callable[[str], Iterable[pa.Array]]) -> Features:
        """Returns the features with `mixed` for each column whose `narrower` integers do not fit its wider type."""
        checked = Features(features)
        for name, feature in features.items():
            has_numbers = any(
                isinstance(leaf, Value) and leaf.dtype in ("float64", "uint64") for leaf in leaves(feature)
            )
            if has_numbers and not holds(feature, narrower(name)):
                checked[name] = self.mixed
        return checked

    def require_same_columns(self, first: str, expected: Features, other: str, found: Features) -> None:
        missing = [name for name in expected if name not in found and self.keeps(name)]
        extra = [name for name in found if name not in expected and self.keeps(name)]
        if (missing or extra) and not self.by_name:
            differences = [f"{verb} {names}" for verb, names in (("lacks", missing), ("adds", extra)) if names]
            raise SchemaError(
                f"The files of a split must have the same columns, but compared with {first!r}, {other!r} "
                f"{' and '.join(differences)}. Pass union_by_name=True to fill the gaps with None, or features= to "
                "say which columns to read. If the files are unrelated, give each a config, by putting this at the "
                f"top of the README.md in their folder:\n{_configs([first, other])}"
            )

    def require_same_classes(self, column: str, first: str, expected: Feature, other: str, found: Feature) -> None:
        if self.keeps(column) and _labels(expected) and _labels(found) and loses_labels(found, widen(expected, found)):
            raise SchemaError(
                f"Column {column!r} is {expected} in {first!r}, but {found} in {other!r}, so one number would stand "
                "for different classes. Load these files apart, and renumber the labels of one before joining them."
            )

    def require_declared(self, reader: Reader) -> None:
        """Raises if the header lacks a declared column, which is more likely misspelt than meant to be all None."""
        if self.by_name or self.fills_declared or not reader.declared or not (header := reader.header):
            return
        if absent := [name for name in reader.declared if name not in header and self.keeps(name)]:
            raise SchemaError(
                f"{str(reader.file)!r} lacks a declared column. {ColumnError.unknown(absent[0], header)} "
                "Correct the features, or pass union_by_name=True to fill it with None."
            )

    def survey(self, readers: Iterable[Reader]) -> Features:
        """Returns the features of a stream, from its first `SURVEY_BYTES` of input."""
        found: list[tuple[str, Features]] = []
        tables: list[dict[str, pa.ChunkedArray]] = []
        for reader, batches, whole in surveyed(readers):
            features = batches[-1].features if batches else Features()
            if not whole:
                # The rest of this file may still hold the columns that it has not shown.
                features = Features(dict.fromkeys(self.unite(found), NULL) | features)
            found.append((str(reader.file), features))
            tables += [columns_of(batch.table) for batch in batches]
        return self.holding(
            self.unite(found), lambda name: (part for t in tables if name in t for part in t[name].chunks)
        )


_COST_OF_A_FILE = SURVEY_BYTES // 2048
_COST_OF_A_REMOTE_FILE = SURVEY_BYTES // 16
_COST_OF_A_REMOTE_BYTE = 32


def surveyed(readers: Iterable[Reader]) -> Iterator[tuple[Reader, list[SourceBatch], bool]]:
    """Yields each reader, its batches within the first `SURVEY_BYTES`, and whether those are the whole file."""
    remaining = SURVEY_BYTES
    for reader in readers:
        batches = []
        for batch in (_with_small_batches(reader) if reader.file.fs else reader).survey():
            batches.append(batch)
            remaining -= (batch.cost or batch.table.nbytes) * (_COST_OF_A_REMOTE_BYTE if reader.file.fs else 1)
            if remaining <= 0:
                break
        yield reader, batches, remaining > 0
        remaining -= _COST_OF_A_REMOTE_FILE if reader.file.fs else _COST_OF_A_FILE
        if remaining <= 0:
            return


def _with_small_batches(reader: Reader) -> Reader:
    """Returns a reader whose survey ends within the bytes that stay in memory for the scan."""
    reader = copy.copy(reader)
    reader.batch_bytes = SMALL_BYTES
    return reader


def loses_labels(feature: Feature, wider: Feature) -> bool:
    return len(_labels(wider)) < len(_labels(feature)) or any(label not in _labels(wider) for label in _labels(feature))


def admit(rule: Rule, batch: SourceBatch, surveyed: Features, wanted: Collection[str], file: str) -> Features:
    """Returns the surveyed features with their null types filled in, and raises if a wanted or new column misfits."""
    features = Features({name: fill_nulls(known, batch.features.get(name, NULL)) for name, known in surveyed.items()})
    for name, column in columns_of(batch.table).items():
        known, in_batch = features.get(name), batch.features[name]
        if known is not None and (name not in wanted or rule.widen(known, in_batch) == known):
            continue
        values = column.to_pylist() if known is None else to_python(column, in_batch)
        for row, value in enumerate(values, batch.cursor.row):
            found = in_batch if known is None else infer_plainly(name, [value], True, row).feature
            if value is not None and (known is None or not _fits(value, found, known)):
                raise unsurveyed(file, row, name, found, known)
    return features


def conform_file(table: pa.Table, features: Features, first_row: int, file: str) -> pa.Table:
    try:
        return conform(table, features, first_row)
    except CastError as error:
        raise CastError(f"{file!r}: {error}") from None


def unsurveyed(file: str, row: int, name: str, found: Feature, known: Feature | None) -> SchemaError:
    expectation = "had no such column" if known is None else f"held {known} there"
    return SchemaError(
        f"{file!r}, row {row}, column {name!r}: found {found}, but the rows that the stream surveyed "
        f"{expectation}. Pass features= to declare the columns, or load without streaming=True."
    )


def _is_moment(feature: Feature) -> bool:
    return isinstance(feature, Value) and pa.types.is_timestamp(feature.pa_type)


def _labels(feature: Feature) -> list[ClassLabel]:
    return [leaf for leaf in leaves(feature) if isinstance(leaf, ClassLabel)]


def _fits(value: object, found: Feature, known: Feature) -> bool:
    # Beside 1.5, the reader has already made a 1 into 1.0.
    whole = isinstance(value, float) and value.is_integer() and known == Value("int64")
    return whole or widen(known, found) == known


def _configs(files: Sequence[str]) -> str:
    shared = takewhile(lambda names: len(set(names)) == 1, zip(*(file.split("/")[:-1] for file in files), strict=False))
    folder = "/".join(names[0] for names in shared)
    paths = [file[len(folder) :].lstrip("/") for file in files]
    names = [re.sub(r"\W+", "_", path.partition(".")[0]) for path in paths]
    names = names if len(set(names)) == len(names) else [re.sub(r"\W+", "_", path) for path in paths]
    entries = (
        f"- config_name: {_scalar(name)}\n  data_files: {_scalar(path)}\n"
        for name, path in zip(names, paths, strict=True)
    )
    return f"---\nconfigs:\n{''.join(entries)}---"


def _scalar(text: str) -> str:
    plain = re.fullmatch(r"[A-Za-z][\w./-]*", text) and text.lower() not in (
        "yes",
        "no",
        "on",
        "off",
        "true",
        "false",
        "null",
    )
    return text if plain else json.dumps(text)
