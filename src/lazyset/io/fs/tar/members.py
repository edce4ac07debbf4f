"""Where files lie in an archive."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any, Self, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from lazyset.features.arrays import Integers

Member: TypeAlias = tuple[str, int, int, int]
"""One of `Members`: its name, offset, start and stop."""


@dataclass(frozen=True)
class Members:
    """Files of an archive, in order. The first header of each is at its offset, and its content from start to stop."""

    names: pa.Array
    offsets: Integers
    starts: Integers
    stops: Integers

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        numbers = zip(*((part.offsets, part.starts, part.stops) for part in parts), strict=True)
        return cls(pa.concat_arrays([part.names for part in parts]), *map(np.concatenate, numbers))

    def __len__(self) -> int:
        return len(self.offsets)

    def __getitem__(self, chosen: slice | NDArray[np.bool_]) -> "Members":
        names = self.names[chosen] if isinstance(chosen, slice) else self.names.filter(chosen)
        return Members(names, self.offsets[chosen], self.starts[chosen], self.stops[chosen])


def joined(parts: list[Member | Members]) -> Members:
    runs: list[Members] = []
    for kind, alike in groupby(parts, type):
        group: list[Any] = list(alike)
        if kind is tuple:
            names, *numbers = zip(*group, strict=True)
            group = [Members(pa.array(names, pa.large_string()), *np.array(numbers, np.int64))]
        runs += group
    return Members.join(runs)
