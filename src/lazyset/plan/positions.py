"""Row numbers, as 64-bit integers: a `range` wherever one will do, else an array."""

from typing import TypeAlias

import numpy as np

from lazyset.features.arrays import Integers
from lazyset.plan.node import Node
from lazyset.plan.nodes import Gather, Shard, Shuffle, Slice

Positions: TypeAlias = range | Integers

ENDLESS = 2**63 - 1
"""More rows than any dataset has."""


def as_array(rows: Positions) -> Integers:
    return np.arange(rows.start, rows.stop, rows.step, dtype=np.int64) if isinstance(rows, range) else rows


def is_run(rows: Positions) -> bool:
    """Tells whether the rows are known to be consecutive."""
    return len(rows) == 1 or (isinstance(rows, range) and rows.step == 1)


def is_ascending(rows: Positions) -> bool:
    return rows.step > 0 if isinstance(rows, range) else bool((rows[1:] >= rows[:-1]).all())


def highest(rows: Positions) -> int:
    """Returns the largest row number, or -1 if there is none."""
    if not len(rows):
        return -1
    return max(rows[0], rows[-1]) if isinstance(rows, range) else int(rows.max())


def compose(outer: Positions, inner: Positions) -> Positions:
    """Returns `outer[inner]`, for an `inner` that stays within `outer`."""
    if isinstance(inner, range):
        return outer[inner.start : inner.stop if inner.stop >= 0 else None : inner.step] if inner else range(0)
    return outer.start + inner * outer.step if isinstance(outer, range) else outer[inner]


def select(child: Node, rows: Positions) -> Node:
    """Returns the node that picks these rows of `child`."""
    if len(rows) == 0:
        return Slice(child, 0, 0)
    if isinstance(rows, range) and rows.step > 0:
        return Slice(child, rows.start, rows[-1] + 1, rows.step)
    return Gather(child, as_array(rows))


def shard_range(num_rows: int, count: int, index: int) -> range:
    size, spare = divmod(num_rows, count)
    start = index * size + min(index, spare)
    return range(start, start + size + (index < spare))


def positions_given_length(node: Shard | Shuffle, num_rows: int) -> Positions:
    if isinstance(node, Shard):
        return shard_range(num_rows, node.count, node.index)
    return np.random.default_rng(node.seed).permutation(num_rows)
