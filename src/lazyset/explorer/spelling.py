"""Names and values as SQL. Whatever a user typed, or the data holds, reaches a query through these."""

import re
from collections import Counter
from collections.abc import Iterable
from functools import cache

from lazyset.classes import classes
from lazyset.features import Feature, Features, List


def name_in_sql(name: str) -> str:
    """Returns a column's or a field's name, in quotes unless SQL reads it rightly without them."""
    if re.fullmatch("[A-Za-z_][A-Za-z0-9_]*", name) and name.lower() not in _keywords():
        return name
    return '"' + name.replace('"', '""') + '"'


def literal(value: str | int | bool) -> str:
    if not isinstance(value, str):
        return str(value).lower()
    # DuckDB would take a NUL for the end of the query.
    parts = ["'" + part.replace("'", "''") + "'" for part in value.split("\0")]
    return parts[0] if len(parts) == 1 else f"({' || chr(0) || '.join(parts)})"


def nameable(features: Features) -> dict[str, Feature]:
    """Returns the columns that SQL can refer to. It ignores case, and has no empty name."""
    return {name: features[name] for name in _distinct(features) if _has_nameable_fields(features[name])}


def _distinct(names: Iterable[str]) -> list[str]:
    counts = Counter(name.lower() for name in names)
    return [name for name in names if name and "\0" not in name and counts[name.lower()] == 1]


def _has_nameable_fields(feature: Feature) -> bool:
    if isinstance(feature, dict):
        return len(_distinct(feature)) == len(feature) and all(map(_has_nameable_fields, feature.values()))
    return not isinstance(feature, List) or _has_nameable_fields(feature.feature)


@cache
def _keywords() -> frozenset[str]:
    query = "select keyword_name from duckdb_keywords() where keyword_category != 'unreserved'"
    return frozenset(classes.Dataset.from_dict({}).sql(query)["keyword_name"])
