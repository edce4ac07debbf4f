"""`push_to_hub`, through the Hub's own client against a stand-in on loopback. Both libraries load what was pushed."""

import json
import os
import socket
import traceback
import uuid
from contextlib import suppress

import pytest
import yaml
from helpers import assert_identical, column, parquet_bytes, png_bytes
from huggingface_hub.errors import HfHubHTTPError
from test_saving import ids, varied

import lazyset
from lazyset import Dataset, DatasetDict, Image, IterableDatasetDict
from lazyset.errors import MediaError

REPO = "org/set"


@pytest.fixture(autouse=True)
def only_loopback(monkeypatch):
    def look_up(host, *args, resolve=socket.getaddrinfo, **kwargs):
        return resolve(host, *args, **kwargs) if host == "127.0.0.1" else pytest.fail(f"{host} was looked up.")

    monkeypatch.setattr(socket, "getaddrinfo", look_up)


@pytest.fixture
def loaded(hf_online, tmp_path):
    """The ids of each split, once both libraries have agreed on its rows."""

    def load(*config, name=REPO, **options):
        ours = lazyset.load_dataset(name, *config, **options)
        theirs = hf_online.load_dataset(name, *config, cache_dir=str(tmp_path / uuid.uuid4().hex), **options)
        assert_identical(dict(ours), dict(theirs))
        return {split: column(ds) for split, ds in ours.items()}

    return load


def card(hub, name=REPO):
    return yaml.safe_load(hub.files_of(name)["README.md"].decode().split("---\n")[1])


def shards(hub):
    return sorted(path for path in hub.files_of(REPO) if path.endswith(".parquet"))


@pytest.mark.parametrize("sizes", [{}, {"num_shards": 2}, {"max_shard_size": 1}])
def test_every_feature_arrives_with_its_media(hub, loaded, write, streaming, sizes):
    ds = varied(lazyset, picture := write("a.png", png_bytes())).with_format("numpy")
    ds = ds.to_iterable_dataset() if streaming else ds
    commit = ds.push_to_hub(REPO, commit_message="Add", commit_description="Why", **sizes)
    os.remove(picture)
    count = {"num_shards": 2, "max_shard_size": 3}.get(next(iter(sizes), None), 1)
    assert shards(hub) == [f"data/test-{n:05}-of-{count:05}.parquet" for n in range(count)]
    assert (hub.messages, commit.oid) == ([("Add", "Why")], hub.repositories[REPO]["refs"]["main"])
    assert loaded() == {"test": [1, 2, None]}
    back = lazyset.load_dataset(REPO, split="test")
    assert back.features == ds.features
    assert back[0]["image"] == back[0]["turns"][1]["image"] == {"bytes": png_bytes(), "path": "a.png"}


def test_the_files_and_the_card_are_those_of_datasets(hub, hf, loaded):
    def pushes(lib):
        name, rows = f"org/{lib.__name__}", lib.Dataset.from_dict({"id": [1, 2, 3]})
        for push in (
            lambda: rows.push_to_hub(name, "en", num_shards=3),
            lambda: rows.push_to_hub(name, "en", split="test"),
            lambda: rows.select([0]).push_to_hub(name, "en", num_shards=1),
            lambda: lib.DatasetDict(a=rows, b=rows).push_to_hub(
                name, "fr", data_dir="x/fr", num_shards={"a": 2, "b": 1}
            ),
            lambda: lib.DatasetDict(b=rows).push_to_hub(name, "fr", True, "x/fr"),
        ):
            push()
            infos = card(hub, name)["dataset_info"]
            for info in infos if isinstance(infos, list) else [infos]:
                splits = sorted((split["name"], split["num_examples"], split["num_bytes"]) for split in info["splits"])
                yield info["config_name"], info["features"], splits, info["dataset_size"]
            yield card(hub, name)["configs"], sorted(hub.files_of(name))

    assert list(pushes(lazyset)) == list(pushes(hf))
    assert loaded(name="org/datasets") == loaded(name="org/lazyset") == {"b": [1, 2, 3]}


def test_dicts_of_datasets_and_of_streams(hub, loaded, streaming):
    rows = Dataset.from_dict({"id": [1, 2, 3], "text": list("abc")})
    splits = {"train": rows, "dev": rows.select_columns(["text", "id"]).take(1)}
    if streaming:
        splits = {name: ds.to_iterable_dataset().map(lambda row: row) for name, ds in splits.items()}
    (IterableDatasetDict if streaming else DatasetDict)(splits).push_to_hub(REPO, num_shards={"train": 2})
    assert loaded() == {"train": [1, 2, 3], "dev": [1]}
    assert (len(shards(hub)), len(hub.messages)) == (3, 1)
    assert card(hub)["dataset_info"]["download_size"] == sum(len(hub.files_of(REPO)[path]) for path in shards(hub))


