"""A file's separator, from the option or by looking."""

import re
from collections import Counter
from dataclasses import dataclass, replace
from itertools import islice

from lazyset.io.formats.csv.dialect import WHITE_SPACE, Dialect, QuoteError, Record
from lazyset.io.text import TextReader

SEPARATORS = ",;\t|"
SAMPLED_RECORDS = 30
_MOST_TITLE_LINES = 3
_ESCAPE = re.compile(r"\\([\Wt])")
_SPECIAL = re.compile(r"[\\.^$*+?{}\[\]|()]")


def given_separator(given: str, head: bytes) -> str:
    """pandas takes several characters for a regular expression. Of those, only escaped text and `\\s+` are read."""
    if len(given) == 1 or given == WHITE_SPACE or given.encode() in head:
        return given
    if not _SPECIAL.search(_ESCAPE.sub("", given)):
        return _ESCAPE.sub(lambda match: match[1].replace("t", "\t"), given)
    if _is_pattern(given):
        raise ValueError(
            f"sep={given!r} is a regular expression, and the only one that lazyset takes is r'\\s+'. Give the "
            "separator's own characters, with skipinitialspace=True if spaces follow it."
        )
    return given


def guess_separator(reader: TextReader, head: bytes, dialect: Dialect, *, may_have_title: bool) -> str:
    """The one that cuts the header and most lines alike. The dialect's own is preferred."""
    cuts = [_Cut.of(head, replace(dialect, separator=separator)) for separator in SEPARATORS]
    preferred = cuts[SEPARATORS.index(dialect.separator)]
    even = [cut for cut in cuts if cut.is_even and (cut is preferred or not cut.is_prose)]
    # Text is full of commas, but seldom has tabs.
    if len(even) > 1 and not (preferred in even and preferred.separator == "\t"):
        first, second = (cut.separator for cut in even[:2])
        problem = f"both {first!r} and {second!r} cut every line alike"
        raise reader.unreadable("its header", problem, f"Pass sep={first!r} or sep={second!r}.")
    if even and preferred not in even:
        return even[0].separator
    if preferred.fits_header:
        return preferred.separator
    return max(cuts, key=lambda cut: (cut.share(may_have_title), cut is preferred, cut.width)).separator


@dataclass(frozen=True)
class _Cut:
    """The first lines, as one separator cuts them."""

    separator: str
    records: list[Record]
    widths: list[int]
    """Of the records, and then 0 if a quote that is not closed came next."""
    splits_quotes: bool

    @classmethod
    def of(cls, head: bytes, dialect: Dialect) -> "_Cut":
        records, broken = [], False
        try:
            for record in islice(dialect.records(head), SAMPLED_RECORDS):
                if record.filled:
                    records.append(record)
        except QuoteError:
            broken = True
        cells = (cell for record in records for cell in zip(record.cells, record.quoted, strict=True))
        quote = (dialect.quote or "").encode()
        splits_quotes = bool(quote) and any(
            cell.endswith(quote) and cell.count(quote) % 2 for cell, quoted in cells if not quoted
        )
        widths = [len(record.cells) for record in records]
        return cls(dialect.separator, records, [*widths, 0] if broken else widths, splits_quotes)

    @property
    def width(self) -> int:
        return Counter(self.widths or [1]).most_common(1)[0][0]

    @property
    def is_even(self) -> bool:
        return len(self.widths) > 1 and self.width > 1 and len(set(self.widths)) == 1 and not self.splits_quotes

    @property
    def is_prose(self) -> bool:
        return all(cell.startswith(b" ") for record in self.records for cell in record.cells[1:])

    @property
    def fits_header(self) -> bool:
        """Rows may be short, but a first line that alone has the separator is a title."""
        return bool(self.widths) and self.widths[0] == max(self.widths) > 1 and self.widths[1:2] != [1]

    def share(self, may_have_title: bool) -> float:
        """Of the lines that are as wide as the header."""
        if may_have_title and self._is_below_a_title:
            return 1 - self.widths.count(1) / len(self.widths)
        if self.width == 1 or self.widths[0] != self.width:
            return 0
        return self.widths.count(self.width) / len(self.widths)

    @property
    def _is_below_a_title(self) -> bool:
        """As opposed to one column of text, in which a separator is just a character."""
        if self.widths[:1] != [1] or len(set(self.widths)) != 2 or 0 in self.widths:
            return False
        width, titles = max(self.widths), self.widths.count(1)
        rows = len(self.widths) - titles
        if width > 2 and rows >= 3 and titles <= _MOST_TITLE_LINES:
            return True
        if self.is_prose or 1 in self.widths[titles:] or titles > max(rows, _MOST_TITLE_LINES):
            return False
        return rows >= 3 or (rows == 2 and any(cell.isdigit() for cell in self.records[-1].cells))


def _is_pattern(text: str) -> bool:
    """`||` would match anywhere, so it must mean itself."""
    try:
        return re.match(text, "") is None or "\\" in text
    except re.error:
        return False
