"""What the benchmarks share: measuring in a new process with empty caches, and printing tables."""

import json
import os
import resource
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

LIBRARIES = ("lazyset", "datasets")


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """It also holds the caches of both libraries, for the processes that are started meanwhile."""
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(HF_HOME=f"{folder}/hf", LAZYSET_CACHE=f"{folder}/cache")
        os.environ.update(HF_HUB_OFFLINE="1", HF_DATASETS_DISABLE_PROGRESS_BARS="1")
        yield Path(folder)


def apart(measure: Callable[..., Any], *arguments: object, **environment: str) -> Any:
    """Call a function of the running script in a new process, so that its memory and its imports are its own."""
    call = json.dumps([measure.__name__, *arguments], default=str)
    command = [sys.executable, sys.argv[0], "--child", call]
    done = subprocess.run(command, env=os.environ | environment, stdout=subprocess.PIPE, check=True)
    return json.loads(done.stdout.splitlines()[-1])


def run(main: Callable[[], None]) -> None:
    """A script's entry point: `main`, or the call that `apart` asks for."""
    if sys.argv[1:2] == ["--child"]:
        name, *arguments = json.loads(sys.argv[2])
        print(json.dumps(getattr(sys.modules["__main__"], name)(*arguments)), flush=True)
        os._exit(0)  # `datasets` can abort on its way out, after a stream that was left unfinished.
    else:
        main()


def run_parts(*parts: Callable[[Path], None]) -> None:
    """The entry point of a script with several parts, which runs those named on the command line, or all."""

    def main() -> None:
        by_name = {part.__name__: part for part in parts}
        if unknown := set(sys.argv[1:]) - by_name.keys():
            sys.exit(f"There is no part {min(unknown)!r}. Choose from {', '.join(by_name)}.")
        for name in sys.argv[1:] or by_name:
            with scratch_folder() as folder:
                by_name[name](folder)

    run(main)


def status_megabytes(field: str) -> int:
    """A figure of this process's memory, on Linux."""
    return int(Path("/proc/self/status").read_text().partition(f"{field}:")[2].split()[0]) // 1024


def watch_private_megabytes() -> Callable[[], int]:
    """Start sampling this process's private memory, and return a function that gives its peak so far."""
    peak = 0

    def watch() -> None:
        nonlocal peak
        while True:
            peak = max(peak, status_megabytes("RssAnon"))
            time.sleep(0.02)

    threading.Thread(target=watch, daemon=True).start()
    return lambda: peak


def peak_megabytes() -> int:
    """Resident memory, mapped files included."""
    if sys.platform == "linux":  # There `ru_maxrss` begins at the parent's.
        return status_megabytes("VmHWM")
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 20


def heading(*names: str) -> None:
    print(f"\n| {' | '.join(names)} |\n|---|{'--:|' * (len(names) - 1)}", flush=True)


def line(*cells: object) -> None:
    texts = (
        f"{cell:.2f}" if isinstance(cell, float) else f"{cell:,}" if isinstance(cell, int) else cell for cell in cells
    )
    print(f"| {' | '.join(map(str, texts))} |", flush=True)
