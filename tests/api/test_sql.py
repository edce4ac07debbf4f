"""SQL over several tables and streams, the recipes, and exchanging rows with the engines."""

import math
import signal
import subprocess
import sys
import threading
import zipfile
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from itertools import count, islice
from pathlib import Path

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from helpers import call_log, column, load, png_bytes, run_script

import lazyset
from lazyset import ClassLabel, Dataset, DatasetDict, Features, Image, IterableDataset, Json, List, Value
from lazyset.physical.preview import first_rows

LABEL, OTHER = ClassLabel(names=["no", "yes", "maybe"]), ClassLabel(names=["x", "y"])
INT = Value("int64")


@pytest.fixture
def tables():
    ours = {"id": [1, 2, 3], "label": [0, 1, 1], "meta": [{"y": 0}] * 3, "tags": [[0], [1, 2], []]}
    features = Features(id=INT, label=LABEL, meta={"y": OTHER}, tags=List(LABEL))
    return {
        "a": Dataset.from_dict(ours, features),
        "b": Dataset.from_dict({"id": [2, 3, 4], "label": [1, 0, 0]}, Features(id=INT, label=OTHER)),
    }


@pytest.mark.parametrize(
    ("query", "feature"),
    [
        ("select label as v from a", LABEL),
        ("select b.label as v from a join b using (id)", OTHER),
        ("select label as v from a left join (select id as label from b) using (label)", LABEL),
        ("select label as v from a full join (select id as label from b) using (label)", INT),
        ("with a as (select label + 1 as label from a) select label as v from a", INT),
        ("with c(v) as (select label from b) select * from c", OTHER),
        ("select * rename (label as v) from (select * exclude (id) from a) t", LABEL),
        ("select label as v from (select * replace (id as label) from a)", INT),
        ("select label as v from a union all select label from a", LABEL),
        ("select label as v from a union all select id from b", INT),
        ("select label as v from a union all select 7", INT),
        ("select label as v from (select * from range(2) t(label), a)", INT),
        ("select meta.y as v from a", OTHER),
        ("select unnest(tags) as v from a", LABEL),
        ("select first(label) as v from a group by id", LABEL),
        ("select list(label) as v from a", List(LABEL)),
        ("select sum(label) as v from a", INT),
        ("select {'n': [sum(id)]} as v from a", {"n": List(INT)}),
        ("select v from a t(i, v)", LABEL),
        ("select label as v from a semi join b using (id)", LABEL),
    ],
)
def test_a_feature_survives_exactly_where_its_values_do(tables, query, feature):
    result = lazyset.sql(query, **tables)
    assert result.features["v"] == feature
    assert len(result.to_list()) == len(result) > 0


TYPED = {
    "image": ([png_bytes()], Image()),
    "json": ([{"a": [1, "b"]}], Json()),
    "half": ([0.5], Value("float16")),
    "zoned": ([datetime(2020, 1, 2, 3, 4, 5)], Value("timestamp[ms, tz=Europe/Paris]")),
    "span": ([timedelta(days=40, milliseconds=1)], Value("duration[ms]")),
    "clock": ([time(1, 2, 3)], Value("time32[s]")),
    "day": ([date(2020, 1, 2)], Value("date64")),
    "money": ([Decimal("1.50")], Value("decimal256(50, 2)")),
    "pair": ([[1, 2]], List(Value("int8"), 2)),
    "nothing": ([None], Value("null")),
    "raw": ([b"\xff"], Value("binary")),
    "flag": ([True], Value("bool")),
    "record": ([{"a": 1}], {"a": INT}),
}


