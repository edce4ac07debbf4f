"""Rules for lists, tuples and the iterators that go through them."""

from functools import partial
from types import NoneType
from typing import Any

import numpy as np

from lazyset.features.arrays import Integers, runs
from lazyset.udf.compiler.frame import Frame
from lazyset.udf.compiler.merging import flattened, merged, spans_of
from lazyset.udf.compiler.rules.logic import constant_of
from lazyset.udf.compiler.rules.operands import (
    INTEGER,
    LIST,
    SCALAR,
    counts,
    items_of,
    iterated,
    numbers,
    truth,
)
from lazyset.udf.compiler.rules.table import Known, apply, rule
from lazyset.udf.compiler.values import (
    NONE,
    Constant,
    Held,
    OneShot,
    Sequence,
    Spans,
    Spread,
    Untranslatable,
    Value,
    checked_total,
    forced,
    from_numpy,
    opened,
    storable,
    take,
)

_BOUND = (*INTEGER, NoneType)
_FAR = 2**31


def _members(value: Value) -> list[Held] | None:
    """Returns the members of a list whose length the code tells, and otherwise None."""
    content = getattr(opened(value), "content", None)
    return content if isinstance(content, list) else None


@rule("builtins:len", LIST)
def _length(frame: Frame, value: Value) -> Value:
    members = _members(value)
    return from_numpy(spans_of(value, frame.length).lengths) if members is None else Constant(len(members))


@rule("item", LIST, INTEGER)
def _item(frame: Frame, value: Value, index: Value) -> Value | None:
    if isinstance(value, Constant):
        return None
    if (members := _members(value)) is not None and isinstance(index, Constant):
        return forced(members[index.value]) if -len(members) <= index.value < len(members) else None
    spans, offsets = spans_of(value, frame.length), numbers(frame, index)
    offsets = np.where(offsets < 0, offsets + spans.lengths, offsets)
    frame.guard(exists := (offsets >= 0) & (offsets < spans.lengths))
    if frame.length and not exists.any():
        return None
    indices = spans.starts + offsets
    return forced(take(spans.stored, indices if exists.all() else np.where(exists, indices, indices[exists][0])))


@rule("slice", LIST, _BOUND, _BOUND, Known(NoneType))
def _slice(frame: Frame, value: Value, start: Any, stop: Any, _: None) -> Value:
    if (members := _members(value)) is not None and isinstance(start, Constant) and isinstance(stop, Constant):
        return Sequence(members[start.value : stop.value], value.kind)
    spans = spans_of(value, frame.length)

    def clipped(bound: Value, default: Integers) -> Integers:
        if bound.kind is NoneType:
            return default
        found = numbers(frame, bound)
        return np.clip(np.where(found < 0, found + spans.lengths, found), 0, spans.lengths)

    first, last = clipped(start, np.zeros_like(spans.lengths)), clipped(stop, spans.lengths)
    return Sequence(Spans(spans.starts + first, np.maximum(last - first, 0), spans.stored), value.kind)


@rule("unpack", (*LIST, OneShot), Known(int))
def _unpack(frame: Frame, value: Value, count: int) -> Value | None:
    if (members := _members(value)) is not None:
        return Sequence(members, tuple) if len(members) == count else None
    spans = spans_of(value, frame.length)
    frame.guard(spans.lengths == count)
    return Sequence([apply(frame, "item", Sequence(spans), Constant(index)) for index in range(count)], tuple)


@rule("builtins:list")
def _empty(frame: Frame) -> Value:
    return Sequence([])


def _copy(kind: type, frame: Frame, value: Value) -> Value:
    content = value.content if isinstance(value, Sequence) else iterated(frame, storable(value)).content
    if value.kind is Spread:
        raise Untranslatable("a row's list as several arguments")
    return Sequence(content.copy() if isinstance(content, list) else content, kind)


rule("builtins:list", object)(partial(_copy, list))
rule("builtins:tuple", object)(partial(_copy, tuple))
rule(".copy", list)(partial(_copy, list))


def _end_to_end(frame: Frame, parts: list[Value]) -> list[Held] | Spans:
    written_out = list(map(_members, parts))
    if all(members is not None for members in written_out):
        return [member for members in written_out for member in members or ()]
    count = len(parts)
    branches = [
        (np.arange(frame.length) * count + index, Sequence(spans_of(part, frame.length)))
        for index, part in enumerate(parts)
    ]
    lists = spans_of(forced(merged(list(branches), frame.length * count)), frame.length * count)
    return flattened(Spans.packed(np.full(frame.length, count), NONE), lists)


@rule("+", list, list)
@rule("+", tuple, tuple)
def _add(frame: Frame, left: Value, right: Value) -> Value:
    return Sequence(_end_to_end(frame, [left, right]), left.kind)


@rule("itertools:chain", Spread)
@rule("itertools:chain.from_iterable", (*LIST, OneShot))
def _flatten(frame: Frame, lists: Value) -> Value:
    if (members := _members(lists)) is not None:
        return _chain(frame, *map(forced, members))
    outer = spans_of(lists, frame.length)
    inner = frame.inner(outer.owners)
    return Sequence(flattened(outer, spans_of(iterated(inner, outer.flat), inner.length)), OneShot)


