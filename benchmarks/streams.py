"""What streams promise besides speed: flat memory, good mixing, and a first row that comes at once.

python benchmarks/streams.py [memory] [mixing] [first_row]
"""

import importlib
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import corpus
import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

ROWS_PER_FILE = 250_000
LABELS, SORTED_ROWS, BUFFER, BATCH = 32, 200_000, 1000, 64


def stream(library: str, kind: str, files: str):
    return importlib.import_module(library).load_dataset(kind, data_files=files, split="train", streaming=True)


def apart(*arguments: object) -> float:
    """One of the `measure_` functions in a new process, so that its memory and its imports are its own."""
    done = subprocess.run(
        [sys.executable, __file__, "--child", *map(str, arguments)], stdout=subprocess.PIPE, check=True
    )
    return json.loads(done.stdout)


def measure_peak(files: str, buffer_size: str) -> float:
    rows = stream("lazyset", "parquet", files)
    for _ in rows.shuffle(seed=0, buffer_size=int(buffer_size)) if int(buffer_size) else rows:
        pass
    # Not ru_maxrss, which on Linux begins at the parent's.
    status = Path("/proc/self/status")
    if status.exists():
        return int(status.read_text().partition("VmHWM:")[2].split()[0]) / 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def measure_first_row(kind: str, files: str) -> float:
    start = time.perf_counter()
    next(iter(stream("lazyset", kind, files)))
    return time.perf_counter() - start


def memory(folder: Path) -> None:
    pq.write_table(corpus.documents(0, ROWS_PER_FILE), folder / "rows.parquet", row_group_size=25_000)
    print("| Rows | In order, peak MB | Shuffled, peak MB |\n|--:|--:|--:|")
    for rows in (1_000_000, 10_000_000):
        for number in range(rows // ROWS_PER_FILE):
            os.link(folder / "rows.parquet", folder / f"{rows}-{number}.parquet")
        peaks = [apart("peak", folder / f"{rows}-*", buffer_size) for buffer_size in (0, 10_000)]
        print(f"| {rows:,} | {peaks[0]:.0f} | {peaks[1]:.0f} |", flush=True)


def entropy(labels: list[int]) -> float:
    shares = np.array(list(Counter(labels).values())) / len(labels)
    return float(-(shares * np.log2(shares)).sum())


def mean_entropy(labels: list[int]) -> float:
    return float(np.mean([entropy(labels[start : start + BATCH]) for start in range(0, len(labels), BATCH)]))


def mixing(folder: Path) -> None:
    labels = np.arange(SORTED_ROWS) * LABELS // SORTED_ROWS
    print(f"A full shuffle gives {mean_entropy(np.random.default_rng(0).permutation(labels).tolist()):.2f} bits.")
    print("| Format | Shards | lazyset, bits | datasets, bits |\n|---|--:|--:|--:|")
    for kind in ("parquet", "json", "csv"):
        for shards in (1, 2, 8):
            for number, part in enumerate(np.array_split(labels, shards)):
                write(pa.table({"label": part}), folder / f"{kind}-{shards}-{number}.{kind}")
            streams = [stream(library, kind, str(folder / f"{kind}-{shards}-*")) for library in ("lazyset", "datasets")]
            found = [[row["label"] for row in own.shuffle(seed=0, buffer_size=BUFFER)] for own in streams]
            print(f"| {kind} | {shards} | {mean_entropy(found[0]):.2f} | {mean_entropy(found[1]):.2f} |", flush=True)


def write(table: pa.Table, path: Path) -> None:
    if path.suffix == ".parquet":
        pq.write_table(table, path, row_group_size=5_000)
    elif path.suffix == ".csv":
        pyarrow.csv.write_csv(table, path)
    else:
        path.write_text("".join(json.dumps(row) + "\n" for row in table.to_pylist()))


def first_row(folder: Path) -> None:
    """Each format as one file and as a hundred, with the import of lazyset counted."""
    table = corpus.documents(0, 330_000)
    print("| Format | One file of 100 MB, s | One of 10 GB, s | 100 of 100 MB, s |\n|---|--:|--:|--:|")
    for kind in ("parquet", "json", "csv"):
        small, large = folder / f"small.{kind}", folder / f"large.{kind}"
        if kind == "parquet":
            pq.write_table(table, small, row_group_size=25_000, compression="none")
            with pq.ParquetWriter(large, table.schema, compression="none") as writer:
                for _ in range(100):
                    writer.write_table(table, 25_000)
        else:
            write(table, small)
            content = small.read_bytes()
            with large.open("wb") as out:
                out.writelines([content, *[content.partition(b"\n")[2]] * 99])
        for number in range(100):
            os.link(small, folder / f"{number}-part.{kind}")
        seconds = [apart("first_row", kind, files) for files in (small, large, folder / f"*-part.{kind}")]
        print(f"| {kind} | {' | '.join(f'{each:.2f}' for each in seconds)} |", flush=True)
        large.unlink()


if __name__ == "__main__":
    if sys.argv[1:2] == ["--child"]:
        print(globals()[f"measure_{sys.argv[2]}"](*sys.argv[3:]))
    else:
        for name in sys.argv[1:] or ["memory", "mixing", "first_row"]:
            with tempfile.TemporaryDirectory() as scratch:
                os.environ.update(HF_HOME=scratch, LAZYSET_CACHE=scratch, HF_HUB_OFFLINE="1")
                {"memory": memory, "mixing": mixing, "first_row": first_row}[name](Path(scratch))
