"""Previews as a page: a heading, a table and a note for each."""

import re
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import islice
from pathlib import Path

import pyarrow as pa

from lazyset.display.cells import WHOLE, is_histogram, is_top
from lazyset.display.html_cells import HtmlCells, WholeCells, alignment
from lazyset.display.preview import COLUMNS, Preview
from lazyset.display.text import MOST_OF_A_NAME, counted, escaped, muted
from lazyset.features import Feature
from lazyset.features.type_name import type_name

_MOST_OF_A_TOOLTIP = 300
_MOST_OF_A_NOTE = 700
_MOST_NAMES = 40
_OPEN_SPLITS = 3
_TABLE_BYTES = 1_500_000


def page(preview: Preview) -> str:
    heading = _heading(preview.kind, _shape(preview))
    body = _body(preview, WholeCells(), WHOLE) if preview.full else _body(preview, HtmlCells(), _TABLE_BYTES)
    return _framed(f'<div class="lz-heading">{heading}</div>{body}')


def splits_page(kind: str, names: Sequence[str], previews: Iterable[tuple[str, Preview]]) -> str:
    """Returns the page of a dict of splits. Those that have no preview are only named."""
    parts = [f'<div class="lz-heading">{_heading(kind, counted(len(names), "split"))}</div>']
    cells = HtmlCells()
    shown: set[str] = set()
    for name, preview in previews:
        body = _body(preview, cells, _TABLE_BYTES - sum(map(len, parts)))
        summary = f'<summary class="lz-heading">{_heading(name, _shape(preview))}</summary>'
        parts.append(f"<details{' open' * (len(shown) < _OPEN_SPLITS)}>{summary}{body}</details>")
        shown.add(name)
    return _framed("".join(parts) + _others([name for name in names if name not in shown], "more split"))


@cache
def _style() -> str:
    sheet = Path(__file__).with_name("style.css").read_text(encoding="utf-8")
    return " ".join(re.sub(r"/\*.*?\*/", "", sheet, flags=re.DOTALL).split())


def _framed(markup: str) -> str:
    # The other two classes keep MathJax from typesetting what lies between dollar signs.
    return f'<div class="lazyset tex2jax_ignore mathjax_ignore"><style>{_style()}</style>{markup}</div>'


def _heading(name: str, facts: str) -> str:
    return f"<b>{escaped(name, MOST_OF_A_NAME)}</b> {muted(facts)}"


def _shape(preview: Preview) -> str:
    columns = counted(len(preview.features), "column") if preview.all_columns else "columns not known yet"
    return f"{preview.size} · {columns}"


def _body(preview: Preview, cells: HtmlCells, most_bytes: int) -> str:
    features = dict(islice(preview.features.items(), None if preview.full else COLUMNS))
    if description := any(map(is_histogram, features.values())):
        features = _with_charts_early(features)
    rows = [] if preview.rows is None else _rows(preview.rows, preview.first_row, features, cells, most_bytes)
    note = re.sub("`(.*?)`", r"<code>\1</code>", preview.note)
    if preview.rows is not None and len(rows) < preview.rows.num_rows:
        note = f"There is room for only {counted(len(rows), 'row')}."
    header = "".join(_header(name, feature) for name, feature in features.items())
    style = ' class="lz-description"' if description else ""
    table = f"<table{style}><thead><tr><th></th>{header}</tr></thead><tbody>{''.join(rows)}</tbody></table>"
    error = f'<div class="lz-error">Reading the rows failed. {escaped(preview.error, _MOST_OF_A_NOTE)}</div>'
    return (
        (f'<div class="lz-scroll">{table}</div>' if features else "")
        + (error if preview.error else "")
        + (_note(note) if note else "")
        + _others(list(preview.features)[len(features) :], "more column")
    )


def _with_charts_early(features: dict[str, Feature]) -> dict[str, Feature]:
    """Returns the features with charts and top values third, since at the far end they would be out of sight."""
    charts = {name: feature for name, feature in features.items() if is_histogram(feature) or is_top(feature)}
    return dict(islice(features.items(), 2)) | charts | features


def _header(name: str, feature: Feature) -> str:
    tooltip = escaped(f"{name}: {feature}", _MOST_OF_A_TOOLTIP)
    title, kind = escaped(name, MOST_OF_A_NAME), escaped(type_name(feature), MOST_OF_A_NAME)
    return f'<th class="{alignment(feature)}" title="{tooltip}">{title}{muted(kind)}</th>'


def _rows(table: pa.Table, first: int, features: dict[str, Feature], cells: HtmlCells, most_bytes: int) -> list[str]:
    rows = []
    for row in range(table.num_rows):
        markup = "".join(cells.cell(table[name][row], feature) for name, feature in features.items())
        if (most_bytes := most_bytes - len(markup)) < 0:
            break
        rows.append(f'<tr><td class="lz-number">{muted(str(first + row))}</td>{markup}</tr>')
    return rows


def _others(names: Sequence[str], noun: str) -> str:
    listed = ", ".join(escaped(name, MOST_OF_A_NAME) for name in names[:_MOST_NAMES])
    return _note(f"{counted(len(names), noun)}: {listed}{', …' * (len(names) > _MOST_NAMES)}") if names else ""


def _note(markup: str) -> str:
    return f'<div class="lz-note lz-muted">{markup}</div>'
