import csv
import io
import random
import subprocess
import sys
import warnings

import pytest
from helpers import assert_identical, column, load, read_in_legs
from hypothesis import given
from hypothesis import strategies as st

from lazyset import ClassLabel, Features, List, SchemaError, Value
from lazyset.errors import DatasetGenerationError, DataWarning
from lazyset.io import schema_rule, text
from lazyset.io.formats.csv.dialect import Dialect

CLEAN = 'name,n,note\nZoë,1,"a, ""b"""\nAl,2,"two\nlines"\nBo,3,\n'
ROWS = [
    {"name": "Zoë", "n": 1, "note": 'a, "b"'},
    {"name": "Al", "n": 2, "note": "two\nlines"},
    {"name": "Bo", "n": 3, "note": None},
]


def separated_by(separator):
    out = io.StringIO()
    csv.writer(out, delimiter=separator, lineterminator="\n").writerows(csv.reader(io.StringIO(CLEAN)))
    return out.getvalue()


SAVED = {
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16 without a mark": CLEAN.encode("utf-16-be"),
    "crlf": CLEAN.replace("\n", "\r\n").replace("two\r\n", "two\n"),
    "cr": CLEAN.replace("\n", "\r").replace("two\r", "two\n"),
    "semicolons": separated_by(";"),
    "tabs": separated_by("\t"),
    "excel hint": "sep=|\n" + separated_by("|"),
    "blank lines": "\n\n" + CLEAN.replace("\nAl", "\n\n  \nAl") + "\n\n",
    "no last newline": CLEAN[:-1],
    "short row": CLEAN.replace("3,", "3"),
    "trailing separator": CLEAN.replace("3,", "3,,"),
}


@pytest.mark.parametrize("name", SAVED)
def test_files_as_people_save_them(write, streaming, name):
    assert_identical(list(load("csv", write("A.CSV", SAVED[name]), streaming)), ROWS)


@pytest.mark.parametrize(
    ("content", "message", "options"),
    [
        (CLEAN.encode("cp1252"), "line 2: byte 0xeb.*encoding='cp1252'", {"encoding": "cp1252"}),
        ("Survey of 2024\n\n" + CLEAN, "line 1: .*title.*skiprows=2", {"skiprows": 2}),
        ("Survey,,\n" + CLEAN, "title.*skiprows=1", {"header": 1}),
        (CLEAN + "x,1,2,3\n", "line 6: it has 4 cells.*on_bad_lines", {"on_bad_lines": "skip"}),
        (CLEAN + "Cy", "line 6.*cut off", {"on_bad_lines": "skip"}),
        (CLEAN + 'Cy,4,"unclosed\nDi,5,x\n', "line 6: a quote", {"nrows": 3}),
        (CLEAN + 'Cy,4,"stray\nDi,5,"x"\n', "line 6: a quote.*quoting=3", {"nrows": 3}),
    ],
)
def test_doubt_names_the_cause_and_the_option_that_settles_it(write, streaming, content, message, options):
    path = write("a.csv", content)
    with pytest.raises(DatasetGenerationError, match=f"a.csv', .*{message}"):
        list(load("csv", path, streaming))
    assert list(load("csv", path, streaming, **options)) == ROWS


@pytest.mark.parametrize("sep", [r"\s*,\s*", r"\t+", "[,;]", ";|,"])
def test_a_regular_expression_is_refused_as_a_separator(write, streaming, sep):
    with pytest.raises(ValueError, match="regular expression"):
        load("csv", write("a.csv", "a , b\n1 , 2\n"), streaming, sep=sep)


@pytest.mark.parametrize("title", ["Report 2020\n", "Report, 2020\n", "Report\nby: x, y\n\nz\nq\n"])
@pytest.mark.parametrize("table", ["a;b\n1;2\n3;4\n", "a\tb\tc\n1\t2\t0\n3\t4\t0\n"])
def test_the_separator_is_found_below_a_title(write, streaming, title, table):
    path, lines = write("a.csv", title + table), title.count("\n")
    with pytest.raises(DatasetGenerationError, match="skiprows="):
        list(load("csv", path, streaming))
    assert column(load("csv", path, streaming, skiprows=lines), "b") == [2, 4]
    assert column(load("csv", path, streaming, header=lines - title.count("\n\n")), "b") == [2, 4]


def test_two_separators_that_fit_are_not_guessed_between(write, streaming):
    path = write("a.csv", "name;price, eur\nx;1,5\ny;2,5\n")
    with pytest.raises(DatasetGenerationError, match="sep=',' or sep=';'"):
        load("csv", path, streaming)
    assert column(load("csv", path, streaming, sep=";", decimal=","), "price, eur") == [1.5, 2.5]


