"""Joining: an engine is sent the keys and pairs up row ids, by which the rows of both sides are gathered."""

from collections.abc import Sequence

import numpy as np

from lazyset.engines import engine_for
from lazyset.engines.inputs import Numbered, key_bytes
from lazyset.features import Features
from lazyset.features.arrays import Integers, make_table
from lazyset.features.cast import conform
from lazyset.features.schema import pick
from lazyset.physical.budget import afford_bytes
from lazyset.physical.operators.base import Rows
from lazyset.physical.queries import QueryBuilder, relational_engine, with_comparable_keys
from lazyset.physical.results import row_bytes
from lazyset.plan.node import Node
from lazyset.plan.nodes import Concat, How, Join, Project, Scan, Zip
from lazyset.plan.positions import select
from lazyset.plan.steps import EngineName
from lazyset.store.rows.stored import StoredRows

_SIDES = ("left", "right")


def join(rows: Rows, node: Join) -> Node:
    """Returns the joined rows, as gathers from both sides."""
    left, right = node.parts
    sizes = rows.count(left), rows.count(right)
    if node.how in ("semi", "anti"):
        [matched] = _matches(rows, node, "semi", sizes)
        return select(left, matched if node.how == "semi" else _unmatched(matched, sizes[0]))
    lefts, rights = _matches(rows, node, "inner", sizes)
    # The row after a side's last stands for none.
    if node.how in ("left", "full"):
        lefts, rights = _with_unmatched(lefts, rights, *sizes)
    if node.how == "right":
        rights, lefts = _with_unmatched(rights, lefts, *sizes[::-1])
    if node.how == "full":
        alone = _unmatched(rights, sizes[1])
        lefts, rights = np.append(lefts, np.full(len(alone), sizes[0])), np.append(rights, alone)
    # A key that is one column comes from whichever side has the row.
    shared = [name for name in node.left_keys if name in right.features and node.how in ("right", "full")]
    keys = Concat((Project.keeping(left, shared), Project.keeping(right, shared)), sizes)
    parts = [
        _or_none(Project.keeping(left, [name for name in left.columns if name not in shared]), lefts, sizes[0]),
        _or_none(Project.keeping(right, [n for n in right.columns if n not in left.features]), rights, sizes[1]),
        *([select(keys, np.where(lefts < sizes[0], lefts, sizes[0] + rights))] if shared else []),
    ]
    return Zip(tuple(part for part in parts if part.columns), len(lefts))


def join_engine(node: Join, sizes: Sequence[int]) -> EngineName:
    """Returns the engine that pairs up sides of these lengths."""
    return relational_engine(_key_bytes(node, sizes), max(sizes))


def _key_bytes(node: Join, sizes: Sequence[int]) -> int:
    sides = zip(node.parts, (node.left_keys, node.right_keys), sizes, strict=True)
    return sum(size * key_bytes(pick(side.features, keys), row_bytes(side)) for side, keys, size in sides)


def _matches(rows: Rows, node: Join, how: How, sizes: Sequence[int]) -> list[Integers]:
    """Returns the left row of each match in order, and unless it is a semi join the right row too."""
    keys = tuple(f"key {number}" for number in range(len(node.left_keys)))
    sides = [
        with_comparable_keys(rows.materialize(Project(part, dict(zip(keys, names, strict=True)))), keys)
        for part, names in zip(node.parts, (node.left_keys, node.right_keys), strict=True)
    ]
    afford_bytes(_key_bytes(node, sizes))
    builder = QueryBuilder(rows, engine := join_engine(node, sizes))
    numbered = tuple(Numbered(builder.build(side), name) for side, name in zip(sides, _SIDES, strict=True))
    query = Project.keeping(Join(numbered, keys, keys, how), _SIDES[:1] if how == "semi" else _SIDES)
    return [column.to_numpy().astype(np.int64) for column in engine_for(engine).collect(query).columns]


def _unmatched(matched: Integers, length: int) -> Integers:
    return np.flatnonzero(np.bincount(matched, minlength=length)[:length] == 0)


def _with_unmatched(kept: Integers, other: Integers, length: int, none: int) -> tuple[Integers, Integers]:
    """Returns the pairs in the order of the kept side, with one more for each of its rows that has no match."""
    alone = _unmatched(kept, length)
    kept, other = np.append(kept, alone), np.append(other, np.full(len(alone), none))
    order = np.argsort(kept, kind="stable")
    return kept[order], other[order]


def _or_none(node: Node, rows: Integers, length: int) -> Node:
    if not (rows == length).any():
        return select(node, rows)
    nothing = StoredRows.of([conform(make_table({}, 1), Features(node.features))], node.features, "a row of nulls")
    return select(Concat((node, Scan.of(nothing)), (length, 1)), rows)
