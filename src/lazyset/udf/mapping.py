"""What a `map` function returned for some rows, as typed columns. Only those that it changed are converted."""

from collections.abc import Sequence
from functools import reduce
from itertools import chain
from operator import is_, itemgetter
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from lazyset.errors import CastError, SchemaError
from lazyset.features import ClassLabel, Feature, Features, Json, Value
from lazyset.features.arrays import from_numbers, runs, single_array
from lazyset.features.cast import MISFITS, cast_array
from lazyset.features.infer import Typed, as_column, declare_column, infer_column
from lazyset.features.same import same_values
from lazyset.features.to_python import to_python
from lazyset.features.types import has_media, identical
from lazyset.features.widen import widen
from lazyset.plan.steps import Derived, Outputs
from lazyset.udf import rules
from lazyset.udf.inputs import Inputs
from lazyset.udf.media_values import MediaValues
from lazyset.udf.rows import DELETED, Row, edits_of, is_own_row
from lazyset.udf.shapes import group_by_shape

KEPT: Any = object()
"""This stands in for a value that the function left as it was."""


class _Changes(NamedTuple):
    values: dict[str, list[Any]]
    """For each column that any item names, its value in every item: perhaps `KEPT` or `DELETED`."""
    dense: bool = False
    """Whether no value is `KEPT` or `DELETED`."""
    as_tables: bool = False
    returns_input: bool = False


class MapResult:
    """The columns that a function's results make of its inputs."""

    def __init__(self, inputs: Inputs, results: list[Any], outputs: Outputs, *, is_filed: bool = False) -> None:
        """Results that are filed by row, as `is_filed` says, may serve a later run with another `on_error`."""
        self._compares_tables = rules.compares_tables(inputs.call, is_filed=is_filed)
        self._inputs, self._results, self._outputs = inputs, results, outputs
        idle = _all(results, None)
        self._changes = changes = _Changes({}) if idle else _collect(inputs, results, outputs.remove)
        self._values = {name: items for name, items in changes.values.items() if not _all(items, DELETED)}
        gone = (changes.values.keys() | outputs.remove) - self._values.keys()
        names = [name for name in inputs.features if name not in gone]
        self._names = list(self._values) if changes.as_tables else list(dict.fromkeys([*names, *self._values]))
        if not idle:
            _keep_only_changed(inputs, self._names, self._values)

    def whole(self) -> Derived:
        return self._derived(range(len(self._results)), self._names, self._values)

    def by_shape(self) -> list[tuple[list[int], Derived]]:
        """Returns groups of calls with their results, in which no call has a column or a type because of another.

        It returns nothing if that is already so of the whole.
        """
        if self._outputs.features is not None:
            return []
        groups = group_by_shape([[result is None for result in self._results], *self._values.values()], (KEPT, DELETED))
        return [(calls, self._of_calls(calls)) for calls in groups] if len(groups) > 1 else []

    def _of_calls(self, calls: list[int]) -> Derived:
        chosen = {name: [items[index] for index in calls] for name, items in self._values.items()}
        unchanged = {name for name, items in chosen.items() if _all(items, KEPT)}
        gone = {
            name for name, items in chosen.items() if _all(items, DELETED)
        } | unchanged - self._inputs.features.keys()
        values = {name: items for name, items in chosen.items() if name not in gone | unchanged}
        return self._derived(calls, [name for name in self._names if name not in gone], values)

    def _derived(self, calls: Sequence[int], names: list[str], values: dict[str, list[Any]]) -> Derived:
        inputs, outputs, changes = self._inputs, self._outputs, self._changes
        lengths: list[int] = []
        num_rows = len(calls) if names else 0
        if inputs.call.batched:
            columns, lengths = _join_batches(inputs, calls, values, [name for name in names if name not in values])
            num_rows = sum(lengths)
        elif changes.as_tables:
            columns = _join_batches(inputs, calls, _as_batches_of_one(values), [])[0]
        elif changes.dense and not inputs.columns.keys() & values.keys():
            columns = {name: [items] for name, items in values.items()}
        else:
            columns = {name: [_fill(inputs, calls, name, items)] for name, items in values.items()}
        changed = {name: _typed(name, batches, inputs, outputs) for name, batches in columns.items()}
        if changes.as_tables and self._compares_tables:
            changed = _differing(inputs, calls, lengths, changed)
        untouched = any(name not in changes.values for name in names)
        may_resize = not names or (inputs.call.batched and (changes.returns_input or not untouched))
        idle = all(self._results[index] is None for index in calls)
        derived = Derived(num_rows, tuple(names), changed, may_resize, idle, lengths=tuple(lengths))
        return derived if outputs.features is None or idle else as_declared(derived, inputs, outputs)


