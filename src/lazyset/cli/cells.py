"""A value as short text for a table. No media file is opened, and only the start of a long value is read."""

import json
import math
import posixpath
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa

from lazyset.api.recipes import HISTOGRAM
from lazyset.cli.terminal import can_encode, printable
from lazyset.features import ClassLabel, Feature, Json, List, Map
from lazyset.features.dtypes import is_bytes, is_text
from lazyset.features.media.base import Media

_BLOCKS, _ASCII_BLOCKS = " ▁▂▃▄▅▆▇█", " .:-=+*%#"


def is_histogram(feature: Feature) -> bool:
    return isinstance(feature, List) and feature.id == "histogram" and feature == HISTOGRAM


@dataclass(frozen=True)
class Cells:
    encoding: str
    most_characters: int
    digits: int
    """The significant ones of a float."""

    def text(self, value: pa.Scalar, feature: Feature) -> str:
        if value.is_valid and is_histogram(feature):
            return self._bars([height or 0 for height in value.as_py()])
        text = ""
        for part in self._parts(value, feature, nested=False):
            if len(text := text + part) > self.most_characters:
                return printable(text[: self.most_characters] + "...", self.encoding)
        return printable(text, self.encoding)

    def _bars(self, heights: Sequence[int]) -> str:
        blocks = _BLOCKS if can_encode(_BLOCKS, self.encoding) else _ASCII_BLOCKS
        tallest = max([1, *heights])
        # Rounded up, so that only an empty bar is blank.
        return "".join(blocks[math.ceil(max(0, height) * (len(blocks) - 1) / tallest)] for height in heights)

    def _parts(self, value: pa.Scalar, feature: Feature, *, nested: bool = True) -> Iterator[str]:
        if not value.is_valid:
            yield "null"
        elif isinstance(feature, Media):
            content, path = value["bytes"], value["path"]
            name = [posixpath.basename(self._start_of(path).partition("::")[0])] if path.is_valid else []
            size = [_size(content)] if content.is_valid else []
            yield f"<{' '.join([type(feature).__name__, *name, *size])}>"
        elif isinstance(feature, ClassLabel):
            number = value.as_py()
            yield feature.names[number] if 0 <= number < feature.num_classes else str(number)
        elif isinstance(feature, Json):
            yield self._start_of(value.value)
        elif isinstance(feature, dict):
            yield from _listed("{}", (self._member(name, value[name], own) for name, own in feature.items()))
        elif isinstance(feature, List | Map):
            item = (feature.entries if isinstance(feature, Map) else feature).feature
            yield from _listed("[]", (self._parts(each, item) for each in value.values))
        elif is_text(value.type):
            yield json.dumps(self._start_of(value), ensure_ascii=False) if nested else self._start_of(value)
        else:
            yield self._scalar(value)

    def _member(self, name: str, value: pa.Scalar, feature: Feature) -> Iterator[str]:
        yield f"{name}: "
        yield from self._parts(value, feature)

    def _start_of(self, value: pa.Scalar) -> str:
        """Enough bytes to overflow a cell. A damaged file's strings may not be UTF-8."""
        return bytes(value.as_buffer()[: 4 * (self.most_characters + 2)]).decode(errors="backslashreplace")

    def _scalar(self, value: pa.Scalar) -> str:
        own = value.type
        if is_bytes(own) or pa.types.is_fixed_size_binary(own):
            return f"<{_size(value)}>"
        if pa.types.is_floating(own):
            digits = min(self.digits, {16: 4, 32: 7, 64: 17}[own.bit_width])
            return repr(float(f"{value.as_py():.{digits}g}"))
        if pa.types.is_duration(own):
            return f"{value.value} {own.unit}"
        if pa.types.is_interval(own):
            months, days, nanoseconds = value.as_py()
            whole = [f"{count} {unit}" for count, unit in ((months, "months"), (days, "days")) if count]
            return " ".join([*whole, f"{nanoseconds / 1e9:.12g} s"])
        if own == pa.uuid():
            return str(value.as_py())
        try:
            return value.cast(pa.string()).as_py()  # Python's own types hold neither nanoseconds nor far years.
        except pa.ArrowException:
            return str(value)


def _listed(brackets: str, members: Iterable[Iterator[str]]) -> Iterator[str]:
    yield brackets[0]
    for place, parts in enumerate(members):
        yield ", " if place else ""
        yield from parts
    yield brackets[1]


def _size(content: pa.Scalar) -> str:
    size = content.as_buffer().size
    for unit, scale in (("GB", 10**9), ("MB", 10**6), ("kB", 10**3)):
        if size >= scale:
            return f"{size / scale:.1f} {unit}"
    return f"{size} B"
