"""Which rows are computed again, and what the user is told about it."""

import asyncio
import logging
import os
import random
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
from helpers import call_log, column, load, run_script, small_tokenizer
from hypothesis import given, settings
from hypothesis import strategies as st

import lazyset
from lazyset import Dataset, DatasetDict
from lazyset.engines.duckdb.session import Session
from lazyset.errors import CacheWarning, QueryError
from lazyset.physical.functions import notices
from lazyset.physical.results import is_pending

WEEK = 1500


@pytest.fixture(params=["parquet"])
def weeks(request, parquet, jsonl):
    """The rows of the given weeks, each of which is a file."""

    def write(week):
        rows = [{"n": n, "text": f"note {n}"} for n in range(WEEK * week, WEEK * (week + 1))]
        if request.param == "json":
            return jsonl(f"{week}.jsonl", rows)
        return parquet({name: column(rows, name) for name in rows[0]}, f"{week}.parquet")

    paths = list(map(write, range(4)))
    return lambda *chosen: load(request.param, [paths[week] for week in chosen])


def proved(row):
    return {"twice": 2 * row["n"]}


def opaque(row):
    return {"twice": id(row) and 2 * row["n"]}


def in_batches(batch):
    return {"twice": [2 * n for n in batch["n"]]}


@pytest.fixture
def cost(computed):
    """Checks a result, and gives how many rows were computed for it."""

    def check(ds):
        rows = ds.to_dict()
        assert rows["twice"] == [2 * n for n in rows["n"]]
        return computed()

    return check


@pytest.mark.parametrize("weeks", ["parquet", "json"], indirect=True)
def test_a_proved_function_computes_only_the_files_that_are_new(weeks, cost, tmp_path):
    assert cost(weeks(1, 2).map(proved)) == 2 * WEEK
    assert cost(weeks(1, 2, 3).map(proved)) == WEEK
    assert cost(weeks(0, 1, 2, 3).map(proved)) == WEEK
    for path in tmp_path.glob("2.*"):
        path.touch()
    assert cost(weeks(3, 2).map(proved)) == 0
    assert cost(lazyset.concatenate_datasets([weeks(2), weeks(0)]).map(proved)) == 0


def test_each_step_of_a_chain_computes_only_the_new_file(weeks, cost):
    def chain(ds):
        return ds.filter("n % 5 > 0").filter(lambda row: row["n"] % 4 > 0).map(proved)

    each = WEEK * 4 // 5 + WEEK * 3 // 5
    assert [cost(chain(weeks(1, 2))), cost(chain(weeks(0, 1, 2)))] == [2 * each, each]


def test_a_file_among_many_small_ones_is_the_only_one_computed(jsonl, cost):
    paths = [jsonl(f"{n:02}.jsonl", [{"n": n}] * 3) for n in range(50)]
    assert [cost(load("json", own).map(proved)) for own in (paths[1:], paths)] == [147, 3]


def test_a_batched_function_reuses_equal_batches_only(weeks, cost):
    def run(*chosen):
        return cost(weeks(*chosen).map(in_batches, batched=True, batch_size=400, writer_batch_size=400, lazy=False))

    assert run(0) == WEEK
    assert WEEK < run(0, 1) < 2 * WEEK  # The short batch at the end is now a whole one.
    assert run(1) == WEEK


def test_indices_count_where_the_function_takes_them(weeks):
    def places(ds, **options):
        return ds.map(lambda row, place: {"place": place}, with_indices=True, **options)["place"][:]

    for options in ({}, {"cache": True}):
        assert places(weeks(0, 1), **options) == places(weeks(1, 0), **options) == list(range(2 * WEEK))


def test_settings_count_only_as_far_as_a_proved_function_reads_them(weeks, cost):
    def run(**values):
        args, config = SimpleNamespace(**values), dict(values)
        return cost(weeks(0).map(lambda row: {"twice": args.by * config["one"] * row["n"]}))

    assert [run(by=2, one=1, rank=0), run(by=2, one=1, rank=1), run(by=1, one=2, rank=1)] == [WEEK, 0, WEEK]


def test_workers_are_given_only_the_new_rows(weeks, tmp_path):
    class Counting(ThreadPoolExecutor):
        def submit(self, function, *args):
            sizes.append(len(args[-1]))
            return super().submit(function, *args)

    sizes = []
    weeks(1, 2).map(proved, num_proc=2)
    with Counting(1) as pool:
        assert weeks(0, 1, 2).map(proved, executor=pool)["twice"] == list(range(0, 6 * WEEK, 2))
    assert sum(sizes) == WEEK


