"""Splits and formats from file names, and dataset cards."""

import json
import re

import pyarrow.compute as pc
import pytest
import yaml
from helpers import column, load

import lazyset
from lazyset import ClassLabel, Image, List, SchemaError, Value
from lazyset.errors import CardError, DatasetGenerationError, DataWarning, OutsideFolderError


@pytest.mark.parametrize(
    "names",
    [
        ["a.csv", "b.csv"],
        ["my_train_1.csv", "dev.csv", "test-0.csv"],
        ["train/a.csv", "train/test.csv", "eval/a.csv"],
        ["data/train-00000-of-00001.csv", "data/extra_split-00000-of-00001.csv", ".hidden/train.csv"],
    ],
)
def test_splits_from_names_agree_with_datasets(same, write, tmp_path, streaming, names):
    for number, name in enumerate(names):
        write(f"set/{name}", f"id\n{number}\n")
    same(lambda lib: dict(lib.load_dataset(str(tmp_path / "set"), streaming=streaming)))


def test_files_that_are_left_out_are_named(write, tmp_path):
    for name in ("train.csv", "sample.csv", "notes.json"):
        write(f"set/{name}", "id\n1\n")
    with pytest.warns(DataWarning) as caught:
        assert lazyset.load_dataset(str(tmp_path / "set")).num_rows == {"train": 1}
    assert [name for name in ("notes.json", "sample.csv") for each in caught if name in str(each.message)] == [
        "notes.json",
        "sample.csv",
    ]


@pytest.mark.parametrize("folder", ["batch[7]", "a b#c", "what?", "100%*"])
def test_odd_paths_mean_themselves(write, tmp_path, streaming, folder):
    path = write(f"{folder}/x[1].csv", "id\n1\n")
    write("batch7/x1.csv", "id\n2\n")
    ways = [
        {"data_files": path},
        {"data_dir": str(tmp_path / folder)},
        {"data_files": str(tmp_path / folder / "*.csv")},
    ]
    assert all(column(lazyset.load_dataset("csv", split="train", streaming=streaming, **way)) == [1] for way in ways)
    assert column(lazyset.load_dataset(path, split="train", streaming=streaming)) == [1]


def test_the_yaml_in_the_error_makes_unrelated_files_load(jsonl, write, tmp_path):
    jsonl("set/birds.json", [{"species": "wren"}])
    jsonl("set/sub/no.json", [{"km": 1094}])
    messages = set()
    for streaming in (False, True):
        with pytest.raises(SchemaError) as caught:
            list(lazyset.load_dataset(str(tmp_path / "set"), split="train", streaming=streaming))
        messages.add(str(caught.value))
        united = lazyset.load_dataset(str(tmp_path / "set"), split="train", streaming=streaming, union_by_name=True)
        assert list(united) == [{"species": "wren", "km": None}, {"species": None, "km": 1094}]
    [message] = messages
    write("set/README.md", message[message.index("---") :])
    assert lazyset.get_dataset_config_names(str(tmp_path / "set")) == ["birds", "sub_no"]
    assert lazyset.load_dataset(str(tmp_path / "set"), "sub_no", split="train")[0] == {"km": 1094}


CARD = """\ufeff---\r
configs:
- config_name: plain
  default: true
  data_files:
  - split: train
    path: [a.csv]
  - split: held.out
    path: "b*.csv"
  sep: "|"
- config_name: other
  data_dir: more
dataset_info:
- config_name: plain
  features:
  - name: y
    dtype: {class_label: {names: {'1': pos, '0': neg}}}
  - {name: n, dtype: float32}
  splits:
  - {name: train, num_examples: 1, num_bytes: 12}
---\r
A card.
"""


def test_a_card_gives_configs_options_and_features(write, tmp_path, streaming):
    for name in ("a.csv", "b1.csv", "more/test.csv"):
        write(f"set/{name}", "n|y\n1|pos\n")
    write("set/README.md", CARD)
    folder = str(tmp_path / "set")
    splits = lazyset.load_dataset(folder, streaming=streaming)
    assert {name: list(ds) for name, ds in splits.items()} == {
        name: [{"y": 1, "n": 1.0}] for name in ("train", "held.out")
    }
    assert (lazyset.get_dataset_default_config_name(folder), lazyset.get_dataset_split_names(folder, "other")) == (
        "plain",
        ["test"],
    )
    infos = lazyset.get_dataset_infos(folder)
    assert (infos["plain"].splits["train"].num_examples, infos["other"].features["y"]) == (1, Value("string"))
    with pytest.raises(ValueError, match=r"no config 'nope'.*\['plain', 'other'\]"):
        lazyset.load_dataset(folder, "nope")


