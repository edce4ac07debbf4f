"""How long a notebook takes to show 10 GB of Parquet. The target for a view is half a second.

python benchmarks/notebook.py
"""

import math
import os
import statistics
import time
from pathlib import Path

import corpus
import pyarrow.parquet as pq
from measuring import apart, heading, line, run_parts

ROWS_PER_FILE = 500_000
GIGABYTES, RUNS = 10, 3
CASES = {
    "plain": (False, lambda ds: ds),
    "shuffled": (False, lambda ds: ds.shuffle(seed=0)),
    "filtered": (False, lambda ds: ds.filter("score > 0.5")),
    "filtered, nothing passes": (False, lambda ds: ds.filter("length(text) > 100000")),
    "mapped": (False, lambda ds: ds.map(lambda row: {"words": len(row["text"].split())})),
    "sorted": (False, lambda ds: ds.sort("score")),
    "SQL, rows": (False, lambda ds: ds.sql("select id, text from self where lang = 'en'")),
    "SQL, aggregate": (False, lambda ds: ds.sql("select lang, avg(length(text)) from self group by 1")),
    "stream": (True, lambda ds: ds),
    "stream, shuffled and mapped": (True, lambda ds: ds.shuffle(seed=0).map(lambda row: {"size": len(row["text"])})),
    "stream, nothing passes": (True, lambda ds: ds.filter("length(text) > 100000")),
}


def measure(case: str, files: str) -> list[float]:
    """The seconds to load, to call the method and to format the result as IPython does, and the rows shown."""
    from IPython.core.formatters import DisplayFormatter

    import lazyset

    (streaming, step), formatter = CASES[case], DisplayFormatter()
    start = time.perf_counter()
    ds = lazyset.load_dataset("parquet", data_files=files, split="train", streaming=streaming)
    loaded = time.perf_counter()
    ds = step(ds)
    called = time.perf_counter()
    page = formatter.format(ds)[0]["text/html"]
    assert "Reading the rows failed" not in page
    return [loaded - start, called - loaded, time.perf_counter() - called, page.count("<tr>") - 1]


def views(folder: Path) -> None:
    pq.write_table(corpus.documents(0, ROWS_PER_FILE), original := folder / "rows", row_group_size=corpus.ROW_GROUP)
    count = math.ceil(GIGABYTES * 1e9 / original.stat().st_size)
    for number in range(count):
        os.link(original, folder / f"{number}.parquet")
    print(f"\n{GIGABYTES} GB in {count} links to one file, {count * ROWS_PER_FILE:,} rows. Median of {RUNS}.")
    heading("Dataset", "`load_dataset`, s", "The call, s", "The view, s", "Rows shown")
    for case in CASES:
        runs = [apart(measure, case, folder / "*.parquet") for _ in range(RUNS)]
        line(case, *map(statistics.median, zip(*runs, strict=True)))


if __name__ == "__main__":
    run_parts(views)
