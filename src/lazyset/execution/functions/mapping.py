"""What a `map` function returns for a chunk, as typed columns. Only those that it changed are converted."""

from collections.abc import Collection, Mapping, Sequence
from functools import reduce
from itertools import chain
from operator import is_, itemgetter
from typing import Any, NamedTuple

import pyarrow as pa

from lazyset.errors import CastError, SchemaError
from lazyset.execution.functions.inputs import Inputs
from lazyset.execution.functions.media_values import MediaValues
from lazyset.execution.functions.returns import common_length, require_mapping, table_columns
from lazyset.execution.functions.rows import DELETED, edits_of, is_own_row
from lazyset.execution.functions.watch import unwatched
from lazyset.execution.work.derivation import Derived
from lazyset.features import ClassLabel, Feature, Value
from lazyset.features.cast import MISFITS, cast_array
from lazyset.features.infer import Typed, as_column, declare_column, infer_column
from lazyset.features.same import same_values
from lazyset.features.to_python import to_python
from lazyset.features.types import has_media, identical
from lazyset.features.widen import widen
from lazyset.plan.steps import Outputs

KEPT: Any = object()
"""In place of a value: the function left the input's alone."""


class _Changes(NamedTuple):
    values: dict[str, list[Any]]
    """For each column that any item names, its value in every item: perhaps `KEPT` or `DELETED`."""
    dense: bool = False
    """Whether no value is one of those two."""
    as_tables: bool = False
    returns_input: bool = False


def map_chunk(inputs: Inputs, outputs: Outputs, rank: int | None) -> Derived:
    results = inputs.results(rank)
    kept = [name for name in inputs.features if name not in outputs.remove]
    idle = results[0] is None and all(result is None for result in results)
    with unwatched():
        changes = _Changes({}) if idle else _collect(inputs, results, outputs.remove)
        values = {name: items for name, items in changes.values.items() if not _all(items, DELETED)}
        deleted = changes.values.keys() - values.keys()
        names = [name for name in inputs.features if name in values or (name in kept and name not in deleted)]
        names = list(values) if changes.as_tables else list(dict.fromkeys([*names, *values]))
        if not idle:
            _keep_only_changed(inputs, names, values)
        batched = inputs.call.batched or changes.as_tables
        passed = [name for name in names if name not in values]
        if batched:
            columns, num_rows = _join_batches(inputs, values, passed, outputs.remove)
        else:
            num_rows = len(inputs.span) if names else 0
            columns = {
                name: [
                    items
                    if changes.dense and name not in inputs.columns
                    else _fill(inputs, name, items, inputs.features if changes.dense else kept)
                ]
                for name, items in values.items()
            }
        changed = {name: _typed(name, parts, inputs, outputs) for name, parts in columns.items()}
        untouched = any(name not in changes.values for name in names)
        may_resize = not names or (batched and (changes.returns_input or not untouched))
        derived = Derived(num_rows, tuple(names), changed, may_resize, idle)
        return derived if outputs.features is None or idle else _as_declared(derived, inputs, outputs.features)


def _collect(inputs: Inputs, results: list[Any], remove: Sequence[str]) -> _Changes:
    call, columns = inputs.call, inputs.columns
    replaces = call.presenter.tabular and call.presenter.name != "custom"
    if not (columns.edits or replaces) and set(map(type, results)) == {dict} and len(set(map(len, results))) == 1:
        try:
            return _Changes({name: list(map(itemgetter(name), results)) for name in results[0]}, dense=True)
        except KeyError:
            pass
    items: list[Mapping[str, Any]] = []
    everything = dict.fromkeys(inputs.features, DELETED)
    as_tables = returns_input = False
    for index, (result, place) in enumerate(zip(results, inputs.places, strict=True)):
        if result is None:
            items.append({})
        elif is_own_row(result, columns, index):
            edits, returns_input = edits_of(result), True
            items.append({name: value for name, value in edits.items() if name not in remove} if remove else edits)
        elif type(result) is not dict and (table := table_columns(result)) is not None:
            items.append(table | {name: DELETED for name in everything if name not in table})
            as_tables = True
        else:
            edits = columns.edits.get(index, {})
            edits = {name: value for name, value in edits.items() if name not in remove and value is not DELETED}
            items.append({**(everything if replaces else edits), **require_mapping(call, result, place)})
    names = dict.fromkeys(chain.from_iterable(items))
    values = {name: [item.get(name, KEPT) for item in items] for name in names}
    return _Changes(values, as_tables=as_tables, returns_input=returns_input)


def _all(items: Sequence[Any], marker: object) -> bool:
    return items[0] is marker and all(item is marker for item in items)


