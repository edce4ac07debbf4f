"""The nodes that only a stream has."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from lazyset.errors import ColumnError
from lazyset.features import Features, List
from lazyset.features.types import NULL
from lazyset.plan.draws import Stopping
from lazyset.plan.nodes import Combination, Node, Unary
from lazyset.plan.steps import Call

Even: TypeAlias = Literal["drop", "repeat"] | None
Strategy: TypeAlias = Literal["auto", "shards", "examples"]


@dataclass(frozen=True, eq=False, repr=False)
class Generate(Node):
    """The rows that a generator yields. It is called once for each shard."""

    call: Call
    shards: tuple[int, ...]
    """Places in the lists among the call's arguments."""
    declared: Features | None

    @property
    def _is_guessed(self) -> bool:
        return self.declared is None

    def _features(self) -> Features:
        return self.declared or Features()


@dataclass(frozen=True, eq=False, repr=False)
class EditColumns(Unary):
    """A `Project` above a Python function, whose columns are known only as it runs."""

    keep: tuple[str, ...] | None = None
    remove: tuple[str, ...] = ()
    rename: Mapping[str, str] = field(default_factory=dict)
    fill: tuple[str, ...] = ()
    """Columns that are None in the rows that lack them."""

    @property
    def mentioned(self) -> tuple[str, ...]:
        return (*(self.keep or ()), *self.remove, *self.rename)

    def names_among(self, available: Iterable[str]) -> dict[str, str]:
        """Each column of the result, and its name in the input."""
        kept = [name for name in (available if self.keep is None else self.keep) if name not in self.remove]
        names = {self.rename.get(name, name): name for name in kept}
        if len(names) < len(kept):
            taken = next(self.rename.get(name, name) for name in kept if name not in names.values())
            raise ColumnError(f"Two columns would be named {taken!r}. Rename or remove one of them.")
        return names

    def _features(self) -> Features:
        given = self.child.features
        known = given | {name: NULL for name in self.fill if name not in given}
        return Features({new: known[old] for new, old in self.names_among(known).items() if old in known})


@dataclass(frozen=True, eq=False, repr=False)
class Uncounted(Unary):
    @property
    def num_rows(self) -> None:
        return None


@dataclass(frozen=True, eq=False, repr=False)
class Seeded(Node):
    seed: int = field(kw_only=True)
    drawn: bool = field(default=False, kw_only=True)
    """Whether the user gave no seed, so that another process has another."""
    salt: tuple[int, ...] = field(default=(), kw_only=True)
    """Tells apart the ranks and workers that share a seed."""


@dataclass(frozen=True, eq=False, repr=False)
class Mix(Unary, Seeded):
    """Permutes each window of `size` rows. When a pass begins, the steps beneath are made to read in many places."""

    size: int
    open_shards: int


@dataclass(frozen=True, eq=False, repr=False)
class NodeSplit(Uncounted):
    """One rank's rows. It stays in the plan until a pass begins, so that a state can put another in its place."""

    rank: int
    world_size: int
    strategy: Strategy = "auto"
    even: Even = None


@dataclass(frozen=True, eq=False, repr=False)
class Stride(Uncounted):
    """One row from each round of `count`. `even` says what becomes of a last round that is short."""

    index: int
    count: int
    even: Even = None


@dataclass(frozen=True, eq=False, repr=False)
class Repeat(Uncounted):
    times: int | None


@dataclass(frozen=True, eq=False, repr=False)
class Batch(Uncounted):
    """A row of lists for every `size` rows, or for every run of rows that agree in the columns `by`."""

    size: int | None
    by: tuple[str, ...]
    drop_last: bool

    def _features(self) -> Features:
        return Features({name: List(feature) for name, feature in self.child.features.items()})


@dataclass(frozen=True, eq=False, repr=False)
class Pack(Uncounted):
    """The items of list columns, end to end, in rows of `length`."""

    names: tuple[str, ...]
    length: int
    separately: bool
    """Whether ranks and workers may each pack rows of their own."""

    def _features(self) -> Features:
        known = self.child.features
        return Features({name: List(own.feature) for name in self.names if isinstance(own := known.get(name), List)})


@dataclass(frozen=True, eq=False, repr=False)
class Prefetch(Unary):
    """Runs its input on a background thread."""

    max_bytes: int


@dataclass(frozen=True, eq=False, repr=False)
class Decode(Unary):
    """Decodes media ahead of their use, several at once."""

    threads: int


@dataclass(frozen=True, eq=False, repr=False)
class Rotate(Combination):
    """`turn` rows from each of the first `width` unfinished parts in turn. With a width of one, it concatenates."""

    width: int = 1
    turn: int = 1

    def _features(self) -> Features:
        return self.parts[0].features


@dataclass(frozen=True, eq=False, repr=False)
class Interleave(Combination, Seeded):
    weights: tuple[float, ...] | None
    stopping: Stopping

    def _features(self) -> Features:
        return self.parts[0].features


@dataclass(frozen=True, eq=False, repr=False)
class Beside(Combination):
    """The columns of each part, side by side."""

    names: tuple[tuple[str, ...], ...] = ()
    """Each part's columns, which are None once it has ended. Without them, the first part sets the length."""

    def _features(self) -> Features:
        return Features(item for part in self.parts for item in part.features.items())