@pytest.mark.parametrize(
    ("content", "names"),
    [
        ("text\nhello; world\nfoo; bar\nso; on\n", ["text"]),
        ("tags\na|b\nc\nd|e\nf|g\n", ["tags"]),
        ("id,tags\n1,a|b\n2,c|d\n3,e|f\n", ["id", "tags"]),
        ('c,"a;b"\n3,"1;2"\n', ["c", "a;b"]),
        ('c;"a,b"\n3;"x,y"\n', ["c", "a,b"]),
        ("a,b,c\n1\n2,3\n", ["a", "b", "c"]),
    ],
)
def test_a_separator_inside_cells_is_not_taken(write, content, names):
    assert load("csv", write("a.csv", content)).column_names == names


@pytest.mark.parametrize("cell", ["SELECT {};", "{};;", "<|user|>{}<|end|>", "{}|"])
def test_one_column_keeps_its_marks(write, streaming, cell):
    cells = [cell.format(word) for word in ("a", "b", "c", "d")]
    assert column(load("csv", write("a.csv", "\n".join(["text", *cells, ""])), streaming), "text") == cells


def test_a_mark_that_only_ends_lines_is_no_separator(write, streaming):
    assert column(load("csv", write("a.csv", "SELECT 1;\nSELECT 2;\n"), streaming, header=None), "0") == [
        "SELECT 1;",
        "SELECT 2;",
    ]


def test_rows_to_skip_far_into_a_file_survive_a_resume(write):
    path = write("a.csv", "id,pad\n" + "".join(f"{n},{'x' * 50}\n" for n in range(1, 3000)))
    rows = read_in_legs(lambda: load("csv", path, True, skiprows=[1, 2000]), 900)
    assert column(rows) == [n for n in range(2, 3000) if n != 2000]


@pytest.mark.parametrize("content", ["", "\n\n"])
def test_an_empty_file_has_no_rows(write, streaming, content):
    assert list(load("csv", [write("a.csv", content), write("b.csv", "a\n1\n")], streaming)) == [{"a": 1}]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("version https://git-lfs.github.com/spec/v1\noid sha256:abc\nsize 123\n", "git lfs pull"),
        ("\n<!DOCTYPE html>\n<html>\n<body>Sign in</body>\n</html>\n", "web page"),
    ],
)
def test_what_was_downloaded_in_place_of_the_data_is_named(write, streaming, content, message):
    with pytest.raises(DatasetGenerationError, match=f"a.csv.*{message}"):
        load("csv", write("a.csv", content), streaming)


def test_a_decimal_comma_is_never_guessed(write):
    path = write("a.csv", "a;b\n1,5;x\n2;y\n")
    with pytest.raises(DatasetGenerationError, match="decimal=','"):
        load("csv", path)
    assert load("csv", path, decimal=",")["a"] == [1.5, 2.0]


def test_points_beside_decimal_commas_are_not_taken_for_fractions(write, streaming):
    path = write("a.tsv", "price\tcount\n12,5\t1.200\n1.234,75\t3\n")
    with pytest.raises(DatasetGenerationError, match=r"'12,5'.*thousands='\.'"):
        list(load("csv", path, streaming))
    assert column(load("csv", path, streaming, decimal=",", thousands="."), "count") == [1200, 3]
    labels = write("b.tsv", "labels\tscore\n8,20\t0.125\n3\t1.250\n")
    assert column(load("csv", labels, streaming), "labels") == ["8,20", "3"]


def test_rows_of_empty_cells_are_left_out_with_a_warning(write):
    path = write("a.csv", "a,b\n1,2\n,\n3,4\n")
    with pytest.warns(DataWarning, match="skip_blank_lines=False"):
        assert load("csv", path)["a"] == [1, 3]
    assert load("csv", path, skip_blank_lines=False)["a"] == [1, None, 3]


@pytest.mark.parametrize("options", [{}, {"sep": ","}])
@pytest.mark.parametrize(("rest", "values"), [("1,2\n", [1]), ("", [])])
def test_rows_of_empty_cells_after_the_header_are_no_different(write, streaming, rest, values, options):
    path = write("a.csv", f"a,b\n,\n{rest}")
    with pytest.warns(DataWarning, match="skip_blank_lines=False"):
        assert column(load("csv", path, streaming, **options), "a") == values
    assert column(load("csv", path, streaming, skip_blank_lines=False, **options), "a") == [None, *values]


