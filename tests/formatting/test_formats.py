import numpy as np
import pytest

from lazyset import Dataset

DATA = {
    "i": [1, 2, 3],
    "gap": [1, None, 3],
    "f": [0.5, 1.5, None],
    "b": [True, False, True],
    "s": ["a", "bb", "c"],
    "even": [[1, 2], [3, 4], [5, 6]],
    "ragged": [[1.0], [], [2.0, 3.0]],
    "words": [["a"], ["b"], ["c"]],
    "nested": [[[1], [2]], [[1], [2, 3]], None],
    "struct": [{"a": n, "l": [1.0], "s": "x"} for n in range(3)],
    "chat": [[{"role": "user", "n": 1}]] * 3,
}


@pytest.mark.parametrize("format", ["numpy", "arrow", "pandas", None])
@pytest.mark.parametrize("key", [0, 1, slice(None), [2, 0]], ids=str)
def test_formats_agree_with_datasets(same, format, key):
    same(lambda lib: lib.Dataset.from_dict(DATA).with_format(format)[key])


@pytest.mark.parametrize("format", ["numpy", "arrow", "pandas"])
def test_iterating_agrees_with_indexing(same, format):
    same(lambda lib: list(lib.Dataset.from_dict(DATA).with_format(format)))
    same(lambda lib: list(lib.Dataset.from_dict(DATA).with_format(format).iter(2)))
    same(lambda lib: lib.Dataset.from_dict(DATA).with_format(format)["even"][:])


def test_chosen_columns_follow_later_steps(same):
    def program(lib):
        ds = lib.Dataset.from_dict(DATA).with_format("np", columns=["i", "even"], dtype=np.float16)
        ds = ds.rename_column("i", "j").map(lambda row: {"new": 1}).remove_columns("even")
        others_too = ds.with_format("numpy", columns="j", output_all_columns=True)
        with ds.formatted_as("pandas", ["s"]):
            inside = ds[:]
        return ds[:2], sorted(ds.format["columns"]), others_too[0], others_too[:2], inside

    same(program)


def test_no_format_changes_a_value():
    ds = Dataset.from_dict({"n": [2**53 + 1, None], "m": [2**24 + 1, None], "u": [2**64 - 1, 0], "y": [b"a\0", b"b"]})
    batch = ds.with_format("numpy")[:]
    assert (batch["m"][0], batch["u"][0], batch["y"][0]) == (2**24 + 1, 2**64 - 1, b"a\0")
    assert ds.to_pandas()["n"][0] == 2**53 + 1


def test_arrays_are_the_readers_own():
    ds = Dataset.from_dict({"v": [[1, 2]]}).with_format("numpy")
    ds[0]["v"][0] = ds[:]["v"][0, 1] = 9
    assert ds[0]["v"].tolist() == [1, 2]


def test_an_unknown_format_lists_the_known():
    with pytest.raises(ValueError, match="numpy"):
        Dataset.from_dict(DATA).with_format("nump")
