"""Reading a batch of numbers, such as token ids, straight into numpy. A table of them would cost twice as much."""

from collections.abc import Callable, Sequence

import numpy as np

from lazyset.features.arrays import Integers
from lazyset.physical.reader import access
from lazyset.plan import nodes
from lazyset.plan.nodes import Node
from lazyset.store.rows.decoded import rows_of

ColumnReader = Callable[[Integers], np.ndarray | None]
DenseReader = Callable[[Integers], dict[str, np.ndarray] | None]


def dense_reader(plan: Node, columns: Sequence[str]) -> DenseReader:
    """It gives None unless every column is numbers, or lists of as many each, and is at hand in one block."""
    plan = access.resolve_all(plan)
    readers = [(name, _reader(plan, name)) for name in columns]

    def read(rows: Integers) -> dict[str, np.ndarray] | None:
        batch = {}
        for name, reader in readers:
            if (numbers := reader(rows)) is None:
                return None
            batch[name] = numbers
        return batch

    return read


def _reader(node: Node, name: str) -> ColumnReader:
    """For a resolved plan."""
    match node:
        case nodes.Scan():
            column, first = rows_of(node.source).columns[node.names[name]], node.rows.start if node.rows else 0
            return lambda rows: column.blocks.read_numbers(rows + first if first else rows)
        case nodes.Project():
            return _reader(node.child, node.names[name])
        case nodes.Slice():
            inner, start, step = _reader(node.child, name), node.start, node.step
            return lambda rows: inner(start + rows * step)
        case nodes.Gather():
            inner, indices = _reader(node.child, name), node.indices
            return lambda rows: inner(indices[rows])
        case nodes.Zip():
            return _reader(next(part for part in node.parts if name in part.features), name)
        case nodes.Cast() if name not in node.targets:
            return _reader(node.child, name)
    return lambda rows: None
