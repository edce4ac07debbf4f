"""How long a notebook takes to show 10 GB of Parquet. The target for a view is half a second.

python benchmarks/notebook.py [gigabytes]
"""

import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import corpus
import pyarrow.parquet as pq

ROWS_PER_FILE = 500_000
RUNS = 3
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


def apart(case: str, files: Path) -> list[float]:
    """In a new process, so that nothing is decoded or imported already."""
    done = subprocess.run([sys.executable, __file__, "--child", case, files], stdout=subprocess.PIPE, check=True)
    return json.loads(done.stdout)


def main(folder: Path, gigabytes: float) -> None:
    pq.write_table(corpus.documents(0, ROWS_PER_FILE), original := folder / "rows", row_group_size=25_000)
    count = math.ceil(gigabytes * 1e9 / (size := original.stat().st_size))
    for number in range(count):
        os.link(original, folder / f"{number}.parquet")
    print(
        f"{count * size / 1e9:.1f} GB in {count} links to one file, {count * ROWS_PER_FILE:,} rows. Median of {RUNS}."
    )
    print("| Dataset | load_dataset, s | The call, s | The view, s | Rows shown |\n|---|--:|--:|--:|--:|")
    for case in CASES:
        runs = [apart(case, folder / "*.parquet") for _ in range(RUNS)]
        *seconds, rows = map(statistics.median, zip(*runs, strict=True))
        print(f"| {case} | {' | '.join(f'{each:.2f}' for each in seconds)} | {rows} |", flush=True)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--child"]:
        print(json.dumps(measure(*sys.argv[2:])))
    else:
        with tempfile.TemporaryDirectory() as scratch:
            os.environ.update(HF_HOME=scratch, LAZYSET_CACHE=scratch, HF_HUB_OFFLINE="1")
            main(Path(scratch), float(sys.argv[1]) if sys.argv[1:] else 10)
