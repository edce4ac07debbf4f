"""What an expression of a compiled function stands for: its Python value in each of many rows."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import count
from types import NoneType
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from lazyset.features.arrays import Integers, from_mask, from_numbers, offsets_of, runs
from lazyset.features.text_arrays import bounds_of, content, literal

ARROW_TYPES: dict[type, pa.DataType] = {
    bool: pa.bool_(),
    int: pa.int64(),
    float: pa.float64(),
    str: pa.large_string(),
    bytes: pa.large_binary(),
    NoneType: pa.null(),
}
MOST_UNROLLED = 32
"""A loop over so many known items is written out."""

_MOST_ITEMS = 1 << 26
_MOST_COPIES, _FEW_BYTES = 8, 1 << 20

clock = count()


class Untranslatable(Exception):
    """Something that no rule covers. Python then runs the function."""


class OneShot:
    """The kind of a generator, `zip`, `range` or a dict's view. It may be consumed, but not kept."""


class Spread:
    """The kind of `*items` in a call, where each row has its own number of them."""


@dataclass(frozen=True, eq=False)
class Constant:
    """One Python object, the same in every row."""

    value: Any

    @property
    def kind(self) -> type:
        return type(self.value)


@dataclass(frozen=True, eq=False)
class Scalars:
    """A value of one Python type in each row, or None where the array is null. Integers may be stored narrow."""

    array: pa.Array
    kind: type

    @cached_property
    def is_ascii(self) -> bool:
        """Whether every text has only one-byte characters."""
        return bool(content(self.array).max(initial=0) < 0x80)

    def take(self, rows: Integers) -> "Scalars":
        if self.kind in (str, bytes) and len(rows) > len(self.array):
            sizes = np.diff(bounds_of(self.array))
            if sizes[rows].sum() > _MOST_COPIES * (sizes.sum() + len(rows)) + _FEW_BYTES:
                raise Untranslatable("a long text that is used for each of many items")
        return Scalars(self.array.take(from_numbers(rows)), self.kind)


@dataclass(eq=False)
class Birth:
    """When a list or a dict was made. Its copies for fewer rows share this.

    Only the call that made one may change it, and nobody once its members have been copied into a column.
    """

    time: int = field(default_factory=clock.__next__)
    is_unique: bool = False
    """Whether it is known to be no other list or dict, even after it may no longer be changed."""


@dataclass(frozen=True, eq=False)
class Spans:
    """A run of `items` for each row. The runs may overlap, so slicing and repeating them copies nothing."""

    starts: Integers
    lengths: Integers
    stored: "Held"

    @classmethod
    def packed(cls, lengths: Integers, items: "Held") -> "Spans":
        """Returns the runs of these lengths, one after another."""
        return cls(offsets_of(lengths)[:-1], lengths, frozen(items))

    @property
    def items(self) -> "Value":
        return forced(self.stored)

    @cached_property
    def owners(self) -> Integers:
        """The row of each item of `flat`."""
        return np.repeat(np.arange(len(self.lengths)), self.lengths)

    @cached_property
    def flat(self) -> "Value":
        """The items of every row, in order."""
        total = checked_total(self.lengths)
        is_packed = np.array_equal(self.starts[1:], (self.starts + self.lengths)[:-1])
        if is_packed and isinstance(items := self.items, Scalars):
            return Scalars(items.array.slice(self.starts[0] if total else 0, total), items.kind)
        return forced(take(self.stored, runs(self.starts, self.lengths)))


@dataclass(eq=False)
class Sequence:
    """A list or a tuple. Its members are written out where the code tells how many there are."""

    content: "list[Held] | Spans"
    kind: type = list
    birth: Birth = field(default_factory=Birth)


@dataclass(eq=False)
class Dict:
    """A mapping that has the same keys in every row."""

    members: "dict[str, Held]"
    kind: type = dict
    """`Mapping` for what a tokenizer returns, and `InputRow` for the function's argument and its copies."""
    birth: Birth = field(default_factory=Birth)


class InputRow:
    """The kind of the row, or batch, that a function is given."""


class Pending:
    """A value that nothing can change, and that is computed only if it is used."""

    def __init__(self, compute: "Callable[[], Value]", column: str | None = None) -> None:
        self._compute = compute
        self.column = column
        """The column of the input that it is, if it is one."""

    @cached_property
    def value(self) -> "Value":
        return frozen(self._compute())

    @property
    def is_known(self) -> bool:
        return "value" in vars(self)


