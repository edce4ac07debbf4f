"""When a source's decoded rows go to the store, so that processes do not each hold a copy of them."""

import weakref
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TypeAlias

import pyarrow as pa

from lazyset.config import is_one_of_several_ranks, memory_budget
from lazyset.plan.source import Source
from lazyset.runtime.cores import is_worker
from lazyset.store.decoded import DecodedFiles

Decoded: TypeAlias = list[tuple[pa.Array, bool]]
"""The values of each column, and whether they lie in a mapped file."""


class SharedColumns:
    def __init__(self, source: Source, nbytes: int) -> None:
        self._source, self._nbytes = weakref.ref(source), nbytes  # The source owns this.
        self._numbers = {name: number for number, name in enumerate(source.features)}
        self._needs_decoding = source.from_files and not source.mapped

    @property
    def is_wanted(self) -> bool:
        """Tells whether writing the rows pays. It does not for a lone process that has room for them."""
        return self._needs_decoding and (is_worker() or is_one_of_several_ranks() or self._nbytes > memory_budget())

    def load_or_decode(self, names: Sequence[str], rows: range, decode: Callable[[], Sequence[pa.Array]]) -> Decoded:
        """Returns these rows from the store. They are decoded only if no process has done so yet."""
        return self._files.share([self._numbers[name] for name in names], rows, decode)

    @cached_property
    def _files(self) -> DecodedFiles:
        source = self._source()
        assert source is not None, "only a row group read ahead outlives its source"
        return DecodedFiles(source.identity, source.describe())
