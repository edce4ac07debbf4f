"""The sizes of splits, as dataset_info.json records them."""

import copy
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from typing import Any

from lazyset.features.named import Disguised
from lazyset.metadata.records import brief_repr, known_fields
from lazyset.metadata.splits.names import ReadInstruction


@dataclass(repr=False)
class SplitInfo(Disguised):
    """The size of one split."""

    name: str = ""
    num_bytes: int = 0
    num_examples: int = 0
    shard_lengths: list[int] | None = None
    original_shard_lengths: list[int] | None = None
    dataset_name: str | None = None

    __repr__ = brief_repr

    def to_dict(self) -> dict[str, Any]:
        """Returns the split's entry in dataset_info.json."""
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
            ranges = ReadInstruction.from_spec(key).to_absolute(
                {name: split.num_examples for name, split in self.items()}
            )
        except ValueError as error:
            raise KeyError(str(error)) from None
        count = sum(each.to - each.from_ for each in ranges)
        return SplitInfo(str(key), num_examples=count, dataset_name=self.dataset_name)

    @property
    def total_num_examples(self) -> int:
        """Returns the number of rows in all the splits together."""
        return sum(split.num_examples for split in self.values())

    def add(self, split_info: SplitInfo) -> None:
        """Adds a split under its name, which must be new."""
        if split_info.name in self:
            raise ValueError(f"There is already a split {split_info.name!r}. To replace it, assign to its name.")
        split_info.dataset_name = self.dataset_name or split_info.dataset_name
        self[split_info.name] = split_info

    @classmethod
    def from_split_dict(
        cls, split_infos: Mapping[str, Any] | Iterable[Any], dataset_name: str | None = None
    ) -> "SplitDict":
        """Builds one from a list of splits, or a dict of them by name. Each is a `SplitInfo` or its fields."""
        named = split_infos.items() if isinstance(split_infos, Mapping) else (("", each) for each in split_infos)
        splits = cls(dataset_name=dataset_name)
        for name, given in named:
            split = SplitInfo(**known_fields(SplitInfo, given if isinstance(given, Mapping) else vars(given)))
            split.name = str(name or split.name)
            splits.dataset_name = splits.dataset_name or split.dataset_name
            splits.add(split)
        return splits

    def to_split_dict(self) -> list[SplitInfo]:
        """Returns a list with a copy of each split's `SplitInfo`."""
        return copy.deepcopy(list(self.values()))

    def copy(self) -> "SplitDict":
        """Returns a deep copy."""
        return self.from_split_dict(self.to_split_dict(), self.dataset_name)
