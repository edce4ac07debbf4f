"""Rules for regular expressions. RE2 runs those that mean the same to it, and Python the others."""

import re
from dataclasses import dataclass
from functools import lru_cache, partial
from re import _parser  # type: ignore[attr-defined]
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lazyset.features.arrays import to_mask
from lazyset.udf.compiler.frame import Frame
from lazyset.udf.compiler.rules.operands import present
from lazyset.udf.compiler.rules.python import in_python, patched
from lazyset.udf.compiler.rules.table import Known, apply, rule
from lazyset.udf.compiler.rules.text import beyond_ascii, literal_pattern
from lazyset.udf.compiler.values import Constant, Scalars, Untranslatable, Value

_MOST_REPEATS = 100
_CLASSES = {"DIGIT": "0-9", "WORD": "0-9A-Z_a-z", "SPACE": r"\x09-\x0d\x1c-\x20"}
_ANCHORS = {"search": "{}", "match": r"\A(?:{})", "fullmatch": r"\A(?:{})\z"}


@dataclass
class _Translation:
    """A pattern in RE2's syntax, and the texts for which it is not the same."""

    flags: int
    pattern: str = ""
    only_for_ascii: bool = False
    not_before_a_last_newline: bool = False

    def differs_on(self, text: Scalars) -> np.ndarray:
        differs = beyond_ascii(text) if self.only_for_ascii else np.zeros(len(text.array), bool)
        return differs | to_mask(pc.ends_with(text.array, "\n")) if self.not_before_a_last_newline else differs

    def of(self, nodes: Any) -> str:
        return "".join(self._node(operation.name, argument) for operation, argument in nodes)

    def _node(self, name: str, argument: Any) -> str:
        match name, argument:
            case "LITERAL", code:
                return self._character(code)
            case "NOT_LITERAL", code:
                return f"[^{self._character(code)}]"
            case "ANY", _:
                return "(?s:.)" if self.flags & re.DOTALL else r"[^\n]"
            case "IN", members:
                return f"[{''.join(self._member(operation.name, each, len(members)) for operation, each in members)}]"
            case "BRANCH", (_, choices):
                return f"(?:{'|'.join(map(self.of, choices))})"
            case "SUBPATTERN", (_, 0, 0, inner):
                return f"(?:{self.of(inner)})"
            case "MAX_REPEAT" | "MIN_REPEAT", (least, most, inner) if inner.getwidth()[0]:
                is_endless = most is _parser.MAXREPEAT
                if (least if is_endless else most) <= _MOST_REPEATS:
                    return f"(?:{self.of(inner)}){{{least},{'' if is_endless else most}}}{'?' * (name == 'MIN_REPEAT')}"
            case "AT", place:
                return self._anchor(place.name)
        raise Untranslatable(name)

    def _member(self, name: str, argument: Any, among: int) -> str:
        if name == "NEGATE":
            return "^"
        if name in ("LITERAL", "RANGE"):
            return "-".join(map(self._character, argument if name == "RANGE" else [argument]))
        self.only_for_ascii = True
        is_negated, category = "_NOT_" in argument.name, argument.name.rpartition("_")[2]
        if is_negated and among > 1:
            raise Untranslatable(argument.name)
        return "^" * is_negated + _CLASSES[category]

    def _character(self, code: int) -> str:
        if 0xD800 <= code <= 0xDFFF or (code > 0x7F and self.flags & re.IGNORECASE):
            raise Untranslatable("a character that RE2 may read otherwise")
        return literal_pattern(chr(code))

    def _anchor(self, name: str) -> str:
        in_lines = self.flags & re.MULTILINE
        self.only_for_ascii |= name == "AT_BOUNDARY"
        self.not_before_a_last_newline |= name == "AT_END" and not in_lines
        anchors = {"AT_BEGINNING_STRING": r"\A", "AT_END_STRING": r"\z", "AT_BOUNDARY": r"\b"}
        anchors |= {"AT_BEGINNING": "(?m:^)" if in_lines else r"\A", "AT_END": "(?m:$)" if in_lines else r"\z"}
        if name not in anchors:
            raise Untranslatable(name)
        return anchors[name]


@lru_cache(maxsize=256)
def _translated(pattern: re.Pattern[str]) -> _Translation | None:
    """Returns None for a pattern that can match the empty text, since the two libraries go on differently then."""
    if not isinstance(pattern.pattern, str) or pattern.flags & re.ASCII:
        return None
    tree, ignores_case = _parser.parse(pattern.pattern, pattern.flags), bool(pattern.flags & re.IGNORECASE)
    translation = _Translation(pattern.flags, only_for_ascii=ignores_case)
    try:
        translation.pattern = f"(?{'i' * ignores_case}:{translation.of(tree)})"
    except Untranslatable:
        return None
    return translation if tree.getwidth()[0] else None


def _find(method: str, frame: Frame, pattern: re.Pattern[str], value: Value) -> Value:
    """Only whether there is a match is kept, so any use of its groups leaves the function to Python."""
    text = present(frame, value)

    def is_found(text: str) -> bool:
        return getattr(pattern, method)(text) is not None

    found: Any
    if translation := _translated(pattern):
        found = Scalars(pc.match_substring_regex(text.array, _ANCHORS[method].format(translation.pattern)), bool)
        found = patched(frame, found, translation.differs_on(text), is_found, text)
    else:
        found = in_python(frame, bool, is_found, text)
    return Scalars(pc.if_else(found.array, found.array, pa.NA), re.Match)


@rule(".sub", Known(re.Pattern), Known(str), str)
def _substitute(frame: Frame, pattern: re.Pattern[str], new: str, value: Value) -> Value | None:
    if "\\" in new or not (translation := _translated(pattern)):
        return None
    text = present(frame, value)
    replaced = Scalars(pc.replace_substring_regex(text.array, translation.pattern, new), str)
    return patched(frame, replaced, translation.differs_on(text), partial(pattern.sub, new), text)


def _as_method(method: str, frame: Frame, pattern: Value, *args: Value, **options: Value) -> Value | None:
    """`re.search(pattern, text)` is `re.compile(pattern).search(text)`."""
    count = 2 if method == "sub" else 1
    flags = [*args[count:], *options.values()]
    if options.keys() - {"flags"} or len(flags) > 1 or (method == "sub" and args[count:]):
        return None
    compiled = apply(frame, "re:compile", pattern, *flags)
    return apply(frame, f".{method}", compiled, *args[:count]) if isinstance(compiled, Constant) else None


for _method in _ANCHORS:
    rule(f".{_method}", Known(re.Pattern), str)(partial(_find, _method))
for _method in (*_ANCHORS, "sub"):
    rule(f"re:{_method}", (str, re.Pattern), ..., keywords=True)(partial(_as_method, _method))
