"""The markup of a notebook's cells."""

import pyarrow as pa

from lazyset.display.cells import WHOLE, CellFormatter, is_numeric, is_top
from lazyset.display.media import Drawing, Embedder
from lazyset.display.text import MOST_OF_A_NAME, byte_size, cut, escaped, muted
from lazyset.features import Feature
from lazyset.features.class_label import UNLABELLED
from lazyset.features.media.base import Media

_CHARACTERS = 160
_OPENED_CHARACTERS, _OPENED_ITEMS = 10_000, 500
_OPENED_BYTES = 200_000
_MEDIA_COST = 50
_BYTES_SHOWN = 8
_CHART = 96, 22


def alignment(feature: Feature) -> str:
    return "lz-number" if is_numeric(feature) else "lz-short"


class HtmlCells(CellFormatter):
    """Formats the cells of one page, whose media share a budget."""

    most_items: int | None = 8
    label_separator = " "

    def __init__(self) -> None:
        super().__init__(_CHARACTERS, digits=6)
        self._embedder = Embedder()
        self._bytes_to_open = _OPENED_BYTES

    def cell(self, value: pa.Scalar, feature: Feature) -> str:
        markup = self.format(value, feature)
        # A table squeezes text that may wrap, so only long values may.
        wraps = self.spent > MOST_OF_A_NAME and not isinstance(feature, Media)
        if self.was_cut and self._bytes_to_open > 0:
            opened = WholeCells(_OPENED_CHARACTERS, _OPENED_ITEMS, self._embedder).format(value, feature)
            self._bytes_to_open -= len(opened)
            markup = f'<details><summary><span>{markup}</span></summary><div class="lz-whole">{opened}</div></details>'
        style = "lz-top" if is_top(feature) else "lz-long" if wraps else alignment(feature)
        return f'<td class="{style}">{markup}</td>'

    def draw_text(self, text: str) -> str:
        return escaped(self.shortened(text), _CHARACTERS)

    def draw_punctuation(self, text: str) -> str:
        return muted(text.replace(" ", "&nbsp;"))

    def draw_null(self) -> str:
        return f'<span class="lz-muted lz-null">{super().draw_null()}</span>'

    def draw_string(self, text: str, *, quoted: bool) -> str:
        quote = muted("&quot;") * quoted
        return f"{quote}<bdi>{self.draw_text(text)}</bdi>{quote}"

    def draw_field_name(self, name: str) -> str:
        return muted(self.draw_text(cut(name, MOST_OF_A_NAME)))

    def draw_label(self, number: int, name: str | None) -> str:
        if name is None:
            return muted(self.draw_text("unlabelled" if number == UNLABELLED else str(number)))
        return f'<span class="lz-label" title="{number}">{self.draw_text(cut(name, MOST_OF_A_NAME))}</span>'

    def draw_bytes(self, content: pa.Buffer) -> str:
        start = content[:_BYTES_SHOWN].to_pybytes().hex(" ") + " …" * (content.size > _BYTES_SHOWN)
        return f"<code>{self.draw_text(start)}</code> {muted(byte_size(content.size))}"

    def draw_media(self, feature: Media, content: pa.Buffer | None, path: str | None) -> str:
        self.spent += _MEDIA_COST
        return _media_markup(self._embedder.draw(feature, content, path))

    def draw_histogram(self, counts: list[int]) -> str:
        (width, height), tallest = _CHART, max(counts) or 1
        step, bars = width / len(counts), []
        for index, count in enumerate(counts):
            # An empty bucket is a faint line, and one with any rows stands above it.
            tall = max(2, height * count / tallest) if count else 1
            box = f'x="{index * step:.1f}" y="{height - tall:.1f}" width="{step - 1:.1f}" height="{tall:.1f}"'
            faint = "" if count else ' opacity="0.3"'
            bars.append(f"<rect {box}{faint}><title>{count:,}</title></rect>")
        return f'<svg width="{width}" height="{height}" role="img" aria-label="histogram">{"".join(bars)}</svg>'


class WholeCells(HtmlCells):
    """Formats cells with their line breaks, and by default without cutting them."""

    def __init__(self, characters: int = WHOLE, items: int | None = None, embedder: Embedder | None = None) -> None:
        super().__init__()
        self._characters, self._digits, self.most_items = characters, 17, items
        self._embedder = embedder or self._embedder

    def cell(self, value: pa.Scalar, feature: Feature) -> str:
        markup = self.format(value, feature)
        is_long = self.spent > MOST_OF_A_NAME and not isinstance(feature, Media)
        return f'<td class="{"lz-long lz-whole" if is_long else alignment(feature)}">{markup}</td>'

    def draw_text(self, text: str) -> str:
        return escaped(self.shortened(text), WHOLE, lines=True)


def _media_markup(drawing: Drawing) -> str:
    caption = escaped(drawing.caption, _CHARACTERS)
    if drawing.kind == "placeholder":
        return f'<span class="lz-box">{caption}</span>'
    if drawing.kind == "audio":
        element = f'<audio controls preload="metadata" src="{drawing.source}"></audio>'
    else:
        style = ' class="lz-pixels"' * drawing.enlarged
        element = f'<img{style} width="{drawing.width}" height="{drawing.height}" alt="image" src="{drawing.source}">'
    return f'<span class="lz-media">{element}{muted(caption)}</span>'