Value: TypeAlias = Constant | Scalars | Sequence | Dict
Held: TypeAlias = Value | Pending

NONE = Constant(None)
MAPPINGS = dict, Mapping, InputRow


def forced(held: Held) -> Value:
    return held.value if isinstance(held, Pending) else held


def frozen(held: Any) -> Any:
    """Returns the value, in which no list or dict may be changed from now on."""
    if isinstance(held, Sequence | Dict):
        held.birth.time = -1
        inner = held.members.values() if isinstance(held, Dict) else held.content
        for member in () if isinstance(inner, Spans) else inner:
            frozen(member)
    return held


def take(held: Held, rows: Integers, copies: dict[int, Held] | None = None) -> Held:
    """Returns the value in these rows. `copies` keeps two names of one list the names of one copy."""
    if isinstance(held, Constant):
        return held
    if isinstance(held, Scalars):
        return Pending(lambda: held.take(rows))
    if isinstance(held, Pending):
        return Pending(lambda: forced(take(held.value, rows)), held.column)
    copies = {} if copies is None else copies
    if id(held) not in copies:
        if isinstance(held, Dict):
            members = {key: take(member, rows, copies) for key, member in held.members.items()}
            copies[id(held)] = Dict(members, held.kind, held.birth)
        elif isinstance(old := held.content, Spans):
            copies[id(held)] = Sequence(Spans(old.starts[rows], old.lengths[rows], old.stored), held.kind, held.birth)
        else:
            copies[id(held)] = Sequence([take(member, rows, copies) for member in old], held.kind, held.birth)
    return copies[id(held)]


def opened(value: Value) -> Value:
    """Returns a captured list, tuple or dict in the form of one that the function built, and any other as it is."""
    if not isinstance(value, Constant):
        return value
    target = value.value
    if value.kind in (list, tuple) and len(target) <= MOST_UNROLLED:
        return frozen(Sequence(list(map(Constant, target)), value.kind))
    if value.kind is dict and len(target) <= MOST_UNROLLED and all(type(key) is str for key in target):
        return frozen(Dict({key: Constant(member) for key, member in target.items()}))
    return value


def storable(value: Value) -> Value:
    if value.kind in (OneShot, Spread):
        raise Untranslatable("an iterator that is kept")
    return value


def scalars(value: Value, length: int) -> Scalars:
    """Returns a number, a text or None as an array."""
    if isinstance(value, Scalars):
        return value
    return Scalars(pa.repeat(arrow_scalar(value), length), value.kind)


def arrow_scalar(value: Value) -> pa.Scalar:
    if not isinstance(value, Constant) or value.kind not in ARROW_TYPES:
        raise Untranslatable(f"a {value.kind.__name__} among numbers or texts")
    try:
        if value.kind in (str, NoneType):  # `pa.scalar` would import pandas, which takes longer than most filters.
            return pa.NA if value.value is None else literal(value.value)
        if value.kind is bytes:
            return pa.scalar(value.value, pa.large_binary())
        return from_numpy(np.array([value.value], value.kind)).array[0]
    except (OverflowError, ValueError):
        raise Untranslatable("a constant that Arrow cannot hold") from None


def filled(value: Scalars, default: Any = None) -> Scalars:
    """Returns the values with `default` in place of None, or else with zero or the empty text."""
    if not value.array.null_count:
        return value
    filler = arrow_scalar(Constant(value.kind() if default is None else default)).cast(value.array.type)
    return Scalars(value.array.fill_null(filler), value.kind)


def from_numpy(values: np.ndarray) -> Scalars:
    if values.dtype == bool:
        return Scalars(from_mask(values), bool)
    return Scalars(from_numbers(values), float if values.dtype.kind == "f" else int)


def checked_total(lengths: Integers) -> int:
    if lengths.sum(dtype=np.float64) > _MOST_ITEMS:
        raise Untranslatable("too many items at once")
    return int(lengths.sum())


def only(choices: Iterable[Any], what: str) -> Any:
    """Returns the one value that all the choices have."""
    if len(distinct := set(choices)) != 1:
        raise Untranslatable(f"{what} that differ between rows")
    return distinct.pop()