@pytest.mark.parametrize(
    ("content", "options", "values"),
    [
        ('a\n""\nx\n', {}, ["", "x"]),
        ('a,b\n\n"",\nx,y\n', {}, ["", "x"]),
        ('a,b\n# note\n"",\nx,y\n', {"comment": "#"}, ["", "x"]),
        ('a,b\nunits,m\n"",\nx,y\n', {"skiprows": [1]}, ["", "x"]),
        ('a,"b\nc"\n"",\nskipped,\nx,y\n', {"skiprows": [2]}, ["", "x"]),
        ('a\n""\n', {}, [None]),
    ],
)
def test_a_quoted_empty_cell_after_the_header_is_a_row(write, streaming, content, options, values):
    assert column(load("csv", write("a.csv", content), streaming, **options), "a") == values


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["007", "1"], ["007", "1"]),
        (["+1", "-1"], [1, -1]),
        (["+1", "0.5"], [1.0, 0.5]),
        (["+1", "+44"], ["+1", "+44"]),
        (["+49301", "1"], ["+49301", "1"]),
        ([str(2**60 + 1), "NA"], [2**60 + 1, None]),
        ([str(2**60 + 1), "0.5"], [str(2**60 + 1), "0.5"]),
        ([str(2**70), "1"], [str(2**70), "1"]),
        (["12e345", "1"], ["12e345", "1"]),
        (["1", "1e3", " -.5"], [1.0, 1000.0, -0.5]),
        (["True", "false"], [True, False]),
        (["1.50", "x"], ["1.50", "x"]),
        (["2020-01-01", "0x1F"], ["2020-01-01", "0x1F"]),
        (['"NA"', "NA", '""'], ["NA", None, ""]),
        (['"1"', '""'], [1, None]),
    ],
)
@pytest.mark.parametrize("apart", ["rows", "blocks", "files"])
def test_inference_loses_nothing(write, streaming, cells, values, apart):
    lines = [f"{cell},{'x' * (40_000 if apart == 'blocks' else 1)}\n" for cell in cells]
    parts = [[line] for line in lines] if apart == "files" else [lines]
    files = [write(f"{n}.csv", "v,pad\n" + "".join(part)) for n, part in enumerate(parts)]
    assert_identical(column(load("csv", files, streaming), "v"), values)


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (",a,a,b\n0,1,True,x\n1, 2,false,y\n", {}),
        ("1,2\n3,4\n", {"header": None}),
        ("1,2\n3,4\n", {"names": ["a", "b"]}),
        ("x,y\n1,2\n", {"column_names": ["a", "b"], "header": 0}),
        ("a,b,c\n1,2,3\n4,5,6\n", {"usecols": ["c", "a"], "nrows": 1}),
        ("a,b\n1,2\n", {"index_col": "a"}),
        ("a::b\n1::x:y\n", {"sep": "::", "engine": "python", "chunksize": 5}),
        (" a  b\n1\t 2\n", {"sep": r"\s+"}),
        ('a\tb\n"x\ty"\n', {"delimiter": "\t", "quoting": 3}),
        ("a,b\n'x,y',z\\,w\n", {"quotechar": "'", "escapechar": "\\"}),
        ("# note\na,b\n1,x # more\n#\n2,y\n", {"comment": "#"}),
        ('a, b\nx, "y, z"\n', {"skipinitialspace": True}),
        ("a,b\n?,NA\nx,y\n", {"na_values": ["?"], "keep_default_na": False}),
        ("a,b\n,NA\nx,y\n", {"na_filter": False}),
        ("a;b\n1.234,5;yes\n2;no\n",
         {"sep": ";", "thousands": ".", "decimal": ",", "true_values": ["yes"], "false_values": ["no"]}),
        ("a|b\n1|2\n", {"sep": r"\|"}),
        ("a||b\n1||2\n", {"sep": r"\|\|"}),
        ("a,b,c\n-999.0,-999.0,-999.00\n1.5,x,1.5\n", {"na_values": [-999]}),
        ("a,b\n-999,-999\n1.5,x\n", {"na_values": {"a": [-999.0]}}),
        ("1,2,3\n4,5,6\n", {"names": ["a", "c"], "usecols": [2, 0]}),
        ("x,y,z\n1,2,3\n", {"names": ["b", "c"], "usecols": [1, 2], "header": 0}),
        ("a|b\nc|d\n", {"names": ["text"]}),
        ("a,b\nunit,unit\n1,2\n", {"skiprows": [1]}),
        ('title\na,b\n\n"u\nv",u\n1,2\n3,4\n5,6', {"skiprows": [0, 3, 5]}),
        ("# note\na,b\n1,2\n", {"skiprows": 1, "comment": "#"}),
        ("a,b\n1,2\n", {"header": [0]}),
        ("a,b\n1|2,x\n", {"converters": {"a": lambda cell: cell.split("|")}}),
    ],
)  # fmt: skip
def test_options_agree_with_datasets(same, write, content, options):
    path = write("a.csv", content)
    same(lambda lib: [list(row.items()) for row in load("csv", path, lib=lib, **options)])


