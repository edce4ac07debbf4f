"""The command line, through `main`, as a process, and on a terminal."""

import base64
import csv
import fcntl
import gzip
import io
import json
import os
import pty
import select
import signal
import struct
import subprocess
import sys
import termios
import time
from collections import namedtuple
from contextlib import suppress
from pathlib import Path

import pyarrow as pa
import pytest
from helpers import column, parquet_bytes, png_bytes, zip_bytes
from rich.cells import cell_len

import lazyset
from lazyset import ClassLabel, Dataset, Features, Image, List, load_dataset
from lazyset.cli import main

COMMAND = [sys.executable, "-m", "lazyset"]
CONTROLS = "a\x1b[31m\x07\x9b\x7f\u202e\r\tb"


class Done(namedtuple("Done", "code out err")):
    @property
    def rows(self):
        assert self.code == 0, self.err
        return self.records

    @property
    def records(self):
        return [json.loads(line) for line in self.out.splitlines()]


@pytest.fixture
def run(capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "60")
    return lambda *words: Done(main(list(map(str, words))), *capsys.readouterr())


@pytest.fixture
def reviews(jsonl):
    jsonl("reviews/train.jsonl", [{"id": n, "text": f"row {n}"} for n in range(50)])
    jsonl("reviews/test.jsonl", [{"id": n, "text": f"row {n}"} for n in (3, 70)])
    return "reviews"


def on_a_terminal(*words, columns=40, **environment):
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("HHHH", 24, columns, 0, 0))
    environment = os.environ | {"COLUMNS": "", "PYTHONUTF8": "1"} | environment
    with subprocess.Popen([*COMMAND, *words], stdout=theirs, stderr=theirs, env=environment):
        os.close(theirs)
        shown = b""
        with suppress(OSError):
            while data := os.read(ours, 1 << 16):
                shown += data
    os.close(ours)
    return shown.decode().replace("\r\n", "\n")


def is_plain(text):
    return text.replace("\n", "").isprintable()


def files_in(folder):
    return sorted(path.name for path in Path(folder).rglob("*") if path.is_file())


def test_head_reads_files_globs_and_splits(run, reviews):
    first = run("head", reviews)
    assert column(first.rows) == list(range(10))
    assert "--split" in first.err
    assert column(run("head", reviews, "--split", "test+train[:1]").rows) == [3, 70, 0]
    assert column(run("head", "reviews/*.jsonl", "-n", 3).rows) == [3, 70, 0]
    assert column(run("head", "reviews/test.jsonl", "reviews/train.jsonl", "-n", 3).rows) == [3, 70, 0]
    assert run("head", reviews, "-n", 0).rows == []


def test_head_converts_nothing(run, reviews, setting, tmp_path):
    setting(cache=tmp_path / "cache")
    assert run("head", reviews).rows
    assert not files_in("cache")


def test_urls_and_the_hub(run, web, hub):
    assert run("head", web.put("a.csv", b"n\n1\n")).rows == [{"n": 1}]
    hub.commit("owner/name", {"train.csv": "n\n2\n"}, branch="v2")
    assert run("sql", "from name", "owner/name", "--revision", "v2").rows == [{"n": 2}]
    hub.reset()
    assert run("head", "data/mistyped.csv").code == 1
    assert not hub.requests


def test_configs_formats_and_reader_options(run, write):
    write("set/a.dat", "1\tyes\n2\tno\n")
    options = ["-i", "csv", "-o", r"sep=\t", "-o", "names=n,ok", "-o", "true_values=yes", "-o", "nrows=1"]
    assert run("head", "set/a.dat", *options).rows == [{"n": 1, "ok": True}]
    write("json/a.csv", "n\n1\n")
    write("json/b.csv", "n\n2\n")
    configs = "".join(f"- {{config_name: {name}, data_files: {name}.csv}}\n" for name in "ab")
    write("json/README.md", f"---\nconfigs:\n{configs}---\n")
    assert "--config" in run("head", "json").err
    assert run("head", "json", "--config", "b", "-o", 'features={"n": "string"}').rows == [{"n": "2"}]
    assert "2 files" in run("check", "json").err


