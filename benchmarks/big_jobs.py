"""Jobs that are larger than memory, on several cores, cached, or very long.

    python benchmarks/big_jobs.py [spilling] [cores] [reopening] [loader] [rows]

Each measurement is a new process. Memory is the peak of its private pages, which leaves out mapped files; Linux only.
"""

import importlib
import multiprocessing
import os
import time
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path

import corpus
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from measuring import apart, heading, line, run_parts, watch_private_megabytes

import lazyset

GIGABYTES = 6
VERBS = {
    "sort": lambda ds: ds.sort("score"),
    "shuffle": lambda ds: ds.shuffle(0),
    "drop_duplicates": lambda ds: ds.drop_duplicates("text"),
}


def load(files: str, **options) -> lazyset.Dataset:
    return lazyset.load_dataset("parquet", data_files=files, split="train", **options)


def timed(work: Callable[[], object]) -> dict:
    peak = watch_private_megabytes()
    lazyset.disable_progress_bars()
    start = time.perf_counter()
    result = work()
    return {"seconds": time.perf_counter() - start, "megabytes": peak(), "result": result}


def measure_spilling(verb: str, files: str, out: str) -> dict:
    def work() -> int:
        VERBS[verb](load(files)).to_parquet(out)
        return pq.read_metadata(out).num_rows

    return timed(work)


def spilling(folder: Path) -> None:
    table = corpus.documents(0, 400_000)
    for number in range(-(-GIGABYTES * 10**9 // table.nbytes)):
        # Every tenth file repeats the texts of the one before.
        text = pc.binary_join_element_wise(table["text"], f"{number - (number % 10 == 9):03}", " ")
        pq.write_table(
            table.set_column(1, "text", text), folder / f"in-{number}.parquet", row_group_size=corpus.ROW_GROUP
        )
    heading(f'{GIGABYTES} GB with `memory="1GB"`, then exported', "Rows", "Seconds", "Private MB")
    for verb in VERBS:
        done = apart(measure_spilling, verb, folder / "in-*", folder / "out.parquet", LAZYSET_MEMORY="1GB")
        line(f"`{verb}`", done["result"], round(done["seconds"]), done["megabytes"])


def laborious(row: dict) -> dict:
    return {"n": sum(ord(letter) * place for _ in range(8) for place, letter in enumerate(row["text"]))}


def measure_cores(how: str, files: str) -> dict:
    options, cluster = {"num_proc": int(how[-2])} if "num_proc" in how else {}, nullcontext()
    if how == "Two Dask workers":
        from distributed import Client, LocalCluster

        cluster = LocalCluster(2, threads_per_worker=1, host="127.0.0.1", protocol="tcp://", dashboard_address=None)
        options["executor"] = Client(cluster)
        options["executor"].run(lambda: __import__("lazyset").__version__)
    with cluster:
        return timed(lambda: sum(load(files).map(laborious, lazy=False, load_from_cache_file=False, **options)["n"]))


def cores(folder: Path) -> None:
    pq.write_table(corpus.documents(0, 100_000), folder / "rows.parquet", row_group_size=corpus.ROW_GROUP)
    ways = ("`num_proc=1`", "No option", "`num_proc=2`", "Two Dask workers")
    found = [apart(measure_cores, how, folder / "rows.parquet") for how in ways]
    assert len({done["result"] for done in found}) == 1
    heading("CPU-bound map", "Seconds", "Speed-up")
    for how, done in zip(ways, found, strict=True):
        line(how, done["seconds"], f"{found[0]['seconds'] / done['seconds']:.2f}x")


def measure_reopening(files: str) -> dict:
    def work() -> list:
        ds = load(files).map(lambda row: {"words": len(row["text"].split()), "head": row["text"][:20]})
        return [len(ds), list(ds.features), ds[-1]["words"]]

    return timed(work)


def reopening(folder: Path) -> None:
    pq.write_table(corpus.documents(0, 1_000_000), folder / "rows.parquet", row_group_size=corpus.ROW_GROUP)
    first, second = (apart(measure_reopening, folder / "rows.parquet") for _ in range(2))
    assert first["result"] == second["result"]
    print(f"\nA map of a million rows takes {first['seconds']:.2f} s, and reopens in {second['seconds']:.2f} s.")
    pq.write_table(corpus.documents(1, 50_000), folder / "more.parquet", row_group_size=corpus.ROW_GROUP)
    grown = apart(measure_reopening, folder / "*.parquet")
    print(f"With a new file of 50,000 rows put first, it takes {grown['seconds']:.2f} s.")


def proportional_megabytes() -> int:
    """Returns the memory of this process and its children, in which a page that several of them share counts once."""
    pids = [os.getpid(), *(child.pid for child in multiprocessing.active_children())]
    return sum(int(Path(f"/proc/{pid}/smaps_rollup").read_text().split("Pss:")[1].split()[0]) for pid in pids) >> 10


def measure_loader(library: str, files: str) -> dict:
    import torch

    start, peak = time.perf_counter(), 0
    ds = importlib.import_module(library).load_dataset("parquet", data_files=files, split="train")
    batches = torch.utils.data.DataLoader(ds, batch_size=256, shuffle=True, num_workers=4)
    for number, _ in enumerate(batches):
        if number % 50 == 0 and number < len(batches) - 50:
            peak = max(peak, proportional_megabytes())
    return {"seconds": time.perf_counter() - start, "megabytes": peak}


def loader(folder: Path) -> None:
    for number in range(4):
        pq.write_table(corpus.documents(number, 400_000), folder / f"{number}.parquet", row_group_size=corpus.ROW_GROUP)
    heading("A shuffled epoch of 500 MB in four workers", "Seconds", "Proportional MB")
    for library in ("lazyset", "datasets"):
        done = apart(measure_loader, library, folder / "*.parquet")
        line(f"`{library}`", round(done["seconds"]), done["megabytes"])


def measure_rows(files: str) -> dict:
    def add(table: pa.Table) -> pa.Table:
        return table.append_column("sum", pc.add(table["c0"], table["c1"]))

    def work() -> int:
        stream = load(files, streaming=True).with_format("arrow").map(add, batched=True, batch_size=100_000)
        return sum(len(batch) for batch in stream.iter(100_000))

    return timed(work)


def rows(folder: Path) -> None:
    random = np.random.default_rng(0)
    pq.write_table(pa.table({f"c{n}": random.integers(0, 50, 3_000_000, np.int8) for n in range(35)}), folder / "first")
    heading("Rows of 35 columns, mapped as a stream", "Seconds", "Private MB")
    for count in (10, 300):
        for number in range(count):
            os.link(folder / "first", folder / f"{count}-{number}.parquet")
        done = apart(measure_rows, folder / f"{count}-*")
        line(done["result"], round(done["seconds"]), done["megabytes"])


if __name__ == "__main__":
    run_parts(spilling, cores, reopening, loader, rows)