def test_declared_features(write, streaming):
    features = Features(
        y=ClassLabel(names=["None", "b"]), n=Value("int8"), at=Value("timestamp[s]"), l=List(Value("int64"))
    )
    path = write("a.csv", 'y,n,at,l\nNone,007,2020-01-02 03:04:05,"[1, 2]"\n1,2.0,,\n')
    rows = list(load("csv", path, streaming, features=features))
    assert [(row["y"], row["n"], str(row["at"]), row["l"]) for row in rows] == [
        (0, 7, "2020-01-02 03:04:05", [1, 2]),
        (1, 2, "None", None),
    ]
    with pytest.raises(ValueError, match=r"b.csv.*'n', row 1: '1.5'"):
        list(load("csv", write("b.csv", "n\n1\n1.5\n"), streaming, features=features, union_by_name=True))


def test_a_value_beyond_the_survey_is_an_error_not_a_change(write, monkeypatch):
    monkeypatch.setattr(schema_rule, "SURVEY_BYTES", 1000)
    path = write("a.csv", "n,late\n" + "1,\n" * 20_000 + "2,x\n" * 200_000 + "0.5,\n")
    stream = load("csv", path, True)
    assert next(iter(stream.skip(20_000))) == {"n": 2, "late": "x"}
    with pytest.raises(SchemaError, match=r"a.csv.*'n', row 220000.*features="):
        list(stream)


def test_true_and_false_values_may_be_numbers(write, streaming):
    ds = load("csv", write("a.csv", "a,b\n1,true\n0,false\n"), streaming, true_values=[1], false_values=[0])
    assert_identical(list(ds), [{"a": True, "b": True}, {"a": False, "b": False}])


def test_the_first_row_does_not_wait_for_pandas(write):
    program = (
        "import sys, lazyset;"
        "next(iter(lazyset.load_dataset('csv', data_files=sys.argv[1], split='train', streaming=True)));"
        "assert 'pandas' not in sys.modules"
    )
    path = write("a.csv", 'n,x,flag,text\n1,0.5,true,"a, b"\n,,,c\n')
    subprocess.run([sys.executable, "-c", program, path], check=True)


def test_an_unknown_option_lists_the_known(write):
    with pytest.raises(ValueError, match=r"no option 'seperator'.* sep,"):
        load("csv", write("a.csv", CLEAN), seperator=";")


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_counting_quotes_ends_a_block_where_the_grammar_does(monkeypatch, ending):
    rng, dialect = random.Random(0), Dialect()
    marks = ["a", ",", ending, '"', '""', ',"a",', f',"{ending}"{ending}', f'{ending}"a""b",']
    texts = ["".join(rng.choices(marks, k=rng.randrange(16))).encode() for _ in range(3000)]
    counted = list(map(dialect.whole_records, texts))
    monkeypatch.setattr(Dialect, "_well_quoted", lambda *_: 0)
    assert counted == list(map(dialect.whole_records, texts))


CELLS = st.sampled_from(["", "NA", "1", "-2", "0.5", "007", "true", "x", "a,b", 'say "hi"', "two\nlines", "é;|", " "])


