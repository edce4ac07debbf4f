"""What a process needs in order to work well as one of Dask's workers."""

import ctypes
import os
import sys
from contextlib import suppress
from functools import cache

import pyarrow as pa

from lazyset.config import settings

_SHARE_FOR_ROWS = 4
_DASKS_TRIM_THRESHOLD = "65536"
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_LARGEST_REUSED_BLOCK = 32 << 20
"""As far as glibc goes by itself."""


@cache
def configure_dask_worker() -> None:
    """Fits the memory budget and the allocator to this process, if it is one of Dask's workers."""
    try:
        limit = sys.modules["distributed"].get_worker().memory_manager.memory_limit
    except (KeyError, ValueError):
        return
    if limit and settings.memory is None:
        settings.memory = limit // _SHARE_FOR_ROWS
    # With Dask's default, glibc maps every numpy array anew, which makes hashing several times slower.
    if os.environ.get("MALLOC_TRIM_THRESHOLD_") == _DASKS_TRIM_THRESHOLD and sys.platform == "linux":
        with suppress(AttributeError):  # Other C libraries have no such call.
            mallopt = ctypes.CDLL(None).mallopt
            mallopt(_M_MMAP_THRESHOLD, _LARGEST_REUSED_BLOCK)
            mallopt(_M_TRIM_THRESHOLD, 2 * _LARGEST_REUSED_BLOCK)


def release_memory() -> None:
    """Gives back what a task has freed. Dask pauses a worker that seems full, and an idle one would stay so."""
    pa.default_memory_pool().release_unused()
