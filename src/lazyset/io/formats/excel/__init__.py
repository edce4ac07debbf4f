"""One sheet of an Excel workbook, as a table."""

import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import islice
from typing import Any, ClassVar

from lazyset.errors import DataWarning
from lazyset.features import Features, Value
from lazyset.io.column_names import distinct
from lazyset.io.formats.excel.audit import Place, cell_name
from lazyset.io.formats.excel.sheet import Line, Sheet
from lazyset.io.loose_rows import LooseRows, Row, in_batches, spelled
from lazyset.io.reader import Reader
from lazyset.plan.source import Cursor, SourceBatch

_LINES_SEARCHED_FOR_A_HEADER = 20


class ExcelReader(Reader):
    name = "excel"
    extensions = (".xlsx", ".xlsm", ".xls")
    is_last_resort = infers_types = parses_in_python = True
    mixed = Value("string")
    defaults: ClassVar[Mapping[str, Any]] = {
        **dict.fromkeys(["sheet", "skiprows", "fill_merged"]),
        "header": "infer",
        "skip_blank_lines": True,
    }

    @classmethod
    def checked_options(cls, options: Mapping[str, Any]) -> dict[str, Any]:
        if type(sheet := options.get("sheet")) not in (str, int, type(None)):
            raise ValueError(f"sheet must be one sheet's name, or its number from 0, not {sheet!r}.")
        if type(skipped := options.get("skiprows") or 0) is not int or skipped < 0:
            raise ValueError(f"skiprows must be the number of rows above the table, not {skipped!r}.")
        if (header := options.get("header", 0)) not in ("infer", 0, None):
            raise ValueError(f"header must be 0 or None, not {header!r}. For a header further down, pass skiprows=.")
        return super().checked_options(options)

    @cached_property
    def header(self) -> list[str]:
        return self._layout(Sheet(self))[0]

    def scan(self, columns: Sequence[str] | None, start: Cursor, expected: Features) -> Iterator[SourceBatch]:
        names, top = self._layout(sheet := Sheet(self))
        self._warn_of_cells(sheet, top - (self.options["header"] is not None))
        typing, row = LooseRows(names, expected), start.row
        yield from typing.batches([], start)
        for rows in in_batches(islice(self._rows(sheet, top), row, None), self.batch_bytes):
            yield from typing.batches(rows, Cursor(row))
            row += len(rows)

    def _layout(self, sheet: Sheet) -> tuple[list[str], int]:
        """Returns the names of the columns, and the number of the sheet's first row of data."""
        below = islice(sheet.lines(), self.options["skiprows"], None)
        head = list(islice((line for line in below if _filled(line)), _LINES_SEARCHED_FOR_A_HEADER))
        if not head:
            return [], 0
        first = head[0]
        if self.options["header"] is None:
            return list(map(str, range(len(first.cells)))), first.number
        if self.options["header"] == "infer" and self.options["skiprows"] is None and (header := _under_title(head)):
            raise self.unreadable(
                f"sheet {sheet.name!r}, row {first.number + 1}",
                f"this looks like a title, above a header in row {header.number + 1}",
                f"Pass skiprows={header.number} to start there, or header=0 if it is the header.",
            )
        cells = next(self._unmerged(sheet, [first])).cells
        return distinct(["" if cell is None else spelled(cell) for cell in cells]), first.number + 1

    def _rows(self, sheet: Sheet, top: int) -> Iterator[Row]:
        unread = {row for row, _ in sheet.findings.errors + sheet.findings.uncomputed}
        blank: list[int] = []
        for line in islice(self._unmerged(sheet, sheet.lines()), max(top, self.options["skiprows"] or 0), None):
            is_blank = line.cells.count(None) == len(line.cells) and line.number not in unread
            if is_blank and self.options["skip_blank_lines"]:
                blank.append(line.number)
            else:
                yield line.cells
        if blank:
            problem = f"blank rows were dropped ({len(blank)} in all)"
            self._warn(sheet, f"row {blank[0] + 1}", problem, "To keep them, pass skip_blank_lines=False.")

    def _unmerged(self, sheet: Sheet, lines: Iterable[Line]) -> Iterator[Line]:
        """Yields the lines, with `fill_merged` repeating the value of each merged range in all its cells."""
        waiting = sorted(sheet.merged, reverse=True) if self.options["fill_merged"] else []
        spans: list[tuple[int, range, object]] = []
        for line in lines:
            while waiting and waiting[-1][0][0] <= line.number:
                (top, left), (bottom, right) = waiting.pop()
                places = range(left - sheet.left, min(right - sheet.left + 1, len(line.cells)))
                if top == line.number and places and places.start >= 0:
                    spans.append((bottom, places, line.cells[places.start]))
            spans = [span for span in spans if span[0] >= line.number]
            for _, places, value in spans:
                line.cells[places.start : places.stop] = [value] * len(places)
            yield line

    def _warn_of_cells(self, sheet: Sheet, top: int) -> None:
        merged = [first for first, _ in sheet.merged] if self.options["fill_merged"] is None else []
        kinds: list[tuple[list[Place], str, str]] = [
            (sheet.findings.errors, "errors such as #N/A were read as None", "Mend them in the workbook."),
            (
                sheet.findings.uncomputed,
                "formulas without a saved result were read as None",
                "To compute them, open the workbook in a spreadsheet program and save it.",
            ),
            (
                merged,
                "merged ranges have their value in the first cell only",
                "Pass fill_merged=True to repeat it, or fill_merged=False to accept this.",
            ),
        ]
        for places, problem, way_out in kinds:
            if found := [place for place in places if place[0] >= top]:
                self._warn(sheet, f"cell {cell_name(*min(found))}", f"{problem} ({len(found)} in all)", way_out)

    def _warn(self, sheet: Sheet, where: str, problem: str, way_out: str) -> None:
        message = f"{str(self.file)!r}, sheet {sheet.name!r}, {where}: {problem}. {way_out}"
        warnings.warn(message, DataWarning, stacklevel=2)


def _filled(line: Line) -> list[int]:
    return [place for place, cell in enumerate(line.cells) if cell is not None]


def _under_title(head: Sequence[Line]) -> Line | None:
    """Returns the line that looks more like the header than the first does, if there is one.

    That is the first to reach as far right as any. It must be all text, unless the first line is a single cell.
    """
    widest = max(head, key=lambda line: _filled(line)[-1])
    is_text = all(isinstance(cell, str | None) for cell in widest.cells)
    return widest if widest is not head[0] and (is_text or len(_filled(head[0])) == 1) else None
