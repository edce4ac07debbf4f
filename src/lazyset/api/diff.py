"""Comparing two versions of a dataset, row by row."""

from typing import Any

import numpy as np

from lazyset.api import fields
from lazyset.api.keys import with_keys
from lazyset.api.queries import run_sql
from lazyset.classes import classes
from lazyset.errors import ColumnError, SchemaError
from lazyset.features import ClassLabel, Feature, Features, Json
from lazyset.features.types import NULL, has_media, leaves
from lazyset.features.widen import widen
from lazyset.plan.nodes import Project, Zip

_OWN_COLUMNS = ("change", "columns")


def differences(old: Any, new: Any, on: Any) -> Any:
    """Returns the result of `Dataset.diff`."""
    names = list(dict.fromkeys([*old.column_names, *new.column_names]))
    (old, keys), (new, _) = _keyed(old, on, names), _keyed(new, on, names)
    if taken := [key for key in keys if key in _OWN_COLUMNS]:
        raise ColumnError(f"The result has a column {taken[0]!r} of its own. Rename that key first.")
    compared = [name for name in names if name not in keys]
    # By position, so that no name of the user's is written into SQL.
    pairs = [_comparable(old, new, name, is_key=name in keys) for name in [*keys, *compared]]
    old, new = (_side_by_side([pair[side] for pair in pairs]) for side in (0, 1))
    key_columns = [f"c{number}" for number in range(len(keys))]
    for which, rows in (("this", old), ("the other", new)):
        if repeated := rows.value_counts(key_columns).filter("count > 1").take(1).to_list():
            key = dict(zip(keys, repeated[0].values(), strict=False))
            raise SchemaError(
                f"{repeated[0]['count']} rows of {which} dataset have the key {key}. Add a column to on=."
            )
    same_key = " and ".join(f"old.{key} is not distinct from new.{key}" for key in key_columns)
    changed = ", ".join(
        f"if(old.c{number} is distinct from new.c{number}, $names[{number - len(keys) + 1}], null)"
        for number in range(len(keys), len(pairs))
    )
    query = f"""
        select * exclude (old_row, new_row) from (
            select
                {", ".join(f"coalesce(old.{key}, new.{key}) as {key}" for key in key_columns)},
                if(new.row is null, 'removed', if(old.row is null, 'added', 'changed')) as change,
                list_filter([{changed}]::varchar[], lambda name: name is not null and change = 'changed') as columns,
                old.row as old_row,
                new.row as new_row
            from old full join new on {same_key}
        )
        where change <> 'changed' or len(columns) > 0
        order by old_row, new_row
    """
    result = run_sql(query, {"names": compared} if compared else None, {"old": old, "new": new})
    return result.rename_columns(dict(zip(key_columns, keys, strict=True)))


def _keyed(rows: Any, on: Any, names: list[str]) -> tuple[Any, tuple[str, ...]]:
    if on is not None:
        return with_keys(rows, on)
    if "row" in names:
        raise ColumnError("Without on=, the key is named 'row', as a column already is. Pass on=.")
    return rows.add_column("row", np.arange(len(rows))), ("row",)


def _comparable(old: Any, new: Any, name: str, *, is_key: bool) -> list[Any]:
    """Returns a column of both datasets as `value`, in one type."""
    sides = [_column(rows, name) for rows in (old, new)]
    features = [side.features["value"] for side in sides]
    if features[0] != features[1] and any(isinstance(leaf, ClassLabel) for each in features for leaf in leaves(each)):
        sides = [side.decode_labels() for side in sides]
        features = [side.features["value"] for side in sides]
    common = _common(name, *features, is_key=is_key)
    if isinstance(common, Json):  # A cast alone would read the text "1" as a number.
        pairs = zip(sides, features, strict=True)
        sides = [side if each == common else side.with_columns(value="to_json(value)") for side, each in pairs]
    return [side._derive(side._cast_node({"value": common})) for side in sides]


def _column(rows: Any, name: str) -> Any:
    if name not in rows.column_names:
        return classes.Dataset.from_dict({"value": [None] * len(rows)}, Features(value=NULL))
    return fields.digests(rows, name) if has_media(rows.features[name]) else fields.values(rows, name)


def _common(name: str, old: Feature, new: Feature, *, is_key: bool) -> Feature:
    try:
        return widen(old, new, use_json=False)
    except TypeError:
        if is_key:
            raise SchemaError(f"The key {name!r} is {old} here, but {new} there. Use cast_column on one.") from None
        return Json()


def _side_by_side(columns: list[Any]) -> Any:
    parts = tuple(Project(column._as_query_input(), {f"c{number}": "value"}) for number, column in enumerate(columns))
    return classes.Dataset._of(Zip(parts, count := len(columns[0]))).add_column("row", np.arange(count))
