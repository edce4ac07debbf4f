"""A lane is the part of a stream that one worker of one rank began, described so that any other can finish it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count
from math import gcd
from typing import Any, NamedTuple, TypeAlias

from lazyset.plan import version1
from lazyset.plan.node import Node
from lazyset.plan.nodes import Concat, Even, Generate, NodeSplit, Prefetch, RoundRobin, Scan, Seeded, Strategy, Stride
from lazyset.plan.optimize import optimize_stream
from lazyset.streaming.partitioning import share, strided, without_splits
from lazyset.streaming.partitions import Partitions
from lazyset.streaming.spreading import spread_shuffles


class Seat(NamedTuple):
    """One of several ranks, or workers."""

    number: int = 0
    among: int = 1


class Split(NamedTuple):
    after: int
    """The number of steps before it."""
    rank: int
    world_size: int
    strategy: Strategy
    even: Even


@dataclass(frozen=True)
class Lane:
    splits: tuple[Split, ...]
    seeds: tuple[int, ...]
    worker: Seat
    strides: tuple[tuple[int, int, Even], ...] = ()
    """For each time that the lane was shared after it began, which row of how many this reader takes."""
    layout: str = ""
    """A digest of how its files were cut and ordered."""

    @classmethod
    def of(cls, plan: Node, worker: Seat) -> "Lane":
        splits, seeds, number = [], [], 0
        for node in _in_order(plan):
            if isinstance(node, NodeSplit):
                splits.append(Split(number, node.rank, node.world_size, node.strategy, node.even))
            number += _is_step(node)
            seeds += [node.seed] if isinstance(node, Seeded) else []
        return cls(tuple(splits), tuple(seeds), worker)

    def build(self, plan: Node, epoch: int, *, lazily: bool = True) -> tuple[Node, str]:
        """Returns the plan that reads this lane, whichever rank `plan` is for, and its layout."""
        applied = self._applied(plan, count(1), iter(self.seeds))
        node = spread_shuffles(share(without_splits(applied), *self.worker, lazily=lazily), epoch)
        arrangement = [_arrangement(each) for each in _in_order(node) if not isinstance(each, Prefetch)]
        layout = version1.digest(arrangement)[:10]
        for stride in self.strides:
            node = strided(node, *stride)
        return optimize_stream(node), layout

    def _applied(self, node: Node, numbers: Iterator[int], seeds: Iterator[int]) -> Node:
        children = tuple(self._applied(child, numbers, seeds) for child in node.children)
        if isinstance(node, NodeSplit):
            return children[0]
        node = node if children == node.children else node.with_children(children)
        if isinstance(node, Seeded):
            node = replace(node, seed=next(seeds))
        number = next(numbers) if _is_step(node) else None
        for split in self.splits:
            node = NodeSplit(node, *split[1:]) if split.after == number else node
        return node


Progress: TypeAlias = tuple[Lane, Any]
"""A lane, and the position in it."""


def steps_of(plan: Node) -> list[Node]:
    """Returns the steps that all ranks have in common, each after its inputs."""
    return list(filter(_is_step, _in_order(plan)))


def rank_of(node: Node) -> Seat:
    """Returns the rank that the plan is for, and of how many. Splitting a rank's share again makes more ranks."""
    beneath = max(map(rank_of, node.children), key=lambda seat: seat.among, default=Seat())
    if isinstance(node, NodeSplit):
        return Seat(beneath.number * node.world_size + node.rank, beneath.among * node.world_size)
    return beneath


def share_of_lanes(unfinished: Sequence[Progress], seat: Seat, even: Even = None) -> list[Progress]:
    """Returns one seat's lanes. Those that are left over are shared by stride, and with `even` all of them are."""
    lanes, (index, among) = _reunited(unfinished), seat
    if even and among > 1:
        return [(_sharing(lane, index, among, even), position) for lane, position in lanes]
    whole = len(lanes) - len(lanes) % among
    teams = gcd(len(lanes) - whole, among)
    team, size = index // (among // teams), among // teams
    # The rows of a short last round go to the first sharers, so each lane starts with another.
    shared = [
        (_sharing(lane, (index + turn) % size, size, None), position)
        for turn, (lane, position) in enumerate(lanes[whole + team :: teams])
    ]
    return lanes[index:whole:among] + shared


def _sharing(lane: Lane, index: int, among: int, even: Even) -> Lane:
    return replace(lane, strides=(*lane.strides, (index, among, even)))


def _reunited(lanes: Sequence[Progress]) -> list[Progress]:
    """Returns the lanes, with shares that kept in step joined again, so that resizing often does not multiply them."""
    families: dict[object, list[Progress]] = {}
    for number, (lane, position) in enumerate(lanes):
        key = (replace(lane, strides=lane.strides[:-1]), lane.strides[-1][1:]) if lane.strides else number
        families.setdefault(key, []).append((lane, position))
    united: list[Progress] = []
    for family in families.values():
        lane, position = family[0]
        if lane.strides and len(family) == lane.strides[-1][1] and all(other == position for _, other in family):
            family = [(replace(lane, strides=lane.strides[:-1]), position)]
        united += family
    return united if len(united) == len(lanes) else _reunited(united)


def _in_order(node: Node) -> Iterator[Node]:
    for child in node.children:
        yield from _in_order(child)
    yield node


def _is_step(node: Node) -> bool:
    return not isinstance(node, NodeSplit | Prefetch)


def _arrangement(node: Node) -> object:
    match node:
        case Scan(source=Partitions() as source):
            return source.layout
        case Generate():
            return node.shards
        case Concat() | RoundRobin():
            return len(node.parts), node.width, node.turn
        case Stride():
            return node.index, node.count
    return node.salt if isinstance(node, Seeded) else None
