"""JSON in any layout: an object on each line, an array, objects one after another, or the array in one `field`."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, ClassVar

from lazyset.features import Features
from lazyset.io.formats.json.lines import holds_lines, scan_lines
from lazyset.io.formats.json.values import scan_values
from lazyset.io.text import TextReader
from lazyset.plan.source import Cursor, SourceBatch


class JsonReader(TextReader):
    name = "json"
    extensions = (".jsonl", ".ndjson", ".json")
    infers_types = widens_expected = True
    defaults: ClassVar[Mapping[str, Any]] = {**TextReader.defaults, "field": None}
    needless = ("use_threads", "block_size", "chunksize", "newlines_in_values", "on_mixed_types")

    @cached_property
    def rows_are_lines(self) -> bool:
        return self.options["field"] is None and holds_lines(self)

    def scan(self, columns: Sequence[str] | None, start: Cursor, expected: Features) -> Iterator[SourceBatch]:
        return (scan_lines if self.rows_are_lines else scan_values)(self, start, expected)
