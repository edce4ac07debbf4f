"""A Dask cluster on this machine: the driver's memory, the gain from a second worker, and two ways to exchange rows.

    python benchmarks/cluster.py [memory] [scaling] [exchange]

Each worker has one core and 2 GB. ROWS=10,200 sets the sizes for `memory`, in millions of rows.
"""

import os
import shutil
import statistics
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from random import Random

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from measuring import apart, heading, line, run_parts, watch_private_megabytes
from preparation_inputs import byte_level, prose

ROWS_IN_A_FILE = 5_000_000
DOCUMENTS, SHARDS, RUNS = 480_000, 8, 3
STEPS = {
    "drop_duplicates": lambda rows, other: rows.drop_duplicates("key"),
    "join": lambda rows, other: rows.join(other, left_on="key", right_on="other_key"),
    "sort": lambda rows, other: rows.sort("key"),
}


@contextmanager
def cluster_of(workers: int) -> Iterator[str]:
    """Yield the address of a scheduler whose workers each have a core of their own."""
    from distributed import Client, LocalCluster

    options = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": None, "silence_logs": 50}
    options |= {"scheduler_kwargs": {"dashboard": False, "dashboard_address": "127.0.0.1:0"}}
    options |= {"threads_per_worker": 1, "memory_limit": "2GB", "worker_dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=workers, **options) as cluster, Client(cluster) as client:
        for address, core in zip(client.scheduler_info()["workers"], sorted(os.sched_getaffinity(0)), strict=False):
            client.run(settle_on, core, workers=[address])
        yield cluster.scheduler_address


def settle_on(core: int) -> None:
    for thread in os.listdir("/proc/self/task"):
        os.sched_setaffinity(int(thread), {core})
    import duckdb  # noqa: F401  Imports are not timed.
    import polars  # noqa: F401

    import lazyset  # noqa: F401


def write_numbers(folder: Path, count: int) -> None:
    """Write rows whose keys have as many values to choose from, and a side to join that is a fourth as long."""
    folder.mkdir()
    for start in range(0, count, ROWS_IN_A_FILE):
        ids = np.arange(start, min(start + ROWS_IN_A_FILE, count))
        keys = np.random.default_rng(start).integers(0, count, len(ids))
        pq.write_table(pa.table({"id": ids, "key": keys}), folder / f"rows-{start:012}.parquet", use_dictionary=False)
        pq.write_table(pa.table({"other_key": ids[::4]}), folder / f"other-{start:012}.parquet", use_dictionary=False)


def drive(step: str, folder: str) -> dict:
    import lazyset

    lazyset.disable_progress_bars()
    peak, start = watch_private_megabytes(), time.perf_counter()
    rows, other = (lazyset.load_dataset(f"{folder}/{name}-*.parquet", split="train") for name in ("rows", "other"))
    result = STEPS[step](rows, other)
    result.to_parquet(f"{folder}/out", max_shard_size="200MB", compression="none", use_dictionary=False)
    return {"rows": len(result), "seconds": time.perf_counter() - start, "megabytes": peak()}


def memory(folder: Path) -> None:
    heading("Step, and its export", "Million rows", "Rows out", "Seconds", "Driver's private MB")
    with cluster_of(2) as address:
        for millions in map(int, os.environ.get("ROWS", "10,200").split(",")):
            write_numbers(data := folder / f"numbers-{millions}", millions * 1_000_000)
            for step in STEPS:
                found = apart(drive, step, data, LAZYSET_EXECUTOR=address, LAZYSET_LOCAL_SIZE="0")
                line(step, millions, found["rows"], found["seconds"], found["megabytes"])


def curate(folder: str) -> dict:
    import distributed  # noqa: F401  Imports are not timed.
    from transformers import AutoTokenizer

    import lazyset

    lazyset.disable_progress_bars()
    tokenizer, start = AutoTokenizer.from_pretrained(f"{folder}/tokenizer"), time.perf_counter()
    rows = lazyset.load_dataset(f"{folder}/documents-*.parquet", split="train")
    benchmark = rows.select(range(0, 2_000, 20))
    rows = rows.map(lambda row: {"text": " ".join(row["text"].split())}).filter(lambda row: len(row["text"]) > 200)
    rows = rows.drop_duplicates("text").drop_near_duplicates("text").drop_contaminated(benchmark, "text")
    packed = rows.tokenize(tokenizer, "text").pack("input_ids", 1024)
    packed.to_parquet(f"{folder}/out", num_shards=SHARDS)
    return {"rows": len(packed), "seconds": time.perf_counter() - start}


def scaling(folder: Path) -> None:
    (folder / "tokenizer").mkdir()
    byte_level(folder / "tokenizer")
    for shard in range(SHARDS):
        random = Random(shard)
        texts = [prose(random, 6) for _ in range(DOCUMENTS // SHARDS)]
        texts[::10] = [f"{text} Read more." for text in texts[1::10]]
        pq.write_table(pa.table({"text": texts}), folder / f"documents-{shard}.parquet", row_group_size=2_000)
    heading("Workers", "Packed rows", "Seconds", "Speed-up")
    seconds = []
    for workers in (1, 2):
        with cluster_of(workers) as address:
            runs = [apart(curate, folder, **fresh_variables(address, folder)) for _ in range(1 + RUNS)]
        # The first run loads the tokenizer's libraries into the workers.
        seconds.append(statistics.median(run["seconds"] for run in runs[1:]))
        line(workers, runs[-1]["rows"], seconds[-1], seconds[0] / seconds[-1])


def fresh_variables(address: str, folder: Path) -> dict[str, str]:
    """Return the environment of a run on the cluster, after removing what earlier runs have stored."""
    shutil.rmtree(stored := folder / "stored", ignore_errors=True)
    return {"LAZYSET_EXECUTOR": address, "LAZYSET_CACHE": str(stored), "LAZYSET_LOCAL_SIZE": "0"}


def shuffle_through(way: str, folder: str, address: str) -> dict:
    """Send every row to one of 16 buckets by its key, and count the buckets' rows."""
    import dask.dataframe as dd
    from distributed import Client

    from lazyset.physical.cluster.exchange import exchange as through_files
    from lazyset.physical.cluster.job import Job
    from lazyset.physical.workers import Workers

    files, buckets, client = sorted(map(str, Path(folder).glob("rows-*"))), 16, Client(address)

    def read(number: int) -> tuple[pa.Table, np.ndarray]:
        return (table := pq.read_table(files[number])), table["key"].to_numpy() % buckets

    def read_frame(number: int):
        table, targets = read(number)
        return table.append_column("bucket", pa.array(targets)).to_pandas()

    start = time.perf_counter()
    if way == "files":
        job = Job(Workers(executor=client), "benchmark", None)
        sent = through_files(job, "rows", len(files), buckets, read)
        counts = job.run("count", buckets, lambda number: len(sent.receive(number).combine_chunks()))
    else:
        frame = dd.from_map(read_frame, range(len(files)), meta=dict.fromkeys(["id", "key", "bucket"], "int64"))
        counts = frame.shuffle("bucket", npartitions=buckets, shuffle_method="p2p").map_partitions(len).compute()
    return {"rows": int(sum(counts)), "seconds": time.perf_counter() - start}


def exchange(folder: Path) -> None:
    write_numbers(data := folder / "numbers", 20_000_000)
    heading("Exchange", "Rows", "Seconds")
    with cluster_of(2) as address:
        for way, label in [("files", "Files in shared storage"), ("p2p", "Dask's peer-to-peer shuffle")]:
            found = min(
                (apart(shuffle_through, way, data, address) for _ in range(2)), key=lambda each: each["seconds"]
            )
            line(label, found["rows"], found["seconds"])


if __name__ == "__main__":
    run_parts(memory, scaling, exchange)
