"""Reading a plan's rows by their numbers, doing only the work that those rows need."""

from collections.abc import Generator, Iterator, Mapping, Sequence
from itertools import accumulate

import numpy as np
import pyarrow as pa

from lazyset.config import BATCH_BYTES
from lazyset.features.arrays import make_table
from lazyset.features.cast import cast_column
from lazyset.physical.operators.base import Computing, Selecting, Work, rows_per_batch
from lazyset.physical.operators.expressions import expression_columns, expression_filter
from lazyset.physical.operators.ordering import Ordering
from lazyset.physical.operators.query import Query
from lazyset.physical.operators.relational import Replacing
from lazyset.plan import nodes
from lazyset.plan.nodes import Node, Worked, walk
from lazyset.plan.optimize import optimize
from lazyset.plan.positions import ENDLESS, Positions, as_array, compose, highest, is_ascending, is_run, select
from lazyset.plan.relational import Relational
from lazyset.runtime.threads import Lock
from lazyset.store.rows.column_batches import unsort
from lazyset.store.rows.decoded import DecodedRows, rows_of

Columns = dict[str, pa.ChunkedArray]

_FIRST_WINDOW_ROWS = 64
_MOST_WINDOW_ROWS = 1 << 16
_ALL = range(ENDLESS)

_starting = Lock()


class Access:
    """It holds nothing: decoded rows stay with their source, and results with their node.

    Without `keep`, rows that are decoded in order are not held for a later pass.
    """

    def __init__(self, *, keep: bool) -> None:
        self._keep = keep

    def count(self, node: Node) -> int:
        return self.reach(node, ENDLESS)

    def reach(self, node: Node, wanted: int) -> int:
        """The node's length, or `wanted` if it has that many rows."""
        if (length := node.num_rows) is not None:
            return min(length, wanted)
        match node:
            case nodes.Slice():
                needed = highest(node.apply(_ALL)[:wanted]) + 1
                return len(node.apply(range(self.reach(node.child, needed))))
            case nodes.Project() | nodes.Cast() | nodes.WithColumns() | nodes.Sort() | nodes.Shuffle():
                return self.reach(node.child, wanted)
        assert isinstance(node, Worked)
        return work_of(node).reach(wanted)

    def fetch(self, node: Node, columns: Sequence[str], rows: Positions) -> pa.Table:
        """Rows that exist, in storage types. Read the node's features afterwards: this may widen them."""
        found = self._columns(node, columns, rows)
        return make_table({name: found[name] for name in columns}, len(rows))

    def windows(self, node: Node, columns: Sequence[str], multiple: int, most_bytes: int) -> Iterator[pa.Table]:
        """All the rows in order, in tables that start small, and whose lengths are multiples of `multiple`."""
        verify_sources(node)
        start, size = 0, _FIRST_WINDOW_ROWS
        while True:
            size = rows_per_batch(node, size, most_bytes)
            stop = self.reach(node, min(start + max(multiple, size - size % multiple), ENDLESS))
            if stop <= start:
                return
            yield self.fetch(node, columns, range(start, stop))
            start, size = stop, min(size * (2 if is_pending(node) else 16), _MOST_WINDOW_ROWS)

    def tables(self, node: Node) -> Generator[pa.Table, None, None]:
        if isinstance(scan := optimize(node), nodes.Scan) and scan.num_rows is None:  # A stream, beneath a query.
            for piece in scan.source.scan(0, list(scan.names.values())):
                yield piece.table.rename_columns(list(scan.names))
        else:
            yield from self.windows(node, node.columns, 1, BATCH_BYTES)

    def resolve(self, node: Node) -> Node:
        """The node with its own work finished, as plain slices, gathers and scans."""
        if not isinstance(node, Worked):
            return node
        if isinstance(node, nodes.ComputedSelection):
            return select(node.child, self.positions(node))
        work = work_of(node)
        if isinstance(work, Replacing):
            return work.plan()
        work.finish()
        assert isinstance(work, Computing)
        stored, length = nodes.Scan.of(work.store), work.store.length
        passed = [name for name in node.columns if name not in stored.names]
        if not passed:
            return nodes.Project.keeping(stored, node.columns)
        assert isinstance(node, nodes.Unary)
        beside = select(nodes.Project.keeping(node.child, passed), range(length))
        return nodes.Project.keeping(nodes.Zip((beside, stored), length), node.columns)

    def positions(self, node: nodes.ComputedSelection) -> Positions:
        work = work_of(node)
        assert isinstance(work, Selecting)
        work.finish()
        return work.positions()

    def resolve_all(self, node: Node) -> Node:
        """The plan with all its work finished, and nothing left of its functions and expressions."""
        resolved: dict[Node, Node] = {}
        for each in walk(node := optimize(node)):
            if isinstance(each, Worked):
                work_of(each)  # Before its input is swapped, so that the result stays with the original too.
            children = tuple(resolved[child] for child in each.children)
            resolved[each] = self.resolve(each if children == each.children else each.with_children(children))
        return optimize(resolved[node])

    def _columns(self, node: Node, columns: Sequence[str], rows: Positions) -> Columns:
        match node:
            case nodes.Scan():
                held, names = rows_of(node.source), [node.names[name] for name in columns]
                rows = rows if node.rows is None else compose(node.rows, rows)
                found = (
                    held.read(names, rows, keep=self._keep) if isinstance(held, DecodedRows) else held.read(names, rows)
                )
                return dict(zip(columns, found, strict=True))
            case nodes.Slice():
                return self._columns(node.child, columns, compose(node.apply(_ALL), rows))
            case nodes.Gather():
                return self._columns(node.child, columns, compose(node.indices, rows))
            case nodes.Project():
                inner = self._columns(node.child, list(dict.fromkeys(node.names[name] for name in columns)), rows)
                return {name: inner[node.names[name]] for name in columns}
            case nodes.Cast():
                return self._cast(node, columns, rows)
            case nodes.Concat():
                return self._concatenated(node, columns, rows)
            case nodes.Zip():
                parts = (self._columns(part, _among(columns, part.features), rows) for part in node.parts)
                return {name: column for part in parts for name, column in part.items()}
            case nodes.WithColumns() if columns and node.outputs.keys().isdisjoint(columns):
                return self._columns(node.child, columns, rows)
        assert isinstance(node, Worked)
        work = work_of(node)
        if isinstance(work, Replacing):
            return self._columns(work.plan(), columns, rows)
        if isinstance(work, Selecting):
            work.reach(highest(rows) + 1)
            return self._columns(node.children[0], columns, compose(work.positions(), rows))
        assert isinstance(work, Computing)
        work.compute(rows)
        stored = _among(columns, work.store.features)
        found_here = dict(zip(stored, work.store.read(stored, rows), strict=True))
        passed = [name for name in columns if name not in found_here]
        return found_here | self._columns(node.children[0], passed, rows) if passed else found_here

    def _cast(self, node: nodes.Cast, columns: Sequence[str], rows: Positions) -> Columns:
        found = self._columns(node.child, _among(columns, node.child.features), rows)
        for name in _among(columns, node.targets):
            values = found.get(name, pa.nulls(len(rows)))
            found[name] = cast_column(values, node.targets[name], name, rows, parse_json=True)
        return found

    def _concatenated(self, node: nodes.Concat, columns: Sequence[str], rows: Positions) -> Columns:
        if not len(rows):
            return self._columns(node.parts[0], columns, rows)
        starts, order = list(accumulate(node.lengths, initial=0)), None
        own: list[Positions]
        if is_run(rows):
            own = [
                range(max(rows[0] - at, 0), min(rows[-1] + 1 - at, size))
                for at, size in zip(starts, node.lengths, strict=False)
            ]
        else:
            rows = as_array(rows)
            if not is_ascending(rows):
                # By part only: a source that is handed its rows in order takes the pass for an ordered one.
                order = np.argsort(np.searchsorted(starts, rows, side="right"), kind="stable")
                rows = rows[order]
            counts = np.bincount(np.searchsorted(starts, rows, side="right") - 1, minlength=len(node.parts))
            own = [part - at for part, at in zip(np.split(rows, np.cumsum(counts)[:-1]), starts, strict=False)]
        found = [
            self._columns(part, columns, wanted) for part, wanted in zip(node.parts, own, strict=True) if len(wanted)
        ]
        chunks = {name: [chunk for part in found for chunk in part[name].chunks] for name in columns}
        return {
            name: pa.chunked_array(parts) if order is None else unsort(parts, order) for name, parts in chunks.items()
        }


