"""The file formats, one to a module."""

from lazyset.io.formats.arrow import ArrowReader
from lazyset.io.formats.json_lines import JsonLinesReader
from lazyset.io.formats.parquet import ParquetReader
from lazyset.io.reader import Reader

READERS: dict[str, type[Reader]] = {reader.name: reader for reader in (ParquetReader, ArrowReader, JsonLinesReader)}


def reader_for(path: str) -> type[Reader] | None:
    """The format that a file's extension stands for."""
    return next((reader for reader in READERS.values() if path.lower().endswith(reader.extensions)), None)
