"""Rows that were asked for, printed as text in a terminal and as a page in a notebook."""

import sys
from collections.abc import Iterator
from dataclasses import replace

import pyarrow as pa

from lazyset.display.cells import WHOLE, CellFormatter
from lazyset.display.page import page
from lazyset.display.preview import Preview
from lazyset.display.terminal import Style, printable
from lazyset.features import Features, Value
from lazyset.features.arrays import columns_of, make_table

_REMEDY = "To see all, use show(full=True)."


def show(preview: Preview, *, full: bool) -> None:
    """Prints all the rows of a preview. With `full`, no value is cut and no column left out."""
    text = as_text(preview, full=full)
    ipython = sys.modules.get("IPython")
    if ipython and hasattr(ipython.get_ipython(), "kernel"):
        bundle = {"text/html": page(replace(preview, full=full)), "text/plain": text}
        ipython.display.display(bundle, raw=True)
    else:
        print(text)


def as_text(preview: Preview, *, full: bool = False) -> str:
    """Returns the rows as a table, or with `full` as a block of lines for each."""
    rows, lines = preview.rows, list[str]()
    if rows is not None and rows.num_rows:
        lines += (_blocks if full else _table)(rows, preview.features, preview.first_row)
    return "\n".join(lines + [f"({preview.note})"] * bool(preview.note))


def description_text(rows: pa.Table, features: Features) -> str:
    """Returns a result of `describe` as a table, each band of which begins with the first column."""
    from lazyset.display.table import table_lines  # Only a table needs `rich`.

    return "\n".join(table_lines(rows, features, Style(keyed=True, digits=6, remedy=_REMEDY)))


def _table(rows: pa.Table, features: Features, first_row: int) -> Iterator[str]:
    from lazyset.display.table import table_lines

    blank = " "
    while blank in features:
        blank += " "
    numbered = {blank: pa.array(range(first_row, first_row + rows.num_rows))} | columns_of(rows)
    features = Features({blank: Value("int64")} | features)
    return table_lines(make_table(numbered, rows.num_rows), features, Style(keyed=True, remedy=_REMEDY))


def _blocks(rows: pa.Table, features: Features, first_row: int) -> Iterator[str]:
    cells = CellFormatter(WHOLE, digits=17)
    names = {name: printable(name, sys.stdout) for name in features}
    width = max(map(len, names.values()), default=0)
    for row in range(rows.num_rows):
        yield from [""] * bool(row) + [f"Row {first_row + row}"]
        for name, feature in features.items():
            for number, line in enumerate(cells.format(rows[name][row], feature).split("\n")):
                yield f"  {'' if number else names[name]:{width}}  {printable(line, sys.stdout)}"
