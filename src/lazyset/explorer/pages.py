"""A page of rows, and one row in full, as the JSON that the browser draws."""

from typing import TYPE_CHECKING, Any

import pyarrow as pa

from lazyset.display.cells import is_numeric
from lazyset.display.media import Embedder
from lazyset.display.text import MOST_OF_A_NAME, cut, visible
from lazyset.explorer.values import Values
from lazyset.features import ClassLabel, Feature, Image, Value
from lazyset.features.type_name import type_name
from lazyset.physical.preview import rows_at
from lazyset.physical.reader import access, verify_sources
from lazyset.physical.results import known_length

if TYPE_CHECKING:
    from lazyset.api.dataset import Dataset

COLUMNS = 50
"""A page has the first so many columns. An opened row has all."""

_IN_A_TABLE, _IN_A_GRID, _OPENED = (112, 56), (160, 120), (480, 360)
_OPENED_SECONDS = 120
_SHARES_OF_MEDIA = 8


def page(dataset: "Dataset", offset: int, size: int, *, grid: bool) -> dict[str, Any]:
    """Returns `size` rows from `offset` on, or the last page if there are no rows there."""
    plan = dataset._plan
    verify_sources(plan)
    stop = access.count(plan, offset + size + 1)  # One more tells whether there is a next page.
    if offset >= stop:
        offset = max(stop - 1, 0) // size * size
    table, features = rows_at(plan, range(offset, min(stop, offset + size)), plan.columns[:COLUMNS])
    has_images = any(isinstance(feature, Image) for feature in features.values())
    values = Values(Embedder(_IN_A_GRID if grid and has_images else _IN_A_TABLE, shares=_SHARES_OF_MEDIA))
    return {
        "offset": offset,
        "size": size,
        "hasNext": stop > offset + size,
        "count": known_length(plan),
        "hasImages": has_images,
        "grid": grid and has_images,
        "columns": [_heading(name, feature) for name, feature in features.items()],
        "hiddenColumns": len(plan.columns) - len(features),
        "rows": [
            [values.shown(table[name][row], feature) for name, feature in features.items()]
            for row in range(table.num_rows)
        ],
    }


def opened_row(dataset: "Dataset", row: int) -> dict[str, Any] | None:
    """Returns every value of a row, or None if there is no such row."""
    if access.count(dataset._plan, row + 1) <= row:
        return None
    table, features = rows_at(dataset._plan, range(row, row + 1))
    values = Values(Embedder(_OPENED, _OPENED_SECONDS, _SHARES_OF_MEDIA), full=True)
    fields = [[visible(name), values.shown(table[name][0], feature)] for name, feature in features.items()]
    return {"number": row, "fields": fields}


def _heading(name: str, feature: Feature) -> dict[str, Any]:
    is_plain = isinstance(feature, Value) and not pa.types.is_null(feature.pa_type)
    return {
        "name": name,
        "title": visible(cut(name, MOST_OF_A_NAME)),
        "type": visible(cut(type_name(feature), MOST_OF_A_NAME)),
        "isNumeric": is_numeric(feature),
        "isImage": isinstance(feature, Image),
        "isSortable": is_plain or isinstance(feature, ClassLabel),
    }
