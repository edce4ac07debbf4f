"""What a function is given: a mapping that converts a column only when the function looks at it."""

from collections.abc import Callable, Iterable, Iterator, Mapping, MutableMapping, Sequence
from itertools import repeat
from operator import itemgetter, setitem
from typing import Any, Self

from lazyset.udf.media_values import MediaValues
from lazyset.udf.row_use import RowUse

DELETED: Any = object()


class Columns(dict[str, Sequence[Any]]):
    """For each column that has been looked at, its value in each of the rows, or in each of the batches."""

    def __init__(self, names: Iterable[str], load: Callable[[str], Sequence[Any]]) -> None:
        self.names = dict.fromkeys(names)
        self.edits: dict[int, dict[str, Any]] = {}
        """What the function assigned or deleted, by the number of the row or batch."""
        self._load = load

    def __missing__(self, name: str) -> Sequence[Any]:
        if name not in self.names:
            raise KeyError(name)
        values = self[name] = self._load(name)
        return values

    def renew(self, index: int) -> None:
        """Undoes all that the function did to one row or batch."""
        self.edits.pop(index, None)
        for name, values in list(self.items()):
            if isinstance(values, MediaValues):
                values.forget(index)
            elif isinstance(values, list) and not isinstance(values[index], str | bytes | int | float | None):
                values[index] = self._load(name)[index]


class Row(MutableMapping[str, Any]):
    """A row or a batch. Reading is its hot path, so all that editing needs is in `_EditedRow`, which it becomes."""

    __slots__ = ("_columns", "_edits", "_index")
    _columns: Columns
    _edits: dict[str, Any]
    _index: int

    def __getitem__(self, name: str) -> Any:
        return self._columns[name][self._index]

    def __setitem__(self, name: str, value: Any) -> None:
        self._edits = self._columns.edits[self._index] = {name: value}
        self.__class__ = _EditedRow

    def __delitem__(self, name: str) -> None:
        if name not in self:
            raise KeyError(name)
        self[name] = DELETED

    def __contains__(self, name: object) -> bool:
        return name in self._columns.names

    def __iter__(self) -> Iterator[str]:
        return iter(self._columns.names)

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __repr__(self) -> str:
        return repr(dict(self))

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)

    def __or__(self, other: Mapping[str, Any]) -> "Row":
        return self.copy().__ior__(other)

    def __ror__(self, other: Mapping[str, Any]) -> dict[str, Any]:
        return {**other, **self}

    def __ior__(self, other: Mapping[str, Any]) -> Self:
        self.update(other)
        return self

    @property
    def data(self) -> dict[str, Any]:
        return dict(self)

    def copy(self) -> "Row":
        twin = _EditedRow()
        twin._columns, twin._index, twin._edits = self._columns, self._index, dict(edits_of(self))
        return twin

    __copy__ = copy


class _EditedRow(Row):
    __slots__ = ()

    def __getitem__(self, name: str) -> Any:
        if name not in self._edits:
            return self._columns[name][self._index]
        if self._edits[name] is DELETED:
            raise KeyError(name)
        return self._edits[name]

    def __setitem__(self, name: str, value: Any) -> None:
        self._edits[name] = value

    def __contains__(self, name: Any) -> bool:
        return self._edits[name] is not DELETED if name in self._edits else name in self._columns.names

    def __iter__(self) -> Iterator[str]:
        return iter([name for name in self._columns.names | self._edits if name in self])


class Rows:
    """The first `count` rows, or batches, of some columns."""

    def __init__(self, columns: Columns, count: int) -> None:
        self._columns, self._count = columns, count

    def __iter__(self) -> Iterator[Row]:
        for index in range(self._count):
            row = Row()  # Without an `__init__`, which would cost as much as a small function does.
            row._columns = self._columns
            row._index = index
            yield row

    def extend(self, results: list[Any], function: Callable[[Any], Any], use: RowUse, count: int) -> None:
        """Appends the function's results for the next rows, in one loop: generators cost a third as much again."""
        columns, append = self._columns, results.append
        start, stop = len(results), min(len(results) + count, self._count)
        if use.keys and all(type(columns.get(key)) is list for key in use.keys):
            values = {key: columns[key][start:stop] for key in use.keys}
            _call_on_one_dict(function, values, append, may_refill=not use.returns_new)
            return
        for index in range(start, stop):
            row = Row()
            row._columns = columns
            row._index = index
            result = function(row)
            append(result.copy() if type(result) is dict else result)


def _call_on_one_dict(
    function: Callable[[Any], Any], values: dict[str, Sequence[Any]], append: Callable[[Any], None], *, may_refill: bool
) -> None:
    """Calls the function on one dict, refilled for each row. One that only looks up these keys cannot tell."""
    row: dict[str, Any] = {}
    last: Iterable[Any]
    name, last = values.popitem()
    if values:  # Drawing a value of the last column stores those of the others.
        stores = (map(setitem, repeat(row), repeat(other), column) for other, column in values.items())
        last = map(itemgetter(0), zip(last, *stores, strict=True))
    for row[name] in last:
        result = function(row)
        append(result.copy() if may_refill and type(result) is dict else result)


def edits_of(row: Row) -> Mapping[str, Any]:
    return row._edits if type(row) is _EditedRow else {}


def is_own_row(result: object, columns: Columns, index: int) -> bool:
    """Tells whether a function returned the row that it was given, or a copy of it."""
    return type(result) in (Row, _EditedRow) and result._columns is columns and result._index == index  # type: ignore[attr-defined]


def is_given(row: object, name: str, value: object) -> bool:
    """Tells whether the value is the very one that the function read from this row or batch."""
    return isinstance(row, Row) and name in row._columns and row._columns[name][row._index] is value


def renewed(row: Row) -> Row:
    """Returns the row as it was before the function saw it."""
    row._columns.renew(row._index)
    row.__class__ = Row
    return row


def rehome(result: object, old: Columns, new: Columns, index: int) -> None:
    if isinstance(result, Row) and result._columns is old:
        result._columns, result._index = new, index
