import multiprocessing
import os
import signal

import polars as pl
import pytest
from helpers import column, run_script

from lazyset.errors import WorkerError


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
        numbers.map(lambda row: {"n": row["id"] == 15_000 and os.kill(os.getpid(), signal.SIGKILL)}, num_proc=2)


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
