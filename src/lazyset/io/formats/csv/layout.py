"""Finding a file's separator and header. Where they are ambiguous, the error names the option to pass."""

import csv
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

from lazyset.errors import UnsupportedError, require_columns
from lazyset.io.column_names import distinct
from lazyset.io.formats.csv.dialect import WHITE_SPACE, Dialect, QuoteError, Record
from lazyset.io.formats.csv.separator import SAMPLED_RECORDS, find_separator, given_separator
from lazyset.io.limits import check_column_count
from lazyset.io.text import TextReader

_EXCEL_HINT = re.compile(rb'"?sep=([^\r\n"])"?\r?\n', re.IGNORECASE)
_WEB_PAGE = re.compile(rb"\s*<(!doctype html|html)[\s>]", re.IGNORECASE)


@dataclass(frozen=True)
class Layout:
    dialect: Dialect
    guessed: bool
    """Whether the separator was found by looking, and is not the one that the file's name suggests."""
    width: int
    columns: dict[str, int]
    """The index in a record of each column that is kept."""
    offset: int | None
    """The byte at which the rows begin, or None if there are none."""
    line: int
    """The number of lines before the rows."""
    skipped_lines: frozenset[int] = frozenset()
    """The first line of each later record that `skiprows` names."""


def find_layout(reader: TextReader) -> Layout:
    options, head = reader.options, reader.head()
    names = options["names"] if options["column_names"] is None else options["column_names"]
    unaided = options["header"] == "infer" and names is None
    if unaided and _WEB_PAGE.match(head):
        way_out = "Check the URL and whether it needs a login, or pass header=0 if it is CSV."
        raise reader.unreadable("line 1", "this is a web page", way_out)
    header = _header_row(options["header"], names)
    given, hint = options["delimiter"] or options["sep"], _EXCEL_HINT.match(head)
    skipped = _rows_to_skip(options["skiprows"], bool(hint))
    quote = None if options["quoting"] == csv.QUOTE_NONE else options["quotechar"]
    others = (options[name] for name in ("escapechar", "doublequote", "comment", "skipinitialspace", "lineterminator"))
    usual = "\t" if reader.file.extension == ".tsv" else ","
    dialect = replace(Dialect(usual, quote, *others), skips_strays=options["on_bad_lines"] != "error")
    if given or hint:
        separator = given_separator(given or (hint[1].decode() if hint else ""), head)
        is_long = len(separator) > 1 and separator != WHITE_SPACE  # As in pandas, quotes are then text.
        dialect = replace(dialect, separator=separator, quote=None if is_long else dialect.quote)
    elif names is None or len(names) > 1 or options["usecols"] is not None:
        if skipped or header:
            # Where a quoted cell ends is not known before the separator is.
            top = next(_table(reader, replace(dialect, quote=None), skipped, header), None)
            head = reader.head(top.start, top.line) if top else b""
        has_names = header is not None or names is not None
        separator = find_separator(reader, head, dialect, has_names=has_names, may_have_title=unaided)
        dialect = replace(dialect, separator=separator)
    most = min(SAMPLED_RECORDS, 1 + (options["nrows"] or SAMPLED_RECORDS))
    if not (sample := list(islice(_table(reader, dialect, skipped, header), most))):
        return Layout(dialect, False, len(names or ()), {name: n for n, name in enumerate(names or ())}, None, 0)
    first = sample[0]
    if unaided and options["skiprows"] is None and options["index_col"] is None:
        _refuse_a_title(reader, sample, dialect, bool(hint))
    check_column_count(len(first.cells))
    line, offset = first.line, first.start
    if header is not None:
        # The sample leaves out rows of empty cells, and what becomes of those is for the scan to say.
        second = next((record for record in _records(reader, dialect) if record.start >= first.end), None)
        line, offset = (second.line, second.start) if second else (first.line + 1, first.end)
        if options["index_col"] in (0, [0]) and options["index_col"] is not False and second:
            # R gives the column of row names no cell in the header.
            first = first._replace(cells=[b""] * (len(second.cells) == len(first.cells) + 1) + first.cells)
    width, columns = _columns(first, header is not None, names, options)
    guessed, dialect = not given and dialect.separator != usual, replace(dialect, width=width)
    return Layout(dialect, guessed, width, columns, offset, line, _skipped_lines(reader, dialect, skipped, line))