CARD = """---
license: mit
pretty_name: Café
configs:
- config_name: old
  data_files: old/*.parquet
  default: true
- config_name: en
  description: English
  data_dir: first
  data_files:
  - {split: train, path: train-*}
  - {split: dev, path: dev.parquet}
---
# My set

Some text.\r
---
More.
"""


def test_the_card_keeps_its_text_and_other_configs(hub, loaded):
    paths = ["old/a.parquet", "first/dev.parquet", "first/train-00000-of-00001.parquet", "en/train-notes/keep.parquet"]
    hub.commit(REPO, {"README.md": CARD} | dict.fromkeys(paths, parquet_bytes({"id": [0]})))
    ids(1).push_to_hub(REPO, "en")
    assert (loaded(), loaded("en")) == ({"train": [0]}, {"train": [1], "dev": [0]})
    assert shards(hub) == sorted({*paths, "en/train-00000-of-00001.parquet"} - {paths[2]})
    ids(2).push_to_hub(REPO, "en", set_default=True)
    ids(3).push_to_hub(REPO, "en", split="dev")
    assert (loaded(), loaded("old")) == ({"train": [2], "dev": [3]}, {"train": [0]})
    assert hub.files_of(REPO)["README.md"].decode().endswith("---\n# My set\n\nSome text.\r\n---\nMore.\n")
    assert (card(hub)["pretty_name"], card(hub)["configs"][1]["description"]) == ("Café", "English")


@pytest.mark.parametrize("config", ["default", "other"])
def test_splits_that_no_card_names_stay(hub, loaded, config):
    hub.commit(REPO, {"README.md": "Text", "data/train-00000-of-00001.parquet": parquet_bytes({"id": [0]})})
    ids(1).push_to_hub(REPO, config, split="test")
    assert loaded() | loaded(config) == {"train": [0], "test": [1]}


def test_the_older_file_of_sizes_does_not_contradict_the_card(hub, loaded):
    sizes = {"splits": {"train": {"name": "train", "num_examples": 9}}}
    hub.commit(REPO, {"dataset_infos.json": json.dumps({"org--set": sizes})})
    ids(1).push_to_hub(REPO)
    assert loaded() == {"train": [1]}


def test_branches_and_pull_requests(hub, loaded):
    ids(1).push_to_hub(REPO)
    ids(2).push_to_hub(REPO, revision="work/new")
    proposed = ids(3).push_to_hub(REPO, create_pr=True)
    ids(4).push_to_hub(REPO, split="test", revision=proposed.pr_revision)
    found = [loaded(revision=revision) for revision in (None, "work/new", "refs/pr/1")]
    assert found == [{"train": [1]}, {"train": [2]}, {"train": [3], "test": [4]}]


def test_private_repositories_and_names_without_an_owner(hub, loaded):
    for number in (1, 2):
        ids(number).push_to_hub("mine", private=True, token="hf_secret")
    assert loaded(name="me/mine", token="hf_secret") == {"train": [2]}
    with pytest.raises(FileNotFoundError):
        lazyset.load_dataset("me/mine")


def test_the_same_rows_again_make_no_commit(hub):
    assert ids(1).push_to_hub(REPO).oid == ids(1).push_to_hub(REPO).oid


def test_shards_that_the_hub_wants_within_the_commit(hub, loaded):
    hub.large = ()
    ids(1, 2).push_to_hub(REPO, num_shards=2)
    assert loaded() == {"train": [1, 2]}


def test_shards_are_sized_after_embedding_and_sent_one_at_a_time(hub, web, write, cache):
    paths = [write(f"{n}.png", bytes([n]) * 10_000) for n in range(7)] + [web.put("7.png", bytes([7]) * 10_000)]
    ds, on_disk = Dataset.from_dict({"image": paths}).cast_column("image", Image(decode=False)), []
    hub.before = lambda request: request.command == "PUT" and on_disk.append(len(list(cache.rglob("*.parquet"))))
    ds.push_to_hub(REPO, max_shard_size="25kB")
    assert on_disk == [1] * 4
    assert [row["image"]["bytes"][-1] for row in lazyset.load_dataset(REPO, split="train")] == list(range(8))
    ds.push_to_hub(REPO, max_shard_size="25kB", embed_external_files=False)
    links = lazyset.load_dataset(REPO, split="train")
    assert (len(shards(hub)), column(links, "image")) == (1, [{"bytes": None, "path": path} for path in paths])
    with pytest.raises(MediaError, match="cast_column"):  # Data from the Hub cannot have a local file uploaded.
        DatasetDict(mine=ds, theirs=links).push_to_hub("org/copy")


