"""Plain text: a row for each line, paragraph or file. LF, CRLF and CR all end a line, and nothing else does."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar

import pyarrow as pa
import pyarrow.compute as pc

from lazyset.features import Features, Value
from lazyset.io.text import TextReader, as_string, whole_lines
from lazyset.plan.source import Cursor, SourceBatch

_PARAGRAPH_END = re.compile(rb"(?:\r\n|\r(?=[^\n])|\n){2}")


def _whole_paragraphs(text: bytes) -> int:
    return max((match.end() for match in _PARAGRAPH_END.finditer(text)), default=0)


_CUTS = {"line": whole_lines, "paragraph": _whole_paragraphs, "document": lambda text: 0}


class PlainTextReader(TextReader):
    name = "text"
    extensions = (".txt", ".text")
    defaults: ClassVar[Mapping[str, Any]] = {**TextReader.defaults, "sample_by": "line", "keep_linebreaks": False}
    needless = ("chunksize",)

    @classmethod
    def checked_options(cls, options: Mapping[str, Any]) -> dict[str, Any]:
        if options.get("sample_by", "line") not in _CUTS:
            raise ValueError(f"sample_by must be one of {list(_CUTS)}, not {options['sample_by']!r}.")
        return super().checked_options(options)

    @property
    def features(self) -> Features:
        # As in `datasets`, a single declared column renames the text.
        return Features({next(iter(self.declared)) if len(self.declared) == 1 else "text": Value("string")})

    @property
    def rows_are_lines(self) -> bool:
        return self.options["sample_by"] == "line"

    def scan(self, columns: Sequence[str] | None, start: Cursor, expected: Features) -> Iterator[SourceBatch]:
        offset, row, line = start.bookmark or (0, 0, 0)
        features, by = self.features, self.options["sample_by"]
        for batch in self.batches(offset, line, _CUTS[by]):
            values = self._samples(batch.text.replace(b"\r\n", b"\n").replace(b"\r", b"\n"), by)
            yield SourceBatch(
                pa.table([values], list(features)), features, Cursor(row, (batch.offset, row, batch.line))
            )
            row += len(values)
        if by == "document" and not row and not offset:
            yield SourceBatch(pa.table([as_string(b"")], list(features)), features, Cursor())

    def _samples(self, text: bytes, by: str) -> pa.Array:
        if by == "document":
            return as_string(text)
        parts = pc.split_pattern(as_string(text), "\n" if by == "line" else "\n\n").flatten()
        if by == "paragraph":
            return parts.filter(pc.greater(pc.binary_length(parts), 0))
        lines, unended = parts[:-1], parts[-1:] if parts[-1].as_py() else parts[:0]
        if self.options["keep_linebreaks"]:
            lines = pc.binary_join_element_wise(lines, as_string(b"")[0], as_string(b"\n")[0])
        return pa.concat_arrays([lines, unended]) if len(unended) else lines
