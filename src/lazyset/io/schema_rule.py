"""The one rule by which the files of a split get their features, for a `Dataset` and a stream alike."""

import json
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import takewhile

import pyarrow as pa

from lazyset.errors import CastError, SchemaError
from lazyset.features import Feature, Features, Json, Value
from lazyset.features.arrays import columns_of
from lazyset.features.cast import conform
from lazyset.features.infer import infer_plainly
from lazyset.features.to_python import to_python
from lazyset.features.types import NULL, leaves
from lazyset.features.widen import fill_nulls, holds, widen
from lazyset.io.reader import Reader
from lazyset.plan.source import Piece

SURVEY_BYTES = 64 << 20


@dataclass(frozen=True)
class Rule:
    by_name: bool
    """Whether files may have different columns, which are then united."""
    mixed: Feature

    def unite(self, found: Iterable[tuple[str, Features]]) -> Features:
        """The features that hold the rows of every named file. A file without columns has no say."""
        united, first = Features(), ""
        for name, features in found:
            if not united:
                united, first = Features(features), name
            elif features and features != united:
                self.require_same_columns(first, united, name, features)
                for column, feature in features.items():
                    wider = widen(united.get(column, NULL), feature)
                    united[column] = self.mixed if isinstance(wider, Json) and feature != wider else wider
        return united

    def holding(self, features: Features, narrower: Callable[[str], Iterable[pa.Array]]) -> Features:
        """Types alone cannot tell whether integers fit a float, so the parts that were widened are tried."""
        checked = Features(features)
        for name, feature in features.items():
            has_numbers = any(
                isinstance(leaf, Value) and leaf.dtype in ("float64", "uint64") for leaf in leaves(feature)
            )
            if has_numbers and not holds(feature, narrower(name)):
                checked[name] = self.mixed
        return checked

    def require_same_columns(self, first: str, expected: Features, other: str, found: Features) -> None:
        missing = [name for name in expected if name not in found]
        extra = [name for name in found if name not in expected]
        if (missing or extra) and not self.by_name:
            differences = [f"{verb} {names}" for verb, names in (("lacks", missing), ("adds", extra)) if names]
            raise SchemaError(
                f"The files of a split must have the same columns, but compared with {first!r}, {other!r} "
                f"{' and '.join(differences)}. Pass union_by_name=True to fill the gaps with None, or features= to "
                "say which columns to read. If the files are unrelated, give each a config, by putting this at the "
                f"top of the README.md in their folder:\n{_configs([first, other])}"
            )

    def survey(self, readers: Iterable[Reader]) -> Features:
        """The features of a stream, from its first `SURVEY_BYTES` of input."""
        found: list[tuple[str, Features]] = []
        tables: list[dict[str, pa.ChunkedArray]] = []
        remaining = SURVEY_BYTES
        for reader in readers:
            features = Features()
            for piece in reader.survey():
                features, remaining = piece.features, remaining - (piece.cost or piece.table.nbytes)
                tables.append(columns_of(piece.table))
                if remaining <= 0:
                    # The rest of this file may still hold the columns that it has not shown.
                    features = Features(dict.fromkeys(self.unite(found), NULL) | features)
                    break
            found.append((str(reader.file), features))
            remaining -= _COST_OF_A_REMOTE_FILE if reader.file.fs else _COST_OF_A_FILE
            if remaining <= 0:
                break
        return self.holding(
            self.unite(found), lambda name: (part for t in tables if name in t for part in t[name].chunks)
        )


_COST_OF_A_FILE = SURVEY_BYTES // 2048
_COST_OF_A_REMOTE_FILE = SURVEY_BYTES // 16


def admit(piece: Piece, surveyed: Features, file: str) -> Features:
    """The surveyed features with their null types filled in, if the piece fits them."""
    features = Features({name: fill_nulls(known, piece.features.get(name, NULL)) for name, known in surveyed.items()})
    for name, column in columns_of(piece.table).items():
        known, own = features.get(name), piece.features[name]
        if known is not None and widen(known, own) == known:
            continue
        values = column.to_pylist() if known is None else to_python(column, own)
        for row, value in enumerate(values, piece.cursor.row):
            found = own if known is None else infer_plainly(name, [value], True, row).feature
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
