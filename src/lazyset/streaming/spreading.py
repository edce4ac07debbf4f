"""Making the steps beneath a shuffle read in many places at once, in an order that is drawn for the epoch.

A window holds few rows, so on sorted files this does most of the mixing. It changes the order of rows, never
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
    deals_shards,
    divides,
    is_endless,
    pushed_into_scan,
    with_parts,
    with_shards,
)
from lazyset.streaming.partitions import Parts

T = TypeVar("T")

_PLACES = 16
_PARTS_PER_PLACE = 4
_MOST_CUTS_WITHIN_SEGMENTS = 4
_TURNS_PREMIXED = 4


def permutation(length: int, *key: int) -> Integers:
    """From raw bits, whose sequence numpy promises to keep, so that a saved state outlasts an upgrade."""
    # The count sets apart keys that differ only by trailing zeros.
    return np.argsort(np.random.PCG64([len(key), *key]).random_raw(length))


def mixed(node: Node, epoch: int) -> Node:
    """The plan with the input of every `WindowShuffle` spread out."""
    children = tuple(mixed(child, epoch) for child in node.children)
    if isinstance(node, WindowShuffle):
        children = (_Spreader(node, epoch).spread(children[0], node.open_shards, _PLACES),)
    return node if children == node.children else node.with_children(children)


class _Spreader:
    def __init__(self, mix: WindowShuffle, epoch: int) -> None:
        self._mix, self._key, self._draws = mix, (mix.seed, epoch, *mix.salt), 0

    def spread(self, node: Node, shards: int, places: int) -> Node:
        """Reading from at most `shards` shards, in about `places` places. With none, only whole shards move."""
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
            if is_function and deals_shards(node) and not is_endless(node):
                return self._by_shards(node, shards)
            return node.with_children([self.spread(node.children[0], shards=1, places=0)])
        count = len(node.children)
        children = [self.spread(child, max(1, shards // count), -(-places // count)) for child in node.children]
        if isinstance(node, Concat | RoundRobin) and not is_endless(node):
            children = self._shuffled(children)
            return self._in_turn(children, shards) if places else node.with_children(children)
        return node.with_children(children)

    def _by_shards(self, node: Node, width: int) -> Node:
        """Each place has a stretch of neighbouring shards, so that all regions of sorted files are read at once."""
        total = count_shards(node)
        stretches = [shard_range(total, min(width, total), place) for place in range(min(width, total))]
        return self._in_turn([with_shards(node, self._shuffled(own)) for own in self._shuffled(stretches)] or [node])

    def _within_shards(self, node: Scan, places: int) -> Node:
        source, scans = Parts.of(node.source), []
        each = -(-places // source.num_shards)
        for shard in source.parts:
            parts = source.cut(shard, each * _PARTS_PER_PLACE, min(each, _MOST_CUTS_WITHIN_SEGMENTS))
            count = min(each, len(parts))
            for stretch in (shard_range(len(parts), count, place) for place in range(count)):
                scans.append(with_parts(node, self._shuffled(parts[stretch.start : stretch.stop])))
        return self._in_turn(self._shuffled(scans))

    def _in_turn(self, parts: Sequence[Node], width: int | None = None) -> Node:
        width = min(width or len(parts), len(parts))
        turn = max(1, self._mix.size // width)
        parts = [self._premixed(part, turn) for part in parts]
        return parts[0] if len(parts) == 1 else RoundRobin(tuple(parts), width, turn)

    def _premixed(self, node: Node, turn: int) -> Node:
        """Text that is read from its start gets a longer window of its own, in place of more places."""
        if not isinstance(node, Scan) or not node.source.holds_text:
            return node
        if any(part.span for part in Parts.of(node.source).parts):
            return node
        self._draws += 1
        return replace(self._mix, child=node, size=turn * _TURNS_PREMIXED, salt=(*self._mix.salt, self._draws))

    def _shuffled(self, items: Sequence[T]) -> list[T]:
        self._draws += 1
        return [items[place] for place in permutation(len(items), *self._key, self._draws, 1).tolist()]