@pytest.mark.parametrize("fault", ["function", "upload", "commit"])
def test_a_push_that_fails_midway_changes_nothing(hub, loaded, numbers, cache, fault):
    ids(1, 2).push_to_hub(REPO, num_shards=2)
    before, rows = hub.files_of(REPO), numbers
    if fault == "function":
        rows = numbers.to_iterable_dataset().map(
            lambda row: 1 / (row["id"] - 19_000) and row, features=numbers.features
        )

    def refuse(request):
        if {"upload": request.command == "PUT" and len(hub.objects) > 3, "commit": "/commit/" in request.path}.get(
            fault
        ):
            request.send(400, {"error": "No."})
            return True
        return False

    hub.before = refuse
    with pytest.raises({"function": ZeroDivisionError, "upload": RuntimeError, "commit": HfHubHTTPError}[fault]):
        rows.push_to_hub(REPO, max_shard_size="50kB")
    assert hub.files_of(REPO) is before
    assert not list(cache.rglob("*.parquet"))
    assert loaded() == {"train": [1, 2]}


def test_a_commit_that_comes_in_between_is_kept(hub, loaded, setting):
    setting(retry_wait=0.001)

    def overtake(request):
        if "/commit/" in request.path and "README.md" not in hub.files_of(REPO):
            hub.commit(REPO, {"README.md": "Just written."})

    hub.before = overtake
    ids(1).push_to_hub(REPO)
    assert hub.files_of(REPO)["README.md"].endswith(b"---\nJust written.")
    assert loaded() == {"train": [1]}


@pytest.mark.parametrize("ending", ["", "\n", "é"])
def test_a_token_is_never_in_an_error(hub, ending):
    token = f"hf_{uuid.uuid4().hex}"
    hub.before = lambda request: request.send(403, {"error": f"Bad {request.headers['Authorization']}"})
    with pytest.raises((OSError, ValueError)) as raised:
        ids(1).push_to_hub(REPO, token=token + ending)
    assert token not in "".join(traceback.format_exception(raised.value))


@pytest.mark.parametrize(
    ("push", "words"),
    [
        (lambda: ids(1).push_to_hub("buckets/org/set"), "to_parquet"),
        (lambda: ids(1).push_to_hub(REPO, "data"), "config"),
        (lambda: ids(1).push_to_hub(REPO, split="a-b"), "split"),
        (lambda: ids(1).push_to_hub(REPO, data_dir="../up"), "outside"),
        (lambda: ids(1).push_to_hub(REPO, data_dir="*"), "glob"),
        (lambda: ids(1).push_to_hub(REPO, max_shard_size=9, num_shards=1), "not both"),
        (lambda: ids(1).push_to_hub(REPO, private=True), "public"),
        (lambda: ids("a").push_to_hub(REPO, split="test"), "features"),
        (lambda: ids(1).push_to_hub(REPO, "en", data_dir="data"), "data_dir"),
        (lambda: ids(1).push_to_hub(REPO, "en", set_default=True), "Rename"),
        (lambda: ids(1).push_to_hub(REPO, data_dir="ignored"), "gitignore"),
        (lambda: DatasetDict(a=ids(1), b=ids("a")).push_to_hub(REPO), "same features"),
        (lambda: DatasetDict(a=ids(1)).push_to_hub(REPO, num_shards=2), "each split"),
        (lambda: DatasetDict().push_to_hub(REPO), "nothing"),
    ],
)
def test_a_refused_push_uploads_nothing(hub, push, words):
    hub.commit(REPO, {".gitignore": "ignored/*"})
    ids(0).push_to_hub(REPO)
    with pytest.raises(ValueError, match=words):
        push()
    assert len(hub.objects) == len(hub.messages) == 1


@pytest.fixture
def small_commits(hub, monkeypatch):
    hub.MOST_OPERATIONS = 4
    monkeypatch.setattr("lazyset.io.hub.upload._MOST_OPERATIONS", 4)
    yield
    del hub.MOST_OPERATIONS


