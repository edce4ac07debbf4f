"""Splits as objects: their names, their slices and their sizes. `str()` of a name or a slice is a split expression."""

import copy
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, fields
from itertools import accumulate, pairwise
from numbers import Integral
from typing import Any, NamedTuple, SupportsIndex

from lazyset.io.splits import SplitPart, parse_parts, parse_split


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
        """One slice in `percent`, or a tuple of `k` equal or of `weighted` ones. `arg` is any of the three."""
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
        start, stop = ("" if bound is None else f"{bound}{'%' * (unit == '%')}" for bound in (from_, to))
        self._parts = parse_parts(str(SplitPart(str(split_name), start, stop, rounding == "pct1_dropremainder")))

    @classmethod
    def from_spec(cls, spec: object) -> "ReadInstruction":
        """From a split expression, such as `train[:10%]+test`."""
        instruction = cls.__new__(cls)
        instruction._parts = parse_parts(str(spec))
        return instruction

    def to_spec(self) -> str:
        return "+".join(map(str, self._parts))

    def to_absolute(self, name2len: Mapping[str, int]) -> list[RowRange]:
        """The rows that each part stands for, given the length of each split."""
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


def brief_repr(record: Any) -> str:
    """A dataclass without the fields that have their default."""
    shown = (each.name for each in fields(record) if getattr(record, each.name) != each.default)
    return f"{type(record).__name__}({', '.join(f'{name}={getattr(record, name)!r}' for name in shown)})"


def known_fields(kind: Any, described: Mapping[str, Any]) -> dict[str, Any]:
    """The entries that a dataclass takes. Files from other versions of `datasets` have more."""
    return {each.name: described[each.name] for each in fields(kind) if each.name in described}


@dataclass(repr=False)
class SplitInfo:
    """The size of one split."""

    name: str = ""
    num_bytes: int = 0
    num_examples: int = 0
    shard_lengths: list[int] | None = None
    original_shard_lengths: list[int] | None = None
    dataset_name: str | None = None

    __repr__ = brief_repr

    def to_dict(self) -> dict[str, Any]:
        """As in dataset_info.json."""
        return {key: value for key, value in asdict(self).items() if value is not None or key == "dataset_name"}


class SplitDict(dict[str, SplitInfo]):
    """Each split's `SplitInfo` by name. An expression such as `train[:10%]` gives one that counts its rows."""

    def __init__(self, *args: Any, dataset_name: str | None = None, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.dataset_name = dataset_name

    def __setitem__(self, key: str, value: SplitInfo) -> None:
        if key != value.name:
            raise ValueError(f"The split {value.name!r} cannot go under the key {key!r}. Give both one name.")
        super().__setitem__(str(key), value)

    def __missing__(self, key: object) -> SplitInfo:
        try:
            ranges = ReadInstruction.from_spec(key).to_absolute({name: own.num_examples for name, own in self.items()})
        except ValueError as error:
            raise KeyError(str(error)) from None
        count = sum(each.to - each.from_ for each in ranges)
        return SplitInfo(str(key), num_examples=count, dataset_name=self.dataset_name)

    @property
    def total_num_examples(self) -> int:
        return sum(split.num_examples for split in self.values())

    def add(self, split_info: SplitInfo) -> None:
        if split_info.name in self:
            raise ValueError(f"There is already a split {split_info.name!r}. To replace it, assign to its name.")
        split_info.dataset_name = self.dataset_name or split_info.dataset_name
        self[split_info.name] = split_info

    @classmethod
    def from_split_dict(
        cls, split_infos: Mapping[str, Any] | Iterable[Any], dataset_name: str | None = None
    ) -> "SplitDict":
        """From a list of splits, or a dict of them by name. Each is a `SplitInfo` or a dict of its fields."""
        named = split_infos.items() if isinstance(split_infos, Mapping) else (("", each) for each in split_infos)
        splits = cls(dataset_name=dataset_name)
        for name, given in named:
            split = SplitInfo(**known_fields(SplitInfo, given if isinstance(given, Mapping) else vars(given)))
            split.name = str(name or split.name)
            splits.dataset_name = splits.dataset_name or split.dataset_name
            splits.add(split)
        return splits

    def to_split_dict(self) -> list[SplitInfo]:
        return copy.deepcopy(list(self.values()))

    def copy(self) -> "SplitDict":
        return self.from_split_dict(self.to_split_dict(), self.dataset_name)
