"""The main job, end to end: load, filter, map, query, shuffle, shard, export, stream, stop and resume.

    python docs/examples/demo.py [FILE ...]

Without files it reads the source code of Python's standard library.
"""

import json
import sys
import sysconfig
import tempfile
import time
from itertools import islice
from pathlib import Path

import polars as pl

import lazyset as datasets


def standard_library(path: Path) -> str:
    """Write a JSON line for each paragraph of each module."""
    root = Path(sysconfig.get_paths()["stdlib"])
    with path.open("w") as out:
        for module in sorted([*root.glob("*.py"), *root.glob("*/*.py")]):
            if module.parent.name not in ("test", "site-packages"):
                for text in module.read_text(errors="replace").split("\n\n"):
                    print(json.dumps({"module": str(module.relative_to(root)), "text": text}), file=out)
    return str(path)


def longest_text_column(ds: datasets.Dataset) -> str:
    sample = ds[:100]
    sizes = {name: sum(len(value) for value in values if isinstance(value, str)) for name, values in sample.items()}
    if not any(sizes.values()):
        sys.exit(f"The demo needs a column of text, and the columns are {ds.features}.")
    return max(sizes, key=sizes.__getitem__)


def heading(text: str) -> None:
    print(f"\n== {text}")


def main(files: list[str], scratch: Path) -> None:
    files = files or [standard_library(scratch / "stdlib.jsonl")]
    started = time.perf_counter()

    heading("Load")
    ds = datasets.load_dataset(".", data_files=files, split="train", cache_dir=str(scratch))
    text = longest_text_column(ds)
    print(ds)

    heading("Filter, map and shuffle: the plan")
    kept = ds.filter(pl.col(text).str.strip_chars().str.len_chars() > 0)
    clean = kept.map(lambda row: {"words": len(row[text].split())}).shuffle(seed=0)
    print(clean.explain())

    heading("Query")
    print(clean.length_histogram(text, words=True).to_lazyframe().collect())

    heading("Shard and export")
    size = clean.data.nbytes
    clean.to_parquet(scratch / "clean", max_shard_size=size // 3 + 1024)
    for path in sorted((scratch / "clean").iterdir()):
        print(f"{path.name}  {path.stat().st_size:,} bytes")

    heading("Stream, stop and resume")

    def stream() -> datasets.IterableDataset:
        rows = datasets.load_dataset(str(scratch / "clean"), split="train", streaming=True)
        return rows.filter("words > 0")

    first, second = stream(), stream()
    before = list(islice(first, len(clean) * 2 // 5))
    state = json.loads(json.dumps(first.state_dict()))
    second.load_state_dict(state)
    after = list(second)
    exact = [row[text] for row in before + after] == list(clean.filter("words > 0")[text])
    print(f"Stopped after {len(before):,} rows at {state['examples_iterable']}")
    print(f"Resumed for {len(after):,} more. Together they are the uninterrupted stream: {exact}")
    print(f"\nAll of it took {time.perf_counter() - started:.1f} s.")
    sys.exit(not exact)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        try:
            main(sys.argv[1:], Path(folder))
        except (datasets.errors.LazysetError, FileNotFoundError) as error:
            sys.exit(str(error))