def commits(hub):
    return list(hub.repositories[REPO]["commits"])


def test_many_shards_go_in_commits_of_the_size_that_the_hub_advises(hub):
    for rows in (range(60), range(1, 102)):
        hub.renew()
        ids(*rows).push_to_hub(REPO, num_shards=len(rows))
        assert column(lazyset.load_dataset(REPO, split="train", streaming=True)) == list(rows)
        assert shards(hub) == [f"data/train-{n:05}-of-{len(rows):05}.parquet" for n in range(len(rows))]


@pytest.mark.parametrize("before", ["pushed", "as many", "without a card", "beside another split"])
def test_a_reader_of_any_commit_of_a_big_push_has_all_old_or_all_new_rows(hub, loaded, small_commits, before):
    old, new = {"train": list(range(5 if before == "as many" else 3))}, list(range(10, 15))
    ids(*old["train"]).push_to_hub(REPO, num_shards=len(old["train"]))
    if before == "without a card":
        hub.commit(REPO, {path: hub.files_of(REPO)[path] for path in shards(hub)})
    if before == "beside another split":
        ids(7).push_to_hub(REPO, split="test")
        old["test"] = [7]
    start = len(commits(hub))
    assert ids(*new).push_to_hub(REPO, num_shards=5).oid == commits(hub)[-1]
    seen = [loaded(revision=commit) for commit in commits(hub)[start:]]
    assert seen == [old] * seen.count(old) + [old | {"train": new}] * (len(seen) - seen.count(old))
    assert seen[-1]["train"] == new
    assert [path for path in shards(hub) if "train" in path] == [
        f"data/train-0000{n}-of-00005.parquet" for n in range(5)
    ]


def test_a_big_first_push_shows_no_rows_until_it_has_all(hub, small_commits):
    ids(*range(5)).push_to_hub(REPO, num_shards=5)
    for commit in commits(hub):
        with suppress(FileNotFoundError):
            assert column(lazyset.load_dataset(REPO, split="train", revision=commit)) == list(range(5))


@pytest.mark.parametrize("made", range(1, 7))
def test_a_big_push_that_is_interrupted_leaves_whole_rows_and_the_next_tidies_up(hub, loaded, small_commits, made):
    ids(0, 1, 2).push_to_hub(REPO, num_shards=3)
    hub.before = lambda request: "/commit/" in request.path and len(hub.messages) > made and request.send(400, {})
    with pytest.raises(HfHubHTTPError):
        ids(*range(5)).push_to_hub(REPO, num_shards=5)
    assert loaded()["train"] in ([0, 1, 2], [0, 1, 2, 3, 4])
    hub.before = lambda request: False
    ids(9).push_to_hub(REPO)
    assert (loaded(), shards(hub)) == ({"train": [9]}, ["data/train-00000-of-00001.parquet"])


def test_a_big_push_makes_one_pull_request(hub, loaded, small_commits):
    ids(9).push_to_hub(REPO)
    proposed = ids(*range(5)).push_to_hub(REPO, num_shards=5, create_pr=True)
    refs = hub.repositories[REPO]["refs"]
    assert (list(refs), proposed.pr_revision, proposed.oid) == (["main", "refs/pr/1"], "refs/pr/1", refs["refs/pr/1"])
    assert (loaded(), loaded(revision="refs/pr/1")) == ({"train": [9]}, {"train": [0, 1, 2, 3, 4]})


@pytest.mark.parametrize("step", ["/create", "/tree/", "/preupload/", "/batch", "PUT", "validate-yaml", "/commit/"])
def test_a_push_outlasts_a_passing_failure(hub, loaded, monkeypatch, step):
    faults = iter([503])
    monkeypatch.setattr("time.sleep", lambda seconds: None)
    hub.before = lambda request: step in request.requestline and next(faults, None) and request.send(503, {})
    ids(1).push_to_hub(REPO)
    assert (loaded(), len(hub.messages)) == ({"train": [1]}, 1)


def test_a_commit_whose_answer_is_lost_is_not_made_twice(hub, loaded):
    def lose(request):
        if "/commit/" in request.path and not hub.messages:
            request.send = lambda *args, send=request.send: send(504, {})
            hub.answer(request)
            return vars(request).pop("send")
        return False

    hub.before = lose
    ids(1).push_to_hub(REPO)
    assert (loaded(), len(hub.messages)) == ({"train": [1]}, 1)


