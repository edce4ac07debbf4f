"""How many bytes and requests a remote read takes."""

import gzip
import io
import json
import multiprocessing
import pickle
from functools import cache
from itertools import islice

import numpy as np
import PIL.Image
import pyarrow as pa
import pytest
from helpers import column, forget_fetched, load, parquet_bytes, read_in_legs, tar_bytes, zip_bytes

import lazyset
from lazyset.distributed import split_dataset_by_node
from lazyset.streaming import partitioning

ROWS, PICTURES = 3000, 12


@cache
def table(rows=ROWS):
    noise = np.random.default_rng(0).integers(0, 256, (rows, 1000), np.uint8)
    return pa.table({"id": range(rows), "text": [bytes(row).hex() for row in noise]})


def lines(rows=ROWS):
    return "".join(json.dumps(row) + "\n" for row in table(rows).to_pylist()).encode()


def arrow(new_writer):
    sink = pa.BufferOutputStream()
    with new_writer(sink, table().schema) as writer:
        writer.write_table(table(), 50)
    return sink.getvalue().to_pybytes()


def picture(seed):
    noise, buffer = np.random.default_rng(seed).integers(0, 256, (200, 100 + 80 * seed, 3), np.uint8), io.BytesIO()
    PIL.Image.fromarray(noise).save(buffer, "PNG", compress_level=0)
    return buffer.getvalue()


FORMATS = {
    "few.parquet": ("parquet", lambda: parquet_bytes(table(), row_group_size=1500)),
    "many.parquet": ("parquet", lambda: parquet_bytes(table(), row_group_size=20, write_statistics=False)),
    "file.arrow": ("arrow", lambda: arrow(pa.ipc.new_file)),
    "stream.arrow": ("arrow", lambda: arrow(pa.ipc.new_stream)),
    "a.jsonl": ("json", lines),
    "a.json": ("json", lambda: json.dumps(table().to_pylist()).encode()),
    "a.jsonl.gz": ("json", lambda: gzip.compress(lines(), 1)),
    "a.jsonl.zst": ("json", lambda: pa.compress(lines(), "zstd", asbytes=True)),
    "a.zip": ("json", lambda: zip_bytes({"a.jsonl": lines()})),
    "a.csv": ("csv", lambda: table().to_pandas().to_csv(index=False).encode()),
    "a.txt": ("text", lambda: "\n".join(table()["text"].to_pylist()).encode()),
    "a.tar": ("webdataset", lambda: tar_bytes({f"{r['id']}.txt": r["text"].encode() for r in table().to_pylist()})),
    "pictures": ("imagefolder", None),
}


@cache
def files(name):
    return {name: make()} if (make := FORMATS[name][1]) else {f"{n:02}.png": picture(n) for n in range(PICTURES)}


def size(name):
    return sum(map(len, files(name).values()))


def count(rows):
    """Reads every value, since a picture is fetched only then."""
    return sum(1 for row in rows if dict(row.items()))


