"""What stays of remote files: for later runs, offline, and for `datasets`."""

import os
import shutil
from itertools import repeat

import pytest
from helpers import column, forget_fetched, load, parquet_bytes, png_bytes, tar_bytes, zip_bytes
from huggingface_hub import constants
from test_remote import FILES, IDS, LINES

import lazyset
from lazyset.errors import CacheWarning, DatasetNotFoundError, RemoteError

CARD = "---\nconfigs:\n- {config_name: default, data_files: 'a.*'}\n---\n"


def from_hub(lib=lazyset, **options):
    forget_fetched()
    return lib.load_dataset("org/set", split="train", **options)


def bytes_in(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


@pytest.fixture(params=["offline", "down"])
def cut_off(request, hub, monkeypatch):
    def cut():
        hub.traffic()
        hub.before = lambda asked: asked.send(503)
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", request.param == "offline")

    yield cut
    assert request.param == "down" or not hub.requests


@pytest.mark.parametrize("name", FILES)
def test_what_was_read_loads_without_the_hub(hub, cut_off, name):
    hub.commit("org/set", {name: FILES[name], "README.md": CARD})
    assert column(from_hub()) == IDS
    cut_off()
    for streaming in (False, True):
        with pytest.warns(CacheWarning, match="as it was last time"):
            assert column(from_hub(streaming=streaming)) == IDS


def test_what_was_never_fetched_is_an_error_without_the_hub(hub, cut_off):
    hub.commit("org/set", {"a.parquet": FILES["a.parquet"]})
    assert column(from_hub(columns=["id"])) == IDS
    cut_off()
    with pytest.warns(CacheWarning):
        ds = from_hub(on_bad_files="skip")
    assert ds["id"][:] == IDS
    with pytest.raises(RemoteError, match=r"a\.parquet"):
        ds[0]
    with pytest.raises((RemoteError, DatasetNotFoundError), match="org/other"):
        lazyset.load_dataset("org/other")


def test_download_and_prepare_fetches_every_split_and_picture(hub, cut_off):
    hub.commit("org/set", dict.fromkeys(["train.parquet", "test.parquet"], FILES["a.parquet"]))
    hub.commit("org/photos", {"train/1.png": png_bytes(1), "test/2.png": png_bytes(2)})
    for name in ("org/set", "org/photos"):
        lazyset.load_dataset_builder(name).download_and_prepare()
    cut_off()
    forget_fetched()
    with pytest.warns(CacheWarning):
        rows, photos = lazyset.load_dataset("org/set"), lazyset.load_dataset("org/photos")
    assert [column(ds) for ds in rows.values()] == [IDS, IDS]
    assert [ds[0]["image"].width for ds in photos.values()] == [1, 2]


def test_a_pinned_commit_asks_nothing_the_second_time(hub):
    commit = hub.commit("org/set", {"a.jsonl": LINES, "README.md": CARD})
    from_hub()
    hub.traffic()
    assert column(from_hub(revision=commit)) == IDS
    assert hub.traffic() == (0, 0)


@pytest.mark.parametrize("name", ["a.parquet", "a.jsonl"])
def test_a_file_that_a_push_leaves_alone_is_not_fetched_again(hub, name):
    for card in ("One.", "Two."):
        hub.commit("org/set", {name: FILES[name], "README.md": card})
        hub.traffic()
        assert column(from_hub()) == IDS
    assert hub.asked_for() == {"README.md"}


@pytest.mark.parametrize("name", ["a.parquet", "a.jsonl", "a.jsonl.gz"])
@pytest.mark.parametrize("ours_first", [True, False])
def test_the_hubs_cache_is_shared_with_datasets(hub, hf_online, tmp_path, name, ours_first):
    hub.commit("org/set", {name: FILES[name]})
    for lib in [lazyset, hf_online][:: 1 if ours_first else -1]:
        hub.traffic()
        assert column(from_hub(lib, cache_dir=str(tmp_path / lib.__name__))) == IDS
    assert hub.sent == 0


def test_what_only_datasets_has_loaded_needs_no_rows_from_the_hub(hub, hf_online, tmp_path):
    hub.commit("org/set", {"a.parquet": FILES["a.parquet"]})
    from_hub(hf_online, cache_dir=str(tmp_path))
    hub.traffic()
    assert column(from_hub(streaming=True)) == IDS
    assert not hub.asked_for()


@pytest.mark.parametrize("name", FILES)
def test_a_url_that_was_read_loads_without_its_server(web, name):
    url = web.put(name, FILES[name])
    assert column(lazyset.load_dataset(url, split="train")) == IDS
    web.faults = repeat(503)
    forget_fetched()
    with pytest.warns(CacheWarning, match="as it was last time"):
        assert column(lazyset.load_dataset(url, split="train")) == IDS


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("place", ["hub", "web"])
def test_a_forced_download_replaces_what_was_kept(request, cache, place, name):
    server = request.getfixturevalue(place)
    where = "org/set" if place == "hub" else server.put(name, FILES[name])
    if place == "hub":
        server.commit(where, {name: FILES[name]})
    assert column(lazyset.load_dataset(where, split="train")) == IDS
    for path in [*cache.glob("fetched/*/content"), *(cache / constants.HF_HUB_CACHE).glob("*/blobs/*")]:
        content = path.read_bytes()
        path.chmod(0o600)
        path.write_bytes(content[:1000] + bytes(5000) + content[6000:])
    forget_fetched()
    server.traffic()
    assert column(lazyset.load_dataset(where, split="train", download_mode="force_redownload")) == IDS
    assert 1 <= server.sent / len(FILES[name]) < 1.5


@pytest.mark.parametrize("name", ["a.parquet", "a.jsonl", "a.zip"])
def test_cache_dir_takes_what_a_url_sent(web, cache, tmp_path, name):
    url = web.put(name, FILES[name])
    for _ in range(2):
        forget_fetched()
        web.traffic()
        assert column(lazyset.load_dataset(url, split="train", cache_dir=str(tmp_path))) == IDS
    assert web.sent < (100_000 if name == "a.zip" else 100)  # A zip's index is read as the files are found.
    assert bytes_in(tmp_path / "fetched") >= len(FILES[name])
    assert bytes_in(cache) < 10_000


@pytest.mark.parametrize("name", FILES)
def test_a_stream_keeps_nothing_unless_asked(hub, cache, setting, name):
    hub.commit("org/set", {name: FILES[name], "README.md": CARD})
    assert column(from_hub(streaming=True)) == IDS
    assert bytes_in(cache) == bytes_in(cache / constants.HF_HUB_CACHE) == 0
    setting(cache_streams=True)
    for most in (1.2 * len(FILES[name]), 0):
        hub.traffic()
        assert column(from_hub(streaming=True)) == IDS
        assert hub.sent <= most


def test_a_cache_that_is_removed_is_filled_again(web, cache):
    url = web.put("a.parquet", FILES["a.parquet"])
    ds = load("parquet", url)
    assert ds.select_columns("id")[0] == {"id": 0}
    shutil.rmtree(cache / "fetched")
    forget_fetched()
    assert column(ds) == column(load("parquet", url)) == IDS


def test_a_copy_that_was_cut_short_is_not_trusted(web, cache):
    url = web.put("a.parquet", FILES["a.parquet"])
    assert column(load("parquet", url)) == IDS
    for path in cache.glob("fetched/*/content"):
        os.truncate(path, 100_000)
    for _ in range(2):
        forget_fetched()
        ds = load("parquet", url)
        assert column(ds) == IDS
        assert all(len(row["noise"]) == 200 for row in ds)


@pytest.mark.parametrize("pack", [zip_bytes, tar_bytes])
def test_the_members_of_an_archive_stay(web, pack):
    members = {f"{n}.parquet": parquet_bytes({"id": IDS[n::2], "noise": LINES.split()[n:16000:4]}) for n in range(2)}
    url = web.put("a.zip" if pack is zip_bytes else "a.tar", content := pack(members))
    for most in (1.2 * len(content), 100):
        forget_fetched()
        assert sorted(column(load("parquet", url))) == IDS
        assert web.traffic()[0] < most
