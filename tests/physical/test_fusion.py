"""Steps that run as one query give what they give one at a time, and `profile` tells what each step did."""

from typing import get_args

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import assert_identical, column, load, run_script
from hypothesis import given, settings
from hypothesis import strategies as st

import lazyset
from lazyset import ClassLabel, Dataset
from lazyset.errors import QueryError
from lazyset.io.formats.parquet.reader import ParquetReader
from lazyset.physical.results import is_pending
from lazyset.plan import nodes

ROWS = 40_000


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    random, path = np.random.default_rng(0), tmp_path_factory.mktemp("fusion") / "rows.parquet"
    table = {
        "id": range(ROWS),
        "group": pa.array(random.integers(0, 5, ROWS), mask=random.random(ROWS) < 0.1),
        "score": pa.array(random.choice([0.5, -1.0, 2.25, np.nan], ROWS), mask=random.random(ROWS) < 0.1),
        "text": random.choice(["", "1", "B", "é", "22", None], ROWS).tolist(),
    }
    pq.write_table(pa.table(table), path, row_group_size=5000)
    return str(path)


def written(sql, text, expression):
    return text if sql else expression


def joined(ds, n, sql):
    names = Dataset.from_dict({"group": [3, 0, None, 3, 1], f"name{ds.num_columns}": list("abcde")})
    return ds.join(names, "group", "inner" if n else "left")


STEPS = [
    lambda ds, n, sql: ds.filter(written(sql, f"id % 7 > {n}", pl.col("id") % 7 > n)),
    lambda ds, n, sql: ds.filter(written(sql, "score > 0", pl.col("score") > 0)),
    lambda ds, n, sql: ds.filter(written(not sql, "text != 'B'", pl.col("text") != "B")),
    lambda ds, n, sql: ds.filter(written(sql, "id > avg(id) over ()", pl.col("id") > pl.col("id").mean())),
    lambda ds, n, sql: ds.with_columns(id=written(sql, f"id + {n}", pl.col("id") + n)),
    lambda ds, n, sql: ds.with_columns(size=written(sql, "length(text)", pl.col("text").str.len_chars())),
    lambda ds, n, sql: ds.cast_column("id", lazyset.Value("int32")),
    lambda ds, n, sql: ds.select_columns(ds.column_names[::-1]),
    lambda ds, n, sql: ds.take(6000 * n),
    lambda ds, n, sql: ds.sort(["score", "text"], reverse=[n > 2, n % 2 == 0]).take(300 * n),
    joined,
    lambda ds, n, sql: ds.with_columns(text=written(sql, "text || 'x'", pl.col("text") + "x")),
    lambda ds, n, sql: ds.rename_columns({"id": "group", "group": "id"}),
    lambda ds, n, sql: ds.drop_duplicates(["group", "text"], keep="last" if n % 2 else "first"),
    lambda ds, n, sql: ds.sort("id", reverse=n % 2 == 0),
]


def grouped(ds, keys, sql):
    ids = pl.col("id")
    return ds.group_by(keys).agg(
        total=written(sql, "sum(id)", ids.cast(pl.Int64).sum()), last=written(sql, "last(id)", ids.last())
    )


