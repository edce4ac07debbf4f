"""The verbs that look at all rows before they give any. Each comes down to row numbers, and a few new columns."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

from lazyset.features import Features, List
from lazyset.features.schema import pick
from lazyset.plan.nodes import Combination, Worked, require_distinct
from lazyset.plan.steps import Expression

Keep: TypeAlias = Literal["first", "last", "none"]
How: TypeAlias = Literal["inner", "left", "right", "full", "semi", "anti"]


@dataclass(frozen=True, eq=False, repr=False)
class Relational(Combination, Worked):
    """Its inputs' types are final."""

    @property
    def num_rows(self) -> int | None:
        return self.memo.work.num_rows if self.memo.work else None

    def _features(self) -> Features:
        return self.parts[0].features


@dataclass(frozen=True, eq=False, repr=False)
class Distinct(Relational):
    keys: tuple[str, ...]
    keep: Keep


@dataclass(frozen=True, eq=False, repr=False)
class NearDistinct(Relational):
    column: str
    threshold: float
    ngram: int
    num_perm: int
    seed: int


@dataclass(frozen=True, eq=False, repr=False)
class Aggregate(Relational):
    keys: tuple[str, ...]
    expressions: tuple[Expression, ...]

    def __post_init__(self) -> None:
        require_distinct([*self.keys, *(name for expression in self.expressions for name in expression.outputs)])

    def _features(self) -> Features:
        computed = (item for expression in self.expressions for item in expression.outputs.items())
        return Features([*pick(self.parts[0].features, self.keys).items(), *computed])


@dataclass(frozen=True, eq=False, repr=False)
class Explode(Relational):
    names: tuple[str, ...]

    def _features(self) -> Features:
        return Features(
            {
                name: own.feature if name in self.names and isinstance(own, List) else own
                for name, own in self.parts[0].features.items()
            }
        )


@dataclass(frozen=True, eq=False, repr=False)
class Join(Relational):
    """Each key has one type on both sides, and the sides share no name but that of a key."""

    left_keys: tuple[str, ...]
    right_keys: tuple[str, ...]
    how: How

    @property
    def shared(self) -> list[str]:
        """The keys that both sides give as one column."""
        return [left for left, right in zip(self.left_keys, self.right_keys, strict=True) if left == right]

    def _features(self) -> Features:
        left, right = (part.features for part in self.parts)
        return (
            left if self.how in ("semi", "anti") else Features(left | pick(right, [n for n in right if n not in left]))
        )
