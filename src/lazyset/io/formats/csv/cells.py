"""Parsing a batch of records into columns of text. Python first tidies a batch that pyarrow would misread."""

import csv
import re
import warnings
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.csv

from lazyset.errors import DataWarning
from lazyset.features.arrays import single_array
from lazyset.io.formats.csv.columns import null_words
from lazyset.io.formats.csv.dialect import Dialect, QuoteError, Record
from lazyset.io.formats.csv.layout import Layout
from lazyset.io.text import TextBatch, TextReader

_TIDY = Dialect()


class Cells:
    def __init__(self, reader: TextReader, layout: Layout) -> None:
        self._reader, self._layout, self._options = reader, layout, reader.options
        self._last_skipped = max(layout.skipped_lines, default=-1)
        # Few programs that write tabs quote anything.
        self._doubts_quotes = layout.dialect.separator == "\t" and self._options["quoting"] == csv.QUOTE_MINIMAL

    def read(self, batch: TextBatch, names: Sequence[str]) -> tuple[dict[str, pa.Array], int]:
        """Returns the named columns, and the number of rows."""
        dialect, text = self._layout.dialect, batch.text
        is_doubtful = dialect.starts_with_stray_quote(text) or (self._doubts_quotes and _may_quote_a_tab(text, dialect))
        is_plain = self._options["skip_blank_lines"] and not (batch.last or batch.line <= self._last_skipped)
        if is_plain and dialect.suits_arrow(text) and not (is_doubtful or _has_blank_row(text, dialect.separator)):
            with suppress(pa.ArrowInvalid):
                return self._parse(text, dialect, names)
        return self._parse(self._tidied(batch), _TIDY, names)

    def _parse(self, text: bytes, dialect: Dialect, names: Sequence[str]) -> tuple[dict[str, pa.Array], int]:
        is_tidied = dialect is _TIDY  # There an empty line is a row of one null.
        if not (text if is_tidied else text.lstrip(b"\r\n")):
            return dict.fromkeys(names, pa.nulls(0, pa.large_string())), 0
        by_nulls: dict[tuple[str, ...], list[str]] = {}
        for name in names:
            by_nulls.setdefault(null_words(self._reader, name), []).append(name)
        columns: dict[str, pa.Array] = {}
        numbers = list(map(str, range(self._layout.width)))
        read = pyarrow.csv.ReadOptions(use_threads=False, block_size=len(text) + 1, column_names=numbers)
        parse = pyarrow.csv.ParseOptions(
            delimiter=dialect.separator,
            quote_char=dialect.quote or False,
            double_quote=dialect.doubles_quotes,
            escape_char=dialect.escape or False,
            newlines_in_values=True,
            ignore_empty_lines=not is_tidied,
        )
        # pyarrow takes one list of nulls for all columns. With no column wanted, it still counts the rows.
        for words, alike in by_nulls.items() or [((), [])]:
            convert = pyarrow.csv.ConvertOptions(
                default_column_type=pa.large_string(),
                include_columns=[str(self._layout.columns[name]) for name in alike] or ["0"],
                null_values=list(words),
                strings_can_be_null=True,
                quoted_strings_can_be_null=False,
                check_utf8=False,
            )
            table = pyarrow.csv.read_csv(pa.BufferReader(text), read, parse, convert)
            columns.update(zip(alike, map(single_array, table.columns), strict=False))
        return columns, table.num_rows

    def _tidied(self, batch: TextBatch) -> bytes:
        """Returns the batch as plain CSV with commas, each record at the header's width."""
        lines, width = [], self._layout.width
        try:
            for record in self._layout.dialect.records(batch.text.removesuffix(b"\x1a"), batch.line):
                if self._doubts_quotes and any(record.quoted):
                    self._refuse_swallowed_rows(batch.text[record.start : record.end], record.line)
                if record.line not in self._layout.skipped_lines and self._keeps(record, unended=batch.last):
                    cells = [_written(*cell) for cell in zip(record.cells[:width], record.quoted, strict=False)]
                    lines.append(b",".join(cells + [b""] * (width - len(cells))) + b"\n")
        except QuoteError as error:
            raise self._reader.unreadable(f"line {error.line + 1}", error) from None
        return b"".join(lines)

    def _refuse_swallowed_rows(self, text: bytes, line: int) -> None:
        are_rows = [each.count(b"\t") == self._layout.width - 1 > 0 for each in text.splitlines() if each.strip()]
        if len(are_rows) > 1 and are_rows[0] and are_rows[-1] and sum(are_rows) > len(are_rows) / 2:
            problem = f"a quote would make one row of {len(are_rows)} lines that look like rows"
            way_out = "Pass quoting=3 if quotes are ordinary characters here, or quoting=1 if they enclose cells."
            raise self._reader.unreadable(f"line {line + 1}", problem, way_out)

    def _keeps(self, record: Record, *, unended: bool) -> bool:
        width, where = self._layout.width, f"line {record.line + 1}"
        if self._options["skip_blank_lines"] and record.cells and not record.filled and not any(record.quoted):
            if not record.is_empty_line:
                self._warn("has rows of empty cells, which were left out. To keep them, pass skip_blank_lines=False")
            return False
        cut_off = unended and len(record.cells) < width
        may_be_longer = self._options["usecols"] is not None or self._options["index_col"] is False
        if record.cells and not cut_off and (may_be_longer or not any(record.cells[width:])):
            return True
        problem = f"it has {len(record.cells)} cell{'s' * (len(record.cells) != 1)}, and the header has {width}"
        problem = problem if record.cells else "it has a stray quote"
        if self._options["on_bad_lines"] == "error":
            cause = "The file ends there, so it may be cut off." if cut_off else "Check sep=, skiprows= and the quotes."
            raise self._reader.unreadable(where, problem, f"{cause} To leave such lines out, pass on_bad_lines='warn'.")
        if self._options["on_bad_lines"] == "warn":
            self._warn(f"loses {where}: {problem}")
        return False

    def _warn(self, event: str) -> None:
        warnings.warn(f"{str(self._reader.file)!r} {event}.", DataWarning, stacklevel=2)


def _has_blank_row(text: bytes, separator: str) -> bool:
    """Returns whether a line has nothing but separators and spaces, which pyarrow would take for a row."""
    data, blank = np.frombuffer(text, np.uint8), re.compile(rb"[ \t%s]++[\r\n]" % re.escape(separator.encode()))
    starts = np.append(0, np.flatnonzero(data[:-1] == text[-1]) + 1)
    return any(blank.match(text, start) for start in starts[np.isin(data[starts], [9, 32, ord(separator)])].tolist())


def _may_quote_a_tab(text: bytes, dialect: Dialect) -> bool:
    if not dialect.quote or dialect.quote.encode() not in text:
        return False
    data = np.frombuffer(text, np.uint8)
    return bool((np.flatnonzero(data == ord(dialect.quote)).searchsorted(np.flatnonzero(data == 9)) % 2).any())


def _written(cell: bytes, quoted: bool) -> bytes:
    needs_quotes = quoted or any(mark in cell for mark in b',"\r\n')
    return b'"' + cell.replace(b'"', b'""') + b'"' if needs_quotes else cell
