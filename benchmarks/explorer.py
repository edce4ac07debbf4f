"""How long the explorer's kernel takes to answer, on 10 million rows of Parquet.

The targets are 0.5 s for the first page, 0.1 s for a page turn, and 1 s for all charts after a click.

python benchmarks/explorer.py
"""

import json
import os
import statistics
import time
from pathlib import Path
from typing import Any

import corpus
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from measuring import apart, heading, line, run_parts

FILES, ROWS_PER_FILE, TEXTS = 10, 1_000_000, 100_000
RUNS, TURNS = 3, 20


def write(folder: Path) -> None:
    texts = corpus.documents(0, TEXTS)["text"]
    for number in range(FILES):
        random = np.random.default_rng(number)
        columns = {
            "id": np.arange(ROWS_PER_FILE) + number * ROWS_PER_FILE,
            "text": texts.take(random.permutation(ROWS_PER_FILE) % TEXTS),
            "lang": pa.array(["de", "en", "es", "fr"]).take(random.integers(0, 4, ROWS_PER_FILE)),
            "score": random.normal(size=ROWS_PER_FILE),
            "stars": random.integers(1, 6, ROWS_PER_FILE),
            "day": pa.array(random.integers(18_000, 20_000, ROWS_PER_FILE, np.int32), pa.date32()),
        }
        pq.write_table(pa.table(columns), folder / f"{number}.parquet", row_group_size=corpus.ROW_GROUP)


def measure(files: str) -> dict[str, float]:
    """The seconds from each action until the message that a browser waits for has been encoded."""
    import lazyset

    ds = lazyset.load_dataset("parquet", data_files=files, split="train")
    start = time.perf_counter()
    session, parts, seen = ds.explore()._session, {}, 0

    def until(part: str, **request: Any) -> float:
        """Waits for the page, or for all the charts."""
        nonlocal seen
        began = time.perf_counter()
        while True:
            answer = json.loads(json.dumps(session.answer({"action": "poll", "seen": seen} | request)))
            parts.update(answer["parts"])
            seen, request = answer["clock"], {}
            assert not answer["error"], answer["error"]
            if "page" in answer["parts"] if part == "page" else not answer["work"]:
                return time.perf_counter() - began

    until("page", action="start")
    seconds = {"First page, from `explore()`": time.perf_counter() - start}
    seconds["First charts"] = until("charts")
    turns = [until("page", action="go", offset=turn * parts["page"]["size"]) for turn in range(1, TURNS + 1)]
    seconds["Next page"] = statistics.median(turns)
    seconds["Page in the middle"] = until("page", action="go", offset=len(ds) // 2 + 12_345)
    for column in ("lang", "score", "text", "id"):
        bars = parts["charts"]["columns"][column]["bars"]
        bar = bars[len(bars) // 2]["bar"]
        seconds[f"Click on `{column}`: page and all charts"] = until("charts", action="pick", column=column, bar=bar)
        until("charts", action="clear")
    seconds["Search: page"] = until("page", action="search", text=str(corpus.vocabulary()[50]))
    seconds["Search: then all charts"] = until("charts")
    until("charts", action="clear")
    seconds["Sort: page"] = until("page", action="sort", column="score")
    return seconds


def actions(folder: Path) -> None:
    write(folder)
    gigabytes = sum(file.stat().st_size for file in folder.glob("*.parquet")) / 1e9
    runs = [apart(measure, folder / "*.parquet") for _ in range(RUNS)]
    print(f"\n{FILES * ROWS_PER_FILE:,} rows in {gigabytes:.1f} GB. Median of {RUNS}. Load {os.getloadavg()[0]:.1f}.")
    heading("Action", "Seconds")
    for action in runs[0]:
        line(action, statistics.median(run[action] for run in runs))


if __name__ == "__main__":
    run_parts(actions)
