"""How many cores work may spread over when nobody has said so."""

import multiprocessing
import os
import time
from dataclasses import dataclass, field

from lazyset.config import settings
from lazyset.runtime.forks import is_forked

# torchrun, Open MPI and Slurm each tell how many ranks share the machine.
_LOCAL_RANKS = "LOCAL_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE", "SLURM_NTASKS_PER_NODE"
_BUSY_SHARE = 0.75


def is_worker() -> bool:
    """Tells whether this process is one of several that another has started, such as a DataLoader's worker."""
    return is_forked() or multiprocessing.parent_process() is not None


def spare_cores() -> int:
    """Returns this process's share of the cores that its cgroup and its affinity allow. A worker has one."""
    if is_worker():
        return 1
    if settings.cores is not None:
        if not str(settings.cores).isdigit() or not int(settings.cores):
            raise ValueError(f"settings.cores (LAZYSET_CORES) is {settings.cores!r}. Set it to 1 or more.")
        return int(settings.cores)
    import loky  # It is slow to import, and only long jobs ask.

    ranks = next((int(text) for name in _LOCAL_RANKS if (text := os.environ.get(name, "")).isdigit()), 1)
    return max(1, loky.cpu_count() // max(ranks, 1))


@dataclass
class Usage:
    """The time since it was made, and how much of the cores this process has used in it."""

    _wall: float = field(default_factory=time.perf_counter)
    _processor: float = field(default_factory=time.process_time)

    @property
    def seconds(self) -> float:
        return time.perf_counter() - self._wall

    @property
    def busy_cores(self) -> float:
        return (time.process_time() - self._processor) / max(self.seconds, 1e-9)


def fills(busy_cores: float, cores: int) -> bool:
    """Tells whether work that keeps so many cores busy has little to gain from more processes."""
    return busy_cores >= _BUSY_SHARE * cores