def _keep_only_changed(inputs: Inputs, names: Sequence[str], values: dict[str, list[Any]]) -> None:
    """Drop the columns that came back as they went in, and add those that were edited in place."""
    for name in names:
        if name not in inputs.columns:
            continue
        given = inputs.columns[name]
        if isinstance(given, MediaValues):
            items = values[name] = values.get(name) or [KEPT] * len(given)
            for index, value in given.given.items():
                if items[index] is KEPT or items[index] is value:
                    items[index] = value if given.was_edited(index) else KEPT
            if _all(items, KEPT):
                del values[name]
            continue
        if name in values and not all(map(is_, values[name], given)):
            continue
        scalars = not inputs.call.batched and isinstance(inputs.features[name], Value | ClassLabel)
        if (scalars and inputs.call.presenter.name is None) or same_values(given, inputs.fresh(name)):
            values.pop(name, None)
        else:
            values[name] = list(given)


def _originals(inputs: Inputs, name: str) -> Sequence[Any]:
    """A column's items in Python's own types, which, unlike a format's, lose nothing."""
    if has_media(inputs.features[name]):
        return inputs.read(name).to_pylist()
    if inputs.call.presenter.name is None:
        return inputs.columns[name]
    values, first = to_python(inputs.read(name), inputs.features[name]), inputs.span.start
    return [values[at.start - first : at.stop - first] for at in inputs.places] if inputs.call.batched else values


def _fill(inputs: Inputs, name: str, items: list[Any], kept: Collection[str]) -> list[Any]:
    if not any(item is KEPT or item is DELETED for item in items):
        return items
    own = _originals(inputs, name) if name in kept else [None] * len(items)
    return [old if new is KEPT else None if new is DELETED else new for new, old in zip(items, own, strict=True)]


def _join_batches(
    inputs: Inputs, values: dict[str, list[Any]], passed: list[str], remove: Sequence[str]
) -> tuple[dict[str, list[Any]], int]:
    """Each column as a list of parts, and their total length."""
    call, total = inputs.call, 0
    columns: dict[str, list[Any]] = {name: [] for name in values}
    for index, place in enumerate(inputs.places):
        rows = place if call.batched else range(place, place + 1)
        own = {name: items[index] for name, items in values.items()}
        parts = {name: as_column(name, item) for name, item in own.items() if item is not KEPT and item is not DELETED}
        left = [name for name, item in own.items() if item is KEPT and name in inputs.features and name not in remove]
        length = common_length(call, {name: len(part) for name, part in parts.items()}, passed + left, rows)
        parts |= {name: inputs.read(name).slice(rows.start - inputs.span.start, length) for name in left}
        for name in columns:
            columns[name].append(parts.get(name, [None] * length))
        total += length
    return columns, total


def _typed(name: str, parts: list[Any], inputs: Inputs, outputs: Outputs) -> Typed:
    if not isinstance(name, str):
        raise TypeError(f"Column names must be strings, but {inputs.call.name} returned the key {name!r}.")
    if len(parts) > 1 and all(type(part) is list for part in parts):
        parts = [list(chain.from_iterable(parts))]
    declared = outputs.features.get(name) if outputs.features else None
    previous = inputs.features.get(name) if outputs.keep_types else None
    typed, row = [], inputs.span.start
    for part in parts:
        if declared is not None:
            typed.append(declare_column(name, part, declared, row))
        else:
            typed.append(infer_column(name, part, use_json=outputs.use_json, previous=previous, first_row=row))
        row += len(part)
    if len(typed) == 1:
        return typed[0]
    try:
        feature = reduce(lambda a, b: widen(a, b, use_json=outputs.use_json), (part.feature for part in typed))
        return Typed(pa.concat_arrays([cast_array(part.array, feature) for part in typed]), feature)
    except MISFITS as error:
        raise CastError(f"Column {name!r}, rows {inputs.span.start} to {row - 1}: {error}. Return one type.") from None


def _as_declared(derived: Derived, inputs: Inputs, features: Mapping[str, Feature]) -> Derived:
    if extra := [name for name in derived.names if name not in features]:
        raise SchemaError(f"The map gives the columns {extra}, which features= lacks. Declare them, or remove them.")
    changed = dict(derived.changed)
    for name, feature in features.items():
        if name not in derived.names:
            changed[name] = declare_column(name, pa.nulls(derived.num_rows), feature)
        elif name not in changed and not identical(inputs.features[name], feature):
            changed[name] = declare_column(name, inputs.read(name), feature, inputs.span.start)
    return derived._replace(names=tuple(features), changed=changed)
