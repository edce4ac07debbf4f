import json
import os
import random
import threading
from itertools import islice
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from every_step import every_step
from helpers import call_log, column, load, read_in_legs

import lazyset
from lazyset import ClassLabel, Dataset, Features, Value
from lazyset.errors import StateError


@pytest.fixture(params=["parquet", "json", "arrow", "dataset"])
def source(request, parquet, jsonl, tmp_path):
    """Builds a stream of ids 0 to 59, in shards of 25, 0, 1 and 34 rows."""
    if request.param == "dataset":
        return lambda: Dataset.from_dict({"id": range(60)}).to_iterable_dataset(4)
    for shard, ids in enumerate([range(25), range(0), range(25, 26), range(26, 60)]):
        table = pa.table({"id": pa.array(ids, pa.int64())})
        if request.param == "parquet":
            parquet(table, f"{shard}.parquet", row_group_size=8)
        elif request.param == "json":
            jsonl(f"{shard}.jsonl", table.to_pylist())
        else:
            with pa.ipc.new_stream(tmp_path / f"{shard}.arrow", table.schema) as writer:
                writer.write_table(table, 8)
    return lambda: load(request.param, str(tmp_path / "*"), True)


def counting(length=60, shards=1):
    return Dataset.from_dict({"id": range(length)}).to_iterable_dataset(shards)


@pytest.mark.parametrize(
    ("rows", "shards", "consumed", "position"),
    [(6, 1, 0, (0, 0)), (6, 1, 3, (0, 3)), (6, 2, 4, (1, 1)), (9999, 1, 3, (0, 3)), (9999, 1, 1234, (0, 1234))],
)
def test_the_state_counts_rows_delivered(rows, shards, consumed, position):
    first, second = counting(rows, shards), counting(rows, shards)
    assert len(list(islice(first, consumed))) == consumed
    cursor = first.state_dict()["examples_iterable"]
    assert (cursor["shard_idx"], cursor["shard_example_idx"]) == position
    second.load_state_dict(first.state_dict())
    assert column(second) == list(range(consumed, rows))


def repeat_by_id(batch):
    return {"id": [i for i in batch["id"] for _ in range(i % 3)]}


PIPELINES = {
    "plain": lambda ds: ds,
    "filter": lambda ds: ds.filter(lambda row, i: (row["id"] + i) % 3, with_indices=True),
    "batched filter": lambda ds: ds.filter(lambda b: [i != b["id"][0] for i in b["id"]], batched=True, batch_size=7),
    "indices": lambda ds: ds.filter("id % 2 = 0").map(lambda row, i: {"i": i}, with_indices=True),
    "resizing": lambda ds: ds.map(repeat_by_id, batched=True, batch_size=10).map(
        repeat_by_id, batched=True, batch_size=4
    ),
    "slices": lambda ds: ds.skip(27).filter(lambda row: row["id"] % 5).skip(2).take(20),
    "expressions": lambda ds: ds.map(lambda row: {"n": -row["id"]}).with_columns(m="n * 2").filter(pl.col("m") < -9),
    "columns": lambda ds: ds.map(lambda row: {"n": 1}).rename_column("n", "m").cast_column("m", Value("string")),
}


@pytest.mark.parametrize("leg", [1, 7])
@pytest.mark.parametrize("name", PIPELINES)
def test_stopping_anywhere_changes_nothing(source, name, leg):
    whole = list(PIPELINES[name](source()))
    assert whole == PIPELINES[name](Dataset.from_dict({"id": range(60)})).to_list()
    assert read_in_legs(lambda: PIPELINES[name](source()), leg) == whole


def test_json_lines_resume_from_a_byte_offset(jsonl):
    path = jsonl("big.jsonl", ({"id": i, "pad": "x" * 100} for i in range(20_000)))
    assert column(read_in_legs(lambda: load("json", path, True), 4999)) == list(range(20_000))


def test_batches_resume_after_the_last_one_delivered():
    first, second = counting(), counting()
    assert column(islice(first.iter(8), 2)) == [list(range(8)), list(range(8, 16))]
    second.load_state_dict(first.state_dict())
    assert [len(batch["id"]) for batch in second.iter(8, drop_last_batch=True)] == [8] * 5


