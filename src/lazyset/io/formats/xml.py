"""XML: a row for each file, with its text unparsed. So no entity is expanded, and nothing else is opened."""

import codecs
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress

import pyarrow as pa

from lazyset.features import Features, Value
from lazyset.io.text import TextReader, as_string
from lazyset.plan.source import START, Cursor, SourceBatch

_DECLARATION = re.compile(rb"""<\?xml\s[^>]*?encoding\s*=\s*["']([\w.-]+)["']""")


class XmlReader(TextReader):
    name = "xml"
    extensions = (".xml",)
    is_last_resort = True

    @property
    def features(self) -> Features:
        return Features({next(iter(self.declared)) if len(self.declared) == 1 else "xml": Value("string")})

    def scan(self, columns: Sequence[str] | None, start: Cursor, expected: Features) -> Iterator[SourceBatch]:
        text = b"".join(batch.text for batch in self.batches(0, 0, lambda text: 0))
        document = as_string(text.replace(b"\r\n", b"\n").replace(b"\r", b"\n"))
        yield SourceBatch(pa.table([document], list(self.features)), self.features, START)

    def _encoding(self, start: bytes) -> str:
        found = super()._encoding(start)
        if not self.options["encoding"] and (declared := _DECLARATION.match(start)):
            with suppress(LookupError, UnicodeError):
                # A file that says UTF-16 in single bytes has been saved again since.
                if declared[0].decode(name := declared[1].decode()) == declared[0].decode():
                    return codecs.lookup(name).name
        return found
