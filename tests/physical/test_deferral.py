"""Deferring a function never changes a program's answer."""

import decimal
import functools
import importlib
import logging
import operator
import os
import random
import sys
import threading
from dataclasses import dataclass

import numpy as np
import polars as pl
import pytest
from helpers import call_log, column, png_bytes, small_tokenizer

from lazyset import Dataset, Image, SchemaError
from lazyset.physical.results import is_pending

ROWS = 20_000
FACTOR = 2


@pytest.fixture
def log(tmp_path):
    return call_log(tmp_path / "log")


def test_each_row_runs_once_and_only_when_wanted(numbers, log):
    note, noted = log
    mapped = numbers.map(lambda row: {"n": note(row["id"])}, lazy="always")
    assert (len(mapped), mapped.column_names, len(noted())) == (ROWS, ["id", "text", "n"], 1000)
    assert mapped[-1]["id"] == ROWS - 1
    assert len(noted()) == 2000
    views = [mapped.shuffle(seed=0), mapped.filter("n > 0"), mapped.sort("text"), mapped.remove_columns("id")]
    with_threads = [threading.Thread(target=list, args=(view,)) for view in views]
    for step in (threading.Thread.start, threading.Thread.join):
        list(map(step, with_threads))
    assert sorted(noted()) == list(range(ROWS))