access = Access(keep=True)
single_pass = Access(keep=False)


def work_of(node: Worked) -> Work:
    """The node's work, set up if it is new. That of a Python function was set up by its call."""
    if node.memo.work is None:
        for child in node.children:
            pin_queries(child)
        with _starting:
            node.memo.work = node.memo.work or _new_work(node)
    work = node.memo.work
    assert isinstance(work, Work)
    return work


def pin_queries(node: Node, wanted: int = ENDLESS) -> None:
    """Runs the queries beneath as far as the node's first `wanted` rows need, and fixes those rows for good.

    A step does this before it computes anything. A query that is interrupted later starts again, and may give others.
    """
    match node:
        case nodes.Sql() | nodes.Foreign():
            work = work_of(node)
            assert isinstance(work, Query)
            work.pin(wanted)
        case nodes.Slice():
            pin_queries(node.child, highest(node.apply(_ALL)[:wanted]) + 1)
        case nodes.Gather():
            pin_queries(node.child, highest(node.indices) + 1)
        case nodes.WithColumns():  # Its other columns are read without it.
            pin_queries(node.child)
        case Worked():
            pass  # It does so itself.
        case _:
            for child in node.children:
                pin_queries(child, wanted)


def _new_work(node: Node) -> Work:
    match node:
        case nodes.Filter():
            return expression_filter(access, node)
        case nodes.WithColumns():
            return expression_columns(access, node)
        case nodes.Sort() | nodes.Shard() | nodes.Shuffle():
            return Ordering(access, node)
        case Relational():
            return Replacing(access, node)
    assert isinstance(node, nodes.Sql | nodes.Foreign)
    return Query(single_pass, node)


def is_pending(plan: Node) -> bool:
    """Whether any step still has work to do."""
    return any(isinstance(node, Worked) and not (node.memo.work and node.memo.work.finished) for node in walk(plan))


def settle(plan: Node) -> Node:
    """Finish the plan's Python functions, which makes its types final and keeps them off the engines' threads."""
    for node in walk(plan):
        if isinstance(node, nodes.PythonMap | nodes.PythonFilter):
            work_of(node).finish()
    return plan


def prepare(plan: Node) -> None:
    """Do the work that the plan's own rows need, so that processes which read them do not each repeat it."""
    if is_pending(plan):
        access.fetch(plan, (), range(access.count(plan)))
        for node in walk(plan):
            if isinstance(node, nodes.WithColumns):
                work_of(node).finish()


def verify_sources(plan: Node) -> None:
    for source, rows in dict.fromkeys((node.source, node.rows) for node in walk(plan) if isinstance(node, nodes.Scan)):
        if rows is None:
            source.verify()
        else:
            source.verify_rows(rows)


def _among(columns: Sequence[str], available: Mapping[str, object]) -> list[str]:
    return [name for name in columns if name in available]