@pytest.mark.parametrize("name", TYPED)
def test_every_type_passes_through_every_question(name):
    values, feature = TYPED[name]
    ds = Dataset.from_dict({"v": values * 2 + [None]}, Features(v=feature))
    passed = ds.sql("select t.* from (from self) t")
    assert (passed.features, passed.to_list()) == (ds.features, ds.to_list())
    assert ds.describe()[0]["nulls"] == (3 if name == "nothing" else 1)
    assert ds.drop_duplicates().to_list()[0] == ds.to_list()[0]
    assert ds.value_counts("v")["count"] == ([3] if name == "nothing" else [2, 1])
    assert pa.table(ds).schema == ds.data.schema


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("selec 1", "syntax"),
        ("", "one SELECT"),
        ("select nope from a", "The columns are"),
        ("from c", r"The tables are \['a', 'b'\]"),
        ("drop table a", "one SELECT"),
        ("select $x", "x"),
        ("select * from a, b", "more than one column named 'id'"),
    ],
)
def test_a_mistake_is_a_value_error_at_the_call(tables, query, message):
    with pytest.raises(ValueError, match=message):
        DatasetDict(tables).sql(query)


def test_odd_names_are_never_confused():
    names = ["a", "A", 'say "hi"', "x.y", "rn", "c0", "value", "^a$", "'; --"]
    ds = Dataset.from_dict({name: [n, n] for n, name in enumerate(names)})
    assert ds.sql('select "say ""hi""" + "x.y" + rn + c0 as n from self')["n"] == [14, 14]
    with pytest.raises(ValueError, match="cannot tell the columns 'a' and 'A'"):
        ds.sql("select a from self")
    assert ds.describe()["min"] == [str(n) for n in range(len(names))]
    for n, name in enumerate(names):
        assert ds.value_counts(name).to_list() == [{name: n, "count": 2}]
        assert ds.label_balance(name)[name] == ds.duplicates(name)[name] == [n]
    assert ds.join(ds.head(1), on="A")["a_right"] == [0, 0]


def test_a_table_that_the_query_does_not_name_is_left_alone(tmp_path):
    note, noted = call_log(tmp_path / "log")
    ds = Dataset.from_dict({"id": range(5000)})
    assert lazyset.sql(
        "select $n as n from ds limit 1", params={"n": 7}, ds=ds, slow=ds.map(lambda row: {"n": note(1)}, lazy="always")
    )["n"] == [7]
    assert len(noted()) < 5000


def test_an_aggregate_that_depends_on_order_gets_it(numbers):
    ds = numbers.shuffle(seed=0).filter("id % 3 = 0")
    assert ds.sql("select list(id) as ids, count(*) as n from self")[0]["ids"] == list(ds["id"])


def test_sql_on_streams(streaming, parquet):
    rows = load("parquet", parquet({"id": range(3000), "text": ["x"] * 3000}), streaming)
    query = "select sum(id) as total from self where id < $most"
    assert (
        rows.sql(query, {"most": 4})[0]
        == rows.map(lambda row: {"n": 1}).skip(1).sql(query, {"most": 4})[0]
        == {"total": 6}
    )
    assert rows.filter("id < 9").sql("select count(*) as n from self a, self b")["n"] == [81]
    assert rows.take(5).duplicates("text")[0] == {"text": "x", "count": 5, "rows": [0, 1, 2, 3, 4]}


def test_a_query_leaves_a_stream_where_it_was_and_may_stop_an_endless_one():
    stream = IterableDataset.from_generator(lambda: ({"id": i} for i in count()), Features(id=INT))
    assert column(islice(stream, 2)) == [0, 1]
    state = stream.state_dict()
    assert stream.sql("from self where id % 2 = 1 limit 3")["id"] == [1, 3, 5]
    assert (stream.state_dict(), stream.head(2).cache()[:]) == (state, {"id": [0, 1]})