def test_an_opaque_function_is_reused_whole_and_only_over_files(weeks, cost):
    assert [cost(weeks(0).map(opaque)) for _ in range(2)] == [WEEK, 0]
    assert cost(weeks(0, 1).map(opaque)) == 2 * WEEK
    in_memory = Dataset.from_dict(weeks(0).to_dict())
    assert [cost(in_memory.map(opaque)) for _ in range(2)] == [WEEK, WEEK]
    assert [cost(in_memory.map(opaque, new_fingerprint="own")) for _ in range(2)] == [WEEK, 0]
    assert [cost(weeks(0).map(proved, keep_in_memory=True).map(opaque)) for _ in range(2)] == [2 * WEEK] * 2


@pytest.mark.parametrize(
    "step",
    [
        lambda ds: ds.class_encode_column("text"),
        lambda ds: ds.shuffle(seed=0).flatten_indices(),
        lambda ds: ds.add_column("more", [1] * WEEK),
        lambda ds: ds.sql("select * from self order by n desc"),
    ],
)
def test_rows_that_came_from_files_still_count_as_such(weeks, cost, step):
    assert [cost(step(weeks(0)).map(opaque)) for _ in range(2)] == [WEEK, 0]


def test_an_opaque_result_with_a_file_missing_is_not_used_at_all(weeks, cost, monkeypatch):
    monkeypatch.setattr("lazyset.physical.functions.writer.BATCH_BYTES", 0)
    mapped = weeks(0, 1).map(opaque)
    os.remove(mapped.cache_files[-1]["filename"])
    assert [cost(mapped), cost(weeks(0, 1).map(opaque))] == [2 * WEEK] * 2


@pytest.mark.parametrize("function", [proved, opaque])
def test_cache_false_reuses_and_writes_nothing(weeks, cost, function, cache):
    assert [cost(weeks(0).map(function, cache=False)) for _ in range(2)] == [WEEK, WEEK]
    assert not list(cache.glob("results/*"))


@pytest.mark.parametrize("options", [{}, {"cache": True}], ids=str)
@pytest.mark.parametrize("function", [proved, opaque])
def test_computing_anew_takes_the_place_of_the_old_result(weeks, cost, function, options):
    again = {"load_from_cache_file": False}
    assert [cost(weeks(0).map(function, **options, **own)) for own in ({}, again, {})] == [WEEK, WEEK, 0]


def test_a_library_that_writes_in_c_is_seen(weeks, computed, tmp_path):
    import pyarrow as pa

    def save(row):
        if row["n"] == WEEK - 1:
            with pa.output_stream(str(tmp_path / "out")) as file:
                file.write(b"x" * 200_000)
        return {}

    counts = [weeks(0).map(save) and computed() for _ in range(2)]
    on_a_disk = "write_bytes: 0" not in open("/proc/self/io").read().splitlines()  # noqa: SIM115
    assert counts == [WEEK, WEEK] or not on_a_disk


def test_reading_a_file_does_not_stop_reuse(weeks, cost, write):
    path = write("factor", "2")

    def scaled(row):
        with open(path, encoding="ascii") as file:
            return {"twice": int(file.read()) * {"a": row["n"]}["a"]}

    assert [cost(weeks(0).map(scaled)) for _ in range(2)] == [WEEK, 0]


def test_a_function_over_the_first_rows_of_a_query_does_not_run_all_of_it(weeks, cost):
    endless = weeks(0).sql("select range as n from range(1e13::bigint) where (select count(*) from self) > 0")
    assert cost(endless.take(5).map(opaque)) == 5


def test_setting_up_a_tokenizer_does_not_stop_reuse(weeks, cost):
    def run(tokenizer):
        def step(row):
            tokenizer.padding_side = "left"
            return proved(row)

        return cost(weeks(0).map(step))

    assert [run(small_tokenizer()) for _ in range(2)] == [WEEK, 0]


def test_printing_and_logging_do_not_stop_reuse(weeks, cost, tmp_path, capfd):
    logger = logging.getLogger("reuse")
    logger.addHandler(handler := logging.FileHandler(tmp_path / "log"))

    def talk(row):
        print(row["n"], flush=True)
        logger.warning("%s", row["n"])
        return proved(row)

    assert [cost(weeks(0).map(talk)) for _ in range(2)] == [WEEK, 0]
    logger.removeHandler(handler)