def _differing(inputs: Inputs, calls: Sequence[int], lengths: list[int], columns: dict[str, Typed]) -> dict[str, Typed]:
    """Returns the columns that are not just what these calls were given."""
    bounds = inputs.call_bounds()
    starts, sizes = bounds[list(calls)], np.diff(bounds)[list(calls)]
    if lengths and lengths != sizes.tolist():
        return columns
    rows = from_numbers(runs(starts, sizes))
    return {
        name: typed
        for name, typed in columns.items()
        if name not in inputs.features
        or not identical(inputs.features[name], typed.feature)
        or not rules.is_unchanged(inputs.read(name).take(rows), typed.array)
    }


def _collect(inputs: Inputs, results: list[Any], remove: Sequence[str]) -> _Changes:
    call, columns = inputs.call, inputs.columns
    keeps_edits = rules.keeps_edits(call)
    edits = columns.edits if keeps_edits else {}
    if not (edits or rules.replaces_with_dicts(call)) and (values := _even_columns(results)) is not None:
        return _Changes(values, dense=True)
    items: list[dict[str, Any]] = []
    as_tables = returns_input = False
    for index, (result, place) in enumerate(zip(results, inputs.places, strict=True)):
        if is_row := is_own_row(result, columns, index):
            result, returns_input = _columns_of_row(result, () if keeps_edits else remove, keeps_edits), True
        elif (whole := rules.replacement(call, result, place)) is not None:
            as_tables |= whole is not result
            new = whole if call.batched or whole is result else {name: _One(column) for name, column in whole.items()}
            items.append(dict(new) | {name: DELETED for name in inputs.features if name not in new})
            continue
        # The rule needs only the columns that were touched. Any other is kept, or removed.
        row_edits = edits.get(index, {})
        before = {name: KEPT for name in row_edits if name in inputs.features}
        after = {name: value for name, value in row_edits.items() if value is not DELETED}
        item = rules.merged(before, after, result, is_row and keeps_edits, remove)
        items.append(item | {name: DELETED for name in before if name not in item} if before else item)
    absent = {name: DELETED if name in remove else KEPT for name in chain.from_iterable(items)}
    values = {name: [item.get(name, marker) for item in items] for name, marker in absent.items()}
    return _Changes(values, as_tables=as_tables, returns_input=returns_input)


def _even_columns(results: list[Any]) -> dict[str, list[Any]] | None:
    """Returns the values under each key, if the results are plain dicts with the same keys."""
    if set(map(type, results)) != {dict} or len(set(map(len, results))) != 1:
        return None
    try:
        return {name: list(map(itemgetter(name), results)) for name in results[0]}
    except KeyError:
        return None


def _columns_of_row(row: Row, removed: Sequence[str], keeps_edits: bool) -> dict[str, Any]:
    """Returns those columns of a returned row that may differ from the input's, or that must outlast their removal."""
    edited = {name: value for name, value in edits_of(row).items() if value is not DELETED}
    if keeps_edits:
        return edited
    return {name: KEPT for name in (*row._columns, *removed) if name in row} | edited


class _One(NamedTuple):
    """A column of a table that stands for a single row."""

    column: Any


def _as_batches_of_one(values: dict[str, list[Any]]) -> dict[str, list[Any]]:
    def as_batch(item: Any) -> Any:
        return item if item is KEPT or item is DELETED else item.column if type(item) is _One else [item]

    return {name: list(map(as_batch, items)) for name, items in values.items()}


def _all(items: Sequence[Any], marker: object) -> bool:
    return items[0] is marker and all(item is marker for item in items)


def _keep_only_changed(inputs: Inputs, names: Sequence[str], values: dict[str, list[Any]]) -> None:
    """Drops the columns that came back as they went in, and adds those that were edited in place."""
    keeps_edits = rules.keeps_edits(inputs.call)
    for name in names:
        if name in inputs.columns and (keeps_edits or name in values):
            given = inputs.columns[name]
            values[name] = _with_edits(inputs, name, given, values.get(name))
        if name in values and _all(values[name], KEPT):
            del values[name]


