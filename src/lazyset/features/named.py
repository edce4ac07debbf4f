"""What all features but a plain dict have in common: a name, equality, and a namesake in `datasets`."""

import copyreg
from abc import ABCMeta
from collections.abc import Callable
from dataclasses import field, fields, make_dataclass
from functools import cache, lru_cache
from operator import attrgetter
from typing import Any, SupportsIndex, TypeVar

Class = TypeVar("Class", bound=type)


class Namesakes:
    """How lazyset's classes relate to those of `datasets`. `compat` sets these, since this layer may not import it."""

    apparent_class: Callable[[Any], type] = type
    """Returns what `isinstance` takes an object's class to be."""
    their_class: Callable[[str], Any] = dict[str, Any]().get
    """Returns the class of this name in `datasets`, or None until that is imported."""
    converted: Callable[[Any], Any] = id
    """Returns lazyset's feature for one of `datasets`."""
    exported: Callable[[Any], Any] = id
    """Returns the `Features` of `datasets` for lazyset's."""


def is_foreign(value: object) -> bool:
    """Tells whether it is a feature of `datasets`."""
    return type(value).__module__.startswith("datasets.features")


class Disguised:
    """`isinstance` also reads `__class__`, so these pass for their namesakes. Within lazyset, write `type(x)`."""

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return Namesakes.apparent_class(self)

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        # pickle refuses its usual recipe for an object whose `__class__` is not its type.
        recipe = super().__reduce_ex__(max(2, int(protocol)))
        return (_blank, *recipe[1:]) if recipe[0] is vars(copyreg)["__newobj__"] else recipe


def _blank(cls: Any) -> Any:
    return cls.__new__(cls)


@lru_cache(maxsize=4096)
def _counts_as(kind: type, cls: type) -> bool:
    is_namesake = kind.__module__.startswith("datasets.features") and kind.__name__ == cls.__name__
    return is_namesake or cls in kind.__mro__


class _MatchesNamesakes(ABCMeta):
    def __instancecheck__(cls, instance: object) -> bool:
        return _counts_as(type(instance), cls)  # type: ignore[arg-type]


class Named(Disguised, metaclass=_MatchesNamesakes):
    @property
    def _type(self) -> str:
        """Programs written for `datasets` tell features apart by this."""
        return type(self).__name__

    def __eq__(self, other: object) -> bool:
        if type(other) is not type(self):
            return is_foreign(other) and type(other).__name__ == self._type and self == Namesakes.converted(other)
        compared = _compared(type(self))
        return compared(self) == compared(other)


@cache
def _compared(cls: Any) -> Callable[[Any], object]:
    return attrgetter(*(each.name for each in fields(cls) if each.compare))


def with_type_field(cls: Class) -> Class:
    """Returns the dataclass with `_type` among the attributes that `dataclasses.asdict` gives, as in `datasets`."""
    [added] = fields(make_dataclass("Model", [("_type", str, field(init=False, repr=False, compare=False))]))
    cls.__dataclass_fields__ = cls.__dataclass_fields__ | {"_type": added}  # type: ignore[attr-defined]
    return cls


def described_by(*names: str) -> Callable[[Class], Class]:
    """Returns a decorator that makes these attributes the fields of a class that is no plain dataclass."""

    def describe(cls: Class) -> Class:
        model = make_dataclass("Model", [(name, Any, field(compare=name != "id")) for name in names])
        cls.__dataclass_fields__ = model.__dataclass_fields__  # type: ignore[attr-defined]
        return with_type_field(cls)

    return describe
