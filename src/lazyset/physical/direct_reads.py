"""Reading without building a table, which would cost most of the time: one row, or a batch of numbers."""

from bisect import bisect_right
from collections.abc import Callable, Mapping, Sequence
from itertools import accumulate
from typing import Any

import numpy as np

from lazyset.features.arrays import Integers
from lazyset.features.to_python import row_decoder
from lazyset.physical.reader import access
from lazyset.plan import nodes
from lazyset.plan.node import Node
from lazyset.store.rows.decoded import rows_of

RowReader = Callable[[int], dict[str, Any]]
ColumnReader = Callable[[Integers], np.ndarray | None]
DenseReader = Callable[[Integers], dict[str, np.ndarray] | None]


def python_row_reader(plan: Node, columns: Sequence[str]) -> RowReader:
    """Returns a function that gives a row as Python values."""
    plan = access.materialize(plan)
    read = _reader(plan, {name: name for name in columns})
    decode = row_decoder({name: plan.features[name] for name in columns})
    return read if decode is None else lambda row: decode(read(row))


def dense_reader(plan: Node, columns: Sequence[str]) -> DenseReader:
    """Returns a function that gives rows as arrays.

    That gives None unless every column holds numbers, or equally long lists of them, and the rows are decoded.
    """
    plan = access.materialize(plan)
    readers = [(name, _column_reader(plan, name)) for name in columns]

    def read(rows: Integers) -> dict[str, np.ndarray] | None:
        batch = {}
        for name, reader in readers:
            if (numbers := reader(rows)) is None:
                return None
            batch[name] = numbers
        return batch

    return read


def _column_reader(node: Node, name: str) -> ColumnReader:
    match node:
        case nodes.Scan():
            column, first = rows_of(node.source).columns[node.names[name]], node.rows.start if node.rows else 0
            return lambda rows: column.batches.read_numbers(rows + first if first else rows)
        case nodes.Project():
            return _column_reader(node.child, node.names[name])
        case nodes.Slice():
            inner, start, step = _column_reader(node.child, name), node.start, node.step
            return lambda rows: inner(start + rows * step)
        case nodes.Gather():
            inner, indices = _column_reader(node.child, name), node.indices
            return lambda rows: inner(indices[rows])
        case nodes.Zip():
            return _column_reader(next(iter(node.by_part([name]))), name)
        case nodes.Cast() if name not in node.targets:
            return _column_reader(node.child, name)
    return lambda rows: None


def _reader(node: Node, names: Mapping[str, str]) -> RowReader:
    """Returns a function that reads a row of a materialized node. `names` maps each key of the row to its column."""
    match node:
        case nodes.Scan():
            return _scan_reader(node, names)
        case nodes.Project():
            return _reader(node.child, {key: node.names[name] for key, name in names.items()})
        case nodes.Slice():
            inner, start, step = _reader(node.child, names), node.start, node.step
            return lambda row: inner(start + row * step)
        case nodes.Gather():
            inner, index = _reader(node.child, names), node.indices.item
            return lambda row: inner(index(row))
        case nodes.Concat():
            parts, starts = [_reader(part, names) for part in node.parts], list(accumulate(node.lengths, initial=0))
            return lambda row: parts[(part_index := bisect_right(starts, row) - 1)](row - starts[part_index])
        case nodes.Zip():
            return _zip_reader(node, names)
        case nodes.Cast() if node.targets.keys().isdisjoint(names.values()):
            return _reader(node.child, names)
    return _table_reader(node, names)


def _scan_reader(scan: nodes.Scan, names: Mapping[str, str]) -> RowReader:
    held, first = rows_of(scan.source), scan.rows.start if scan.rows else 0
    columns = [(key, held.columns[scan.names[name]]) for key, name in names.items()]
    decode = _table_reader(scan, names)

    def read(row: int) -> dict[str, Any]:
        source_row, values = first + row, {}
        try:
            for key, column in columns:
                values[key] = column.batches.value(source_row)
        except IndexError:
            return decode(row)
        return values

    return read


def _zip_reader(node: nodes.Zip, names: Mapping[str, str]) -> RowReader:
    shares = ((part, {key: name for key, name in names.items() if name in part.features}) for part in node.parts)
    parts, blank = [_reader(part, share) for part, share in shares if share], dict.fromkeys(names)

    def read(row: int) -> dict[str, Any]:
        values = blank.copy()
        for part in parts:
            values.update(part(row))
        return values

    return read


def _table_reader(node: Node, names: Mapping[str, str]) -> RowReader:
    columns = list(dict.fromkeys(names.values()))

    def read(row: int) -> dict[str, Any]:
        table = access.fetch(node, columns, range(row, row + 1))
        return {key: table[name][0].as_py() for key, name in names.items()}

    return read
