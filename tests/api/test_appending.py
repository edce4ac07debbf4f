"""`mode="append"`, and shards of text. `datasets` opens each result too."""

import os
import shutil
import uuid
import warnings
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, count
from pathlib import Path

import pytest
from helpers import column
from test_saving import ids, killed_at, tree

import lazyset
from lazyset import ClassLabel, Dataset, DatasetDict, load_from_disk
from lazyset.errors import DataWarning, SchemaError

KINDS = ["parquet", "json", "csv", "saved"]


def put(rows, kind, folder, **options):
    return (rows.save_to_disk if kind == "saved" else getattr(rows, f"to_{kind}"))(folder, **options)


def back(kind, folder, lib=lazyset, **options):
    if kind == "saved":
        return lib.load_from_disk(str(folder), **options)
    return lib.load_dataset(
        str(folder), split="train", cache_dir=f"{os.environ['LAZYSET_CACHE']}/{uuid.uuid4()}", **options
    )


def shards(folder):
    return {path.name: (path.stat().st_ino, path.read_bytes()) for path in folder.glob("*-of-*")}


@pytest.mark.parametrize("kind", KINDS)
def test_many_appends_keep_order_and_old_shards_until_a_plain_export(hf, tmp_path, kind):
    put(ids(0, 1, 2), kind, folder := tmp_path / "out", num_shards=3)
    for week in range(1, 13):
        before = shards(folder)
        put(ids(*range(3 * week, 3 * week + 3)), kind, folder, num_shards=week % 3 or None, mode="append")
        assert before.items() < shards(folder).items()
    before = shards(folder)
    put(ids(1).take(0), kind, folder, mode="a")
    assert shards(folder) == before
    assert column(back(kind, folder)) == column(back(kind, folder, hf)) == list(range(39))
    put(ids(7), kind, folder, num_shards=1, mode="w")
    assert len(shards(folder)) == 1 and column(back(kind, folder, hf)) == [7]


@pytest.mark.parametrize("kind", KINDS)
def test_workers_and_streams_append(hf, tmp_path, kind):
    put(ids(*range(50)), kind, folder := tmp_path / "out", max_shard_size=100, num_proc=2, mode="append")
    put(ids(*range(50, 60)), kind, folder, num_shards=3, num_proc=2, mode="append")
    rest = ids(*range(60, 90))
    put(rest if kind == "saved" else rest.to_iterable_dataset(), kind, folder, max_shard_size=100, mode="append")
    assert column(back(kind, folder)) == column(back(kind, folder, hf)) == list(range(90))


@pytest.mark.parametrize("kind", KINDS)
def test_features_must_fit_but_order_and_empty_columns_are_free(hf, tmp_path, kind):
    put(Dataset.from_dict({"id": [0], "text": ["a"]}), kind, folder := tmp_path / "out", mode="append")
    before, same = tree(folder), Dataset.from_dict({"id": [1], "text": ["b"]})
    for rows, problem in [
        (ids(1), "lack the column 'text'"),
        (same.add_column("more", [1]), "add the column 'more'"),
        (same.cast_column("id", ClassLabel(2)), "column 'id' is ClassLabel"),
    ]:
        with pytest.raises(SchemaError, match=problem):
            put(rows, kind, folder, mode="append")
    assert tree(folder) == before
    put(Dataset.from_dict({"text": ["b"], "id": [1]}), kind, folder, mode="append")
    put(Dataset.from_dict({"text": [None], "id": [2]}), kind, folder, mode="append")
    # pandas takes a file's column without values for floats.
    typed = {"features": same.to_hf().features} if kind == "csv" else {}
    assert back(kind, folder)[:] == back(kind, folder, hf, **typed)[:] == {"id": [0, 1, 2], "text": ["a", "b", None]}


def test_text_from_elsewhere_is_checked_by_its_columns(write, tmp_path):
    write("out/train-00000-of-00001.csv", "a,id\nx,0\n")
    with pytest.raises(SchemaError, match="lack the column 'a'"):
        ids(1).to_csv(tmp_path / "out", mode="append")
    ids(1).add_column("a", ["y"]).to_csv(tmp_path / "out", mode="append")
    assert (tmp_path / "out/train-00001-of-00002.csv").read_text() == "a,id\ny,1\n"


@pytest.mark.parametrize(
    ("kind", "options", "ending"),
    [("json", {"compression": "gzip"}, "jsonl.gz"), ("json", {"lines": False}, "json"), ("csv", {"sep": "\t"}, "tsv")],
)
def test_each_shard_of_text_is_a_whole_file(tmp_path, kind, options, ending):
    rows = ids(*range(6)).add_column("text", list("abcdef"))
    put(rows, kind, tmp_path, num_shards=3)
    put(rows, kind, tmp_path, num_shards=2, **options)
    assert sorted(shards(tmp_path)) == [f"train-0000{n}-of-00002.{ending}" for n in range(2)]
    assert back(kind, tmp_path)[:] == rows[:]


@pytest.mark.parametrize("name", ["part-0.parquet", "train.parquet", "day=1/0.parquet"])
def test_an_append_does_not_hide_data_with_other_names(tmp_path, name):
    ids(0).to_parquet(tmp_path / "out" / name)
    with pytest.raises(ValueError, match=f"{name}', which is not named as a shard"):
        ids(1).to_parquet(tmp_path / "out", mode="append")
    assert back("parquet", tmp_path / "out")["id"] == [0]


