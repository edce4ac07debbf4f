"""Reading a plan's rows by their numbers, doing only the work that those rows need."""

from collections.abc import Generator, Iterator, Mapping, Sequence
from itertools import accumulate
from typing import assert_never, cast

import numpy as np
import pyarrow as pa

from lazyset.config import BATCH_BYTES
from lazyset.features.arrays import make_table
from lazyset.features.cast import cast_column
from lazyset.physical.lowering import lower
from lazyset.physical.offloading import Offloaded, offloading
from lazyset.physical.operators.base import Columns, Operator
from lazyset.physical.operators.sql import SqlOperator
from lazyset.physical.results import is_pending, known_length, offload, rows_per_batch, start, started
from lazyset.plan import nodes
from lazyset.plan.node import Node, walk
from lazyset.plan.optimize import optimize
from lazyset.plan.positions import ENDLESS, Positions, as_array, compose, highest, is_ascending, is_run
from lazyset.store.rows.column_batches import unsort
from lazyset.store.rows.decoded import DecodedRows, rows_of
from lazyset.store.rows.stored import StoredRows

_FIRST_WINDOW_ROWS = 64
_MOST_WINDOW_ROWS = 1 << 16
_ALL = range(ENDLESS)


class Reader:
    """Reads a plan's rows. It holds nothing: decoded rows are filed under their source, and results under their node.

    Without `keep`, rows that are decoded in order are not held for a later pass.
    """

    def __init__(self, *, keep: bool) -> None:
        self._keep = keep

    def count(self, node: Node, limit: int = ENDLESS) -> int:
        """Returns the node's length, or `limit` if it has that many rows."""
        if (length := known_length(node)) is not None:
            return min(length, limit)
        if isinstance(node, nodes.Slice):
            needed = highest(node.apply(_ALL)[:limit]) + 1
            return len(node.apply(range(self.count(node.child, ENDLESS if needed > ENDLESS // 2 else needed))))
        # Whoever sets a limit is about to read those rows, so the step may as well be fused with its input.
        if node.keeps_length and (not node.takes_work or (limit == ENDLESS and not started(node))):
            return self.count(node.children[0], limit)
        if limit == ENDLESS:
            offload(node)
        return operator_of(node).count(limit)

    def fetch(self, node: Node, columns: Sequence[str], rows: Positions) -> pa.Table:
        """Returns rows that exist, in storage types. It may widen the types that `with_present_types` gives."""
        found = self._columns(node, columns, rows)
        return make_table({name: found[name] for name in columns}, len(rows))

    def windows(self, node: Node, columns: Sequence[str], multiple: int, most_bytes: int) -> Iterator[pa.Table]:
        """Yields all the rows in order, in tables that start small, and whose lengths are multiples of `multiple`."""
        verify_sources(node)
        if node.has_work and not node.provisional:
            node = optimize(nodes.narrowed(node, set(columns)))
        start, size = 0, _FIRST_WINDOW_ROWS
        while True:
            size = rows_per_batch(node, size, most_bytes)
            stop = self.count(node, min(start + max(multiple, size - size % multiple), ENDLESS))
            if stop <= start:
                return
            yield self.fetch(node, columns, range(start, stop))
            start, size = stop, min(size * (2 if is_pending(node) else 16), _MOST_WINDOW_ROWS)

    def tables(self, node: Node, columns: Sequence[str] | None = None) -> Generator[pa.Table, None, None]:
        """Yields all the rows in order, in batches, with these columns or with all."""
        columns = node.columns if columns is None else columns
        if isinstance(node, nodes.Scan) and node.num_rows is None:  # A stream, beneath a query.
            for batch in node.source.scan(0, [node.names[name] for name in columns]):
                yield batch.table.rename_columns(columns)
        else:
            yield from self.windows(node, columns, 1, BATCH_BYTES)

    def materialize(self, node: Node) -> Node:
        """Returns a plan of the same rows that is only views and scans. All the work that its columns need is done."""
        if not (node := optimize(node)).has_work:
            return node
        offload(node.child if isinstance(node, nodes.Project) else node)
        if node.takes_work:
            return self.materialize(operator_of(node).result())
        if isinstance(node, nodes.Project) and node.child.takes_work:
            return self.materialize(node.with_children([operator_of(node.child).result()]))
        return optimize(node.with_children([self.materialize(child) for child in node.children]))

    def materialize_rows(self, node: Node) -> None:
        """Does the work that the plan's own rows need, which after a slice is less than `materialize` does."""
        if is_pending(node):
            _Rehearsal(keep=False).fetch(node, node.columns, range(self.count(node)))

    def _columns(self, node: Node, columns: Sequence[str], rows: Positions) -> Columns:
        if node.takes_work:
            return self._computed(node, columns, rows)
        match view := cast(nodes.DatasetView, node):
            case nodes.Scan():
                return self._scan(view, columns, rows)
            case nodes.Slice():
                return self._columns(view.child, columns, compose(view.apply(_ALL), rows))
            case nodes.Gather():
                return self._columns(view.child, columns, compose(view.indices, rows))
            case nodes.Project():
                inner = self._columns(view.child, list(dict.fromkeys(view.names[name] for name in columns)), rows)
                return {name: inner[view.names[name]] for name in columns}
            case nodes.Cast():
                return self._cast(view, columns, rows)
            case nodes.Concat():
                return self._concatenated(view, columns, rows)
            case nodes.Zip():
                # Without columns, a reader is asking that the functions beneath be run on these rows.
                shares = view.by_part(columns) if columns else {part: [] for part in view.parts}
                parts = (self._columns(part, share, rows) for part, share in shares.items())
                return {name: column for part in parts for name, column in part.items()}
            case _:
                assert_never(view)

    def _computed(self, node: Node, columns: Sequence[str], rows: Positions) -> Columns:
        if not started(node) and nodes.is_unused(node, set(columns)):
            return self._columns(node.children[0], columns, rows)
        store, beneath, rows_beneath = operator_of(node).locate(columns, rows)
        found = self._stored(store, _among(columns, store.features), rows) if store else {}
        others = [name for name in columns if name not in found]
        return found | self._columns(beneath, others, rows_beneath) if beneath and (others or not columns) else found

    def _scan(self, node: nodes.Scan, columns: Sequence[str], rows: Positions) -> Columns:
        rows = rows if node.rows is None else compose(node.rows, rows)
        found = self._stored(rows_of(node.source), [node.names[name] for name in columns], rows)
        return {name: found[node.names[name]] for name in columns}

    def _stored(self, held: StoredRows | DecodedRows, names: Sequence[str], rows: Positions) -> Columns:
        found = held.read(names, rows, keep=self._keep) if isinstance(held, DecodedRows) else held.read(names, rows)
        return dict(zip(names, found, strict=True))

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
        rows_by_part: list[Positions]
        if is_run(rows):
            rows_by_part = [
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
            rows_by_part = [part - at for part, at in zip(np.split(rows, np.cumsum(counts)[:-1]), starts, strict=False)]
        found = [
            self._columns(part, columns, wanted)
            for part, wanted in zip(node.parts, rows_by_part, strict=True)
            if len(wanted)
        ]
        chunks = {name: [chunk for part in found for chunk in part[name].chunks] for name in columns}
        return {
            name: pa.chunked_array(parts) if order is None else unsort(parts, order) for name, parts in chunks.items()
        }


class _Rehearsal(Reader):
    """A reader that sets off the work that a read would, and reads nothing."""

    def _stored(self, held: StoredRows | DecodedRows, names: Sequence[str], rows: Positions) -> Columns:
        return dict.fromkeys(names, pa.chunked_array([pa.nulls(len(rows))]))

    def _cast(self, node: nodes.Cast, columns: Sequence[str], rows: Positions) -> Columns:
        self._columns(node.child, _among(columns, node.child.features), rows)
        return dict.fromkeys(columns, pa.chunked_array([pa.nulls(len(rows))]))


access = Reader(keep=True)
single_pass = Reader(keep=False)


def operator_of(node: Node) -> Operator:
    """Returns the operator of a step that takes work, which is started if it is new."""
    if operator := started(node):
        return operator
    for child in node.children:
        pin_queries(child)
    return start(node, lambda: offloading.operator_of_exchange(node) or lower(node, access, single_pass))


def local_operator_of(node: nodes.PythonStep) -> Operator | None:
    """Returns the operator that runs a function in this process, even if its rows have come from elsewhere."""
    return operator.local if isinstance(operator := operator_of(node), Offloaded) else operator


def pin_queries(node: Node, limit: int = ENDLESS) -> None:
    """Runs the queries beneath as far as the node's first `limit` rows need, and fixes those rows for good.

    A step does this before it computes anything. A query that is interrupted later starts again, and may give others.
    """
    if isinstance(node, nodes.Query):
        operator = operator_of(node)
        assert isinstance(operator, SqlOperator)
        operator.pin(limit)
    elif isinstance(node, nodes.Slice):
        pin_queries(node.child, highest(node.apply(_ALL)[:limit]) + 1)
    elif isinstance(node, nodes.Gather):
        pin_queries(node.child, highest(node.indices) + 1)
    elif node.has_work and not started(node):
        for child in node.children:
            pin_queries(child, ENDLESS if node.takes_work else limit)


def verify_sources(plan: Node) -> None:
    for source, rows in dict.fromkeys((node.source, node.rows) for node in walk(plan) if isinstance(node, nodes.Scan)):
        if rows is None:
            source.verify()
        else:
            source.verify_rows(rows)


def _among(columns: Sequence[str], available: Mapping[str, object]) -> list[str]:
    return [name for name in columns if name in available]
