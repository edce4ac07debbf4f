"""Finding a file's separator, from the option or from its first lines."""

import re
import warnings
from itertools import dropwhile, islice

from lazyset.errors import DataWarning, UnsupportedError
from lazyset.io.formats.csv.dialect import WHITE_SPACE, Dialect
from lazyset.io.text import TextReader

SEPARATORS = ",;\t|"
SAMPLED_RECORDS = 30
_NAME = re.compile(r"[^\W\d][\w .()/%-]*")
_ESCAPE = re.compile(r"\\([\Wt])")
_SPECIAL = re.compile(r"[\\.^$*+?{}\[\]|()]")


def given_separator(given: str, head: bytes) -> str:
    """Returns the separator that `sep=` means.

    pandas takes several characters for a regular expression. Of those, only escaped text and `\\s+` are read.
    """
    if len(given) == 1 or given == WHITE_SPACE or given.encode() in head:
        return given
    if _SPECIAL.search(_ESCAPE.sub("", given).strip("|")):
        raise UnsupportedError(
            f"sep={given!r} is a regular expression, and the only one that lazyset takes is r'\\s+'. Give the "
            "separator's own characters, with skipinitialspace=True if spaces follow it."
        )
    return _ESCAPE.sub(lambda match: match[1].replace("t", "\t"), given)


def find_separator(reader: TextReader, head: bytes, dialect: Dialect, *, has_names: bool, may_have_title: bool) -> str:
    """Returns the one of `SEPARATORS` that stands between cells of the first line, or with none the dialect's.

    Of several, it is the one that the next lines have just as often. `csv.Sniffer` would choose silently where two fit.
    """
    lines, default = _bare_lines(head, dialect) or [""], dialect.separator
    marks = [mark for mark in sorted(SEPARATORS, key=default.__ne__) if mark in lines[0].rstrip(mark + " ")]
    even = [mark for mark in marks if len({line.count(mark) for line in lines}) == 1]
    if not has_names:  # The first line is data, so a mark in it proves nothing. Prompts are full of bars.
        if even == ["|"]:
            warnings.warn(f"{str(reader.file)!r} is read as one column. Pass sep='|' to cut it.", DataWarning, 2)
        marks = even = [mark for mark in even if mark != "|"]
    if may_have_title and not even and (below := _separator_below_a_title(lines)):
        return below
    found = even or marks
    if len(found) > 1 and not (found[0] == default and (default == "\t" or not even or len(lines) == 1)):
        problem = f"both {found[0]!r} and {found[1]!r} may be its separator"
        raise reader.unreadable("its header", problem, f"Pass sep={found[0]!r} or sep={found[1]!r}.")
    return found[0] if found else default


def _bare_lines(head: bytes, dialect: Dialect) -> list[str]:
    """Returns the first lines that are not blank, without comments, and with a word for each quoted cell."""
    quote, escape, comment = (re.escape(mark or "") for mark in (dialect.quote, dialect.escape, dialect.comment))
    text = re.sub(f"(?s){escape}.", "_", head.decode()) if escape else head.decode()
    quoted = rf"(?<![^{SEPARATORS} \r\n])(?:{quote}[^{quote}]*(?:{quote}|$))+"
    text = re.sub(quoted, lambda cell: f"_{cell.start()}", text) if quote else text
    text = re.sub(f"{comment}[^\r\n]*", "", text) if comment else text
    return list(islice((line for line in re.split(r"[\r\n]", text) if line.strip(f"{SEPARATORS} ")), SAMPLED_RECORDS))


def _separator_below_a_title(lines: list[str]) -> str | None:
    """Returns the separator of a table that begins further down, with a line of names. Its title is refused later."""
    for mark in SEPARATORS:
        table = list(dropwhile(lambda line: mark not in line, lines))  # noqa: B023
        has_names = table and all(_NAME.fullmatch(name) for name in table[0].split(mark))
        if has_names and 2 < len(table) < len(lines) and len({line.count(mark) for line in table}) == 1:
            return mark
    return None
