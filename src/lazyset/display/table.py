"""Rows as a table for standard output. `rich` lays it out, and columns that do not fit go on in a band beneath."""

import re
import shutil
import sys
from collections.abc import Iterator
from typing import NamedTuple

import pyarrow as pa
from rich.cells import cell_len
from rich.console import Console
from rich.rule import Rule
from rich.table import Table
from rich.text import Text

from lazyset.display.cells import BARS, CellFormatter, is_histogram, is_numeric
from lazyset.display.terminal import Style, can_print, printable
from lazyset.display.text import counted, cut
from lazyset.features import Feature, Features

_GAP = 2
_LEAST_WIDTH = 20
"""A column of long values is cut to this width before another band begins."""
_MOST_BANDS = 6
_MOST_UNCUT = 10_000


class _Column(NamedTuple):
    name: str
    values: list[str]
    is_numeric: bool
    least_width: int


def table_lines(table: pa.Table, features: Features, style: Style) -> Iterator[str]:
    width = max(_LEAST_WIDTH, shutil.get_terminal_size((120, 24)).columns)
    columns = (_column(name, table[name], feature, style, width) for name, feature in features.items())
    key = [next(columns)] if style.keyed and len(features) > 1 else []
    bands: list[list[_Column]] = []
    for column in columns:
        if bands and (style.uncut or _least_width([*key, *bands[-1], column]) <= width):
            bands[-1].append(column)
        elif len(bands) < _MOST_BANDS:
            bands.append([column])
        else:
            break
    for number, band in enumerate(bands):
        header, rule, *rows = _rendered(key + band, width)
        yield from [""] * bool(number) + [header, rule[:width], *rows[: table.num_rows]]
    if hidden := len(features) - len(key) - sum(map(len, bands)):
        yield f"({counted(hidden, 'more column')}. {style.remedy})"


def _column(name: str, column: pa.ChunkedArray, feature: Feature, style: Style, width: int) -> _Column:
    # Some characters take no room, so a full line may hold more of them than it has columns.
    characters = _MOST_UNCUT if style.uncut else 4 * width
    cells = CellFormatter(characters, style.digits, BARS if can_print(BARS) else " .:-=+*%#")
    values = [printable(cells.format(value, feature), sys.stdout) for value in column]
    header = printable(cut(name, characters), sys.stdout)
    widest = max(1, *map(cell_len, [header, *values]))
    # Half a number would be read as another number.
    whole = max(map(len, values), default=0) if is_numeric(feature) or is_histogram(feature) else 0
    least = widest if style.uncut else min(widest, max(_LEAST_WIDTH, whole), width)
    return _Column(header, values, is_numeric(feature), least)


def _least_width(band: list[_Column]) -> int:
    return sum(column.least_width + _GAP for column in band) - _GAP


def _rendered(band: list[_Column], width: int) -> Iterator[str]:
    """Yields the names, a rule and the rows. `rich` only gets `Text`, in which it reads no markup or emoji codes."""
    grid = Table.grid(padding=(0, _GAP, 0, 0), collapse_padding=False, pad_edge=True)
    for column in band:
        # `rich` narrows the widest columns first, so only one that needs more than the others must be fixed.
        fixed = column.least_width if column.least_width > _LEAST_WIDTH else None
        grid.add_column(justify="right" if column.is_numeric else "left", overflow="ellipsis", width=fixed)
    grid.add_row(*(Text(column.name, no_wrap=True) for column in band))
    grid.add_row(*(Rule(characters="─" if can_print("─") else "-") for _ in band))
    # One cell for a whole column is laid out several times as fast as one for each value.
    grid.add_row(*(Text("\n".join(column.values), no_wrap=True) for column in band))
    console, has_ellipsis = Console(file=sys.stdout), can_print("…")
    options = console.options.update_width(max(width, _least_width(band)) + _GAP)
    for segments in console.render_lines(grid, options, pad=False):
        line = "".join(segment.text for segment in segments).rstrip(" ")  # Styles would be escape sequences.
        yield line if has_ellipsis else re.sub(".{0,2}…", "...", line)
