"""Time whole data-preparation programs with lazyset and with `datasets`, check that they agree, and print a table.

Every run is a new process with empty caches. Imports and loading the tokenizer are not timed.
"""

import argparse
import importlib
import json
import math
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from fnmatch import fnmatch
from pathlib import Path

from measuring import apart, heading, line, run, scratch_folder
from preparation import PROGRAMS, Given
from preparation_inputs import SHARDS

IMPORTED = ("polars", "duckdb", "pandas", "pyarrow.dataset", "PIL.Image", "jinja2.sandbox")
EXTRA = ("fastokens", "tokie")
CORES = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
NUM_PROCS = [2**power for power in range(1, CORES.bit_length())]
BATCH_SIZE = 1_000


def measure(name: str, data: str, tokenizer_folder: str | None, out: str, library: str, extra: bool, parallel: dict):
    if not extra:
        sys.modules.update(dict.fromkeys(EXTRA))
    for module in (*IMPORTED, *(EXTRA if extra and tokenizer_folder else ())):
        importlib.import_module(module)
    lib, tokenizer = importlib.import_module(library), None
    lib.disable_progress_bars()
    if tokenizer_folder:
        tokenizer = importlib.import_module("transformers").AutoTokenizer.from_pretrained(tokenizer_folder)
    start = time.perf_counter()
    checksum = PROGRAMS[name].prepare(Given(lib, Path(data), Path(out), tokenizer), **parallel)
    return {"seconds": time.perf_counter() - start, "checksum": checksum}


def folder_of(root: Path, write: Callable[..., None], *arguments: int) -> Path:
    """Return the folder that the function fills, and fill it unless an earlier run did."""
    folder = root / "-".join([write.__name__, *map(str, arguments)])
    if not folder.exists():
        unfinished = Path(tempfile.mkdtemp(dir=root))
        write(unfinished, *arguments)
        unfinished.rename(folder)
    return folder


def rows_of(name: str, scale: float) -> int:
    """If the ends of batches affect the result, every process gets whole batches, so that `num_proc` moves none."""
    program = PROGRAMS[name]
    unit = BATCH_SIZE * max(NUM_PROCS, default=1) if program.batch_dependent else SHARDS
    return math.ceil(program.rows * scale / unit) * unit


def compare(name: str, root: Path, scale: float, runs: int) -> tuple[float, float]:
    """Print the program's line, and return the speed-ups over `datasets` as written and at its best."""
    program = PROGRAMS[name]
    data = folder_of(root, program.write_files, rows_of(name, scale))
    tokenizer = program.train_tokenizer and folder_of(root, program.train_tokenizer)
    ways = {"lazyset": ("lazyset", True, {})}
    if tokenizer:
        ways["without the extra"] = ("lazyset", False, {})
    ways["as written"] = ("datasets", False, {})
    ways |= {f"num_proc={count}": ("datasets", False, {"num_proc": count}) for count in NUM_PROCS}
    results: dict[str, list[dict]] = {way: [] for way in ways}
    for way in [*ways] * runs:
        with scratch_folder() as out:
            results[way].append(apart(measure, name, data, tokenizer, out, *ways[way]))
    sums = {way: {json.dumps(result["checksum"], sort_keys=True) for result in own} for way, own in results.items()}
    if len(set().union(*sums.values())) > 1:
        details = "".join(f"\n{way}: {' and '.join(own)}" for way, own in sums.items())
        sys.exit(f"The checksums of {name} differ.{details}")
    seconds = {way: statistics.median(result["seconds"] for result in own) for way, own in results.items()}
    best = min((way for way in ways if ways[way][0] == "datasets"), key=seconds.__getitem__)
    ours, theirs = seconds["lazyset"], seconds["as written"]
    speed_ups = theirs / ours, seconds[best] / ours
    times = ours, seconds.get("without the extra", ours), theirs, f"{seconds[best]:.2f} ({best})"
    line(f"`{name}`", *times, *(f"{speed_up:.1f}x" for speed_up in speed_ups))
    return speed_ups


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", default=["*"], metavar="PROGRAM", help="such as '*_tuning'")
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the number of rows")
    parser.add_argument("--runs", type=int, default=1, help="of which the median is taken")
    parser.add_argument("--data", type=Path, help="a folder that keeps the input files for the next run")
    options = parser.parse_args()
    if options.scale <= 0 or options.runs <= 0:
        parser.error("--scale and --runs must be positive")
    chosen = [name for name in PROGRAMS if any(fnmatch(name, pattern) for pattern in options.patterns)]
    if not chosen:
        parser.error(f"no program matches. Choose from {', '.join(PROGRAMS)}")
    heading(
        "Program",
        "lazyset, s",
        "lazyset without the extra, s",
        "`datasets`, s",
        "`datasets` with its best `num_proc`, s",
        "Speed-up over `datasets` as written",
        "Speed-up over its best",
    )
    with scratch_folder() as scratch:
        (root := options.data or scratch).mkdir(parents=True, exist_ok=True)
        speed_ups = [compare(name, root, options.scale, options.runs) for name in chosen]
    written, best = map(statistics.geometric_mean, zip(*speed_ups, strict=True))
    print(f"\nThe geometric mean of the speed-ups is {written:.1f}x as written, and {best:.1f}x over the best.")


if __name__ == "__main__":
    run(main)
