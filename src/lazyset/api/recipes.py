"""The analytics in the `sql` folder, and the tables that each expects. No name of the user's is written into SQL."""

from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa

from lazyset.api import fields
from lazyset.api.queries import run_sql
from lazyset.api.view import View
from lazyset.classes import classes
from lazyset.errors import ColumnError, SchemaError, list_columns
from lazyset.features import ClassLabel, Feature, Features, Json, List, Map
from lazyset.features.dtypes import is_bytes, is_number, is_text
from lazyset.features.media.base import Media
from lazyset.features.types import has_media, storage_type
from lazyset.features.widen import aligned
from lazyset.physical.reader import access
from lazyset.physical.stacking import stacked
from lazyset.plan.node import Node
from lazyset.plan.nodes import Cast, Concat, Distinct, Project, Zip

if TYPE_CHECKING:
    from lazyset.api.dataset import Dataset

_WORDS = r"len(regexp_extract_all(value, '[^\s\pZ]+'))"


@cache
def recipe(name: str) -> str:
    package = Path(__file__).parents[1]
    folder = package / "recipes" if (package / "recipes").is_dir() else package.parents[1] / "sql"  # In a checkout.
    return (folder / f"{name}.sql").read_text(encoding="utf-8")


def label_balance(view: View, column: str) -> "Dataset":
    values = fields.values(view, column)
    feature = values._final_features()["value"]
    numbers = range(feature.num_classes if isinstance(feature, ClassLabel) else 0)
    labels = classes.Dataset.from_dict({"value": list(numbers)}, Features(value=feature))
    return _named(run_sql(recipe("label_balance"), None, {"self": values, "classes": labels}), column)


def length_histogram(view: View, column: str, words: bool) -> "Dataset":
    values = fields.texts(view, column) if words else fields.values(view, column)
    kind, measure = ("length", _WORDS) if words else measure_of(values._final_features()["value"])
    if kind != "length":
        raise SchemaError(f"Only text, lists, bytes and media have a length, and column {column!r} holds none of them.")
    return run_sql(
        over("measured", f"select {measure} as measure from self", "length_histogram"), None, {"self": values}
    )


def duplicates(view: View, column: str) -> "Dataset":
    result = run_sql(recipe("duplicates"), None, {"self": (keys := _keys(view, column))})
    return _named(_with_media(result, column, [(view, keys)]) if _is_media(view, column) else result, column)


def leakage(splits: Mapping[str, View], column: str) -> "Dataset":
    if not splits:
        raise ValueError("There are no splits to compare.")
    keys = []
    for name, view in splits.items():
        try:
            keys.append(_keys(view, column))
        except ColumnError:
            known = list_columns(view._final_features())
            raise ColumnError(f"The split {name!r} has no column {column!r}. {known}") from None
    feature = aligned(Features({column: view._final_features()["value"]}) for view in keys)[column]
    datasets = [classes.Dataset._of(_numbered(view._derive(view._cast_node({"value": feature})))) for view in keys]
    counted = [
        rows.filter("value is not null").group_by("value").agg(count="count(*)").with_columns(split=f"{number}")
        for number, rows in enumerate(datasets)
    ]
    # The groups come as they first appear, and a group's rows in their order.
    result = classes.Dataset._of(stacked([rows._plan for rows in counted]))
    result = result.group_by("value").agg(splits="list(split)", counts="list(count)").filter("len(splits) > 1")
    query = "select value, list_transform(splits, lambda split: $names[split + 1]) as splits, counts from self"
    result = run_sql(query, {"names": list(map(str, splits))}, {"self": result})
    if _is_media(next(iter(splits.values())), column):
        result = _with_media(result, column, zip(splits.values(), datasets, strict=True))
    return _named(result, column)


def _keys(view: View, column: str) -> View:
    """Returns the one column `value`, in which equal values are those that count as the same."""
    return fields.digests(view, column) if _is_media(view, column) else fields.values(view, column)


def _is_media(view: View, column: str) -> bool:
    return has_media(fields.field_of(view, column).feature)


def _with_media(result: "Dataset", column: str, keyed: Iterable[tuple[View, View]]) -> "Dataset":
    """Returns a result over some views' digests, with the first value that has each digest in the digest's place."""
    sides = [(_numbered(fields.values(view, column)), _numbered(keys)) for view, keys in keyed]
    feature = sides[0][0].features["value"]
    counts = [access.count(keys) for _, keys in sides]
    parts = [
        Zip((Cast(values, Features(value=feature)), Project(keys, {"digest": "value"})), count)
        for (values, keys), count in zip(sides, counts, strict=True)
    ]
    firsts = classes.Dataset._of(Distinct(Concat(tuple(parts), tuple(counts)), ("digest",), "first"))
    return result.rename_column("value", "digest").join(firsts, "digest").select_columns(result.column_names)


def _numbered(view: View) -> Node:
    """Returns a plan whose rows can be read by number. A stream's are collected for that."""
    return (view if isinstance(view, classes.Dataset) else run_sql("from self", None, {"self": view}))._as_query_input()


def _named(result: "Dataset", column: str) -> "Dataset":
    """Returns the result with its column `value` renamed to `column`, unless it has a column of that name already."""
    return result if not column or column in result.column_names else result.rename_column("value", column)


def over(name: str, definition: str, recipe_name: str) -> str:
    """Returns a recipe's query, with the definition of the table that it reads."""
    return f"with {name} as not materialized ({definition}) from (\n{recipe(recipe_name)})"


def measure_of(feature: Feature) -> tuple[str | None, str]:
    """Returns the kind of number that stands for a value of this feature, and the SQL that computes it."""
    stored = storage_type(feature)
    if isinstance(feature, Media):
        return "length", "octet_length(value.bytes)"
    if isinstance(feature, Map):
        return "length", "cardinality(value)"
    if isinstance(feature, List | Json) or is_text(stored):
        return "length", "length(value)"
    if is_bytes(stored):
        return "length", "octet_length(value)"
    if is_number(stored) or pa.types.is_boolean(stored) or pa.types.is_decimal(stored):
        return "value", "value"
    return ("seconds", "epoch(value)") if pa.types.is_temporal(stored) else (None, "null")
