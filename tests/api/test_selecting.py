import numpy as np
import pytest
from helpers import column
from hypothesis import given
from hypothesis import strategies as st

import lazyset
from lazyset import Dataset, concatenate_datasets, interleave_datasets


def counting(lib, length, first=0):
    return lib.Dataset.from_dict({"id": list(range(first, first + length))})


@given(length=st.integers(0, 30), count=st.integers(1, 12))
def test_shards_concatenate_to_the_original(length, count):
    ds = counting(lazyset, length)
    shards = [ds.shard(count, index) for index in range(count)]
    assert column(concatenate_datasets(shards)) == list(range(length))
    assert max(map(len, shards)) - min(map(len, shards)) <= 1
    assert column(ds.shard(count, count - 1, contiguous=False)) == list(range(length))[count - 1 :: count]


def test_unseeded_shuffles_follow_numpys_global_seed(same):
    def program(lib):
        np.random.seed(7)
        ds = counting(lib, 20)
        return ds.shuffle(), ds.shuffle(), dict(ds.train_test_split()), ds.shuffle(generator=np.random.default_rng(1))

    same(program)


@pytest.mark.parametrize(
    "options",
    [{}, {"test_size": 3}, {"train_size": 0.33}, {"test_size": 0.2, "train_size": 5}, {"shuffle": False}], ids=str
)  # fmt: skip
def test_splits(same, options):
    same(lambda lib: dict(counting(lib, 23).train_test_split(seed=4, **options)))


@given(labels=st.lists(st.integers(0, 3), max_size=40), seed=st.integers(0, 99))
def test_stratified_splits(same, labels, seed):
    def program(lib):
        ds = lib.Dataset.from_dict({"id": range(len(labels) + 12), "y": [*labels, *[0, 1, 2, 3] * 3]})
        return dict(ds.cast_column("y", lib.ClassLabel(4)).train_test_split(0.4, seed=seed, stratify_by_column="y"))

    same(program)


@given(
    lengths=st.lists(st.integers(1, 9), min_size=3, max_size=3),
    weights=st.sampled_from([None, [0.2, 0.5, 0.3], [0.001, 0.001, 0.998]]),
    strategy=st.sampled_from(["first_exhausted", "all_exhausted", "all_exhausted_without_replacement"]),
    seed=st.integers(0, 99),
)
def test_interleaving(same, lengths, weights, strategy, seed):
    def program(lib):
        parts = [counting(lib, length, 100 * n) for n, length in enumerate(lengths)]
        return lib.interleave_datasets(parts, weights, seed, stopping_strategy=strategy)["id"][:]

    same(program)


@pytest.mark.parametrize("weights", [None, [0.5, 0.5]])
def test_interleaving_passes_over_an_empty_source(weights):
    parts = [counting(lazyset, 3).take(0), counting(lazyset, 3)]
    assert column(interleave_datasets(parts, weights, 0, stopping_strategy="all_exhausted")) == [0, 1, 2]


def test_concatenation(same):
    def program(lib):
        left, right = (
            lib.Dataset.from_dict({"a": [1, 2], "b": [None, None]}),
            lib.Dataset.from_dict({"b": ["x"], "c": [[1]]}),
        )
        beside = [counting(lib, 2).shuffle(seed=3), left]
        return lib.concatenate_datasets([left, right]), lib.concatenate_datasets(beside, axis=1)

    same(program)


def test_sorting_by_types_that_the_engines_would_change(same):
    def program(lib):
        ds = lib.Dataset.from_dict({"t": [3, 1, None, 2], "id": range(4)})
        return ds.cast_column("t", lib.Value("timestamp[s, tz=+05:30]")).sort("t", reverse=True)["id"]

    same(program)


@pytest.mark.parametrize(
    ("mistake", "error"),
    [
        (lambda ds: ds.select([3]), IndexError),
        (lambda ds: ds.select(range(4)), IndexError),
        (lambda ds: ds.shard(2, 2), ValueError),
        (lambda ds: ds.shard(0, 0), ValueError),
        (lambda ds: ds.take(-1), ValueError),
        (lambda ds: ds.sort("nope"), ValueError),
        (lambda ds: ds.sort("id", reverse=[True, False]), ValueError),
        (lambda ds: ds.shuffle(seed=1, generator=np.random.default_rng()), ValueError),
        (lambda ds: ds.train_test_split(test_size=3), ValueError),
        (lambda ds: ds.train_test_split(stratify_by_column="id"), ValueError),
        (lambda ds: ds.rename_column("nope", "x"), ValueError),
        (lambda ds: ds.with_columns(b="id").rename_column("b", "id"), ValueError),
        (lambda ds: ds.remove_columns("nope"), ValueError),
        (lambda ds: concatenate_datasets([ds, Dataset.from_dict({"id": ["x"]})]), ValueError),
        (lambda ds: concatenate_datasets([ds, ds], axis=1), ValueError),
        (lambda ds: concatenate_datasets([]), ValueError),
        (lambda ds: interleave_datasets([ds, ds], [0.5, 0.6]), ValueError),
    ],
)
def test_mistakes_surface_at_the_call(mistake, error):
    with pytest.raises(error):
        mistake(counting(lazyset, 3))


@pytest.mark.parametrize(
    "step",
    [
        lambda ds, n: ds.map(lambda row: {"id": row["id"] + 1}).map(lambda row: {"id": row["id"] - 1}),
        lambda ds, n: ds.filter(f"id != {-n - 1}").with_columns(extra="id"),
        lambda ds, n: concatenate_datasets([ds.take(2), ds.skip(2)]),
        lambda ds, n: concatenate_datasets([ds.select([1, 0]), ds.select([4, 3, 2])]).select([1, 0, 4, 3, 2]),
    ],
)
def test_a_loop_of_steps_stays_shallow(step):
    ds = counting(lazyset, 5)
    for n in range(120):
        ds = step(ds, n)
    assert column(ds) == list(range(5))
    assert len(ds.explain().splitlines()) < 2000
