"""Time each job with lazyset and with `datasets`, check that their results agree, and print a table.

Every run is a new process with an empty cache. Imports are not timed.
"""

import argparse
import importlib
import json
import statistics
import sys
import tempfile
import time
from fnmatch import fnmatch
from pathlib import Path

import chart
import corpus
from jobs import JOBS, Inputs
from measuring import LIBRARIES, apart, heading, line, peak_megabytes, run, scratch_folder

ENGINES = ("polars", "duckdb", "pandas", "pyarrow.dataset")
ALSO_IMPORTED = {"images": ("PIL.Image",), "tokens": ("torch", "transformers.tokenization_utils_tokenizers")}


def measure(library: str, shape: str, job: str, data: str, out: str) -> dict:
    for name in (*ENGINES, *ALSO_IMPORTED.get(shape, ())):
        importlib.import_module(name)
    lib = importlib.import_module(library)
    lib.disable_progress_bars()
    start = time.perf_counter()
    checksum = JOBS[shape][job](Inputs(lib, Path(data), Path(out)))
    return {"seconds": time.perf_counter() - start, "megabytes": peak_megabytes(), "checksum": checksum}


def measure_apart(library: str, shape: str, job: str, data: Path) -> dict:
    with scratch_folder() as out:
        return apart(measure, library, shape, job, data, out)


def compare(shape: str, job: str, data: Path, runs: int) -> float:
    """Print the job's line, and return the speed-up."""
    rounds = [[measure_apart(library, shape, job, data) for library in LIBRARIES] for _ in range(runs)]
    by_library = list(zip(*rounds, strict=True))
    if len({json.dumps(result["checksum"]) for own in by_library for result in own}) > 1:
        sys.exit(f"The libraries disagree on {shape}/{job}.")
    ours, theirs = (statistics.median(result["seconds"] for result in own) for own in by_library)
    memory = (max(result["megabytes"] for result in own) for own in by_library)
    line(f"`{shape}/{job}`", ours, theirs, f"{theirs / ours:.1f}x", *memory)
    return theirs / ours


def files_of(shape: str, rows: int, root: Path) -> Path:
    folder = root / f"{shape}-{rows}"
    if not folder.exists():
        unfinished = Path(tempfile.mkdtemp(dir=root))
        corpus.SHAPES[shape](unfinished, rows)
        unfinished.rename(folder)
    return folder


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", default=["*"], metavar="SHAPE/JOB", help="such as 'wide/*'")
    parser.add_argument("--rows", type=int, default=1_000_000, help="of text. The other shapes are in proportion")
    parser.add_argument("--runs", type=int, default=1)
    parser.add_argument("--data", type=Path, help="a folder that keeps the input files for the next run")
    parser.add_argument("--chart", type=Path, help="where to draw the speed-ups, as SVG")
    options = parser.parse_args()
    every = [(shape, job) for shape in corpus.SHAPES for job in JOBS[shape]]
    chosen = [pair for pair in every if any(fnmatch("/".join(pair), pattern) for pattern in options.patterns)]
    if not chosen:
        parser.error(f"no job matches. Choose from {', '.join(map('/'.join, every))}")
    heading("Job", "lazyset, s", "`datasets`, s", "Speed-up", "lazyset, peak MB", "`datasets`, peak MB")
    with tempfile.TemporaryDirectory() as scratch:
        (root := options.data or Path(scratch)).mkdir(parents=True, exist_ok=True)
        speed_ups = {pair: compare(*pair, files_of(pair[0], options.rows, root), options.runs) for pair in chosen}
    print(f"\nThe geometric mean of the speed-ups is {statistics.geometric_mean(speed_ups.values()):.1f}x.")
    if options.chart:
        options.chart.write_text(chart.draw(speed_ups))


if __name__ == "__main__":
    run(main)
