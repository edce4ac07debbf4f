"""DuckDB files."""

import datetime as dt
import os

import duckdb
import pytest
from helpers import column, load, read_in_legs

from lazyset import Features, Value
from lazyset.errors import CastError, DatasetGenerationError, DataWarning


@pytest.fixture
def database(tmp_path):
    def create(script):
        with duckdb.connect(path := str(tmp_path / "it's [a].duckdb")) as connection:
            connection.execute(script)
        return path

    return create


def test_types(database, streaming):
    path = database(
        "create table t as select 1::hugeint a, [{'x': 1.5::double}] b, 'e'::enum('e') c, interval 1 hour d, "
        "'101'::bit e, '01:00:00+02'::timetz f, date '2024-01-02' g"
    )
    [row] = load("duckdb", path, streaming)
    assert list(row.values()) == [
        1,
        [{"x": 1.5}],
        "e",
        dt.timedelta(hours=1),
        "101",
        "01:00:00+02",
        dt.date(2024, 1, 2),
    ]


def test_a_huge_integer_needs_a_declared_type(database):
    path = database(f"create table t as select {10**30}::hugeint id")
    with pytest.raises(CastError, match=r"duckdb.*'id'"):
        load("duckdb", path)
    assert column(load("duckdb", path, features=Features(id=Value("decimal128(38, 0)")))) == [10**30]


def test_choosing_a_table(database):
    path = database('create schema s; create table s."a ""b" (x int); create table e (id int); create view v as from e')
    assert load("duckdb", path, table='s.a "b').column_names == ["x"]
    for table, problem in [(None, "several tables"), ("z", "no table 'z'"), ("v", "is a view")]:
        with pytest.raises(DatasetGenerationError, match=f"{problem}.*table=.*'e'"):
            load("duckdb", path, table=table)


def test_no_code_of_the_file_runs(database):
    path = database(
        "create table t (id int, late as (id + 1)); insert into t values (1); create view v as select error('ran');"
        "create macro duckdb_tables() as table select error('ran')"
    )
    with pytest.warns(DataWarning, match="late"):
        assert list(load("duckdb", path)) == [{"id": 1}]


def test_rows_in_the_log_are_read_and_nothing_is_created(database, tmp_path, streaming):
    path = database("create table t (id int)")
    for count in (1, 2):
        database("pragma disable_checkpoint_on_shutdown; insert into t values (7)")
        assert column(load("duckdb", path, streaming)) == [7] * count
        assert len(os.listdir(tmp_path)) == 2


def test_a_stream_resumes_among_deleted_rows(database):
    path = database("create table t as from range(300000) r(id); checkpoint; delete from t where id % 50 > 0")
    assert column(read_in_legs(lambda: load("duckdb", path, True), 2500)) == list(range(0, 300_000, 50))


def test_a_database_that_is_being_written_is_refused(database):
    path = database("create table t (id int)")
    with duckdb.connect(path), pytest.raises(DatasetGenerationError, match="open for writing"):
        load("duckdb", path)
