"""HTTP, S3 and the Hub, against servers on loopback."""

import gzip
import json
import os
import pickle
from itertools import chain, cycle, repeat

import numpy as np
import pytest
from helpers import column, load, parquet_bytes, png_bytes, read_in_legs, tar_bytes, zip_bytes

import lazyset
from lazyset.errors import DatasetNotFoundError, RemoteError, SourceChangedError

IDS = list(range(8000))
NOISE = [bytes(row).hex() for row in np.random.default_rng(0).integers(0, 256, (len(IDS), 100), np.uint8)]
LINES = "".join(json.dumps({"id": i, "noise": noise}) + "\n" for i, noise in zip(IDS, NOISE, strict=True)).encode()
FILES = {
    "a.parquet": parquet_bytes({"id": IDS, "noise": NOISE}, row_group_size=1000),
    "a.jsonl": LINES,
    "a.jsonl.gz": gzip.compress(LINES),
    "a.zip": zip_bytes({"a.jsonl": LINES}),
    "a.csv": ("id,noise\n" + "".join(f"{i},{noise}\n" for i, noise in zip(IDS, NOISE, strict=True))).encode(),
    "a.tar": tar_bytes({f"{i}.id": b"%d" % i for i in IDS}),
}


@pytest.mark.parametrize("ranges", [True, False], ids=["ranges", "whole files"])
@pytest.mark.parametrize("name", FILES)
def test_dropped_connections_lose_and_repeat_nothing(web, streaming, name, ranges):
    web.ranges, web.faults = ranges, cycle([None, "cut", 503, "cut", 429, None, None])
    assert column(lazyset.load_dataset(web.put(name, FILES[name]), split="train", streaming=streaming)) == IDS


@pytest.mark.parametrize("ranges", [True, False])
@pytest.mark.parametrize(("kind", "name"), [("parquet", "a.parquet"), ("json", "a.jsonl")])
def test_a_remote_stream_resumes(web, kind, name, ranges):
    web.ranges, url = ranges, web.put(name, FILES[name])
    assert column(read_in_legs(lambda: load(kind, url, True), 3000)) == IDS


def test_only_the_columns_and_row_groups_wanted_are_fetched(web):
    url, size = web.put("a.parquet", FILES["a.parquet"]), len(FILES["a.parquet"])
    reads = [
        lambda: column(load("parquet", url, columns=["id"])) == IDS,
        lambda: column(load("parquet", url, True).remove_columns("noise")) == IDS,
        lambda: column(load("parquet", url, filters=[("id", ">=", 7990)])) == IDS[-10:],
        lambda: column(load("parquet", url, True).skip(7999)) == [7999],
    ]
    for read in reads:
        web.sent = 0
        assert read()
        assert web.sent < size / 5


def test_failures_name_the_url_but_not_its_secrets(web):
    url = web.put("a.jsonl", LINES).replace("//", "//user:hunter2@") + "?signature=hunter2"
    stream = load("json", url, True)
    assert "hunter2" not in json.dumps(stream.state_dict()) + stream.explain()
    for fault, error in ((500, RemoteError), (403, PermissionError), (404, FileNotFoundError)):
        web.faults = repeat(fault)
        with pytest.raises(error, match=r"/a\.jsonl'") as caught:
            list(stream)
        assert "hunter2" not in str(caught.value)


def test_a_remote_file_that_changed_is_named(web):
    ds = load("parquet", web.put("a.parquet", FILES["a.parquet"]))
    web.put("a.parquet", parquet_bytes({"id": IDS, "noise": NOISE[::-1]}, row_group_size=1000))
    with pytest.raises(SourceChangedError, match=r"a\.parquet"):
        ds[0]


def test_headers_are_sent_and_the_token_is_not(web):
    options = {"storage_options": {"headers": {"X-Key": "mine"}}, "token": "hf_secret"}
    assert column(load("json", web.put("a.jsonl", LINES), **options)) == IDS
    assert all(headers["X-Key"] == "mine" and "hf_secret" not in str(headers) for _, _, headers in web.requests)


