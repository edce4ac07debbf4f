import multiprocessing
import os
import signal
import time
from concurrent.futures import Future

import numpy as np
import polars as pl
import pytest
from helpers import column, run_script

import lazyset
from lazyset.errors import WorkerError
from lazyset.physical.functions import parallel
from lazyset.runtime import pool
from lazyset.runtime.scheduler import schedule
from lazyset.store import results


def test_workers_give_the_rows_of_one_process(numbers):
    def stutter(batch):
        return {"id": [*batch["id"], batch["id"][0]]}

    options = {"batched": True, "batch_size": 333, "remove_columns": ["id", "text"]}
    assert numbers.map(stutter, num_proc=3, **options)[:] == numbers.map(stutter, **options)[:]
    assert column(numbers.filter(lambda row, i: i % 7 == 0, with_indices=True, num_proc=2)) == list(range(0, 20_000, 7))
    assert len(set(numbers.map(lambda row: {"pid": os.getpid()}, num_proc=2)["pid"]) - {os.getpid()}) == 2


def test_ranks_own_consecutive_rows(same):
    same(
        lambda lib: lib.Dataset.from_dict({"a": range(5)}).map(
            lambda row, rank: {"rank": rank}, with_rank=True, num_proc=2
        )
    )


def test_more_workers_than_rows(numbers):
    assert numbers.take(2).map(lambda row: {"n": 1}, num_proc=4)["n"] == [1, 1]
    assert len(numbers.take(0).map(lambda row: {"n": 1}, num_proc=2)) == 0


def test_an_error_keeps_its_type_and_its_row(numbers):
    others = set(multiprocessing.active_children())  # Such as an earlier test's persistent DataLoader workers.
    with pytest.raises(ZeroDivisionError) as caught:
        numbers.map(lambda row: {"n": 1 / (row["id"] - 15_000)}, num_proc=2)
    assert "row 15000" in caught.value.__notes__[0]
    assert set(multiprocessing.active_children()) <= others


def test_a_dead_worker_is_an_error_not_a_hang(numbers):
    with pytest.raises(WorkerError, match="rank 1 was killed by SIGKILL"):
        numbers.map(lambda row, rank: {"n": rank and os.kill(os.getpid(), signal.SIGKILL)}, with_rank=True, num_proc=2)


def test_a_function_may_use_polars_after_the_parent_has(numbers):
    ds = numbers.filter(pl.col("id") < 10)
    summed = ds.map(
        lambda b: {"n": pl.DataFrame(dict(b)).sort("id")["id"].cum_sum()}, batched=True, batch_size=5, num_proc=2
    )
    assert summed["n"] == [0, 1, 3, 6, 10, 5, 11, 18, 26, 35]


def test_a_script_needs_no_main_guard(tmp_path):
    source = """
        import lazyset
        print(lazyset.Dataset.from_dict({"a": [1, 2]}).map(lambda row: {"a": -row["a"]}, num_proc=2)[:])
    """
    assert run_script(tmp_path, source).stdout == "{'a': [-1, -2]}\n"


@pytest.fixture
def without_forks(monkeypatch):
    monkeypatch.setattr(parallel, "may_fork", lambda packages: False)
    yield
    while pool._warm:
        pool._warm.pop().stop()


def test_the_scheduler_moves_a_task_only_while_it_may():
    def ranks(may_steal):
        def submit(task, rank):
            (future := Future()).set_result(None)
            return future

        runs = [[range(1)], [range(n, n + 1) for n in range(1, 6)]]
        return {task.start: rank for task, rank, _ in schedule(submit, runs, may_steal=lambda: may_steal)}

    assert ranks(False) == {0: 0, 1: 1, 2: 1, 3: 1, 4: 1, 5: 1}
    assert ranks(True) == {0: 0, 1: 1, 2: 1, 3: 1, 4: 0, 5: 0}


@pytest.mark.parametrize("kind", ["plain", "ranked", "random"])
def test_an_idle_worker_takes_over_rows_unless_their_results_could_change(numbers, kind):
    def slow_half(row, *rank):
        if row["id"] in range(10_000, 20_000, 1000):
            time.sleep(0.2)
        return {"pid": os.getpid(), "draw": draw()}

    draw = np.random.default_rng(0).random if kind == "random" else float
    pids = numbers.map(slow_half, with_rank=kind == "ranked", num_proc=2)["pid"]
    assert pids[0] != pids[10_000]
    assert pids[19_999] == (pids[0] if kind == "plain" else pids[10_000])


def test_proved_functions_share_warm_workers_and_others_get_fresh_ones(numbers, without_forks, setting):
    def warm():
        return {worker._process.pid for worker in pool._warm}

    assert numbers.map(lambda row: {"n": row["id"] + 1}, num_proc=2)[-1]["n"] == 20_000
    first = warm()
    assert numbers.map(lambda row: {"n": row["id"] + 2}, num_proc=2)[-1]["n"] == 20_001
    assert len(first) == 2 and warm() == first
    setting(retries=3)
    seen = numbers.map(lambda row: {"pid": os.getpid(), "retries": lazyset.settings.retries}, num_proc=2)
    assert first.isdisjoint(seen["pid"]) and set(seen["retries"]) == {3} and warm() == first
    with pytest.raises(ZeroDivisionError):
        numbers.map(lambda row: {"n": 1 / (row["id"] - 15_000)}, num_proc=2)
    assert not warm()


def test_a_new_interpreter_that_dies_is_an_error(numbers, without_forks):
    with pytest.raises(WorkerError, match="exited with status 3"):
        numbers.map(lambda row: os._exit(3), num_proc=1)


def test_the_driver_does_not_read_what_its_workers_wrote(numbers, monkeypatch):
    driver, checked = os.getpid(), []

    def file_ending(content, original=results._file_ending):
        checked.append(os.getpid())
        return original(content)

    monkeypatch.setattr(results, "_file_ending", file_ending)
    assert numbers.map(lambda row: {"big": "x" * 100}, num_proc=2)[-1]["big"] == "x" * 100
    assert driver not in checked
