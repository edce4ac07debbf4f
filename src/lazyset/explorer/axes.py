"""The bars of a column's chart. Each is a SQL condition, and one expression tells which of them a row meets."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, Literal, NamedTuple

import pyarrow as pa

from lazyset.explorer import edges
from lazyset.explorer.spelling import literal, name_in_sql
from lazyset.features import ClassLabel, Feature, List, Value
from lazyset.features.class_label import UNLABELLED
from lazyset.features.dtypes import is_bytes, is_number, is_text
from lazyset.features.types import has_media

if TYPE_CHECKING:
    from lazyset.api.dataset import Dataset

OTHER, NULL = 254, 255
"""A bar's number takes one byte. These two are for a value outside every other bar, and for none."""

_MOST_VALUES = 250
_SAMPLE_ROWS = 10_000
_FEW_VALUES, _SHORT_TEXT = 20, 80


class Bar(NamedTuple):
    label: str
    condition: str
    start: str = ""
    stop: str = ""
    """With `start`, what is written under a histogram that begins or ends with this bar."""


class Axis(NamedTuple):
    kind: Literal["values", "range", "length"]
    bars: Mapping[int, Bar]
    bar_of_row: str


def has_chart(feature: Feature) -> bool:
    if not isinstance(feature, Value):
        return isinstance(feature, ClassLabel | List) and not has_media(feature)
    tests = is_text, is_bytes, is_number, pa.types.is_decimal, pa.types.is_boolean, _is_moment
    return any(test(feature.pa_type) for test in tests)


def axis_of(dataset: "Dataset", column: str, feature: Feature) -> Axis:
    """Returns the bars of a column that `has_chart`. Finding its range or its commonest values reads it once."""
    name = name_in_sql(column)
    axis = _axis(dataset.select_columns([column]), name, feature)
    bars = {**axis.bars, NULL: Bar("null", f"{name} is null")}
    return Axis(axis.kind, bars, f"if({name} is null, {NULL}, {axis.bar_of_row})::utinyint")


def _axis(values: "Dataset", name: str, feature: Feature) -> Axis:
    if not isinstance(feature, Value):
        return _top_values(values, name, feature) if isinstance(feature, ClassLabel) else _lengths(f"len({name})")
    kind = feature.pa_type
    if pa.types.is_boolean(kind) or (is_text(kind) and _is_category(values, name)):
        return _top_values(values, name, feature)
    if is_text(kind) or is_bytes(kind):
        return _lengths(f"length({name})" if is_text(kind) else f"octet_length({name})")
    return _range(values, name, kind)


def _is_moment(kind: pa.DataType) -> bool:
    return pa.types.is_date(kind) or pa.types.is_timestamp(kind)


def _is_category(values: "Dataset", name: str) -> bool:
    query = f"select count({name}) as texts, count(distinct {name}) as kinds, max(length({name})) as longest from self"
    found = values.take(_SAMPLE_ROWS).sql(query)[0]
    return (found["longest"] or 0) <= _SHORT_TEXT and found["kinds"] <= max(_FEW_VALUES, found["texts"] // 2)


def _top_values(values: "Dataset", name: str, feature: Feature) -> Axis:
    query = f"select {name} from self where {name} is not null group by 1 order by count(*) desc, 1"
    found = [value for row in values.sql(f"{query} limit {_MOST_VALUES}") for value in row.values()]
    bars = {number: _value_bar(name, value, feature) for number, value in enumerate(found)}
    position = f"list_position([{', '.join(map(literal, found))}], {name})"
    return Axis("values", bars, f"coalesce({position} - 1, {OTHER})" if found else str(OTHER))


def _value_bar(name: str, value: str | int | bool, feature: Feature) -> Bar:
    condition = f"{name} = {literal(value)}"
    if isinstance(value, str):
        return Bar(value if value.strip() else f'"{value}"', condition)
    if isinstance(feature, ClassLabel) and 0 <= value < feature.num_classes:
        label = feature.names[value]
        is_plain = label.isprintable() and feature.names.count(label) == 1
        return Bar(label, f"{name} = {literal(label)}" if is_plain else condition)
    return Bar("unlabelled" if value == UNLABELLED else literal(value), condition)


def _lengths(measure: str) -> Axis:
    return _whole_numbers(measure, edges.LENGTHS)._replace(kind="length")


def _range(values: "Dataset", name: str, kind: pa.DataType) -> Axis:
    is_moment = _is_moment(kind)
    finite = f"if(isfinite({name}), {name}, null)" if is_moment or pa.types.is_floating(kind) else name
    # As text, since a float32 would gain digits on its way to Python.
    low, high = (f"epoch({end}({finite}))" if is_moment else f"{end}({finite})::varchar" for end in ("min", "max"))
    low, high = values.sql(f"select {low} as low, {high} as high from self")[0].values()
    if pa.types.is_integer(kind):
        return _whole_numbers(name, edges.of_integers(int(low or 0), int(high or 0)))
    if is_moment:
        labels = edges.of_moments(float(low or 0), float(high or 0), whole_days=pa.types.is_date(kind))
        limits = list(map(literal, labels))
    else:
        labels = limits = edges.of_fractions(low or "0", high or "0", digits=12 if kind.bit_width > 32 else 5)
    bars = {
        number: Bar(f"{start} to under {stop}", f"{name} >= {least} and {name} < {limit}", start, stop)
        for number, ((start, stop), (least, limit)) in enumerate(zip(pairwise(labels), pairwise(limits), strict=True))
    }
    return Axis("range", bars | {OTHER: Bar("not finite", f"not isfinite({name})")}, _bisected(name, limits))


def _whole_numbers(measure: str, limits: Sequence[int]) -> Axis:
    bars = {}
    for number, (least, limit) in enumerate(pairwise(limits)):
        first, last = f"{least:,}", f"{limit - 1:,}"
        if first == last:
            bars[number] = Bar(first, f"{measure} = {least}", first, last)
        else:
            bars[number] = Bar(f"{first} to {last}", f"{measure} between {least} and {limit - 1}", first, last)
    return Axis("range", bars, _bisected(measure, list(map(str, limits))))


def _bisected(measure: str, limits: Sequence[str]) -> str:
    """Returns the SQL for a row's bar. It compares as the bars' conditions do, where arithmetic would round."""

    def among(start: int, stop: int) -> str:
        if start == stop:
            return str(start - 1 if 0 < start < len(limits) else OTHER)
        middle = (start + stop) // 2
        return f"if({measure} < {limits[middle]}, {among(start, middle)}, {among(middle + 1, stop)})"

    return among(0, len(limits))