@rule("itertools:chain", ...)
def _chain(frame: Frame, *parts: Value) -> Value:
    return Sequence(_end_to_end(frame, [iterated(frame, part) for part in parts]), OneShot)


@rule("builtins:sum", LIST, list)
def _sum_of_lists(frame: Frame, lists: Value, start: Value) -> Value | None:
    if spans_of(lists, frame.length).flat.kind is not list:
        return None
    return Sequence(_end_to_end(frame, [start, _flatten(frame, lists)]))


@rule("*", list, INTEGER)
def _repeat(frame: Frame, value: Value, times: Value) -> Value:
    spans, count = spans_of(value, frame.length), np.maximum(numbers(frame, times, _FAR), 0)
    checked_total(count * np.maximum(spans.lengths, 1))
    if len(members := _members(value) or []) == 1 and isinstance(members[0], Constant):
        return Sequence(Spans.packed(count, members[0]))
    copies = Spans.packed(count, NONE)
    return Sequence(flattened(copies, Spans(spans.starts[copies.owners], spans.lengths[copies.owners], spans.stored)))


@rule(".append", list, object)
def _append(frame: Frame, value: Sequence, item: Value) -> Value:
    return _extend(frame, value, Sequence([storable(item)]))


@rule(".extend", list, (*LIST, OneShot))
def _extend(frame: Frame, value: Sequence, more: Value) -> Value:
    frame.require_editable(value)
    value.content = _end_to_end(frame, [value, more])
    return NONE


@rule("builtins:range", INTEGER, ...)
def _range(frame: Frame, *bounds: Value) -> Value | None:
    if len(bounds) > 3 or any(bound.kind not in INTEGER for bound in bounds):
        return None
    given = [Constant(0), *bounds] if len(bounds) == 1 else bounds
    start, stop, step = (numbers(frame, bound, _FAR) for bound in [*given, Constant(1)][:3])
    frame.guard(step != 0)
    lengths = np.maximum(-((start - stop) // step), 0)
    checked_total(lengths)
    turns = runs(np.zeros_like(lengths), lengths)
    return Sequence(Spans.packed(lengths, from_numpy(start.repeat(lengths) + turns * step.repeat(lengths))), OneShot)


@rule("builtins:zip", object, ..., keywords=True)
def _zip(frame: Frame, *parts: Value, **options: Value) -> Value | None:
    is_strict = truth(frame, options.pop("strict", Constant(False)))
    contents: list[Any] = [iterated(frame, part).content for part in parts]
    if options:
        return None
    if all(isinstance(content, list) for content in contents) and len(set(map(len, contents))) == 1:
        return Sequence([Sequence(list(members), tuple) for members in zip(*contents, strict=True)], OneShot)
    columns = [spans_of(Sequence(content), frame.length) for content in contents]
    lengths = np.min([column.lengths for column in columns], axis=0)
    frame.guard(~is_strict | (lengths == np.max([column.lengths for column in columns], axis=0)))
    members: list[Held] = [Spans(column.starts, lengths, column.stored).flat for column in columns]
    return Sequence(Spans.packed(lengths, Sequence(members, tuple)), OneShot)


@rule("builtins:enumerate", object)
@rule("builtins:enumerate", object, Known(int))
def _enumerate(frame: Frame, value: Value, start: int = 0) -> Value | None:
    items = Sequence(iterated(frame, value).content)
    stop = apply(frame, "+", _length(frame, items), Constant(start))
    return _zip(frame, apply(frame, "builtins:range", Constant(start), stop), items)


@rule("builtins:any", object)
def _any(frame: Frame, value: Value) -> Value:
    return from_numpy(_true_items(frame, value)[0] > 0)


@rule("builtins:all", object)
def _all(frame: Frame, value: Value) -> Value:
    return from_numpy(np.equal(*_true_items(frame, value)))


def _true_items(frame: Frame, value: Value) -> tuple[Integers, Integers]:
    """Returns how many of each row's items are true, and how many it has."""
    spans, inner = items_of(frame, value)
    return counts(spans, truth(inner, spans.flat)), spans.lengths


@rule(".count", LIST, SCALAR)
def _count(frame: Frame, value: Value, wanted: Value) -> Value | None:
    if wanted.kind is float:  # A list finds NaN by its identity.
        return None
    spans = spans_of(value, frame.length)
    inner = frame.inner(spans.owners)
    return from_numpy(counts(spans, truth(inner, apply(inner, "==", spans.flat, forced(take(wanted, spans.owners))))))


@rule("in", SCALAR, LIST)
def _contains(frame: Frame, wanted: Value, value: Value) -> Value | None:
    if isinstance(value, Constant):
        return None
    if known := constant_of(value):
        return apply(frame, "in", wanted, known)
    count = _count(frame, value, wanted)
    return count and apply(frame, "builtins:bool", count)
