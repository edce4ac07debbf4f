"""Programs that run unchanged on either library. Each opens its files itself, and returns a checksum."""

from itertools import islice

import numpy as np
import pyarrow.parquet as pq


def load(lib, data, kind="parquet", **options):
    return lib.load_dataset(kind, data_files=str(data / kind / "*"), split="train", **options)


def open_parquet(lib, data, out):
    ds = load(lib, data)
    return len(ds), ds[-1]["id"]


def load_json_lines(lib, data, out):
    ds = load(lib, data, "json")
    return len(ds), ds[-1]["id"]


def iterate(lib, data, out):
    return sum(len(row["text"]) for row in load(lib, data))


def shuffled_batches(lib, data, out):
    return sum(batch["id"][0] for batch in load(lib, data).shuffle(seed=0).iter(256))


def random_rows(lib, data, out):
    ds = load(lib, data)
    return sum(len(ds[i]["text"]) for i in np.random.default_rng(0).integers(0, len(ds), 50_000).tolist())


def filter_map_export(lib, data, out):
    ds = load(lib, data).filter(lambda row: row["lang"] == "en").map(lambda row: {"size": len(row["text"])})
    ds.shuffle(seed=0).to_parquet(out / "clean.parquet")
    return pq.read_table(out / "clean.parquet", columns=["size"])["size"][:100].to_pylist()


def sort_export(lib, data, out):
    load(lib, data).sort("score").to_parquet(out / "sorted.parquet")
    return pq.read_table(out / "sorted.parquet", columns=["id"])["id"][:100].to_pylist()


def stream(lib, data, out):
    return sum(len(row["text"]) for row in load(lib, data, streaming=True))


def stream_filter_map(lib, data, out):
    ds = load(lib, data, streaming=True).filter(lambda row: row["score"] > 0.5)
    return sum(row["size"] for row in islice(ds.map(lambda row: {"size": len(row["text"])}), 200_000))


JOBS = {
    job.__name__: job
    for job in (
        open_parquet, load_json_lines, iterate, shuffled_batches, random_rows, filter_map_export, sort_export, stream,
        stream_filter_map,
    )
}  # fmt: skip
