"""With `settings.executor`, a program gives the same rows from a real scheduler and real worker processes."""

import os
import signal
import subprocess
import sys
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from itertools import chain

import fsspec
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from distributed import get_task_stream

import lazyset
from lazyset import Dataset, DatasetDict, load_dataset
from lazyset.cli import main
from lazyset.features.same import same_values
from lazyset.physical.cluster import exchange, job, partitions
from lazyset.physical.functions import start
from lazyset.runtime.cluster import executor_for

ROWS = 1200


def chain_of_texts(number):
    """A text that resembles only its neighbours, so that a group is a long chain."""
    return " ".join(f"c{word}" for word in range(2 * number, 2 * number + 60))


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("rows"), np.random.default_rng(0)
    texts = [" ".join(f"w{n * k}" for k in range(1, 30)) + " x" * (n % 3) for n in rng.integers(0, 500, ROWS)]
    for place, number in zip(rng.permutation(ROWS), range(150), strict=False):
        texts[place] = chain_of_texts(number) if number % 50 else None
    table = pa.table(
        {
            "id": range(ROWS),
            "key": [None if n > 40 else int(n) - 5 for n in rng.zipf(1.3, ROWS)],
            "real": [[0.0, -0.0, float("nan"), None, 1.5][n] for n in rng.integers(0, 5, ROWS)],
            "text": texts,
            "items": [rng.integers(0, 3, rng.integers(0, 4)).tolist() for _ in range(ROWS)],
        }
    )
    for part in range(3):
        pq.write_table(table.slice(part * 400, 400), folder / f"in{part}.parquet")
    keys = pa.array([None if n == 9 else int(n) for n in rng.integers(-2, 60, 90)], pa.int32())
    pq.write_table(pa.table({"key": keys, "note": map(str, range(90))}), folder / "notes.parquet")
    return folder


def inputs(folder):
    return [load_dataset(str(folder / name), split="train") for name in ("in*.parquet", "notes.parquet")]


def widening(row):
    return {"wide": row["id"] if row["id"] < 1100 else row["id"] / 2}


PROGRAMS = {
    "sort": lambda ds, _: ds.sort(["key", "text"], reverse=[True, False]),
    "sort by floats": lambda ds, _: ds.sort("real", reverse=True, null_placement="at_start"),
    **{f"keep {keep}": lambda ds, _, keep=keep: ds.drop_duplicates("text", keep) for keep in ("first", "last", "none")},
    "nested and float keys": lambda ds, _: ds.drop_duplicates(["real", "items"]),
    **{
        f"{how} join": lambda ds, other, how=how: ds.join(other, "key", how)
        for how in ("inner", "left", "right", "full", "semi", "anti")
    },
    "join with unlike names": lambda ds, other: other.join(ds, left_on="key", right_on="id", how="full"),
    "groups": lambda ds, _: ds.group_by("key", "real").agg(rows=pl.len(), ids="list(id)"),
    "merged groups": lambda ds, _: ds.group_by("real").agg(
        pl.len(), top=pl.col("text").max(), total=(pl.col("key") * 2).sum(), n="count(key)", low="min(text)"
    ),
    "groups that cannot be merged": lambda ds, _: ds.group_by("real").agg(
        kinds="count(distinct key)", above=(pl.col("id") - pl.col("id").min()).sum()
    ),
    "counts": lambda ds, _: ds.value_counts("key"),
    "shuffle": lambda ds, _: ds.shuffle(3, exact=False),
    "pack": lambda ds, _: ds.pack("items", 300),
    "near-duplicates": lambda ds, _: ds.drop_near_duplicates("text"),
    "against": lambda ds, _: ds.skip(300).drop_near_duplicates("text", 0.7, against=ds.take(300)).rejected(),
    "equal shingles": lambda ds, _: ds.drop_near_duplicates("text", 1),
    "contamination": lambda ds, _: ds.contamination(ds.take(9).filter("text is not null"), "text"),
    "uncontaminated": lambda ds, _: ds.drop_contaminated(ds.take(9), "text"),
    "leakage": lambda ds, _: DatasetDict(a=ds.take(700), b=ds.skip(700)).leakage("text"),
    "pipeline": lambda ds, _: (
        ds.filter(lambda row: row["id"] % 3, writer_batch_size=10)
        .map(widening, writer_batch_size=10)
        .filter("key < 9")
        .explode("items")
    ),
    **{
        f"{late!r} after {early!r}": lambda ds, _, early=early, late=late: (
            ds.map(lambda row: {"x": late if 700 < row["id"] < 1000 else early}, writer_batch_size=10)
            .filter(lambda row: row["id"] >= 10)
            .map(lambda row: {"text": str(row["x"])}, writer_batch_size=10)
        )
        for early, late in [(0.5, 3), (0.5, 2**53 + 1)]
    },
    "empty partitions": lambda ds, _: ds.filter("id > 1150").map(widening, lazy=False).sort("wide"),
    "batches": lambda ds, _: ds.filter("id % 7 > 0").map(
        lambda batch, indices: {"sum": [sum(batch["id"]) + indices[0]]},
        batched=True,
        batch_size=70,
        with_indices=True,
        remove_columns=ds.column_names,
        writer_batch_size=70,
    ),
    "nothing left": lambda ds, other: ds.filter("id < 0").sort("id").join(other, "key", "full"),
}


