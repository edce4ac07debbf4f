"""Excel workbooks."""

import datetime as dt
import zipfile

import openpyxl
import pytest
import xlwt
from helpers import assert_identical, load, zip_bytes

from lazyset.errors import DatasetGenerationError, DataWarning

pytestmark = pytest.mark.filterwarnings("error::lazyset.errors.DataWarning")


@pytest.fixture
def workbook(tmp_path):
    def save(rows=(), edit=None, name="book.xlsx", **sheets):
        book = openpyxl.Workbook()
        for sheet, lines in [(book.active, rows), *((book.create_sheet(n), each) for n, each in sheets.items())]:
            for line in lines:
                sheet.append(line)
        if edit:
            edit(book.active)
        book.save(tmp_path / name)
        return str(tmp_path / name)

    return save


def read(path, streaming=False, **options):
    return [list(row.values()) for row in load("excel", path, streaming, **options)]


def with_part(path, part, change):
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    return zip_bytes(parts | {part: change(parts.get(part))})


def test_cells_keep_their_types(workbook, streaming):
    day, noon, lap = dt.datetime(2024, 1, 2), dt.datetime(2024, 1, 2, 12), dt.timedelta(hours=30)
    first, second = [1, 1.0, "007", True, day, noon.time(), lap], [None, 2.5, "NA", False, noon, None, None]
    path = workbook([list("abcdefgh"), [*first, 5], [*second, day]])
    assert_identical(read(path, streaming), [[*first, "5"], [*second, "2024-01-02"]])


def test_a_late_mix_and_a_mix_of_files_become_text(workbook, streaming):
    paths = [workbook([["a"], *[[1]] * 3000, [2.5], ["x"]]), workbook([["a"], [2], [0.5]], name="b.xlsx")]
    assert read(paths, streaming)[-5:] == [["1"], ["2.5"], ["x"], ["2"], ["0.5"]]


def test_a_format_keeps_its_leading_zeros(workbook):
    path = workbook([[], [None, "zip"], [None, 501], [None, 7]], lambda s: setattr(s["B3"], "number_format", "00000"))
    assert read(path) == [["00501"], ["7"]]


def test_no_sheet_is_dropped_in_silence(workbook):
    assert read(workbook(only=[["a"], [1]])) == [[1]]
    path = workbook([["a"], [1]], **{"2024": [["b"], [2]]})
    assert read(path, sheet="2024") == read(path, sheet=1) == read(path, sheet=2024) == [[2]]
    for sheet in (None, "absent", 2):
        with pytest.raises(DatasetGenerationError, match=r"book.xlsx.*sheet=.*'Sheet', '2024'"):
            read(path, sheet=sheet)


def test_headers(workbook):
    assert load("excel", workbook([[None, "a", "a", 2024], [0, 1, 2, 3]])).column_names == [
        *("Unnamed: 0", "a", "a.1", "2024")
    ]
    assert load("excel", workbook([["a", "b"]])).column_names == ["a", "b"]
    assert read(workbook([[1, 2], [3, 4]]), header=None) == [[1, 2], [3, 4]]
    assert read(workbook()) == []
    path = workbook([[], ["Sales"], [], ["a", "b"], [1, 2]])
    with pytest.raises(DatasetGenerationError, match=r"row 2: .*title.*skiprows=3"):
        read(path)
    assert read(path, skiprows=3) == [[1, 2]]


def test_blank_rows(workbook):
    path = workbook([["a"], [1], [], [2]])
    with pytest.warns(DataWarning, match="row 3: blank rows"):
        assert read(path) == [[1], [2]]
    assert read(path, skip_blank_lines=False) == [[1], [None], [2]]


@pytest.mark.parametrize(("cell", "told"), [("#DIV/0!", "errors"), ("=1+1", "formulas")])
def test_a_cell_without_a_value_is_named(workbook, streaming, cell, told):
    with pytest.warns(DataWarning, match=f"cell A3: {told}"):
        assert read(workbook([["a"], [1], [cell], [2]]), streaming) == [[1], [None], [2]]