def test_observing_installs_no_audit_hook(tmp_path):
    source = """
        import sys, lazyset
        events = []
        sys.addaudithook(lambda event, _: events.append(event))
        ds = lazyset.Dataset.from_dict({"a": [1]})
        assert ds.map(lambda row: {"b": id(row)}).to_iterable_dataset().map(lambda row: {"c": id(row)}).features
        assert "sys.addaudithook" not in events
    """
    assert run_script(tmp_path, source).returncode == 0


def test_declared_results_outlive_new_files_filters_and_shuffles(weeks, cost):
    def run(ds):
        return cost(ds.map(opaque, cache=True))

    assert [run(weeks(1)), run(weeks(0, 1)), run(weeks(1, 0).shuffle(seed=0).filter("n % 3 = 0"))] == [WEEK, WEEK, 0]
    assert run(Dataset.from_dict(weeks(1, 2).take(WEEK + 10).to_dict())) == 10


def test_equal_rows_are_computed_once(cost):
    assert cost(Dataset.from_dict({"n": [1, 2] * WEEK}).map(opaque, cache=True)) == 2


def test_only_the_input_columns_count_unless_others_reach_the_result(computed):
    def run(others, function):
        ds = Dataset.from_dict({"n": [1, 1, 2], "other": others})
        return ds.map(function, input_columns="n", cache=True)["other"][:], computed()

    def adds(n):
        return {"twice": id(n) and 2 * n}

    def overwrites(n):
        return {"other": "new"} if id(n) and n == 2 else {}

    assert [run(list("abc"), adds), run(list("xyz"), adds)] == [(list("abc"), 2), (list("xyz"), 0)]
    assert [run(list(own), overwrites)[0] for own in ("abc", "xyz")] == [["a", "b", "new"], ["x", "y", "new"]]


def varied(row):
    return [None, {"v": row["n"]}, {"v": row["n"] / 2, "text": "changed"}, {"w": [row["n"]]}][id(row) and row["n"] % 4]


def resized(batch):
    return {"n": [n for n in id(batch) and batch["n"] for _ in range(n % 3)]}


@settings(max_examples=30)
@given(st.lists(st.lists(st.integers(0, 11), min_size=1, max_size=12), min_size=2, max_size=3), st.uuids())
def test_declared_results_are_put_together_as_a_fresh_run_gives_them(runs, name):
    for numbers in runs:
        ds = Dataset.from_dict({"n": numbers, "text": [f"note {n}" for n in numbers]})
        for apply in (
            lambda **options: ds.map(varied, remove_columns="n" if set(numbers) - {0, 4, 8} else None, **options),  # noqa: B023
            lambda **options: ds.map(resized, batched=True, batch_size=2, remove_columns="text", **options),  # noqa: B023
            lambda **options: ds.filter(lambda row: id(row) and row["n"] % 2, **options),  # noqa: B023
        ):
            found, expected = apply(cache=str(name), writer_batch_size=5).to_dict(), apply(cache=False).to_dict()
            assert {key: own for key, own in found.items() if any(own)} == {k: v for k, v in expected.items() if any(v)}


@pytest.mark.parametrize("workers", [{"num_proc": 2}, {}], ids=str)
def test_declared_results_are_shared_with_workers(weeks, tmp_path, workers):
    note, noted = call_log(tmp_path / "log")
    for chosen, own in (((0,), {"num_proc": 2}), ((1, 0), workers)):
        mapped = weeks(*chosen).shuffle(seed=0).map(lambda row: note(row["n"]) and proved(row), cache=True, **own)
        assert sorted(mapped["twice"]) == list(range(0, 2 * len(mapped), 2))
    assert sorted(noted()) == list(range(2 * WEEK))


def test_an_async_function_is_declared_too(weeks, cost):
    async def ask(row):
        await asyncio.sleep(0)
        return proved(row)

    assert [cost(weeks(*chosen).map(ask, cache=True)) for chosen in ((0,), (1, 0))] == [WEEK, WEEK]


