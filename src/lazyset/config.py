"""Settings. Assign to the attributes of `settings`, or set the environment variables named below."""

import os
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from lazyset.utils.py_utils import convert_file_size_to_int

BATCH_BYTES = 32 << 20
"""What a batch of rows may weigh before it is cut, wherever lazyset chooses the size."""

STREAM_BATCH_BYTES = 2 << 20
"""What a stream reads at a time. It is less, because a shuffle reads in many places at once."""

SIGNAL_SECONDS = 0.05
"""The longest single wait for a thread. Once Polars is loaded, Ctrl-C no longer breaks into one."""

_CGROUP_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
_ASSUMED_MEMORY = 8 << 30


def _flag(name: str, default: bool) -> bool:
    text = os.environ.get(name, "").strip().lower()
    if not text:
        return default
    if text not in ("1", "true", "yes", "on", "0", "false", "no", "off"):
        raise ValueError(f"{name} is {text!r}. Set it to 1 or 0.")
    return text in ("1", "true", "yes", "on")


@cache
def _machine_memory() -> int:
    try:
        sizes = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    except (AttributeError, ValueError):
        sizes = [_ASSUMED_MEMORY]
    for path in map(Path, _CGROUP_LIMITS):
        if path.is_file() and (limit := path.read_text().strip()).isdigit():
            sizes.append(int(limit))
    return min(sizes)


@dataclass(slots=True)
class Settings:
    lazy: bool = field(default_factory=lambda: _flag("LAZYSET_LAZY", True))
    """Whether `map` and `filter` may defer their function when the call does not say (`LAZYSET_LAZY`)."""

    memory: int | str | None = field(default_factory=lambda: os.environ.get("LAZYSET_MEMORY") or None)
    """What decoded and computed rows may take before they spill (`LAZYSET_MEMORY`)."""

    cache: str | os.PathLike[str] | None = None
    """The cache folder. Without it, `LAZYSET_CACHE` or the platform's cache folder is used."""

    caching: bool = field(default_factory=lambda: _flag("LAZYSET_CACHING", True))
    """Whether the results of `map` and `filter` are kept for later runs (`LAZYSET_CACHING`)."""

    cache_limit: int | str | None = field(default_factory=lambda: os.environ.get("LAZYSET_CACHE_LIMIT") or None)
    """The size beyond which the oldest entries go: by default a quarter of the disk (`LAZYSET_CACHE_LIMIT`)."""

    shared: str | None = field(default_factory=lambda: os.environ.get("LAZYSET_SHARED") or None)
    """A folder or URL that an executor's workers reach too, if they do not reach the cache (`LAZYSET_SHARED`)."""

    executor: Any = field(default_factory=lambda: os.environ.get("LAZYSET_EXECUTOR") or None)
    """A Dask `Client`, or its scheduler's address, on which large steps run (`LAZYSET_EXECUTOR`)."""

    local_size: int | str = field(default_factory=lambda: os.environ.get("LAZYSET_LOCAL_SIZE") or "256MiB")
    """An input that is smaller stays in this process, although there is an executor (`LAZYSET_LOCAL_SIZE`)."""

    partition_size: int | str = field(default_factory=lambda: os.environ.get("LAZYSET_PARTITION_SIZE") or "64MiB")
    """What a cluster's task has of the rows. It needs about ten times that in memory (`LAZYSET_PARTITION_SIZE`)."""

    progress_bars: bool = field(default_factory=lambda: not _flag("HF_DATASETS_DISABLE_PROGRESS_BARS", False))

    concurrency: int = 1000
    """How many calls of an async function may be under way at once."""

    prefetch: int | str = "32MiB"
    """How far a stream reads its files ahead, on background threads. With 0 it does not."""

    cache_streams: bool = field(default_factory=lambda: _flag("LAZYSET_CACHE_STREAMS", False))
    """Whether the streams that are loaded keep what they fetch, as a `Dataset` does (`LAZYSET_CACHE_STREAMS`)."""

    retries: int = 8
    """How often a remote read is tried again before it fails."""

    retry_wait: float = 0.25
    """The seconds before the first retry. Each later wait is twice the last, up to 30."""

    max_record_size: int | str = "512MiB"
    """The largest line, CSV record, JSON value or archive member that is read."""

    compile: bool = field(default_factory=lambda: _flag("LAZYSET_COMPILE", True))
    """Whether proved functions run on whole columns where they can. It changes speed only (`LAZYSET_COMPILE`)."""

    cores: int | str | None = field(default_factory=lambda: os.environ.get("LAZYSET_CORES") or None)
    """How many cores a proved function may use unasked: by default all. With 1 it runs serially (`LAZYSET_CORES`)."""

    optimize: bool = True
    """Whether plans are rewritten. Turning this off changes speed, never rows."""


settings = Settings()


def memory_budget() -> int:
    """The `memory` setting in bytes: by default a quarter of what the machine or its cgroup has."""
    return _machine_memory() // 4 if settings.memory is None else bytes_in(settings.memory)


def is_one_of_several_ranks() -> bool:
    return os.environ.get("WORLD_SIZE", "") not in ("", "0", "1")


def bytes_in(size: int | str) -> int:
    """Of a setting, which from the environment is text even if it has no unit."""
    return int(size) if isinstance(size, str) and size.isdigit() else convert_file_size_to_int(size)


def enable_caching() -> None:
    settings.caching = True


def disable_caching() -> None:
    """Run every `map` and `filter` anew, and keep no result for a later run."""
    settings.caching = False


def is_caching_enabled() -> bool:
    return settings.caching


def cache_root() -> Path:
    """Returns the cache folder, which may not exist yet."""
    root = settings.cache or os.environ.get("LAZYSET_CACHE")
    if not root:
        from platformdirs import user_cache_dir

        root = user_cache_dir("lazyset", appauthor=False)
    return Path(root).expanduser().absolute()


def cache_folder(name: str, root: str | os.PathLike[str] | None = None) -> Path:
    """Returns the subfolder `name` of the cache, or of `root`, created if need be."""
    folder = (Path(root).expanduser().absolute() if root else cache_root()) / name
    folder.mkdir(parents=True, exist_ok=True)
    return folder
