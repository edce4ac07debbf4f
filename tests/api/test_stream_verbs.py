"""What a stream's verbs give, mostly beside `datasets`."""

import asyncio
import threading
from collections import Counter
from itertools import islice

import numpy as np
import pandas as pd
import PIL.Image
import pytest
from helpers import call_log, column, load, png_bytes, read_in_legs, run_script

from lazyset import Dataset, Features, Image, IterableDataset, List, Value, concatenate_datasets, interleave_datasets
from lazyset.errors import ColumnError, DatasetGenerationError, SchemaError, StateError

STRATEGIES = ["first_exhausted", "all_exhausted", "all_exhausted_without_replacement"]


def counting(*bounds, shards=1, name="id", lib=None):
    return (lib.Dataset if lib else Dataset).from_dict({name: range(*bounds)}).to_iterable_dataset(shards)


def letters(words, suffix):
    yield from ({"letter": letter + suffix} for word in words for letter in word)


async def doubled(row):
    await asyncio.sleep(0)
    return {"twice": row["id"] * 2}


PROGRAMS = {
    "batch": lambda lib, ds: ds.batch(5),
    "batch dropping": lambda lib, ds: ds.batch(5, drop_last_batch=True),
    "batch of objects": lambda lib, ds: ds.map(lambda row: {"t": str(row["id"])}).batch(5),
    "batch as numpy": lambda lib, ds: ds.with_format("numpy").batch(5),
    "batch features": lambda lib, ds: ds.batch(5).features,
    "runs": lambda lib, ds: ds.map(lambda row: {"k": row["id"] // 5 % 2}).batch(by_column="k"),
    "repeat": lambda lib, ds: [ds.take(3).repeat(n) for n in (-1, 0, 2)],
    "repeat for ever": lambda lib, ds: ds.take(3).repeat(None).take(8),
    "shard": lambda lib, ds: [ds.shard(3, n, contiguous) for n in range(3) for contiguous in (True, False)],
    "add_column": lambda lib, ds: ds.add_column("x", list("abcdefghijklmn")),
    "async": lambda lib, ds: ds.map(doubled),
    "column": lambda lib, ds: ds.map(lambda row: {"s": {"a": row["id"]}})["s"]["a"],
    "concatenate": lambda lib, ds: lib.concatenate_datasets([ds, counting(2, name="b", lib=lib)]),
    "concatenate maps": lambda lib, ds: lib.concatenate_datasets([ds, ds.map(lambda row: {"b": "x"})]),
    "side by side": lambda lib, ds: lib.concatenate_datasets([ds, counting(12, name="b", lib=lib)], axis=1),
    "num_shards": lambda lib, ds: [
        each.num_shards
        for each in (
            ds.shard(2, 0),
            ds.shuffle(),
            lib.concatenate_datasets([ds, ds]),
            lib.interleave_datasets([ds, ds]),
        )
    ],
    "generator": lambda lib, ds: lib.IterableDataset.from_generator(
        letters, None, {"words": ["ab", "c"], "suffix": "!"}
    ),
    "from_dict": lambda lib, ds: lib.IterableDataset.from_dict({"a": [1, None, 3]}, num_shards=2),
    "from_list": lambda lib, ds: lib.IterableDataset.from_list([{"a": [1.5]}, {"a": []}]),
    "from_pandas": lambda lib, ds: lib.IterableDataset.from_pandas(pd.DataFrame({"a": [1, 2]})),
    "to_list": lambda lib, ds: ds.map(lambda row: {"t": "x"}).to_list(),
    "to_pandas": lambda lib, ds: ds.to_pandas(),
    "info": lambda lib, ds: (ds.description, ds.builder_name, ds.epoch),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_agrees_with_datasets(same, name):
    same(lambda lib: PROGRAMS[name](lib, counting(12, shards=4, lib=lib)))


@pytest.mark.parametrize("stopping", STRATEGIES)
@pytest.mark.parametrize("weights", [None, [0.6, 0.3, 0.1]])
@pytest.mark.parametrize("lengths", [(2, 4, 3), (900, 40, 3000)])
def test_interleaving_agrees_with_datasets(same, stopping, weights, lengths):
    def program(lib):
        sources = [counting(n * 10_000, n * 10_000 + length, lib=lib) for n, length in enumerate(lengths)]
        return column(islice(lib.interleave_datasets(sources, weights, 7, stopping_strategy=stopping), 5000))

    same(program)


@pytest.mark.parametrize(("stopping", "rows"), list(zip(STRATEGIES, [[], [0, 1, 2], [0, 1, 2]], strict=True)))
def test_an_empty_or_never_drawn_source_cannot_hang_an_interleaving(stopping, rows):
    full, empty = counting(3), counting(3).filter("false")
    assert column(interleave_datasets([full, empty], stopping_strategy=stopping)) == rows
    assert column(interleave_datasets([empty, full], [0.5, 0.5], stopping_strategy=stopping)) == rows
    assert column(interleave_datasets([full, full], [1, 0], stopping_strategy=stopping)) == [0, 1, 2]
    assert list(interleave_datasets([empty, empty], stopping_strategy=stopping)) == list(empty.repeat(None)) == []


@pytest.mark.parametrize(
    ("error", "message", "program"),
    [
        (ColumnError, "Two columns", lambda ds: concatenate_datasets([ds, ds], axis=1)),
        (SchemaError, "cast_column", lambda ds: concatenate_datasets([ds, ds.cast_column("id", Value("string"))])),
        (ValueError, "to_iterable_dataset", lambda ds: concatenate_datasets([ds, Dataset.from_dict({"id": [1]})])),
        (SchemaError, "'x' ended", lambda ds: ds.add_column("x", [1])),
        (ValueError, "batch_size", lambda ds: ds.batch()),
        (ColumnError, "'k'", lambda ds: ds.map(lambda row: row).batch(by_column="k")),
        (SchemaError, "Tokenize", lambda ds: ds.pack("id", 2)),
        (SchemaError, "one length", lambda ds: ds.map(lambda row: {"a": [1], "b": [1, 2]}).pack(["a", "b"], 2)),
        (TypeError, "skip and take", lambda ds: ds[0]),
        (TypeError, "yielded 'int'", lambda ds: IterableDataset.from_generator(lambda: iter([1]))),
        (RuntimeError, "tuples", lambda ds: IterableDataset.from_generator(letters, None, {"a": [1], "b": [1, 2]})),
    ],
)
def test_a_mistake_is_named(error, message, program):
    with pytest.raises(error, match=message):
        list(program(counting(4)))


def test_a_shuffle_depends_on_seed_and_epoch_alone():
    def order(seed, epoch, edit=lambda ds: ds):
        stream = edit(counting(500, shards=3).with_columns(n="-id").shuffle(seed, buffer_size=20))
        stream.set_epoch(epoch)
        return tuple(column(stream))

    assert order(1, 2) == order(1, 2, lambda ds: ds.select_columns("id").prefetch())
    assert len({order(0, 0), order(0, 1), order(1, 0), order(None, 0), order(None, 0)}) == 5
    assert sorted(order(0, 0)) == list(range(500))


def test_an_unseeded_stream_resumes_with_the_seeds_in_its_state():
    def build():
        return interleave_datasets(
            [counting(50).shuffle(buffer_size=9), counting(50, 99)], [0.5, 0.5], None, None, None, STRATEGIES[2]
        )

    assert sorted(column(read_in_legs(build, 7))) == list(range(99))


def test_another_seed_is_another_stream():
    with pytest.raises(StateError, match="had the seed 1, and here has 2"):
        counting(9).shuffle(2).load_state_dict(counting(9).shuffle(1).state_dict())


@pytest.mark.parametrize("kind", ["parquet", "json", "text"])
def test_one_sorted_file_is_mixed_throughout(kind, parquet, jsonl, write):
    ids = range(20_000)
    path = {
        "parquet": lambda: parquet({"text": [str(i) for i in ids]}, row_group_size=500),
        "json": lambda: jsonl("rows.jsonl", ({"text": str(i)} for i in ids)),
        "text": lambda: write("rows.txt", "\ufeff" + "\r\n".join(map(str, ids))),
    }[kind]()
    rows = [
        int(text)
        for text in column(read_in_legs(lambda: load(kind, path, True).shuffle(0, buffer_size=200), 6999), "text")
    ]
    assert sorted(rows) == list(ids)
    assert len({i // 2500 for i in rows[:200]}) == 8


def test_an_error_in_a_part_of_a_file_has_the_files_own_line_number(write, setting):
    lines = ['{"id": 1}'] * 400_000
    lines[390_000] = "{"
    features = Features(id=Value("int64"))
    with pytest.raises(DatasetGenerationError, match="line 390001"):
        list(load("json", write("rows.jsonl", "\n".join(lines)), True, features=features).shard(4, 3))


def test_shuffling_batches_keeps_each_whole():
    batches = counting(30).batch(4, drop_last_batch=True)
    assert sorted(column(batches.shuffle(0))) == column(batches)


def test_reshard_makes_a_shard_of_each_row_group(parquet):
    stream = load("parquet", parquet({"id": range(50)}, row_group_size=10), True).reshard()
    assert (stream.num_shards, column(stream), column(stream.shard(5, 3))) == (5, list(range(50)), list(range(30, 40)))


@pytest.mark.parametrize("length", [1, 3, 8, 50])
@pytest.mark.parametrize(
    "wrap", [lambda ds: ds, lambda ds: ds.map(lambda row: {"ids": row["ids"]})], ids=["arrow", "objects"]
)
def test_pack_drops_only_the_last_remainder(length, wrap):
    sizes = np.random.default_rng(0).choice([0, 1, 2, 5, 23], 40)
    lists = [part.tolist() or None for part in np.split(np.arange(sizes.sum()), np.cumsum(sizes)[:-1])]
    source = Dataset.from_dict({"ids": lists, "mask": lists, "other": sizes}).to_iterable_dataset(3)
    blocks = np.arange(sizes.sum() // length * length).reshape(-1, length).tolist()
    assert read_in_legs(lambda: wrap(source).pack(["ids", "mask"], length), 2) == [
        {"ids": b, "mask": b} for b in blocks
    ]
    assert wrap(source).pack("ids", length).features == {"ids": List(Value("int64"))}


def test_resuming_recomputes_one_window(tmp_path):
    note, noted = call_log(tmp_path / "log")
    first = counting(5000, shards=2).map(lambda row: note(row["id"]) and None).shuffle(0, buffer_size=100)
    second = first.with_format()
    assert len(list(islice(first, 4050))) == 4050
    second.load_state_dict(first.state_dict())
    before = len(noted())
    assert next(iter(second))
    assert len(noted()) - before == 100


def test_a_generator_that_changed_cannot_be_resumed():
    words = {"now": "abc"}
    stream = IterableDataset.from_generator(lambda: letters([words["now"]], ""))
    assert len(list(stream)) == 3
    stream.load_state_dict(stream.state_dict())
    words["now"] = "a"
    with pytest.raises(StateError, match="same rows every time"):
        list(stream)


def test_an_export_waits_for_a_type_that_widens_late(tmp_path):
    stream = counting(3000).map(lambda row: {"n": 0.5 if row["id"] == 2999 else 1, "t": row["id"] > 2000 or None})
    rows = iter(stream)
    next(rows)
    stream.to_parquet(tmp_path / "out.parquet")
    written = load("parquet", str(tmp_path / "out.parquet"))
    assert (written[0], written[-1]) == ({"id": 0, "n": 1.0, "t": None}, {"id": 2999, "n": 0.5, "t": True})
    assert stream.state_dict()["examples_iterable"]["shard_example_idx"] == 1


def test_decode_switches_media():
    stream = IterableDataset.from_dict({"im": [png_bytes(n) for n in range(1, 30)]}, Features(im=Image()))
    assert next(iter(stream.decode(False)))["im"] == {"bytes": png_bytes(1), "path": None}
    images = column(read_in_legs(lambda: stream.decode(False).decode(num_threads=3), 4), "im")
    assert [image.width for image in images] == list(range(1, 30))
    assert isinstance(next(iter(stream.batch(2)))["im"][0], PIL.Image.Image)


def test_streams_from_files(write):
    assert list(IterableDataset.from_csv(write("a.csv", "a|b\n1|x\n"), sep="|")) == [{"a": 1, "b": "x"}]
    splits = IterableDataset.from_text({"test": write("a.txt", "x\ny\nz")})
    assert Counter(column(splits.shuffle(seed=0)["test"], "text")) == Counter("xyz")


def prefetching():
    return [thread for thread in threading.enumerate() if thread.name == "lazyset-prefetch"]


def test_prefetch_is_bounded_and_ends_with_its_iterator():
    made, ahead, others = [], threading.Event(), prefetching()

    def heavy(row):
        made.append(threading.current_thread())
        if len(made) == 10:
            ahead.set()
        return {"blob": bytes(1 << 20)}

    stream = counting(1000).map(heavy).prefetch("10MiB")
    rows = iter(stream)
    next(rows)
    assert ahead.wait(60)
    assert stream.state_dict()["examples_iterable"]["shard_example_idx"] == 1
    del rows
    assert len(made) <= 11
    assert threading.current_thread() not in made
    assert prefetching() == others


def test_prefetch_delivers_the_rows_before_an_error():
    rows = []
    with pytest.raises(ZeroDivisionError):
        rows.extend(counting(9).map(lambda row: {"n": 1 / (row["id"] - 5)}).prefetch())
    assert column(rows) == list(range(5))


@pytest.mark.parametrize(("budget", "threads"), [("1kB", 1), (0, 0)])
def test_files_are_read_ahead_unless_that_is_turned_off(parquet, setting, budget, threads):
    setting(prefetch=budget)
    others, rows = len(prefetching()), iter(load("parquet", parquet({"id": range(9000)}, row_group_size=500), True))
    assert (len(list(islice(rows, 2000))), len(prefetching()) - others) == (2000, threads)
    del rows
    assert len(prefetching()) == others


def test_the_shorter_of_two_streams_side_by_side_is_padded():
    rows = read_in_legs(lambda: concatenate_datasets([counting(1), counting(3, name="b")], axis=1), 1)
    assert rows == [{"id": 0, "b": 0}, {"id": None, "b": 1}, {"id": None, "b": 2}]


def test_a_function_may_edit_its_row_in_place():
    assert list(counting(1).map(lambda row: row.update(z=1))) == [{"id": 0, "z": 1}]


def test_a_loaded_state_is_not_dropped_unnoticed():
    stream = counting(5)
    assert len(list(islice(stream, 3))) == 3
    stream.load_state_dict(stream.state_dict())
    with pytest.warns(UserWarning, match="after the last step"):
        stream.take(9)
    assert column(stream.with_format("numpy")) == list(stream["id"]) == [3, 4]


def test_changed_arguments_are_refused_unless_the_user_knows_better():
    def keeping(ids):
        return counting(9).filter(lambda row, keep: row["id"] in keep, fn_kwargs={"keep": ids})

    with pytest.raises(StateError, match="strict=False"):
        keeping([1, 2]).load_state_dict(keeping([1]).state_dict())
    keeping([1, 2]).load_state_dict(keeping([1]).state_dict(), strict=False)


def test_a_file_whose_middle_changed_is_refused(write):
    lines = [f"{n:06}\n" for n in range(100_000)]
    state = load("text", write("a.txt", "".join(lines)), True).state_dict()
    lines[45_000:55_000] = reversed(lines[45_000:55_000])
    with pytest.raises(StateError, match="its data changed"):
        load("text", write("a.txt", "".join(lines)), True).load_state_dict(state)


@pytest.mark.parametrize("expressions", [False, True])
def test_a_stream_of_a_thousand_steps_plans_reads_and_resumes(tmp_path, expressions):
    source = f"""
        import json
        import lazyset

        def count(row):
            return {{"b": row["a"] + 1}}

        def passes(row):
            return True

        stream = lazyset.Dataset.from_dict({{"a": [0, 1, 2]}}).to_iterable_dataset().map(count).remove_columns("b")
        for _ in range(250):
            stream = stream.with_columns(b="a + 1") if {expressions} else stream.map(count)
            stream = stream.filter(passes).remove_columns("a").rename_column("b", "a")
        assert stream.explain().count("\\n") > 1000 and stream.column_names == ["a"]
        assert next(iter(stream)) == {{"a": 250}}
        stream.load_state_dict(json.loads(json.dumps(stream.state_dict())))
        assert list(stream) == [{{"a": 251}}, {{"a": 252}}]
    """
    run_script(tmp_path, source)
