"""Time each job with lazyset and with `datasets`, check that their results agree, and print a table.

Every run is a new process with an empty cache. Imports are not timed.
"""

import argparse
import importlib
import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import corpus
from jobs import JOBS

LIBRARIES = ("lazyset", "datasets")


def run_here(library: str, job: str, data: str, out: str) -> None:
    for name in ("polars", "duckdb", "pandas"):
        importlib.import_module(name)
    lib = importlib.import_module(library)
    lib.disable_progress_bars()
    start = time.perf_counter()
    checksum = JOBS[job](lib, Path(data), Path(out))
    seconds, kilobytes = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(json.dumps({"seconds": seconds, "megabytes": kilobytes // 1024, "checksum": checksum}))


def run_apart(library: str, job: str, data: str) -> dict:
    with tempfile.TemporaryDirectory() as out:
        environment = os.environ | {"HF_HOME": out, "LAZYSET_CACHE": out, "HF_HUB_OFFLINE": "1"}
        command = [sys.executable, __file__, "--child", library, job, data, out]
        return json.loads(subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True).stdout)


def compare(job: str, data: str, runs: int) -> float:
    """Print the job's row, and return the speed-up."""
    results = [[run_apart(library, job, data) for _ in range(runs)] for library in LIBRARIES]
    if len({json.dumps(run["checksum"]) for own in results for run in own}) > 1:
        sys.exit(f"The libraries disagree on {job}.")
    ours, theirs = (statistics.median(run["seconds"] for run in own) for own in results)
    memory = " | ".join(str(max(run["megabytes"] for run in own)) for own in results)
    print(f"| `{job}` | {ours:.2f} | {theirs:.2f} | {theirs / ours:.1f}x | {memory} |", flush=True)
    return theirs / ours


def chart(speed_ups: dict[str, float]) -> str:
    """Bars in SVG, in colours that read on light and dark pages."""
    left, width, step, longest = 150, 430, 22, max(speed_ups.values())
    parts = ['<text x="0" y="14" font-weight="bold">Times as fast as datasets, on the same program</text>']
    for place, (job, factor) in enumerate(sorted(speed_ups.items(), key=lambda item: -item[1])):
        top, length = 28 + place * step, width * factor / longest
        parts.append(
            f'<text x="{left - 8}" y="{top + 12}" text-anchor="end">{job.replace("_", " ")}</text>'
            f'<rect x="{left}" y="{top}" width="{length:.0f}" height="15" rx="2" fill="#3b82f6"/>'
            f'<text x="{left + length + 6:.0f}" y="{top + 12}">{factor:.1f}</text>'
        )
    size = f'width="{left + width + 50}" height="{32 + len(speed_ups) * step}"'
    style = 'font-family="sans-serif" font-size="13" fill="#777f88"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {size} {style}>', *parts, "</svg>\n"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", metavar="JOB", help=", ".join(JOBS))
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--runs", type=int, default=1)
    parser.add_argument("--chart", type=Path, help="where to draw the speed-ups, as SVG")
    parser.add_argument("--child", nargs=4, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.child:
        return run_here(*options.child)
    print("| Job | lazyset, s | datasets, s | Speed-up | lazyset, peak MB | datasets, peak MB |")
    print("|---|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as data:
        subprocess.run([sys.executable, corpus.__file__, data, str(options.rows)], check=True)
        speed_ups = {job: compare(job, data, options.runs) for job in options.jobs or JOBS}
    print(f"\nThe geometric mean of the speed-ups is {statistics.geometric_mean(speed_ups.values()):.1f}x.")
    if options.chart:
        options.chart.write_text(chart(speed_ups))
    return None


if __name__ == "__main__":
    main()
