import json
import os

import pyarrow as pa
import pyarrow.feather
import pytest
from helpers import assert_identical, column, load
from hypothesis import given
from hypothesis import strategies as st

import lazyset
from lazyset import ClassLabel, Features, Json, SchemaError, Value
from lazyset.errors import DatasetGenerationError

SCALARS = st.none() | st.booleans() | st.integers(-(2**70), 2**70) | st.floats(allow_nan=False, allow_infinity=False)
VALUES = st.recursive(
    SCALARS | st.sampled_from(["", "2020-01-01", "007", "é\u2028"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("abc"), inner, max_size=3),
    max_leaves=6,
)


@given(values=st.lists(VALUES, min_size=1, max_size=4), padding=st.sampled_from([0, 40_000]))
def test_any_json_values_survive_and_both_modes_agree(tmp_path_factory, values, padding):
    path = tmp_path_factory.mktemp("json") / "rows.jsonl"
    rows = [{"v": value, "pad": "x" * padding} for value in values]
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    indexed, stream = load("json", str(path)), load("json", str(path), True)
    assert column(indexed, "v") == values
    assert stream.features == indexed.features
    assert_identical(list(stream), list(indexed))


def test_json_lines_as_people_save_them(write, streaming):
    path = write("a.jsonl", '\ufeff{"a": 1}\r\n\r\n  {"a": 2, "b": "x"}\r\n{"a": 3}')
    assert list(load("json", path, streaming)) == [{"a": 1, "b": None}, {"a": 2, "b": "x"}, {"a": 3, "b": None}]


@pytest.mark.parametrize("line", ['{"a": 2', "5"])
def test_a_bad_line_is_named(write, streaming, line):
    with pytest.raises(DatasetGenerationError, match=r"a.jsonl', line 3"):
        list(load("json", write("a.jsonl", f'{{"a": 1}}\n\n{line}\n{{"a": 1}}\n'), streaming))


@pytest.mark.parametrize("kind", ["parquet", "arrow"])
def test_a_corrupt_file_is_named(write, streaming, kind):
    with pytest.raises(DatasetGenerationError, match=f"bad.{kind}"):
        list(load(kind, write(f"bad.{kind}", "not data at all"), streaming))


def test_declared_features_select_order_and_type(jsonl, streaming):
    path = jsonl("a.jsonl", [{"n": 1, "y": "b", "other": 0}])
    features = Features(y=ClassLabel(names=["a", "b"]), n=Value("float32"), absent=Value("string"))
    ds = load("json", path, streaming, features=features)
    assert ds.features == features
    assert_identical(list(ds), [{"y": 1, "n": 1.0, "absent": None}])


def test_types_widen_across_files_but_columns_must_match(jsonl, parquet, streaming):
    files = [jsonl("a.jsonl", [{"n": 1, "m": 1}]), jsonl("b.jsonl", [{"n": 0.5, "m": "x"}])]
    assert load("json", files, streaming).features == {"n": Value("float64"), "m": Json()}
    with pytest.raises(SchemaError, match=r"a.parquet.*b.parquet.*lacks \['n'\] and adds \['m'\]"):
        load("parquet", [parquet({"n": [1]}, "a.parquet"), parquet({"m": [1]}, "b.parquet")], streaming)


@pytest.mark.parametrize("compression", ["uncompressed", "zstd"])
def test_arrow_files(tmp_path, streaming, compression):
    table = pa.table({"id": range(10), "word": pa.array(list("ababababab")).dictionary_encode()})
    pyarrow.feather.write_feather(table, tmp_path / "a.arrow", compression, chunksize=3)
    assert list(load("arrow", str(tmp_path / "a.arrow"), streaming)) == table.to_pylist()


def test_json_is_converted_once_and_parquet_never(jsonl, parquet, tmp_path, setting):
    def cached():
        return {path: os.stat(path).st_mtime_ns for path in (tmp_path / "cache").rglob("*.arrow")}

    setting(cache=tmp_path / "cache")
    path = jsonl("a.jsonl", [{"id": 1}])
    assert column(load("parquet", parquet({"id": [1]}))) == column(load("json", path, True)) == [1]
    assert not cached()
    load("json", path)
    before = cached()
    assert (column(load("json", path)), cached()) == ([1], before)
    assert column(load("json", jsonl("a.jsonl", [{"id": 2}]))) == [2]


@pytest.mark.parametrize(
    "split", ["train[:10%]+test", "train[-3:]", "train[5:7]", "train[33%:66%]", "all", ["test", "train[:1]"]], ids=str
)
def test_split_expressions(same, jsonl, tmp_path, split):
    jsonl("data/train.jsonl", ({"id": i} for i in range(25)))
    jsonl("data/test.jsonl", [{"id": 99}])
    same(lambda lib: lib.load_dataset(str(tmp_path / "data"), split=split))


def test_missing_files_and_splits(jsonl, tmp_path):
    with pytest.raises(FileNotFoundError, match="nothing"):
        load("json", str(tmp_path / "nothing*.jsonl"))
    with pytest.raises(ValueError, match=r"'dev'.*\['train'\]"):
        lazyset.load_dataset("json", data_files=jsonl("a.jsonl", [{"a": 1}]), split="dev")


def test_info_counts_the_splits_that_were_loaded(jsonl):
    files = {"train": jsonl("a.jsonl", [{"a": 1}] * 3), "test": jsonl("b.jsonl", [{"a": 1}])}
    info = lazyset.load_dataset("json", data_files=files)["train"].info
    assert {name: split.num_examples for name, split in info.splits.items()} == {"train": 3, "test": 1}
    assert lazyset.load_dataset("json", data_files=files, split="train[:1]").info.splits["train"].num_examples == 3
