"""A row whose media are decoded when their field is read."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple


class Undecoded(NamedTuple):
    stored: Any
    decode: Callable[[Any], Any]
    feature: Any


class LazyRow(dict[str, Any]):
    """A dict in every way that a program can see."""

    __slots__ = ()

    def __getitem__(self, name: str) -> Any:
        value = dict.__getitem__(self, name)
        if type(value) is Undecoded:
            value = self[name] = value.decode(value.stored)
        return value

    def __iter__(self) -> Iterator[str]:
        # Overriding this is what makes `dict(row)` and `{**row}` go through `__getitem__`.
        return dict.__iter__(self)

    def get(self, name: str, default: Any = None) -> Any:
        return self[name] if name in self else default  # noqa: SIM401

    def pop(self, name: str, *default: Any) -> Any:
        self.get(name)
        return dict.pop(self, name, *default)

    def setdefault(self, name: str, default: Any = None) -> Any:
        dict.setdefault(self, name, default)
        return self[name]

    def popitem(self) -> tuple[str, Any]:
        return dict.popitem(self._decoded())

    def items(self) -> Any:
        return dict.items(self._decoded())

    def values(self) -> Any:
        return dict.values(self._decoded())

    def copy(self) -> "LazyRow":
        return LazyRow(dict.items(self))

    __copy__ = copy

    def __or__(self, other: Any) -> Any:
        return LazyRow([*dict.items(self), *stored_items(other)])

    def __ror__(self, other: Any) -> Any:
        return LazyRow([*stored_items(other), *dict.items(self)])

    def __eq__(self, other: object) -> bool:
        return dict(self) == (dict(other) if isinstance(other, LazyRow) else other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __repr__(self) -> str:
        return repr(dict(self))

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)

    def _decoded(self) -> "LazyRow":
        for name in self:
            self[name]
        return self


def stored_items(row: Mapping[str, Any]) -> Any:
    """Returns a row's items, with any media that have not been read left undecoded."""
    return dict.items(row) if isinstance(row, LazyRow) else row.items()
