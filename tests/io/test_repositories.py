"""What real repositories hold beside their rows."""

import json

import pytest
from helpers import column, parquet_bytes

import lazyset
from lazyset import ClassLabel, List, Value
from lazyset.errors import CardError, SchemaError

ROWS = parquet_bytes({"id": [0, 1]})


@pytest.fixture(params=["hub", "folder"])
def holding(request, hub, write, tmp_path):
    """Returns the name of a dataset with these files."""

    def hold(files):
        hub.commit("org/set", files)
        for name, content in files.items():
            write(f"set/{name}", content)
        return "org/set" if request.param == "hub" else str(tmp_path / "set")

    return hold


def card(**metadata):
    return f"---\n{json.dumps(metadata)}\n---\n"


def test_configs_may_be_in_a_yaml_file_of_their_own(holding, streaming):
    configs = [
        {"config_name": "en", "data_files": "en.csv", "default": True},
        {"config_name": "fr", "data_files": "fr*"},
    ]
    name = holding({".huggingface.yaml": json.dumps({"configs": configs}), "en.csv": "id\n1\n", "fr.csv": "id\n2\n"})
    found = [lazyset.load_dataset(name, config, split="train", streaming=streaming) for config in (None, "fr")]
    assert list(map(column, found)) == [[1], [2]]


def test_features_and_sizes_may_be_in_the_older_file(holding, streaming):
    info = {
        "features": {"id": {"num_classes": 2, "names": ["no", "yes"], "id": None, "_type": "ClassLabel"}},
        "splits": {"train": {"name": "train", "num_bytes": 16, "num_examples": 2, "dataset_name": "set"}},
        "download_size": 500,
    }
    name = holding({"dataset_infos.json": json.dumps({"org--set": info}), "train.parquet": ROWS})
    ds = lazyset.load_dataset(name, split="train", streaming=streaming)
    assert ds.features == {"id": ClassLabel(names=["no", "yes"])}
    assert (ds.info.splits["train"].num_examples, ds.info.dataset_size, ds.info.size_in_bytes) == (2, 16, 516)


@pytest.mark.parametrize("content", ["[1]", "{", '{"default": 1}'])
def test_a_damaged_older_file_is_named(holding, content):
    with pytest.raises(CardError, match=r"dataset_infos\.json"):
        lazyset.load_dataset(holding({"dataset_infos.json": content, "train.parquet": ROWS}))


@pytest.mark.parametrize("splits", [3, "train", [{"name": "train", "num_bytes": "many", "num_examples": [1]}]])
def test_sizes_that_make_no_sense_do_not_stop_a_load(holding, streaming, splits):
    name = holding({"README.md": card(dataset_info={"splits": splits, "download_size": "1 MB"}), "a.parquet": ROWS})
    assert column(lazyset.load_dataset(name, split="train", streaming=streaming)) == [0, 1]


def test_a_card_may_have_old_names_of_types(holding, streaming):
    features = [{"name": "a", "dtype": "double"}, {"name": "b", "dtype": "float"}, {"name": "c", "sequence": "utf8"}]
    name = holding({"README.md": card(dataset_info={"features": features}), "a.jsonl": '{"a": 1, "b": 2, "c": ["x"]}'})
    ds = lazyset.load_dataset(name, split="train", streaming=streaming)
    assert ds.features == {"a": Value("float64"), "b": Value("float32"), "c": List(Value("string"))}


@pytest.mark.parametrize("file", [{"a.parquet": ROWS}, {"a.csv": "id\n0\n1\n"}], ids=["parquet", "csv"])
def test_a_cards_column_that_a_file_lacks_is_none(holding, streaming, file):
    features = [{"name": "id", "dtype": "int64"}, {"name": "date", "dtype": "string"}]
    name = holding({"README.md": card(dataset_info={"features": features})} | file)
    ds = lazyset.load_dataset(name, split="train", streaming=streaming)
    assert list(ds) == [{"id": 0, "date": None}, {"id": 1, "date": None}]
    with pytest.raises(SchemaError, match="date"):
        list(lazyset.load_dataset(name, split="train", streaming=streaming, features=ds.features))


def test_sizes_are_measured_where_no_card_tells_them(holding):
    name = holding({"train.parquet": ROWS, "test.parquet": ROWS})
    (builder := lazyset.load_dataset_builder(name)).download_and_prepare()
    for info in (lazyset.load_dataset(name)["test"].info, builder.info):
        assert [split.num_examples for split in info.splits.values()] == [2, 2]
        assert info.dataset_size == sum(split.num_bytes for split in info.splits.values()) > 0
        assert (info.download_size, info.size_in_bytes) == (2 * len(ROWS), 2 * len(ROWS) + info.dataset_size)


def test_a_large_repository_is_listed_only_where_its_config_lies(hub):
    hub.page = 10
    files = {f"{language}/{n}.csv": f"id\n{n}\n" for language in "abcdefgh" for n in range(9)}
    hub.commit("org/set", files | {"README.md": card(configs=[{"config_name": "h", "data_files": "h/*.csv"}])})
    assert column(lazyset.load_dataset("org/set", split="train")) == list(range(9))
    assert hub.used["api"] < 8