def test_an_append_may_stand_beside_another_split(tmp_path):
    ids(0).to_parquet(tmp_path / "out/test.parquet")
    ids(1).to_parquet(tmp_path / "out", mode="append")
    assert back("parquet", tmp_path / "out")["id"] == [1]


def test_what_cannot_be_appended_to(tmp_path):
    with pytest.raises(ValueError, match="folder"):
        ids(1).to_parquet(tmp_path / "rows.parquet", mode="append")
    with pytest.raises(ValueError, match="'overwrite' or 'append'"):
        ids(1).save_to_disk(tmp_path / "saved", mode="add")
    assert not os.listdir(tmp_path)
    ids(1).save_to_disk(tmp_path / "saved")
    with pytest.raises(ValueError, match="holds a Dataset,"):
        DatasetDict(train=ids(2)).save_to_disk(tmp_path / "saved", mode="append")
    (tmp_path / "train-99999-of-100000.csv").write_text("id\n0\n")
    with pytest.raises(ValueError, match="100000 shards"):
        ids(1).to_csv(tmp_path, mode="append")


def test_a_save_of_either_library_can_be_appended_to_itself(hf, tmp_path):
    shutil.copytree(Path(__file__).parents[1] / "samples/saved_v1", ours := tmp_path / "ours")
    hf.DatasetDict(train=hf.Dataset.from_dict({"id": [1, 2]})).save_to_disk(theirs := tmp_path / "theirs")
    for folder in (ours, theirs):
        before = load_from_disk(folder)
        before.save_to_disk(folder, mode="append")
        for name, ds in load_from_disk(folder).items():
            assert repr(ds.to_list()) == repr(before[name].to_list() * 2)
            assert ds._fingerprint != before[name]._fingerprint
            assert len(hf.load_from_disk(folder)[name]) == len(ds)


def test_a_kill_at_any_step_of_an_append_to_a_save_adds_all_or_nothing(hf, tmp_path):
    def read(lib, folder):
        return {name: column(ds) for name, ds in lib.load_from_disk(folder).items()}

    old = {"train": [1], "test": [2], "other": [3]}
    new = {"train": [1, 4, 5], "test": [2, 6], "other": [3], "extra": [7]}
    more = DatasetDict(train=ids(4, 5), test=ids(6), extra=ids(7))
    for step in count():
        DatasetDict({name: ids(*own) for name, own in old.items()}).save_to_disk(folder := tmp_path / str(step))
        if not killed_at(step, lambda to=folder: more.save_to_disk(to, num_shards={"train": 2}, mode="append")):
            break
        assert (found := read(lazyset, folder)) == (new if step else old)
        assert all(read(hf, folder)[name] in (old[name], new[name]) for name in old)
        DatasetDict(test=ids(8)).save_to_disk(folder, mode="append")
        assert read(lazyset, folder) == read(hf, folder) == found | {"test": found["test"] + [8]}
        assert not list(chain(folder.glob(".*.draft/*"), folder.glob(".*.json")))
    assert step > 8 and read(hf, folder) == new


def test_a_killed_append_of_shards_is_whole_or_taken_back_by_the_next(hf, tmp_path):
    for step in count():
        ids(0, 1).to_parquet(folder := tmp_path / str(step), num_shards=2)
        if not killed_at(step, lambda to=folder: ids(2, 3, 4).to_parquet(to, num_shards=3, mode="append")):
            break
        found = column(back("parquet", folder))
        assert found == column(back("parquet", folder, hf)) == list(range(max(2, len(found))))
        with warnings.catch_warnings(record=True, action="always", category=DataWarning) as said:
            ids(9).to_parquet(folder, mode="append")
        assert bool(said) == (2 < len(found) < 5)
        assert column(back("parquet", folder)) == ([0, 1, 2, 3, 4, 9] if len(found) == 5 else [0, 1, 9])
        assert not list(chain(folder.glob(".*.draft/*"), folder.glob(".*.json")))
    assert step > 4


@pytest.mark.parametrize("kind", KINDS)
def test_appends_at_the_same_time_lose_nothing(tmp_path, kind):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: put(ids(n, n), kind, tmp_path / "out", num_shards=2, mode="append"), range(16)))
    found = column(back(kind, tmp_path / "out"))
    assert found[::2] == found[1::2] and sorted(found[::2]) == list(range(16))


@pytest.mark.parametrize("kind", ["parquet", "saved"])
def test_on_an_object_store_an_append_waits_for_another_or_fails(s3, setting, kind):
    setting(retry_wait=0.05)
    (fs, options), url = s3, f"s3://bucket/{uuid.uuid4().hex}"

    def append(n):
        try:
            put(ids(n), kind, url, mode="append", storage_options=options)
        except FileExistsError as error:
            assert "Another append" in str(error)
            return []
        return [n]

    assert append(0) + append(1) == [0, 1]
    with ThreadPoolExecutor(3) as pool:
        added = [n for own in pool.map(append, range(2, 5)) for n in own]
    fs.pipe(f"{url}/.{uuid.uuid4().hex}.claim", b"")
    assert append(9) == []
    found = column(back(kind, url, storage_options=options))
    assert found[:2] == [0, 1] and sorted(found[2:]) == added


def test_shards_of_another_format_are_not_appended_to(tmp_path):
    rows = Dataset.from_dict({"n": [1, 2]})
    rows.to_json(tmp_path / "out", num_shards=1)
    with pytest.raises(ValueError, match=r"00001.jsonl?', and a folder loads in one format"):
        rows.to_parquet(tmp_path / "out", mode="append")
    assert not list(tmp_path.glob("out/*.parquet"))
