"""The cache, restarts, workers and faults, with real processes, signals and limits."""

import json
import os
import random
import signal
import subprocess
import sys
import textwrap
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context

import polars as pl
import pytest
from helpers import call_log, column, load, run_script

from lazyset import Dataset
from lazyset.cli import main
from lazyset.errors import WorkerError
from lazyset.physical.functions import task, writer
from lazyset.store import entries as whole_cache
from lazyset.store.folder import Folder
from lazyset.store.results import Results

IDS = range(3000)


@pytest.fixture
def rows(parquet):
    path = parquet({"id": IDS, "text": [f"row {i}" for i in IDS]}, row_group_size=500)
    return lambda: load("parquet", path)


@pytest.fixture
def log(tmp_path):
    return call_log(tmp_path / "log")


def results(cache):
    return sorted(cache.glob("results/*/*.arrow"))


def pipeline(ds, note, **options):
    ds = ds.filter(lambda row: note(0) and row["id"] % 3, **options)
    ds = ds.map(lambda row: {"n": note(1) * row["id"], "mixed": {"a": 1} if row["id"] < 2000 else "x"}, **options)
    return ds.map(
        lambda batch: {"m": batch["n"][:: note(2)]},
        batched=True,
        batch_size=7,
        remove_columns=ds.column_names,
        **options,
    )


@pytest.mark.parametrize("first", [{}, {"lazy": False}, {"num_proc": 2}], ids=str)
@pytest.mark.parametrize("second", [{}, {"num_proc": 3}, {"writer_batch_size": 100}], ids=str)
def test_a_second_run_calls_nothing(rows, log, first, second):
    note, noted = log
    before = pipeline(rows(), note, **first).to_list()
    calls = len(noted())
    assert (pipeline(rows(), note, **second).to_list(), len(noted())) == (before, calls)
    assert calls == 3000 + 2000 + 286


def test_only_new_columns_are_written(rows, cache):
    mapped = rows().map(lambda row: row | {"n": 1}, lazy=False)
    assert [list(pl.read_ipc_stream(path).columns) for path in results(cache)] == [["n"]]
    assert mapped.cache_files == [{"filename": str(path)} for path in results(cache)]


@pytest.mark.parametrize("options", [{"load_from_cache_file": False}, {"keep_in_memory": True}, {}], ids=str)
def test_the_cache_can_be_bypassed(rows, log, setting, options):
    note, noted = log
    setting(caching=bool(options))
    for _ in range(2):
        rows().map(lambda row: {"n": note(0)}, lazy=False, **options)
    assert len(noted()) == 6000


SCRIPT = """
import os, sys, lazyset, helper
SCALE = {scale}
def scaled(row):
    os.write(2, b".")
    return {{"n": helper.bump(row["id"]) * SCALE}}
print(sum(lazyset.load_dataset("json", data_files="rows.jsonl", split="train").map(scaled)["n"]))
"""


def test_another_process_reuses_a_result_until_anything_is_edited(tmp_path, write, jsonl):
    def run(scale=1, bump="x + 1", ids=(1, 2)):
        write("helper.py", f"def bump(x):\n    return {bump}\n")
        if not (tmp_path / "rows.jsonl").exists() or ids != (1, 2):
            jsonl("rows.jsonl", [{"id": i} for i in ids])
        done = run_script(tmp_path, SCRIPT.format(scale=scale))
        return int(done.stdout), len(done.stderr)

    assert [run(), run(), run(scale=2), run(bump="x + 10"), run(), run(ids=(1, 3))] == [
        (5, 2),
        (5, 0),
        (10, 2),
        (23, 2),
        (5, 0),
        (6, 2),
    ]


def test_a_function_with_effects_runs_every_time(rows, tmp_path):
    def late_writer(row):
        if row["id"] == 2500:
            with open(tmp_path / "out", "a") as out:
                out.write("x")
        return {"n": 1}

    class Widest:
        most = 0

        def __call__(self, row):
            self.most = max(self.most, row["id"])
            return {"n": 1}

    drawn = []
    for run in (1, 2):
        seen, widest = [], Widest()
        rows().map(late_writer, lazy=False).map(lambda row, seen=seen: {"n": seen.append(1)}, lazy=False)
        rows().map(widest, lazy=False)
        assert ((tmp_path / "out").read_text(), len(seen), widest.most) == ("x" * run, 3000, 2999)
        drawn.append(rows().map(lambda row: {"r": random.random()}).map(lambda row: {"s": row["r"]})["s"][:])
        drawn.append(rows().with_columns(r="random()").map(lambda row: {"s": row["r"]})["s"][:])
    assert len({tuple(values) for values in drawn}) == 4


