import copy
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from helpers import column

import lazyset
from lazyset import Dataset, Features, Value

DATA = {
    "n": [1, 2, None, 4, 5],
    "text": ["a", None, "c", "d", "e"],
    "tags": [[1], [], None, [2, 3], [4]],
    "meta": [{"x": 1.5}, {"x": None}, None, {"x": 2.0}, {"x": 0.0}],
}


@pytest.mark.parametrize(
    "key",
    [0, -1, np.int64(2), slice(None), slice(1, 99), slice(None, None, -2), slice(3, 1), range(1, 4), [4, 0, 0],
     (1, 2), [], np.array([3, 1]), "tags"],
    ids=repr,
)  # fmt: skip
def test_keys(same, key):
    same(lambda lib: lib.Dataset.from_dict(DATA)[key])
    same(lambda lib: lib.Dataset.from_dict(DATA).shuffle(seed=1)[key])


@pytest.mark.parametrize(
    ("key", "error"),
    [(5, IndexError), (-6, IndexError), ([0, 5], IndexError), (2**70, IndexError), ([2**70], IndexError),
     (1.0, TypeError), (True, TypeError), ([True], TypeError), (None, TypeError), ("nope", ValueError)],
)  # fmt: skip
def test_bad_keys(key, error):
    with pytest.raises(error):
        Dataset.from_dict(DATA)[key]


def test_negative_numbers_in_a_list_count_from_the_end():
    assert Dataset.from_dict(DATA).select([4, 3, 0])[[-1, -3]]["n"] == [1, 5]


def test_an_unknown_column_lists_the_ones_that_exist():
    with pytest.raises(ValueError, match=r"'txet'.*Did you mean 'text'.*\['n', 'text', 'tags', 'meta'\]"):
        Dataset.from_dict(DATA)["txet"]


def test_columns(same):
    def program(lib):
        ds = lib.Dataset.from_dict({"n": range(9), "meta": [{"x": n} for n in range(9)]})
        n = ds["n"]
        return (
            len(n),
            n[2],
            n[-1],
            n[1:3],
            n[[4, 0]],
            n == list(range(9)),
            repr(n),
            ds["meta"]["x"],
            np.array(n),
            3 in n,
        )

    same(program)


@pytest.mark.parametrize("drop", [False, True])
def test_batches_keep_their_size_across_windows(numbers, drop):
    batches = list(numbers.filter("id % 3 > 0").iter(777, drop_last_batch=drop))
    kept = [i for i in range(20_000) if i % 3]
    expected = [kept[at : at + 777] for at in range(0, len(kept), 777)]
    assert column(batches) == (expected[:-1] if drop else expected)


def test_reprs(same):
    same(lambda lib: repr(lib.DatasetDict(train=lib.Dataset.from_dict(DATA), test=lib.Dataset.from_dict({"a": []}))))
    same(lambda lib: repr(lib.Dataset.from_dict(DATA).to_iterable_dataset(num_shards=2)))


def test_editing_a_row_or_the_input_changes_no_dataset():
    array, indices = np.arange(3), np.array([2, 0])
    ds = Dataset.from_dict({"n": array, "tags": [[1], [2], [3]]}).select(indices)
    array[:], indices[:] = 0, 1
    ds[0]["tags"].append(9)
    ds.features["n"] = Value("string")
    assert ds.to_list() == [{"n": 2, "tags": [3]}, {"n": 0, "tags": [1]}]


def test_constructors(same):
    frame = pd.DataFrame({"a": [1, 2], "s": ["x", None], "f": [0.5, np.nan], "l": [[1], []]})
    same(lambda lib: lib.Dataset.from_dict(DATA))
    same(lambda lib: lib.Dataset.from_list([{"a": 1, "b": [1.5]}, {"a": 2, "b": []}]))
    same(lambda lib: lib.Dataset.from_dict({"input_ids": [[1]], "attention_mask": [[1]], "labels": [[1]]}))
    same(lambda lib: lib.Dataset.from_dict({"m": np.ones((2, 2, 3), np.float32)}))
    same(lambda lib: lib.Dataset.from_dict({"y": ["b"]}, lib.Features({"y": lib.ClassLabel(names=["a", "b"])})))
    same(lambda lib: lib.Dataset.from_pandas(frame))
    same(lambda lib: lib.Dataset.from_pandas(frame.set_index(pd.Index([7, 3]))))
    same(lambda lib: lib.Dataset.from_polars(pl.DataFrame({"a": [1], "s": ["x"], "l": [[1.5]]})))
    same(lambda lib: lib.Dataset(pa.table(DATA)))


@pytest.mark.parametrize("odd", [True, None, 2**40, 0.5, "abcd", b"", np.int8(1), [], 7])
def test_one_odd_value_among_many_numbers_is_kept(odd):
    values = [*range(-300, 300), odd, 2**31 - 1]
    if odd == b"":
        with pytest.raises(TypeError, match="bytes"):
            Dataset.from_dict({"v": values}, on_mixed_types="use_json")
    else:
        found = Dataset.from_dict({"v": values}, on_mixed_types="use_json")["v"]
        assert (found, isinstance(found[-2], bool)) == (values, odd is True)


def test_from_list_keeps_a_key_that_the_first_row_lacks():
    assert Dataset.from_list([{"a": 1}, {"a": 2, "b": "late"}])[:] == {"a": [1, 2], "b": [None, "late"]}


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Dataset.from_dict({"a": [1], "b": [1, 2]}), "one length"),
        (lambda: Dataset.from_dict({"a": [1, "x"]}), "'a'.*mixes int and str"),
        (lambda: Dataset.from_dict({"a": "text"}), "'a' must be a list"),
        (lambda: Dataset.from_dict({"a": [1, 1.5]}, Features(a=Value("int64"))), "'a', row 1: 1.5"),
        (lambda: Dataset.from_dict({"a": [1]}, Features(b=Value("int64"))), r"\['b'\]"),
    ],
)
def test_bad_input_is_named(build, message):
    with pytest.raises((ValueError, TypeError), match=message):
        build()


def test_copies_and_pickles(numbers):
    ds = numbers.map(lambda row: {"twice": row["id"] * 2}).shuffle(seed=0).take(5).with_format("numpy")
    for twin in (copy.copy(ds), copy.deepcopy(ds), pickle.loads(pickle.dumps(ds))):
        assert twin[:]["twice"].tolist() == (ds[:]["id"] * 2).tolist()
    assert len(pickle.dumps(numbers)) < 10_000


def test_a_missing_split_suggests_one():
    with pytest.raises(KeyError, match="train"):
        lazyset.DatasetDict(train=Dataset.from_dict(DATA))[0]
