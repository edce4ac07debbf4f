"""SQLite files."""

import os
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from helpers import assert_identical, column, load, read_in_legs, zip_bytes

import lazyset
from lazyset.errors import DatasetGenerationError, DataWarning, SchemaError, SourceChangedError

MANY = "with recursive n(i) as (select 0 union all select i + 1 from n where i < 2999) "


@pytest.fixture
def database(tmp_path):
    def create(script, name="a #1?.sqlite"):
        with closing(sqlite3.connect(tmp_path / name)) as connection:
            connection.executescript(script)
        return str(tmp_path / name)

    return create


def test_loose_types(database, streaming):
    path = database(
        "create table t (a int, b, c int, d, e, f); insert into t values "
        "(1, 1, 1, 9007199254740993, 'é', null), (null, 2.5, 'n/a', 0.5, x'ff', null)"
    )
    assert_identical(
        [list(row.values()) for row in load("sqlite", path, streaming)],
        [[1, 1.0, "1", "9007199254740993", "é".encode(), None], [None, 2.5, "n/a", "0.5", b"\xff", None]],
    )


def test_a_misfit_beyond_a_streams_survey_is_named(database, monkeypatch):
    monkeypatch.setattr("lazyset.io.schema_rule.SURVEY_BYTES", 100)
    rows = "select iif(i = 2998, 'x', i), zeroblob(1000) from n"
    path = database(f"create table t (id, wide); {MANY} insert into t {rows}")
    with pytest.raises(SchemaError, match="row 2998, column 'id'"):
        list(load("sqlite", path, True))


def test_choosing_a_table(database):
    path = database("""create table "a ""b"" `c`.d" ("x y"); create table e (id); create view v as select 1""")
    assert load("sqlite", path, table='a "b" `c`.d').column_names == ["x y"]
    for table, problem in [(None, "several tables"), ("z", "no table 'z'"), ("v", "is a view")]:
        with pytest.raises(DatasetGenerationError, match=f"{problem}.*table=.*'e'"):
            load("sqlite", path, table=table)


def test_no_code_of_the_file_runs(database):
    path = database(
        "create table t (id, late as (abs(id)), kept as (id + 1) stored); insert into t values (1);"
        "create virtual table words using fts5(text);"
        "pragma writable_schema = on; update sqlite_master set rootpage = 2 where name = 'words'"
    )
    with pytest.warns(DataWarning, match="late"):
        assert list(load("sqlite", path, table="t")) == [{"id": 1, "kept": 2}]
    with pytest.raises(DatasetGenerationError, match="virtual table"):
        load("sqlite", path, table="words")


@pytest.mark.parametrize(
    "shape", ["(id, rowid)", "(id, rowid, _rowid_ default 0, oid default 0)", "(id, rowid primary key) without rowid"]
)
def test_an_index_does_not_change_the_order(database, shape):
    rows = "select i, printf('%04d%.*c', i, 1000, 'x') from n"
    path = database(f"create table t {shape}; create index x on t (id desc); {MANY} insert into t (id, rowid) {rows}")
    assert column(read_in_legs(lambda: load("sqlite", path, True, columns=["id"]), 1100)) == list(range(3000))
    assert column(read_in_legs(lambda: load("sqlite", path, True), 1100)) == list(range(3000))


def test_rows_in_the_log_are_read_and_nothing_is_created(database, tmp_path, streaming, web, write):
    path = database("pragma journal_mode = wal; create table t (id); insert into t values (1)", "a.db")
    assert column(load("sqlite", path, streaming)) == [1]
    assert os.listdir(tmp_path) == ["a.db"]
    with closing(sqlite3.connect(path, isolation_level=None)) as writer:
        for last in (2, 3):
            writer.execute("insert into t values (?)", [last])
            assert column(load("sqlite", path, streaming)) == list(range(1, last + 1))
        files = {name: Path(tmp_path, name).read_bytes() for name in ("a.db", "a.db-wal")}
    web.files.update(files)
    for source in (f"{web.url}/a.db", write("a.zip", zip_bytes(files))):
        assert column(lazyset.load_dataset(source, split="train", streaming=streaming)) == [1, 2, 3]


def test_a_write_after_loading_is_noticed(database):
    stream = load("sqlite", database("create table t (id)"), True)
    database("insert into t values (zeroblob(10000))")
    with pytest.raises(SourceChangedError):
        list(stream)


def test_half_a_transaction_is_not_read(database):
    with closing(sqlite3.connect(path := database("create table t (id)"))) as writer:
        writer.execute("pragma cache_size = 1")
        writer.executemany("insert into t values (?)", [["x" * 4000]] * 100)
        with pytest.raises(DatasetGenerationError, match="a write is under way"):
            load("sqlite", path)


def test_bad_content_is_named(database, write):
    path = database("create table t (id); insert into t values ('a'), (cast(x'ff' as text))")
    with pytest.raises(DatasetGenerationError, match=r"row 1: .*column 'id'"):
        load("sqlite", path)
    for content in (b"text", Path(path).read_bytes()[:4200]):
        with pytest.raises(DatasetGenerationError, match=r"b\.sqlite"):
            load("sqlite", write("b.sqlite", content))