@pytest.fixture
def switch(monkeypatch, tmp_path):
    """Sends all further work to an executor."""

    def switch(executor, shared=None):
        monkeypatch.setattr(partitions, "LEAST_COUNT", 5)
        monkeypatch.setattr(partitions.Partitions, "fits_in_one", property(lambda self: self.length < 50))
        for name, value in {
            "executor": executor,
            "local_size": 0,
            "shared": shared or str(tmp_path / "shared"),
        }.items():
            monkeypatch.setattr(lazyset.settings, name, value)

    return switch


@pytest.fixture
def bucket(s3, monkeypatch):
    monkeypatch.setitem(fsspec.config.conf, "s3", s3[1])
    return f"s3://bucket/{uuid.uuid4().hex}"


def assert_same(found, expected):
    assert (found.features, len(found)) == (expected[0], expected[1])
    assert same_values(found.to_dict(), expected[2])


def local_result(name, files):
    result = PROGRAMS[name](*inputs(files))
    return result.features, len(result), result.to_dict()


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_program_gives_the_same_rows_on_a_cluster(files, dask, switch, tmp_path, name):
    expected = local_result(name, files)
    switch(dask)
    assert_same(PROGRAMS[name](*inputs(files)), expected)
    assert list((tmp_path / "shared").glob("partitions/*/manifest"))
    assert not list((tmp_path / "shared").glob("partitions/*/*.done"))


def test_lists_of_json_are_exchanged(switch):
    chats = [[{"turn": n}, "end"] for n in range(20)]
    features = lazyset.Features(id=lazyset.Value("int64"), chat=lazyset.List(lazyset.Json()))
    with ThreadPoolExecutor(1) as executor:
        switch(executor)
        rows = Dataset.from_dict({"id": range(20), "chat": chats}, features)
        assert rows.sort("id", reverse=True)["chat"] == chats[::-1]
        assert rows.group_by("id").agg(chat="first(chat)")["chat"] == chats


@pytest.mark.parametrize("name", ["sort", "left join", "keep last", "pipeline"])
def test_an_object_store_serves_as_well(files, dask, switch, bucket, s3, name, capsys):
    expected = local_result(name, files)
    switch(dask, bucket)
    assert_same(PROGRAMS[name](*inputs(files)), expected)
    assert s3[0].glob(f"{bucket}/partitions/*/manifest")
    assert main(["cache", "clear", "--shared"]) == 0 and not s3[0].find(bucket)


@pytest.mark.parametrize("name", ["sort", "full join", "groups", "near-duplicates"])
def test_many_buckets_are_reached_in_two_rounds(files, switch, monkeypatch, name):
    expected = local_result(name, files)
    monkeypatch.setattr(exchange, "MOST_BUCKETS_IN_ONE_ROUND", 2)
    with ThreadPoolExecutor(1) as executor:
        switch(executor)
        assert_same(PROGRAMS[name](*inputs(files)), expected)


@pytest.mark.parametrize("name", ["sort", "left join", "keep first", "groups", "shuffle"])
def test_one_machine_goes_past_its_memory_in_the_same_way(files, monkeypatch, tmp_path, name):
    expected = local_result(name, files)
    monkeypatch.setattr(job, "LEAST_ROWS_PAST_MEMORY", 1)
    monkeypatch.setattr(job, "_BYTES_FOR_A_ROW", 1 << 60)
    monkeypatch.setattr(lazyset.settings, "cache", tmp_path)
    assert_same(PROGRAMS[name](*inputs(files)), expected)
    assert list(tmp_path.glob("partitions/*/manifest"))


