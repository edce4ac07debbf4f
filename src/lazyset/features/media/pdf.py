"""PDF documents, through pdfplumber."""

import io
import os
import sys
from dataclasses import dataclass, field
from typing import Any

from lazyset.extras import require
from lazyset.features.media.base import Media, Stored
from lazyset.features.named import with_type_field


@with_type_field
@dataclass(eq=False)
class Pdf(Media):
    """Decodes to a `pdfplumber.PDF`, whose pages are parsed when they are asked for."""

    dtype = "pdfplumber.pdf.PDF"
    extensions = (".pdf",)

    decode: bool = True
    id: str | None = field(default=None, compare=False, repr=False)

    def _decode(self, content: bytes, stored: Stored) -> Any:
        return require("pdfplumber", "pdf").open(io.BytesIO(content))

    def _encode(self, value: Any) -> Stored:
        if not is_pdf(value):
            raise TypeError("a PDF is a path, a file's bytes or a pdfplumber.PDF")
        if value.path is not None:
            return {"bytes": None, "path": os.fspath(value.path)}
        position = value.stream.tell()
        value.stream.seek(0)
        content = value.stream.read()
        value.stream.seek(position)
        return {"bytes": content, "path": None}


def is_pdf(value: object) -> bool:
    return isinstance(value, getattr(sys.modules.get("pdfplumber"), "PDF", ()))
