"""Finding a file's separator, from the option or from its first lines."""

import re
from itertools import islice
from statistics import mode

from lazyset.io.formats.csv.dialect import WHITE_SPACE, Dialect
from lazyset.io.text import TextReader

SEPARATORS = ",;\t|"
SAMPLED_RECORDS = 30
_ESCAPE = re.compile(r"\\([\Wt])")
_SPECIAL = re.compile(r"[\\.^$*+?{}\[\]|()]")


def given_separator(given: str, head: bytes) -> str:
    """Returns the separator that `sep=` means.

    pandas takes several characters for a regular expression. Of those, only escaped text and `\\s+` are read.
    """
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
    """Returns the separator that the first line and most others have equally often, or else the dialect's.

    `csv.Sniffer` picks one silently where two fit, gives up on short rows, and takes a `;` that only ends lines.
    """
    lines, default = _bare_lines(head, dialect), dialect.separator
    found = [mark for mark in SEPARATORS if any(mark in line.rstrip(mark) for line in lines)]
    counts = {mark: [line.count(mark) for line in lines] for mark in sorted(found, key=default.__ne__)}
    usual = [mark for mark, count in counts.items() if count[0] == mode(count) > 0]
    even = [mark for mark in usual if len(lines) > 1 and len(set(counts[mark])) == 1]
    # Beside a real separator, one that a space always follows is punctuation.
    even = [mark for mark in even if mark == default or re.search(f"[{mark}](?! )", "\n".join(lines))]
    # Text is full of commas, but seldom has tabs.
    if len(even) > 1 and not even[0] == default == "\t":
        problem = f"both {even[0]!r} and {even[1]!r} cut every line alike"
        raise reader.unreadable("its header", problem, f"Pass sep={even[0]!r} or sep={even[1]!r}.")
    if usual:
        return even[0] if even else max(usual, key=lambda mark: counts[mark][0])
    # Rows may be short, so only a first line that alone has the default can be a title.
    if may_have_title and not all(default in line for line in lines[:2]):
        return next((mark for mark in found if _is_below_a_title(lines, mark)), default)
    return default


def _bare_lines(head: bytes, dialect: Dialect) -> list[str]:
    """Returns the first lines that are not blank, without comments, and with a word for each quoted cell."""
    quote, escape, comment = (re.escape(mark or "") for mark in (dialect.quote, dialect.escape, dialect.comment))
    text = re.sub(f"(?s){escape}.", "_", head.decode()) if escape else head.decode()
    quoted = rf"(?<![^{SEPARATORS} \r\n])(?:{quote}[^{quote}]*(?:{quote}|$))+"
    text = re.sub(quoted, lambda cell: f"_{cell.start()}", text) if quote else text
    text = re.sub(f"{comment}[^\r\n]*", "", text) if comment else text
    return list(islice((line for line in re.split(r"[\r\n]", text) if line.strip(f"{SEPARATORS} ")), SAMPLED_RECORDS))


def _is_below_a_title(lines: list[str], separator: str) -> bool:
    """Returns whether the lines with the separator are a table with a header, and not text that has that character."""
    rows = [line.split(separator) for line in lines if separator in line]
    if separator in lines[0] or len(rows) < 2 or len(set(map(len, rows))) > 1 or len(lines) > len(rows) + 3:
        return False
    names = [name for name, below in zip(*rows[:2], strict=True) if name[:1].strip() and name != below]
    is_wide, is_last = len(rows[0]) > 2, all(separator in line for line in lines[-len(rows) :])
    is_long = len(rows) > 2 or any(map(str.isdigit, rows[1]))
    return len(names) > len(rows[0]) / 2 and is_long and (is_wide or is_last)


def _is_pattern(text: str) -> bool:
    """Returns whether the text is meant as a regular expression. `||` would match anywhere, so it is not."""
    try:
        return re.match(text, "") is None or "\\" in text
    except re.error:
        return False
