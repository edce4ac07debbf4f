"""All the rows of a remote file belong to one version, however its server tells versions."""

import json
import sys
from itertools import count

import fsspec
import pytest
from fsspec.implementations.memory import MemoryFileSystem
from helpers import column, forget_fetched, load, parquet_bytes
from servers import git_oid
from test_remote import FILES, IDS

import lazyset
from lazyset.errors import SourceChangedError

ROWS = 6000
TICKS = count()


def day(number):
    return f"Tue, 01 Dec {2000 + number} 00:00:00 GMT"


def tagged(tag, kind="json"):
    """Returns 6 MB, which is more than a stream holds when it gives its first row."""
    rows = {"tag": [tag] * ROWS, "pad": [f"{tag}{n:01000}" for n in range(ROWS)]}
    if kind == "parquet":
        return parquet_bytes(rows, row_group_size=500, compression="none")
    return "".join(json.dumps({"tag": tag, "pad": pad}) + "\n" for pad in rows["pad"]).encode()


VERSIONS = {
    "etag": lambda content: {"ETag": f'"{git_oid(content)}"'},
    "date": lambda content: {"Last_Modified": day(int(git_oid(content)[:2], 16))},
    "quoted at times": lambda content: {"ETag": ("{}", '"{}"', 'W/"{}"')[next(TICKS) % 3].format(git_oid(content))},
    "moving date": lambda content: {"Last_Modified": day(next(TICKS))},
    "new etag each time": lambda content: {"ETag": f'"{next(TICKS)}"'},
    "etag of each mirror": lambda content: {"ETag": f'"{next(TICKS) % 2}-{git_oid(content)}"'},
    "none": lambda content: {},
}


@pytest.fixture(params=["ranges", "whole files", "chunks"])
def any_web(request, web, setting):
    setting(prefetch=0)
    web.ranges, web.lengths = request.param == "ranges", request.param != "chunks"
    return web


@pytest.mark.parametrize("kind", ["json", "parquet"])
@pytest.mark.parametrize("version", VERSIONS)
def test_a_large_file_loads_however_it_is_served(any_web, streaming, version, kind):
    any_web.version = VERSIONS[version]
    for tag in ("old", "new"):
        url = any_web.put("a", tagged(tag, kind))
        assert column(load(kind, url, streaming), "tag") == [tag] * ROWS
        assert any_web.traffic()[1] < 16


@pytest.mark.parametrize("kind", ["json", "parquet"])
@pytest.mark.parametrize("version", VERSIONS)
def test_an_overwrite_is_an_error_and_never_a_mixture(any_web, version, kind):
    any_web.version = VERSIONS[version]
    rows = iter(load(kind, any_web.put("a", tagged("old", kind)), True))
    tags = [next(rows)["tag"]]
    any_web.put("a", tagged("new", kind))
    try:
        for row in rows:
            tags.append(row["tag"])
    except SourceChangedError:
        assert set(tags) == {"old"}
    else:
        assert tags == ["old"] * ROWS


@pytest.mark.parametrize("status", [400, 416, 501])
def test_a_server_may_refuse_ranges(web, streaming, status):
    web.before = lambda request: "Range" in request.headers and request.send(status)
    for kind, name in (("csv", "a.csv"), ("parquet", "a.parquet")):
        assert column(load(kind, web.put(name, FILES[name]), streaming)) == IDS


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("ranges", [True, False])
def test_an_answer_need_not_tell_its_length(web, streaming, name, ranges):
    web.lengths, web.ranges, web.faults = False, ranges, iter([None, "cut"])
    assert column(lazyset.load_dataset(web.put(name, FILES[name]), split="train", streaming=streaming)) == IDS


def test_an_empty_file_has_no_rows(any_web, hub, streaming):
    files = {"a.txt": b"", "b.txt": b"one\n"}
    hub.commit("org/set", files)
    for urls in ([any_web.put(*each) for each in files.items()], "hf://datasets/org/set/*"):
        assert column(load("text", urls, streaming), "text") == ["one"]


def test_a_query_tells_files_apart(web):
    web.before = lambda request: request.send(200, f"id\n{request.path[-1]}\n".encode(), Last_Modified=day(0))
    assert [column(load("csv", f"{web.url}/get?part={n}")) for n in (1, 2)] == [[1], [2]]


def test_a_hub_url_stays_at_its_commit_and_takes_a_revision(hub, setting):
    setting(prefetch=0)
    first, url = hub.commit("org/set", {"a.jsonl": tagged("old")}), "hf://datasets/org/set/a.jsonl"
    rows = iter(load("json", url, True))
    next(rows)
    hub.commit("org/set", {"a.jsonl": tagged("new")})
    assert column(rows, "tag") == ["old"] * (ROWS - 1)
    loads = [
        load("json", url),
        load("json", url, revision=first),
        load("json", f"hf://datasets/org/set@{first}/a.jsonl"),
        lazyset.load_dataset("hf://datasets/org/set", split="train", revision=first),
    ]
    assert [ds[0]["tag"] for ds in loads] == ["new", "old", "old", "old"]


def test_an_object_on_s3_that_is_overwritten_is_an_error(s3, setting):
    setting(prefetch=0)
    fs, options = s3
    fs.pipe("bucket/moving/a.jsonl", tagged("old"))
    rows, tags = iter(load("json", "s3://bucket/moving/*", True, storage_options=options)), []
    next(rows)
    elsewhere = type(fs)(**options, skip_instance_cache=True)
    elsewhere.pipe({"bucket/moving/a.jsonl": tagged("new"), "bucket/moving/b.jsonl": tagged("add")})
    with pytest.raises(SourceChangedError, match=r"a\.jsonl"):
        tags.extend(row["tag"] for row in rows)
    assert set(tags) == {"old"}
    assert load("json", "s3://bucket/moving/*", storage_options=options).unique("tag") == ["new", "add"]


def test_a_store_may_quote_an_etag_only_at_times(monkeypatch, streaming):
    class Quoting(MemoryFileSystem):
        protocol, store, pseudo_dirs = "quoting", {}, [""]

        @classmethod
        def _strip_protocol(cls, path):
            return super()._strip_protocol(path.removeprefix("quoting://"))

        def glob(self, path, **options):
            return {name: info | {"etag": "7"} for name, info in super().glob(path, detail=True).items()}

        def info(self, path, **options):
            return super().info(path) | {"etag": '"7"'}

    monkeypatch.setitem(sys.modules["fsspec.registry"]._registry, "quoting", Quoting)
    fsspec.filesystem("quoting").pipe_file("/box/a.parquet", FILES["a.parquet"])
    forget_fetched()
    assert column(load("parquet", "quoting://box/*.parquet", streaming)) == IDS
