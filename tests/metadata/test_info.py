"""`DatasetInfo`, `Version` and the split objects."""

import copy
import json
import os
import pickle

import pytest

import lazyset
from lazyset.features import Array2D, ClassLabel, Features, Translation, Value
from lazyset.metadata.info import DatasetInfo, Version
from lazyset.metadata.splits import NamedSplit, ReadInstruction, Split, SplitDict, SplitInfo

FEATURES = Features(c=ClassLabel(names=["x"]), a=Array2D((None, 2), "int8"), t=Translation(["en"]))
DESCRIBED = {
    "description": "é",
    "license": "MIT",
    "features": FEATURES.to_dict(),
    "supervised_keys": ["a", "c"],
    "config_name": "c",
    "version": "1.2.3",
    "splits": {"train": {"name": "train", "num_bytes": 1, "num_examples": 200, "shard_lengths": [100, 100]}},
    "download_checksums": {"url": {"num_bytes": 3, "checksum": None}},
    "download_size": 3,
    "task_templates": [],
}


@pytest.mark.parametrize("described", [{}, DESCRIBED])
@pytest.mark.parametrize("pretty", [False, True])
def test_an_info_is_written_as_datasets_writes_it(hf, tmp_path, described, pretty):
    ours, theirs = (kind.from_dict(copy.deepcopy(described)) for kind in (DatasetInfo, hf.DatasetInfo))
    assert repr(ours) == repr(theirs)
    (tmp_path / "theirs").mkdir()
    ours.write_to_directory(tmp_path / "ours[1]", pretty)
    theirs.write_to_directory(str(tmp_path / "theirs"), pretty)
    files = [{path.name: path.read_text() for path in (tmp_path / name).iterdir()} for name in ("ours[1]", "theirs")]
    assert files[0] == files[1]
    assert DatasetInfo.from_directory(tmp_path / "ours[1]") == ours == pickle.loads(pickle.dumps(ours))


def test_an_info_goes_to_a_url_and_a_missing_one_raises(tmp_path):
    info = DatasetInfo.from_dict(DESCRIBED)
    info.write_to_directory("memory://infos/one")
    assert DatasetInfo.from_directory("memory://infos/one") == info
    with pytest.raises(FileNotFoundError):
        DatasetInfo.from_directory(tmp_path)
    with pytest.raises(ValueError, match="Name the folder"):
        DatasetInfo.from_directory("")


def test_plain_fields_are_coerced(hf):
    for features in ({"a": Value("int8")}, hf.Features(a=hf.Value("int8")), {"a": {"dtype": "int8", "_type": "Value"}}):
        assert DatasetInfo(features=features).features.to_dict() == {"a": {"dtype": "int8", "_type": "Value"}}
    for splits in ([{"name": "a", "num_examples": 3}], {"a": {"num_examples": 3}}, {"a": SplitInfo("a", 0, 3)}):
        assert DatasetInfo(splits=splits).splits.to_split_dict() == [SplitInfo("a", num_examples=3)]
    info = DatasetInfo(version={"version_str": "1.0.0", "other": 1}, supervised_keys={"input": "a", "output": "b"})
    assert (info.version.major, info.supervised_keys.output) == (1, "b")


def test_merging_and_updating(hf):
    def program(kind):
        full = kind.from_dict(copy.deepcopy(DESCRIBED))
        groups = [], [None], [full, None, full.copy()], [full, kind(description="e", citation="c"), kind("e")]
        infos = [kind.from_merge(group) for group in groups]
        for ignore_none in (True, False):
            infos.append(full.copy())
            infos[-1].update(kind(citation="c", download_size=9), ignore_none)
        return list(map(repr, infos))

    assert program(DatasetInfo) == program(hf.DatasetInfo)


def test_versions_compare_as_numbers():
    version = Version("1.2.3", "first")
    assert (str(version), version.tuple, hash(version)) == ("1.2.3", (1, 2, 3), hash("1.2.3"))
    assert version == "1.2.3" and version < "1.10.0" and version >= Version("1.2.3") and version not in (3, "x")
    with pytest.raises(ValueError, match="three numbers"):
        Version("1.2")
    with pytest.raises(TypeError):
        version < 3  # noqa: B015


