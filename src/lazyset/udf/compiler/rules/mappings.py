"""Rules for dicts that the function holds, and for lookups in the data that it captures."""

from collections import Counter, OrderedDict
from functools import partial
from types import NoneType
from typing import Any

from lazyset.features import ClassLabel
from lazyset.udf.compiler.frame import Frame
from lazyset.udf.compiler.rules.operands import SCALAR, iterated
from lazyset.udf.compiler.rules.python import for_each_distinct, in_python
from lazyset.udf.compiler.rules.table import Known, rule
from lazyset.udf.compiler.values import (
    MAPPINGS,
    NONE,
    Constant,
    Dict,
    Held,
    InputRow,
    OneShot,
    Scalars,
    Sequence,
    Untranslatable,
    Value,
    forced,
    opened,
)

_KEY = int, str, bool, NoneType
_CAPTURED_DICT = dict, OrderedDict, Counter


@rule("item", MAPPINGS, Known(str))
def _member(frame: Frame, mapping: Dict, key: str) -> Value | None:
    return forced(mapping.members[key]) if key in mapping.members else None


@rule("attribute", MAPPINGS, Known(str))
def _output(frame: Frame, mapping: Dict, key: str) -> Value | None:
    """A tokenizer's outputs are its attributes too."""
    return None if mapping.kind in (dict, InputRow) else _member(frame, mapping, key)


@rule(".get", MAPPINGS, Known(str))
@rule(".get", MAPPINGS, Known(str), object)
def _get(frame: Frame, mapping: Value, key: str, default: Value = NONE) -> Value | None:
    return forced(mapping.members.get(key, default)) if isinstance(mapping, Dict) else None


@rule("in", Known(str), MAPPINGS)
def _has_key(frame: Frame, key: str, mapping: Dict) -> Value:
    return Constant(key in mapping.members)


@rule("builtins:len", MAPPINGS)
def _length(frame: Frame, mapping: Dict) -> Value:
    return Constant(len(mapping.members))


@rule(".keys", MAPPINGS)
def _keys(frame: Frame, mapping: Dict) -> Value:
    return iterated(frame, mapping)


@rule(".values", MAPPINGS)
def _values(frame: Frame, mapping: Dict) -> Value:
    iterated(frame, mapping)
    return Sequence(list(mapping.members.values()), OneShot)


@rule(".items", MAPPINGS)
def _items(frame: Frame, mapping: Dict) -> Value:
    iterated(frame, mapping)
    return Sequence([Sequence([Constant(key), member], tuple) for key, member in mapping.members.items()], OneShot)


@rule(".copy", (dict, InputRow))
def _copy(frame: Frame, mapping: Dict) -> Value:
    return Dict(dict(mapping.members), mapping.kind)


@rule("builtins:dict", ..., keywords=True)
def _dict(frame: Frame, /, *given: Value, **named: Value) -> Value | None:
    return Dict((_entries(frame, given[0]) if given else {}) | named) if len(given) < 2 else None


@rule("|", (dict, InputRow), dict)
def _union(frame: Frame, left: Value, right: Value) -> Value:
    return Dict(_entries(frame, left) | _entries(frame, right), left.kind)


@rule("assign", MAPPINGS, Known(str), object)
def _assign(frame: Frame, mapping: Dict, key: str, value: Held) -> Value:
    frame.require_editable(mapping)
    mapping.members[key] = value
    return NONE


@rule(".update", MAPPINGS, MAPPINGS)
def _update(frame: Frame, mapping: Dict, more: Value) -> Value:
    frame.require_editable(mapping)
    mapping.members.update(_entries(frame, more))
    return NONE


@rule(".pop", MAPPINGS, Known(str))
@rule(".pop", MAPPINGS, Known(str), object)
def _pop(frame: Frame, mapping: Dict, key: str, default: Value | None = None) -> Value | None:
    frame.require_editable(mapping)
    return forced(mapping.members.pop(key)) if key in mapping.members else default


def _entries(frame: Frame, given: Value) -> dict[str, Held]:
    """Returns the members of a mapping, or of pairs whose keys the code tells."""
    if isinstance(mapping := opened(given), Dict):
        return dict(mapping.members)
    entries: dict[str, Held] = {}
    pairs = iterated(frame, given).content
    for pair in pairs if isinstance(pairs, list) else [NONE]:
        match forced(pair):
            case Sequence(content=[Constant(value=str(key)), member]) if type(key) is str:
                entries[key] = member
            case _:
                raise Untranslatable("a dict whose keys are not written in the code")
    return entries


@rule("in", _KEY, Known((*_CAPTURED_DICT, set, frozenset, list, tuple, range)))
def _is_in_captured(frame: Frame, key: Scalars, data: Any) -> Value:
    return for_each_distinct(frame, bool, data.__contains__, key)


@rule("item", Known((*_CAPTURED_DICT, list, tuple)), _KEY)
def _look_up(frame: Frame, data: Any, key: Scalars) -> Value | None:
    kind = _kind_of_values(data)
    return for_each_distinct(frame, kind, data.__getitem__, key) if kind in SCALAR else None


@rule(".get", Known(_CAPTURED_DICT), _KEY)
@rule(".get", Known(_CAPTURED_DICT), _KEY, SCALAR)
def _look_up_or(frame: Frame, data: Any, key: Value, default: Value = NONE) -> Value | None:
    if (kind := _kind_of_values(data)) not in SCALAR:
        return None
    if isinstance(key, Scalars) and isinstance(default, Constant):
        return for_each_distinct(frame, kind, lambda each: data.get(each, default.value), key)
    return in_python(frame, kind, data.get, key, default)


def _convert_label(method: str, kind: type, frame: Frame, label: ClassLabel, key: Scalars) -> Value:
    return for_each_distinct(frame, kind, getattr(label, method), key)


rule(".int2str", Known(ClassLabel), int)(partial(_convert_label, "int2str", str))
rule(".str2int", Known(ClassLabel), str)(partial(_convert_label, "str2int", int))


def _kind_of_values(data: Any) -> type:
    """Returns the type of the first value that is not None. A row that finds another fails a guard."""
    return next(
        (type(each) for each in (data.values() if isinstance(data, dict) else data) if each is not None), object
    )
