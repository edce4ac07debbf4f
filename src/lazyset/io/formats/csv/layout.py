"""Finding a file's separator and header. Where they are in doubt, the error says which option settles it."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

from lazyset.errors import require_columns
from lazyset.io.formats.csv.dialect import Dialect, QuoteError, Record
from lazyset.io.limits import check_column_count
from lazyset.io.text import TextReader

_SEPARATORS = ",;\t|"
_SAMPLED_RECORDS = 30
_QUOTE_NONE = 3
_EXCEL_HINT = re.compile(rb'"?sep=([^\r\n"])"?\r?\n', re.IGNORECASE)


@dataclass(frozen=True)
class Layout:
    dialect: Dialect
    guessed: bool
    """Whether the separator was found by looking, and is not a comma."""
    width: int
    columns: dict[str, int]
    """Each column that is kept, and its place in a record."""
    offset: int
    line: int
    """Where the rows begin."""


def find_layout(reader: TextReader) -> Layout:
    options, head = reader.options, reader.head()
    quote = None if options["quoting"] == _QUOTE_NONE else options["quotechar"]
    dialect = Dialect(
        ",", quote, options["escapechar"], options["doublequote"], options["comment"], options["skipinitialspace"]
    )
    given, hint = options["delimiter"] or options["sep"], _EXCEL_HINT.match(head)
    preferred = "\t" if reader.file.extension == ".tsv" else ","
    separator = "\t" if given == r"\t" else given or (hint[1].decode() if hint else _guess(head, dialect, preferred))
    dialect = replace(dialect, separator=separator)
    names = options["names"] if options["column_names"] is None else options["column_names"]
    header = (0 if names is None else None) if options["header"] == "infer" else options["header"]
    if not (header is None or type(header) is int):
        raise ValueError(f"header must be a row number or None, not {header!r}.")
    skipped = _rows_to_skip(options["skiprows"]) + bool(hint)
    records = (
        record
        for record in islice(_records(reader, dialect), skipped, None)
        if record.filled or (header is None and not record.is_empty_line)
    )
    sample = list(
        islice(records, header or 0, (header or 0) + min(_SAMPLED_RECORDS, 1 + (options["nrows"] or _SAMPLED_RECORDS)))
    )
    if not sample:
        return Layout(dialect, False, len(names or ()), {name: n for n, name in enumerate(names or ())}, 2**62, 0)
    first = sample[0]
    if options["header"] == "infer" and names is None and options["skiprows"] is None:
        _refuse_a_title(reader, sample, dialect, bool(hint))
    check_column_count(len(first.cells))
    found = [str(n) for n in range(len(first.cells))] if header is None else _distinct(first.cells)
    names = found if names is None else _distinct([str(name).encode() for name in names])
    line = first.line if header is None else sample[1].line if len(sample) > 1 else first.line + 1
    offset = first.start if header is None else sample[1].start if len(sample) > 1 else first.end
    if not options["skip_blank_lines"] and header is not None:
        line, offset = first.line + 1, first.end
    return Layout(dialect, not given and separator != ",", len(names), _kept(names, options), offset, line)


def _records(reader: TextReader, dialect: Dialect) -> Iterator[Record]:
    """With their places in the file. Those beyond a stray quote are left for the scan to report."""
    for block in reader.blocks(0, 0, dialect.whole_records):
        start = block.end - len(block.text)
        try:
            for record in dialect.records(block.text, block.line):
                yield record._replace(start=start + record.start, end=start + record.end)
        except QuoteError as error:
            raise reader.unreadable(f"line {error.line + 1}", error) from None


def _guess(head: bytes, dialect: Dialect, preferred: str) -> str:
    """The separator that cuts the header and most lines alike."""

    def score(separator: str) -> tuple[float, bool, int]:
        widths: list[int] = []
        try:
            for record in islice(replace(dialect, separator=separator).records(head), _SAMPLED_RECORDS):
                widths += [len(record.cells)] * bool(record.filled)
        except QuoteError:
            widths.append(0)
        [(width, count)] = Counter(widths).most_common(1) or [(1, 1)]
        if separator == preferred and widths and widths[0] > 1 and max(widths) == widths[0]:
            return 1.0, True, width
        titled = (
            widths[:1] == [1] and width > 2 and count >= 3 and set(widths) == {1, width} and len(widths) - count <= 3
        )
        return (
            (count / len(widths) if width > 1 and (widths[0] == width or titled) else 0),
            separator == preferred,
            width,
        )

    return max(_SEPARATORS, key=score)


def _refuse_a_title(reader: TextReader, sample: list[Record], dialect: Dialect, hinted: bool) -> None:
    widest = max(record.filled for record in sample)
    header = next(record for record in sample if record.filled == widest or record.filled > max(2, widest // 2))
    first = sample[0]
    if (
        header is not first
        and first.cells[0].strip()
        and first.filled <= max(1, widest // 3)
        and not _has_numbers(header)
    ):
        above = (
            sum(1 for record in islice(_records(reader, dialect), header.line) if record.start < header.start) - hinted
        )
        raise reader.unreadable(
            f"line {first.line + 1}",
            f"this looks like a title, with the header in line {header.line + 1}",
            f"Pass skiprows={above} to start there, or header=0 if the first line is the header.",
        )


def _has_numbers(record: Record) -> bool:
    return all(re.fullmatch(rb"[-\d.]*", cell) for cell in record.cells)


def _rows_to_skip(skiprows: Any) -> int:
    if skiprows is None or type(skiprows) is int:
        return skiprows or 0
    if callable(skiprows) or sorted(skiprows) != list(range(len(skiprows))):
        raise ValueError("skiprows can only skip the first rows. For others, use skip, select or filter after loading.")
    return len(skiprows)


def _distinct(cells: list[bytes]) -> list[str]:
    """Named as pandas names them: `Unnamed: 2` for a blank, and `a.1` for a second `a`."""
    wanted = [cell.decode() or f"Unnamed: {place}" for place, cell in enumerate(cells)]
    names: dict[str, None] = {}
    taken, repeats = set(wanted), Counter[str]()
    for name in wanted:
        candidate = name
        while candidate in names or (candidate != name and candidate in taken):
            repeats[name] += 1
            candidate = f"{name}.{repeats[name]}"
        names[candidate] = None
    return list(names)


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
