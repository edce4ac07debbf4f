"""Rules for truth, comparisons and types."""

import re
from functools import partial
from types import NoneType
from typing import Any

import numpy as np
import pyarrow.compute as pc

from lazyset.features.arrays import to_mask
from lazyset.udf.compiler.frame import Frame
from lazyset.udf.compiler.rules.operands import (
    EXACT_AS_FLOAT,
    NUMBER,
    SAFE_INTEGER,
    SCALAR,
    numbers,
    operand,
    truth,
)
from lazyset.udf.compiler.rules.table import OPERATORS, Known, apply, rule
from lazyset.udf.compiler.values import Constant, Scalars, Sequence, Value, filled, forced, from_numpy

_KERNELS = {"==": "equal", "<": "less", "<=": "less_equal", ">": "greater", ">=": "greater_equal"}


@rule("builtins:bool", object)
def _bool(frame: Frame, value: Value) -> Value:
    return from_numpy(truth(frame, value))


@rule("not", bool)
def _not(frame: Frame, value: Value) -> Value:
    return from_numpy(~truth(frame, value))


@rule("is", object, Known(NoneType))
@rule("==", (*SCALAR, list, dict, re.Match), Known(NoneType))
def _is_none(frame: Frame, value: Value, _: None) -> Value:
    return Scalars(value.array.is_null(), bool) if isinstance(value, Scalars) else Constant(False)


@rule("==", SCALAR, SCALAR)
def _equal(frame: Frame, left: Value, right: Value) -> Value:
    """None is an ordinary value here, and values of different types are merely unequal."""
    left_absent, right_absent = (truth(frame, apply(frame, "is", each, Constant(None))) for each in (left, right))
    if NoneType in (left.kind, right.kind) or (left.kind is not right.kind and not {left.kind, right.kind} < {*NUMBER}):
        return from_numpy(left_absent & right_absent)
    equal = _compare("==", frame, *(filled(each) if isinstance(each, Scalars) else each for each in (left, right)))
    return from_numpy(np.where(left_absent | right_absent, left_absent & right_absent, to_mask(equal.array)))


@rule("==", list, list)
def _is_empty(frame: Frame, left: Value, right: Value) -> Value | None:
    return from_numpy(~truth(frame, left)) if isinstance(right, Sequence) and right.content == [] else None


def _compare(sign: str, frame: Frame, left: Value, right: Value) -> Scalars:
    if left.kind not in NUMBER:  # UTF-8 sorts as its characters do.
        return Scalars(pc.call_function(_KERNELS[sign], [operand(frame, left), operand(frame, right)]), bool)
    below = EXACT_AS_FLOAT if float in (left.kind, right.kind) else SAFE_INTEGER
    return from_numpy(OPERATORS[sign](numbers(frame, left, below), numbers(frame, right, below)))


for _sign in ("<", "<=", ">", ">="):
    rule(_sign, NUMBER, NUMBER)(partial(_compare, _sign))
    rule(_sign, str, str)(partial(_compare, _sign))


@rule("builtins:isinstance", (*SCALAR, list, tuple, dict), object)
def _is_instance(frame: Frame, value: Value, classes: Value) -> Value | None:
    if (wanted := constant_of(classes)) is None or not isinstance(wanted.value, type | tuple):
        return None
    if not isinstance(value, Scalars):
        return Constant(issubclass(value.kind, wanted.value))
    is_present = to_mask(value.array.is_valid())
    return from_numpy(np.where(is_present, issubclass(value.kind, wanted.value), isinstance(None, wanted.value)))


def constant_of(value: Value) -> Constant | None:
    """Returns a constant, or a list or tuple of them that the code has written out, as one Python object."""
    if isinstance(value, Sequence) and value.kind in (list, tuple) and isinstance(value.content, list):
        members: list[Any] = list(map(forced, value.content))
        if all(isinstance(member, Constant) for member in members):
            return Constant(value.kind(member.value for member in members))
    return value if isinstance(value, Constant) else None