@pytest.mark.parametrize("write", ["to_parquet", "to_json", "to_csv", "save_to_disk"])
def test_a_mistyped_bucket_is_not_created(s3, write):
    fs, options = s3
    with pytest.raises(FileNotFoundError, match="bukcet"):
        getattr(ids(1), write)("s3://bukcet/out", storage_options=options)
    assert fs.ls("", refresh=True) == ["bucket"]


def test_appends_keep_old_shards_their_order_and_the_sizes(hub, loaded, streaming):
    DatasetDict(train=ids(0), test=ids(-1)).push_to_hub(REPO, mode="append")
    for week in range(1, 7):
        before, rows = {path: hub.files_of(REPO)[path] for path in shards(hub)}, ids(2 * week - 1, 2 * week)
        (rows.to_iterable_dataset() if streaming else rows).push_to_hub(REPO, num_shards=2, mode="append")
        assert before.items() < hub.files_of(REPO).items()
    ids(1).take(0).push_to_hub(REPO, mode="append")
    DatasetDict(test=ids(-2), extra=ids(-3)).push_to_hub(REPO, mode="append")
    assert loaded() == {"train": list(range(13)), "test": [-1, -2], "extra": [-3]}
    assert [split["num_examples"] for split in card(hub)["dataset_info"]["splits"]] == [13, 2, 1]
    with pytest.raises(ValueError, match="add the column 'other'"):
        Dataset.from_dict({"other": [1]}).push_to_hub(REPO, mode="append")
    ids(7).push_to_hub(REPO)
    assert loaded()["train"] == [7] and len(shards(hub)) == 4


def test_an_append_that_is_overtaken_follows_the_other(hub, loaded, monkeypatch):
    from huggingface_hub import HfApi

    ids(0).push_to_hub(REPO)
    commit = HfApi.create_commit

    def overtaken(*args, **kwargs):
        monkeypatch.setattr(HfApi, "create_commit", commit)
        ids(1, 2).push_to_hub(REPO, num_shards=2, mode="append")
        return commit(*args, **kwargs)

    monkeypatch.setattr(HfApi, "create_commit", overtaken)
    ids(3, 4).push_to_hub(REPO, num_shards=2, mode="append")
    assert loaded() == {"train": [0, 1, 2, 3, 4]}


def test_an_append_whose_answer_is_lost_is_made_once(hub, loaded, monkeypatch):
    from huggingface_hub import HfApi

    ids(0).push_to_hub(REPO)
    commit = HfApi.create_commit

    def unanswered(*args, **kwargs):
        monkeypatch.setattr(HfApi, "create_commit", commit)
        commit(*args, **kwargs)
        raise ConnectionResetError

    monkeypatch.setattr(HfApi, "create_commit", unanswered)
    ids(1).push_to_hub(REPO, mode="append")
    assert loaded() == {"train": [0, 1]}


def test_an_append_to_files_that_lazyset_did_not_push(hub, loaded):
    from huggingface_hub import HfApi

    (api := HfApi()).create_repo(REPO, repo_type="dataset")
    where = {"repo_id": REPO, "repo_type": "dataset"}
    api.upload_file(path_or_fileobj=parquet_bytes({"id": [0]}), path_in_repo="old.parquet", **where)
    with pytest.raises(ValueError, match=r"old\.parquet"):
        ids(1).push_to_hub(REPO, mode="append")
    text = b"---\nconfigs:\n- config_name: default\n  data_files: old.parquet\n---\n"
    api.upload_file(path_or_fileobj=text, path_in_repo="README.md", **where)
    with pytest.raises(ValueError, match="lack the column 'id'"):
        Dataset.from_dict({"other": [1]}).push_to_hub(REPO, mode="append")
    for n in (1, 2):
        ids(n).push_to_hub(REPO, mode="append")
    assert loaded() == {"train": [0, 1, 2]}


def test_the_format_of_images_is_pushed(hub, hf_online, tmp_path):
    import numpy as np

    features = lazyset.Features(image=Image(format="JPEG"))
    for _ in range(2):
        Dataset.from_dict({"image": [np.zeros((2, 2), "uint8")]}, features=features).push_to_hub(REPO, mode="append")
    assert lazyset.load_dataset(REPO)["train"].features == features
    assert hf_online.load_dataset(REPO, cache_dir=str(tmp_path))["train"][1]["image"].format == "JPEG"
