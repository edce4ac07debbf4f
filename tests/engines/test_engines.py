import datetime
import os
from decimal import Decimal
from importlib import import_module

import polars as pl
import pyarrow as pa
import pytest
from helpers import column, load

from lazyset import ClassLabel, Dataset, Value
from lazyset.errors import QueryError

ODD_NAMES = ["^a$", "*", 'say "hi"', "x.y", "rn", "c0", "file_row_number", "a b", "select"]


def test_relational_steps_become_the_engines_own(numbers):
    planned = numbers.shard(4, 1).select([7, 2, 2]).sort("id")
    assert "parquet scan" in planned.to_lazyframe().explain().lower()
    assert "parquet" in planned.to_duckdb().explain().lower()
    assert planned.to_duckdb().fetchall() == planned.to_lazyframe().collect().rows()
    assert column(planned) == [5002, 5002, 5007]


def test_explain_shows_the_rewritten_plan_and_who_runs_it(numbers):
    planned = numbers.skip(10).take(500).sort("id").filter("id > 20").select_columns("id")
    assert [" ".join(line.split()) for line in planned.explain().splitlines()] == [
        "Project (id) [pyarrow]",
        "`- Sort by id [DuckDB, fused query 1]",
        "`- Filter id > 20 [DuckDB, fused query 1]",
        "`- Scan parquet rows.parquet rows 10:510 (id) [pyarrow]",
    ]
    assert numbers.shuffle(seed=0).shard(2, 1).select([0, 1]).explain().startswith("Gather 2 rows")
    assert "\x1b" not in numbers.rename_column("id", "\x1b[31m").explain()


def test_equal_plans_have_equal_fingerprints(numbers):
    def name(digits, by):
        ds = numbers.with_columns(x=pl.col("id").cast(float).round(digits)).map(lambda row: {"y": by})
        return ds._fingerprint

    assert name(1, 1) == name(1, 1)
    assert len({name(1, 1), name(2, 1), name(1, 2)}) == 3


def test_sql_is_lazy_keeps_features_and_is_computed_once(numbers):
    ds = numbers.with_columns(y="id % 2").cast_column("y", ClassLabel(names=["even", "odd"]))
    totals = ds.sql("select y, sum(id) as total from self where id < $n group by 1 order by 1", {"n": 4})
    assert totals.features == {"y": ClassLabel(names=["even", "odd"]), "total": Value("int64")}
    assert totals[:] == {"y": [0, 1], "total": [2, 4]}
    for noisy in (numbers.sql("select random() as r from self"), numbers.with_columns(r="random()")):
        assert list(noisy["r"]) == noisy.to_lazyframe().collect()["r"].to_list() == list(noisy.to_duckdb().df()["r"])


@pytest.mark.parametrize(
    "mistake",
    [
        lambda ds: ds.filter(pl.col("txet") == ""),
        lambda ds: ds.filter("txet = ''"),
        lambda ds: ds.with_columns(n="length(txet)"),
        lambda ds: ds.sql("select txet from self"),
    ],
)
def test_an_unknown_column_is_an_error_at_the_call(numbers, mistake):
    with pytest.raises(ValueError, match=r"(?s)txet.*\['id', 'text'\]"):
        mistake(numbers)


@pytest.mark.parametrize(
    "mistake",
    [
        lambda ds: ds.filter("id + 1"),
        lambda ds: ds.filter(pl.col("id")),
        lambda ds: ds.filter("id > 1); drop table self; --"),
        lambda ds: ds.filter("id > 1", batched=True),
        lambda ds: ds.with_columns("id + 1"),
        lambda ds: ds.with_columns(n="sum(id)"),
        lambda ds: ds.sql("drop view self"),
        lambda ds: ds.sql("select 1; select 2"),
        lambda ds: ds.sql("select id, id from self"),
    ],
)
def test_other_mistakes_are_too(numbers, mistake):
    with pytest.raises(ValueError):
        mistake(numbers)


def test_an_error_in_the_data_is_translated(numbers):
    for bad in (pl.col("text").cast(int) > 0, "text::int > 0"):
        with pytest.raises(QueryError, match=r"row \d"):
            len(numbers.filter(bad))


