"""Choosing a workbook's sheet, and reading its cells as Python values."""

import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import date, datetime, time
from itertools import islice
from typing import Any, NamedTuple

from lazyset.errors import LazysetError
from lazyset.extras import require
from lazyset.io.formats.excel.audit import Audit, Findings, Place
from lazyset.io.limits import LimitError
from lazyset.io.local_copy import local_path
from lazyset.io.reader import Reader

_ZIP, _COMPOUND_FILE = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"


class Line(NamedTuple):
    number: int
    """That of the sheet's row, from 0."""
    cells: list[Any]


class Sheet:
    """The sheet that a reader's options name, held in memory."""

    def __init__(self, reader: Reader) -> None:
        self._reader, calamine = reader, require("python_calamine", "excel")
        with self._reported(), ExitStack() as stack:
            # Given a path, calamine would go by its extension.
            stream = stack.enter_context(open(local_path(reader.file, self), "rb"))
            if (magic := stream.read(4)) not in (_ZIP, _COMPOUND_FILE):
                way_out = "If it is text under another name, load it as 'csv'. Otherwise save it as .xlsx."
                raise LimitError("this is not an .xlsx or .xls workbook", way_out)
            audit = Audit(stack.enter_context(zipfile.ZipFile(stream))) if magic == _ZIP else None
            stream.seek(0)
            book = stack.enter_context(calamine.CalamineWorkbook.from_filelike(stream))
            names = [each.name for each in book.sheets_metadata if each.typ == calamine.SheetTypeEnum.WorkSheet]

            def findings(name: str) -> Findings:
                return audit.of(name) if audit else Findings(book.get_sheet_by_name(name).start is not None)

            looked_at = ((name, findings(name)) for name in self._candidates(names))
            filled = list(islice((each for each in looked_at if each[1].has_cells), 2))
            if len(filled) > 1:
                raise LimitError("several sheets have data", f"Pass sheet= with one of {names}.")
            self.name, self.findings = filled[0] if filled else (self._candidates(names)[0], Findings())
            self._cells = book.get_sheet_by_name(self.name)
        self.left: int = (self._cells.start or (0, 0))[1]
        """The first column that has anything."""
        self.merged: list[tuple[Place, Place]] = self._cells.merged_cell_ranges or []

    def lines(self) -> Iterator[Line]:
        """Yields every row from the sheet's first, each beginning at the column `left`."""
        if self._cells.start is None:
            return
        widths, uncomputed = self.findings.widths, set(self.findings.uncomputed)
        with self._reported():
            for row, found in enumerate(self._cells.iter_rows()):
                cells = list(map(_plain, found))
                for place, cell in enumerate(cells) if widths or uncomputed else ():
                    if (row, self.left + place) in uncomputed:
                        cells[place] = None
                    elif type(cell) is int and cell >= 0 and (width := widths.get((row, self.left + place))):
                        cells[place] = str(cell).zfill(width)
                yield Line(row, cells)

    def _candidates(self, names: list[str]) -> list[str]:
        wanted = self._reader.options["sheet"]
        if wanted is None or wanted in names:
            return names if wanted is None else [wanted]
        if isinstance(wanted, int) and 0 <= wanted < len(names):
            return [names[wanted]]
        if str(wanted) in names:  # The command line makes a number of `sheet=2024`.
            return [str(wanted)]
        raise LimitError(f"there is no sheet {wanted!r}", f"Pass sheet= with one of {names}, or its number from 0.")

    @contextmanager
    def _reported(self) -> Iterator[None]:
        try:
            yield
        except (LazysetError, FileNotFoundError, PermissionError):
            raise
        except BaseException as error:
            # A panic in Rust is no `Exception`.
            if not isinstance(error, Exception) and type(error).__name__ != "PanicException":
                raise
            way_out = "Save it without the password." if type(error).__name__ == "PasswordError" else ""
            raise self._reader.unreadable("its sheets", error, way_out) from None


def _plain(cell: Any) -> Any:
    """Returns a cell's value. A sheet stores every number as a float, and every date as a moment."""
    kind = type(cell)
    if kind is float:
        return int(cell) if cell.is_integer() and abs(cell) <= 2**53 else cell
    return datetime.combine(cell, time()) if kind is date else None if cell == "" else cell
