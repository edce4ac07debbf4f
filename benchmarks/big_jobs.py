"""Jobs that are larger than memory, on several cores, cached, or over very many files.

    python benchmarks/big_jobs.py [spilling] [cores] [reopening] [files] [rows]

Each measurement is a new process. Memory is the peak of its private pages, which leaves out mapped files; Linux only.
"""

import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import nullcontext
from pathlib import Path

import corpus
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import lazyset

GIGABYTES = 6


def load(files: str, **options) -> lazyset.Dataset:
    return lazyset.load_dataset("parquet", data_files=files, split="train", **options)


def private_megabytes() -> int:
    return int(Path("/proc/self/status").read_text().partition("RssAnon:")[2].split()[0]) // 1024


def apart(*arguments: object, **environment: str) -> dict:
    command = [sys.executable, __file__, "--child", *map(str, arguments)]
    return json.loads(subprocess.run(command, env=os.environ | environment, stdout=subprocess.PIPE, check=True).stdout)


def child(name: str, *arguments: str) -> None:
    """A `measure_` function does its set-up, and returns what is to be timed."""
    peak = [0]

    def watch() -> None:
        while True:
            peak[0] = max(peak[0], private_megabytes())
            time.sleep(0.02)

    threading.Thread(target=watch, daemon=True).start()
    lazyset.disable_progress_bars()
    run, start = globals()[f"measure_{name}"](*arguments), time.perf_counter()
    result = run()
    print(json.dumps({"seconds": time.perf_counter() - start, "megabytes": peak[0], "result": result}))


def measure_spilling(verb: str, files: str, out: str):
    def run() -> int:
        ds = load(files)
        verbs = {
            "sort": lambda: ds.sort("score"),
            "shuffle": lambda: ds.shuffle(0),
            "drop_duplicates": lambda: ds.drop_duplicates("text"),
        }
        verbs[verb]().to_parquet(out)
        return pq.read_metadata(out).num_rows

    return run


def spilling(folder: Path) -> None:
    import pyarrow.compute as pc

    table = corpus.documents(0, 400_000)
    for number in range(-(-GIGABYTES * 10**9 // table.nbytes)):
        # Every tenth file repeats the texts of the one before.
        text = pc.binary_join_element_wise(table["text"], f"{number - (number % 10 == 9):03}", " ")
        pq.write_table(table.set_column(1, "text", text), folder / f"in-{number}.parquet", row_group_size=25_000)
    print(f'| {GIGABYTES} GB with `memory="1GB"`, then exported | Rows | Seconds | Private MB |\n|---|--:|--:|--:|')
    for verb in ("sort", "shuffle", "drop_duplicates"):
        done = apart("spilling", verb, folder / "in-*", folder / "out.parquet", LAZYSET_MEMORY="1GB")
        print(f"| `{verb}` | {done['result']:,} | {done['seconds']:.0f} | {done['megabytes']} |", flush=True)


def laborious(row: dict) -> dict:
    return {"n": sum(ord(letter) * place for _ in range(8) for place, letter in enumerate(row["text"]))}


def measure_cores(how: str, files: str):
    options, cluster = {"num_proc": 2} if how == "num_proc=2" else {}, nullcontext()
    if how == "Two Dask workers":
        from distributed import Client, LocalCluster

        cluster = LocalCluster(2, threads_per_worker=1, host="127.0.0.1", protocol="tcp://", dashboard_address=None)
        options["executor"] = Client(cluster)
        options["executor"].run(lambda: __import__("lazyset").__version__)

    def run() -> int:
        with cluster:
            start = time.perf_counter()
            total = sum(load(files).map(laborious, lazy=False, load_from_cache_file=False, **options)["n"])
            return [total, time.perf_counter() - start]

    return run


def cores(folder: Path) -> None:
    pq.write_table(corpus.documents(0, 100_000), folder / "rows.parquet", row_group_size=25_000)
    print("| CPU-bound map | Seconds | Speed-up |\n|---|--:|--:|")
    found = {
        how: apart("cores", how, folder / "rows.parquet")["result"]
        for how in ("One process", "num_proc=2", "Two Dask workers")
    }
    assert len({total for total, _ in found.values()}) == 1
    for how, (_, seconds) in found.items():
        print(f"| {how} | {seconds:.1f} | {found['One process'][1] / seconds:.2f}x |")


def measure_reopening(files: str):
    def run() -> list:
        ds = load(files).map(lambda row: {"words": len(row["text"].split()), "head": row["text"][:20]})
        return [len(ds), list(ds.features), ds[-1]["words"]]

    return run


def reopening(folder: Path) -> None:
    pq.write_table(corpus.documents(0, 1_000_000), folder / "rows.parquet", row_group_size=25_000)
    first, second = (apart("reopening", folder / "rows.parquet") for _ in range(2))
    assert first["result"] == second["result"]
    print(f"A map of a million rows takes {first['seconds']:.2f} s, and reopens in {second['seconds']:.2f} s.")


def measure_files(files: str):
    return lambda: len(load(files))


def files(folder: Path) -> None:
    pq.write_table(corpus.documents(0, 100), folder / "first")
    for number in range(10_000):
        (folder / f"{number}.parquet").write_bytes((folder / "first").read_bytes())
    print(f"10,000 Parquet files open in {apart('files', folder / '*.parquet')['seconds']:.1f} s.")


def measure_rows(files: str):
    import pyarrow.compute as pc

    def run() -> int:
        stream = load(files, streaming=True).with_format("arrow")
        stream = stream.map(
            lambda table: table.append_column("sum", pc.add(table["c0"], table["c1"])), batched=True, batch_size=100_000
        )
        return sum(len(batch) for batch in stream.iter(100_000))

    return run


def rows(folder: Path) -> None:
    random = np.random.default_rng(0)
    pq.write_table(pa.table({f"c{n}": random.integers(0, 50, 3_000_000, np.int8) for n in range(35)}), folder / "first")
    print("| Rows of 35 columns, mapped as a stream | Seconds | Private MB |\n|--:|--:|--:|")
    for count in (10, 300):
        for number in range(count):
            os.link(folder / "first", folder / f"{count}-{number}.parquet")
        done = apart("rows", folder / f"{count}-*")
        print(f"| {done['result']:,} | {done['seconds']:.0f} | {done['megabytes']} |", flush=True)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--child"]:
        child(*sys.argv[2:])
    else:
        for benchmark in (spilling, cores, reopening, files, rows):
            if benchmark.__name__ in sys.argv or len(sys.argv) == 1:
                with tempfile.TemporaryDirectory() as scratch:
                    os.environ["LAZYSET_CACHE"] = scratch
                    benchmark(Path(scratch))
