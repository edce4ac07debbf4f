"""Rules for texts and bytes. Arrow's Unicode tables are not Python's, so Python takes what goes beyond ASCII."""

import operator
from functools import partial
from string import Formatter
from types import NoneType
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lazyset.features.arrays import list_parts, make_list, to_mask
from lazyset.features.text_arrays import bounds_of, content, from_bounds, literal
from lazyset.udf.compiler.frame import Frame
from lazyset.udf.compiler.rules.logic import constant_of
from lazyset.udf.compiler.rules.operands import INTEGER, items_of, iterated, operand, present, truth
from lazyset.udf.compiler.rules.python import in_python, patched
from lazyset.udf.compiler.rules.table import OPERATORS, Known, apply, rule
from lazyset.udf.compiler.values import (
    MAPPINGS,
    Constant,
    Dict,
    Pending,
    Scalars,
    Sequence,
    Spans,
    Value,
    filled,
    forced,
    from_numpy,
)

_WIDE_SPACES = "\x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000" + "".join(map(chr, range(0x2000, 0x200B)))
_SPACES = "\t\n\v\f\r\x1c\x1d\x1e\x1f " + _WIDE_SPACES
_ASCII_KERNELS = {
    "lower": "ascii_lower",
    "upper": "ascii_upper",
    "isalnum": "ascii_is_alnum",
    "isalpha": "ascii_is_alpha",
    "isdigit": "ascii_is_decimal",
    "islower": "ascii_is_lower",
    "isupper": "ascii_is_upper",
}
_BOUND = Known((int, NoneType))
_LONGEST = 2**31


def beyond_ascii(text: Scalars) -> np.ndarray:
    """Returns for each text whether it has a character that is not ASCII."""
    return np.zeros(len(text.array), bool) if text.is_ascii else ~to_mask(pc.string_is_ascii(text.array))


def _by_ascii_kernel(method: str, frame: Frame, value: Value) -> Value:
    text = present(frame, value)
    result = Scalars(pc.call_function(_ASCII_KERNELS[method], [text.array]), bool if method.startswith("is") else str)
    return patched(frame, result, beyond_ascii(text), getattr(str, method), text)


for _method in _ASCII_KERNELS:
    rule(f".{_method}", str)(partial(_by_ascii_kernel, _method))


@rule(".isascii", str)
def _is_ascii(frame: Frame, text: Value) -> Value:
    return from_numpy(~beyond_ascii(present(frame, text)))


@rule("builtins:len", (str, bytes))
def _length(frame: Frame, value: Value) -> Value:
    text = present(frame, value)
    if text.kind is bytes or text.is_ascii:
        return from_numpy(np.diff(bounds_of(text.array)))
    return Scalars(pc.utf8_length(text.array), int)


def _strip(kernel: str, frame: Frame, text: Value, characters: str = _SPACES) -> Value:
    return Scalars(pc.call_function(kernel, [operand(frame, text)], pc.TrimOptions(characters)), str)


for _method, _kernel in {".strip": "utf8_trim", ".lstrip": "utf8_ltrim", ".rstrip": "utf8_rtrim"}.items():
    rule(_method, str)(partial(_strip, _kernel))
    rule(_method, str, Known(str))(partial(_strip, _kernel))


def _has_affix(kernel: Any, frame: Frame, text: Value, affixes: Value) -> Value | None:
    known = constant_of(affixes)
    choices = known and (known.value if known.kind is tuple else (known.value,))
    if not choices or set(map(type, choices)) != {str}:
        return None
    array = present(frame, text).array
    return from_numpy(np.any([truth(frame, Scalars(kernel(array, choice), bool)) for choice in choices], axis=0))


rule(".startswith", str, (str, tuple))(partial(_has_affix, pc.starts_with))
rule(".endswith", str, (str, tuple))(partial(_has_affix, pc.ends_with))


@rule("in", str, str)
def _contains(frame: Frame, part: Value, text: Value) -> Value:
    if not isinstance(part, Constant):
        return in_python(frame, bool, operator.contains, text, part)
    # RE2 skips ahead with memchr, which Arrow's own search for a substring does not.
    return Scalars(pc.match_substring_regex(operand(frame, text), literal_pattern(part.value)), bool)


def literal_pattern(text: str) -> str:
    """Returns the pattern for RE2 that matches this text."""
    return "".join(f"\\x{{{ord(character):x}}}" for character in text)


@rule(".replace", str, Known(str), Known(str))
def _replace(frame: Frame, text: Value, old: str, new: str) -> Value | None:
    return Scalars(pc.replace_substring(operand(frame, text), old, new), str) if old else None


@rule(".split", str, Known(str))
def _split(frame: Frame, text: Value, separator: str) -> Value | None:
    if not separator:
        return None
    lengths, items = list_parts(pc.split_pattern(operand(frame, text), separator))
    return Sequence(Spans.packed(lengths, Scalars(items, str)))