def test_a_tokenizer_that_sets_its_own_truncation_hits_the_cache(rows, log):
    from tokenizers import Tokenizer, models, pre_tokenizers
    from transformers import PreTrainedTokenizerFast

    def new():
        backend = Tokenizer(models.WordLevel({"?": 0, "row": 1}, "?"))
        backend.pre_tokenizer = pre_tokenizers.Whitespace()
        return PreTrainedTokenizerFast(tokenizer_object=backend, pad_token="?")

    def tokenized(tokenizer):
        return rows().map(
            lambda batch: note(0) and tokenizer(batch["text"], truncation=True, max_length=1), batched=True
        )

    (note, noted), used = log, new()
    assert tokenized(used)["input_ids"] == tokenized(used)["input_ids"] == tokenized(new())["input_ids"] == [[1]] * 3000
    assert len(noted()) == 3


@pytest.mark.parametrize(
    "damage", [lambda data: data[:-40], lambda data: data[:-99] + b"\xff" + data[-98:], lambda data: b""]
)
def test_a_damaged_entry_is_computed_again(rows, cache, damage):
    def doubled():
        return rows().map(lambda row: {"n": row["id"] * 2})["n"][:]

    before = doubled()
    [path] = results(cache)
    path.write_bytes(damage(path.read_bytes()))
    assert doubled() == doubled() == before


def test_the_limit_evicts_the_oldest_but_nothing_in_use(rows, jsonl, setting):
    setting(cache_limit=100_000)
    converted = load("json", jsonl("rows.jsonl", [{"id": i} for i in IDS]))
    kept = rows().map(lambda row: {"n": -row["id"]}, lazy=False)
    for scale in range(8):
        rows().map(lambda row, scale=scale: {"n": row["id"] * scale}, lazy=False)
    entries = whole_cache.entries()
    assert sum(entry.nbytes for entry in entries) <= 100_000
    assert sum(entry.in_use for entry in entries) == 2
    assert (kept.cleanup_cache_files(), len(whole_cache.entries())) == (len(entries) - 2, 2)
    assert (kept[-1]["n"], column(converted)) == (-2999, list(IDS))


def test_another_process_cannot_evict_what_is_in_use_here(jsonl, tmp_path):
    converted = load("json", jsonl("rows.jsonl", [{"id": 1}]))
    run_script(tmp_path, "from lazyset.store.entries import *; assert len(entries()) == 1 and not remove(entries())")
    assert converted[0] == {"id": 1}


@pytest.mark.parametrize("batched", [False, True])
def test_a_slow_function_is_cut_into_parts_without_changing_its_result(monkeypatch, batched):
    def edit(row):
        row["tags"] += row["tags"][:1] * (not batched)
        row["n"] = row["id"]
        return row

    ds = Dataset.from_dict({"id": range(50), "tags": [["a"]] * 50})
    whole = ds.map(edit, batched=batched, batch_size=4, keep_in_memory=True).to_list()
    monkeypatch.setattr(task, "SECONDS", 0)
    assert ds.map(edit, batched=batched, batch_size=4).to_list() == whole
    assert ds.filter(lambda row: row["id"] % 2)["id"] == list(range(1, 50, 2))


def test_rows_read_out_of_order_are_replayed_with_the_others(rows, computed, monkeypatch, cache):
    monkeypatch.setattr(writer, "BATCH_BYTES", 0)

    def mapped(size):
        return rows().map(lambda row: {"n": 2 * row["id"]}, writer_batch_size=size)

    assert mapped(100)[[2950, 1234]]["n"] == [5900, 2468]
    wait_until(lambda: len(results(cache)) == 3)
    assert mapped(70).shuffle(seed=0).sort("id")["n"] == [i * 2 for i in IDS]
    assert 3000 <= computed() <= 3200  # A stored batch is found where a chunk of this run begins with it.


SLOW = """
import os, sys, time, lazyset, polars
log = os.dup2(os.open("log", os.O_WRONLY | os.O_CREAT | os.O_APPEND), 99)
def slow(row):
    os.write(log, b"%d\\n" % row["id"])
    time.sleep(float(os.environ["PAUSE"]))
    return {"n": row["id"] * 2}
ds = lazyset.Dataset.from_dict({"id": range(4000)}).map(slow, num_proc=int(sys.argv[1]) or None)
assert ds["n"] == list(range(0, 8000, 2))
"""


