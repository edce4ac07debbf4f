"""Stored values as the JSON that the browser draws: briefly for a cell, and in full for an opened row."""

import json
from collections.abc import Mapping
from typing import Any

from lazyset.display.cells import CellFormatter, decoded, is_numeric
from lazyset.display.media import Embedder
from lazyset.display.text import counted, cut, visible
from lazyset.features import ClassLabel, Feature, Json, List, Value
from lazyset.features.class_label import UNLABELLED
from lazyset.features.dtypes import is_text
from lazyset.features.media.base import Media
from lazyset.features.types import has_media

Shown = dict[str, Any]

_SPEAKERS, _WORDS = ("role", "from"), ("content", "value", "text")
_CELL_CHARACTERS, _CELL_ITEMS = 200, 2
_ROW_CHARACTERS, _ROW_ITEMS = 1_000_000, 1_000
_MOST_BYTES_PARSED = 8_000_000


class Values:
    """Turns the values of one page into JSON. Their media share a budget."""

    def __init__(self, embedder: Embedder, *, full: bool = False) -> None:
        self._embedder, self._full = embedder, full
        self._characters = _ROW_CHARACTERS if full else _CELL_CHARACTERS
        self._items = _ROW_ITEMS if full else _CELL_ITEMS
        self._cells = CellFormatter(self._characters, digits=17 if full else 6)

    def shown(self, value: Any, feature: Feature) -> Shown:
        if not value.is_valid:
            return {"kind": "null", "text": "null"}
        if isinstance(feature, Media):
            path = value["path"].as_buffer()
            drawing = self._embedder.draw(feature, value["bytes"].as_buffer(), None if path is None else decoded(path))
            return drawing._replace(caption=visible(drawing.caption))._asdict()
        if isinstance(feature, ClassLabel):
            name = "unlabelled" if value.as_py() == UNLABELLED else self._text(value, feature)
            return {"kind": "label", "text": name}
        if turns := _turns(value, feature):
            first = list(map(self._turn, turns[: self._items]))
            return {"kind": "chat", "turns": first, "more": self._more(turns, "turn")}
        if has_media(feature) or (self._full and _has_parts(feature)):
            if isinstance(feature, dict):
                fields = [[visible(name), self.shown(value[name], member)] for name, member in feature.items()]
                return {"kind": "fields", "fields": fields}
            if isinstance(feature, List):
                items = [self.shown(item, feature.feature) for item in value.values[: self._items]]
                return {"kind": "list", "items": items, "more": self._more(value.values, "item")}
        if self._full and isinstance(feature, Json) and (parsed := _parsed(value)) is not None:
            return {"kind": "text", "text": self._cut(json.dumps(parsed, ensure_ascii=False, indent=2))}
        return {"kind": "number" if is_numeric(feature) else "text", "text": self._text(value, feature)}

    def _text(self, value: Any, feature: Feature) -> str:
        return visible(self._cells.format(value, feature), lines=self._full)

    def _cut(self, text: str) -> str:
        return visible(cut(text, self._characters), lines=self._full)

    def _more(self, items: Any, noun: str) -> str:
        return counted(len(items) - self._items, f"more {noun}") if len(items) > self._items else ""

    def _turn(self, turn: Mapping[str, Any]) -> dict[str, str]:
        speaker = next(name for name in _SPEAKERS if isinstance(turn.get(name), str))
        words = next((name for name in _WORDS if isinstance(turn.get(name), str)), None)
        rest = {name: each for name, each in turn.items() if name not in (speaker, words) and each is not None}
        extra = json.dumps(rest, ensure_ascii=False, indent=2 if self._full else None, default=str) if rest else ""
        texts = {"role": turn[speaker], "text": turn[words] if words else "", "extra": extra}
        return {name: self._cut(text) for name, text in texts.items()}


def _has_parts(feature: Feature) -> bool:
    """Tells whether an opened value is laid out part by part. A list of numbers or labels reads better as one line."""
    if not isinstance(feature, List):
        return isinstance(feature, dict)
    item = feature.feature
    return isinstance(item, Json) or (isinstance(item, Value) and is_text(item.pa_type)) or _has_parts(item)


def _parsed(value: Any) -> Any:
    """Returns what a `Json` value holds, or None if it is too large or is not JSON."""
    text = getattr(value, "value", value).as_buffer() if value.is_valid else None
    try:
        return json.loads(decoded(text)) if text is not None and text.size <= _MOST_BYTES_PARSED else None
    except (ValueError, RecursionError):
        return None


def _turns(value: Any, feature: Feature) -> list[dict[str, Any]] | None:
    """Returns the turns of a chat, or None for any other value."""
    item = feature.feature if isinstance(feature, List) else None
    if isinstance(feature, Json):
        turns = _parsed(value)
    elif isinstance(item, Json):
        turns = list(map(_parsed, value.values))
    elif isinstance(item, dict) and not item.keys().isdisjoint(_SPEAKERS) and not has_media(item):
        turns = [turn.is_valid and {name: _plain(turn[name], item[name]) for name in item} for turn in value.values]
    else:
        return None
    is_chat = isinstance(turns, list) and all(map(_is_turn, turns))
    return turns if is_chat and any(not turn.keys().isdisjoint(_WORDS) for turn in turns) else None


def _plain(value: Any, feature: Feature) -> Any:
    if isinstance(feature, ClassLabel) and value.is_valid:
        return CellFormatter(_CELL_CHARACTERS, digits=6).format(value, feature)
    return _parsed(value) if isinstance(feature, Json) else value.as_py()


def _is_turn(turn: Any) -> bool:
    return isinstance(turn, dict) and any(isinstance(turn.get(name), str) for name in _SPEAKERS)
