"""The style of a table, and text that a terminal shows as it is and never takes for a command."""

import sys
import unicodedata
from typing import NamedTuple, TextIO

_JOINERS = "\u200c\u200d"
"""These are invisible, but part of Persian words and of emoji."""
_UNSAFE = {"Cc", "Cf", "Cs", "Zl", "Zp"}


class Style(NamedTuple):
    keyed: bool = False
    """Whether a table's first column names the rows, so that every band repeats it."""
    uncut: bool = False
    """Whether the columns may run past the width of the terminal."""
    digits: int = 12
    remedy: str = "To see all, pass --format jsonl."
    """What to say if there is no room for some columns."""


def printable(text: str, stream: TextIO) -> str:
    """Returns the text with escapes such as `\\x1b` for controls, marks of direction and what the encoding lacks."""
    if not text.isprintable():
        text = "".join(
            ascii(each)[1:-1] if unicodedata.category(each) in _UNSAFE and each not in _JOINERS else each
            for each in text
        )
    encoding = getattr(stream, "encoding", None) or "utf-8"
    return text.encode(encoding, errors="backslashreplace").decode(encoding)


def can_print(text: str) -> bool:
    """Tells whether standard output takes the text without an escape."""
    return printable(text, sys.stdout) == text