def test_a_row_that_fails_is_not_lost():
    stream, rows = counting().map(lambda row: {"n": 1 / (row["id"] - 5)}).with_columns(m="n"), []
    with pytest.raises(ZeroDivisionError):
        rows.extend(stream)
    assert len(rows) == stream.state_dict()["examples_iterable"]["shard_example_idx"] == 5


def test_a_loaded_state_lasts_one_pass_of_its_own_epoch():
    stream = counting(6)
    stream.set_epoch(2)
    next(iter(stream))
    state, resumed = stream.state_dict(), counting(6)
    resumed.load_state_dict(state)
    resumed.set_epoch(2)
    assert resumed.state_dict() == state
    assert [len(list(resumed)), len(list(resumed))] == [5, 6]
    resumed.load_state_dict(state)
    resumed.set_epoch(3)
    assert len(list(resumed)) == 6


def test_a_state_from_another_stream_says_what_differs(jsonl):
    def above(path, least):
        return load("json", path, True).filter(lambda row: row["id"] > least)

    path, copy = (jsonl(name, [{"id": 1}, {"id": 2}]) for name in ("a.jsonl", "copy.jsonl"))
    state = above(path, 0).state_dict()
    above(copy, 0).load_state_dict(state)
    jsonl("a.jsonl", [{"id": 1}, {"id": 3}])
    others = {"captures changed": above(copy, 1), "steps": above(copy, 0).take(1), "its data changed": above(path, 0)}
    for difference, stream in others.items():
        with pytest.raises(StateError, match=difference):
            stream.load_state_dict(state)


@pytest.mark.parametrize(
    "damage",
    [
        lambda state: None,
        lambda state: {"examples_iterable": {}, "epoch": 0},
        lambda state: state | {"version": 99},
        lambda state: state | {"epoch": -1},
        lambda state: state | {"steps": []},
        lambda state: state | {"examples_iterable": {"shard_idx": 0}},
        lambda state: state | {"examples_iterable": state["examples_iterable"] | {"shard_example_idx": "3"}},
    ],
)
def test_a_malformed_state_is_refused(damage):
    with pytest.raises(StateError):
        counting().load_state_dict(damage(counting().state_dict()))


def sampled_stream():
    stream = load("json", str(Path(__file__).parents[1] / "samples" / "numbers.jsonl"), True)
    return stream.filter("id != 4").map(repeat_by_id, batched=True, batch_size=4).skip(1)


def test_a_state_of_version_1_still_resumes():
    stream = sampled_stream()
    stream.load_state_dict(json.loads((Path(__file__).parents[1] / "samples" / "stream_state_v1.json").read_text()))
    assert list(stream) == list(sampled_stream())[3:]


@pytest.mark.parametrize("sample", ["every_step_v1.json", "every_step_v1_with_identities.json"])
def test_the_digests_of_every_kind_of_step_are_as_they_were(sample):
    stream = every_step()
    stream.load_state_dict(json.loads((Path(__file__).parents[1] / "samples" / sample).read_text()))
    assert list(stream) == list(every_step())[1:] != []


def test_functions_run_no_further_than_their_reader(tmp_path):
    note, noted = call_log(tmp_path / "log")
    stream = counting().filter(lambda row: note(row["id"])).map(lambda row: {"n": note(-1)})
    assert (noted(), len(list(stream.take(2))), noted()) == ([], 2, [0, -1, 1, -1])


def test_what_a_function_returns_arrives_untouched():
    marker = object()
    stream = counting().map(lambda row: {"a": np.arange(2), "t": (1, 2), "o": marker}).filter(lambda row: True)
    row = next(iter(stream.remove_columns("id")))
    assert (type(row["a"]), row["t"], row["o"]) == (np.ndarray, (1, 2), marker)
    assert (stream.column_names, stream.features) == (["id", "a", "t", "o"], None)


def test_peeking_changes_nothing(tmp_path):
    seen, random_state = set(), np.random.get_state()[1].tolist()
    stream = counting().cast_column("id", ClassLabel(60)).filter(lambda row: not seen.add(row["id"]))
    stream = stream.map(lambda row: {"r": np.random.rand(), "late": "x" if row["id"] > 30 else None})
    assert stream.features == {"id": ClassLabel(60), "r": Value("float64"), "late": Value("string")}
    assert (seen, np.random.get_state()[1].tolist()) == (set(), random_state)
    opener = open
    writing = counting().map(lambda row: {"n": opener(tmp_path / "file", "w").close()})
    assert (writing.column_names, list(tmp_path.iterdir())) == (None, [])