def test_s3_folders_globs_exports_and_forks(s3, streaming):
    fs, options = s3
    fs.pipe(
        {
            "bucket/set/train.parquet": FILES["a.parquet"],
            "bucket/set/test.parquet": parquet_bytes({"id": [-1], "noise": ["x"]}),
        }
    )
    splits = lazyset.load_dataset("s3://bucket/set", storage_options=options, streaming=streaming)
    if (child := os.fork()) == 0:
        os._exit(column(splits["train"]) != IDS)
    assert os.waitpid(child, 0)[1] == 0
    assert column(pickle.loads(pickle.dumps(splits["test"]))) == [-1]
    load("parquet", "s3://bucket/set/tr*", storage_options=options).to_parquet(
        "s3://bucket/out", storage_options=options, num_shards=2
    )
    assert column(load("parquet", "s3://bucket/out/*.parquet", streaming, storage_options={"s3": options})) == IDS
    fs.pipe("bucket/set/test.parquet", parquet_bytes({"id": [-2], "noise": ["y"]}))
    if streaming:
        with pytest.raises(SourceChangedError, match=r"test\.parquet"):
            list(splits["test"].select_columns("noise"))
    else:
        assert list(splits["test"]) == [{"id": -1, "noise": "x"}]
    assert column(lazyset.load_dataset("s3://bucket/set", split="test", storage_options=options)) == [-2]


def test_s3_media_use_the_datasets_credentials(s3):
    fs, options = s3
    fs.pipe({"bucket/photos/cat/1.png": png_bytes(1), "bucket/photos/dog/2.png": png_bytes(2)})
    ds = lazyset.load_dataset("s3://bucket/photos", split="train", storage_options=options)
    assert [(row["image"].width, row["label"]) for row in ds] == [(1, 0), (2, 1)]


def shards(split, count):
    return {f"data/{split}-{n:05}-of-{count:05}.parquet": parquet_bytes({"id": [n]}) for n in range(count)}


def test_the_hub_lists_in_pages_and_sends_only_the_split_wanted(hub, streaming):
    hub.page = 3
    hub.commit("org/set", shards("train", 8) | shards("test", 2) | {".gitattributes": "*", "README.md": "A card."})
    hub.faults = chain([None, "cut"], repeat(None))
    assert column(lazyset.load_dataset("org/set", split="train", streaming=streaming)) == list(range(8))
    assert not any("/resolve/" in path and "test-" in path for _, path, _ in hub.requests)
    assert lazyset.get_dataset_split_names("org/set") == ["train", "test"]
    assert column(load("parquet", "hf://datasets/org/set/data/test-*", streaming)) == [0, 1]


def test_revisions_and_a_later_push(hub):
    card = "---\nconfigs:\n- {config_name: en, data_files: en/*.csv}\n---\n"
    first = hub.commit("org/set", {"README.md": card, "en/a b#.csv": "id\n1\n"})
    stream = lazyset.load_dataset("org/set", "en", split="train", streaming=True)
    hub.commit("org/set", {"README.md": card, "en/a b#.csv": "id\n2\n"})
    hub.commit("org/set", {"a.csv": "id\n3\n"}, branch="refs/pr/1")
    found = [
        lazyset.load_dataset("org/set", split="train", revision=revision) for revision in (first, None, "refs/pr/1")
    ]
    assert [column(ds) for ds in (stream, *found)] == [[1], [1], [2], [3]]
    assert lazyset.get_dataset_config_names("org/set") == ["en"]


def test_tokens_and_the_hubs_errors(hub):
    hub.commit("org/private", {"cat/1.png": png_bytes(1), "dog/2.png": png_bytes(2)}, token="hf_secret")
    hub.commit("org/gated", shards("train", 1), token="hf_other", gated=True)
    stream = lazyset.load_dataset("org/private", split="train", token="hf_secret", streaming=True)
    assert [row["image"].width for row in stream] == [1, 2]
    assert "hf_secret" not in json.dumps(stream.state_dict()) + stream.explain() + repr(stream.info)
    url = f"{hub.url}/datasets/org/gated/resolve/main/data/train-00000-of-00001.parquet"
    assert column(load("parquet", url, token="hf_other")) == [0]
    cases = [
        ("org/private", "hf_wrong", None, "token="),
        ("org/gated", None, None, "gated"),
        ("org/private", "hf_secret", "v9", "no revision"),
    ]
    for name, token, revision, message in cases:
        with pytest.raises(DatasetNotFoundError, match=message) as caught:
            lazyset.load_dataset(name, token=token, revision=revision)
        assert "hf_" not in str(caught.value)


def test_offline_mode_says_so():
    with pytest.raises(DatasetNotFoundError, match="HF_HUB_OFFLINE"):
        lazyset.load_dataset("org/set")


def test_a_file_system_whose_listings_spell_times_differently(tmp_path, streaming):
    import fsspec

    folder = f"memory:/{tmp_path}"
    for number in (1, 2):
        fsspec.filesystem("memory").pipe(f"{folder}/train.csv", b"id\n%d\n" % number)
        assert column(load("csv", f"{folder}/*.csv", streaming)) == [number]
        assert column(lazyset.load_dataset(folder, split="train", streaming=streaming)) == [number]
