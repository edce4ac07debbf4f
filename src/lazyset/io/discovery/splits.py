"""The names of splits: in paths, and in expressions such as `train[:10%]+test`."""

import re
from collections.abc import Collection
from typing import NamedTuple

SPLIT_WORDS = {
    "train": ("train", "training"),
    "validation": ("validation", "valid", "dev", "val"),
    "test": ("test", "testing", "eval", "evaluation"),
}
SHARD_NAME = re.compile(r"(\w+(?:\.\w+)*)-\d{5,}-of-\d{5,}\b[^/]*")
"""Matches a name such as `train-00000-of-00002.parquet`, and captures the split."""

_PART = re.compile(r"(?P<name>\w+(?:[.-]\w+)*)(?:\[(?P<start>[^:]*):(?P<stop>[^:]*)\])?(?:\((?P<rounding>\w+)\))?")
_BOUND = re.compile(r"(-?\d[\d_]*%?)?")


class SplitPart(NamedTuple):
    name: str
    start: str = ""
    stop: str = ""
    whole_percents: bool = False
    """Whether every percent has the same number of rows, and the remainder is dropped."""

    def __str__(self) -> str:
        if not self.start and not self.stop:
            return self.name
        return f"{self.name}[{self.start}:{self.stop}]" + "(pct1_dropremainder)" * self.whole_percents

    @property
    def needs_length(self) -> bool:
        return any(bound.startswith("-") or bound.endswith("%") for bound in (self.start, self.stop))

    def bounds(self, length: int | None) -> tuple[int, int | None]:
        """Returns the start and stop as rows from the top. `length` may be None unless `needs_length`."""
        start, stop = (self._row(bound, length or 0) if bound else None for bound in (self.start, self.stop))
        return start or 0, stop

    def _row(self, bound: str, length: int) -> int:
        row = int(bound.removesuffix("%"))
        if bound.endswith("%"):
            if self.whole_percents and length < 100:
                raise ValueError(f"pct1_dropremainder needs 100 rows, and the split {self.name!r} has {length}.")
            row = row * (length // 100) if self.whole_percents else round(row * length / 100)
        return max(0, length + row) if row < 0 else row


def parse_split(expression: str, available: Collection[str]) -> list[SplitPart]:
    """Returns the parts of the expression, each of an available split. `all` stands for every split."""
    parts: list[SplitPart] = []
    for part in parse_parts(expression):
        if part.name in available:
            parts.append(part)
        elif part == SplitPart("all"):
            parts += map(SplitPart, available)
        else:
            raise ValueError(f"There is no split {part.name!r}. The splits are {list(available)}.")
    return parts


def parse_parts(expression: str) -> list[SplitPart]:
    parts: list[SplitPart] = []
    for text in re.sub(r"\s", "", expression).split("+"):
        match = _PART.fullmatch(text)
        bounds = [match[side] or "" for side in ("start", "stop")] if match else []
        if (
            not match
            or not all(map(_BOUND.fullmatch, bounds))
            or match["rounding"] not in (None, "closest", "pct1_dropremainder")
        ):
            raise ValueError(
                f"{expression!r} is not a split. Write it like 'train', 'train[:100]' or 'train[-10%:]+test'."
            )
        if any(bound.endswith("%") and abs(int(bound[:-1])) > 100 for bound in bounds):
            raise ValueError(f"In {expression!r}, a percentage must be from -100 to 100.")
        parts.append(SplitPart(match["name"], bounds[0], bounds[1], match["rounding"] == "pct1_dropremainder"))
    return parts
