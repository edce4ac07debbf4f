"""Rows as an aligned table of a given width. Columns that do not fit go on beneath, in another band."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import pyarrow as pa

from lazyset.cli.cells import Cells, is_histogram
from lazyset.cli.terminal import can_encode, cut, printable, width_of
from lazyset.display.cells import is_numeric
from lazyset.display.text import counted
from lazyset.features import Features

_GAP = 2
_LEAST_WIDTH = 20
"""What a column of long values is cut to before another band begins."""
_MOST_BANDS = 6
_MOST_UNCUT = 10_000


@dataclass(frozen=True)
class Style:
    keyed: bool = False
    """Whether the first column names the rows, so that every band repeats it."""
    uncut: bool = False
    """Whether the last column may run past the width."""
    digits: int = 12


@dataclass(frozen=True)
class _Column:
    texts: list[str]
    """The name, and then the values."""
    right: bool
    least: int
    most: int


def table_lines(table: pa.Table, features: Features, style: Style, width: int, encoding: str) -> Iterator[str]:
    ellipsis, rule = "…─" if can_encode("…─", encoding) else ("...", "-")
    columns = _columns(table, features, style, width, encoding)
    key = list(islice(columns, 1)) if style.keyed and len(features) > 1 else []
    bands = [list(columns)] if style.uncut else islice(_bands(columns, key, width), _MOST_BANDS)
    shown = len(key)
    for number, own in enumerate(bands):
        band, shown = key + own, shown + len(own)
        widths = [column.most for column in band] if style.uncut else _widths(band, width)
        lines = [
            (" " * _GAP).join(
                _padded(cut(column.texts[row], room, ellipsis), room, column.right)
                for column, room in zip(band, widths, strict=True)
            )
            for row in range(table.num_rows + 1)
        ]
        lines.insert(1, (" " * _GAP).join(rule * room for room in widths)[:width])
        if number:
            yield ""
        yield from (line.rstrip(" ") for line in lines)
    if hidden := len(features) - shown:
        yield f"({counted(hidden, 'more column')}. To see all, pass --format jsonl.)"


def _columns(table: pa.Table, features: Features, style: Style, width: int, encoding: str) -> Iterator[_Column]:
    # Some characters take no room, so a full line may hold more of them than it has columns.
    cells = Cells(encoding, _MOST_UNCUT if style.uncut else 4 * width, style.digits)
    for name, feature in features.items():
        values = [cells.text(value, feature) for value in table.column(name)]
        texts = [printable(name[: cells.most_characters], encoding), *values]
        most = max(1, *map(width_of, texts))
        # Half a number would be read as another number.
        whole = max(map(len, values), default=0) if is_numeric(feature) or is_histogram(feature) else 0
        yield _Column(texts, is_numeric(feature), min(most, max(_LEAST_WIDTH, whole), width), most)


def _bands(columns: Iterator[_Column], key: list[_Column], width: int) -> Iterator[list[_Column]]:
    band: list[_Column] = []
    for column in columns:
        if band and sum(each.least + _GAP for each in key + band) + column.least > width:
            yield band
            band = []
        band.append(column)
    if band:
        yield band


def _widths(band: Sequence[_Column], width: int) -> list[int]:
    """Spare room goes to the narrowest of the columns that want more."""
    widths = [column.least for column in band]
    for _ in range(width - sum(widths) - _GAP * (len(band) - 1)):
        if not (wanting := [place for place, column in enumerate(band) if widths[place] < column.most]):
            break
        widths[min(wanting, key=widths.__getitem__)] += 1
    return widths


def _padded(text: str, width: int, right: bool) -> str:
    padding = " " * (width - width_of(text))
    return padding + text if right else text + padding