@settings(max_examples=settings().max_examples // 2)
@given(
    chain=st.lists(st.tuples(st.sampled_from(STEPS), st.integers(0, 6)), min_size=1, max_size=6),
    keys=st.sampled_from([["group"], ["text", "group"], ["score"]]),
    sql=st.booleans(),
)
def test_fused_steps_give_what_single_steps_give(path, setting, chain, keys, sql):
    def build():
        ds = load("parquet", path)
        for step, n in chain:
            ds = step(ds, n, sql)
        return ds

    def results():
        groups, ids = grouped(build(), keys, sql), build().select_columns("id")
        natively = ids.to_duckdb().to_arrow_table()["id"].to_pylist() if sql else ids.to_lazyframe().collect()["id"]
        assert list(natively) == list(ids["id"])
        return (
            groups.to_list(),
            list(groups.features.values()),
            build().to_list()[::97],
            build()[:][keys[0]][::97],
            list(build().take(3)),
        )

    setting(optimize=False)
    expected = results()
    setting(optimize=True)
    assert_identical(results(), expected)


@settings(max_examples=settings().max_examples // 4)
@given(
    chain=st.lists(st.tuples(st.sampled_from([*STEPS[:3], *STEPS[4:8], *STEPS[11:13]]), st.integers(0, 6)), max_size=6),
    sql=st.booleans(),
)
def test_a_fused_stream_gives_what_single_steps_give(path, setting, chain, sql):
    def rows(**options):
        ds = load("parquet", path, **options)
        for step, n in chain:
            ds = step(ds, n, sql)
        return ds.to_list()[::97]

    setting(optimize=False)
    expected = rows()
    setting(optimize=True)
    assert_identical(rows(streaming=True), expected)


@pytest.mark.parametrize("sql", [False, True])
def test_an_aggregation_takes_in_the_steps_beneath_it(path, sql):
    kept = STEPS[0](load("parquet", path), 3, sql)
    groups = grouped(joined(kept, 1, sql), ["group"], sql)
    assert groups.explain().count("DuckDB, fused" if sql else "Polars, fused") == 3
    assert (sorted(groups["group"]), is_pending(kept._plan)) == ([0, 1, 3], True)
    len(kept)
    assert groups.explain().count("fused") == 2


def test_ties_in_an_aggregate_go_to_the_earlier_row(path):
    ds = joined(load("parquet", path).with_columns(odd="id % 2"), 1, True)
    groups = ds.group_by("group").agg(top="arg_max(id, odd)", listed="list(id order by odd desc)")
    for group in groups:
        ids = [row["id"] for row in ds.select_columns(["id", "group"]) if row["group"] == group["group"]]
        assert (group["top"], group["listed"]) == (min(n for n in ids if n % 2), sorted(ids, key=lambda n: -(n % 2)))


@pytest.mark.parametrize("name", ["l0", "lazyset key 0", "rn", "^k.*$", "KEY"])
def test_a_join_on_two_keys_with_other_names_is_the_same_in_each_engine(name):
    left = Dataset.from_dict({name: [7, 8, 9], "key": [1, 2, 1], "kind": ["a", "a", None]})
    right = Dataset.from_dict({"other": [2, 1, 1, 1], "kind": ["a", "a", "a", None], "r0": range(4)})

    def build():
        return left.join(right, left_on=["key", "kind"], right_on=["other", "kind"])

    rows = [(7, 1, "a", 1, 1), (7, 1, "a", 1, 2), (8, 2, "a", 2, 0)]
    assert [tuple(row.values()) for row in build()] == rows
    assert build().to_lazyframe().collect().rows() == build().to_duckdb().fetchall() == rows
    assert build().filter("r0 > 9").group_by("kind").agg(n="count(*)").to_dict() == {"kind": [], "n": []}


def test_a_label_is_still_one_after_a_fused_aggregation():
    ds = Dataset.from_dict({"label": [1, 0, 1]}).cast_column("label", label := ClassLabel(names=["no", "yes"]))
    groups = ds.filter("label >= 0").group_by("label").agg(n="count(*)")
    assert (groups.features["label"], groups.to_dict()) == (label, {"label": [1, 0], "n": [2, 1]})


def test_a_filter_guards_the_steps_after_it(path):
    def numbers(ds):
        return ds.filter(pl.col("text").str.json_decode(pl.Int64) > 1)

    def guarded():
        return numbers(load("parquet", path).filter(pl.col("text").str.contains("^[0-9]+$")))

    expected = [row["id"] for row in pq.read_table(path).to_pylist() if row["text"] == "22"]
    assert column(guarded().to_list()) == expected
    assert guarded().group_by("text").agg(n=pl.len())["n"] == [len(expected)]
    with pytest.raises(QueryError):
        numbers(load("parquet", path)).to_list()


def test_an_export_that_fails_late_as_one_query_loses_and_repeats_no_row(path, monkeypatch):
    from lazyset.engines import polars

    def first_table_only(frame, tables=polars.frame_tables):
        yield next(tables(frame)).slice(0, 10)
        raise QueryError("refused")

    monkeypatch.setattr(polars, "frame_tables", first_table_only)
    assert column(load("parquet", path).filter(pl.col("id") % 2 == 0).to_list()) == list(range(0, ROWS, 2))


def test_the_top_rows_are_those_of_the_whole_order(path):
    ordered = load("parquet", path).sort("score", reverse=True)
    top = list(ordered.take(1000)["id"])
    assert is_pending(ordered._plan)
    assert top == list(ordered["id"])[:1000] == sorted(top)


@pytest.mark.parametrize("workers", [1, 3])
def test_a_stream_decodes_only_the_row_groups_where_a_row_passes(path, monkeypatch, workers):
    def stream():
        rows = load("parquet", path, streaming=True)
        rows = rows.reshard().shard(workers, 0) if workers > 1 else rows
        return rows.filter(pl.col("id").is_between(9995, 10_004) | (pl.col("id") == ROWS - 1))

    def batches(self, parquet, number, columns, original=ParquetReader._batches):
        decoded.update([number] * ("text" in columns))
        return original(self, parquet, number, columns)

    decoded, wanted = set(), [*range(9995, 10_005), *[ROWS - 1] * (workers == 1)]
    first = stream()
    monkeypatch.setattr(ParquetReader, "_batches", batches)
    assert (column(first), decoded) == (wanted, {1, 2, 7} if workers == 1 else {1, 2})
    for count in range(len(wanted)):
        rows, resumed = iter(broken := stream()), stream()
        before = [next(rows)["id"] for _ in range(count)]
        resumed.load_state_dict(broken.state_dict())
        assert before + column(resumed) == wanted


def figures(ds, *names):
    return [tuple(step[name] for name in names) for step in ds.profile()]


@pytest.mark.parametrize("num_proc", [None, 2])
def test_a_profile_tells_what_each_step_kept_computed_and_reused(path, num_proc):
    def build():
        ds = load("parquet", path).filter("id < 3000")
        return ds.filter(lambda row: row["id"] % 3 == 0, num_proc=num_proc).group_by("group").agg(n="count(*)")

    rows = [(ROWS, ROWS), (ROWS, 3000), (3000, 1000), (1000, 6)]
    for counts in ((3000, 0), (0, 3000)):
        assert figures(ds := build(), "rows_in", "rows_out") == rows
        assert figures(ds, "computed", "reused") == [(None, None), (None, None), counts, (None, None)]
        assert figures(ds, "engine") == [("pyarrow",), ("DuckDB",), ("pyarrow, proved and compiled",), ("DuckDB",)]
        assert all(seconds >= 0 for (seconds,) in figures(ds, "seconds"))


def test_a_profile_runs_no_more_than_reading_would(path):
    ds = load("parquet", path).map(lambda row: {"n": row["id"]}).take(5)
    assert figures(ds, "rows_out", "computed") == [(ROWS, None), (1000, 1000), (5, None)]


def test_a_chain_of_expressions_is_one_query(path, monkeypatch):
    from lazyset.engines import polars

    def collect(query, original=polars.collect):
        queries.append(query)
        return original(query)

    def build(rows):
        rows = rows.filter(pl.col("id") % 2 == 0).with_columns(size=pl.col("text").str.len_bytes())
        return rows.rename_column("size", "n").filter(pl.col("n") > 1).with_columns(id=pl.col("id") * pl.col("n"))

    queries, rows = [], pq.read_table(path).to_pylist()
    monkeypatch.setattr(polars, "collect", collect)
    expected = [2 * row["id"] for row in rows if row["id"] % 2 == 0 and row["text"] in ("é", "22")]
    for ds in (build(load("parquet", path, streaming=True)), build(load("parquet", path))):
        assert ds.explain().count("Polars, fused query 1") == 4
        queries.clear()
        assert column(ds) == expected
    assert len(queries) == 1


def test_a_column_that_no_later_step_reads_is_not_computed(path):
    ds = load("parquet", path).with_columns(bad="text::int").filter("id < 3").sort("id", reverse=True)
    assert (len(ds), list(ds["id"]), ds.remove_columns("bad")[0]["id"]) == (3, [2, 1, 0], 2)
    with pytest.raises(QueryError):
        ds.to_list()


def test_a_selector_sees_the_same_columns_in_a_fused_query():
    ds = Dataset.from_dict({"a": [1, 2], "b": [3, 4]}).with_columns(a=pl.col("b") * 2).filter(pl.col("a") > 6)
    assert ds.with_columns(all=pl.concat_list(pl.all()))[:] == {"a": [8], "b": [4], "all": [[8, 4]]}


def test_an_export_starts_again_if_a_deferred_function_widens_a_type(tmp_path):
    ds = Dataset.from_dict({"n": range(9000)}).map(lambda row: {"x": 0.5 if row["n"] == 8000 else 1})
    assert is_pending(ds._plan)
    for name, rows in (("all", ds), ("first", ds.take(5))):
        rows.to_parquet(tmp_path / f"{name}.parquet")
        assert pq.read_table(tmp_path / f"{name}.parquet")["x"].type == pa.float64()
    assert pq.read_table(tmp_path / "all.parquet")["x"].to_pylist() == [1] * 8000 + [0.5] + [1] * 999
    assert sorted(file.name for file in tmp_path.glob("*.p*")) == ["all.parquet", "first.parquet"]


def test_every_step_has_an_operator_in_some_mode():
    steps = {kind for kind in vars(nodes).values() if isinstance(kind, type) and issubclass(kind, nodes.Node)}
    bases = {base for kind in steps for base in kind.__mro__[1:]}
    listed = {kind for union in (nodes.DatasetView, nodes.DatasetWork, nodes.StreamStep) for kind in get_args(union)}
    assert steps - bases - listed == {nodes.NodeSplit}  # A pass replaces that one when it begins.
    assert all(kind.takes_work for kind in get_args(nodes.DatasetWork))


@pytest.mark.parametrize("expression", ["s collate nocase", "s::enum('b', 'a', 'B', 'A')", "to_json(s)"])
def test_a_later_step_sees_a_column_as_its_feature_and_not_as_duckdbs_own_type(expression):
    def computed():
        return Dataset.from_dict({"s": ["b", "A", "a", "B"]}).with_columns(t=expression)

    stored = computed().flatten_indices()
    for step in (lambda ds: ds.filter("t::varchar = 'a'"), lambda ds: ds.drop_duplicates("t"), lambda ds: ds.sort("t")):
        assert list(step(computed())["s"]) == list(step(stored)["s"])


def test_explain_and_profile_name_the_engine_that_the_size_of_the_input_decides(setting):
    rows = Dataset.from_dict({"k": range(8000)})
    ordered = rows.filter("k > 10").sort("k")
    before = ordered.explain()
    assert ordered[0] == {"k": 11} and ordered.explain() == before
    setting(memory="10kB")
    for ds in (rows.join(rows, "k"), rows.drop_duplicates("k")):
        assert "[DuckDB]" in ds.explain() and "DuckDB" in list(ds.profile()["engine"])


def test_a_users_frame_reads_the_files_itself_through_a_narrowing_cast(tmp_path):
    pq.write_table(pa.table({"n": range(9)}), tmp_path / "rows.parquet")
    frame = load("parquet", tmp_path / "rows.parquet").cast_column("n", lazyset.Value("int8")).to_lazyframe()
    assert "parquet scan" in frame.explain().lower() and frame.collect_schema()["n"] == pl.Int8


def test_a_fork_finishes_steps_that_decode_on_threads_whatever_was_imported_first(tmp_path):
    pq.write_table(pa.table({"text": ["a b"] * 400_000}), tmp_path / "rows.parquet", row_group_size=20_000)
    script = """
        import os, lazyset
        ds = lazyset.load_dataset("parquet", data_files="rows.parquet", split="train")
        ds = ds.shard(2, 0, contiguous=False).with_columns(n="length(text)")
        if not os.fork():
            os._exit(ds[-1]["n"])
        print(os.waitstatus_to_exitcode(os.wait()[1]))
    """
    assert run_script(tmp_path, script).stdout == "3\n"
