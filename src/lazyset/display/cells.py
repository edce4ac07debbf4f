"""A value as a short text, for a table in a terminal or in a notebook.

Values stay in Arrow, so that only what is shown of a huge one is converted.
"""

import datetime
import json
import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

import pyarrow as pa

from lazyset.display.text import byte_size, cut, file_name
from lazyset.features import ClassLabel, Feature, Json, List, Map, Value
from lazyset.features.dtypes import is_bytes, is_number, is_text
from lazyset.features.media.base import Media

BARS = " ▁▂▃▄▅▆▇█"
WHOLE = 1 << 40
"""A budget of characters that cuts nothing."""

_LEAST_CHARACTERS = 16
_MOST_BARS = 40
_DIGITS_BY_BIT_WIDTH = {16: 4, 32: 7, 64: 17}


def is_numeric(feature: Feature) -> bool:
    return isinstance(feature, Value) and (is_number(feature.pa_type) or pa.types.is_decimal(feature.pa_type))


def is_histogram(feature: Feature) -> bool:
    return isinstance(feature, List) and feature.id == "histogram"


def is_top(feature: Feature) -> bool:
    """Tells whether this is the feature of the commonest values in a description."""
    pair = {"value": Value("string"), "count": Value("int64")}
    return isinstance(feature, List) and feature.id == "top" and feature.feature == pair


class CellFormatter:
    """Formats values as plain text. For markup, a subclass overrides the `draw_` methods.

    All the members of a nested value share one budget of `characters`. A float gets `digits` significant digits.
    """

    most_items: int | None = None
    label_separator = ", "

    def __init__(self, characters: int, digits: int, bars: str = BARS) -> None:
        self._characters, self._digits, self._bars = characters, digits, bars
        self.spent = 0
        """How much of the budget the latest value took."""
        self.was_cut = False
        """Whether some of the latest value was left out."""

    def format(self, value: pa.Scalar, feature: Feature) -> str:
        self.spent, self.was_cut = 0, False
        if value.is_valid and is_top(feature):
            pairs = (self._counted(pair) for pair in value.values)
            return self._listed(("", ""), pairs, len(value.values))
        if value.is_valid and is_histogram(feature):
            counts = value.values[: _MOST_BARS + 1].to_pylist()
            if 0 < len(counts) <= _MOST_BARS and all(isinstance(count, int) and count >= 0 for count in counts):
                return self.draw_histogram(counts)
        return self._value(value, feature, nested=False)

    def shortened(self, text: str) -> str:
        """Returns as much of a text as the budget has room for, and spends that."""
        room = max(self._characters - self.spent, _LEAST_CHARACTERS)
        self.was_cut |= len(text) > room
        self.spent += len(text := cut(text, room))
        return text

    def draw_text(self, text: str) -> str:
        return self.shortened(text)

    def draw_punctuation(self, text: str) -> str:
        return text

    def draw_null(self) -> str:
        return self.draw_text("null")

    def draw_string(self, text: str, *, quoted: bool) -> str:
        return json.dumps(self.shortened(text), ensure_ascii=False) if quoted else self.shortened(text)

    def draw_field_name(self, name: str) -> str:
        return self.draw_text(name)

    def draw_label(self, number: int, name: str | None) -> str:
        return self.draw_text(str(number) if name is None else name)

    def draw_bytes(self, content: pa.Buffer) -> str:
        return self.draw_text(f"<{byte_size(content.size)}>")

    def draw_media(self, feature: Media, content: pa.Buffer | None, path: str | None) -> str:
        """Returns the kind, name and size of a file, without opening it."""
        facts = type(feature).__name__, path and file_name(path), content is not None and byte_size(content.size)
        return self.draw_text(f"<{' '.join(fact for fact in facts if fact)}>")

    def draw_histogram(self, counts: list[int]) -> str:
        # Rounded up, so that only an empty bar is blank.
        return "".join(self._bars[math.ceil(count * (len(self._bars) - 1) / (max(counts) or 1))] for count in counts)

    def _value(self, value: Any, feature: Feature, *, nested: bool = True) -> str:
        self.spent += 2 * nested  # For the separator.
        if not value.is_valid:
            return self.draw_null()
        match feature:
            case Media():
                content, path = value["bytes"].as_buffer(), value["path"].as_buffer()
                return self.draw_media(feature, content, None if path is None else decoded(path))
            case ClassLabel():
                number = value.as_py()
                return self.draw_label(number, feature.names[number] if 0 <= number < feature.num_classes else None)
            case List():
                items = (self._value(item, feature.feature) for item in value.values)
                separator = self.label_separator if isinstance(feature.feature, ClassLabel) else ", "
                return self._listed("[]", items, len(value.values), separator)
            case Map():
                entries = (
                    self._entry(self._value(pair[0], feature.key), pair[1], feature.value) for pair in value.values
                )
                return self._listed("{}", entries, len(value.values))
            case dict():
                fields = (self._entry(self.draw_field_name(name), value[name], feature[name]) for name in feature)
                return self._listed("{}", fields, len(feature))
            case Json():
                return self.draw_text(self._start_of(getattr(value, "value", value)))
        if is_text(value.type):
            text = self._start_of(value)
            return self.draw_string(text, quoted=nested or not text.strip())
        if is_bytes(value.type) or pa.types.is_fixed_size_binary(value.type):
            return self.draw_bytes(value.as_buffer())
        return self.draw_text(_scalar(value, self._digits))

    def _counted(self, pair: Any) -> str:
        if not pair.is_valid:
            return self.draw_null()
        value = self._value(pair["value"], Value("string"), nested=False)
        return value + self.draw_punctuation(f" ({pair['count'].as_py() or 0:,})")

    def _entry(self, key: str, value: pa.Scalar, feature: Feature) -> str:
        return key + self.draw_punctuation(": ") + self._value(value, feature)

    def _listed(self, brackets: Sequence[str], members: Iterator[str], count: int, separator: str = ", ") -> str:
        shown: list[str] = []
        members = islice(members, self.most_items)
        while self.spent < self._characters and (member := next(members, None)) is not None:
            shown.append(member)
        if len(shown) < count:
            self.was_cut = True
            self.spent += len(rest := f"… {count - len(shown):,} more")
            shown.append(self.draw_punctuation(rest))
        return self.draw_punctuation(brackets[0]) + separator.join(shown) + self.draw_punctuation(brackets[1])

    def _start_of(self, text: pa.Scalar) -> str:
        """Returns more characters than a cell shows, if the text has that many."""
        return decoded(text.as_buffer()[: 4 * self._characters + 4])


