"""Rows whose cells each have a type of their own, as in a spreadsheet or SQLite, turned into tables."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import date, datetime, time, timedelta
from functools import reduce
from types import NoneType
from typing import Any

import pyarrow as pa

from lazyset.features import Feature, Features, Value
from lazyset.features.arrays import make_table
from lazyset.features.types import NULL, storage_type
from lazyset.plan.source import Cursor, SourceBatch

Row = Sequence[Any]

_INTEGER, _FLOAT, _TEXT, _BYTES, _MOMENT = map(Value, ("int64", "float64", "string", "binary", "timestamp[us]"))
_FEATURES: dict[type, Feature] = {
    NoneType: NULL,
    bool: Value("bool"),
    int: _INTEGER,
    float: _FLOAT,
    str: _TEXT,
    bytes: _BYTES,
    datetime: _MOMENT,
    time: Value("time64[us]"),
    timedelta: Value("duration[us]"),
}
_MOST_BATCH_BYTES, _CELL_BYTES = 2 << 20, 16


def in_batches(rows: Iterable[Row], batch_bytes: int) -> Iterator[list[Row]]:
    """Yields the rows in lists of about so many bytes."""
    batch: list[Row] = []
    room = most = min(batch_bytes, _MOST_BATCH_BYTES)
    for row in rows:
        batch.append(row)
        room -= _CELL_BYTES * len(row) + sum([len(cell) for cell in row if type(cell) in (str, bytes)])
        if room <= 0:
            yield batch
            batch, room = [], most
    if batch:
        yield batch


def spelled(cell: object) -> str:
    """Returns a cell as it reads in a column of text."""
    if isinstance(cell, datetime) and cell.time() == time():
        cell = cell.date()
    return cell.isoformat() if isinstance(cell, date) else str(cell).lower() if isinstance(cell, bool) else str(cell)


class LooseRows:
    """Types each column so that it holds every cell so far. A mix is text, or bytes if any cell is."""

    def __init__(self, names: Sequence[str], expected: Features) -> None:
        hints = {name: expected.get(name, NULL) for name in names}
        self._features = Features({name: hint if hint in _FEATURES.values() else NULL for name, hint in hints.items()})
        self._beyond_floats: set[str] = set()

    def batches(self, rows: Sequence[Row], cursor: Cursor) -> Iterator[SourceBatch]:
        """Yields the rows, cut where a type widens, so that a stream's error names the cell that does not fit."""
        columns = dict(zip(self._features, zip(*rows, strict=True), strict=True)) if rows else {}
        wider = Features({name: self._holding(name, columns.get(name, ())) for name in self._features})
        if len(rows) > 1 and any(known not in (NULL, wider[name]) for name, known in self._features.items()):
            half = len(rows) // 2
            yield from self.batches(rows[:half], cursor)
            yield from self.batches(rows[half:], cursor._replace(row=cursor.row + half))
            return
        self._features = wider
        self._beyond_floats.update(n for n, cells in columns.items() if wider[n] == _INTEGER and _is_beyond(cells))
        arrays = {name: _array(columns.get(name, ()), feature) for name, feature in wider.items()}
        yield SourceBatch(make_table(arrays, len(rows)), wider, cursor)

    def _holding(self, name: str, cells: Row) -> Feature:
        feature = reduce(_common, (_FEATURES[kind] for kind in set(map(type, cells))), self._features[name])
        return _TEXT if feature == _FLOAT and (name in self._beyond_floats or _is_beyond(cells)) else feature


def _common(left: Feature, right: Feature) -> Feature:
    if left in (NULL, right) or right == NULL:
        return right if left == NULL else left
    if left in (_INTEGER, _FLOAT) and right in (_INTEGER, _FLOAT):
        return _FLOAT
    return _BYTES if _BYTES in (left, right) else _TEXT


def _is_beyond(cells: Row) -> bool:
    """Returns whether any cell is an integer that a float may not hold."""
    return any(type(cell) is int and abs(cell) > 2**53 for cell in cells)


def _array(cells: Row, feature: Feature) -> pa.Array:
    if feature in (_TEXT, _BYTES):
        cells = [cell if cell is None or type(cell) in (str, bytes) else spelled(cell) for cell in cells]
    return pa.array(cells, storage_type(feature))
