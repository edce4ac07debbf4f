"""Rules for arithmetic. Python's integers never overflow, so a row near the end of 64 bits fails a guard."""

from functools import partial, reduce

import numpy as np

from lazyset.features.arrays import offsets_of
from lazyset.udf.compiler.frame import Frame
from lazyset.udf.compiler.rules.operands import EXACT_AS_FLOAT, INTEGER, LIST, NUMBER, SAFE_INTEGER, items_of, numbers
from lazyset.udf.compiler.rules.python import in_python
from lazyset.udf.compiler.rules.table import OPERATORS, Known, rule
from lazyset.udf.compiler.values import OneShot, Value, from_numpy

_ITERABLE = (*LIST, OneShot)
_SAFE_TO_SUM = 2**36
"""So many integers below this size as a batch can hold have a sum within 64 bits."""


def _arithmetic(sign: str, frame: Frame, left: Value, right: Value) -> Value:
    as_floats = sign == "/" or float in (left.kind, right.kind)
    first, second = (numbers(frame, each, EXACT_AS_FLOAT if as_floats else SAFE_INTEGER) for each in (left, right))
    if sign in ("/", "//", "%"):
        frame.guard(second != 0)
    if sign == "*" and not as_floats:
        frame.guard(np.abs(first * second.astype(float)) < SAFE_INTEGER)
    return from_numpy(OPERATORS[sign](first, second))


for _sign in ("+", "-", "*", "/", "//", "%"):
    rule(_sign, NUMBER, NUMBER)(partial(_arithmetic, _sign))


@rule("**", NUMBER, Known((int, float)))
def _power(frame: Frame, base: Value, exponent: float) -> Value | None:
    if base.kind is float or type(exponent) is float:
        return in_python(frame, float, lambda number: number**exponent, base)
    return _arithmetic("*", frame, base, base) if exponent == 2 else None


@rule("negative", NUMBER)
def _negative(frame: Frame, value: Value) -> Value:
    return from_numpy(-numbers(frame, value))


@rule("builtins:abs", NUMBER)
def _absolute(frame: Frame, value: Value) -> Value:
    return from_numpy(np.abs(numbers(frame, value)))


@rule("builtins:float", NUMBER)
def _float(frame: Frame, value: Value) -> Value:
    return from_numpy(numbers(frame, value, EXACT_AS_FLOAT).astype(float))


def _whole(rounding: np.ufunc, frame: Frame, value: Value) -> Value:
    found = numbers(frame, value)
    if value.kind is float:
        frame.guard(fits := np.abs(found) < SAFE_INTEGER)
        found = rounding(np.where(fits, found, 0)).astype(np.int64)
    return from_numpy(found)


for _name, _rounding in {"builtins:int": np.trunc, "builtins:round": np.rint}.items():
    rule(_name, NUMBER)(partial(_whole, _rounding))


@rule("builtins:round", float, Known(int))
def _round(frame: Frame, value: Value, digits: int) -> Value:
    return in_python(frame, float, partial(round, ndigits=digits), value)


def _extreme(is_better: np.ufunc, frame: Frame, *values: Value) -> Value | None:
    """Python keeps the first of equal values, and of those that NaN makes incomparable."""
    if len(kinds := {value.kind for value in values}) > 1 or bool in kinds:
        return None
    found = [numbers(frame, value) for value in values]
    return from_numpy(reduce(lambda best, other: np.where(is_better(other, best), other, best), found))


def _extreme_item(best: np.ufunc, frame: Frame, value: Value) -> Value | None:
    spans, inner = items_of(frame, value)
    if spans.flat.kind not in (int, float):
        return None
    items = numbers(inner, spans.flat)
    if spans.flat.kind is float:  # With NaN or -0.0, the result depends on the order.
        inner.guard(~np.isnan(items) & ((items != 0) | ~np.signbit(items)))
    frame.guard(has_items := spans.lengths > 0)
    found = np.zeros(frame.length, items.dtype)
    found[has_items] = best.reduceat(items, offsets_of(spans.lengths)[:-1][has_items])
    return from_numpy(found)


for _name, _is_better, _best in (("builtins:min", np.less, np.minimum), ("builtins:max", np.greater, np.maximum)):
    rule(_name, NUMBER, NUMBER, ...)(partial(_extreme, _is_better))
    rule(_name, _ITERABLE)(partial(_extreme_item, _best))


@rule("builtins:sum", _ITERABLE)
def _sum(frame: Frame, value: Value) -> Value | None:
    spans, inner = items_of(frame, value)
    if spans.flat.kind is float and value.kind in LIST:  # How Python rounds such a sum depends on its version.
        return in_python(frame, float, sum, value)
    if spans.flat.kind not in INTEGER:
        return None
    return from_numpy(np.diff(offsets_of(numbers(inner, spans.flat, _SAFE_TO_SUM))[offsets_of(spans.lengths)]))
