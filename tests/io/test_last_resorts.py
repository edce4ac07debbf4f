"""What holds for every format that is inferred only where there is no other."""

import gzip
import json
import pickle
import sqlite3
from contextlib import closing

import duckdb
import h5py
import lance
import openpyxl
import pyarrow as pa
import pytest
from helpers import column, png_bytes, read_in_legs

from lazyset import load_dataset
from lazyset.cli import main

pytestmark = pytest.mark.filterwarnings("error::lazyset.errors.DataWarning")

TEXTS = [f"{n:01000}" for n in range(2500)]
EXPECTED = {"a.xml": ["<a/>"], "a.conll": [[text] for text in TEXTS]}
FILES = ["a.xlsx", "sqlite.db", "duck.db", "a.h5", "a.xml", "a.conll"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, book = tmp_path_factory.mktemp("formats"), openpyxl.Workbook()
    for text in ["tokens", *TEXTS]:
        book.active.append([text])
    book.save(folder / "a.xlsx")
    with closing(sqlite3.connect(folder / "sqlite.db")) as database, database:
        database.execute("create table t (tokens)").executemany("insert into t values (?)", zip(TEXTS))
    with duckdb.connect(folder / "duck.db") as database:
        database.from_arrow(pa.table({"tokens": TEXTS})).create("t")
    with h5py.File(folder / "a.h5", "w") as file:
        file["tokens"] = TEXTS
    lance.write_dataset(pa.table({"tokens": TEXTS}), folder / "a.lance")
    (folder / "a.xml").write_text("<a/>")
    (folder / "a.conll").write_text("\n\n".join(TEXTS))
    return folder


def require_rows(rows, name):
    assert column(rows, "xml" if name == "a.xml" else "tokens") == EXPECTED.get(name, TEXTS)


@pytest.mark.parametrize("name", FILES)
def test_local_remote_and_compressed_files_load_and_resume(folder, web, write, name):
    content = (folder / name).read_bytes()
    for source in (str(folder / name), web.put(name, content), write(f"{name}.gz", gzip.compress(content))):
        require_rows(load_dataset(source, split="train"), name)
        require_rows(read_in_legs(lambda at=source: load_dataset(at, split="train", streaming=True), 1100), name)


@pytest.mark.parametrize("name", [*FILES, "a.lance"])
@pytest.mark.torch
def test_a_stream_reaches_other_processes(folder, name):
    from torch.utils.data import DataLoader

    stream = load_dataset(folder / name, split="train", streaming=True)
    require_rows(pickle.loads(pickle.dumps(stream)), name)
    next(half_read := iter(stream))
    require_rows(DataLoader(stream, batch_size=None, num_workers=1, timeout=20), name)
    del half_read


@pytest.mark.parametrize("name", [*FILES, "a.lance"])
def test_the_command_line(folder, capfd, name):
    assert main(["head", str(folder / name), "-n", "2500"]) == 0
    require_rows(map(json.loads, capfd.readouterr().out.splitlines()), name)
    assert main(["check", str(folder / name)]) == 0


@pytest.mark.parametrize(
    ("name", "content", "format"),
    [
        ("x.csv", "a\n1\n", "csv"),
        ("x.jsonl", "{}", "json"),
        ("x.txt", "a", "text"),
        ("x.png", png_bytes(), "imagefolder"),
    ],
)
def test_they_do_not_compete_with_other_formats(folder, write, tmp_path, name, content, format):
    write(name, content)
    for other in FILES:
        for copy in ("1", "2"):
            write(copy + other, (folder / other).read_bytes())
    assert load_dataset(tmp_path, split="train").info.builder_name == format


def test_a_folder_of_them_has_splits_and_passes_over_litter(folder, write, tmp_path):
    for name in ("train.xlsx", "test.xlsx"):
        write(name, (folder / "a.xlsx").read_bytes())
    write("~$train.xlsx", "owner"), write("Thumbs.db", "pictures")
    assert load_dataset(tmp_path).num_rows == {"train": 2500, "test": 2500}