def test_card_features_as_datasets_writes_them(hf, write, tmp_path):
    theirs = hf.Features(
        {"l": hf.List(hf.Value("int8"), 2), "s": {"x": hf.List({"y": hf.ClassLabel(names=["n"])})}, "i": hf.Image()}
    )
    write("set/README.md", f"---\n{yaml.safe_dump({'dataset_info': {'features': theirs._to_yaml_list()}})}---\n")
    write("set/a.jsonl", "{}\n")
    expected = {"l": List(Value("int8"), 2), "s": {"x": List({"y": ClassLabel(names=["n"])})}, "i": Image()}
    assert lazyset.load_dataset(str(tmp_path / "set"), split="train").features == expected


LAUGHS = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 60))


@pytest.mark.parametrize(
    ("source", "error", "message"),
    [
        (LAUGHS, CardError, "expands"),
        ("a: &a [*a]\n", CardError, "expands"),
        ("a: " + "[" * 500 + "\n", CardError, "nests"),
        ("a: " + "x" * (5 << 20) + "\n", CardError, "larger"),
        ("a: !!python/object/apply:len [[]]\n", CardError, "invalid"),
        ("configs: [1]\n", CardError, "config_name"),
        ("dataset_info: {features: [{name: a, dtype: unheard_of}]}\n", CardError, "features="),
        ("configs: [{config_name: default, data_files: ../outside.csv}]\n", OutsideFolderError, "outside"),
        ("configs: [{config_name: default, data_dir: /}]\n", OutsideFolderError, "outside"),
        ("configs: [{config_name: default, data_files: 'memory://a.csv'}]\n", OutsideFolderError, "outside"),
    ],
    ids=range(10),
)
def test_a_bad_card_is_refused(write, tmp_path, source, error, message):
    write("set/README.md", f"---\n{source}---\n")
    write("set/a.csv", "a\n1\n")
    with pytest.raises(error, match=f"README.md.*{message}"):
        lazyset.load_dataset(str(tmp_path / "set"))


@pytest.mark.parametrize(
    "filters", [[("id", ">", 96), ("id", "!=", 98)], (pc.field("id") > 96) & (pc.field("id") != 98)]
)
def test_parquet_columns_and_filters(parquet, streaming, filters):
    path = parquet({"id": range(100), "twice": range(0, 200, 2)}, row_group_size=10)
    assert list(load("parquet", path, streaming, columns=["twice"], filters=filters)) == [
        {"twice": 194},
        {"twice": 198},
    ]
    with pytest.raises(ValueError, match="nope"):
        load("parquet", path, streaming, filters=[("nope", "=", 1)])


