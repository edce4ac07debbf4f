"""What all operators have in common, and what they need from the reader of their input."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Sequence
from copy import copy
from functools import cached_property
from typing import Generic, NamedTuple, Protocol, TypeAlias, TypeVar

import pyarrow as pa

from lazyset.plan.node import Node
from lazyset.plan.nodes import Project, Scan, Zip, sources
from lazyset.plan.optimize import optimize
from lazyset.plan.positions import ENDLESS, Positions, highest, select
from lazyset.runtime.stopwatch import Stopwatch
from lazyset.runtime.threads import Lock
from lazyset.store.rows.stored import StoredRows

N = TypeVar("N", bound=Node)
Result = TypeVar("Result", covariant=True)

Columns: TypeAlias = dict[str, pa.ChunkedArray]


class Rows(Protocol):
    """The methods of `Reader` that operators use. They are described there."""

    def count(self, node: Node, limit: int = ENDLESS) -> int: ...

    def fetch(self, node: Node, columns: Sequence[str], rows: Positions) -> pa.Table: ...

    def tables(self, node: Node, columns: Sequence[str] | None = None) -> Generator[pa.Table, None, None]: ...

    def materialize(self, node: Node) -> Node: ...

    def materialize_rows(self, node: Node) -> None: ...


class Located(NamedTuple):
    """Where an operator's rows are: its own columns in a store, and the others in some rows of a node."""

    store: StoredRows | None
    node: Node | None
    rows: Positions


class Step(Protocol[Result]):
    """What computes the batches of a filter or a map: a function of the user's, or an engine's query."""

    batch_rows: int

    def task_rows(self, lacking: int) -> int:
        """Returns how many rows it should be given at once, in whole batches, when so many are still wanted."""

    def run(self, span: range, free: range) -> tuple[range, Result]:
        """Returns a result that covers the span's first row. It may stop short, or take in other rows of `free`."""

    def finish(self) -> None:
        """Is called once every row is done."""


class Operator(ABC):
    """What does a step's work and holds its result.

    It never refers to its own node, which is the key that it is filed under and is freed with.
    """

    def __init__(self) -> None:
        self.finished = False
        self.successor: Operator | None = None
        """What has taken over from it, with the same rows."""
        self.stopwatch = Stopwatch()
        self._lock = Lock()

    @property
    @abstractmethod
    def num_rows(self) -> int | None:
        """The length, if telling it takes no more work."""

    @property
    @abstractmethod
    def row_bytes(self) -> int:
        """The bytes that its own columns add to a row."""

    @abstractmethod
    def count(self, limit: int) -> int:
        """Returns the length, or `limit` if there are that many rows. It does as little work as will tell."""

    @abstractmethod
    def locate(self, columns: Sequence[str], rows: Positions) -> Located:
        """Computes these columns for rows that exist, and returns where they are."""

    @abstractmethod
    def result(self) -> Node:
        """Returns a plan of the same rows without this step, which it finishes. Steps beneath may still be pending."""

    def finish(self) -> None:
        self.count(ENDLESS)

    def with_present_types(self, node: Node) -> Node:
        """Returns its node, or a copy that has the types which have been found since it was built."""
        return node


class Blocking(Operator, Generic[N]):
    """The operator of a step that needs all its input. `compute` gives the result, as a plan."""

    def __init__(self, rows: Rows, node: N, compute: Callable[[Rows, N], Node]) -> None:
        super().__init__()
        self._rows, self._node, self._compute = rows, copy(node), compute
        self._result: Node | None = None

    @property
    def num_rows(self) -> int | None:
        return self._result.num_rows if self._result else None

    @property
    def row_bytes(self) -> int:
        return self._added_bytes if self._result else 0

    @cached_property
    def _added_bytes(self) -> int:
        return sum(source.row_bytes for source in set(sources(self.result())).difference(sources(self._node)))

    def count(self, limit: int) -> int:
        return self._rows.count(self._covering(limit), limit)

    def locate(self, columns: Sequence[str], rows: Positions) -> Located:
        return Located(None, self._covering(highest(rows) + 1), rows)

    def result(self) -> Node:
        with self._lock:
            if self._result is None:
                with self.stopwatch.running():
                    self._result = optimize(Project.keeping(self._compute(self._rows, self._node), self._node.columns))
                self.finished = True
        return self._result

    def _covering(self, count: int) -> Node:
        """Returns a plan that begins with the result's first `count` rows."""
        return self.result()


def beside(child: Node, rows: Positions, computed: StoredRows, columns: Sequence[str]) -> Node:
    """Returns a plan of these columns: the computed ones, and the child's own at these rows."""
    passed = [name for name in columns if name not in computed.features]
    parts = [select(Project.keeping(child, passed), rows)] if passed or not computed.features else []
    parts += [Scan.of(computed)] if computed.features else []
    return Project.keeping(Zip(tuple(parts), len(rows)), columns)