def _table(reader: TextReader, dialect: Dialect, skipped: Collection[int], header: int | None) -> Iterator[Record]:
    """Yields the records from the header on."""
    records = (
        record
        for number, record in enumerate(_records(reader, dialect))
        if number not in skipped and (record.filled or (header is None and record.cells and not record.is_empty_line))
    )
    return islice(records, header or 0, None)


def _skipped_lines(reader: TextReader, dialect: Dialect, skipped: Collection[int], start: int) -> frozenset[int]:
    if not skipped or (isinstance(skipped, range) and skipped == range(len(skipped))):
        return frozenset()
    records = enumerate(islice(_records(reader, dialect), max(skipped) + 1))
    return frozenset(record.line for number, record in records if number in skipped and record.line >= start)


def _records(reader: TextReader, dialect: Dialect) -> Iterator[Record]:
    """Yields the records with their offsets in the file, and raises at a stray quote."""
    for batch in reader.batches(0, 0, dialect.whole_records):
        try:
            for record in dialect.records(batch.text, batch.line, comments=True):
                yield record._replace(start=batch.offset + record.start, end=batch.offset + record.end)
        except QuoteError as error:
            raise reader.unreadable(f"line {error.line + 1}", error) from None


def _refuse_a_title(reader: TextReader, sample: list[Record], dialect: Dialect, hinted: bool) -> None:
    widest = max(record.filled for record in sample)
    header = next(record for record in sample if record.filled == widest or record.filled > max(2, widest // 2))
    first = sample[0]
    has_names = not all(re.fullmatch(rb"[-\d.]*", cell) for cell in header.cells)
    is_sparse = first.filled <= max(1, widest // 3)
    if header is not first and first.cells[0].strip() and is_sparse and has_names:
        above = sum(record.start < header.start for record in islice(_records(reader, dialect), header.line))
        raise reader.unreadable(
            f"line {first.line + 1}",
            f"this looks like a title, with the header in line {header.line + 1}",
            f"Pass skiprows={above - hinted} to start there, or header=0 if the first line is the header.",
        )


def _header_row(header: Any, names: Any) -> int | None:
    if header == "infer":
        return 0 if names is None else None
    row = header[0] if isinstance(header, list | tuple) and len(header) == 1 else header
    if not (row is None or type(row) is int):
        raise UnsupportedError(f"header must be one row number or None, not {header!r}.")
    return row


def _rows_to_skip(skiprows: Any, hinted: bool) -> Collection[int]:
    """Returns the numbers of the records to skip. A `sep=` line is among them, and `skiprows` does not count it."""
    if skiprows is None or type(skiprows) is int:
        return range((skiprows or 0) + hinted)
    if callable(skiprows):
        raise UnsupportedError(
            "skiprows takes a number or a list of numbers. For a function, use filter after loading."
        )
    return {*range(hinted), *(number + hinted for number in skiprows)}


def _columns(first: Record, is_header: bool, names: Any, options: dict[str, Any]) -> tuple[int, dict[str, int]]:
    """Returns the width of a record, and the index of each column that is kept."""
    width, wanted = len(first.cells), options["usecols"]
    if names is None:
        header = [cell.decode() for cell in first.cells] if is_header else list(map(str, range(width)))
        return width, _kept(distinct(header), options)
    names = distinct(list(map(str, names)))
    if not isinstance(wanted, Collection) or not len(wanted) == len(names) < width:
        return len(names), _kept(names, options)
    # The names are those of the chosen columns only.
    numbered = all(isinstance(key, int) and 0 <= key < width for key in wanted)
    places = sorted(wanted) if numbered else range(width)
    kept = _kept(names, options | {"usecols": None} if numbered else options)
    return width, {name: places[place] for name, place in kept.items()}


def _kept(names: list[str], options: dict[str, Any]) -> dict[str, int]:
    def named(keys: Any, among: list[str]) -> list[str]:
        listed: list[Any] = [keys] if isinstance(keys, str | int) else list(keys)
        chosen: list[Any] = [among[key] if isinstance(key, int) and key < len(among) else key for key in listed]
        require_columns(chosen, among)
        return chosen

    wanted, index = options["usecols"], options["index_col"]
    chosen = set(names if wanted is None else filter(wanted, names) if callable(wanted) else named(wanted, names))
    columns = {name: place for place, name in enumerate(names) if name in chosen}
    # `datasets` turns pandas' index back into columns, after the others.
    for level, name in enumerate([] if index is None or index is False else named(index, list(columns))):
        columns[f"__index_level_{level}__" if name.startswith("Unnamed: ") else name] = columns.pop(name)
    return columns