def test_a_large_selection_is_read_through_from_its_input(tmp_path, switch):
    pq.write_table(pa.table({"n": np.arange(200_000) // 2}), tmp_path / "rows.parquet", row_group_size=5000)
    with ThreadPoolExecutor(1) as executor:
        switch(executor)
        rows = load_dataset(str(tmp_path / "rows.parquet"), split="train").drop_duplicates()
        assert rows["n"] == list(range(100_000))


def test_small_inputs_first_rows_and_opaque_functions_stay_here(files, dask, switch, monkeypatch):
    rows, _ = inputs(files)
    switch(dask)
    with get_task_stream(dask) as tasks:
        assert rows.filter("id > 5")[0]["id"] == 6
        assert set(rows.map(lambda row: {"process": os.getpid()}, cache=False)["process"]) == {os.getpid()}
        monkeypatch.setattr(lazyset.settings, "local_size", "1GB")
        assert rows.sort("id", reverse=True)[0]["id"] == ROWS - 1
    assert not tasks.data


def test_workers_convert_text_files_and_write_the_exports(dask, switch, jsonl, tmp_path):
    paths = [jsonl(f"week{week}.jsonl", [{"n": week * 50 + n} for n in range(50)]) for week in range(3)]
    switch(dask.scheduler.address)
    with get_task_stream(dask) as tasks:
        rows = load_dataset("json", data_files=paths, split="train")
    assert len(tasks.data) == 3 and len(list((tmp_path / "shared").glob("converted/*"))) == 3
    rows = rows.map(lambda row: {"n": -row["n"]}, writer_batch_size=5).sort("n")
    (
        rows.to_parquet(tmp_path / "out", num_shards=2),
        rows.to_json(tmp_path / "out.jsonl"),
        rows.save_to_disk(tmp_path / "saved"),
    )
    for found in (load_dataset(str(tmp_path / name), split="train") for name in ("out", "out.jsonl")):
        assert found["n"] == list(range(-149, 1))
    assert lazyset.load_from_disk(tmp_path / "saved")["n"] == list(range(-149, 1))
    executor_for(0).close()
    with executor_for(0) as client:  # Left open, it would go on drawing from the global `random` as it reconnects.
        assert client.status == "running"


@pytest.mark.parametrize(
    ("aggregate", "is_merged"),
    [
        *((each, True) for each in ["count(*)", "sum(id) filter (key > 0)", "max(real)", pl.len(), pl.col("id").min()]),
        *((each, False) for each in ["sum(real)", "count(distinct id)", "sum(id) + 1", "min(id, 2)", "median(id)"]),
        *((each, False) for each in [pl.col("real").sum(), pl.col("id").unique().sum(), pl.lit(1).sum()]),
    ],
    ids=str,
)
def test_only_an_aggregate_that_stays_exact_is_merged(files, switch, monkeypatch, aggregate, is_merged):
    def program():
        return inputs(files)[0].with_columns(one="1").group_by("one").agg(n=aggregate)

    sent, write, expected = [], exchange._write, program().to_dict()
    monkeypatch.setattr(exchange, "_write", lambda *args: sent.append(args[2].num_rows) or write(*args))
    with ThreadPoolExecutor(1) as executor:
        switch(executor)
        monkeypatch.setattr(job.Workers, "run", lambda self, stage, runs, fork: job._here(stage, runs[0]))
        assert same_values(program().to_dict(), expected)
    assert max(sent) == (1 if is_merged else ROWS // 5)


@pytest.mark.parametrize("storage", ["folder", "object store"])
def test_a_pipeline_goes_straight_to_its_shards(files, dask, switch, tmp_path, request, storage):
    def program():
        return inputs(files)[0].filter("id > 300").map(lambda row: {"odd": row["id"] % 2}, writer_batch_size=10)

    expected, root = program().to_dict(), request.getfixturevalue("bucket") if storage != "folder" else tmp_path
    switch(dask)
    program().to_parquet(f"{root}/out", max_shard_size="50kB")
    program().save_to_disk(f"{root}/saved")
    assert not list((tmp_path / "shared").glob("partitions/*/*"))
    assert not [name for name in fsspec.url_to_fs(str(root))[0].find(str(root)) if ".partial" in name]
    assert same_values(load_dataset(f"{root}/out", split="train").to_dict(), expected)
    assert same_values(lazyset.load_from_disk(f"{root}/saved").to_dict(), expected)


@pytest.mark.parametrize("name", ["pipeline", "nothing left", "batches", "3 after 0.5", f"{2**53 + 1} after 0.5"])
def test_an_export_has_the_types_of_all_its_rows(files, dask, switch, tmp_path, name):
    expected = local_result(name, files)
    switch(dask)
    PROGRAMS[name](*inputs(files)).save_to_disk(tmp_path / "saved")
    assert_same(lazyset.load_from_disk(tmp_path / "saved"), expected)
    assert not list(tmp_path.rglob("*.partial"))


def test_workers_convert_files_into_an_object_store(dask, switch, bucket, s3, jsonl, tmp_path, monkeypatch):
    weeks = [[{"n": week * 50 + n, "late": n / 2 if week else None} for n in range(50)] for week in range(3)]
    paths = [jsonl(f"week{number}.jsonl", rows) for number, rows in enumerate(weeks)]
    switch(dask, bucket)
    monkeypatch.setattr("lazyset.io.open_files.convert", None)
    rows = load_dataset("json", data_files=paths, split="train")
    assert rows.to_list() == list(chain(*weeks)) and rows[120]["n"] == 120
    assert rows.filter("n % 2 = 0").sort("n", reverse=True)["n"] == list(range(148, -1, -2))
    copies = s3[0].find(f"{bucket}/converted", detail=True)
    assert load_dataset("json", data_files=paths, split="train")._fingerprint == rows._fingerprint
    assert s3[0].find(f"{bucket}/converted", detail=True) == copies
    s3[0].rm(s3[0].glob(f"{bucket}/converted/*/*.arrow"))
    rows = load_dataset("json", data_files=paths, split="train")
    rows.save_to_disk(f"{bucket}-saved")
    assert lazyset.load_from_disk(f"{bucket}-saved").to_list() == list(chain(*weeks))
    assert main(["cache", "clear", "--shared"]) == 0 and not s3[0].find(f"{bucket}/")


def test_workers_compile_a_function_whose_source_they_lack(files, switch, monkeypatch):
    def words(text):
        return len(text.split()) if text else 0

    monkeypatch.setattr(start, "_LEAST_ROWS_TO_COMPILE", 1)
    monkeypatch.setattr("lazyset.udf.inputs.Inputs.results", None)  # What calls a function in Python.
    with ThreadPoolExecutor(1) as executor:
        switch(executor)
        rows = inputs(files)[0].map(lambda row: {"n": words(row["text"])}, writer_batch_size=10)
        monkeypatch.setattr("lazyset.udf.compiler.interpreter.definition_of", lambda function: None)
        assert "n" in rows.features and "partitions of Map" in rows.explain()
    assert rows["n"] == list(map(words, rows["text"]))


def test_a_function_sees_one_type_in_all_partitions(files, dask, switch):
    switch(dask)
    rows = inputs(files)[0].map(lambda row: {"x": 0.5 if row["id"] == 700 else 1}, writer_batch_size=10)
    assert rows.map(lambda row: {"shown": str(row["x"])}, writer_batch_size=10).unique("shown") == ["1.0", "0.5"]


@pytest.mark.parametrize("on_cluster", [False, True])
def test_an_append_goes_by_the_final_types(files, dask, switch, tmp_path, on_cluster):
    switch(dask if on_cluster else None)
    for early in (0.5, 1):
        rows = inputs(files)[0].map(
            lambda row, early=early: {"x": early if row["id"] < 900 else 2.5}, writer_batch_size=10
        )
        rows.save_to_disk(tmp_path / "saved", mode="append")
        rows = inputs(files)[0].map(
            lambda row, early=early: {"y": early if row["id"] < 900 else 2.5}, writer_batch_size=10
        )
        rows.to_parquet(tmp_path / "out", mode="append")
    assert (
        len(load_dataset(str(tmp_path / "out"), split="train"))
        == len(lazyset.load_from_disk(tmp_path / "saved"))
        == 2 * ROWS
    )


def test_a_sum_may_overflow_in_a_partition(dask, switch):
    switch(dask)
    rows = Dataset.from_dict({"k": [0] * 400, "v": [2**62] * 200 + [-(2**62)] * 200})
    assert rows.group_by("k").agg(total="sum(v)").to_list() == [{"k": 0, "total": 0}]


@pytest.mark.parametrize("storage", ["folder", "object store"])
def test_a_workers_warning_of_lost_rows_reaches_the_driver(dask, switch, request, tmp_path, storage):
    (tmp_path / "rows.csv").write_text("a,b\n1,2\n1,2,3,4\n")
    switch(dask, request.getfixturevalue("bucket") if storage == "object store" else None)
    with pytest.warns(lazyset.errors.DataWarning, match="line 3"):
        assert len(load_dataset(str(tmp_path / "rows.csv"), split="train", on_bad_lines="warn")) == 1


def test_a_worker_keeps_rows_within_its_own_limit(files, dask, switch):
    switch(dask)
    dask.wait_for_workers(2)
    assert len(inputs(files)[0].sort("text").drop_duplicates("id")) == ROWS
    budgets = dask.run(lambda dask_worker: (lazyset.settings.memory or 0) / dask_worker.memory_manager.memory_limit)
    assert max(budgets.values()) == pytest.approx(1 / 4)


def test_a_functions_error_names_its_row(files, dask, switch):
    switch(dask)
    with pytest.raises(ZeroDivisionError, match="on row 1000"):
        inputs(files)[0].map(lambda row: {"q": 1 / (row["id"] - 1000)}, lazy=False)


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.002)


@pytest.mark.parametrize("storage", ["folder", "object store"])
def test_a_worker_is_killed_in_the_middle_of_an_exchange(files, dask, switch, monkeypatch, request, tmp_path, storage):
    expected = local_result("sort", files)
    switch(dask, request.getfixturevalue("bucket") if storage == "object store" else None)
    monkeypatch.setattr(partitions, "LEAST_COUNT", 12)
    dask.wait_for_workers(2)
    victim, run = next(iter(dask.run(os.getpid).values())), job.Job.run

    def run_and_kill(self, stage, count, work):
        def kill():
            wait_for(lambda: "rows-0.done" in self.folder.names() or "rows-1.done" in self.folder.names())
            os.kill(victim, signal.SIGKILL)

        (killer := threading.Thread(target=kill if stage == "rows" else None)).start()
        reports = run(self, stage, count, work)
        killer.join()
        return reports

    monkeypatch.setattr(job.Job, "run", run_and_kill)
    assert_same(PROGRAMS["sort"](*inputs(files)), expected)
    dask.wait_for_workers(2)
    assert victim not in dask.run(os.getpid).values()


DRIVER = """
import os, sys, lazyset
from lazyset.physical.cluster.job import Job

def run_and_die(self, stage, count, work, run=Job.run):
    reports = run(self, stage, count // 2 if stage == sys.argv[3] else count, work)
    if stage == sys.argv[3]:
        os.kill(os.getpid(), 9)
    return reports

Job.run = run_and_die
lazyset.load_dataset(sys.argv[1], split="train").sort("text").to_parquet(sys.argv[2], num_shards=2)
"""


def test_a_rerun_after_a_killed_driver_does_only_what_is_left(files, dask, tmp_path):
    shared = tmp_path / "shared"
    variables = {"LAZYSET_EXECUTOR": dask.scheduler.address, "LAZYSET_SHARED": str(shared), "LAZYSET_LOCAL_SIZE": "0"}

    def drive(how):
        command = [sys.executable, "-c", DRIVER, files / "in*.parquet", tmp_path / "out", how]
        return subprocess.run(command, env=os.environ | variables, timeout=120).returncode

    def results():
        return {path.name: path.stat().st_mtime_ns for path in shared.glob("partitions/*/result-?")}

    assert drive("result") == -signal.SIGKILL
    before = results()
    assert len(before) == 4 and not (tmp_path / "out").exists() and not list(shared.glob("partitions/*/manifest"))
    assert drive("shards") == -signal.SIGKILL
    assert len(results()) == 8 and before.items() <= results().items() and not list(tmp_path.glob("out/[!.]*"))
    [written] = (path.stat().st_mtime_ns for path in tmp_path.glob("out/.*.partial/.*.partial"))
    assert drive("no stage") == 0
    assert min((tmp_path / "out").glob("*.parquet")).stat().st_mtime_ns == written
    assert not list(tmp_path.rglob("*.partial"))
    assert load_dataset(str(tmp_path / "out"), split="train")["id"] == inputs(files)[0].sort("text")["id"]


def test_an_inexact_shuffle_mixes_all_rows_and_follows_its_seed():
    rows = Dataset.from_dict({"n": range(10_000)})
    first, again, other = (np.array(rows.shuffle(seed, exact=False)["n"]) for seed in (1, 1, 2))
    assert (first == again).all() and sorted(first) == list(range(10_000))
    pairs = [(first, other), (first, np.arange(10_000)), (first[1:], first[:-1])]
    assert all(abs(np.corrcoef(*pair)[0, 1]) < 0.04 for pair in pairs)