def test_describe():
    columns = {
        "x": [1.0, 2.0, 4.0, math.nan, math.inf, None],
        "t": ["bb", "a", "a", "", None, "ccc"],
        "y": [0, 1, 1, 1, 0, -1],
    }
    ds = Dataset.from_dict(columns).cast_column("y", LABEL)
    x, t, y = ds.describe()
    assert [x[key] for key in ("type", "nulls", "distinct", "min", "max", "p50")] == ["float64", 1, 5, "1.0", "inf", 2]
    assert (x["mean"], x["histogram"]) == (pytest.approx(7 / 3), [1, 1, 0, 1])
    assert [t[key] for key in ("distinct", "min", "max", "measure", "p95", "histogram")] == [
        4,
        "",
        "ccc",
        "length",
        3,
        [1, 2, 1, 1],
    ]
    assert (y["min"], y["max"], y["histogram"]) == ("-1", "yes", [1, 2, 3])
    assert ds.take(0).describe()["distinct"] == [0, 0, 0]


def test_label_balance_and_lengths(tables):
    balance = tables["a"].label_balance("label")
    assert balance[:] == {"label": [1, 0, 2], "count": [2, 1, 0], "share": [2 / 3, 1 / 3, 0]}
    assert balance.features["label"] == LABEL
    texts = Dataset.from_dict({"t": ["", "é", "a b", "one  two\u00a0three", None]})
    assert texts.length_histogram("t")["at_least"] == [0, 1, 2, 8, None]
    expected = {"at_least": [0, 1, 2], "at_most": [0, 1, 3], "count": [1, 1, 2], "total_length": [0, 1, 5]}
    assert texts.length_histogram("t", words=True)[:3] == expected


def test_leakage():
    splits = DatasetDict(
        {
            name: Dataset.from_dict({"q": list(values)})
            for name, values in {"train": "cabb", "it's": "bd", "test": "dcb"}.items()
        }
    )
    assert splits.leakage("q")[:] == {
        "q": ["c", "b", "d"],
        "splits": [["train", "test"], ["train", "it's", "test"], ["it's", "test"]],
        "counts": [[1, 1], [2, 1, 1], [1, 1]],
    }


def test_contamination():
    train = Dataset.from_dict({"text": ["nothing here at all", None, "So: the Quick, brown fox jumps!", "the quick"]})
    benchmark = Dataset.from_dict({"q": ["x y z", "the quick brown fox", "a quick brown fox"]})
    assert train.contamination(benchmark, "text", "q", n=3).to_list() == [
        {"row": 2, "matches": 2, "share": 0.5, "benchmark_rows": [1, 2], "example": "the quick brown"}
    ]


def test_the_recipes_ship_in_the_wheel(tmp_path):
    root = Path(__file__).parents[2]
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=root, check=True)
    shipped = set(zipfile.ZipFile(next(tmp_path.glob("*.whl"))).namelist())
    assert {f"lazyset/recipes/{path.name}" for path in (root / "sql").iterdir()} <= shipped


def test_the_engines_read_datasets_and_streams(streaming, jsonl):
    rows = load("json", jsonl("rows.jsonl", [{"id": 1}, {"id": 2}]), streaming).map(lambda row: {"t": "x"})
    rows = rows.with_columns(n=pl.col("id") * 2)
    assert pl.DataFrame(rows).rows() == duckdb.sql("from rows").fetchall() == [(1, "x", 2), (2, "x", 4)]


def test_a_lazyframe_runs_once_and_only_when_read():
    calls = []
    noted = pl.col("id").map_batches(lambda ids: calls.append(len(ids)) or ids, pl.Int64)
    ds = Dataset.from_polars(pl.LazyFrame({"id": [3, 1, 2]}).select(noted))
    assert (ds.features, sum(calls)) == ({"id": INT}, 0)
    assert (ds.sort("id")["id"][:], ds.sql("select sum(id) as n from self")["n"][:], sum(calls)) == ([1, 2, 3], [6], 3)