@pytest.mark.parametrize("name", ODD_NAMES)
def test_odd_names_mean_themselves(parquet, name):
    path = parquet({"a": [7, 8, 9], "x": [{"y": 0}] * 3, name: [3, 1, 2]}, "it's [odd].parquet")
    quoted = '"' + name.replace('"', '""') + '"'
    ds = load("parquet", path).filter(f"{quoted} > 1").sort(name).select_columns([name, "a"])
    assert ds.to_duckdb().fetchall() == ds.to_lazyframe().collect().rows() == [(2, 9), (3, 7)]
    assert ds[:] == {name: [2, 3], "a": [9, 7]}


def test_columns_that_differ_only_in_case_are_not_confused():
    ds = Dataset.from_dict({"a": [1, 2], "A": [2, 1], "n": [0, 1]})
    assert ds.sort("A")["a"] == [2, 1]
    assert ds.filter("n = 1")[:] == {"a": [2], "A": [1], "n": [1]}
    with pytest.raises(ValueError, match="case"):
        ds.filter('"A" = 1')


def test_types_that_an_engine_would_change_pass_through_intact(parquet):
    table = pa.table(
        {
            "id": [2, 1],
            "half": pa.array([1.5, None], pa.float16()),
            "wide": pa.array([Decimal("1" * 50), None], pa.decimal256(60, 0)),
            "zoned": pa.array([0, 1], pa.timestamp("ms", "+05:30")),
            "lasts": pa.array([1001, 5], pa.duration("ns")),
            "map": pa.array([[("k", 1), ("k", 2)], None], pa.map_(pa.string(), pa.int8())),
            "day": [datetime.date(2020, 1, 1), None],
        }
    )
    ds = load("parquet", parquet(table))
    result = ds.filter(pl.col("id") > 0).filter("id > 0").with_columns(n="id").sort("id").remove_columns("n")
    assert result.features == ds.features
    assert result.to_list() == table.to_pylist()[::-1]


def test_whole_column_expressions_see_every_row_and_block_pushdown(numbers):
    assert numbers.filter(pl.col("id") > pl.col("id").mean()).take(1)["id"] == [10_000]
    assert numbers.with_columns(before=pl.col("id").shift()).skip(5000)[0]["before"] == 4999
    assert numbers.sort("id", reverse=True).filter("row_number() over () <= 2")["id"] == [19_999, 19_998]


def test_expressions_run_in_a_process_forked_after_both_engines_did(numbers):
    def total():
        return sum(numbers.filter(pl.col("id") < 5).with_columns(n="id * 2").sort("text")["n"])

    assert total() == 20
    if (child := os.fork()) == 0:
        os._exit(total())
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 20


def test_json_at_any_depth_survives_the_engines_and_the_arrow_format(jsonl, tmp_path):
    chats = [[{"role": "user"}, {"role": "bot", "tools": [1]}], [{"role": "user"}]]
    rows = [{"meta": meta, "chat": chat} for meta, chat in zip([{"a": 1}, "text"], chats, strict=True)]
    ds = load("json", jsonl("chats.jsonl", rows))
    ds.to_parquet(tmp_path / "out.parquet")
    assert list(ds.sql("from self").sql("from self")) == list(load("parquet", str(tmp_path / "out.parquet"))) == rows
    assert list(ds.filter("len(chat) > 1")) == list(ds.filter(pl.col("chat").list.len() > 1)) == rows[:1]
    assert ds.with_columns(again="meta", more=pl.col("chat"))[0] == rows[0] | {"again": {"a": 1}, "more": chats[0]}
    assert len(ds.to_duckdb().fetchall()) == len(ds.to_lazyframe().collect()) == 2
    assert ds.skip(1).with_format("arrow").map(lambda table: table, batched=True).to_list() == rows[1:]


def test_sql_keeps_uuids_and_refuses_to_cut_nanoseconds():
    ids = Dataset(pa.table({"u": pa.array([bytes(16)], pa.uuid())}))
    assert ids.sql("from self")[0] == ids[0]
    assert ids.class_encode_column("u").features["u"].names == [str(ids[0]["u"])]
    with pytest.raises(ValueError, match="'d'"):
        Dataset(pa.table({"d": pa.array([1001], pa.duration("ns"))})).sql("from self")[0]


def test_duckdb_agrees_on_the_functions_that_are_taken_to_be_stable():
    bind = import_module("lazyset.engines.duckdb.bind")
    assert "random" in bind._volatile_functions()
    assert bind._KNOWN_TO_BE_STABLE.isdisjoint(bind._volatile_functions())
