"""The names of splits, and their slices. `str()` of either is a split expression."""

from collections.abc import Mapping, Sequence
from itertools import accumulate, pairwise
from numbers import Integral
from typing import Any, NamedTuple, SupportsIndex

from lazyset.io.discovery.splits import SplitPart, parse_parts, parse_split


class NamedSplit(str):
    """A split's name. Two add up to the rows of both; with any other text, `+` joins as it does for a `str`.

    >>> Split.TRAIN + Split.TEST
    NamedSplit('train+test')
    """

    __slots__ = ()

    def __new__(cls, name: object) -> "NamedSplit":
        return super().__new__(cls, name)

    def __repr__(self) -> str:
        return "NamedSplitAll()" if self == "all" else f"NamedSplit({str(self)!r})"

    def __add__(self, other: object) -> str:
        if isinstance(other, NamedSplit | ReadInstruction):
            return NamedSplit(f"{self}+{other}")
        return str(self) + other if isinstance(other, str) else NotImplemented

    def __getitem__(self, key: SupportsIndex | slice) -> str:
        if isinstance(key, slice):  # As text, `Split.TRAIN[:100]` would be "train", and load every row.
            raise TypeError(f"{self!r} cannot be sliced. For rows write '{self}[:100]'; for letters use str() first.")
        return super().__getitem__(key)

    def subsplit(
        self,
        arg: int | slice | Sequence[float] | None = None,
        k: int | None = None,
        percent: slice | None = None,
        weighted: Sequence[float] | None = None,
    ) -> Any:
        """Returns a slice in `percent`, or a tuple of `k` equal or of `weighted` slices. `arg` is any of the three."""
        given = [each for each in (arg, k, percent, weighted) if each is not None]
        if len(given) != 1:
            raise ValueError("Give subsplit one of k, percent and weighted.")
        if isinstance(how := given[0], slice):
            if how.step is not None:
                raise ValueError("A slice of a split takes no step. For every nth row, use shard(contiguous=False).")
            return NamedSplit(ReadInstruction(self, from_=how.start, to=how.stop, unit="%"))
        weights = [1] * how if isinstance(how, int) else list(how)
        shares = [int(100 * weight / sum(weights)) if weight > 0 else 0 for weight in weights]
        if not shares or min(shares) < 1:
            raise ValueError(f"Each part must be at least 1% of the split, which {how!r} does not allow.")
        return tuple(self.subsplit(slice(*span)) for span in pairwise([0, *accumulate(shares[:-1]), 100]))


class Split:
    """The usual names. `Split("dev")` makes any other."""

    TRAIN = NamedSplit("train")
    TEST = NamedSplit("test")
    VALIDATION = NamedSplit("validation")
    ALL = NamedSplit("all")

    def __new__(cls, name: str) -> NamedSplit:  # type: ignore[misc]
        return NamedSplit(name)


class RowRange(NamedTuple):
    """The rows of a split from `from_` up to, but not including, `to`."""

    splitname: str
    from_: int
    to: int


class ReadInstruction:
    """Part of a split, in rows or with `unit="%"` in percent. Instructions add up.

    >>> str(ReadInstruction("train", to=10, unit="%") + ReadInstruction("test"))
    'train[:10%]+test'
    """

    def __init__(
        self,
        split_name: str,
        rounding: str | None = None,
        from_: int | None = None,
        to: int | None = None,
        unit: str | None = None,
    ) -> None:
        if unit not in (None, "abs", "%"):
            raise ValueError(f"unit must be 'abs' or '%', not {unit!r}.")
        if rounding not in (None, "closest", "pct1_dropremainder"):
            raise ValueError(f"rounding must be 'closest' or 'pct1_dropremainder', not {rounding!r}.")
        if rounding and unit != "%":
            raise ValueError("rounding applies to percentages. Pass unit='%', or leave it out.")
        if odd := [bound for bound in (from_, to) if bound is not None and not isinstance(bound, Integral)]:
            raise TypeError(f"from_ and to must be whole numbers, not {odd[0]!r}.")
        suffix = "%" if unit == "%" else ""
        start, stop = ("" if bound is None else f"{bound}{suffix}" for bound in (from_, to))
        self._parts = parse_parts(str(SplitPart(str(split_name), start, stop, rounding == "pct1_dropremainder")))

    @classmethod
    def from_spec(cls, spec: object) -> "ReadInstruction":
        """Returns the instruction for a split expression, such as `train[:10%]+test`."""
        instruction = cls.__new__(cls)
        instruction._parts = parse_parts(str(spec))
        return instruction

    def to_spec(self) -> str:
        """Returns the instruction as a split expression, such as `train[:10%]+test`."""
        return "+".join(map(str, self._parts))

    def to_absolute(self, name2len: Mapping[str, int]) -> list[RowRange]:
        """Returns the rows that each part stands for, given the length of each split."""
        ranges = []
        for part in parse_split(self.to_spec(), name2len):
            start, stop, _ = slice(*part.bounds(name2len[part.name])).indices(name2len[part.name])
            ranges.append(RowRange(part.name, start, max(start, stop)))
        return ranges

    def __add__(self, other: object) -> "ReadInstruction":
        return self.from_spec(f"{self}+{other}") if isinstance(other, ReadInstruction | NamedSplit) else NotImplemented

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ReadInstruction) and self._parts == other._parts

    def __hash__(self) -> int:
        return hash(self.to_spec())

    def __str__(self) -> str:
        return self.to_spec()

    def __repr__(self) -> str:
        return f"ReadInstruction.from_spec({self.to_spec()!r})"
