"""What streams promise besides speed: flat memory, good mixing, and a first row that comes at once.

python benchmarks/streams.py [memory] [mixing] [first_row]
"""

import importlib
import os
import time
from collections import Counter
from pathlib import Path

import corpus
import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
from measuring import LIBRARIES, apart, heading, line, peak_megabytes, run_parts

ROWS_PER_FILE = 250_000
LABELS, SORTED_ROWS, BUFFER, BATCH = 32, 200_000, 1000, 64


def stream(library: str, kind: str, files: str):
    return importlib.import_module(library).load_dataset(kind, data_files=files, split="train", streaming=True)


def measure_peak(library: str, files: str, buffer_size: int) -> int:
    rows = stream(library, "parquet", files)
    for _ in rows.shuffle(seed=0, buffer_size=buffer_size) if buffer_size else rows:
        pass
    return peak_megabytes()


def measure_first_row(library: str, kind: str, files: str) -> float:
    start = time.perf_counter()
    next(iter(stream(library, kind, files)))
    return time.perf_counter() - start


def memory(folder: Path) -> None:
    pq.write_table(corpus.documents(0, ROWS_PER_FILE), folder / "rows.parquet", row_group_size=corpus.ROW_GROUP)
    heading("Rows streamed from Parquet", "In order, peak MB", "Shuffled with a buffer of 10,000, peak MB")
    for library, rows in (("lazyset", 1_000_000), ("lazyset", 10_000_000), ("datasets", 1_000_000)):
        for number in range(rows // ROWS_PER_FILE):
            os.link(folder / "rows.parquet", folder / f"{library}-{rows}-{number}.parquet")
        peaks = (apart(measure_peak, library, folder / f"{library}-{rows}-*", size) for size in (0, 10_000))
        line(f"{rows:,} by `{library}`", *peaks)


def entropy(labels: list[int]) -> float:
    shares = np.array(list(Counter(labels).values())) / len(labels)
    return float(-(shares * np.log2(shares)).sum())


def mean_entropy(labels: list[int]) -> float:
    return float(np.mean([entropy(labels[start : start + BATCH]) for start in range(0, len(labels), BATCH)]))


def measure_mixing(library: str, kind: str, files: str) -> float:
    return mean_entropy([row["label"] for row in stream(library, kind, files).shuffle(seed=0, buffer_size=BUFFER)])


def mixing(folder: Path) -> None:
    labels = np.arange(SORTED_ROWS) * LABELS // SORTED_ROWS
    print(f"\nA full shuffle gives {mean_entropy(np.random.default_rng(0).permutation(labels).tolist()):.2f} bits.")
    heading("Format and shards", "lazyset, bits", "`datasets`, bits")
    for kind in ("parquet", "json", "csv"):
        for shards in (1, 2, 8):
            for number, part in enumerate(np.array_split(labels, shards)):
                write(pa.table({"label": part}), folder / f"{kind}-{shards}-{number}.{kind}")
            files = folder / f"{kind}-{shards}-*"
            line(f"{kind}, {shards}", *(apart(measure_mixing, library, kind, files) for library in LIBRARIES))


def write(table: pa.Table, path: Path) -> None:
    if path.suffix == ".parquet":
        pq.write_table(table, path, row_group_size=5_000)
    elif path.suffix == ".csv":
        pyarrow.csv.write_csv(table, path)
    else:
        corpus.write_json_lines(table.to_pylist(), path)


def first_row(folder: Path) -> None:
    """Each format as one file and as a hundred, with the import counted."""
    table = corpus.documents(0, 330_000)
    heading("Seconds to the first row", "One file of 100 MB", "One of 10 GB", "100 of 100 MB")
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
        for library in LIBRARIES:
            patterns = (small, large, folder / f"*-part.{kind}")
            line(f"{kind}, `{library}`", *(apart(measure_first_row, library, kind, files) for files in patterns))
        large.unlink()


if __name__ == "__main__":
    run_parts(memory, mixing, first_row)