def test_a_damaged_file_of_declared_results_is_computed_again(weeks, cost):
    [file] = (mapped := weeks(0).map(opaque, cache=True)).cache_files
    assert cost(mapped) == WEEK
    with open(file["filename"], "r+b") as damaged:
        damaged.seek(-99, os.SEEK_END)
        damaged.write(b"\xff")
    assert [cost(weeks(0).map(opaque, cache=True)) for _ in range(2)] == [WEEK, 0]


def test_a_name_stands_in_for_what_has_no_identity(weeks, cost):
    lock = threading.Lock()

    def locked(row, by=2):
        with lock:
            return {"twice": by * row["n"]}

    with pytest.raises(ValueError, match=r'_thread\.lock.*cache="'):
        weeks(0).map(locked, cache=True)
    with pytest.raises(ValueError, match="fn_kwargs"):
        weeks(0).map(lambda row, lock: row, fn_kwargs={"lock": lock}, cache="v1")
    assert [cost(weeks(0).map(locked, cache="v1")) for _ in range(2)] == [WEEK, 0]
    assert weeks(0).map(locked, cache="v1", fn_kwargs={"by": 3})[1]["twice"] == 3
    with pytest.warns(CacheWarning, match="other code left under the name 'v1'"):
        assert weeks(0).map(opaque, cache="v1")[1]["twice"] == 2


def test_a_partial_with_other_arguments_under_one_name_is_told():
    ds = Dataset.from_dict({"n": [1]})
    ds.map(partial(lambda row, by: {"m": by}, by=1), cache="v1")
    with pytest.warns(CacheWarning, match="under the name 'v1'"):
        ds.map(partial(lambda row, by: {"m": by}, by=2), cache="v1")


ODD_RESULTS = [
    {"x": 1},
    {"x": 0.5},
    {"x": None},
    {"x": "n/a"},
    {"x": 1, "error": "boom"},
    {"x": 2, "n": 0.5},
    {"y": []},
    {"y": [{"a": 1}]},
    {"y": [{"a": 1, "b": "c"}]},
    {},
]


@settings(max_examples=40)
@given(
    st.lists(st.lists(st.integers(0, len(ODD_RESULTS) - 1), min_size=1, max_size=6), min_size=2, max_size=3),
    st.booleans(),
)
def test_a_row_has_no_column_or_type_from_rows_that_it_was_cached_with(inputs, batched):
    def answer(row):
        if batched:
            return {name: [value] for name, value in ODD_RESULTS[row["n"][0]].items()}
        return ODD_RESULTS[row["n"]]

    for numbers in inputs:
        run = partial(Dataset.from_dict({"n": numbers}).map, answer, batched=batched, batch_size=1)
        cached, fresh = run(cache=str(inputs)), run(cache=False)
        assert ([*cached.features.items()], cached[:]) == ([*fresh.features.items()], fresh[:])


def test_a_name_does_not_mix_up_splits():
    splits = DatasetDict(a=Dataset.from_dict({"n": [1]}), b=Dataset.from_dict({"n": [1]}))
    mapped = splits.map(lambda row, split: {"split": split}, with_split=True, cache="v1")
    assert [ds[0]["split"] for ds in mapped.values()] == ["a", "b"]


@pytest.mark.parametrize("options", [{"cache": ""}, {"cache": 1}, {"cache": True, "keep_in_memory": True}], ids=str)
def test_a_cache_that_cannot_be_kept_is_refused(weeks, options):
    with pytest.raises(ValueError, match="cache"):
        weeks(0).map(proved, **options)


@pytest.mark.parametrize(("options", "expected"), [({"cache": True}, WEEK - 1234), ({}, WEEK)], ids=str)
def test_the_rows_of_a_failed_run_are_reused_only_on_the_users_word(
    weeks, cost, computed, monkeypatch, options, expected
):
    def flaky(row):
        if row["n"] == int(os.environ["FAILS_AT"]):
            raise ConnectionError
        return proved(row)

    ds = Dataset.from_dict(weeks(0).to_dict())
    monkeypatch.setenv("FAILS_AT", "1234")
    with pytest.raises(ConnectionError) as caught:
        ds.map(flaky)
    assert "pass cache=True" in caught.value.__notes__[-1] and computed() == 1234
    monkeypatch.setenv("FAILS_AT", "-1")
    assert cost(ds.map(flaky, **options)) == expected


