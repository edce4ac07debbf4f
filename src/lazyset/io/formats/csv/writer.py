"""Writing CSV. A null is an empty cell, an empty string is quoted, and a nested value is JSON."""

import codecs
import csv
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import reduce
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from lazyset.errors import SchemaError
from lazyset.features import Features
from lazyset.features.arrays import single_array, struct_parts
from lazyset.features.dtypes import is_bytes, is_number, is_text
from lazyset.features.media.base import Media
from lazyset.features.text_arrays import content, filled, from_words, joined, literal
from lazyset.io.formats.csv.columns import NULL_WORDS
from lazyset.io.formats.csv.separator import SEPARATORS
from lazyset.io.spelling import Spelling, each_value, row_numbers, spelled_columns
from lazyset.io.writer_options import require_choice, with_defaults

_DEFAULTS: Mapping[str, Any] = {
    **dict.fromkeys(["columns", "index_label", "float_format", "date_format", "escapechar", "quoting"]),
    **dict.fromkeys(["encoding", "lineterminator"]),
    "sep": ",",
    "na_rep": "",
    "header": True,
    "index": False,
    "quotechar": '"',
    "doublequote": True,
    "decimal": ".",
    "errors": "strict",
    "binary_format": "text",
}
_READ_AS_NULL = rf"^(\s*|{'|'.join(map(re.escape, NULL_WORDS))})$"