def test_a_split_dict():
    splits = SplitDict(dataset_name="set")
    splits.add(SplitInfo("train", num_examples=200))
    splits[Split.TEST] = SplitInfo("test", num_examples=9)
    assert (splits.total_num_examples, splits[Split.TRAIN].dataset_name) == (209, "set")
    assert splits["train[:10%]+test[-20:]"].num_examples == 29
    assert splits.copy()["train"] is not splits["train"] and copy.deepcopy(splits).dataset_name == "set"
    with pytest.raises(KeyError, match="no split 'dev'"):
        splits["dev"]
    with pytest.raises(ValueError, match="already"):
        splits.add(SplitInfo("train"))
    with pytest.raises(ValueError, match="one name"):
        splits["a"] = SplitInfo("b")


@pytest.mark.parametrize("name", ["train", "all", "a.b", "train[:10]+test"])
def test_a_named_split_is_its_name(hf, name):
    ours, theirs = Split(name), hf.Split(name)
    assert (repr(ours), str(ours), f"{ours}", hash(ours)) == (repr(theirs), name, name, hash(name))
    assert ours == name == theirs == ours != Split.VALIDATION and type(str(ours)) is str
    assert type(pickle.loads(pickle.dumps(ours))) is NamedSplit and json.loads(json.dumps(ours)) == name
    assert os.path.join(ours, "x") == ours + "/x" == f"{name}/x"
    with pytest.raises(TypeError, match="For rows write"):
        ours[:10]


@pytest.mark.parametrize(
    "arguments",
    [
        {},
        {"unit": "%"},
        {"from_": 1, "to": 10},
        {"from_": -7, "unit": "abs"},
        {"from_": 700, "to": 900},
        {"to": 33, "unit": "%"},
        {"from_": -5, "unit": "%", "rounding": "closest"},
        {"from_": 5, "to": 50, "unit": "%", "rounding": "pct1_dropremainder"},
    ],
)
def test_a_read_instruction_selects_the_same_rows(hf, parquet, arguments):
    kinds = ReadInstruction, hf.ReadInstruction
    ours, theirs = (kind("train", **arguments) + kind("test", **arguments) for kind in kinds)
    assert str(ours) == str(theirs) and ReadInstruction.from_spec(str(ours)) == ours
    lengths = {"train": 255, "test": 130}
    ranges = [(own.splitname, own.from_, own.to) for own in theirs.to_absolute(lengths)]
    assert ours.to_absolute(lengths) == ranges
    files = {name: parquet({"id": range(length)}, f"{name}.parquet") for name, length in lengths.items()}
    rows = lazyset.load_dataset("parquet", data_files=files, split=ours)["id"]
    assert rows == [row for _, start, stop in ranges for row in range(start, stop)]


@pytest.mark.parametrize(
    "arguments", [{"rounding": "closest"}, {"unit": "x"}, {"to": 101, "unit": "%"}, {"unit": "%", "rounding": "up"}]
)
def test_a_wrong_read_instruction_is_refused(hf, arguments):
    for kind in (ReadInstruction, hf.ReadInstruction):
        with pytest.raises(ValueError):
            kind("train", **arguments)


def test_sums_and_subsplits_load(parquet):
    files = {"train": parquet({"id": range(10)}), "test": parquet({"id": [10]}, "test.parquet")}

    def rows(split):
        return list(lazyset.load_dataset("parquet", data_files=files, split=split)["id"])

    assert rows(Split.TRAIN + Split.TEST) == rows(Split.ALL) == list(range(11))
    assert list(map(rows, Split.TRAIN.subsplit(3))) == [[0, 1, 2], [3, 4, 5, 6], [7, 8, 9]]
    assert rows(Split.TEST + Split.TRAIN.subsplit(percent=slice(20))) == [10, 0, 1]
    assert Split.TRAIN.subsplit(weighted=[1, 2]) == ("train[0%:33%]", "train[33%:100%]")
    for wrong in (0, 101, [1, 0], slice(0, 9, 2), None):
        with pytest.raises(ValueError):
            Split.TRAIN.subsplit(wrong)