@pytest.fixture(params=["hub", "web"])
def server(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def served(server):
    """Puts a format's files on the server, and returns what loads them as a new process would."""

    def serve(name):
        if hasattr(server, "commit"):
            server.commit("org/set", files(name))
            where = {"path": "org/set"}
        else:
            where = {"path": FORMATS[name][0], "data_files": [server.put(*each) for each in files(name).items()]}

        def load_anew(lib=lazyset, **options):
            forget_fetched()
            return lib.load_dataset(**where, split="train", **options)

        return load_anew

    return serve


@pytest.mark.parametrize("name", FORMATS)
def test_a_full_read_moves_a_file_once_in_few_requests(
    server, served, hf_online, tmp_path, monkeypatch, name, streaming
):
    load_anew, rows = served(name), PICTURES if name == "pictures" else ROWS
    assert count(ds := load_anew(streaming=streaming)) == rows
    sent, requests = server.traffic()
    assert size(name) * 0.95 < sent < size(name) * 1.2
    if not streaming:
        assert count(ds.shuffle(seed=0)) == rows
        assert server.traffic() == (0, 0)
        assert count(load_anew()) == rows
        again = server.traffic()
        assert again[0] < 100 * len(files(name))
        assert again[1] <= len(files(name))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    # `datasets` cannot read these two without more packages, or over HTTP.
    alike = {"a.jsonl.zst": "a.jsonl.gz", "a.txt": "a.csv"}.get(name, name)
    assert count(served(alike)(hf_online, streaming=streaming, cache_dir=str(tmp_path / "theirs"))) == rows
    assert requests <= 2 * server.traffic()[1]


@pytest.mark.parametrize("name", ["few.parquet", "many.parquet"])
def test_a_narrow_column_leaves_the_others(server, served, name, streaming):
    load_anew = served(name)
    assert column(load_anew(streaming=streaming).select_columns("id")) == list(range(ROWS))
    assert server.traffic()[0] < size(name) / 20
    assert column(load_anew(streaming=streaming, columns=["id"])) == list(range(ROWS))
    assert server.traffic()[0] < (size(name) / 20 if streaming else 100)


@pytest.mark.parametrize("name", [name for name in FORMATS if name != "few.parquet"])
def test_a_streams_first_row_leaves_the_rest(server, served, setting, name):
    setting(prefetch=0)
    assert count(islice(served(name)(streaming=True), 1)) == 1
    assert server.sent <= (1 << 19 if name.endswith(("parquet", "arrow", "txt", "pictures")) else 4 << 20)


def test_a_datasets_first_row_leaves_the_rest_and_stays(server, served):
    load_anew = served("many.parquet")
    for most in (size("many.parquet") * 0.75, 100):
        assert load_anew()[0]["id"] == 0
        assert server.traffic()[0] < most


@pytest.mark.parametrize("name", ["many.parquet", "a.jsonl", "a.tar", "file.arrow"])
def test_a_shuffled_read_moves_a_file_once(server, served, name, streaming):
    assert count(served(name)(streaming=streaming).shuffle(seed=0)) == ROWS
    sent, requests = server.traffic()
    assert sent < 1.2 * size(name)
    assert requests < 70


@pytest.mark.parametrize("name", ["many.parquet", "a.jsonl", "pictures"])
@pytest.mark.torch
def test_workers_and_epochs_share_what_a_dataset_fetched(server, served, name):
    from torch.utils.data import DataLoader

    ds = served(name)()
    loader = DataLoader(ds, batch_size=4, shuffle=True, num_workers=2, collate_fn=count)
    assert sum(loader) == len(ds)
    assert server.traffic()[0] < 1.2 * size(name)
    assert sum(loader) == len(ds)
    assert server.traffic() == (0, 0)


@pytest.mark.torch
def test_a_stream_in_workers_moves_a_file_once(server, served):
    from torch.utils.data import DataLoader

    loader = DataLoader(served("many.parquet")(streaming=True), batch_size=100, num_workers=2, collate_fn=count)
    assert sum(loader) == ROWS
    assert server.traffic()[0] < 1.2 * size("many.parquet")


def test_a_new_process_reads_what_this_one_fetched(hub):
    hub.commit("org/set", files("many.parquet"))
    ds = lazyset.load_dataset("org/set", split="train")
    assert count(ds) == ROWS
    hub.traffic()
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert pool.apply(lazyset.Dataset.__getitem__, (ds, -1))["id"] == ROWS - 1
    assert hub.traffic() == (0, 0)


def test_most_requests_for_a_large_file_spare_the_hubs_rate_limit(hub):
    hub.commit("org/set", files("many.parquet"))
    assert count(lazyset.load_dataset("org/set", split="train", streaming=True).select_columns("id")) == ROWS
    assert hub.used == {"api": 2, "resolvers": 1}


def test_a_long_text_file_is_surveyed_briefly_and_moves_once(web):
    url = web.put("a.jsonl", content := lines() * 8)
    stream = load("json", url, True)
    assert web.sent <= 4 << 20
    assert sum(len(batch["id"]) for batch in stream.select_columns("id").iter(1000)) == 8 * ROWS
    sent, requests = web.traffic()
    assert sent < 1.05 * len(content)
    assert requests < 10


def test_each_member_of_a_zip_moves_once(server, streaming, served, monkeypatch):
    rows = lines().splitlines(keepends=True)
    members = {f"{n:03}.jsonl": b"".join(rows[n::300]) for n in range(300)}
    monkeypatch.setitem(FORMATS, "many.zip", ("json", lambda: zip_bytes(members)))
    assert count(served("many.zip")(streaming=streaming)) == ROWS
    sent, requests = server.traffic()
    assert sent < 1.2 * size("many.zip")
    assert requests < 25


@pytest.mark.parametrize("name", ["many.parquet", "a.jsonl"])
def test_an_object_on_s3_moves_once(s3, monkeypatch, name, streaming):
    (fs, options), sizes = s3, []
    fs.pipe(f"bucket/once/{name}", files(name)[name])
    cat_file = type(fs)._cat_file

    async def counted(*args, **kwargs):
        sizes.append(len(data := await cat_file(*args, **kwargs)))
        return data

    monkeypatch.setattr(type(fs), "_cat_file", counted)
    monkeypatch.setattr(type(fs), "cachable", False)
    for run in range(2):
        forget_fetched()
        sizes.clear()
        assert count(load(FORMATS[name][0], f"s3://bucket/once/{name}", streaming, storage_options=options)) == ROWS
        assert size(name) * 0.95 < sum(sizes) < size(name) * 1.2 if streaming or not run else not sizes
        assert len(sizes) < 10


@pytest.fixture
def uneven(hub):
    """Gives a rank's stream of 60 files that differ in length, and the ids that it must have."""
    ends = np.cumsum([0, *(3 + n % 5 for n in range(60))])
    hub.commit("org/set", {f"{n:02}.parquet": parquet_bytes({"id": range(*ends[n : n + 2])}) for n in range(60)})

    def rank(number=2):
        forget_fetched()
        return split_dataset_by_node(lazyset.load_dataset("org/set", split="train", streaming=True), number, 7)

    return rank, list(range(2, ends[-1], 7))


def as_worker(monkeypatch, number):
    from torch.utils.data._utils import worker

    monkeypatch.setattr(worker, "_worker_info", worker.WorkerInfo(id=number, num_workers=2, seed=0, dataset=None))


@pytest.mark.torch
def test_a_worker_of_an_uneven_rank_starts_before_it_has_every_footer(hub, uneven, monkeypatch, setting):
    rank, ids = uneven
    setting(prefetch=0)
    assert column(rank()) == ids
    found = []
    for number in range(2):
        hub.traffic()
        as_worker(monkeypatch, number)
        rows = iter(rank())
        found.append(next(rows))
        assert len(hub.asked_for()) < 25
        found += rows
    assert sorted(column(found)) == ids


@pytest.mark.torch
def test_a_worker_of_an_uneven_rank_resumes(uneven, monkeypatch):
    as_worker(monkeypatch, 1)
    assert column(read_in_legs(uneven[0], 8)) == column(uneven[0]())


@pytest.mark.torch
def test_a_state_that_was_cut_with_every_footer_resumes(uneven, monkeypatch):
    rank, _ = uneven
    as_worker(monkeypatch, 1)
    with monkeypatch.context() as eagerly:
        eagerly.setattr(partitioning, "_lazy_stride", lambda *args: None)
        expected, stream = column(rank()), rank()
        first, state = column(islice(stream, 5)), stream.state_dict()
    for _ in range(2):
        (stream := rank()).load_state_dict(pickle.loads(pickle.dumps(state)))
        first, state = first + column(islice(stream, 5)), stream.state_dict()
    assert first == expected[:15]
