"""Making the steps beneath a shuffle read in many places at once, in an order that is drawn for the epoch.

A window holds few rows, so on sorted files this does most of the shuffling. It changes the order of rows, never
which rows there are.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from lazyset.features.arrays import Integers
from lazyset.plan import nodes
from lazyset.plan.node import Node
from lazyset.plan.nodes import Concat, Generate, RoundRobin, Scan, WindowShuffle
from lazyset.plan.positions import shard_range
from lazyset.streaming.partitioning import (
    count_shards,
    divides,
    is_endless,
    partitions_by_shards,
    pushed_into_scan,
    with_partitions,
    with_shards,
)
from lazyset.streaming.partitions import Partitions

T = TypeVar("T")

_PLACES = 16
_PARTITIONS_PER_PLACE = 4
_MOST_CUTS_WITHIN_ROW_GROUPS = 4
_TURNS_PRESHUFFLED = 4


def permutation(length: int, *key: int) -> Integers:
    """Returns a random order. It comes from raw bits, which numpy keeps stable, so a state outlasts an upgrade."""
    # The count sets apart keys that differ only by trailing zeros.
    return np.argsort(np.random.PCG64([len(key), *key]).random_raw(length))


def spread_shuffles(node: Node, epoch: int) -> Node:
    """Returns the plan with the input of every `WindowShuffle` spread out."""
    children = tuple(spread_shuffles(child, epoch) for child in node.children)
    if isinstance(node, WindowShuffle):
        children = (_Spreader(node, epoch).spread(children[0], node.open_shards, _PLACES),)
    return node if children == node.children else node.with_children(children)


class _Spreader:
    def __init__(self, shuffle: WindowShuffle, epoch: int) -> None:
        self._shuffle, self._key, self._draws = shuffle, (shuffle.seed, epoch, *shuffle.salt), 0

    def spread(self, node: Node, shards: int, places: int) -> Node:
        """Returns the plan reading at most `shards` shards, in about `places` places. With 0, whole shards move."""
        node = pushed_into_scan(node) or node
        if isinstance(node, WindowShuffle) or not (isinstance(node, Scan | Generate) or divides(node)):
            return node
        if isinstance(node, Scan) and places and 0 < node.source.num_shards <= shards:
            return self._within_shards(node, places)
        if not node.children:
            if places:
                return self._by_shards(node, shards)
            return with_shards(node, self._shuffled(range(count_shards(node))))
        if node.forms_groups:
            # Rows that were neighbours stay so, for a function that joins them. Each place has a short last group.
            is_function = isinstance(node, nodes.PythonMap | nodes.PythonFilter) and not node.call.drop_last_batch
            if is_function and partitions_by_shards(node) and not is_endless(node):
                return self._by_shards(node, shards)
            return node.with_children([self.spread(node.children[0], shards=1, places=0)])
        count = len(node.children)
        children = [self.spread(child, max(1, shards // count), -(-places // count)) for child in node.children]
        if isinstance(node, Concat | RoundRobin) and not is_endless(node):
            children = self._shuffled(children)
            return self._in_turn(children, shards) if places else node.with_children(children)
        return node.with_children(children)

    def _by_shards(self, node: Node, width: int) -> Node:
        """Returns the plan reading `width` stretches of neighbouring shards in turn, to cover all of sorted files."""
        total = count_shards(node)
        stretches = [shard_range(total, min(width, total), index) for index in range(min(width, total))]
        return self._in_turn(
            [with_shards(node, self._shuffled(stretch)) for stretch in self._shuffled(stretches)] or [node]
        )

    def _within_shards(self, node: Scan, places: int) -> Node:
        source, scans = Partitions.of(node.source), []
        each = -(-places // source.num_shards)
        for shard in source.partitions:
            partitions = source.cut(shard, each * _PARTITIONS_PER_PLACE, min(each, _MOST_CUTS_WITHIN_ROW_GROUPS))
            count = min(each, len(partitions))
            for stretch in (shard_range(len(partitions), count, index) for index in range(count)):
                scans.append(with_partitions(node, self._shuffled(partitions[stretch.start : stretch.stop])))
        return self._in_turn(self._shuffled(scans))

    def _in_turn(self, parts: Sequence[Node], width: int | None = None) -> Node:
        width = min(width or len(parts), len(parts))
        turn = max(1, self._shuffle.size // width)
        parts = [self._preshuffled(part, turn) for part in parts]
        return parts[0] if len(parts) == 1 else RoundRobin(tuple(parts), width, turn)

    def _preshuffled(self, node: Node, turn: int) -> Node:
        """Returns the plan, with a longer shuffle window in place of more places if it reads text from its start."""
        if not isinstance(node, Scan) or not node.source.holds_text:
            return node
        if any(partition.span for partition in Partitions.of(node.source).partitions):
            return node
        self._draws += 1
        return replace(
            self._shuffle, child=node, size=turn * _TURNS_PRESHUFFLED, salt=(*self._shuffle.salt, self._draws)
        )

    def _shuffled(self, items: Sequence[T]) -> list[T]:
        self._draws += 1
        return [items[index] for index in permutation(len(items), *self._key, self._draws, 1).tolist()]