def test_a_damaged_row_group_is_named_and_a_bad_file_can_be_passed_over(parquet, write, tmp_path, streaming):
    path = parquet({"text": [f"row {n}" for n in range(2000)]}, row_group_size=1000)
    content = (tmp_path / "rows.parquet").read_bytes()
    damaged = write(
        "damaged.parquet", content[: len(content) * 5 // 8] + b"\xff" * 900 + content[len(content) * 5 // 8 + 900 :]
    )
    with pytest.raises(DatasetGenerationError, match=re.escape("damaged.parquet', row group 1")):
        list(load("parquet", damaged, streaming))
    with pytest.warns(DataWarning, match="cut.parquet"):
        assert (
            len(list(load("parquet", [write("cut.parquet", content[:-9]), path], streaming, on_bad_files="warn")))
            == 2000
        )


def test_a_stream_takes_a_percentage_only_where_it_knows_its_length(parquet, jsonl):
    def ids(kind, path, split):
        return column(lazyset.load_dataset(kind, data_files=path, split=split, streaming=True))

    assert ids("parquet", parquet({"id": range(20)}), "train[-10%:]+train[:1]") == [18, 19, 0]
    with pytest.raises(ValueError, match="does not know its length"):
        ids("json", jsonl("a.jsonl", [{"id": 1}]), "train[:50%]")


def test_a_cards_options_hold_for_other_files_and_its_notes_are_passed_over(write, tmp_path, streaming):
    write("set/README.md", "---\nconfigs: [{config_name: x, data_files: a.csv, sep: '~', language: en}]\n---\n")
    write("set/b.csv", "a~b\n3~4\n")
    with pytest.warns(DataWarning, match="language"):
        assert list(load(str(tmp_path / "set"), "b.csv", streaming)) == [{"a": 3, "b": 4}]


def test_a_glob_passes_over_special_folders_that_it_does_not_spell(write, tmp_path, streaming):
    for number, name in enumerate(["a.json", "state.json", "x/b.json", "__MACOSX/c.json", ".old/d.json", ".e.json"]):
        write(f".data/{name}", f'{{"id": {number}}}')

    def ids(pattern):
        return column(load("json", f"{tmp_path}/.data/{pattern}", streaming))

    assert ids("**/*.json") == ids("") == [0, 1, 2]
    assert [ids("__*/*.json"), ids(".old/*"), ids(".*.json")] == [[3], [4], [5]]
    assert column(lazyset.load_dataset(str(tmp_path / ".data"), split="train", streaming=streaming)) == [0, 1, 2]
    write(".data/config.json", '{"id": 6}')
    with pytest.warns(DataWarning, match="config.json' was left out"):
        assert ids("*.json") == [0, 1]
    assert ids("**/config.json") == [6]


def test_a_glob_that_matches_nothing_beside_one_that_does(write, tmp_path, streaming):
    path = write("a.csv", "id\n1\n")
    with pytest.warns(DataWarning, match="No file matches.*zz"):
        assert column(load("csv", [path, f"{tmp_path}/zz/*.csv"], streaming)) == [1]
    with pytest.raises(FileNotFoundError, match=r"zz\.csv"):
        load("csv", [path, f"{tmp_path}/zz.csv"], streaming)


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["train/train/a", "train/car/a", "test/train/a"], {"train": [1, 0], "test": [2]}),
        (["training_data/train", "training_data/test"], {"train": [0], "test": [1]}),
        (["train_test/train/a", "train_test/test/a"], {"train": [0], "test": [1]}),
        (["train/a", "train/dev_notes", "train/test_notes"], {"train": [0, 1, 2]}),
        (["test/a", "test/b"], {"test": [0, 1]}),
    ],
)
def test_split_words_at_several_depths(write, tmp_path, streaming, names, expected):
    for number, name in enumerate(names):
        write(f"set/{name}.csv", f"id\n{number}\n")
    splits = lazyset.load_dataset(str(tmp_path / "set"), streaming=streaming)
    assert {name: column(ds) for name, ds in splits.items()} == expected


def test_a_folder_with_a_loading_script_is_refused(write, tmp_path, streaming):
    write("set/set.py", "")
    write("set/urls.txt", "u\n")
    with pytest.raises(FileNotFoundError, match=r"set\.py.*loading script.*data_files="):
        lazyset.load_dataset(str(tmp_path / "set"), streaming=streaming)
    assert list(load(str(tmp_path / "set"), "urls.txt", streaming)) == [{"text": "u"}]


def test_card_features_such_as_arrays_and_translations_are_read(hf, write, jsonl, tmp_path, streaming):
    theirs = hf.Features(
        t=hf.Translation(["fr", "en"]), v=hf.TranslationVariableLanguages(["en"]), a=hf.Array2D((1, 2), "float32")
    )
    described = json.loads(json.dumps({"dataset_info": {"features": theirs._to_yaml_list()}}))
    write("set/README.md", f"---\n{yaml.safe_dump(described)}---\n")
    row = {"t": {"en": "a", "fr": "b"}, "v": {"language": ["en"], "translation": ["x"]}, "a": [[1.0, 2.0]]}
    jsonl("set/a.jsonl", [row])
    ds = lazyset.load_dataset(str(tmp_path / "set"), split="train", streaming=streaming)
    assert (list(ds), ds.features["a"]) == ([row], lazyset.Array2D((1, 2), "float32"))
