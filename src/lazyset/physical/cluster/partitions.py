"""Cutting a plan into partitions, and working on one of them with the operators of a single machine."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from lazyset.config import bytes_in, settings
from lazyset.features import Feature, Features, Value
from lazyset.features.arrays import Integers, from_numbers, make_table
from lazyset.physical.reader import access, single_pass
from lazyset.physical.results import rows_per_batch
from lazyset.plan.node import Node
from lazyset.plan.nodes import Project, Scan, Zip
from lazyset.plan.optimize import optimize
from lazyset.plan.positions import select
from lazyset.store.rows.stored import StoredRows

LEAST_COUNT = 8
_LEAST_BYTES_FOR_A_ROW = 32

ROW = "lazyset place"
"""The column in which a row takes its number in the input along."""
INTEGER = Value("int64")


@dataclass(frozen=True)
class Partitions:
    """A plan without work, cut into runs of `size` rows. The cut depends on the input alone, never on the workers."""

    plan: Node
    length: int
    size: int

    @classmethod
    def of(cls, plan: Node, multiple: int = 1) -> "Partitions":
        length = access.count(plan)
        size = min(_most_rows(plan), -(-length // LEAST_COUNT))
        return cls(plan, length, max(1, -(-size // multiple)) * multiple)

    def __len__(self) -> int:
        return max(1, -(-self.length // self.size))

    @property
    def fits_in_one(self) -> bool:
        """Whether every task can afford to read all the rows."""
        return self.length <= _most_rows(self.plan) // LEAST_COUNT

    def rows(self, number: int) -> range:
        return range(self.length)[number * self.size : (number + 1) * self.size]

    def holding(self, rows: Integers) -> Integers:
        """Returns the partition that each of these rows is in."""
        return rows // self.size

    def part(self, number: int, columns: Sequence[str] | None = None) -> Node:
        plan = self.plan if columns is None else Project.keeping(self.plan, columns)
        return optimize(select(plan, self.rows(number)))

    def onwards(self, number: int) -> Node:
        """Returns a partition and all that follow it."""
        return optimize(select(self.plan, range(self.rows(number).start, self.length)))

    def numbered(self, number: int, columns: Sequence[str] | None = None) -> Node:
        """Returns a partition's columns, read into memory, and `ROW`."""
        part, rows = self.part(number, columns), self.rows(number)
        table = table_of(part).append_column(ROW, from_numbers(np.arange(rows.start, rows.stop)))
        return plan_of(table, with_row(part.features))


def _most_rows(plan: Node) -> int:
    most_bytes = bytes_in(settings.partition_size)
    return rows_per_batch(plan, most_bytes // _LEAST_BYTES_FOR_A_ROW, most_bytes)


def with_row(features: Mapping[str, Feature]) -> Features:
    return Features({**features, ROW: INTEGER})


def plan_of(table: pa.Table, features: Features) -> Node:
    return Scan.of(StoredRows.of([table], features, "a partition"))


def table_of(plan: Node) -> pa.Table:
    plan = access.materialize(plan)
    return single_pass.fetch(plan, plan.columns, range(access.count(plan)))


def numbers_of(rows: Node | pa.Table, column: str = ROW) -> Integers:
    table = table_of(Project.keeping(rows, [column])) if isinstance(rows, Node) else rows
    return table[column].to_numpy()


def table_of_numbers(**columns: np.ndarray) -> pa.Table:
    return pa.table({name: from_numbers(values) for name, values in columns.items()})


def side_by_side(*plans: Node) -> Node:
    return Zip(plans, access.count(plans[0]))


def without_input(node: Node) -> Node:
    """Returns a step over empty inputs with the same columns, so that it can be sent without the plan beneath."""
    nothing = make_table({}, 0)
    return node.with_children([Scan.of(StoredRows.of([nothing], child.features)) for child in node.children])
