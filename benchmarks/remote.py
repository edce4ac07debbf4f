"""Reading from the Hub, through the tests' stand-in on loopback, with latency and limited bandwidth.

python benchmarks/remote.py [parquet] [jsonl]
"""

import importlib
import json
import sys
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from measuring import LIBRARIES, apart, heading, line, run_parts

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from servers import Hub

LATENCY, BANDWIDTH = 0.05, 50e6
ROWS, ROWS_IN_A_GROUP = 50_000, 1000
READS = {
    "First row": lambda ds: next(iter(ds))["label"],
    "One column": lambda ds: sum(sum(batch["label"]) for batch in ds.select_columns("label").iter(1000)),
    "Full pass": lambda ds: sum(len(text) for batch in ds.iter(1000) for text in batch["text"]),
}


def measure(library: str, read: str, streaming: bool) -> list[float]:
    lib = importlib.import_module(library)
    if library == "datasets":  # Both would reach for hosts other than the stand-in.
        lib.config.USE_PARQUET_EXPORT = lib.config.HF_UPDATE_DOWNLOAD_COUNTS = False
    load_dataset = lib.load_dataset
    from huggingface_hub import hf_hub_download  # noqa: F401  Imports are not timed, and `datasets` has made this one.

    start = time.perf_counter()
    answer = READS[read](load_dataset("org/set", split="train", streaming=streaming))
    return [time.perf_counter() - start, answer]


def table(seed: int) -> pa.Table:
    noise = np.random.default_rng(seed).integers(0, 256, (ROWS, 150), np.uint8)
    return pa.table({"text": [bytes(row).hex() for row in noise], "label": noise[:, 0].astype(np.int64) % 10})


def compare(folder: Path, title: str, files: dict[str, bytes], cases: list[tuple[str, bool]]) -> None:
    hub = Hub()
    hub.commit("org/set", files | {"README.md": "---\nlicense: mit\n---\n"})
    hub.latency, hub.bandwidth = LATENCY, BANDWIDTH
    names = [f"{name}, {unit}" for name in ("lazyset", "`datasets`") for unit in ("s", "MB (requests)")]
    heading(f"{title}, {sum(map(len, files.values())) / 1e6:.0f} MB", *names)
    for read, streaming in cases:
        is_second, cells, answers = read == "Second run", [], set()
        read = "Full pass" if is_second else read
        for library in LIBRARIES:
            home = folder / f"{library}-{read}-{streaming}"
            environment = {"HF_ENDPOINT": hub.url, "HF_HUB_OFFLINE": "0", "HF_HUB_DISABLE_XET": "1"}
            environment |= {"HF_HUB_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_PROGRESS_BARS": "1"}
            environment |= {"NO_PROXY": "127.0.0.1", "HF_HOME": f"{home}/hf", "LAZYSET_CACHE": f"{home}/cache"}
            seconds, answer = apart(measure, library, read, streaming, **environment)
            sent, requests = hub.traffic()
            cells += [seconds, f"{sent / 1e6:.1f} ({requests})"]
            answers.add(answer)
        assert len(answers) == 1, answers
        line("Second run" if is_second else read + ", streamed" * streaming, *cells)
    hub.close()


CASES = [*((read, False) for read in [*READS, "Second run"]), *((read, True) for read in READS)]


def parquet(folder: Path) -> None:
    files = {}
    for number in range(4):
        pq.write_table(table(number), sink := pa.BufferOutputStream(), row_group_size=ROWS_IN_A_GROUP)
        files[f"data/train-{number:05}-of-00004.parquet"] = sink.getvalue().to_pybytes()
    compare(folder, "Four Parquet files", files, CASES)


def jsonl(folder: Path) -> None:
    rows = (row for number in range(3) for row in table(number).to_pylist())
    files = {"train.jsonl": "".join(json.dumps(row) + "\n" for row in rows).encode()}
    compare(folder, "One file of JSON Lines", files, [case for case in CASES if case[0] != "One column"])


if __name__ == "__main__":
    run_parts(parquet, jsonl)