@rule(".split", str)
def _words(frame: Frame, value: Value) -> Value:
    """The words are only counted, unless something looks at them."""
    text = present(frame, value)
    array = text.array if text.is_ascii else pc.replace_substring_regex(text.array, f"[{_WIDE_SPACES}]", " ")
    offsets, data = bounds_of(array), content(array)
    in_word = (data != 32) & (data - 9 > 4) & (data - 28 > 3)  # Bytes wrap round, so each test is one of a range.
    begins = np.append(in_word, False)
    begins[1:-1] &= ~in_word[:-1]
    first_bytes = offsets[offsets < len(data)]
    begins[first_bytes] = in_word[first_bytes]

    def words() -> Value:
        letters = data[in_word]
        return Scalars(from_bounds(letters, np.append(np.flatnonzero(begins[:-1][in_word]), len(letters))), str)

    return Sequence(Spans.packed(np.diff(np.flatnonzero(begins).searchsorted(offsets)), Pending(words)))


@rule(".join", Known(str), object)
def _join(frame: Frame, separator: str, parts: Value) -> Value | None:
    if isinstance(members := iterated(frame, parts).content, list):
        separated = [each for member in members for each in (Constant(separator), forced(member))][1:]
        return apply(frame, "concatenate", *separated) if members else Constant("")
    spans, inner = items_of(frame, parts)
    if spans.flat.kind is not str:
        return None
    lists = make_list(spans.lengths, present(inner, spans.flat).array, None)
    return Scalars(pc.binary_join(lists, literal(separator)), str)


@rule("+", str, str)
@rule("concatenate", ...)
def _concatenate(frame: Frame, *texts: Value) -> Value | None:
    if any(text.kind is not str for text in texts):
        return None
    parts = [operand(frame, text) for text in texts]
    return Scalars(pc.binary_join_element_wise(*parts, literal("")), str) if parts else Constant("")


@rule("slice", (str, bytes), _BOUND, _BOUND, Known(NoneType))
def _slice(frame: Frame, value: Value, start: int | None, stop: int | None, _: None) -> Value | None:
    text = present(frame, value)
    start, stop = start or 0, _LONGEST if stop is None else stop
    if max(abs(start), abs(stop)) > _LONGEST:
        return None
    if text.kind is bytes or text.is_ascii:
        return Scalars(
            pc.binary_slice(text.array.view(pa.large_binary()), start, stop).view(text.array.type), text.kind
        )
    return Scalars(pc.utf8_slice_codeunits(text.array, start, stop), str)


def _text_from_python(name: str, frame: Frame, *args: Value) -> Value:
    return in_python(frame, str, OPERATORS[name], *args)


rule("slice", str, ...)(partial(_text_from_python, "slice"))
rule("item", str, INTEGER)(partial(_text_from_python, "item"))
rule("%", str, object)(partial(_text_from_python, "%"))
rule("*", str, INTEGER)(partial(_text_from_python, "*"))


@rule(".encode", str)
@rule(".encode", str, Known(str))
def _encode(frame: Frame, text: Value, encoding: str = "utf-8") -> Value | None:
    is_utf8 = encoding.lower() in ("utf-8", "utf8")
    return Scalars(present(frame, text).array.view(pa.large_binary()), bytes) if is_utf8 else None


@rule("builtins:str", (str, int, bool))
@rule("builtins:format", (str, int, bool), Known(str))
def _as_text(frame: Frame, value: Scalars, spec: str = "") -> Value | None:
    if spec:
        return None
    array = pc.if_else(value.array, literal("True"), literal("False")) if value.kind is bool else value.array
    return filled(Scalars(array.cast(pa.large_string()), str), "None")


@rule(".format", Known(str), ..., keywords=True)
def _format(frame: Frame, template: str, /, *args: Value, **named: Value) -> Value | None:
    try:
        fields = list(Formatter().parse(template))
    except ValueError:
        return None
    names = [name for _, name, _, _ in fields if name is not None]
    given = {str(number): value for number, value in enumerate(args)} | named
    keys = iter(map(str, range(len(names))) if not any(names) else names)
    parts: list[Value] = []
    for before, name, spec, conversion in fields:
        parts.append(Constant(before))
        if name is not None:
            if (key := next(keys)) not in given or conversion or "{" in (spec or "") or not _is_plain(key, named):
                return None
            parts.append(apply(frame, "builtins:format", given[key], Constant(spec)))
    return apply(frame, "concatenate", *parts) if parts else Constant("")


@rule(".format_map", Known(str), MAPPINGS)
def _format_map(frame: Frame, template: str, mapping: Value) -> Value | None:
    if not isinstance(mapping, Dict):
        return None
    used = {key: forced(member) for key, member in mapping.members.items() if key in template}
    return _format(frame, template, **used)


def _is_plain(key: str, named: dict[str, Value]) -> bool:
    """Tells whether a field of a template is no more than an argument's name, or its number."""
    return key.isidentifier() if key in named else key.isdigit()