def decoded(text: pa.Buffer) -> str:
    return text.to_pybytes().decode(errors="backslashreplace")  # A damaged file's strings may not be UTF-8.


def _scalar(value: pa.Scalar, digits: int) -> str:
    if pa.types.is_floating(value.type):
        return _float(float(value.as_py()), min(digits, _DIGITS_BY_BIT_WIDTH[value.type.bit_width]))
    if pa.types.is_duration(value.type):
        with suppress(pa.ArrowInvalid, OverflowError):  # Python holds neither nanoseconds nor every length.
            microseconds = value.cast(pa.duration("us")).value
            return "-" * (microseconds < 0) + str(datetime.timedelta(microseconds=abs(microseconds)))
        return f"{value.value} {value.type.unit}"
    if pa.types.is_interval(value.type):
        months, days, nanoseconds = value.as_py()
        whole = [f"{count} {unit}" for count, unit in ((months, "months"), (days, "days")) if count]
        return " ".join([*whole, f"{nanoseconds / 1e9:.12g} s"])
    if value.type == pa.uuid():
        return str(value.as_py())
    try:
        return value.cast(pa.string()).as_py()  # Python's own types hold neither nanoseconds nor far years.
    except pa.ArrowException:
        return str(value)


def _float(number: float, digits: int) -> str:
    """Returns the number with this many digits, except that a large one keeps all of its whole part."""
    if digits >= _DIGITS_BY_BIT_WIDTH[64]:
        return repr(number)  # The fewest digits that tell it from its neighbours.
    text = f"{number:.1f}" if 10 ** (digits - 1) <= abs(number) < 1e15 else f"{number:.{digits}g}"
    return f"{text}.0" if text.lstrip("-").isdigit() else text