def test_a_filter_runs_only_as_far_as_its_reader(numbers, log):
    note, noted = log
    kept = numbers.filter(lambda row: note(row["id"]) and row["id"] % 2, lazy="always")
    assert column(kept.select(range(600))) == list(range(1, 1200, 2))
    assert len(noted()) == 2000
    assert (len(kept), len(noted())) == (ROWS // 2, ROWS)


def test_lazy_false_and_its_setting_finish_at_the_call(numbers, computed, setting):
    def rows_run(**options):
        numbers.map(lambda row: {"n": 1}, cache=False, **options)
        return computed()

    assert [rows_run(), rows_run(lazy=False)] == [1000, ROWS]
    setting(lazy=False)
    assert [rows_run(), rows_run(lazy=True)] == [ROWS, 1000]


def test_lazy_true_does_not_defer_an_opaque_function(numbers, log):
    note, noted = log
    numbers.map(lambda row: {"n": note(1)}, lazy=True)
    assert len(noted()) == ROWS


@pytest.mark.parametrize("options", [{"lazy": "never"}, {"lazy": "always", "num_proc": 2}], ids=str)
def test_a_lazy_that_cannot_be_kept_is_refused(numbers, options):
    with pytest.raises(ValueError, match="lazy"):
        numbers.map(lambda row: row, **options)


def test_an_opaque_function_that_is_deferred_keeps_its_variables(numbers):
    mapped = [numbers.map(lambda row: {"n": id(row) and k}, lazy="always") for k in (1, 2)]  # noqa: B023
    assert [ds[-1]["n"] for ds in mapped] == [1, 2]


def test_a_rank_finishes_at_the_call_so_that_the_next_finds_its_result(numbers, computed, monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "2")
    counts = [numbers.map(lambda row: {"n": 1}) and computed() for _ in range(2)]
    assert counts == [ROWS, 0]


def test_media_by_path_are_read_at_the_call(write, tmp_path):
    def widths(last):
        ds = Dataset.from_dict({"image": [{"bytes": png_bytes(), "path": None}] * 99 + [last]}).cast_column(
            "image", Image()
        )
        return ds.map(lambda row: {"width": row["image"].width}, remove_columns="image")

    by_path = widths({"bytes": None, "path": write("a.png", png_bytes(5))})
    (tmp_path / "a.png").unlink()
    assert by_path[-1] == {"width": 5}
    assert is_pending(widths({"bytes": png_bytes(), "path": "gone.png"})._plan)


def test_pillows_settings_travel_with_the_function_and_count_in_its_identity(monkeypatch):
    import PIL.ImageFile

    noise = np.random.default_rng(0).integers(0, 255, (64, 64), np.uint8)
    whole = Image().encode_example(noise)["bytes"]
    ds = Dataset.from_dict({"image": [whole] * 99 + [whole[:2000]]}).cast_column("image", Image())

    def widths():
        return ds.map(lambda row: {"width": row["image"].width}, remove_columns="image")

    monkeypatch.setattr(PIL.ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    lenient = widths()
    monkeypatch.setattr(PIL.ImageFile, "LOAD_TRUNCATED_IMAGES", False)
    assert (is_pending(lenient._plan), lenient[:]["width"][-1], PIL.ImageFile.LOAD_TRUNCATED_IMAGES) == (
        True,
        64,
        False,
    )
    with pytest.raises(OSError, match="truncated"):
        widths()[:]


def test_a_tokenizer_is_copied_at_the_call(numbers):
    tokenizer = small_tokenizer()
    mapped = numbers.map(lambda batch: tokenizer(batch["text"]), batched=True)
    before = tokenizer(numbers[-1]["text"])["input_ids"]
    tokenizer.add_tokens(["199"])
    assert is_pending(mapped._plan) and mapped[-1]["input_ids"] == before


def scaled(value):
    return value * FACTOR


@dataclass
class Options:
    by: int = 2

    def apply(self, value):
        return value * self.by


class ReadsAGlobal:
    def __call__(self, row):
        return {"n": row["id"] * FACTOR}


def decorated(function):
    @functools.wraps(function)
    def wrapper(row):
        return function(row)

    return wrapper


def test_functions_are_frozen_by_value(numbers, monkeypatch):
    table, array, options, members = {"by": [2]}, np.array([2]), Options(), {2}
    functions = [
        lambda row: {"n": scaled(row["id"])},
        lambda row: {"n": row["id"] * table["by"][0]},
        lambda row: {"n": row["id"] * int(array[0])},
        lambda row: {"n": row["id"] * max(members)},
        lambda row: {"n": options.apply(row["id"])},
        functools.partial(lambda row, by: {"n": row["id"] * by["by"][0]}, by=table),
        decorated(lambda row: {"n": row["id"] * FACTOR}),
        np.errstate(all="ignore")(lambda row: {"n": row["id"] * FACTOR}),
        ReadsAGlobal(),
    ]
    mapped = [numbers.map(function) for function in functions]
    mapped.append(numbers.map(lambda row, by: {"n": row["id"] * by["by"][0]}, fn_kwargs={"by": table}))
    assert sum(is_pending(ds._plan) for ds in mapped) == len(mapped) - 1  # The one with np.errstate is opaque.
    monkeypatch.setitem(globals(), "FACTOR", 0)
    table["by"][0] = array[0] = options.by = 0
    members.add(9)
    assert [ds[-1]["n"] for ds in mapped] == [2 * (ROWS - 1)] * len(mapped)


def test_the_users_own_modules_are_frozen(numbers, write, tmp_path, monkeypatch):
    write("own_scaling.py", "BY = 2\ndef scale(n):\n    return n * BY\n")
    monkeypatch.syspath_prepend(tmp_path)
    module = importlib.import_module("own_scaling")
    try:
        mapped = numbers.map(lambda row: {"n": module.scale(row["id"]) + module.BY})
        module.BY = 0
        assert mapped[-1]["n"] == 2 * ROWS
    finally:
        del sys.modules["own_scaling"]


def effects(folder):
    """Each has an effect only in the last row, or one that only running it shows."""
    last, late, counts, lock, rng = ROWS - 1, [], {"late": 0}, threading.Lock(), np.random.default_rng(0)
    total, opener, draw = 0, open, random.random

    def count(row):
        if row["id"] == last:
            counts["late"] += 1

    def rebind(row):
        nonlocal total
        total += row["id"] == last

    def locked(row):
        with lock:
            return 1

    return {
        "empty container": lambda row: row["id"] == last and operator.iadd(late, [1]),
        "counter": count,
        "rebinding": rebind,
        "print": lambda row: row["id"] == last and print(end=""),
        "logging": lambda row: row["id"] == last and logging.getLogger().info("late"),
        "environment": lambda row: os.environ.get("HOME"),
        "file": lambda row: row["id"] == 0 and opener(folder / "seen", "w").close(),
        "global generator": lambda row: row["id"] == last and np.random.normal(),
        "imported generator": lambda row: row["id"] == last and draw(),
        "own generator": lambda row: row["id"] == last and rng.integers(5),
        "unpicklable": locked,
    }


@pytest.mark.parametrize("name", effects(None))
def test_a_function_that_could_be_noticed_finishes_at_the_call(numbers, log, tmp_path, name):
    note, noted = log
    effect = effects(tmp_path)[name]
    numbers.map(lambda row: {"n": note(1), "effect": str(effect(row))})
    assert len(noted()) == ROWS


def test_a_function_that_returns_none_finishes_at_the_call(numbers, log):
    note, noted = log
    numbers.map(lambda row: note(1) and None)
    assert len(noted()) == ROWS


def test_a_map_that_only_checks_raises_at_the_call(numbers):
    def check(row):
        assert row["id"] < 5000
        return row

    with pytest.raises(AssertionError):
        numbers.map(check)


@pytest.mark.torch
def test_a_late_index_error_does_not_end_a_loop(numbers):
    from torch.utils.data import Subset

    mapped = numbers.map(lambda row: {"n": [1][row["id"] // 2000]})
    with pytest.raises(RuntimeError, match="raised IndexError"):
        list(Subset(mapped, range(2500)))
    with pytest.raises(IndexError):
        mapped[ROWS]


def test_a_late_column_is_kept_unless_the_user_has_the_function_deferred(numbers):
    def late(row):
        return {"a": 1, "b": 2} if row["id"] == 5000 else {"a": 1}

    assert numbers.map(late)[4999:5002]["b"] == [None, 2, None]
    with pytest.raises(SchemaError, match=r"'b'.*lazy=False"):
        list(numbers.map(late, lazy="always"))


def test_a_late_error_keeps_its_type_and_names_its_row_and_call(numbers):
    mapped = numbers.map(lambda row: {"n": 1 / (row["id"] - 7777)})
    for read in (list, lambda ds: ds[7777], lambda ds: ds.sql("select sum(n) from self"), lambda ds: ds.to_lazyframe()):
        with pytest.raises(ZeroDivisionError) as caught:
            read(mapped)
        assert "row 7777" in caught.value.__notes__[0]
        assert "test_deferral.py" in caught.value.__notes__[0]
    assert mapped[-1]["n"] > 0


def in_children(work, count):
    children = [os.fork() or os._exit(not work()) for _ in range(count)]
    return [os.waitpid(child, 0)[1] for child in children] == [0] * count


def test_a_fork_runs_no_function(numbers, log):
    note, noted = log
    mapped = numbers.map(lambda row: {"n": note(1)}, lazy="always")
    query = numbers.to_iterable_dataset().map(lambda row: {"id": note(1)}, features=numbers.features).sql("from self")
    assert in_children(lambda: True, 1)
    assert (len(noted()), is_pending(mapped._plan), is_pending(query._plan)) == (1000, True, True)


@pytest.mark.parametrize("options", [{}, {"cache": False}, {"cache": True}], ids=str)
def test_forked_processes_compute_each_row_once_between_them(numbers, log, options):
    note, noted = log
    mapped = numbers.map(lambda row: {"n": note(row["id"]) and row["id"]}, lazy="always", **options)
    kept = mapped.filter(lambda row: row["n"] % 2, **options)
    for _ in range(2):
        assert in_children(lambda: column(kept, "n") == list(range(1, ROWS, 2)), 2)
    assert len(kept) == ROWS // 2
    assert sorted(noted()) == list(range(ROWS))


def test_forked_processes_see_one_result_of_a_query_that_samples(numbers, tmp_path):
    sampled = numbers.filter("random() < 0.5").map(lambda row: {"n": 1})
    assert in_children(lambda: (tmp_path / str(os.getpid())).write_text(str(sampled["id"][:])), 2)
    assert {path.read_text() for path in tmp_path.glob("[0-9]*")} == {str(sampled["id"][:])}


@pytest.mark.parametrize("verb", ["map", "filter"])
def test_a_named_file_is_reused_only_by_the_same_plan(numbers, log, tmp_path, verb):
    note, noted = log

    def run(step, **options):
        def function(row):
            keep = note(1) and row["id"] % step == 0
            return {"keep": keep} if verb == "map" else keep

        result = getattr(numbers, verb)(function, cache_file_name=str(tmp_path / "result.arrow"), **options)
        return len(noted()) // ROWS, sum(result["keep"]) if verb == "map" else len(result)

    assert [run(2), run(2), run(4), run(4, load_from_cache_file=False)] == [
        (1, 10_000),
        (1, 10_000),
        (2, 5000),
        (3, 5000),
    ]


def test_deferred_rows_run_in_the_context_of_the_call(numbers):
    seventy = decimal.Decimal(70)
    with decimal.localcontext(prec=3):
        mapped = numbers.map(lambda row: {"n": str(row["id"] / seventy)})
    assert is_pending(mapped._plan) and mapped[-1]["n"] == "286"


@pytest.mark.torch
def test_a_model_runs_inside_its_with_block(numbers):
    import torch

    model = torch.nn.Linear(1, 1)
    with torch.no_grad():
        mapped = numbers.map(lambda b: {"n": model(torch.tensor(b["id"]).float()[:, None]).numpy()}, batched=True)
    assert len(mapped[-1]["n"]) == 1


def test_a_native_read_sees_the_file_as_it_was(numbers, parquet):
    side = parquet({"v": [1]}, "side.parquet")
    mapped = numbers.map(lambda b: {"v": [pl.read_parquet(side)["v"][0]] * len(b["id"])}, batched=True)
    parquet({"v": [2]}, "side.parquet")
    assert mapped[-1]["v"] == 1


def test_a_frozen_set_keeps_its_order(numbers):
    members = set()
    for member in (16, 8, 0, 24):
        members.add(member)
    assert numbers.map(lambda row: {"n": list(members)})[-1]["n"] == list(members)


class Counting:
    def __init__(self):
        self.dropped = 0

    def keep(self, row):
        if row["id"] == ROWS - 1:
            self.dropped += 1
        return True


def test_a_method_that_assigns_to_self_finishes_at_the_call(numbers):
    counting = Counting()
    numbers.filter(counting.keep)
    assert counting.dropped == 1


def test_a_callback_in_an_expression_is_bound_at_the_call(numbers):
    results = []
    for k in (1, 2):
        added = pl.col("id").map_elements(lambda n: max(n, k), return_dtype=pl.Int64)  # noqa: B023
        results.append(numbers.take(1).with_columns(z=added))
    assert [ds[0]["z"] for ds in results] == [1, 2]