class CsvWriter:
    """Takes the options of pandas' `to_csv`."""

    def __init__(self, options: Mapping[str, Any]) -> None:
        options = self._options = with_defaults(options, _DEFAULTS)
        for name in ("sep", "quotechar", "decimal", "escapechar"):
            mark = options[name]
            if not (isinstance(mark, str) and len(mark) == 1) and (mark is not None or name in ("sep", "decimal")):
                raise ValueError(f"{name} must be one character, not {mark!r}.")
        self._quoting = options["quoting"] or (csv.QUOTE_MINIMAL if options["quotechar"] else csv.QUOTE_NONE)
        require_choice("quoting", self._quoting, range(4) if options["quotechar"] else [csv.QUOTE_NONE])
        self._quote = "" if self._quoting == csv.QUOTE_NONE else options["quotechar"]
        self._escape, self._end = options["escapechar"] or "", options["lineterminator"] or "\n"
        if options["sep"] in (self._quote, self._escape, "\r", "\n") or (self._escape and self._escape == self._quote):
            raise ValueError("sep, quotechar, escapechar and the line end must all differ.")
        self._breaks = "".join({options["sep"], "\r", "\n", *self._end})
        self._codec = codecs.lookup(options["encoding"] or "utf-8")
        self._spelling = Spelling(options["binary_format"], date_separator=" ", maps_as_pairs=True)

    @property
    def extension(self) -> str:
        return "tsv" if self._options["sep"] == "\t" else "csv"

    def encode(self, features: Features, tables: Iterable[pa.Table]) -> Iterator[bytes | memoryview]:
        """Yields the bytes of the file, a batch at a time."""
        batches = self._batches(features, tables)
        if self._codec.name == "utf-8":
            return batches
        encoder = self._codec.incrementalencoder(self._options["errors"])
        return (encoder.encode(str(batch, "utf-8")) for batch in batches)

    def _batches(self, features: Features, tables: Iterable[pa.Table]) -> Iterator[bytes | memoryview]:
        if not features:
            return
        if names := self._header(list(features)):
            yield self._lines([self._guarded(from_words([name]), bool(self._quoting), len(names)) for name in names])
        count = 0
        for table in tables:
            for place, feature in enumerate(features.values()):
                if isinstance(feature, Media):
                    table = table.set_column(place, table.column_names[place], self._media(table.select([place])))
            if self._options["index"]:
                table = table.add_column(0, "", row_numbers(count, table.num_rows))
            yield self._rows(table)
            count += table.num_rows

    def _header(self, names: list[str]) -> list[str]:
        header, label = self._options["header"], self._options["index_label"]
        if isinstance(header, Iterable) and not isinstance(header, str):
            if len(aliases := list(map(str, header))) != len(names):
                raise ValueError(f"header has {len(aliases)} names, and there are {len(names)} columns.")
            names = aliases
        elif not header:
            return []
        if not self._options["index"] or label is False:
            return names
        return [str(label[0] if isinstance(label, list | tuple) else label or ""), *names]

    def _media(self, table: pa.Table) -> pa.Array:
        """Returns each value's path, which is how the loader reads such a cell, or its JSON if it has bytes."""
        stored = struct_parts(single_array(table.column(0)))
        return pc.if_else(stored["bytes"].is_null(), stored["path"], *spelled_columns(table, self._spelling.plain))

    def _rows(self, table: pa.Table) -> memoryview:
        cells = spelled_columns(table, lambda array: self._cells(array, table.num_columns))
        na_rep = str(self._options["na_rep"])
        if na_rep:
            na_rep = self._guarded(from_words([na_rep]), self._quoting == csv.QUOTE_ALL, 0)[0].as_py()
        elif self._quote and all(cell.null_count for cell in cells):
            # Readers skip a line of nothing but nulls. Where it cannot be an empty string, "" is a null too.
            types = enumerate(table.schema.types)
            if (
                place := next((n for n, dtype in types if not is_text(dtype) and not is_bytes(dtype)), None)
            ) is not None:
                blank = reduce(pc.and_, (cell.is_null() for cell in cells))
                cells[place] = pc.if_else(blank, literal(self._quote * 2), cells[place])
        return self._lines([filled(cell, na_rep) for cell in cells])

    def _lines(self, cells: Sequence[pa.Array]) -> memoryview:
        last, separator = joined(cells[-1], self._end), literal(self._options["sep"])
        return content(pc.binary_join_element_wise(*cells[:-1], last, separator)).data

    def _cells(self, array: pa.Array, width: int) -> pa.Array:
        dtype, text = array.type, self._text(array)
        numeric = is_number(dtype) or pa.types.is_boolean(dtype) or pa.types.is_decimal(dtype)
        quoted = self._quoting == csv.QUOTE_ALL or (self._quoting == csv.QUOTE_NONNUMERIC and not numeric)
        has_nan = pa.types.is_floating(dtype) and (content(text) == ord("a")).any()
        if is_text(dtype) or is_bytes(dtype) or has_nan:
            unsafe = pc.match_substring_regex(text, _READ_AS_NULL)
            if na_rep := str(self._options["na_rep"]):
                unsafe = pc.or_(unsafe, pc.equal(text, literal(na_rep)))
            return self._guarded(text, quoted, width, unsafe)
        return self._guarded(text, quoted, width)

    def _text(self, array: pa.Array) -> pa.Array:
        dtype, float_format, date_format = array.type, self._options["float_format"], self._options["date_format"]
        if pa.types.is_boolean(dtype):
            return pc.if_else(array, literal("True"), literal("False"))
        if date_format and (pa.types.is_timestamp(dtype) or pa.types.is_date(dtype)):
            return each_value(array, lambda moment: moment.strftime(date_format))
        if float_format and pa.types.is_floating(dtype):
            if isinstance(float_format, str):
                float_format = float_format.format if "{" in float_format else float_format.__mod__
            text = each_value(array, float_format)
        else:
            text = self._spelling.plain(array)
        if self._options["decimal"] != "." and pa.types.is_floating(dtype):
            return pc.replace_substring(text, ".", self._options["decimal"])
        return text

    def _guarded(self, text: pa.Array, quoted: bool, width: int, unsafe: pa.Array | None = None) -> pa.Array:
        """Returns the cells escaped, and in quotes where they need them, or everywhere with `quoted`."""
        quote, escape = self._quote, self._escape
        if not quote:
            return _with_prefix(text, self._breaks + escape, escape)
        text = _with_prefix(text, escape, escape)
        text = _with_prefix(text, quote, quote if self._options["doublequote"] else escape)
        if quoted:
            return joined(quote, text, quote)
        # With one column, no separator shows a reader which it is.
        present = _present(text, self._breaks + quote + (SEPARATORS if width == 1 else ""))
        reasons = [pc.match_substring_regex(text, "|".join(map(re.escape, present)))] if present else []
        reasons += [] if unsafe is None else [unsafe]
        if not reasons or not pc.any(needed := reduce(pc.or_, reasons)).as_py():
            return text
        marks = pc.if_else(needed, literal(quote), literal(""))
        return joined(marks, text, marks)


def _with_prefix(text: pa.Array, marks: str, prefix: str) -> pa.Array:
    """Returns the text with `prefix` before each of these characters."""
    # A prefix that is itself a mark must go first, or those put before the other marks would be doubled.
    for mark in sorted(_present(text, marks), key=prefix.__ne__):
        if not prefix:
            raise SchemaError("it has a separator, a quote or a line end. Pass escapechar=, or allow quoting.")
        text = pc.replace_substring(text, mark, prefix + mark)
    return text


def _present(text: pa.Array, marks: str) -> list[str]:
    """Returns those of the characters that any value has, which is far quicker to tell than which values do."""
    data = content(text).tobytes() if marks else b""
    return [mark for mark in set(marks) if mark.encode() in data]
