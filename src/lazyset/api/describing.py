"""`describe`: a row about each column, and about each field within one."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from lazyset.api import fields
from lazyset.api.queries import run_sql
from lazyset.api.recipes import measure_of, over
from lazyset.api.view import View
from lazyset.classes import classes
from lazyset.features import ClassLabel, Feature, Features, Json, List, Value
from lazyset.features.dtypes import is_text
from lazyset.features.fields import Field
from lazyset.features.type_name import type_name
from lazyset.features.types import storage_type
from lazyset.io.in_memory import columns_plan

if TYPE_CHECKING:
    from lazyset.api.dataset import Dataset

_BARS = 12
_MOST_SHOWN = 80
_TOP_VALUES = 5
_FEW_VALUES = 20
# By their ids, a view draws `histogram` as bars and `top` as values with their counts.
_DESCRIPTION = Features(
    {
        **dict.fromkeys(["column", "type"], Value("string")),
        **dict.fromkeys(["nulls", "distinct"], Value("int64")),
        **dict.fromkeys(["min", "max", "measure"], Value("string")),
        **dict.fromkeys(["mean", "p5", "p50", "p95"], Value("float64")),
        "histogram": List(Value("int64"), id="histogram"),
        "top": List({"value": Value("string"), "count": Value("int64")}, id="top"),
    }
)


def describe(view: View) -> "Dataset":
    features = view._final_features()
    rows = [_described(fields.values(view, name), name, feature) for name, feature in features.items()]
    # Fields come last, so that the n-th row is about the n-th column.
    for column, feature in features.items():
        rows += [_described_field(view, column, path) for path in _paths(feature)]
    columns = {name: [row[name] for row in rows] for name in _DESCRIPTION}
    return classes.Dataset._of(columns_plan(columns, _DESCRIPTION, use_json=False))


def _paths(feature: Feature) -> Iterator[tuple[str, ...]]:
    """Yields the way to each field, at any depth and through lists."""
    if isinstance(feature, List):
        yield from _paths(feature.feature)
    elif isinstance(feature, dict):
        for name, member in feature.items():
            yield (name,)
            yield from ((name, *path) for path in _paths(member))


def _described_field(view: View, column: str, path: tuple[str, ...]) -> dict[str, Any]:
    """Returns the row about a field. Within a list, each item counts as a value."""
    feature = column_feature = view._final_features()[column]
    lists = 0
    for name in path:
        while isinstance(feature, List):
            feature, lists = feature.feature, lists + 1
        feature = feature[name]
    nested = feature
    for _ in range(lists):
        nested = List(nested)
    field = Field(".".join([column, *path]), column, path, column_feature, nested)
    return _described(fields.nested_values(view, field), field.name, feature, lists)


def _described(values: View, name: str, feature: Feature, lists: int = 0) -> dict[str, Any]:
    """Returns the row about the column `value`, which has values of this feature within so many levels of lists."""
    stored, (kind, measure) = storage_type(feature), measure_of(feature)
    stand_in: Feature | None = None
    if _confuses_sql(feature):
        stand_in = List(Json()) if isinstance(feature, List) else Json()
    if pa.types.is_duration(stored):  # DuckDB has no nanoseconds.
        stand_in, kind, measure = Value("int64"), "value", "value"
    if stand_in is not None:
        for _ in range(lists):
            stand_in = List(stand_in)
        values = values._derive(values._cast_node({"value": stand_in}))
    shown = "value" if kind in ("value", "seconds") else "null"
    if isinstance(feature, Value) and is_text(stored):
        shown = f"left(value, {_MOST_SHOWN})"
    if pa.types.is_floating(stored):
        shown = "if(isnan(value), null, value)"
    measured = f"select value, {shown} as shown, ({measure})::double as measure from {_items(lists)}"
    row = run_sql(over("measured", measured, "describe"), {"bars": _BARS}, {"self": values})[0]
    if isinstance(feature, ClassLabel):
        row |= {end: feature.names[int(row[end])] for end in ("min", "max") if int(row[end] or -1) >= 0}
    top = None
    if _is_category(feature, row["distinct"], sum(row["histogram"] or ())):
        top = _top(values, feature, lists)
    elif isinstance(feature, List) and isinstance(feature.feature, ClassLabel):
        top = _top(values, feature.feature, lists + 1)
    return row | {"column": name, "type": type_name(feature), "measure": kind, "top": top}


def _items(lists: int) -> str:
    return f"(select unnest(value) as value from {_items(lists - 1)})" if lists else "self"


def _is_category(feature: Feature, distinct: int, count: int) -> bool:
    if not isinstance(feature, Value):
        return isinstance(feature, ClassLabel)
    has_few = distinct < count and distinct <= _FEW_VALUES
    if is_text(feature.pa_type):
        return has_few or 0 < 2 * distinct <= count
    return pa.types.is_boolean(feature.pa_type) or (pa.types.is_integer(feature.pa_type) and has_few)


def _top(values: View, feature: Feature, lists: int) -> list[dict[str, Any]]:
    query = over("items", f"from {_items(lists)}", "top_values")
    rows = run_sql(query, {"most": _TOP_VALUES, "characters": _MOST_SHOWN}, {"self": values}).to_list()
    names = {str(number): name for number, name in enumerate(feature.names)} if isinstance(feature, ClassLabel) else {}
    return [{"value": names.get(row["shown"], row["shown"]), "count": row["count"]} for row in rows]


def _confuses_sql(feature: Feature) -> bool:
    if isinstance(feature, dict):
        return len({name.lower() for name in feature}) < len(feature) or any(map(_confuses_sql, feature.values()))
    return isinstance(feature, List) and _confuses_sql(feature.feature)