def test_schema(run):
    features = Features(label=ClassLabel(names=["no", "yes"]), spans=List({"at": lazyset.Value("int32")}))
    Dataset.from_dict({"label": [1], "spans": [[]]}, features).to_parquet("a.parquet")
    rows = run("schema", "a.parquet").rows
    assert column(rows, "type") == ["ClassLabel(names=['no', 'yes'])", "list<{at: int32}>"]
    assert Features.from_dict({row["column"]: row["feature"] for row in rows}) == features


def test_describe_draws_bars_and_keeps_every_column(run, parquet):
    path = parquet({"n": [0] * 8 + [2, None], "text": ["some words"] * 10})
    assert run("describe", path).rows[0]["histogram"] == [8, 0, 1]
    table = run("describe", path, "--format", "table").out
    assert "█ ▁" in table
    assert max(map(cell_len, table.splitlines())) <= 60
    assert table.count("column") > 1


def test_sql_names_its_tables(run, reviews, write):
    assert run("sql", "select id from train join test using (id)", reviews).rows == [{"id": 3}]
    assert run("sql", "select count(*) n from self", reviews, "--split", "test", "--stream").rows == [{"n": 2}]
    write("star-counts.csv", "id;stars\n70;5\n")
    query = "select stars from r_test join star_counts using (id)"
    assert run("sql", query, "r=reviews", "star-counts.csv", "-o", "sep=;").rows == [{"stars": 5}]
    assert "'r_train'" in run("sql", "from nothing", "r=reviews", "star-counts.csv").err
    write("year=2024/a.csv", "n\n1\n")
    assert run("sql", "from a", "year=2024/a.csv").rows == [{"n": 1}]


def test_sql_opens_only_the_splits_that_it_reads(run, reviews, write):
    write("reviews/train.jsonl", "{broken")
    assert len(run("sql", "from test", reviews).rows) == 2


def test_sql_calls_the_functions_of_a_file_and_pivots(run, reviews, write):
    write("mine.py", "def parity(n: int) -> str:\n    return ['even', 'odd'][n % 2]\n\ndef unused(x): ...\n")
    query = "pivot (select parity(id) as p from test) on p"
    assert run("sql", query, reviews, "--functions", "mine.py").rows == [{"even": 1, "odd": 1}]


def test_diff(run, write):
    write("old.csv", "id,n\n1,5\n2,6\n"), write("new.jsonl", '{"id": 2, "n": 7}\n')
    assert run("diff", "old.csv", "new.jsonl", "--on", "id").rows == [
        {"id": 1, "change": "removed", "columns": []},
        {"id": 2, "change": "changed", "columns": ["n"]},
    ]


def test_sql_from_a_file_with_parameters(run, reviews, write):
    write("q.sql", "-- A comment.\nselect id, $code as code from test where id > $least;\n")
    assert run("sql", "@q.sql", reviews, "-p", "least=10", "--param", "code=007").rows == [{"id": 70, "code": "007"}]


def test_a_table_says_where_it_stops(run, reviews, parquet):
    lines = run("sql", "from train", reviews, "--format", "table").out.splitlines()
    assert len(lines) == 43
    assert "first 40 rows" in lines[-1]
    assert "first" not in run("sql", "from train", reviews, "--format", "table", "--max-rows", 50).out
    assert len(run("sql", "from train", reviews, "--max-rows", 1).rows) == 50
    assert "more columns" in run("head", parquet({f"c{n}": [n] for n in range(500)}), "--format", "table").out


