"""What all work has in common, and what it needs from the code that reads its input."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, Generic, Protocol, TypeVar

import pyarrow as pa

from lazyset.config import BATCH_BYTES
from lazyset.engines.host import Host
from lazyset.features import Features
from lazyset.features.types import storage_type
from lazyset.physical.budget import afford_bytes, afford_function
from lazyset.plan.nodes import Foreign, Node, PythonMap, Sql, WithColumns, sources, walk
from lazyset.plan.positions import ENDLESS, Positions
from lazyset.runtime.stopwatch import Stopwatch
from lazyset.runtime.threads import Lock
from lazyset.store.rows.stored import StoredRows

Result = TypeVar("Result", covariant=True)

_QUICK_CHUNK_SECONDS = 0.01
_QUICK_CHUNKS_AT_ONCE = 8


class Rows(Host, Protocol):
    def reach(self, node: Node, wanted: int) -> int:
        """The node's length, or `wanted` if it has that many rows."""

    def fetch(self, node: Node, columns: Sequence[str], rows: Positions) -> pa.Table: ...

    def resolve_all(self, node: Node) -> Node: ...


class Step(Protocol[Result]):
    """What computes a work's chunks."""

    calls_python: bool
    joins_chunks: bool
    """Whether it may be given several chunks at once, after a quick one."""

    def run(self, span: range, free: range) -> tuple[range, Result]:
        """Returns a result that covers the span's first row. It may stop short, or take in other rows of `free`."""

    def conclude(self) -> None:
        """Called when every row is done."""


class EngineStep(Generic[Result]):
    calls_python = joins_chunks = False

    def __init__(self, compute: Callable[[range], Result]) -> None:
        self._compute = compute

    def run(self, span: range, free: range) -> tuple[range, Result]:
        return span, self._compute(span)

    def conclude(self) -> None:
        pass


class Work(ABC):
    """It holds its node's input, but never its node: that cycle would delay freeing the result."""

    def __init__(self, rows: Rows, child: Node) -> None:
        self._rows = rows
        self._child = child
        self._lock = Lock()
        self.finished = False
        self.stopwatch = Stopwatch()
        self._chunks_at_once = 1

    @property
    def features(self) -> Features:
        return self._child.features

    @property
    def provisional(self) -> bool:
        return not self.finished or self._child.provisional

    @property
    @abstractmethod
    def num_rows(self) -> int | None: ...

    def _run(self, step: Step[Result], span: range, free: range, chunk_rows: int) -> tuple[range, Result]:
        """After a very quick chunk, several that are all wanted run together, and share one chunk's overhead."""
        self._afford(len(span), step)
        began = time.perf_counter()
        with self.stopwatch.running():
            done, result = step.run(span, free)
        quick = (time.perf_counter() - began) * chunk_rows < _QUICK_CHUNK_SECONDS * len(done)
        self._chunks_at_once = _QUICK_CHUNKS_AT_ONCE if quick and step.joins_chunks else 1
        return done, result

    def _afford(self, rows: int, step: Step[Any]) -> None:
        """Raise `Unaffordable` if running the step on this many rows is too much for a preview."""
        if step.calls_python:
            afford_function(rows, self._child.num_rows)
        else:
            afford_bytes(rows * row_bytes(self._child))

    @abstractmethod
    def reach(self, wanted: int) -> int:
        """Do as little as tells whether there are `wanted` rows. Returns that, or the length if it is less."""

    def finish(self) -> None:
        self.reach(ENDLESS)


class Selecting(Work):
    @abstractmethod
    def positions(self) -> Positions:
        """The input's row numbers, for the rows reached so far."""


class Computing(Work):
    store: StoredRows
    """The columns that do not pass through from the input."""

    @abstractmethod
    def compute(self, rows: Positions) -> None:
        """See that `store` has these rows."""


def row_bytes(node: Node) -> int:
    """A generous estimate of a row's size."""
    computed = (each.memo.work for each in walk(node) if isinstance(each, PythonMap | WithColumns | Sql | Foreign))
    stored = [work.store.row_bytes for work in computed if isinstance(work, Computing)]
    return max((source.row_bytes for source in sources(node)), default=1) + sum(stored)


def rows_per_batch(node: Node, most_rows: int, most_bytes: int = BATCH_BYTES) -> int:
    return max(1, min(most_rows, most_bytes // max(1, row_bytes(node))))


def key_bytes(keys: Node) -> int:
    """Of a row of these columns, with its number."""
    fixed_width = all(pa.types.is_primitive(storage_type(feature)) for feature in keys.features.values())
    return 8 + (8 * len(keys.columns) if fixed_width else row_bytes(keys))