@given(
    files=st.lists(st.lists(st.tuples(CELLS, CELLS), max_size=12), min_size=1, max_size=3),
    separator=st.sampled_from(",;\t"),
    ending=st.sampled_from(["\n", "\r\n"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    block=st.sampled_from([16, 32 << 10]),
)
def test_untidy_files_read_alike_in_both_modes(
    tmp_path_factory, monkeypatch, files, separator, ending, encoding, quoting, block
):
    monkeypatch.setattr(text, "_FIRST_BATCH_BYTES", max(block, 64))
    monkeypatch.setattr(text, "_BATCH_BYTES", block)
    folder, rows = tmp_path_factory.mktemp("untidy"), [row for own in files for row in own]
    for number, own in enumerate(files):
        with (folder / f"{number}.csv").open("w", encoding=encoding, newline="") as out:
            writer = csv.writer(out, delimiter=separator, lineterminator=ending, quoting=quoting)
            writer.writerows([("id", "a", "b"), *((n, *row) for n, row in enumerate(own))])
    with warnings.catch_warnings(action="error"):
        indexed, stream = load("csv", str(folder)), load("csv", str(folder), True)
    assert (len(indexed), stream.features) == (len(rows), indexed.features)
    assert_identical(read_in_legs(lambda: load("csv", str(folder), True), 5), list(indexed))
    if indexed.features["a"] == Value("string"):
        assert all(found in (written, None) for found, (written, _) in zip(indexed["a"], rows, strict=True))


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        ("id,text\n1,so\rgood\r\n2,bad\n", {"lineterminator": "\n"}, [(1, "so\rgood"), (2, "bad")]),
        ("id,text\r1,so\ngood\r2,bad\r", {"lineterminator": "\r"}, [(1, "so\ngood"), (2, "bad")]),
        ("id,text\r\n1,a\nb\rc\r\n2,d\r\n", {"lineterminator": "\r\n"}, [(1, "a\nb\rc"), (2, "d")]),
        ('id,text\n1,a\n2,"b\nand "odd" too"\n3,"c\nd"\n', {"on_bad_lines": "skip"}, [(1, "a"), (3, "c\nd")]),
        ('id,text\n1,"never closed\n2,b\n', {"on_bad_lines": "skip"}, [(2, "b")]),
        ('1::"Home" again\n', {"sep": "::", "names": ["id", "title"]}, [(1, '"Home" again')]),
        ('"size"\n"a",5\n"b",6\n', {"index_col": 0}, [(5, "a"), (6, "b")]),
        ("a,b\n1,2,x\n3,4,y\n", {"index_col": False}, [(1, 2), (3, 4)]),
        ("a,b\n1,2,x\n3,4,y\n", {"usecols": ["b"]}, [(2,), (4,)]),
        ('"a","b","c"\n"1","2.5","true"\n"NA","null","N/A"\n', {}, [(1, 2.5, True), (None, None, None)]),
        ("a,b\n+0.5,-007\n-0.25,1\n+1e3,2\n", {}, [(0.5, "-007"), (-0.25, "1"), (1000.0, "2")]),
        ("a\nTrue\nFalse\n", {"features": Features(a=Value("int64"))}, [(1,), (0,)]),
        ("a\n1.0\n0\n", {"features": Features(a=Value("bool"))}, [(True,), (False,)]),
        ("1;a\n2;b\n", {"header": None}, [(1, "a"), (2, "b")]),
        ("a;b;c\n1;2\n3;4;5\n", {}, [(1, 2, None), (3, 4, 5)]),
        ("a\tb\nx\t3\ny\t8,20\n", {"sep": "\t"}, [("x", "3"), ("y", "8,20")]),
        ('a\tb\n1\t"two\nlines"\n', {}, [(1, "two\nlines")]),
    ],
)
def test_every_option_and_spelling_does_its_job(write, streaming, content, options, expected):
    assert_identical(
        [tuple(row.values()) for row in load("csv", write("a.csv", content), streaming, **options)], expected
    )


def test_bars_in_a_file_without_a_header_are_text(write, streaming):
    with pytest.warns(DataWarning, match="sep='|'"):
        assert column(load("csv", write("a.csv", "<|q|>1\n<|q|>2\n"), streaming, header=None), "0") == [
            "<|q|>1",
            "<|q|>2",
        ]


@pytest.mark.parametrize("before", [1, 20_000])
def test_stray_quotes_among_tabs_swallow_no_rows(write, streaming, before):
    path = write("ner.tsv", "word\ttag\n" + "She\tO\n" * before + '"\tO\nleft\tO\n\nRome\tLOC\n"\tO\n')
    with pytest.raises(DatasetGenerationError, match=f"line {before + 2}: .*quoting=3"):
        list(load("csv", path, streaming))
    assert [len(list(load("csv", path, streaming, quoting=kind))) for kind in (3, 1)] == [before + 4, before + 1]


def test_a_large_file_is_typed_on_threads_as_it_would_be_in_order(write, monkeypatch):
    monkeypatch.setattr(text, "_BATCH_BYTES", 20_000)
    lines = [f"{n},{n if n < 40_000 else n + 0.5},{n if n != 70_000 else '007'}\n" for n in range(80_000)]
    ds = load("csv", write("a.csv", "a,b,c\n" + "".join(lines)))
    assert [feature.dtype for feature in ds.features.values()] == ["int64", "float64", "string"]
    assert list(ds["a"]) == list(range(80_000)) and ds[70_000] == {"a": 70_000, "b": 70_000.5, "c": "007"}
