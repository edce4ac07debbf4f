"""A server's refusals, waiting and trying again, and where credentials go."""

import json
import multiprocessing
import time
import traceback
from concurrent.futures import ProcessPoolExecutor
from itertools import chain, repeat
from pathlib import Path

import pytest
from helpers import column, forget_fetched, load, parquet_bytes, png_bytes, zip_bytes
from huggingface_hub import constants
from test_remote import FILES, IDS, LINES

import lazyset
from lazyset import Image
from lazyset.errors import AccessError, DatasetNotFoundError, RemoteError

TOKEN = "hf_" + "secret"


@pytest.fixture
def waits(hub, monkeypatch):
    """The waits of a second or more. None takes any time, but one that is long enough ends the Hub's window."""
    seen, sleep = [], time.sleep

    def wait(seconds):
        seen.extend([seconds] * (seconds >= 1))
        hub.renew() if seconds > 290 else sleep(min(seconds, 0.001))

    monkeypatch.setattr(time, "sleep", wait)
    return seen


def from_hub(**options):
    return lazyset.load_dataset("org/set", split="train", **options)


@pytest.mark.parametrize("token", [None, "hf_stranger"])
@pytest.mark.parametrize("name", [*FILES, "a.png"])
def test_a_gated_dataset_says_how_to_get_access(hub, streaming, name, token):
    hub.commit("org/set", {"README.md": "Ask first.", name: FILES.get(name, png_bytes())}, token=TOKEN, gated=True)
    options = {} if name == "a.png" else {"on_bad_files": "skip"}
    with pytest.raises(DatasetNotFoundError, match=f"gated. Ask for access at {hub.url}/datasets/org/set"):
        dict(next(iter(from_hub(streaming=streaming, token=token, **options))).items())
    assert next(iter(from_hub(streaming=streaming, token=TOKEN)))


@pytest.mark.parametrize(("status", "error"), [(403, AccessError), (451, RemoteError), (500, RemoteError)])
@pytest.mark.parametrize("name", FILES)
def test_a_refused_file_is_not_skipped_as_a_bad_one(hub, waits, streaming, name, status, error):
    hub.commit("org/set", {f"{n}/{name}": FILES[name] for n in range(2)})
    hub.before = lambda request: request.path.endswith(f"1/{name}") and request.send(status)
    with pytest.raises(error, match=f"1/{name}.*{status}"):
        list(from_hub(streaming=streaming, on_bad_files="skip"))


@pytest.mark.filterwarnings("ignore:The server of")
@pytest.mark.parametrize("kind", ["api", "resolvers"])
@pytest.mark.parametrize("name", ["a.parquet", "a.jsonl"])
def test_the_hubs_rate_limit_is_waited_out(hub, waits, streaming, name, kind):
    hub.commit("org/set", {name: FILES[name]})
    hub.used[kind] = hub.quota[kind]
    assert column(from_hub(streaming=streaming)) == IDS
    assert [290 < seconds < 302 for seconds in waits] == [True]


def test_retry_after_is_obeyed_and_a_long_wait_is_told(web, waits):
    asked = iter(["3", "60"])
    web.before = lambda request: (seconds := next(asked, None)) and request.send(503, Retry_After=seconds)
    with pytest.warns(RuntimeWarning, match="60 s"):
        assert column(load("json", web.put("a.jsonl", LINES))) == IDS
    assert waits == [3, 60]


@pytest.mark.parametrize(("fault", "tries"), [(503, 4), (400, 2), (403, 1), (404, 1), (451, 1)])
def test_only_transient_failures_are_tried_again(web, setting, fault, tries):
    setting(retries=3)
    web.faults = repeat(fault)
    with pytest.raises(OSError, match=r"a\.jsonl"):
        load("json", web.put("a.jsonl", LINES))
    assert len(web.requests) == tries  # After a 400, it asks once without a range.


@pytest.mark.parametrize("name", ["a.parquet", "a.jsonl.gz", "a.jsonl"])
def test_retries_on_the_hub_do_not_multiply(hub, waits, setting, streaming, name):
    setting(retries=3)
    hub.commit("org/set", {name: FILES[name]})
    hub.faults = repeat(503)
    with pytest.raises(RemoteError, match="503"):
        list(from_hub(streaming=streaming))
    assert sum(hub.storage_url.endswith(headers["Host"]) or "jsonl" in path for _, path, headers in hub.requests) <= 14


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("faults", [[503], [None, 502, "cut"], ["cut", "cut", 429, 500]], ids=str)
def test_the_hubs_passing_failures_lose_nothing(hub, waits, streaming, name, faults):
    hub.commit("org/set", {name: FILES[name]})
    hub.faults = chain(faults)
    assert column(from_hub(streaming=streaming)) == IDS


