"""Each shortcut gives what the general path gives, also for input that only looks fit for it."""

from functools import partial

import numpy as np
import pyarrow as pa
import pytest
from helpers import assert_identical, load
from hypothesis import given
from hypothesis import strategies as st

from lazyset import Dataset, Features, Image, SchemaError
from lazyset.features.numbers import integer_lists
from lazyset.udf.row_use import row_use

ROWS = [{"a": n, "b": f"text {n}", "c": [n] * (n % 3)} for n in range(3000)]


def writes(row):
    row["a"] += 1
    return {"d": row["a"]}


def captures(row):
    return {"d": (lambda: row["a"])()}


def rebinds(row):
    row = {"a": row["a"] + 1}
    return {"d": row["a"]}


def refills(row, result={}):  # noqa: B006
    result["d"] = row["a"]
    return result


def chooses(row, kept={"d": -1}):  # noqa: B006
    kept["d"] = -row["a"]
    return kept if row["a"] % 2 else {"d": 0}


def pairs(row, other=2):
    first = other
    return {"d": first * row["a"], "e": other + len(row["b"])}


FUNCTIONS = {
    "one key": (lambda row: {"d": row["a"] * 2}, ("a",)),
    "three keys": (lambda row: {"d": f"{row['a']}{row['b']}{row['c']}"}, ("a", "b", "c")),
    "a key on a rare branch": (lambda row: {"d": row["b"] if row["a"] == 2999 else ""}, ("a", "b")),
    "a partial": (partial(pairs, other=3), ("a", "b")),
    "a result that is refilled": (refills, ("a",)),
    "a result that is sometimes refilled": (chooses, ("a",)),
    "a method of the row": (lambda row: {"d": row["a"] + len(row.keys())}, None),
    "the row passed on": (lambda row: {"d": row["a"] + len(row)}, None),
    "the row returned": (lambda row: row if row["a"] >= 0 else {}, None),
    "a computed key": (lambda row: {"d": str(row["ab"[row["a"] % 2]])}, None),
    "locals": (lambda row: {"d": row["a"] + len(locals()["row"])}, None),
    "a write": (writes, None),
    "a closure": (captures, None),
    "another value under its name": (rebinds, None),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_that_only_looks_up_keys_cannot_tell_its_row_from_a_dict(name):
    function, keys = FUNCTIONS[name]
    found = row_use(function).keys
    assert (found and tuple(sorted(found))) == keys
    expected = [dict(row) for row in ROWS]
    for row in expected:
        row.update(function(row))
    assert Dataset.from_list(ROWS).map(function).to_list() == expected


def test_a_missing_key_on_a_rare_branch_is_still_an_error():
    with pytest.raises(KeyError, match="absent"):
        Dataset.from_list(ROWS).map(lambda row: {"d": row["absent"] if row["a"] == 2500 else 0}).to_list()


INTRUDERS = [None, True, 1.0, 2**31, -(2**31) - 1, 2**70, "", "[", b"", [], [1], (), np.int32(1)]


@given(st.lists(st.integers(0, 120), min_size=1, max_size=8), st.sampled_from(INTRUDERS), st.randoms())
def test_lists_of_integers_are_converted_exactly_or_left_alone(lengths, intruder, random):
    lists = [[random.randint(-(2**31), 2**31 - 1) for _ in range(length)] for length in [*lengths, 256]]
    assert integer_lists(lists).to_pylist() == lists
    chosen = random.choice(lists)
    chosen.insert(random.randint(0, len(chosen)), intruder)
    assert integer_lists(lists) is None


def test_token_ids_that_outgrow_their_narrow_type_are_kept():
    masks = [[1] * 200, [300] * 200]
    assert Dataset.from_dict({"a": [0, 1]}).map(lambda _: {"attention_mask": masks}, batched=True)[:] == {
        "a": [0, 1],
        "attention_mask": masks,
    }


@pytest.mark.parametrize("rows", [0, 99, -1, slice(0, 5), slice(95, 105), slice(240, 260), [7, 8, 9]])
def test_a_first_look_at_a_few_rows(parquet, rows):
    texts = [f"{n} " + "x" * 9000 for n in range(500)]
    files = [parquet({"text": part}, name=f"{n}.parquet", row_group_size=100) for n, part in enumerate(halves(texts))]
    ds, expected = load("parquet", files), Dataset.from_dict({"text": texts})[rows]
    assert ds[rows] == expected
    assert ds[rows] == expected


def halves(values):
    return values[: len(values) // 2], values[len(values) // 2 :]


VIEWS = {
    "plain": lambda ds: ds,
    "shuffled": lambda ds: ds.shuffle(seed=0),
    "a shard": lambda ds: ds.shard(3, 1, contiguous=False),
    "a late range": lambda ds: ds.select(range(40, 90)),
    "renamed": lambda ds: ds.rename_column("ids", "tokens"),
    "filtered": lambda ds: ds.filter(lambda row: row["n"] % 2),
    "mapped": lambda ds: ds.map(lambda row: {"n": row["n"] + 1}),
    "with a column added": lambda ds: ds.add_column("m", list(range(100))),
}


@pytest.mark.parametrize("format", ["numpy", "torch"])
@pytest.mark.parametrize("view", VIEWS)
def test_batches_of_numbers_agree_with_datasets_and_are_the_readers_own(same, view, format):
    table = pa.table(
        {
            "n": pa.array(range(100), pa.int32()),
            "x": pa.array(np.arange(100) / 7),
            "ids": pa.array([[n, n + 1, n + 2] for n in range(100)], pa.list_(pa.int64())),
        }
    )

    def read(lib):
        ds = VIEWS[view](lib.Dataset(table)).with_format(format)
        for values in ds[[3, 1, 20]].values():
            values[:] = 0
        return [ds[[3, 1, 20]], ds[[0, 0]]]

    same(read)


def test_a_batch_of_numbers_follows_a_change_of_format():
    ds = Dataset.from_dict({"a": [1, 2, 3], "b": [4, 5, 6]})
    ds.set_format("numpy")
    assert list(ds[[2, 0]]) == ["a", "b"]
    ds.set_format("numpy", columns=["b"], dtype=np.int8)
    assert_identical(ds[[2, 0]], {"b": np.array([6, 4], np.int8)})


def rows_of_file(number):
    """Types widen from file to file and within one, a column is null for a while, and one file is empty."""
    count = {7: 0, 20: 3000}.get(number, 3)
    return [
        {
            "id": number * 10_000 + n,
            "score": 0.5 if (number, n) == (20, 2999) else n,
            "note": f"{n}" if number > 30 else None,
            "tags": [{"name": "a", "weight": n}] * (number % 3),
        }
        for n in range(count)
    ]


def test_many_small_files_read_as_one_file_of_their_rows_does(jsonl, tmp_path, setting, streaming):
    setting(cache=tmp_path / "cache")
    files = [jsonl(f"{number:02}.jsonl", rows_of_file(number)) for number in range(60)]
    whole = load("json", jsonl("whole.json", [row for number in range(60) for row in rows_of_file(number)]))
    for _ in range(2):
        ds = load("json", files, streaming)
        assert_identical((ds.features, list(ds)), (whole.features, list(whole)))
    assert len(list((tmp_path / "cache" / "converted").iterdir())) <= 4


def test_many_small_csv_files_keep_the_spelling_of_numbers_that_turn_out_to_be_text(write, streaming):
    cells = [*map(str, range(40)), "+1", "abc", "1.50"]
    files = [write(f"{number:02}.csv", f"code\n{cell}\n") for number, cell in enumerate(cells)]
    assert [row["code"] for row in load("csv", files, streaming)] == cells


@pytest.mark.parametrize("odd", [{"a": 1}, {"a": 1, "b": 2, "c": 3}])
def test_a_small_file_with_other_columns_is_named(jsonl, streaming, odd):
    files = [jsonl(f"{number:02}.jsonl", [odd if number == 37 else {"a": 1, "b": 2}]) for number in range(50)]
    with pytest.raises(SchemaError, match=r"37\.jsonl"):
        list(load("json", files, streaming))


def test_a_change_to_one_of_many_small_files_is_seen(jsonl):
    files = [jsonl(f"{number:02}.jsonl", [{"a": number}]) for number in range(50)]
    assert load("json", files)[37] == {"a": 37}
    jsonl("37.jsonl", [{"a": -370}])
    assert load("json", files)[37] == {"a": -370}


@pytest.mark.parametrize("format", [None, "numpy", "torch"])
def test_large_images_are_decoded_in_order(format):
    pixels = list(np.random.default_rng(0).integers(0, 256, (7, 100, 100, 3), np.uint8))
    ds = Dataset.from_dict({"image": [*pixels, None]}, Features(image=Image())).with_format(format)
    *images, absent = ds[:]["image"]
    found = [np.asarray(image.permute(1, 2, 0) if format == "torch" else image) for image in images]
    assert absent is None and np.array_equal(found, pixels)


def test_a_csv_file_is_converted_once(write, tmp_path, setting):
    setting(cache=tmp_path / "cache")
    assert load("csv", write("rows.csv", "a\n1\n2\n"))[:] == {"a": [1, 2]}
    assert len(list((tmp_path / "cache" / "converted").iterdir())) == 1


def test_rows_added_in_a_loop_are_joined_as_they_come():
    ds = Dataset.from_dict({"a": [0]})
    for number in range(1, 200):
        ds = ds.add_item({"a": number} | ({"b": "late"} if number == 150 else {}))
    assert ds[:] == {"a": list(range(200)), "b": [None] * 150 + ["late"] + [None] * 49}
    assert ds.explain().count("Scan") < 70
