"""What the proof knows of a value: the kinds of thing that it may be, and those that may be inside it."""

import ast
from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum, auto


class Obstacle(Exception):
    """Something that is not on the allow list. Without `what`, the expression in which it was met is named."""

    def __init__(self, what: str = "", *, hint: str = "") -> None:
        self.what, self.hint, self.place = what, hint, ""

    def __str__(self) -> str:
        hint = f" ({self.hint})" if self.hint and self.hint != self.what else ""
        return ", ".join(filter(None, (self.what + hint if self.what else self.hint, self.place)))


class Kind(Enum):
    DATA = auto()
    """Numbers, text, lists, arrays, images and the like, whose every allowed method is listed."""
    SHARED = auto()
    """Captured data that could be changed."""
    ARRAY = auto()
    """A captured array, whose items and slices are the same memory."""
    SET = auto()
    """A set, whose order differs between processes."""
    VIEW = auto()
    """The keys or items of a dict, which operators turn into a set."""
    BUFFER = auto()
    """An `io.BytesIO`, which is the only thing that may be opened."""
    TYPE = auto()
    """What `type` returned. It may be any class, so it may not be called."""


@dataclass(frozen=True)
class Text:
    """One known string."""

    text: str


@dataclass(frozen=True)
class Mapping:
    """A dict that is made at one place in the code, and whose keys are followed."""

    place: object


@dataclass(frozen=True)
class KeyOf:
    """Any of a mapping's keys."""

    mapping: Mapping


@dataclass(frozen=True)
class Listed:
    """A library's function or class from the allow list, under the name that it has there."""

    name: str


@dataclass(frozen=True)
class Method:
    """A listed method of some data. The proof keeps what it was taken from under `place`."""

    name: str
    place: object


@dataclass(frozen=True)
class Inner:
    """A function that is defined inside the one being proved."""

    node: ast.FunctionDef | ast.Lambda
    scope: object


class Capture:
    """An object from outside that is not plain data: a function, a module, settings, a tokenizer.

    The function may do nothing with it but call it and read its members, so a copy needs only those.
    """

    def __init__(self, target: object) -> None:
        self.target = target
        self.members: dict[object, object] = {}
        """What has been read from it: attributes, a function's variables, or a dict's items."""
        self.is_used_whole = False
        """For a dict: whether more was done with it than to look up keys that are written in the code."""


Tag = Kind | Text | Mapping | KeyOf | Listed | Method | Inner | Capture


@dataclass(frozen=True)
class Value:
    itself: frozenset[Tag] = frozenset()
    inside: frozenset[Tag] = frozenset()
    """What the value may hold, at any depth."""

    @classmethod
    def of(cls, *tags: Tag, holding: Iterable["Value"] = ()) -> "Value":
        return cls(frozenset(tags), frozenset().union(*(value.itself | value.inside for value in holding)))

    def __or__(self, other: "Value") -> "Value":
        """Returns the value that may be either."""
        return Value(self.itself | other.itself, self.inside | other.inside)

    def __contains__(self, tag: Tag) -> bool:
        return tag in self.itself


NOTHING = Value()
"""None, or no value so far."""
DATA = Value(frozenset({Kind.DATA}), frozenset({Kind.DATA}))


def either(values: Iterable[Value]) -> Value:
    joined = NOTHING
    for value in values:
        joined |= value
    return joined


def is_data(tag: Tag) -> bool:
    """Tells whether a value of this kind may have any of the listed methods."""
    return isinstance(tag, Kind | Text | Mapping | KeyOf)
