"""The one rule by which the files of a split get their features, for a `Dataset` and a stream alike."""

from collections.abc import Iterable

from lazyset.errors import SchemaError
from lazyset.features import Feature, Features, Value
from lazyset.features.arrays import columns_of
from lazyset.features.infer import infer_plainly
from lazyset.features.to_python import to_python
from lazyset.features.types import NULL
from lazyset.features.widen import fill_nulls, widen
from lazyset.io.reader import Reader
from lazyset.plan.source import START, Piece

SURVEY_BYTES = 64 << 20


def unite(found: Iterable[tuple[str, Features]]) -> Features:
    """The features that hold the rows of every named file. A file without columns has no say."""
    united, first = Features(), ""
    for name, features in found:
        if not united:
            united, first = Features(features), name
        elif features and features != united:
            require_same_columns(first, united, name, features)
            united = Features({column: widen(known, features[column]) for column, known in united.items()})
    return united


def require_same_columns(first: str, expected: Features, other: str, found: Features) -> None:
    missing = [name for name in expected if name not in found]
    extra = [name for name in found if name not in expected]
    if missing or extra:
        differences = [f"{verb} {names}" for verb, names in (("lacks", missing), ("adds", extra)) if names]
        raise SchemaError(
            f"The files of a split must have the same columns, but compared with {first!r}, {other!r} "
            f"{' and '.join(differences)}. Load unrelated files separately, one config each, or pass "
            "features= to say which columns to read."
        )


def survey(readers: Iterable[Reader]) -> Features:
    """The features of a stream, from its first `SURVEY_BYTES` of rows."""
    found: list[tuple[str, Features]] = []
    remaining = SURVEY_BYTES
    for reader in readers:
        features = Features()
        for piece in reader.scan(None, START, Features()):
            features, remaining = piece.features, remaining - piece.table.nbytes
            if remaining <= 0:
                # The rest of this file may still hold the columns that it has not shown.
                found.append((str(reader.file), Features(dict.fromkeys(unite(found), NULL) | features)))
                return unite(found)
        found.append((str(reader.file), features))
    return unite(found)


def admit(piece: Piece, surveyed: Features, file: str) -> Features:
    """The surveyed features with their null types filled in, if the piece fits them."""
    features = Features({name: fill_nulls(known, piece.features.get(name, NULL)) for name, known in surveyed.items()})
    for name, column in columns_of(piece.table).items():
        known = features.get(name)
        if known is not None and widen(known, piece.features[name]) == known:
            continue
        for row, value in enumerate(to_python(column, piece.features[name]), piece.cursor.row):
            found = infer_plainly(name, [value], True, row).feature
            if value is not None and (known is None or not _fits(value, found, known)):
                expectation = "had no such column" if known is None else f"held {known} there"
                raise SchemaError(
                    f"{file!r}, row {row}, column {name!r}: found {found}, but the rows that the stream surveyed "
                    f"{expectation}. Pass features= to declare the columns, or load without streaming=True."
                )
    return features


def _fits(value: object, found: Feature, known: Feature) -> bool:
    # Beside 1.5, the reader has already made a 1 into 1.0.
    whole = isinstance(value, float) and value.is_integer() and known == Value("int64")
    return whole or widen(known, found) == known
