"""Lowering: the operator that each step is given, when its rows are first wanted."""

from typing import assert_never, cast

import numpy as np

from lazyset.algorithms.minhash.hashing import row_hashes
from lazyset.physical.operators.aggregate import aggregate
from lazyset.physical.operators.base import Blocking, Operator, Rows
from lazyset.physical.operators.explode import explode
from lazyset.physical.operators.fused import SortOperator, expression_operator, run_whole
from lazyset.physical.operators.join import join
from lazyset.physical.operators.pack import pack
from lazyset.physical.operators.sql import SqlOperator
from lazyset.plan import nodes
from lazyset.plan.node import Node
from lazyset.plan.positions import positions_given_length, select


def lower(step: Node, rows: Rows, single_pass: Rows) -> Operator:
    """Returns a new operator for a step. That of a Python function is not made here, but at the function's call."""
    match node := cast(nodes.DatasetWork, step):
        case nodes.Filter() | nodes.WithColumns():
            return expression_operator(rows, node)
        case nodes.Sort():
            return SortOperator(rows, node)
        case nodes.Distinct():
            return Blocking(rows, node, run_whole)
        case nodes.Aggregate():
            return Blocking(rows, node, aggregate)
        case nodes.Join():
            return Blocking(rows, node, join)
        case nodes.Explode():
            return Blocking(rows, node, explode)
        case nodes.Pack():
            return Blocking(rows, node, pack)
        case nodes.Shard() | nodes.Shuffle():
            return Blocking(rows, node, _select_by_length)
        case nodes.HashShuffle():
            return Blocking(rows, node, _select_by_hash)
        case nodes.Sql() | nodes.Foreign():
            return SqlOperator(single_pass, node)
        case _:
            assert_never(node)


def _select_by_length(rows: Rows, node: nodes.Shard | nodes.Shuffle) -> Node:
    return select(node.child, positions_given_length(node, rows.count(node.child)))


def _select_by_hash(rows: Rows, node: nodes.HashShuffle) -> Node:
    return select(node.child, np.argsort(row_hashes(np.arange(rows.count(node.child)), node.seed)))
