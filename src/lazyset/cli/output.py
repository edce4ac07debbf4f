"""Rows on standard output: a table for people, JSON Lines or CSV for programs."""

import os
import re
import sys
from collections.abc import Iterable
from itertools import chain
from typing import Any

from lazyset.config import STREAM_BATCH_BYTES, settings
from lazyset.display.terminal import Style, can_print, printable
from lazyset.io.formats.csv.writer import CsvWriter
from lazyset.io.formats.json.writer import JsonWriter
from lazyset.io.formats.parquet.writer import split_by_size

_UNSAFE_IN_JSON = re.compile(rb"[\x00-\x09\x0b-\x1f\x7f]|\xc2[\x80-\x9f]|\xe2\x80[\xa8-\xae]|\xe2\x81[\xa6-\xa9]")
"""Controls, line separators and overrides of direction, in UTF-8."""


def chosen_format(asked: str | None) -> str:
    return asked or ("table" if sys.stdout.isatty() else "jsonl")


def show(rows: Any, format: str | None, style: Style | None = None, most_rows: int | None = None) -> None:
    """Prints a dataset or a stream. Only a table stops at `most_rows`. A reader that leaves early is no error."""
    format = chosen_format(format)
    try:
        if format == "table":
            _show_table(rows, style or Style(), most_rows)
        else:
            _show_all(rows, format)
        sys.stdout.flush()
    except BrokenPipeError:
        discard_output()


def discard_output() -> None:
    """Points standard output at nothing, so that Python does not fail to flush it again as it exits."""
    with open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), sys.stdout.fileno())


def _show_table(rows: Any, style: Style, most_rows: int | None) -> None:
    from lazyset.display.table import table_lines  # Only a table needs `rich`.

    table, features = (rows.take(most_rows + 1) if most_rows else rows)._one_table()
    shown = table.slice(0, most_rows) if most_rows else table
    _print(table_lines(shown, features, style))
    if shown.num_rows < table.num_rows:
        _print([f"(The first {most_rows:,} rows. For more, pass --max-rows or --format jsonl.)"])
    elif not table.num_rows:
        _print(["(No rows.)"])


def _show_all(rows: Any, format: str) -> None:
    """Prints the rows as they come. `to_json` would count them first, and so wait for the end of a query."""
    on_terminal = sys.stdout.isatty()
    settings.progress_bars &= not on_terminal  # A bar would be drawn among the rows.
    features, tables = rows._all_tables()
    batches = chain.from_iterable(split_by_size(tables, features, STREAM_BATCH_BYTES))
    if format == "csv":
        encoded = CsvWriter({"binary_format": "base64"}).encode(features, batches)
    else:
        ascii_only = on_terminal and not can_print("\U0010ffff")
        writer = JsonWriter({"binary_format": "base64", "force_ascii": ascii_only})
        # JSON can spell any character as an escape, so it is safe even when a pipe ends on a terminal.
        encoded = (_UNSAFE_IN_JSON.sub(_as_json_escape, data) for data in writer.encode(list(features), batches))
    for data in encoded:
        if on_terminal:
            lines = str(data, "utf-8", "backslashreplace").removesuffix("\n").split("\n")
            _print(printable(line, sys.stdout) for line in lines)
        else:
            sys.stdout.buffer.write(data)  # UTF-8, whatever the locale.
        sys.stdout.flush()


def _print(lines: Iterable[str]) -> None:
    sys.stdout.writelines(line + "\n" for line in lines)


def _as_json_escape(match: re.Match[bytes]) -> bytes:
    # A bare tab can only be layout within a `Json` value.
    return b" " if match[0] == b"\t" else b"\\u%04x" % ord(match[0].decode())