def test_declared_features_and_formats():
    features = Features(id=Value("int8"), y=ClassLabel(names=["a", "b"]))
    stream = counting(3).map(lambda row: {"y": "b"}, features=features)
    assert (stream.features, column(stream, "y")) == (features, [1, 1, 1])
    assert next(stream.with_format("arrow").iter(2)).schema.types == [pa.int8(), pa.int64()]
    arrays = counting(3).map(lambda row: {"v": [0.5, row["id"]]}).with_format("numpy")
    assert (next(iter(arrays))["v"].dtype, next(arrays.iter(3))["v"].shape) == (np.float32, (3, 2))


@pytest.mark.parametrize("expression", [pl.col("id") > pl.col("id").mean(), "id > avg(id) over ()"])
def test_a_whole_column_expression_is_refused(expression):
    with pytest.raises(ValueError, match="whole column"):
        counting().filter(expression)


def looking_functions(folder):
    """Each gives the column `b`. Those that are not `HARMLESS` cannot be copied, or try to reach outside."""
    import soundfile

    descriptor = os.open(folder / "log", os.O_WRONLY | os.O_CREAT)
    (folder / "side").write_text("1")
    seen, lock, mapped = [], threading.Lock(), np.memmap(folder / "mapped", np.int8, "w+", shape=1)
    view = np.asarray(mapped)[:]
    return {
        "memory": lambda row: {"b": seen.append(1) or len(seen)},
        "chance": lambda row: {"b": random.randrange(9)},
        "printing": lambda row: {"b": print("loud") or 1},
        "reading": lambda row: {"b": int((folder / "side").read_text())},
        "polars": lambda row: {"b": pl.DataFrame({"a": [2, 1]}).sort("a")["a"][0]},
        "mapped file": lambda row: {"b": mapped.fill(1) or 1},
        "view of a mapped file": lambda row: {"b": view.fill(1) or 1},
        "no copy": lambda row: {"b": int(lock.locked())},
        "writing": lambda row: {"b": (folder / "made").write_text("x")},
        "a descriptor": lambda row: {"b": os.write(descriptor, b"x")},
        "in C": lambda row: {"b": soundfile.write(f"{folder}/made.wav", [0.0], 8000) or 1},
        "a program": lambda row: {"b": os.system(f"touch {folder}/made")},
        "an exit": lambda row: os._exit(1),
    }


HARMLESS = ["memory", "chance", "printing", "reading", "polars", "mapped file", "view of a mapped file"]


@pytest.mark.parametrize("name", [*HARMLESS, "no copy", "writing", "a descriptor", "in C", "a program", "an exit"])
def test_looking_at_an_opaque_functions_features_leaves_no_trace(name, tmp_path, capfd):
    def traces():
        return {path.name: path.read_bytes() for path in tmp_path.iterdir()}, random.getstate(), capfd.readouterr()

    function, has_features = looking_functions(tmp_path)[name], name in HARMLESS
    stream, before = lazyset.IterableDataset.from_dict({"a": [1]}).map(function), traces()
    assert stream.features == ({"a": lazyset.Value("int64"), "b": lazyset.Value("int64")} if has_features else None)
    assert traces() == before
    assert name != "memory" or next(iter(stream))["b"] == 1


def test_a_state_knows_what_a_proved_function_and_an_expression_use():
    def stream(words=("a",), middle=50, run="first"):
        words, config = set(words), {"least": 0, "run": run}
        rows = lazyset.IterableDataset.from_dict({"id": range(100)})
        rows = rows.filter(pl.col("id").is_in([*range(9), middle, *range(90, 99)]))
        return rows.filter(lambda row: row["id"] >= config["least"] and str(row["id"]) not in words)

    next(iter(first := stream()))
    for other in (stream(words=["3"]), stream(middle=51)):
        with pytest.raises(ValueError, match=r"a value that it uses changed.*strict=False"):
            other.load_state_dict(first.state_dict())
        other.load_state_dict(first.state_dict(), strict=False)
    (resumed := stream(run="second")).load_state_dict(first.state_dict())
    assert next(iter(resumed)) == {"id": 1}
