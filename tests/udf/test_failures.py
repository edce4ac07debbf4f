"""Rows on which a function fails, retries, and classes, on datasets and streams."""

import asyncio
import json
import os
import random
import warnings
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import pandas as pd
import PIL.Image
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pytest

import lazyset
from lazyset import Dataset, DatasetDict, Features, Image, Value
from lazyset.errors import DataWarning
from lazyset.udf import guard

pytestmark = pytest.mark.filterwarnings("ignore:.*errors\\(\\) lists them", "ignore::lazyset.errors.CacheWarning")


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(guard, "FIRST_WAIT_SECONDS", 0.001)


@pytest.fixture(params=["dataset", "stream"])
def mode(request):
    return lambda dataset: dataset if request.param == "dataset" else dataset.to_iterable_dataset(min(2, len(dataset)))


def texts(count, bad):
    return Dataset.from_dict({"n": range(count), "text": ["oops" if n in bad else str(n) for n in range(count)]})


def parse(row):
    return {"value": int(row["text"])}


def parse_batch(batch):
    return {"value": [int(text) for text in batch["text"]]}


def overwrite(row):
    row["text"] = int(row["text"])
    return row


async def parse_later(text):
    await asyncio.sleep(0)
    return {"value": int(text)}


WAYS = {
    "row": (parse, {}),
    "batch": (parse_batch, {"batched": True, "batch_size": 16}),
    "async": (parse_later, {"input_columns": "text"}),
    "workers": (parse, {"num_proc": 2}),
    "batch in workers": (parse_batch, {"batched": True, "batch_size": 16, "num_proc": 2}),
    "declared": (parse, {"features": Features(n=Value("int32"), text=Value("string"), value=Value("int16"))}),
}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("on_error", ["skip", "null"])
def test_exactly_the_bad_rows_fail(mode, way, on_error):
    function, options = WAYS[way]
    bad = {0, 1, 119, *range(32, 50), *random.Random(way).sample(range(120), 5)}
    result = mode(texts(120, bad)).map(function, on_error=on_error, **options)
    rows = [{"n": n, "text": "oops" if n in bad else str(n), "value": None if n in bad else n} for n in range(120)]
    assert list(result) == [row for row in rows if on_error == "null" or row["n"] not in bad]
    errors = result.errors()
    assert errors.column_names == ["row", "error", "n", "text"]
    assert list(errors["row"]) == list(errors["n"]) == sorted(bad)
    assert errors[0]["error"] == "ValueError: invalid literal for int() with base 10: 'oops'"


@pytest.mark.parametrize("bad", [range(25), range(10, 30), range(45, 60), [7]], ids=str)
@pytest.mark.parametrize("cache", [None, True])
def test_an_overwritten_column_is_null_wherever_whole_batches_fail(bad, cache):
    result = texts(60, bad).map(overwrite, on_error="null", writer_batch_size=10, cache=cache)
    assert result.features == Features(n=Value("int64"), text=Value("int64"))
    assert result.to_dict() == {"n": list(range(60)), "text": [None if n in bad else n for n in range(60)]}


def test_an_overwritten_column_is_null_in_a_stream():
    stream = texts(4, [0, 2]).to_iterable_dataset().map(overwrite, on_error="null", remove_columns="n")
    assert list(stream) == [{"text": None}, {"text": 1}, {"text": None}, {"text": 3}]


def test_a_batch_that_changes_its_length_loses_only_its_bad_rows(mode):
    def twice(batch):
        return {"value": [int(text) for text in batch["text"] for _ in range(2)]}

    options = {"batched": True, "batch_size": 7, "remove_columns": ["n", "text"], "on_error": "skip"}
    result = mode(texts(40, [0, 9, 39])).map(twice, **options)
    assert list(result["value"]) == [n for n in range(1, 39) if n != 9 for _ in range(2)]
    assert len(list(result)) == 74 and list(result.errors()["row"]) == [0, 9, 39]


