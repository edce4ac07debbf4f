"""What comes before any row: importing, and planning long chains.

python benchmarks/startup.py [importing] [planning]
"""

import os
import statistics
import subprocess
import sys
import time
from itertools import cycle, islice
from pathlib import Path

from measuring import LIBRARIES, apart, heading, line, run_parts

RUNS = 7
IMPORT = "import time; start = time.perf_counter(); {}; print(time.perf_counter() - start)"
STEPS = (
    lambda ds: ds.filter(lambda row: row["a"] >= 0),
    lambda ds: ds.map(lambda row: {"b": row["a"] + 1}),
    lambda ds: ds.rename_column("b", "c"),
    lambda ds: ds.shuffle(seed=0),
    lambda ds: ds.remove_columns("c"),
    lambda ds: ds.take(90),
)


def importing(folder: Path) -> None:
    heading("Statement", "lazyset, s", "`datasets`, s")
    # With bytecode kept, as it is for an installed package.
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(folder)}

    def seconds(statement: str) -> float:
        command = [sys.executable, "-c", IMPORT.format(statement)]
        return statistics.median(float(subprocess.check_output(command, env=environment)) for _ in range(RUNS))

    for statement in ("import {}", "from {} import load_dataset"):
        line(f"`{statement.format('...')}`", *(seconds(statement.format(library)) for library in LIBRARIES))
    print(f"\nnumpy and pyarrow alone take {seconds('import pyarrow.compute, pyarrow.parquet'):.2f} s.")


def measure_chain(length: int, streaming: bool) -> list[float]:
    import lazyset

    def time_chain(length: int) -> list[float]:
        ds = lazyset.Dataset.from_dict({"a": list(range(100))})
        ds = ds.to_iterable_dataset() if streaming else ds
        start = time.perf_counter()
        for step in islice(cycle(STEPS), length):
            ds = step(ds)
        built = time.perf_counter()
        ds.explain()
        explained = time.perf_counter()
        assert len(list(ds)) == 90
        return [built - start, explained - built, time.perf_counter() - explained]

    lazyset.disable_progress_bars()
    time_chain(len(STEPS))  # It imports the engines.
    return time_chain(length)


def planning(folder: Path) -> None:
    heading("Chain of filters, maps, shuffles and selections", "Building, s", "`explain()`, s", "Reading 90 rows, s")
    for streaming in (False, True):
        for length in (250, 500, 1000):
            line(f"{length:,} steps{', streamed' * streaming}", *apart(measure_chain, length, streaming))


if __name__ == "__main__":
    run_parts(importing, planning)
