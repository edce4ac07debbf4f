"""How a file separates and quotes its cells."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from lazyset.io.text import count_lines, whole_lines

_LINE_ENDS = {
    None: (rb"\r\n|\n|\r", b""),
    "\n": (rb"\r?\n", rb"|\r(?!\n)"),
    "\r": (rb"\r\n?", rb"|\n"),
    "\r\n": (rb"\r\n", rb"|\r(?!\n)|\n"),
}
"""For each `lineterminator`: what ends a line, and which other line breaks are then text."""
WHITE_SPACE = r"\s+"
# Text may follow a closing quote only within a line: across lines, it is two stray quotes eating rows.
_CELL = (
    b"%(lead)s(?:(?!%(quote)s)(?P<bare>%(bare)s)|%(quote)s(?P<short>%(short)s)%(quote)s(?P<rest>%(bare)s)"
    b"|%(quote)s(?P<inner>%(inner)s)%(quote)s)"
)
_ANY_CELL = re.sub(rb"\?P<\w+>", b"?:", _CELL)


class Record(NamedTuple):
    cells: list[bytes]
    """There are none in the lines that were passed over for a stray quote."""
    quoted: list[bool]
    start: int
    end: int
    line: int
    """The number of lines before it."""

    @property
    def filled(self) -> int:
        return sum(1 for cell in self.cells if cell.strip())

    @property
    def is_empty_line(self) -> bool:
        return len(self.cells) == 1 and not self.quoted[0] and not self.filled


class QuoteError(ValueError):
    way_out = "Close the quote. If quotes are ordinary characters in this file, pass quoting=3."

    def __init__(self, line: int) -> None:
        super().__init__("a quote opens a cell, and is not closed where a cell ends")
        self.line = line


@dataclass(frozen=True)
class Dialect:
    separator: str = ","
    quote: str | None = '"'
    escape: str | None = None
    doubles_quotes: bool = True
    comment: str | None = None
    skips_spaces: bool = False
    line_end: str | None = None
    skips_strays: bool = False
    width: int = 1

    def suits_arrow(self, text: bytes) -> bool:
        single = all(len(mark.encode()) == 1 for mark in (self.separator, self.quote, self.escape) if mark)
        has_usual_lines = self.line_end is None or (self.line_end == "\n" and b"\r" not in text)
        return single and has_usual_lines and not self.comment and not self.skips_spaces

    def whole_records(self, text: bytes) -> int:
        """Returns the length of the complete records at the start. A stray quote ends them, for `records` to report."""
        lines = whole_lines(text)
        if not any(mark and mark.encode() in text for mark in (self.quote, self.escape, self.line_end and "\r")):
            return lines
        end = self._records.match(text, self._well_quoted(text, lines), lines).end()  # type: ignore[union-attr]
        return end or (self._after_stray(text[:lines], 0) if self.starts_with_stray_quote(text[:lines]) else 0)

    def _well_quoted(self, text: bytes, stop: int) -> int:
        """Returns the length of the first records whose quotes only enclose cells. A line must end at `stop`.

        Among those, a record ends where a line does after an even number of quotes. That is far quicker than a pattern.
        """
        if not (stop and self.suits_arrow(text) and self.quote and self.doubles_quotes) or self.escape:
            return 0
        data, line_end = np.frombuffer(text, np.uint8, stop), text[stop - 1]
        quotes = np.flatnonzero(data == ord(self.quote))
        # A doubled quote counts as one that closes and one that opens. Before the first byte comes `data[-1]`.
        outside = quotes + 1
        outside[::2] -= 2
        is_border = np.zeros(256, bool)
        is_border[list(f"{self.separator}{self.quote}\r\n".encode())] = True
        strays = quotes[~is_border[data[outside]]]
        end = text.rfind(line_end, 0, strays[0] if len(strays) else stop) + 1
        while (count := quotes.searchsorted(end)) % 2:
            end = text.rfind(line_end, 0, quotes[count - 1]) + 1
        return end

    def starts_with_stray_quote(self, text: bytes) -> bool:
        return self._stray_quote.match(text) is not None

    def records(self, text: bytes, line: int = 0, *, comments: bool = False) -> Iterator[Record]:
        """Yields the records of the text. A line that is only a comment gives none, or with `comments` an empty one.

        The `csv` module cannot tell a quoted `"NA"` from a bare one, and takes neither comments nor long separators.
        """
        at = 0
        while at < len(text):
            start, cells, quoted = at, list[bytes](), []
            while True:
                if not (match := self._cell.match(text, at)):
                    if not self.skips_strays:
                        raise QuoteError(line + count_lines(text[start:at]))
                    at, cells = self._after_stray(text, at), []
                    break
                inner, bare = match["inner"] or match["short"] or b"", match["rest"] or match["bare"] or b""
                quoted.append(match["bare"] is None)
                cells.append(self._unescaped(inner, True) + self._unescaped(bare, False))
                at = match.end()
                if match["separator"] is None:
                    break
            if self.separator == WHITE_SPACE and len(cells) > 1 and not cells[-1] and not quoted[-1]:
                del cells[-1], quoted[-1]
            if comments or not (self.comment and text.startswith(self.comment.encode(), start)):
                yield Record(cells, quoted, start, at, line)
            line += text.count(b"\n", start, at) or text.count(b"\r", start, at)

    def _after_stray(self, text: bytes, at: int) -> int:
        """Returns the end of the line with a stray quote, and of the next ones that are too short to be rows."""
        if not self.skips_strays:
            return len(text)
        short = b"(?!(?:[^\r\n]*?%%(separator)s){%d})" % (self.width - 1)
        line = rb"[^\r\n]*+(?:\r\n?|\n|\Z)"
        return self._compiled(line + b"(?:" + short + line + b")*").match(text, at).end()  # type: ignore[union-attr]

    def _unescaped(self, text: bytes, quoted: bool) -> bytes:
        if self.escape:
            text = re.sub(re.escape(self.escape.encode()) + rb"(.)", rb"\1", text, flags=re.DOTALL)
        if quoted and self.quote and self.doubles_quotes:
            text = text.replace(self.quote.encode() * 2, self.quote.encode())
        return text

    @cached_property
    def _parts(self) -> dict[bytes, bytes]:
        """Returns the grammar's patterns. `inner` lies between quotes, `short` too but in one line, `bare` in none."""
        quote, escape, comment = (re.escape((mark or "").encode()) for mark in (self.quote, self.escape, self.comment))
        spaced = self.separator == WHITE_SPACE
        separator = rb"[ \t]+" if spaced else re.escape(self.separator.encode())
        first = rb" \t" if spaced else re.escape(self.separator.encode()[:1])
        escaped = b"|" + escape + b"." if escape else b""
        doubled = b"|" + quote * 2 if self.doubles_quotes else b""
        within = b"|(?!%s)[%s]" % (separator, first) if len(self.separator.encode()) > 1 and not spaced else b""
        end, breaks = _LINE_ENDS[self.line_end]
        return {
            b"lead": rb"[ \t]*+" if spaced else b" *+" if self.skips_spaces else b"",
            b"quote": quote or b"(?!)",
            b"inner": b"(?:[^%s%s]++%s%s)*+" % (quote or b"\0", escape, doubled, escaped),
            b"short": rb"(?:[^%s%s\r\n]++%s%s)*+" % (quote or b"\0", escape, doubled, escaped),
            b"bare": rb"(?:[^%s%s%s\r\n]++%s%s)*+" % (first, escape, comment, escaped, within + breaks),
            b"separator": separator,
            b"comment": b"(?:%s[^\r\n]*+)?+" % comment if comment else b"",
            b"end": end,
        }

    def _compiled(self, pattern: bytes) -> re.Pattern[bytes]:
        return re.compile(pattern % self._parts, re.DOTALL)

    @cached_property
    def _cell(self) -> re.Pattern[bytes]:
        return self._compiled(_CELL + rb"(?:(?P<separator>%(separator)s)|%(comment)s(?:%(end)s|\Z))")

    @cached_property
    def _records(self) -> re.Pattern[bytes]:
        cells = _ANY_CELL + b"(?:%(separator)s" + _ANY_CELL + b")*+"
        return self._compiled(b"(?:(?>" + cells + b"%(comment)s(?:%(end)s)))*+")

    @cached_property
    def _stray_quote(self) -> re.Pattern[bytes]:
        stray = b"%(lead)s(?!%(quote)s%(short)s%(quote)s)%(quote)s%(inner)s%(quote)s"
        before, after = b"(?:" + _ANY_CELL + b"%(separator)s)*+", b"(?!%(separator)s|%(comment)s(?:%(end)s|$))"
        return self._compiled(before + stray + after)
