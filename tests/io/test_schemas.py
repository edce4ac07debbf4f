"""The features of files and splits that do not quite agree."""

import json

import pyarrow as pa
import pytest
from helpers import assert_identical, column, load, parquet_bytes, tar_bytes

import lazyset
from lazyset import ClassLabel, Features, Json, List, SchemaError, Value
from lazyset.io import open_files

WRITERS = {
    "jsonl": lambda value: json.dumps({"json": value}),
    "parquet": lambda value: parquet_bytes({"json": [value]}),
    "tar": lambda value: tar_bytes({"a.json": json.dumps(value).encode()}),
}


@pytest.mark.parametrize("extension", WRITERS)
@pytest.mark.parametrize("wrap", [lambda value: value, lambda value: [{"in": value}]], ids=["struct", "nested"])
@pytest.mark.parametrize(("names", "split"), [(("a", "b"), "train"), (("train", "test"), "train+test")])
def test_keys_in_another_order_take_the_first_files(write, tmp_path, streaming, extension, wrap, names, split):
    for name, value in zip(names, ({"x": 1, "y": 2}, {"y": 3, "x": 4}), strict=True):
        write(f"set/{name}.{extension}", WRITERS[extension](wrap(value)))
    ds = lazyset.load_dataset(str(tmp_path / "set"), split=split, streaming=streaming)
    expected = repr([wrap({"x": 1, "y": 2}), wrap({"x": 4, "y": 3})])
    assert repr(column(ds, "json")) == repr(next(ds.iter(2))["json"]) == expected


def test_keys_that_change_order_within_a_file(jsonl, streaming):
    path = jsonl("a.json", [{"m": {"x": 1, "y": 2}}] * 3000 + [{"m": {"y": 3, "x": 4}, "late": 1}] * 3000)
    assert repr(next(load("json", path, streaming).iter(6000))["m"][-1]) == "{'x': 4, 'y': 3}"


@pytest.mark.parametrize(("kind", "content"), [("csv", "text,n\nhi,1\n"), ("parquet", {"text": ["hi"], "n": [1]})])
def test_a_declared_column_that_a_header_lacks(write, streaming, kind, content):
    path = write(f"a.{kind}", content if kind == "csv" else parquet_bytes(content))
    features = Features(Text=Value("string"), n=Value("int64"))
    with pytest.raises(SchemaError, match=rf"a.{kind}.*'Text'.*\['text', 'n'\].*union_by_name"):
        list(load(kind, path, streaming, features=features))
    assert list(load(kind, path, streaming, features=features, union_by_name=True)) == [{"Text": None, "n": 1}]


def test_splits_loaded_together_share_their_types(write, tmp_path, streaming):
    write("set/train.csv", "f,s,code,big,label\n1.5,x,007,0.5,1\n")
    write("set/test.csv", f"f,s,code,big\n1,,1.50,{2**60 + 1}\n")
    folder = str(tmp_path / "set")
    expected = {"f": 1.0, "s": None, "code": "1.50", "big": str(2**60 + 1)}
    splits = lazyset.load_dataset(folder, streaming=streaming)
    assert splits["train"].features == splits["test"].features | {"label": Value("int64")}
    assert_identical(list(splits["test"]), [expected])
    assert_identical(list(lazyset.load_dataset(folder, split=["train", "test"], streaming=streaming)[1]), [expected])
    joined = lazyset.load_dataset(folder, split="train+test", streaming=streaming)
    assert_identical(list(joined)[1], expected | {"label": None})


def test_json_splits_share_their_types(jsonl, tmp_path, streaming):
    jsonl("set/train.jsonl", [{"l": ["x"], "mix": 1, "m": {"a": 1}}])
    jsonl("set/test.jsonl", [{"l": [], "mix": "1", "m": {"b": 2}}])
    splits = lazyset.load_dataset(str(tmp_path / "set"), streaming=streaming)
    assert (
        splits["train"].features == splits["test"].features == {"l": List(Value("string")), "mix": Json(), "m": Json()}
    )
    assert_identical([column(ds, "mix") for ds in splits.values()], [[1], ["1"]])


def labelled(names):
    return pa.table({"y": [0]}, Features(y=ClassLabel(names=names)).arrow_schema)


def test_parquet_splits_keep_types_that_nothing_holds(parquet, streaming):
    files = {
        "train": parquet({"n": pa.array([1], "int32"), "big": [0.5], "mix": [1]}, "a.parquet"),
        "test": parquet({"n": [2**40], "big": [2**60 + 1], "mix": ["x"]}, "b.parquet"),
        "p": parquet(labelled(["p", "n"]), "c.parquet"),
        "n": parquet(labelled(["n", "p"]), "d.parquet"),
    }
    splits = lazyset.load_dataset("parquet", data_files=files, streaming=streaming)
    assert splits["train"].features == {"n": Value("int64"), "big": Value("float64"), "mix": Value("int64")}
    assert_identical(list(splits["test"]), [{"n": 2**40, "big": 2**60 + 1, "mix": "x"}])
    assert [splits[name].features["y"].names[0] for name in "pn"] == ["p", "n"]


def test_one_split_opens_no_other(write, tmp_path, streaming):
    write("set/train.csv", "a\n1\n")
    write("set/test.csv", b"\xff")
    assert list(lazyset.load_dataset(str(tmp_path / "set"), split="train", streaming=streaming)) == [{"a": 1}]


@pytest.mark.parametrize("surveyed", [1, 9])
def test_shards_that_number_their_classes_differently(parquet, streaming, monkeypatch, surveyed):
    monkeypatch.setattr(open_files, "_SURVEYED_FOOTERS", surveyed)
    files = [parquet(labelled(["n", "p"]), "a.parquet"), parquet(labelled(["p", "n"]), "b.parquet")]
    with pytest.raises(SchemaError, match=r"'y'.*a.parquet.*b.parquet.*different classes"):
        list(load("parquet", files, streaming))


@pytest.mark.parametrize("surveyed", [1, 9])
def test_files_may_differ_in_columns_that_are_not_read(parquet, streaming, monkeypatch, surveyed):
    monkeypatch.setattr(open_files, "_SURVEYED_FOOTERS", surveyed)
    files = [parquet({"a": [1], "b": [1]}, "a.parquet"), parquet({"a": [2], "c": ["x"]}, "b.parquet")]
    assert list(load("parquet", files, streaming, columns=["a"])) == [{"a": 1}, {"a": 2}]
    with pytest.raises(SchemaError, match=r"lacks \['b'\]"):
        list(load("parquet", files, streaming, columns=["b"]))


def test_structs_whose_fields_are_in_another_order_can_be_combined(streaming):
    parts = [lazyset.Dataset.from_list([{"m": row}]) for row in ({"x": 1, "y": 2}, {"y": 3, "x": 4})]
    parts = [part.to_iterable_dataset() for part in parts] if streaming else parts
    assert next(lazyset.concatenate_datasets(parts).iter(2)) == {"m": [{"x": 1, "y": 2}, {"x": 4, "y": 3}]}