def _with_edits(inputs: Inputs, name: str, given: Sequence[Any], items: list[Any] | None) -> list[Any]:
    """Returns a column's items, of which those that the function was given are `KEPT` unless it edited them."""
    if isinstance(given, MediaValues):
        items = items or [KEPT] * len(given)
        for index, value in given.given.items():
            if items[index] is KEPT or items[index] is value:
                items[index] = value if given.was_edited(index) else KEPT
        return items
    if items is not None and not all(map(is_, items, given)) and not _all(items, KEPT):
        if not rules.keeps_edits(inputs.call):
            return items
        return [old if new is KEPT else new for new, old in zip(items, given, strict=True)]
    scalars = not inputs.call.batched and isinstance(inputs.features[name], Value | ClassLabel)
    if (scalars and inputs.call.presenter.name is None) or same_values(given, inputs.fresh(name)):
        return [KEPT]
    return list(given)


def _fill(inputs: Inputs, calls: Sequence[int], name: str, items: list[Any]) -> list[Any]:
    """Returns the values of single rows, with those that were kept in Python's own types, which lose nothing."""
    if not any(item is KEPT or item is DELETED for item in items):
        return items
    if name not in inputs.features:
        originals = [None] * len(inputs.numbers)
    elif has_media(inputs.features[name]):
        originals = inputs.read(name).to_pylist()
    else:
        originals = to_python(inputs.read(name), inputs.features[name])
    pairs = zip(items, calls, strict=True)
    return [originals[index] if item is KEPT else None if item is DELETED else item for item, index in pairs]


def _join_batches(
    inputs: Inputs, calls: Sequence[int], values: dict[str, list[Any]], passed: list[str]
) -> tuple[dict[str, list[Any]], list[int]]:
    """Returns each column as a list of batches, and each batch's length."""
    columns: dict[str, list[Any]] = {name: [] for name in values}
    lengths = []
    for number, index in enumerate(calls):
        place = inputs.places[index]
        rows, first = (place, inputs.batches[index].start) if inputs.call.batched else (range(place, place + 1), index)
        batch = {name: items[number] for name, items in values.items()}
        given = {
            name: as_column(name, item) for name, item in batch.items() if item is not KEPT and item is not DELETED
        }
        left = [name for name, item in batch.items() if item is KEPT and name in inputs.features]
        length = rules.common_length(
            inputs.call, {name: len(column) for name, column in given.items()}, passed + left, rows
        )
        given |= {name: inputs.read(name).slice(first, length) for name in left}
        for name in columns:
            columns[name].append(given.get(name, [None] * length))
        lengths.append(length)
    return columns, lengths


def _typed(name: str, batches: list[Any], inputs: Inputs, outputs: Outputs) -> Typed:
    if not isinstance(name, str):
        raise TypeError(f"Column names must be strings, but {inputs.call.name} returned the key {name!r}.")
    if len(batches) > 1 and all(type(batch) is list for batch in batches):
        batches = [list(chain.from_iterable(batches))]
    declared = outputs.features.get(name) if outputs.features else None
    previous = inputs.features.get(name) if outputs.keep_types else None
    typed, row = [], inputs.numbers[0]
    for batch in batches:
        if declared is not None:
            typed.append(declare_column(name, batch, declared, row))
        else:
            typed.append(infer_column(name, batch, use_json=outputs.use_json, previous=previous, first_row=row))
        row += len(batch)
    return joined_column(name, typed, range(inputs.numbers[0], row), use_json=outputs.use_json)


def joined_column(name: str, batches: Sequence[Typed], rows: range, *, use_json: bool) -> Typed:
    """Returns the batches one after another, in a type that holds them all."""
    if len(batches) == 1:
        return batches[0]

    def joined_as(feature: Feature) -> Typed:
        return Typed(pa.concat_arrays([cast_array(single_array(batch.array), feature) for batch in batches]), feature)

    try:
        try:
            return joined_as(reduce(lambda a, b: widen(a, b, use_json=use_json), (batch.feature for batch in batches)))
        except MISFITS:
            if not use_json:
                raise
            return joined_as(Json())
    except MISFITS as error:
        raise CastError(f"Column {name!r}, rows {rows.start} to {rows.stop - 1}: {error}. Return one type.") from None


def as_declared(derived: Derived, inputs: Inputs, outputs: Outputs) -> Derived:
    """Returns the result with exactly the declared columns, in their types."""
    features = outputs.features or Features()
    if extra := [name for name in derived.names if name not in features]:
        raise SchemaError(f"The map gives the columns {extra}, which features= lacks. Declare them, or remove them.")
    changed = dict(derived.changed)
    for name, feature in features.items():
        if name not in derived.names:
            changed[name] = declare_column(name, pa.nulls(derived.num_rows), feature)
        elif outputs.casts_inputs and name not in changed and not identical(inputs.features[name], feature):
            changed[name] = declare_column(name, inputs.read(name), feature, inputs.numbers[0])
    return derived._replace(names=tuple(features), changed=changed)
