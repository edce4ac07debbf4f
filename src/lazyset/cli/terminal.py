"""Text as a terminal gets it: never a command, and measured in columns."""

import unicodedata
from typing import TextIO

_JOINERS = "\u200c\u200d"
"""Invisible, but part of Persian words and of emoji."""
_UNSAFE = {"Cc", "Cf", "Cs", "Zl", "Zp"}


def encoding_of(stream: TextIO) -> str:
    return getattr(stream, "encoding", None) or "utf-8"


def can_encode(text: str, encoding: str) -> bool:
    try:
        text.encode(encoding)
    except UnicodeEncodeError:
        return False
    return True


def printable(text: str, encoding: str) -> str:
    """With an escape such as `\\x1b` for each control, each mark of direction, and whatever the encoding lacks."""
    if not text.isprintable():
        text = "".join(
            ascii(each)[1:-1] if unicodedata.category(each) in _UNSAFE and each not in _JOINERS else each
            for each in text
        )
    return text.encode(encoding, "backslashreplace").decode(encoding)


def width_of(text: str) -> int:
    return len(text) if text.isascii() else sum(map(_columns, text))


def cut(text: str, width: int, ellipsis: str) -> str:
    """At most `width` columns, which end in the ellipsis if anything is left out."""
    if width_of(text) <= width:
        return text
    room, end = width - len(ellipsis), 0
    while (room := room - _columns(text[end])) >= 0:
        end += 1
    return text[:end] + ellipsis[:width]


def _columns(character: str) -> int:
    # The vowels and final consonants of decomposed Hangul join the letter before them.
    if unicodedata.category(character) in ("Mn", "Me", "Cf") or "\u1160" <= character <= "\u11ff":
        return 0
    return 2 if unicodedata.east_asian_width(character) in ("W", "F") else 1
