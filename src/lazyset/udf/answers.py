"""Keeping each slow call's result the moment that it arrives, so that a kill loses only the calls under way."""

import io
import pickle
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple, Protocol

from lazyset.udf.media_values import MediaValues
from lazyset.udf.rows import DELETED, Row, edits_of, is_own_row

UNKNOWN: Any = object()

_SLOW_SECONDS = 0.001
_DATA_CLASSES = {
    "collections": {"OrderedDict"},
    "datetime": {"date", "datetime", "time", "timedelta", "timezone"},
    "decimal": {"Decimal"},
    "numpy": {"dtype", "ndarray"},
    "numpy._core.multiarray": {"_reconstruct", "scalar"},
    "numpy._core.numeric": {"_frombuffer"},
}


class Journal(Protocol):
    def get(self, identity: bytes) -> bytes | None: ...

    def append(self, identity: bytes, content: bytes) -> None: ...


class _Edits(NamedTuple):
    assigned: dict[str, Any]
    deleted: list[str]

    @classmethod
    def of(cls, row: Row) -> "_Edits":
        edits = edits_of(row)
        deleted = [name for name, value in edits.items() if value is DELETED]
        return cls({name: value for name, value in edits.items() if value is not DELETED}, deleted)

    def apply_to(self, row: Row) -> Row:
        row.update(self.assigned | dict.fromkeys(self.deleted, DELETED))
        return row


class Answers:
    """The journal's entries for some calls, each of which has one of these identities."""

    def __init__(self, journal: Journal, identities: Sequence[bytes]) -> None:
        self._journal, self._identities = journal, identities

    def keep(self, row: Any, result: Any, seconds: float) -> None:
        """Writes down all that a call did: what it returned, and how it edited its row."""
        if seconds < _SLOW_SECONDS or not isinstance(row, Row):
            return
        columns, index, mutable = row._columns, row._index, {}
        for name, values in list(columns.items()):
            if isinstance(values, MediaValues):
                if index in values.given and values.was_edited(index):
                    return
            elif isinstance(values[index], list | dict):
                mutable[name] = values[index]
        is_row = is_own_row(result, columns, index)
        entry = mutable, tuple(_Edits.of(row)), is_row, tuple(_Edits.of(result)) if is_row else result
        with suppress(pickle.PicklingError, TypeError, AttributeError):  # It is then kept with its batch alone.
            self._journal.append(self._identities[index], pickle.dumps(entry))

    def recall(self, row: Any) -> Any:
        """Returns what an earlier call returned for this row, after editing the row as that did, or `UNKNOWN`."""
        if not isinstance(row, Row) or (content := self._journal.get(self._identities[row._index])) is None:
            return UNKNOWN
        try:
            mutable, edits, is_row, result = _DataUnpickler(io.BytesIO(content)).load()
        except pickle.UnpicklingError:
            return UNKNOWN
        for name, value in mutable.items():
            values: Any = row._columns[name]
            values[row._index] = value
        result = _Edits(*result).apply_to(row.copy()) if is_row else result
        _Edits(*edits).apply_to(row)
        return result


class _DataUnpickler(pickle.Unpickler):
    """Reads plain data only, so that a file in the cache cannot run code."""

    def find_class(self, module: str, name: str) -> Any:
        if name not in _DATA_CLASSES.get(module, ()):
            raise pickle.UnpicklingError(f"{module}.{name} is not plain data.")
        return super().find_class(module, name)