@pytest.mark.parametrize("salt", ["same", "other"])
def test_a_stopped_run_goes_on_only_if_its_first_rows_come_out_the_same(weeks, computed, monkeypatch, salt):
    def salted(row):
        if row["n"] == 1234 and os.environ["STOP"]:
            raise KeyboardInterrupt
        return {"salt": os.environ["SALT"]}

    monkeypatch.setenv("STOP", "yes")
    monkeypatch.setenv("SALT", "same")
    with pytest.raises(KeyboardInterrupt):
        weeks(0).map(salted)
    computed()
    monkeypatch.setenv("STOP", "")
    monkeypatch.setenv("SALT", salt)
    with warnings.catch_warnings(record=True, action="always") as caught:
        assert set(weeks(0).map(salted)["salt"]) == {salt}
    assert (computed(), len(caught)) == ((100 + WEEK - 1234, 1) if salt == "same" else (WEEK, 0))


def test_a_stopped_function_with_memory_starts_again(weeks, monkeypatch):
    def counted(ds):
        seen = []

        def count(row):
            if row["n"] == 1234 and os.environ["STOP"]:
                raise KeyboardInterrupt
            seen.extend([1] * (row["n"] > 500))
            return {"seen": len(seen)}

        return ds.map(count)[-1]["seen"]

    monkeypatch.setenv("STOP", "yes")
    with pytest.raises(KeyboardInterrupt):
        counted(weeks(0))
    monkeypatch.setenv("STOP", "")
    assert counted(weeks(0)) == WEEK - 501


def test_costly_work_that_is_not_cached_says_why_once(weeks, monkeypatch):
    def told(ds, function, **options):
        with warnings.catch_warnings(record=True, action="always") as caught:
            for _ in range(2):
                ds.map(function, lazy=False, **options)
        return " | ".join(str(warning.message).partition(" is not cached, because ")[2] for warning in caught)

    lock, seen, in_memory = threading.Lock(), [], Dataset.from_dict({"n": [1]})
    assert told(in_memory, opaque) == ""
    monkeypatch.setattr(notices, "COSTLY_SECONDS", 0)
    obstacle = f"id, line {opaque.__code__.co_firstlineno + 1}"
    assert told(in_memory, opaque).startswith(f"it is opaque ({obstacle}) and its input is not from files. If a row")
    assert told(weeks(0), lambda row: {"a": lock.locked()}).startswith("it uses a _thread.lock, which has no identity")
    assert told(weeks(0), lambda row: {"a": random.random()}) == f"it uses randomness. {notices.PASS_TRUE}."
    assert told(weeks(0), lambda row: seen.append(1)) == f"it changes what it captures. {notices.PASS_TRUE}."
    assert told(weeks(0), opaque) == told(in_memory, proved) == told(in_memory, opaque, cache=False) == ""


def test_a_forced_reload_leaves_other_datasets_readable_and_removes_what_nobody_reads(jsonl, cache):
    path = jsonl("rows.jsonl", [{"n": 1}])
    held = load("json", path)
    for _ in range(3):
        assert load("json", path, download_mode="force_redownload")[0] == {"n": 1}
    assert list(held) == [{"n": 1}]
    assert len(list(cache.glob("converted/*/*.arrow"))) == 2


@pytest.fixture
def interrupt(monkeypatch):
    """Has Ctrl-C come while a query gives its next rows."""

    def once():
        def interrupted(*args):
            monkeypatch.undo()
            raise KeyboardInterrupt

        monkeypatch.setattr(Session, "interruptibly", interrupted)
        return pytest.raises(KeyboardInterrupt)

    return once


@pytest.mark.parametrize("step", [lambda ds: ds.map(proved), lambda ds: ds.with_columns(twice="2 * n")])
def test_a_query_is_finished_before_a_step_builds_on_it(step):
    query = Dataset.from_dict({"n": np.arange(200_000)}).sql("select n from self order by random()")
    assert (first := step(query)[0])["twice"] == 2 * first["n"]
    assert not is_pending(query._plan)


@pytest.mark.parametrize("order", ["n", "random()"])
def test_an_interrupted_query_goes_on_only_with_the_rows_that_were_built_on(interrupt, order):
    query = Dataset.from_dict({"n": np.arange(200_000)}).sql(f"select n from self order by {order}")
    head = query.take(5).map(proved)
    before = head[:]
    with interrupt():
        len(query)
    if order == "n":
        assert len(query) == 200_000
    else:
        with pytest.raises(QueryError, match="interrupted"):
            len(query)
    assert head[:] == before