def test_a_formula_gives_its_saved_result(workbook, write):
    def computed(xml):
        return xml.replace(b"<v />", b"<v>2</v>").replace(b"<v></v>", b"<v>2</v>")

    assert read(write("b.xlsx", with_part(workbook([["a"], ["=1+1"]]), "xl/worksheets/sheet1.xml", computed))) == [[2]]


def test_merged_cells(workbook):
    path = workbook([["a", "b"], ["x", 1], [None, 2], [None, 3]], lambda sheet: sheet.merge_cells("A2:A3"))
    with pytest.warns(DataWarning, match="cell A2: merged"):
        assert read(path) == read(path, fill_merged=False) == [["x", 1], [None, 2], [None, 3]]
    assert read(path, fill_merged=True) == [["x", 1], ["x", 2], [None, 3]]


def test_what_would_exhaust_memory_is_refused(workbook, write, setting):
    with pytest.raises(DatasetGenerationError, match=r"A1:XFD1048576.*stray cell"):
        read(workbook([["a"]], lambda sheet: sheet.cell(1048576, 16384, 1)))
    setting(max_record_size="1MB")
    with pytest.raises(DatasetGenerationError, match="max_record_size"):
        read(workbook([["x" * 30_000]] * 100))
    for part in ("xl/worksheets/sheet1.xml", "xl/styles.xml"):
        with pytest.raises(DatasetGenerationError, match="unpacks to more than 1MB"):
            read(write("b.xlsx", with_part(workbook([["a"]]), part, lambda xml: xml + b" " * 2_000_000)))


def test_a_shared_string_counts_in_every_cell_that_has_it(workbook, write, setting):
    strings = b'<sst uniqueCount="99999999999999"><si><t>' + b"x" * 30_000 + b"</t></si></sst>"
    path = write("b.xlsx", with_part(workbook([[0]] * 100), "xl/sharedStrings.xml", lambda _: strings))
    path = write("c.xlsx", with_part(path, "xl/worksheets/sheet1.xml", lambda xml: xml.replace(b't="n"', b't="s"')))
    assert read(path, header=None) == [["x" * 30_000]] * 100
    setting(max_record_size="1MB")
    with pytest.raises(DatasetGenerationError, match="A1:A100"):
        read(path)


def test_the_old_format(tmp_path):
    book = xlwt.Workbook()
    book.add_sheet("empty")
    sheet = book.add_sheet("full")
    for row, cell in enumerate(["a", 1, 2], 1):
        sheet.write(row, 1, cell)
    book.save(tmp_path / "old.xls")
    assert_identical(read(str(tmp_path / "old.xls")), [[1], [2]])


@pytest.mark.parametrize("content", [b"", b"a,b\n", b"PK\x03\x04cut", zip_bytes({"a": b""}), b"\xd0\xcf\x11\xe0cut"])
def test_other_content_is_refused(write, content):
    with pytest.raises(DatasetGenerationError, match=r"a\.xlsx"):
        read(write("a.xlsx", content))


def test_a_glob_passes_over_the_mark_of_an_open_workbook(workbook, write, tmp_path, streaming):
    workbook([["a"], [1]]), write("~$book.xlsx", "owner")
    assert read(f"{tmp_path}/*.xlsx", streaming) == [[1]]


def test_rows_of_units_and_totals_read_as_in_csv(workbook, write, streaming):
    path = workbook([["id", "mass"], [None, "kg"], [1, 2.5], ["Total", 2.5]])
    as_csv = load("csv", write("a.csv", "id,mass\n,kg\n1,2.5\nTotal,2.5\n"), streaming)
    assert (
        read(path, streaming) == [[*row.values()] for row in as_csv] == [[None, "kg"], ["1", "2.5"], ["Total", "2.5"]]
    )
