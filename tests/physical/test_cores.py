"""A proved function spreads over the cores unasked, and a stream's runs on workers, with the same rows and states."""

import json
import os
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

import numpy as np
import pytest

from lazyset import Dataset, IterableDataset
from lazyset.errors import WorkerError
from lazyset.physical.functions import cores
from lazyset.runtime.cores import spare_cores
from lazyset.streaming.functions import choosing

ROWS = 12_000


def letters(row):
    return {"letters": "".join(sorted(str(row["n"])))}


def is_sorted(row):
    return sorted(str(row["n"])) == list(str(row["n"]))


def batch_sizes(batch, indices):
    return {"n": sorted(batch["n"])[::2], "size": [len(indices) + indices[0]] * ((len(indices) + 1) // 2)}


STEPS = {
    "map": lambda ds, **options: ds.map(letters, **options),
    "compiled": lambda ds, **options: ds.map(lambda row: {"text": f"{row['n']}!"}, **options),
    "filter": lambda ds, **options: ds.filter(is_sorted, **options),
    "batched": lambda ds, **options: ds.map(
        batch_sizes, batched=True, batch_size=70, with_indices=True, drop_last_batch=True, **options
    ),
    "batched filter": lambda ds, **options: ds.filter(
        lambda batch: [n == sorted(batch["n"])[1] for n in batch["n"]], batched=True, batch_size=30, **options
    ),
    "chain": lambda ds, **options: ds.filter(lambda row: sorted(str(row["n"]))[0] < "3").map(letters, **options),
}


@pytest.fixture
def spread(monkeypatch, setting):
    """The workers that were started unasked. Any function is slow enough for them."""
    monkeypatch.setattr("lazyset.runtime.pool._HANG_AFTER_A_FORK", ("polars", "duckdb"))  # Other tests load JAX.
    started, fill, compute_ahead = [], cores.fill_in_workers, choosing.computed_ahead
    monkeypatch.setattr(cores, "fill_in_workers", lambda *args: started.append(args[1]) or fill(*args))
    monkeypatch.setattr(choosing, "computed_ahead", lambda *a, **k: started.append(a[3]) or compute_ahead(*a, **k))
    monkeypatch.setattr(cores.Spreading, "_pays", lambda self, seconds: True)
    monkeypatch.setattr(cores, "fills", lambda busy, count: False)
    monkeypatch.setattr(choosing, "_SECONDS_BEFORE_WORKERS", 0)
    monkeypatch.setattr(choosing, "_LEAST_SECONDS_FOR_A_ROW", 0)
    setting(cores=2)
    return started


def numbers(count=ROWS):
    return Dataset.from_dict({"n": range(count)})


@pytest.mark.parametrize("name", STEPS)
@pytest.mark.parametrize("read", [list, lambda ds: ds[:], lambda ds: ds.shuffle(seed=0).take(40).to_list()])
@pytest.mark.parametrize("cache", [None, False])
def test_a_dataset_has_the_same_rows_on_every_core(name, read, cache, spread, setting):
    options = {"writer_batch_size": 100, "cache": cache, "load_from_cache_file": False}
    count = 400_000 if name == "compiled" else ROWS
    found = read(STEPS[name](numbers(count), **options))
    assert spread or len(found) == 40
    setting(cores=1)
    spread.clear()
    assert found == read(STEPS[name](numbers(count), **options)) and not spread


def test_threads_are_tried_for_a_compiled_function_and_left_if_they_do_not_fill_the_cores(spread):
    assert len(STEPS["compiled"](numbers(1_200_000), cache=False, lazy=False)) == 1_200_000
    assert [workers.threads for workers in spread] == [True, False]


def test_each_row_is_computed_once_and_a_look_starts_no_workers(spread):
    ds = numbers().map(letters, writer_batch_size=100, cache=False)
    assert ds[0] == {"n": 0, "letters": "0"} and ds._repr_html_() and not spread
    assert ds.profile()[-1]["computed"] == ROWS and spread


def test_what_must_stay_serial_does(spread):
    seen = []
    numbers().map(lambda row: seen.append(row["n"]), writer_batch_size=100)
    numbers().map(letters, num_proc=1, writer_batch_size=100, cache=False)
    assert seen == list(range(ROWS)) and not spread


@pytest.mark.parametrize("streaming", [False, True])
def test_the_first_failing_row_raises_as_it_would_serially(streaming, spread):
    ds = numbers().to_iterable_dataset() if streaming else numbers()
    rows, options = [], {} if streaming else {"writer_batch_size": 100}
    with pytest.raises(ZeroDivisionError) as raised:
        rows.extend(ds.map(lambda row: {"x": sorted([1 // (row["n"] % 3000 - 2999 or row["n"] < 5000)])}, **options))
    assert spread and len(raised.value.__notes__) == 1 and "on row 5999" in raised.value.__notes__[0]
    assert not streaming or len(rows) == 5999


def test_ranks_on_one_machine_share_its_cores(monkeypatch, setting):
    monkeypatch.setenv("LOCAL_WORLD_SIZE", str(os.cpu_count()))
    assert spare_cores() == 1
    setting(cores="many")
    with pytest.raises(ValueError, match="LAZYSET_CORES"):
        spare_cores()


@pytest.mark.parametrize("name", STEPS)
@pytest.mark.parametrize("where", ["unasked", "processes", "executor"])
def test_a_stream_has_the_same_rows_and_states_on_workers(name, where, spread, setting):
    def rows_and_states(stream):
        return [(row, json.dumps(stream.state_dict())) for row in stream]

    with ThreadPoolExecutor(2) as executor:
        options = {"unasked": {}, "processes": {"num_proc": 2}, "executor": {"executor": executor}}[where]
        found = rows_and_states(STEPS[name](numbers(3000).to_iterable_dataset(3), **options))
        assert spread
        resumed = STEPS[name](numbers(3000).to_iterable_dataset(3), **options)
        resumed.load_state_dict(json.loads(found[len(found) // 2][1]))
        assert list(resumed) == [row for row, _ in found[len(found) // 2 + 1 :]]
    setting(cores=1, compile=False)
    assert found == rows_and_states(STEPS[name](numbers(3000).to_iterable_dataset(3)))


def test_a_stream_on_spare_cores_sees_a_change_to_what_it_captures_at_the_next_row(spread):
    mark, marks = "a", []
    stream = numbers(4000).to_iterable_dataset().map(lambda row: {"mark": sorted(mark)[0]})
    for row in stream:
        marks.append(row["mark"])
        mark = "a" if len(marks) < 1500 else "b"
    assert spread and marks == ["a"] * 1500 + ["b"] * 2500


def test_a_generator_is_not_run_ahead_unasked(spread):
    stream = IterableDataset.from_generator(lambda: ({"n": n} for n in range(3000)))
    assert len(list(stream.map(letters))) == 3000 and not spread


def test_a_streams_workers_end_with_its_pass_and_report_their_errors():
    stream = numbers(3000).to_iterable_dataset()
    rows = iter(stream.map(lambda row: {"worker": os.getpid()}, num_proc=2))
    workers = {row["worker"] for row in islice(rows, 200)}
    rows.close()
    for worker in workers:
        with pytest.raises(ProcessLookupError):
            os.kill(worker, 0)
    delivered = []
    with pytest.raises(ZeroDivisionError):
        delivered.extend(stream.map(lambda row: {"x": 1 // (row["n"] - 777)}, num_proc=2))
    assert len(delivered) == 777
    with pytest.raises(WorkerError, match="exited with status 3"):
        list(stream.map(lambda row: os._exit(3), num_proc=2))


def test_media_come_back_from_a_streams_workers_undecoded():
    from PIL import Image

    from lazyset.features.lazy_row import Undecoded, stored_items

    ds = Dataset.from_dict({"image": [Image.new("RGB", (n + 1, 2)) for n in range(9)], "n": range(9)})
    rows = list(ds.to_iterable_dataset().map(letters, num_proc=2))
    assert all(type(dict(stored_items(row))["image"]) is Undecoded for row in rows)
    assert [row["image"].width for row in rows] == list(range(1, 10))


def test_a_streams_workers_draw_other_numbers_in_every_pass():
    stream = (
        Dataset.from_dict({"n": range(200)}).to_iterable_dataset().map(lambda _: {"x": np.random.rand()}, num_proc=2)
    )
    assert len({row["x"] for _ in range(3) for row in stream}) == 600
