"""CSV and TSV, with pandas' options. Cells are read as text, and a column gets a type only if that loses nothing."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from numbers import Integral
from typing import Any, ClassVar

import pyarrow as pa

from lazyset.errors import UnsupportedError
from lazyset.features import Features, Value
from lazyset.features.arrays import make_table
from lazyset.features.schema import empty_table
from lazyset.features.types import NULL
from lazyset.io.formats.csv.cells import Cells
from lazyset.io.formats.csv.columns import Typing
from lazyset.io.formats.csv.layout import Layout, find_layout
from lazyset.io.text import TextBatch, TextReader
from lazyset.plan.source import Cursor, SourceBatch
from lazyset.runtime.threads import mapped_ahead


class CsvReader(TextReader):
    name = "csv"
    extensions = (".csv", ".tsv")
    infers_types = True
    mixed = Value("string")
    defaults: ClassVar[Mapping[str, Any]] = {
        **TextReader.defaults,
        **dict.fromkeys(["sep", "delimiter", "names", "column_names", "usecols", "index_col", "skiprows", "nrows"]),
        **dict.fromkeys(["na_values", "true_values", "false_values", "thousands", "decimal", "converters"]),
        **dict.fromkeys(["escapechar", "comment", "lineterminator"]),
        "header": "infer",
        "keep_default_na": True,
        "na_filter": True,
        "skip_blank_lines": True,
        "skipinitialspace": False,
        "quotechar": '"',
        "quoting": 0,
        "doublequote": True,
        "on_bad_lines": "error",
    }
    needless = ("chunksize", "engine", "float_precision", "low_memory", "mangle_dupe_cols", "memory_map", "verbose")

    @classmethod
    def checked_options(cls, options: Mapping[str, Any]) -> dict[str, Any]:
        if options.get("on_bad_lines", "error") not in ("error", "warn", "skip"):
            raise ValueError(f"on_bad_lines must be 'error', 'warn' or 'skip', not {options['on_bad_lines']!r}.")
        if not isinstance(options.get("nrows") or 0, Integral):
            raise ValueError(f"nrows must be a number of rows, not {options['nrows']!r}.")
        if options.get("lineterminator") not in (None, "\n", "\r", "\r\n"):
            raise UnsupportedError("Lines must end in LF, CRLF or CR. Leave lineterminator out, and convert the file.")
        return super().checked_options(options)

    @cached_property
    def _layout(self) -> Layout:
        with self.reading("its header"):
            return find_layout(self)

    @property
    def header(self) -> list[str]:
        return list(self._layout.columns)

    def scan(self, columns: Sequence[str] | None, start: Cursor, expected: Features) -> Iterator[SourceBatch]:
        layout, most_rows = self._layout, self.options["nrows"]
        offset, row, line = start.bookmark or (layout.offset or 0, 0, layout.line)
        cells, typing = Cells(self, layout), Typing(self, layout, expected)
        features = Features(dict.fromkeys(layout.columns, NULL))
        yield SourceBatch(empty_table(features), features, Cursor(row, (offset, row, line)))
        wanted = [name for name in layout.columns if columns is None or name in columns]
        threads = self.threads if most_rows is None and not self.options["converters"] else 1

        def parse(batch: TextBatch) -> Any:
            known, (texts, count) = features, cells.read(batch, wanted)
            if threads > 1:  # Typed as if no earlier batch will widen a column. An error here lacks its row's number.
                with suppress(ValueError):
                    return batch, texts, count, known, typing.typed(texts, count, known, 0)
            return batch, texts, count, None, None

        batches = iter(()) if layout.offset is None else self.batches(offset, line, layout.dialect.whole_records)
        for batch, texts, count, known, typed in mapped_ahead(parse, batches, threads):
            count = count if most_rows is None else min(count, most_rows - row)
            typed = typed if known == features else typing.typed(texts, count, features, row)
            features = Features(features | {name: column.feature for name, column in typed.items()})
            table = make_table(
                {name: typed[name].array if name in typed else pa.nulls(count) for name in features}, count
            )
            yield SourceBatch(table, features, Cursor(row, (batch.offset, row, batch.line)), len(batch.text))
            if (row := row + count) == most_rows:
                return