@pytest.mark.parametrize("options", [{}, {"num_proc": 2}, {"batched": True, "batch_size": 8}], ids=str)
def test_a_filter_skips_the_rows_on_which_it_fails(mode, options):
    def is_even(text):
        return int(text) % 2 == 0 if isinstance(text, str) else [int(each) % 2 == 0 for each in text]

    result = mode(texts(20, [4, 5])).filter(is_even, input_columns="text", on_error="skip", **options)
    assert [row["n"] for row in result] == [0, 2, *range(6, 20, 2)]
    assert list(result.errors()["row"]) == [4, 5]


def test_a_compiled_function_fails_on_the_same_rows():
    result = Dataset.from_dict({"n": range(9000)}).map(lambda row: {"q": 9 // (row["n"] % 4000)}, on_error="skip")
    assert (len(result), list(result.errors()["row"])) == (8997, [0, 4000, 8000])


@pytest.mark.parametrize("options", [{}, {"input_columns": "image"}, {"batched": True}], ids=str)
def test_a_picture_that_does_not_decode_is_a_failure(mode, tmp_path, options):
    paths = [str(tmp_path / f"{n}.png") for n in range(5)]
    for n, path in enumerate(paths):
        PIL.Image.new("L", (n + 1, 1)).save(path)
    (tmp_path / "2.png").write_bytes(b"no picture")

    def width(given):
        images = given if options.get("input_columns") else given["image"]
        return {"width": [image.width for image in images] if options.get("batched") else images.width}

    result = mode(Dataset.from_dict({"image": paths}).cast_column("image", Image()))
    result = result.map(width, on_error="skip", **options)
    assert [(row["width"], row["image"].width) for row in result] == [(1, 1), (2, 2), (4, 4), (5, 5)]
    assert list(result.errors()["row"]) == [2] and isinstance(result.errors().features["image"], Image)


@pytest.mark.parametrize("options", [{}, {"num_proc": 2}], ids=str)
def test_a_function_that_nearly_always_fails_raises_its_own_error(mode, options):
    with pytest.raises(ValueError, match="failed on 195 of 200 rows"):
        list(mode(texts(200, range(195))).map(parse, on_error="null", **options))


def test_an_endless_stream_of_failures_ends():
    with pytest.raises(KeyError, match="10,000"):
        next(iter(texts(5, []).to_iterable_dataset().repeat(None).map(lambda row: row["txet"], on_error="skip")))


def test_a_summary_counts_the_failures(mode):
    with pytest.warns(DataWarning, match=r"failed on 2 of 30 rows \(2 ValueError\). The first was row 3"):
        list(mode(texts(30, [3, 8])).map(parse, on_error="skip"))


def test_without_failures_there_is_no_warning_and_no_row(mode):
    with warnings.catch_warnings(action="error"):
        result = mode(texts(3, [])).map(parse, on_error="skip")
        assert len(list(result)) == 3
    assert result.errors().shape == (0, 4)


@pytest.mark.parametrize("way", ["row", "batch", "workers"])
@pytest.mark.parametrize("on_error", ["skip", "null"])
def test_a_stream_resumes_exactly_at_every_row(way, on_error):
    def stream():
        function, options = WAYS[way]
        return texts(20, [0, 7, 8, 18, 19]).to_iterable_dataset(2).map(function, on_error=on_error, **options)

    whole, first = list(stream()), stream()
    for count, _ in enumerate(first, 1):
        if way != "workers" or count % 6 == 0:
            (resumed := stream()).load_state_dict(json.loads(json.dumps(first.state_dict())))
            assert list(resumed) == whole[count:]


def test_a_retry_gets_the_row_as_it_was(mode):
    tries = []

    def ask(row):
        row["turns"].append("question")
        row["extra"] = row.get("extra", 0) + 1
        tries.append(1)
        if len(tries) % 3:
            raise ConnectionError
        return row

    result = mode(Dataset.from_dict({"turns": [["system"]] * 2})).map(ask, retries=2)
    assert list(result) == [{"turns": ["system", "question"], "extra": 1}] * 2


def test_the_last_try_raises(mode):
    tries = []
    with pytest.raises(ZeroDivisionError, match="row 0"):
        list(mode(texts(2, [])).map(lambda row: tries.append(1) or 1 / 0, retries=2))
    assert len(tries) == 3


@pytest.mark.parametrize("cache", [None, "answers"])
@pytest.mark.parametrize("num_proc", [None, 2])
def test_failures_are_not_cached(tmp_path, cache, num_proc):
    texts(40, []).to_parquet(tmp_path / "rows.parquet")
    rows, down, log = Dataset.from_parquet(str(tmp_path / "rows.parquet")), tmp_path / "down", tmp_path / "log"

    def ask(row):
        with log.open("a") as file:
            file.write(f"{row['n']} ")
        return {"answer": 1 / (row["n"] % 20 if down.exists() else 1)}

    cache = cache and f"{cache} {num_proc}"
    down.touch()
    assert len(rows.map(ask, on_error="skip", cache=cache, num_proc=num_proc)) == 38
    down.unlink(), log.unlink()
    assert len(rows.map(ask, on_error="skip", cache=cache, num_proc=num_proc)) == 40
    assert sorted(map(int, log.read_text().split())) == ([0, 20] if cache else list(range(40)))


def test_answers_from_before_an_error_are_kept_for_a_run_that_skips():
    asked = []

    async def ask(row):
        await asyncio.sleep(0.2 if row["n"] == 3 else 0.002)
        asked.append(row["n"])
        row["seen"] = True
        return {"answer": 1 / (row["n"] - 3)}

    with pytest.raises(ZeroDivisionError):
        texts(30, []).map(ask, cache="paid")
    asked.clear()
    result = texts(30, []).map(ask, cache="paid", on_error="skip")
    assert asked == [3] and list(result["seen"]) == [True] * 29


class Model:
    def __init__(self, scale, log=None):
        self.scale, self.name = 12 // scale, f"{os.getpid()} {random.random()}"
        if log:
            log.touch()

    def __call__(self, row, split=None):
        return {"scaled": row["n"] * self.scale, "model": self.name}


def test_a_class_is_built_once_in_each_worker(mode):
    rows = list(mode(texts(3000, [])).map(Model, init_kwargs={"scale": 4}, num_proc=2))
    models = {row["model"] for row in rows}
    assert rows[-1]["scaled"] == 8997 and len(models) <= 2 and not any(str(os.getpid()) + " " in m for m in models)


def test_a_class_is_built_once_in_each_of_an_executors_workers():
    with ProcessPoolExecutor(1, get_context("fork")) as executor:
        result = texts(300, []).map(Model, init_kwargs={"scale": 4}, executor=executor, writer_batch_size=10)
    assert len(set(result["model"])) == 1


def test_a_class_is_not_built_if_every_row_is_cached(tmp_path):
    for scale, is_built in [(4, True), (4, False), (3, True)]:
        (log := tmp_path / "built").unlink(missing_ok=True)
        result = texts(5, []).map(Model, init_kwargs={"scale": scale, "log": log}, cache="scaled")
        assert (log.exists(), result[1]["scaled"]) == (is_built, 12 // scale)


def test_splits_share_one_instance():
    splits = DatasetDict(a=texts(2, []), b=texts(3, [])).map(Model, init_kwargs={"scale": 1}, with_split=True)
    assert splits["a"][0]["model"] == splits["b"][0]["model"]


def test_a_class_that_cannot_be_built_is_no_failed_row(mode):
    with pytest.raises(ZeroDivisionError, match="While building a Model") as caught:
        list(mode(texts(5, [])).map(Model, init_kwargs={"scale": 0}, on_error="skip", retries=3))
    assert "failed on" not in "".join(caught.value.__notes__)


def test_concurrency_limits_the_calls_under_way(mode):
    counts = [0]

    async def ask(row):
        counts.append(counts[-1] + 1)
        await asyncio.sleep(0.001)
        counts.append(counts[-1] - 1)

    list(mode(texts(100, [])).map(ask, concurrency=3))
    assert max(counts) == 3 < lazyset.settings.concurrency


@pytest.mark.parametrize(
    "options", [{"on_error": "ignore"}, {"retries": -1}, {"concurrency": 2}, {"init_kwargs": {}}], ids=str
)
def test_a_wrong_option_is_named(mode, options):
    with pytest.raises((TypeError, ValueError), match=next(iter(options))):
        mode(texts(2, [])).map(parse, **options)


def test_errors_outlast_later_steps_and_keep_clashing_columns():
    rows = Dataset.from_dict({"row": ["a", "b"], "text": ["1", "x"]})
    errors = rows.map(parse, on_error="skip").shuffle(0).select_columns("value").errors()
    assert (errors[0]["row"], errors[0]["row_input"]) == (1, "b")
    with pytest.raises(ValueError, match="on_error"):
        rows.errors()


def with_value(table):
    if isinstance(table, pa.Table):
        return table.append_column("value", table["text"].cast(pa.int64())).set_column(0, "n", pc.negate(table["n"]))
    if isinstance(table, pl.DataFrame):
        return table.with_columns(n=-pl.col("n"), value=pl.col("text").cast(pl.Int64))
    if isinstance(table, pd.DataFrame):
        return table.assign(n=-table["n"], value=table["text"].astype("int64"))
    table["n"], table["value"] = -table["n"], np.asarray(table["text"]).astype(int)
    return table


@pytest.mark.parametrize("options", [{}, {"batched": True, "batch_size": 8}, {"num_proc": 2}], ids=str)
@pytest.mark.parametrize("format", ["arrow", "polars", "pandas", "numpy"])
def test_a_null_row_keeps_the_columns_that_a_formatted_function_hands_back(mode, format, options):
    bad = [0, 9, 10, 19]
    rows = mode(texts(20, bad)).with_format(format).map(with_value, on_error="null", **options)
    assert list(rows.with_format(None)) == [
        {"n": None, "text": "oops", "value": None} if n in bad else {"n": -n, "text": str(n), "value": n}
        for n in range(20)
    ]


def test_a_null_row_keeps_those_columns_when_the_other_rows_come_from_the_cache():
    rows, options = texts(6, [4]).with_format("polars"), {"batched": True, "batch_size": 2, "cache": "tables"}
    with pytest.raises(pl.exceptions.InvalidOperationError):
        rows.map(with_value, **options)
    assert rows.map(with_value, on_error="null", **options).to_dict()["text"] == ["0", "1", "2", "3", "oops", "5"]


def test_tables_that_change_their_length_in_only_some_batches_stay_aligned(mode):
    def without_twelve(frame):
        return frame.filter(pl.col("text").cast(pl.Int64) != 12)

    rows = mode(texts(30, [3, 25])).with_format("polars")
    rows = rows.map(without_twelve, batched=True, batch_size=5, on_error="null").with_format(None)
    kept = [n for n in range(30) if n != 12]
    assert [row for n, row in zip(kept, rows, strict=True) if n not in (3, 25)] == [
        {"n": n, "text": str(n)} for n in kept if n not in (3, 25)
    ]


@pytest.mark.parametrize("read", ["to_parquet", "cache", "column"])
def test_a_streams_errors_are_known_after_any_pass_and_not_before(tmp_path, read):
    stream = texts(9, [2, 7]).to_iterable_dataset().map(parse, on_error="skip")
    with pytest.raises(ValueError, match="not been read"):
        stream.errors()
    {
        "to_parquet": lambda: stream.to_parquet(tmp_path / "rows.parquet"),
        "cache": stream.cache,
        "column": lambda: list(stream["value"]),
    }[read]()
    assert stream.errors().remove_columns("error")[:] == {"row": [2, 7], "n": [2, 7], "text": ["oops", "oops"]}