def test_a_table_shows_labels_and_media_and_any_other_type(run, parquet, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    features = Features(label=List(ClassLabel(names=["cat", "dog"])), image=Image())
    image = {"bytes": b"x" * 1500, "path": "pets/rex.png"}
    Dataset.from_dict({"label": [[1, -1]], "image": [image]}, features).to_parquet("pets.parquet")
    assert "[dog, -1]  <Image rex.png 1.5 kB>" in run("head", "pets.parquet", "--format", "table").out
    odd = {
        "moment": pa.array([1], pa.timestamp("ns")),
        "span": pa.array([1], pa.duration("ns")),
        "small": pa.array([0.1], pa.float32()),
        "bytes": [b"\xff"],
        "map": pa.array([[("k", 1)]], pa.map_(pa.string(), pa.int8())),
        "json": pa.array(['{"a":1}'], pa.json_()),
        "nothing": [None],
    }
    row = run("head", parquet(odd), "--format", "table").out.splitlines()[2]
    assert " ".join(row.split()) == '1970-01-01 00:00:00.000000001 1 ns 0.1 <1 byte> {"k": 1} {"a":1} null'


def test_a_table_reads_no_markup_and_has_no_colours(run, parquet, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    path = parquet({"[b]name": ["[red]a[/b] :smile:", ""], "wait": pa.array([-90, 90], pa.duration("s"))})
    shown = run("head", path, "--format", "table").out
    header, _, *rows = (line.split() for line in shown.splitlines())
    assert [header, *rows] == [["[b]name", "wait"], ["[red]a[/b]", ":smile:", "-0:01:30"], ['""', "0:01:30"]]
    assert is_plain(shown)


def test_only_a_table_imports_rich(jsonl):
    program = "import sys; from lazyset.cli import main; main(sys.argv[1:]); print('rich' in sys.modules)"
    command = [sys.executable, "-c", program, "head", jsonl("a.jsonl", [{"n": 1}]), "--format"]
    assert subprocess.check_output([*command, "jsonl"], text=True).endswith("False\n")
    assert subprocess.check_output([*command, "table"], text=True).endswith("True\n")


def test_machine_formats_lose_nothing(run, parquet):
    path = parquet({"text": [CONTROLS + "é\n" * 9000], "data": [b"\xff\x00"], "n": [2**63 - 1]})
    row = {"text": CONTROLS + "é\n" * 9000, "data": base64.b64encode(b"\xff\x00").decode(), "n": 2**63 - 1}
    assert (done := run("head", path)).rows == [row]
    assert is_plain(done.out)
    printed = run("head", path, "--format", "csv").out
    assert list(csv.DictReader(io.StringIO(printed, newline=""))) == [row | {"n": str(row["n"])}]


def test_a_terminal_gets_an_aligned_table(jsonl):
    path = jsonl("a.jsonl", [{"text": text, "n": 7} for text in ("日本語" * 30, "e\u0301", "x" * 90, CONTROLS)])
    shown = on_a_terminal("head", path)
    assert shown.splitlines()[2:5] == ["日本語" * 6 + "…  7", "e\u0301" + " " * 38 + "7", "x" * 36 + "…  7"]
    assert is_plain(shown)


def test_a_terminal_gets_no_controls_in_csv(jsonl):
    shown = on_a_terminal("head", jsonl("a.jsonl", [{CONTROLS: CONTROLS}]), "--format", "csv")
    assert is_plain(shown)
    assert shown.count(r"\x1b[31m") == 2


def test_names_and_values_in_messages_stay_text(run, jsonl, write):
    path = jsonl(f"set/{CONTROLS}.jsonl", [{CONTROLS: CONTROLS}])
    write(f"set/bad{CONTROLS}.jsonl", CONTROLS)
    commands = [
        *([name, path] for name in ("head", "schema", "describe")),
        *([name, "set"] for name in ("head", "check")),
        ["sql", "select columns(*)::int from self", path],
        ["sql", "select columns(*)::int from self", path, "--traceback"],
        ["head", path, f"--{CONTROLS}"],
    ]
    for words in commands:
        _, out, err = run(*words, "--format", "table")
        assert r"\x1b" in out + err
        assert is_plain(out + err)


def test_an_ascii_locale(jsonl):
    locale = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    path = jsonl("a.jsonl", [{"word": "été"}, {"word": "hiver"}])
    shown = on_a_terminal("describe", path, columns=120, **locale)
    assert shown.isascii()
    assert r"\xe9t\xe9" in shown
    assert "# #" in shown
    query = [*COMMAND, "sql", "from self where word = 'été'", path]
    assert subprocess.check_output(query, env=os.environ | locale).decode() == '{"word":"été"}\n'


@pytest.mark.parametrize("name", ["a.parquet", "a.jsonl.gz", "a.json", "a.csv", "a.tsv"])
def test_convert_to_a_file(run, reviews, name):
    assert run("convert", reviews, f"new/{name}", "--split", "all") == (0, "", "")
    assert load_dataset(f"new/{name}", split="train")[:] == load_dataset(reviews, split="all")[:]


@pytest.mark.parametrize("format", ["parquet", "jsonl", "json", "csv"])
@pytest.mark.parametrize("flags", [[], ["--num-shards", 3], ["--max-shard-size", "300B", "--stream"]])
def test_convert_every_split_to_a_folder(run, reviews, format, flags):
    assert run("convert", reviews, "out", "--to", format, *flags).code == 0
    assert {name: rows[:] for name, rows in load_dataset("./out").items()} == {
        name: rows[:] for name, rows in load_dataset(reviews).items()
    }
    assert len(files_in("out")) > 2 if flags else len(files_in("out")) == 2


def test_convert_overwrites_only_when_told(run, reviews, write):
    write("a.csv", "mine")
    assert "--overwrite" in run("convert", "reviews/test.jsonl", "a.csv").err
    assert Path("a.csv").read_text() == "mine"
    assert run("convert", "reviews/test.jsonl", "a.csv", "--overwrite").code == 0

    run("convert", reviews, "out", "--num-shards", 2)
    write("out/data/notes.md", "mine")
    again = ["convert", reviews, "out", "--split", "train[:1]", "--to", "jsonl", "-w", "compression=gzip"]
    assert run(*again).code == 1
    assert run(*again, "--overwrite").code == 0
    tests = [f"test-0000{n}-of-00002.parquet" for n in range(2)]
    assert files_in("out") == ["notes.md", *tests, "train-00000-of-00001.jsonl.gz"]
    assert json.loads(gzip.decompress(Path("out/data/train-00000-of-00001.jsonl.gz").read_bytes()))["id"] == 0


def test_a_failed_convert_changes_nothing(run, write):
    write("set/train.parquet", parquet_bytes({"data": [b"fine"]}))
    write("set/test.parquet", parquet_bytes({"data": [b"\xff"]}))
    assert "-w binary_format=base64" in run("convert", "set", "out/deep", "--to", "csv").err
    assert not Path("out").exists()
    run("convert", "set", "out")
    before = files_in("out")
    assert run("convert", "set", "out", "--to", "csv", "--overwrite").code == 1
    assert files_in("out") == before


def test_check_lists_every_problem(run, jsonl, write):
    jsonl("set/train/0-odd.jsonl", [{"id": 1}])
    for name in "123":
        jsonl(f"set/train/{name}.jsonl", [{"id": 1, "score": 1 if name == "1" else 0.5}])
    jsonl("set/train/4-extra.jsonl", [{"id": 1, "score": None, "note": ""}])
    jsonl("set/train/5-text.jsonl", [{"id": "one", "score": 1}])
    write("set/train/6-late.jsonl", '{"id": 1, "score": 1}\n' * 5000 + "{broken\n")
    write("set/train/7.zip", "no archive")
    write("set/train/8.zip", zip_bytes({"inner.jsonl": "{broken"}))
    jsonl("set/test/9-list.jsonl", [{"id": [1]}])
    done = run("check", "set")
    assert done.code == 1
    names = ["0-odd", "4-extra", "5-text", "6-late", "7.zip", "inner", "9-list"]
    assert len(done.records) == len(names)
    kinds = [next(row["kind"] for row in done.records if name in row["file"]) for name in names]
    assert kinds == ["columns", "columns", "type", "file", "file", "file", "type"]
    assert "7 problems" in done.err
    assert len(run("check", "set", "-o", "union_by_name=true").records) == 5
    assert run("check", "set", "--split", "test")[:2] == (0, "")
    assert len(run("check", "set", "--split", "train").records) == 6
    assert "1 file, and found 1 problem" in run("check", "set/train/7.zip").err


def test_check_reads_past_footers_and_into_media(run, write):
    whole = parquet_bytes({"text": [f"row {n}" for n in range(999)]})
    write("pages/a.parquet", whole[:4] + b"\xff" * 200 + whole[204:])
    write("pages/b.parquet", whole[:-20])
    assert column(run("check", "pages").records, "kind") == ["file", "file"]

    for name, content in {"cat/a.png": png_bytes(), "cat/b.png": b"no", "dog/c.png": png_bytes(50)[:60]}.items():
        write(f"pets/{name}", content)
    assert [Path(file).name for file in column(run("check", "pets").records, "file")] == ["b.png", "c.png"]

    for split, names in {"train": ["cat", "dog"], "test": ["dog", "cat"]}.items():
        features = Features(label=ClassLabel(names=names), image=Image())
        image = png_bytes() if split == "train" else b"no"
        Dataset.from_dict({"label": [0], "image": [image]}, features).to_parquet(f"stored/{split}.parquet")
    assert column(run("check", "stored").records, "kind") == ["media", "type"]


@pytest.mark.parametrize(
    ("words", "code", "advice"),
    [
        ("head", 2, "lazyset head --help"),
        ("head reviews -n -1", 2, "whole number"),
        ("head reviews -o sep", 2, "NAME=VALUE"),
        ("head reviews -o sep=;", 2, "no option 'sep'"),
        ("check reviews -o sep=;", 2, "no option 'sep'"),
        ("head absent.csv", 1, "no file or folder"),
        ("head reviews --split dev", 1, "['train', 'test']"),
        ("head reviews --split train[:10%]", 1, "--no-stream"),
        ("head a.dat", 1, "--input-format"),
        ("head a.dat -i csv", 1, "-o sep=','"),
        ("head reviews/test.jsonl other.jsonl", 1, "-o union_by_name=True"),
        ("sql selec reviews", 1, "syntax error"),
        ("sql @absent.sql reviews", 1, "absent.sql"),
        ("sql from(self) reviews ./reviews", 2, "NAME=SOURCE"),
        ("convert reviews a.csv", 2, "--split"),
        ("convert reviews a.xlsx", 2, "--to"),
        ("convert reviews out --max-shard-size lots", 2, "300MB"),
        ("convert reviews out -w colour=red", 2, "colour"),
    ],
)
def test_an_error_is_one_line(run, reviews, write, words, code, advice):
    write("a.dat", "a,b;c\nd,e;f\n")
    write("other.jsonl", '{"other": 1}\n')
    done = run(*words.split())
    assert (done.code, done.out, done.err.count("\n")) == (code, "", 1)
    assert done.err.startswith("lazyset: error: ")
    assert advice in done.err


@pytest.mark.filterwarnings("always")
def test_a_warning_is_one_line(run, write):
    done = run("head", write("a.csv", "a,b\n1,2\n,\n"))
    assert done.rows == [{"a": 1, "b": 2}]
    assert done.err.startswith("lazyset: warning: ")
    assert done.err.endswith("pass -o skip_blank_lines=False.\n")
    assert done.err.count("\n") == 1


def test_help_and_version(run):
    assert run("--version") == (0, f"lazyset {lazyset.__version__}\n", "")
    assert run().code == 2
    for command in ("head", "schema", "describe", "sql", "convert", "check"):
        assert command in run("--help").out
        assert run(command, "--help").out.startswith(f"usage: lazyset {command}")


def test_rows_stream_and_a_closed_pipe_is_quiet(reviews, tmp_path):
    endless = [*COMMAND, "sql", "from range(1000000000000)", tmp_path / reviews]
    with subprocess.Popen(endless, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        try:
            assert select.select([process.stdout], [], [], 30)[0]
            assert json.loads(process.stdout.readline()) == {"range": 0}
            process.stdout.close()
            assert process.wait(30) == 0
        finally:
            process.kill()
        assert process.stderr.read() == b""


def test_ctrl_c_ends_a_query_quietly(reviews, tmp_path):
    endless = [*COMMAND, "sql", "select max(hash(range + id)) from self, range(1000000000000)", tmp_path / reviews]

    def as_in_a_shell():
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    with subprocess.Popen(endless, stderr=subprocess.PIPE, preexec_fn=as_in_a_shell) as process:
        assert b"note" in process.stderr.readline()
        time.sleep(1)
        process.send_signal(signal.SIGINT)
        try:
            assert process.wait(30) == 130
        finally:
            process.kill()
        assert process.stderr.read() == b""


@pytest.mark.parametrize("destination", ["out.parquet", "out"])
def test_media_converted_to_parquet_outlive_their_files(run, write, destination):
    image = Path(write("pets/rex.png", png_bytes()))
    assert run("convert", "pets", destination).code == 0
    image.unlink()
    assert load_dataset(f"./{destination}", split="train").to_list()[0]["image"]["bytes"] == png_bytes()
