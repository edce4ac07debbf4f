"""What calamine does not tell of an .xlsx file: cells that it reads as blank, and how much memory a sheet will take."""

import copy
import posixpath
import re
import sys
import zipfile
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from xml.parsers import expat

from lazyset.config import settings
from lazyset.io.limits import LimitError, most_record_bytes

Attributes = dict[str, str]
Place = tuple[int, int]
"""A row and a column, both counted from 0."""

_CELL_BYTES = 32
_RAISE_THE_LIMIT = "or raise lazyset.settings.max_record_size."


@dataclass
class Findings:
    has_cells: bool = False
    errors: list[Place] = field(default_factory=list)
    uncomputed: list[Place] = field(default_factory=list)
    """Formulas whose result was never saved."""
    widths: dict[Place, int] = field(default_factory=dict)
    """The digits to which a cell's format, such as `00000`, pads its number."""


def cell_name(row: int, column: int) -> str:
    """Returns a name such as `B7`."""
    letters, column = "", column + 1
    while column:
        column, letter = divmod(column - 1, 26)
        letters = chr(ord("A") + letter) + letters
    return f"{letters}{row + 1}"


class Audit:
    """Reads a workbook's parts in bounded memory, and raises `LimitError` for any that calamine should not be given."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive
        self._members = {member.filename.lower().replace("\\", "/"): member for member in archive.infolist()}
        main = [each["Target"] for each in self._all("_rels/.rels", "Relationship") if _is_main(each)]
        book = main[0].lstrip("/") if main else "xl/workbook.xml"
        if book.lower() not in self._members or book.endswith(".bin"):
            raise LimitError("this is not an .xlsx or .xls workbook", "Save it as one.")
        self._folder, name = posixpath.split(book)
        links = {
            each["Id"]: posixpath.normpath(posixpath.join(self._folder, each["Target"])).lstrip("/")
            for each in self._all(posixpath.join(self._folder, "_rels", f"{name}.rels"), "Relationship")
        }
        self._sheets = {
            each["name"]: links[link]
            for each in self._all(book, "sheet")
            for key, link in each.items()
            if key.endswith(":id")
        }
        self._is_stale = any(each.get("fullCalcOnLoad") in ("1", "true") for each in self._all(book, "calcPr"))
        self._widths, self._string_sizes  # noqa: B018  calamine reads these parts as it opens the file.

    def of(self, sheet: str) -> Findings:
        """Returns the findings of one sheet."""
        cells = _Cells(self._widths, self._string_sizes, self._is_stale)
        self._parse(self._sheets[sheet], cells.start, cells.end, cells.text)
        if cells.findings.has_cells:
            (top, left), (bottom, right) = cells.first, cells.last
            if (bottom - top + 1) * (right - left + 1) * _CELL_BYTES + cells.shared_bytes > most_record_bytes():
                raise LimitError(
                    f"the cells {cell_name(top, left)}:{cell_name(bottom, right)} of sheet {sheet!r} would take more "
                    f"than {settings.max_record_size}",
                    f"Delete any stray cell far from the table, {_RAISE_THE_LIMIT}",
                )
        return cells.findings

    @cached_property
    def _widths(self) -> dict[str | None, int]:
        """Returns the width of each style that pads numbers with zeros."""
        part = posixpath.join(self._folder, "styles.xml")
        codes = {each["numFmtId"]: each["formatCode"] for each in self._all(part, "numFmt")}
        styles = enumerate(codes.get(each.get("numFmtId", ""), "") for each in self._all(part, "xf", "cellXfs"))
        return {str(style): len(code) for style, code in styles if re.fullmatch("0{2,255}", code)}

    @cached_property
    def _string_sizes(self) -> Counter[int]:
        """Returns the length of each shared string, which calamine copies into every cell that has it."""
        sizes, number = Counter[int](), -1

        def start(tag: str, _: Attributes) -> None:
            nonlocal number
            number += _local(tag) == "si"

        def text(data: str) -> None:
            sizes[number] += len(data)

        self._parse(posixpath.join(self._folder, "sharedStrings.xml"), start, None, text)
        return sizes

    def _all(self, part: str, wanted: str, within: str | None = None) -> list[Attributes]:
        """Returns the attributes of each element of one name."""
        found, is_within = [], within is None

        def start(tag: str, attributes: Attributes) -> None:
            nonlocal is_within
            is_within |= _local(tag) == within
            if is_within and _local(tag) == wanted:
                found.append(attributes)

        def end(tag: str) -> None:
            nonlocal is_within
            is_within &= _local(tag) != within

        self._parse(part, start, end, None)
        return found

    def _parse(
        self,
        part: str,
        start: Callable[[str, Attributes], None],
        end: Callable[[str], None] | None,
        text: Callable[[str], None] | None,
    ) -> None:
        if not (member := copy.copy(self._members.get(part.lower()))):
            return
        parser, size = expat.ParserCreate(), 0
        parser.buffer_text = True
        parser.StartElementHandler, parser.EndElementHandler, parser.CharacterDataHandler = start, end, text
        stated, member.file_size = member.file_size, sys.maxsize  # zipfile would stop there, and calamine does not.
        with self._archive.open(member) as stream:
            while data := stream.read(1 << 20):
                if max(stated, size := size + len(data)) > most_record_bytes():
                    problem = f"its part {part!r} unpacks to more than {settings.max_record_size}"
                    raise LimitError(problem, f"Export the sheet as CSV, {_RAISE_THE_LIMIT}")
                parser.Parse(data)
        parser.Parse(b"", True)


class _Cells:
    """Follows the elements of a sheet."""

    def __init__(self, widths: dict[str | None, int], string_sizes: Counter[int], is_stale: bool) -> None:
        self.findings, self.shared_bytes = Findings(), 0
        self.first, self.last = [sys.maxsize, sys.maxsize], [0, 0]
        self._widths, self._string_sizes, self._is_stale = widths, string_sizes, is_stale
        self._row = self._column = -1
        self._cell: Attributes = {}
        self._tag = self._value = ""
        self._has_formula = self._has_value = False

    def start(self, tag: str, attributes: Attributes) -> None:
        self._tag = tag = _local(tag)
        if tag == "c":
            self._cell, self._value, self._has_formula, self._has_value = attributes, "", False, False
            if name := attributes.get("r"):
                letters = name.rstrip("0123456789")
                self._row, self._column = int(name[len(letters) :]) - 1, _column_number(letters)
            else:
                self._column += 1
        elif tag in ("v", "is"):
            self._has_value = True
        elif tag == "f":
            self._has_formula = True
        elif tag == "row":
            self._row, self._column = int(attributes.get("r", self._row + 2)) - 1, -1

    def text(self, data: str) -> None:
        if self._tag == "v":
            self._value += data

    def end(self, tag: str) -> None:
        self._tag = ""
        if _local(tag) != "c" or not (self._has_value or self._has_formula):
            return
        place, kind, findings = (self._row, self._column), self._cell.get("t", "n"), self.findings
        findings.has_cells = True
        for axis, at in enumerate(place):
            if at < self.first[axis]:
                self.first[axis] = at
            if at > self.last[axis]:
                self.last[axis] = at
        if kind == "e":
            findings.errors.append(place)
        elif kind == "s" and self._value:
            self.shared_bytes += self._string_sizes[int(self._value)]
        # A program that cannot compute saves nothing or 0, and asks whoever opens the file to compute.
        elif self._has_formula and kind == "n" and (not self._value or (self._is_stale and self._value == "0")):
            findings.uncomputed.append(place)
        elif kind == "n" and (width := self._widths.get(self._cell.get("s"))):
            findings.widths[place] = width


def _is_main(relationship: Attributes) -> bool:
    return relationship.get("Type", "").endswith("/officeDocument")


@lru_cache(maxsize=256)
def _local(tag: str) -> str:
    return tag.rpartition(":")[2]


@lru_cache(maxsize=1024)
def _column_number(letters: str) -> int:
    return sum((int(letter, 36) - 9) * 26**power for power, letter in enumerate(reversed(letters))) - 1