def start(folder, source, *arguments, **environment):
    (folder / "job.py").write_text(textwrap.dedent(source))
    command = [sys.executable, "job.py", *map(str, arguments)]
    return subprocess.Popen(
        command, cwd=folder, env=os.environ | environment, start_new_session=True, stderr=subprocess.PIPE
    )


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.mark.parametrize(("before", "after"), [(0, 2), (2, 0)])
def test_a_killed_map_goes_on_from_what_it_wrote(tmp_path, cache, before, after):
    with start(tmp_path, SLOW, before, PAUSE="0.02") as process:
        wait_until(lambda: len(results(cache)) > max(before, 1))
        os.killpg(process.pid, signal.SIGKILL)
    entry = Results(Folder(str(results(cache)[0].parent)))
    wait_until(lambda: entry.is_abandoned(entry.files()[0].partition("-")[0]))
    batches = sorted(entry.batches_in(entry.files()), key=lambda batch: batch.rows.start)
    saved = {row for batch in batches for row in batch.rows} - set(batches[0].rows[:100])
    (tmp_path / "log").unlink()
    with start(tmp_path, SLOW, after, PAUSE="0") as process:
        assert b"goes on from a run that was stopped" in process.communicate(timeout=120)[1]
    assert process.returncode == 0 and not results(cache)
    assert sorted(map(int, (tmp_path / "log").read_text().split())) == sorted(set(range(4000)) - saved)


def test_two_processes_share_one_cache(tmp_path):
    processes = [start(tmp_path, SLOW, count, PAUSE="0.0005", PYTHONWARNINGS="ignore") for count in (0, 2)]
    assert [(process.communicate(timeout=120)[1], process.returncode) for process in processes] == [(b"", 0)] * 2


def test_ctrl_c_leaves_no_process_behind(tmp_path):
    with start(tmp_path, SLOW, 2, PAUSE="1") as process:
        wait_until(lambda: (tmp_path / "log").exists() and len((tmp_path / "log").read_text().split()) >= 2)
        os.killpg(process.pid, signal.SIGINT)
        assert b"KeyboardInterrupt" in process.communicate(timeout=60)[1]
    with pytest.raises(ProcessLookupError):
        os.killpg(process.pid, 0)


FULL_DISK = """
import resource, signal, sys, warnings, lazyset
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
ds = lazyset.Dataset.from_dict({"text": [str(hash(n / 7)) * 3 for n in range(50_000)]})
resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))
with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always")
    assert len(ds.map(lambda row: {"copy": row["text"] + "!"}, lazy=False)) == 50_000
assert "not cached" in str(caught[0].message)
for export in (
    lambda: ds.to_parquet("out/old.parquet"),
    lambda: ds.to_json("out/old.jsonl"),
    lambda: ds.to_csv("out/old.csv"),
    lambda: ds.to_parquet("out", num_shards=2),
    lambda: ds.to_parquet("out", num_shards=2, num_proc=2),
):
    try:
        export()
    except OSError:
        continue
    sys.exit("An export did not fail.")
"""


def test_a_full_disk_leaves_every_earlier_output_whole(tmp_path, write):
    names = ["old.csv", "old.jsonl", "old.parquet", "train-00000-of-00002.parquet"]
    for name in names:
        write(f"out/{name}", "old")
    run_script(tmp_path, FULL_DISK)
    assert {path.name: path.read_text() for path in (tmp_path / "out").iterdir()} == dict.fromkeys(names, "old")


@pytest.fixture(params=["threads", "processes", "dask"])
def executor(request):
    if request.param == "dask":
        yield request.getfixturevalue("dask")
        return
    with ThreadPoolExecutor(2) if request.param == "threads" else ProcessPoolExecutor(2, get_context("spawn")) as pool:
        yield pool


def test_an_executor_maps_filters_and_exports(rows, executor, tmp_path, cache):
    ds = rows().filter(lambda row: row["id"] % 3, executor=executor, writer_batch_size=200)
    ds = ds.map(
        lambda row, i: {"i": i, "r": random.random() >= 0}, with_indices=True, executor=executor, writer_batch_size=200
    )
    expected = [{"id": n, "text": f"row {n}", "i": i, "r": True} for i, n in enumerate(n for n in IDS if n % 3)]
    assert ds.to_list() == expected
    for sizes in ({"num_shards": 5}, {"max_shard_size": "20kB"}):
        ds.to_parquet(tmp_path / "out", executor=executor, **sizes)
        assert load("parquet", str(tmp_path / "out" / "*")).to_list() == expected
    assert [name for name in os.listdir(tmp_path / "out") if name.startswith(".")] == os.listdir(cache / "jobs") == []