def test_a_signed_url_gets_no_token_and_is_renewed(hub, setting):
    setting(prefetch=0)
    hub.commit("org/set", {"a.parquet": FILES["a.parquet"]}, token=TOKEN)
    rows = iter(from_hub(streaming=True, token=TOKEN))
    next(rows)
    hub.expire()
    assert column(rows) == IDS[1:] and column(from_hub(token=TOKEN)) == IDS
    stored = [headers for _, path, headers in hub.requests if "Signature" in path]
    assert stored and TOKEN not in str(stored)


def test_a_redirect_elsewhere_gets_no_password(web, hub):
    target = hub.put("a.jsonl", LINES).replace(hub.url, hub.storage_url) + "?Signature=signed-0"
    web.before = lambda request: request.send(302, Location=target)
    url = f"{web.url}/a.jsonl".replace("//", "//me:hunter2@")
    assert column(load("json", url, True)) == column(load("json", url, storage_options={"auth": ("a", "b")})) == IDS


def test_a_dataset_that_was_renamed_loads_by_its_old_name(hub, streaming):
    hub.commit("org/new", {"a.parquet": FILES["a.parquet"]}, token=TOKEN)
    hub.moved["org/set"] = "org/new"
    assert column(from_hub(streaming=streaming, token=TOKEN)) == IDS


@pytest.mark.parametrize("status", [400, 403, 404, 500])
@pytest.mark.parametrize("name", ["a.parquet", "a.jsonl.gz"])
def test_an_error_holds_neither_token_nor_signature(hub, waits, streaming, name, status):
    hub.commit("org/set", {name: FILES[name]}, token=TOKEN)
    hub.faults = repeat(status)
    with pytest.raises(OSError, match=name) as caught:
        list(from_hub(streaming=streaming, token=TOKEN))
    told = "".join(traceback.format_exception(caught.value))
    assert TOKEN not in told and "signed-" not in told


@pytest.fixture(scope="module")
def spawned():
    """A process that has no credentials but those that it is sent."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        yield pool


def widths(rows, cache, hub_cache):
    lazyset.settings.cache, constants.HF_HUB_CACHE, constants.HF_HUB_OFFLINE = cache, hub_cache, False
    return [row["image"].width for row in rows]


def numbered(row):
    return {"n": id(row) and 1}


def has_label(label):
    return label >= 0


STEPS = {
    "as loaded": lambda ds: ds,
    "cast": lambda ds: ds.cast_column("image", Image(mode="L")),
    "mapped": lambda ds: ds.map(numbered),
    "shuffled and filtered": lambda ds: ds.shuffle(seed=0).filter(has_label, input_columns="label"),
}


@pytest.mark.parametrize("step", STEPS)
@pytest.mark.parametrize("zipped", [False, True])
def test_private_pictures_open_in_a_spawned_worker(hub, spawned, cache, streaming, step, zipped):
    pictures = {"cat/1.png": png_bytes(1), "dog/2.png": png_bytes(2)}
    name = f"org/{step[:3].strip()}-{streaming}-{zipped}"  # The worker remembers the folders that it has met.
    hub.commit(name, {"a.zip": zip_bytes(pictures)} if zipped else pictures, token=TOKEN)
    ds = STEPS[step](lazyset.load_dataset(name, split="train", token=TOKEN, streaming=streaming))
    assert sorted(spawned.submit(widths, ds, str(cache), constants.HF_HUB_CACHE).result()) == [1, 2]


@pytest.mark.parametrize("place", ["hub", "web", "s3"])
def test_credentials_reach_an_executor_but_no_state_or_cache(request, hub, cache, place):
    content, options = parquet_bytes({"id": IDS}, row_group_size=1000), {"token": TOKEN}
    hub.commit("org/set", {"a.parquet": content, "README.md": "Mine."}, token=TOKEN)
    where = "org/set"
    if place == "web":
        where = request.getfixturevalue("web").put("a.parquet", content).replace("//", "//me:secret@") + "?key=secret"
        options = {"storage_options": {"headers": {"X-Key": "secret"}}}
    if place == "s3":
        fs, keys = request.getfixturevalue("s3")
        fs.pipe(where := "s3://bucket/private/a.parquet", content)
        options = {"storage_options": keys}
    leaks = []

    def look():
        files = (path for folder in (cache, Path(constants.HF_HUB_CACHE)) for path in folder.rglob("*"))
        leaks.extend(path for path in files if path.is_file() and b"secret" in path.read_bytes())

    class Watching(ProcessPoolExecutor):
        def submit(self, *args, **kwargs):
            look()
            return super().submit(*args, **kwargs)

    ds, stream = (lazyset.load_dataset(where, split="train", streaming=each, **options) for each in (False, True))
    forget_fetched()
    with Watching(1, multiprocessing.get_context("spawn")) as pool:
        assert ds.map(lambda row: {"id": -row["id"]}, executor=pool)["id"][-1] == -IDS[-1]
    next(iter(stream))
    look()
    assert not leaks
    assert "secret" not in json.dumps(stream.state_dict()) + ds.explain() + repr(ds.info) + repr(ds.cache_files)
