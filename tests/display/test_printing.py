"""`show`, and printing a description."""

import itertools

import pytest
from IPython.core.formatters import DisplayFormatter

from lazyset import ClassLabel, Dataset
from lazyset.physical.results import is_pending


@pytest.fixture
def pets():
    rows = {"kind": [0, 1, 1] * 20, "note": [f"note {n} " + "long " * 3000 + "end" for n in range(60)]}
    return Dataset.from_dict(rows).cast_column("kind", ClassLabel(names=["cat", "dog"]))


@pytest.fixture
def printed(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "60")

    def lines(view, *arguments, **options):
        view.show(*arguments, **options)
        return capsys.readouterr().out.splitlines()

    return lines


def test_a_table_has_the_rows_asked_for_with_their_numbers(pets, printed, streaming):
    pets = pets.to_iterable_dataset() if streaming else pets.with_format("numpy")
    header, _, *rows, note = printed(pets, 2, offset=41)
    assert header.split() == ["kind", "note"]
    assert [row.split()[:4] for row in rows] == [["41", "dog", "note", "41"], ["42", "cat", "note", "42"]]
    assert max(map(len, rows)) <= 60 and note.startswith("(Rows 41 to 42")
    assert [sum("long" in line for line in printed(each)) for each in (pets, pets.head(30))] == [10, 30]
    assert printed(pets, offset=60) == ["(No rows from 60 on.)"]


def test_in_full_nothing_is_cut_and_no_control_reaches_the_terminal(printed):
    ds = Dataset.from_dict({"text": ["a\n\x1b[2J" + "b" * 20_000], "numbers": [list(range(999))], "x": [0.601]})
    assert printed(ds, full=True) == [
        "Row 0",
        "  text     a",
        "           \\x1b[2J" + "b" * 20_000,
        f"  numbers  {list(range(999))}",
        "  x        0.601",
    ]


def test_a_wide_table_says_how_to_see_the_rest(printed):
    assert printed(Dataset.from_dict({f"column {n}": [n] for n in range(99)}))[-1].endswith("show(full=True).)")


def test_only_the_work_for_those_rows_is_done(printed):
    ds = Dataset.from_dict({"id": range(80_000)}).filter(lambda row: row["id"] % 2, lazy="always")
    assert printed(ds, 1, offset=3)[2].split() == ["3", "7"] and is_pending(ds._plan)


def test_a_stream_stays_where_it_was(numbers, printed):
    stream = numbers.to_iterable_dataset().repeat(None)
    list(itertools.islice(stream, 3))
    state = stream.state_dict()
    assert printed(stream, 1)[2].split() == ["0", "0", "row", "0"] and stream.state_dict() == state


@pytest.mark.parametrize("options", [{"n": -1}, {"offset": -1}, {"n": "all"}])
def test_a_bad_argument_is_named(pets, options):
    with pytest.raises((TypeError, ValueError), match=f"{next(iter(options))} must be"):
        pets.show(**options)


def test_a_notebook_gets_a_page(pets, monkeypatch):
    bundles = []
    monkeypatch.setattr("IPython.get_ipython", lambda: type("Shell", (), {"kernel": None}))
    monkeypatch.setattr("IPython.display.display", lambda bundle, raw: bundles.append(bundle))
    pets.show(30, offset=20)
    pets.show(2, full=True)
    cut, full = (bundle["text/html"] for bundle in bundles)
    assert cut.count("<tr>") == 31 and ">49<" in cut and "Rows 20 to 49 of 60 rows." in cut
    assert pets[1]["note"] in full and "<details" not in full


def test_a_description_prints_its_values(pets):
    description = pets.describe()
    assert "dog (40), cat (20)" in str(description)
    assert DisplayFormatter().format(description)[0]["text/plain"] == str(description)
    assert str(pets) == repr(pets) == "Dataset({\n    features: ['kind', 'note'],\n    num_rows: 60\n})"
