"""A text search, as a SQL condition."""

from collections.abc import Iterator

from lazyset.errors import SchemaError
from lazyset.explorer.spelling import literal, name_in_sql, nameable
from lazyset.features import ClassLabel, Feature, Features, Json, List, Value
from lazyset.features.dtypes import is_text
from lazyset.features.types import leaves


def search_condition(text: str, features: Features) -> str:
    """Returns the condition that a text or a class name, at any depth, contains this text in either case."""
    columns = {name: feature for name, feature in nameable(features).items() if _has_words(feature)}
    if not columns:
        raise SchemaError("No column holds text or labels to search in. Use the SQL filter.")
    found = [each for name, feature in columns.items() for each in _tests(name_in_sql(name), feature, text, 0)]
    return " or ".join(found) or "false"


def _has_words(feature: Feature) -> bool:
    return any(isinstance(leaf, ClassLabel | Json) or _is_text(leaf) for leaf in leaves(feature))


def _is_text(feature: Feature) -> bool:
    return isinstance(feature, Value) and is_text(feature.pa_type)


def _tests(value: str, feature: Feature, text: str, depth: int) -> Iterator[str]:
    if isinstance(feature, ClassLabel):
        if numbers := [str(number) for number, name in enumerate(feature.names) if text.lower() in name.lower()]:
            yield f"{value} in ({', '.join(numbers)})"
    elif isinstance(feature, List):
        item = f"item{depth or ''}"
        if tests := " or ".join(_tests(item, feature.feature, text, depth + 1)):
            yield f"len(list_filter({value}, lambda {item}: {tests})) > 0"
    elif isinstance(feature, dict):
        for name, member in feature.items():
            yield from _tests(f"{value}[{literal(name)}]", member, text, depth)
    elif isinstance(feature, Json) or _is_text(feature):
        # Beyond ASCII, Python and DuckDB lower some letters differently.
        wanted = literal(text.lower()) if text.isascii() else f"lower({literal(text)})"
        yield f"contains(lower({value}{'::varchar' * isinstance(feature, Json)}), {wanted})"
