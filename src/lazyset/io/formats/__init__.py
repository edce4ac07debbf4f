"""The file formats, one to a module."""

from lazyset.io.formats.arrow.reader import ArrowReader
from lazyset.io.formats.conll import ConllReader
from lazyset.io.formats.csv import CsvReader
from lazyset.io.formats.database.duckdb import DuckdbReader
from lazyset.io.formats.database.sqlite import SqliteReader
from lazyset.io.formats.excel import ExcelReader
from lazyset.io.formats.hdf5 import Hdf5Reader
from lazyset.io.formats.json import JsonReader
from lazyset.io.formats.lance.reader import LanceReader
from lazyset.io.formats.parquet.reader import ParquetReader
from lazyset.io.formats.text import PlainTextReader
from lazyset.io.formats.webdataset import WebDatasetReader
from lazyset.io.formats.xml import XmlReader
from lazyset.io.reader import Reader

READERS: dict[str, type[Reader]] = {}
"""In order of preference, for a folder that holds as many files of one format as of another."""


def register_format(reader: type[Reader]) -> type[Reader]:
    """Lets `load_dataset` read a format by its name or extensions. It returns the class, so it can decorate one."""
    if not (
        isinstance(reader, type)
        and issubclass(reader, Reader)
        and hasattr(reader, "name")
        and hasattr(reader, "extensions")
    ):
        raise TypeError(f"A format is a subclass of Reader with a `name` and `extensions`, and {reader!r} is not.")
    READERS[reader.name] = reader
    return reader


for _reader in (ParquetReader, ArrowReader, JsonReader, CsvReader, WebDatasetReader, PlainTextReader):
    register_format(_reader)
for _last_resort in (LanceReader, Hdf5Reader, DuckdbReader, SqliteReader, ExcelReader, ConllReader, XmlReader):
    register_format(_last_resort)
