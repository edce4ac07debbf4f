"""Glimpses as a page: a heading, a table and a note for each."""

import re
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import islice
from pathlib import Path

import pyarrow as pa

from lazyset.display.cells import alignment, cell
from lazyset.display.media import Embedder
from lazyset.display.preview import COLUMNS, Glimpse, is_histogram
from lazyset.display.text import counted, escaped, muted
from lazyset.features import Feature
from lazyset.features.type_name import type_name

_MOST_OF_A_NAME = 40
_MOST_OF_A_TOOLTIP = 300
_MOST_OF_A_NOTE = 700
_MOST_NAMES = 40
_OPEN_SPLITS = 3
_TABLE_BYTES = 1_500_000


def page(glimpse: Glimpse) -> str:
    heading = _heading(glimpse.kind, _shape(glimpse))
    return _framed(f'<div class="lz-heading">{heading}</div>{_body(glimpse, Embedder(), _TABLE_BYTES)}')


def splits_page(kind: str, names: Sequence[str], glimpses: Iterable[tuple[str, Glimpse]]) -> str:
    """The splits that have no glimpse are only named."""
    parts = [f'<div class="lz-heading">{_heading(kind, counted(len(names), "split"))}</div>']
    embedder = Embedder()
    shown: set[str] = set()
    for name, glimpse in glimpses:
        body = _body(glimpse, embedder, _TABLE_BYTES - sum(map(len, parts)))
        summary = f'<summary class="lz-heading">{_heading(name, _shape(glimpse))}</summary>'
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
    return f"<b>{escaped(name, _MOST_OF_A_NAME)}</b> {muted(facts)}"


def _shape(glimpse: Glimpse) -> str:
    columns = counted(len(glimpse.features), "column") if glimpse.all_columns else "columns not known yet"
    return f"{glimpse.size} · {columns}"


def _body(glimpse: Glimpse, embedder: Embedder, most_bytes: int) -> str:
    features = dict(islice(glimpse.features.items(), COLUMNS))
    if description := any(map(is_histogram, features.values())):
        features = _with_charts_early(features)
    rows = [] if glimpse.rows is None else _rows(glimpse.rows, features, embedder, most_bytes)
    note = re.sub("`(.*?)`", r"<code>\1</code>", glimpse.note)
    if glimpse.rows is not None and len(rows) < glimpse.rows.num_rows:
        note = f"There is room for only {counted(len(rows), 'row')}."
    header = "".join(_header(name, feature) for name, feature in features.items())
    style = ' class="lz-description"' if description else ""
    table = f"<table{style}><thead><tr><th></th>{header}</tr></thead><tbody>{''.join(rows)}</tbody></table>"
    error = f'<div class="lz-error">Reading the rows failed. {escaped(glimpse.error, _MOST_OF_A_NOTE)}</div>'
    return (
        (f'<div class="lz-scroll">{table}</div>' if features else "")
        + (error if glimpse.error else "")
        + (_note(note) if note else "")
        + _others(list(glimpse.features)[COLUMNS:], "more column")
    )


def _with_charts_early(features: dict[str, Feature]) -> dict[str, Feature]:
    """After a column's name and type, since at the far end they would be scrolled out of sight."""
    charts = {name: feature for name, feature in features.items() if is_histogram(feature)}
    return dict(islice(features.items(), 2)) | charts | features


def _header(name: str, feature: Feature) -> str:
    tooltip = escaped(f"{name}: {feature}", _MOST_OF_A_TOOLTIP)
    title, kind = escaped(name, _MOST_OF_A_NAME), escaped(type_name(feature), _MOST_OF_A_NAME)
    return f'<th class="{alignment(feature)}" title="{tooltip}">{title}{muted(kind)}</th>'


def _rows(table: pa.Table, features: dict[str, Feature], embedder: Embedder, most_bytes: int) -> list[str]:
    rows = []
    for row in range(table.num_rows):
        cells = "".join(cell(table[name][row], feature, embedder) for name, feature in features.items())
        if (most_bytes := most_bytes - len(cells)) < 0:
            break
        rows.append(f'<tr><td class="lz-number">{muted(str(row))}</td>{cells}</tr>')
    return rows


def _others(names: Sequence[str], noun: str) -> str:
    listed = ", ".join(escaped(name, _MOST_OF_A_NAME) for name in names[:_MOST_NAMES])
    return _note(f"{counted(len(names), noun)}: {listed}{', …' * (len(names) > _MOST_NAMES)}") if names else ""


def _note(markup: str) -> str:
    return f'<div class="lz-note lz-muted">{markup}</div>'