def test_a_relation_runs_when_read_and_leaves_its_connection_free():
    connection = duckdb.connect(config={"autoinstall_known_extensions": False})
    connection.sql("create table t (id bigint)")
    ds = Dataset.from_duckdb(connection.sql("from t"))
    connection.sql("insert into t from range(200000)")
    assert (ds[0], connection.execute("delete from t").fetchone(), len(ds)) == ({"id": 0}, (200_000,), 200_000)


def test_a_preview_never_finishes_a_function(tmp_path):
    note, noted = call_log(tmp_path / "log")
    ds = Dataset.from_dict({"id": range(40_000)})
    mapped = ds.map(lambda row: {"n": note(1)}, lazy="always")
    strict = ds.filter(lambda row: note(1) < 0, lazy="always")
    assert first_rows(mapped._plan, 3)[0]["id"].to_pylist() == [0, 1, 2]
    assert first_rows(strict._plan, 3) == (None, None)
    assert first_rows(mapped.sort("n")._plan, 3) == (None, 40_000)
    assert len(noted()) <= 12_000
    assert (len(strict), len(mapped.sort("n")["n"][:]), len(noted())) == (0, 40_000, 80_000)


def test_a_preview_gives_up_on_a_long_query():
    assert first_rows(lazyset.sql("select sum(hash(range) % 7) as n from range(1e13::bigint)")._plan, 3) == (None, None)


def test_an_interval_is_a_duration():
    assert lazyset.sql("select timestamp '2020-01-03' - timestamp '2020-01-01' as span")[0] == {"span": timedelta(2)}
    with pytest.raises(ValueError, match="month"):
        lazyset.sql("select interval 1 month as span")[0]


def test_ctrl_c_stops_a_query():
    result = lazyset.sql("select sum(hash(range) % 7) as n from range(1e13::bigint)")
    threading.Timer(0.3, signal.pthread_kill, (threading.get_ident(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        result[0]


def test_ctrl_c_at_any_moment_of_a_query_is_a_keyboard_interrupt(tmp_path):
    source = """
        import random, signal, lazyset
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        ds, moments = lazyset.Dataset.from_dict({"a": range(10)}), random.Random(0)
        len(ds.sql("from self"))
        for _ in range(200):
            endless = ds.sql("select count(*) from self, range(1e13::bigint) where a * range % 7 = 3")
            try:
                # It is repeated, since Python itself drops one that arrives in a finalizer.
                signal.setitimer(signal.ITIMER_REAL, moments.uniform(0.0005, 0.01), 5)
                len(endless)
            except KeyboardInterrupt:
                signal.setitimer(signal.ITIMER_REAL, 0)
                print(end=".")
    """
    assert run_script(tmp_path, source).stdout.count(".") == 200


def test_contamination_reads_scripts_without_spaces_and_tells_what_it_cannot_see():
    text = "今天天气很好我们去公园玩吧好不好呀"
    with pytest.warns(UserWarning, match="there are 1"):
        found = Dataset.from_dict({"t": [text]}).contamination(Dataset.from_dict({"t": ["他说" + text, "short"]}), "t")
    assert found["benchmark_rows"] == [[0]]


def test_fields_that_differ_only_in_case_are_refused():
    ds = Dataset.from_dict({"s": [[{"a": 1, "A": 2}]], "id": [1]})
    with pytest.raises(ValueError, match="'a' and 'A' of column 's'"):
        ds.sql('select s[1]."A" from self')
    assert ds.describe()["mean"] == [1, 1, 1, 2]


def test_a_column_that_a_stream_gives_late_is_not_dropped():
    stream = (
        Dataset.from_dict({"v": range(500)}).to_iterable_dataset().map(lambda row: {"w": 1} if row["v"] > 400 else {})
    )
    with pytest.raises(ValueError, match="'w'"):
        stream.sql("from self").to_list()


def test_a_query_may_end_in_a_comment_and_take_numpy_values():
    assert lazyset.sql("select 'é;' as t, ? as n; -- done;", [np.int64(2)])[0] == {"t": "é;", "n": 2}
