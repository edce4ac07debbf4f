"""One value as HTML. Values stay in Arrow, so that only what is shown of a huge one is converted."""

from collections.abc import Callable
from itertools import islice
from typing import Any

import pyarrow as pa

from lazyset.display.media import Embedder
from lazyset.display.preview import is_histogram
from lazyset.display.text import byte_size, escaped, muted
from lazyset.features import ClassLabel, Feature, Json, List, Map, Value
from lazyset.features.dtypes import is_bytes, is_number, is_text
from lazyset.features.media.base import Media

_CHARACTERS = 160
_LEAST_CHARACTERS = 16
_ITEMS = 8
_MEDIA_COST = 50
_MOST_OF_A_NAME = 40
_BYTES_SHOWN = 8
_MOST_BARS = 40
_CHART = 96, 22
_NULL = '<span class="lz-muted lz-null">null</span>'


def cell(value: pa.Scalar, feature: Feature, embedder: Embedder) -> str:
    if not value.is_valid:
        return f'<td class="{alignment(feature)}">{_NULL}</td>'
    if is_histogram(feature) and (chart := _bars(value.values[: _MOST_BARS + 1].to_pylist())):
        return f"<td>{chart}</td>"
    writer = _Writer(embedder)
    markup = writer.write(value, feature, nested=False)
    # A table squeezes text that may wrap, so only long values may.
    wraps = _CHARACTERS - writer.left > _MOST_OF_A_NAME and not isinstance(feature, Media)
    return f'<td class="{"lz-long" if wraps else alignment(feature)}">{markup}</td>'


def is_numeric(feature: Feature) -> bool:
    return isinstance(feature, Value) and (is_number(feature.pa_type) or pa.types.is_decimal(feature.pa_type))


def alignment(feature: Feature) -> str:
    return "lz-number" if is_numeric(feature) else "lz-short"


class _Writer:
    """All the parts of a nested value share one allowance of characters."""

    def __init__(self, embedder: Embedder) -> None:
        self._embedder, self.left = embedder, _CHARACTERS

    def write(self, value: Any, feature: Feature, *, nested: bool = True) -> str:
        self.left -= 2 * nested
        if not value.is_valid:
            self.left -= 4
            return _NULL
        match feature:
            case Media():
                self.left -= _MEDIA_COST
                content = value["bytes"].as_buffer() if value["bytes"].is_valid else None
                return self._embedder.draw(feature, content, value["path"].as_py())
            case ClassLabel():
                return self._label(value.as_py(), feature)
            case List():
                items = value.values
                gap = " " if isinstance(feature.feature, ClassLabel) else ", "
                return self._several("[]", len(items), lambda at: self.write(items[at], feature.feature), gap)
            case Map():
                return self._several("{}", len(value.values), lambda at: self._entry(value.values[at], feature))
            case dict():
                names = list(islice(feature, _ITEMS))
                return self._several("{}", len(feature), lambda at: self._field(names[at], value, feature))
            case Json():
                return self._text(_start_of(getattr(value, "value", value)))
        return self._scalar(value, nested)

    def _several(self, brackets: str, count: int, item: Callable[[int], str], gap: str = ", ") -> str:
        parts: list[str] = []
        while len(parts) < min(count, _ITEMS) and self.left > 0:
            parts.append(item(len(parts)))
        if len(parts) < count:
            self.left -= 12
            parts.append(muted(f"…&nbsp;{count - len(parts):,}&nbsp;more"))
        return muted(brackets[0]) + gap.join(parts) + muted(brackets[1])

    def _field(self, name: str, struct: Any, features: dict[str, Feature]) -> str:
        return f"{muted(self._text(name, _MOST_OF_A_NAME) + ':')}&nbsp;{self.write(struct[name], features[name])}"

    def _entry(self, pair: Any, feature: Map) -> str:
        return f"{self.write(pair[0], feature.key)}:&nbsp;{self.write(pair[1], feature.value)}"

    def _label(self, number: int, feature: ClassLabel) -> str:
        if not 0 <= number < feature.num_classes:
            return muted(self._text("unlabelled" if number == -1 else str(number)))
        return f'<span class="lz-label" title="{number}">{self._text(feature.names[number], _MOST_OF_A_NAME)}</span>'

    def _scalar(self, value: Any, nested: bool) -> str:
        if is_text(value.type):
            text = _start_of(value)
            quote = muted("&quot;") if nested or not text.strip() else ""
            return f"{quote}<bdi>{self._text(text)}</bdi>{quote}"
        if is_bytes(value.type) or pa.types.is_fixed_size_binary(value.type):
            content = value.as_buffer()
            start = content[:_BYTES_SHOWN].to_pybytes().hex(" ") + " …" * (content.size > _BYTES_SHOWN)
            return f"<code>{self._text(start, 4 * _BYTES_SHOWN)}</code> {muted(byte_size(content.size))}"
        if pa.types.is_floating(value.type):
            return self._text(_float(float(value.as_py())))
        try:
            return self._text(str(value.as_py()))
        except (ValueError, OverflowError):  # Python has no such date, or no nanoseconds.
            return self._text(value.cast(pa.string()).as_py())

    def _text(self, text: str, most: int = _CHARACTERS) -> str:
        most = min(most, max(self.left, _LEAST_CHARACTERS))
        self.left -= min(len(text), most)
        return escaped(text, most)


def _start_of(text: Any) -> str:
    """More characters than a cell shows, if there are that many."""
    return text.as_buffer()[: 4 * _CHARACTERS + 4].to_pybytes().decode(errors="replace")


def _float(number: float) -> str:
    """Six digits, but a large number keeps all of its whole part."""
    text = f"{number:.1f}" if 1e5 <= abs(number) < 1e15 else f"{number:.6g}"
    return f"{text}.0" if text.lstrip("-").isdigit() else text


def _bars(counts: list[Any]) -> str | None:
    if not 0 < len(counts) <= _MOST_BARS or not all(isinstance(count, int) and count >= 0 for count in counts):
        return None
    (width, height), tallest = _CHART, max(counts) or 1
    step, bars = width / len(counts), []
    for place, count in enumerate(counts):
        # An empty bucket is a faint line, and one with any rows stands above it.
        tall = max(2, height * count / tallest) if count else 1
        faint = "" if count else ' opacity="0.3"'
        bars.append(
            f'<rect x="{place * step:.1f}" y="{height - tall:.1f}" width="{step - 1:.1f}" height="{tall:.1f}"{faint}>'
            f"<title>{count:,}</title></rect>"
        )
    return f'<svg width="{width}" height="{height}" role="img" aria-label="histogram">{"".join(bars)}</svg>'