def test_only_names_and_counts_pass_through_an_executor(rows, setting):
    import pickle

    class Measuring(ThreadPoolExecutor):
        def submit(self, function, *args):
            future = super().submit(function, *args)
            sizes.append(len(pickle.dumps((args, future.result()))))
            return future

    sizes = []
    setting(shared="memory://shared")
    with Measuring(1) as pool:
        assert rows().map(lambda row: {"big": "x" * 1000}, executor=pool)[-1]["big"] == "x" * 1000
    assert max(sizes) < 1000


def dying_once(marker):
    def die_once(row):
        if row["id"] == 1500 and not os.path.exists(marker):
            open(marker, "w").close()
            os.kill(os.getpid(), signal.SIGKILL)
        return {"n": row["id"]}

    return die_once


def test_dask_finishes_the_work_of_a_killed_worker(rows, dask, tmp_path):
    marker = str(tmp_path / "died")
    assert rows().map(dying_once(marker), executor=dask, writer_batch_size=100)["n"] == list(IDS)
    assert os.path.exists(marker)


def test_a_pool_that_loses_a_worker_gives_an_error(rows, tmp_path):
    with ProcessPoolExecutor(2, get_context("spawn")) as pool, pytest.raises(WorkerError, match="died"):
        rows().map(dying_once(str(tmp_path / "died")), executor=pool)


def test_the_cache_command_lists_and_clears(rows, capsys):
    kept = rows().map(lambda row: {"n": 1}, lazy=False)
    rows().filter(lambda row: True, lazy=False)
    assert main(["cache"]) == 0
    listed = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    assert sorted((entry["holds"].split()[0], entry["in_use"]) for entry in listed) == [
        ("filter", False),
        ("map", True),
    ]
    assert (main(["cache", "clear", "nope"]), main(["cache", "clear"])) == (2, 0)
    assert ([entry.in_use for entry in whole_cache.entries()], kept[0]["n"]) == ([True], 1)


def test_a_formats_options_are_part_of_the_fingerprint():
    ds = Dataset.from_dict({"x": [[0.1]]})
    sizes = [
        ds.with_format("numpy", dtype=dtype).map(lambda row: {"n": row["x"].itemsize})[0]["n"]
        for dtype in ("float16", "float64")
    ]
    assert sizes == [2, 8]


def test_computing_a_step_anew_does_so_for_the_later_ones(monkeypatch):
    def ids(parity, **options):
        monkeypatch.setenv("PARITY", parity)
        kept = Dataset.from_dict({"id": range(4)}).filter(
            lambda row: str(row["id"] % 2) == os.getenv("PARITY"), **options
        )
        return kept.map(lambda row: {"copy": row["id"]})["copy"]

    assert [ids("0"), ids("1", load_from_cache_file=False), ids("1")] == [[0, 2], [1, 3], [1, 3]]


def test_effects_through_a_thread_or_a_tokenizers_vocabulary_are_not_replayed(tmp_path):
    class OwnTokenizer:
        def __init__(self):
            self.vocabulary = {"": 0}

        def __call__(self, row):
            return {"n": self.vocabulary.setdefault(row["t"], 1)}

    def in_thread(row):
        with ThreadPoolExecutor(1) as pool:
            pool.submit(open, tmp_path / "made", "w").result().close()
        return row

    for _ in range(2):
        Dataset.from_dict({"t": ["a"]}).map(tokenizer := OwnTokenizer()).to_list()
        Dataset.from_dict({"t": ["a"]}).map(in_thread)
        assert tokenizer.vocabulary == {"": 0, "a": 1}
        (tmp_path / "made").unlink()


def test_an_executors_results_are_cached_and_use_the_drivers_modules(rows, executor, write, monkeypatch, tmp_path):
    write("knobs.py", "K = 1\ndef scaled(x): return x * K\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "knobs", raising=False)
    knobs = __import__("knobs")
    knobs.K = 1000
    mapped = rows().map(lambda row: {"n": knobs.scaled(row["id"])}, executor=executor)
    assert (mapped[1]["n"], bool(mapped.cache_files)) == (1000, True)


def test_workers_end_with_a_killed_driver(tmp_path):
    with start(tmp_path, SLOW, 2, PAUSE="300") as process:
        wait_until(lambda: (tmp_path / "log").exists() and len((tmp_path / "log").read_text().split()) >= 2)
        process.kill()
        assert process.communicate(timeout=60) == (None, b"")  # The pipe closes when the last worker has gone.
