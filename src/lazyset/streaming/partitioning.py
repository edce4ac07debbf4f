"""Dividing a stream among readers, so that their shares together are its rows.

Shards are shared out beneath the steps that allow it, and then no reader repeats another's work. Above any other
step, every reader runs the whole and keeps one row in so many.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

from lazyset.plan import nodes
from lazyset.plan.node import Node
from lazyset.plan.nodes import (
    Concat,
    Even,
    Generate,
    Interleave,
    NodeSplit,
    RoundRobin,
    Scan,
    Seeded,
    Slice,
    Stride,
    WindowShuffle,
)
from lazyset.plan.positions import ENDLESS, shard_range
from lazyset.streaming.partitions import Partition, Partitions

_SHARD_BYTES = 64 << 20
_SHARDS_THAT_EVEN_OUT = 8


def is_endless(node: Node) -> bool:
    match node:
        case nodes.Repeat(times=None):
            return True
        case Slice() if node.stop is not None:
            return False
        case Interleave(stopping="first_exhausted"):
            return all(map(is_endless, node.parts))
    return any(map(is_endless, node.children))


def divides(node: Node) -> bool:
    """Tells whether running the step on shares of its inputs gives shares of its rows."""
    if isinstance(node, Interleave):
        return node.stopping == "all_exhausted_without_replacement" or all(map(is_endless, node.parts))
    return node.is_row_wise or node.forms_groups or isinstance(node, WindowShuffle | nodes.Repeat | Concat | RoundRobin)


def count_shards(node: Node) -> int:
    if isinstance(node, Scan | Generate):
        return node.source.num_shards if isinstance(node, Scan) else len(node.shards)
    if isinstance(node, nodes.Zip) and not node.padded:
        return count_shards(node.parts[0])
    return (sum if isinstance(node, Concat | RoundRobin) else min)(map(count_shards, node.children))


def partitions_by_shards(node: Node) -> bool:
    return not node.children or (divides(node) and all(map(partitions_by_shards, node.children)))


def with_shards(node: Node, shards: Sequence[int]) -> Node:
    """Returns the plan over only these of its shards, in this order within each source."""
    match node:
        case Scan():
            source = Partitions.of(node.source)
            return with_partitions(node, [source.partitions[shard] for shard in shards])
        case Generate():
            return replace(node, shards=tuple(node.shards[shard] for shard in shards))
        case Concat() | RoundRobin():
            children, first = [], 0
            for part in node.parts:
                held = range(first, first := first + count_shards(part))
                children.append(with_shards(part, [shard - held.start for shard in shards if shard in held]))
            return node.with_children(children)
    step = count_shards(node)
    spread = [[n for shard in shards for n in range(shard, count_shards(part), step)] for part in node.children]
    return _over(node, list(map(with_shards, node.children, spread)), shards[0] if shards else 0)


def with_partitions(node: Scan, partitions: Sequence[Partition]) -> Scan:
    return replace(node, source=Partitions.of(node.source).holding(partitions))


def resharded(node: Node) -> Node:
    if not isinstance(node, Scan):
        return node.with_children(list(map(resharded, node.children)))
    source = Partitions.of(node.source)
    return with_partitions(
        node, [smaller for partition in source.partitions for smaller in source.cut_naturally(partition, _SHARD_BYTES)]
    )


def share(
    node: Node, index: int, count: int, *, contiguous: bool = False, equal: bool = False, lazily: bool = False
) -> Node:
    """Returns one of `count` shares, with as little work in common as the steps and the files allow.

    With `equal`, the shares have equal numbers of rows if footers tell. With `lazily`, a stride through remote files
    is shared out before their footers are read.
    """
    if count == 1:
        return node
    if isinstance(node, Scan):
        by_rows = _is_even(node) or (equal and count_shards(node) < count * _SHARDS_THAT_EVEN_OUT)
        if by_rows and (total := node.num_rows) is not None:
            rows = shard_range(total, count, index)
            return with_partitions(node, Partitions.of(node.source).sliced(rows.start, rows.stop) or [])
    shards = count_shards(node) if partitions_by_shards(node) and not _is_even(node) else 0
    # In an endless stream, the rows of a small share would come round more often than the others.
    if shards >= count * (_SHARDS_THAT_EVEN_OUT if equal or is_endless(node) else 1):
        return _share_of_shards(node, index, count, contiguous)
    if isinstance(node, Generate):
        # Two runs of a generator may differ, so one shard is never read twice.
        return (
            _share_of_shards(node, index, count, contiguous) if index < len(node.shards) else replace(node, shards=())
        )
    if isinstance(node, Scan):
        if shards >= count:
            return _share_of_shards(node, index, count, contiguous)
        return _share_of_scan(node, index, count, contiguous)
    if isinstance(node, Interleave) and divides(node) and (most := _most_readers(node)) < count:
        # A reader that lacked one of the inputs would skew the mixture.
        return share(node, index, most, contiguous=contiguous, lazily=lazily) if index < most else Slice(node, 0, 0)
    if divides(node):
        equal = equal or (isinstance(node, nodes.Repeat) and node.times is None)
        children = [
            share(child, index, count, contiguous=contiguous, equal=equal, lazily=lazily) for child in node.children
        ]
        return _over(node, children, index)
    if (narrow := (_lazy_stride(node, count) if lazily else None) or pushed_into_scan(node)) is not None:
        return share(narrow, index, count, contiguous=contiguous, equal=equal)
    return strided(node, index, count)


def strided(node: Node, index: int, count: int, even: Even = None) -> Node:
    """Returns the plan with a stride, placed as low as it can go and still pick the same rows.

    A stride needs no state, so positions keep their meaning.
    """
    if count == 1:
        return node
    if node.is_one_to_one:
        return node.with_children([strided(node.children[0], index, count, even)])
    return Stride(node, index, count, even)


def pushed_into_scan(node: Node) -> Node | None:
    """Returns a slice or a stride as a scan of only its rows, or None unless footers tell which those are."""
    if isinstance(node, Slice):
        return _with_rows(node.child, lambda source: _holding(source, source.sliced(node.start, node.stop, node.step)))
    if isinstance(node, Stride) and node.even is None:
        return _with_rows(node.child, lambda source: _holding(source, source.sliced(node.index, None, node.count)))
    return None


def without_splits(node: Node) -> Node:
    """Returns the plan with each `NodeSplit` replaced by the shards, rows or stride that it comes to."""
    children = tuple(map(without_splits, node.children))
    if not isinstance(node, NodeSplit):
        return node if children == node.children else node.with_children(children)
    [child], rank, world_size = children, node.rank, node.world_size
    if world_size == 1:
        return child
    if node.even:
        equal = (
            _with_rows(child, lambda source: _equal_share(source, node), salt=rank) if node.strategy == "auto" else None
        )
        return equal or strided(child, rank, world_size, node.even)
    shards = count_shards(child)
    if node.strategy == "shards" or (
        node.strategy == "auto" and shards % world_size == 0 and partitions_by_shards(child)
    ):
        return with_shards(child, range(rank, shards, world_size))
    return strided(child, rank, world_size)


def _lazy_stride(node: Node, readers: int) -> Node | None:
    """Returns a stride through many remote files as a scan that reads each footer only when it comes to it."""
    if not (isinstance(node, Stride) and node.even is None and isinstance(node.child, Scan)):
        return None
    partitions = Partitions.of(node.child.source).strided_lazily(node.index, node.count)
    has_many = partitions and len(partitions) >= readers * _SHARDS_THAT_EVEN_OUT
    return with_partitions(node.child, partitions) if partitions and has_many else None


def _over(node: Node, children: Sequence[Node], salt: int) -> Node:
    """Returns the step over shares of its inputs. The `salt` gives each reader random numbers of its own."""
    node = node.with_children(children)
    if isinstance(node, Interleave):  # A share of an endless source may be empty, and must not end the others.
        node = replace(node, stopping="all_exhausted_without_replacement")
    return replace(node, salt=(*node.salt, salt)) if isinstance(node, Seeded) else node


def _share_of_shards(node: Node, index: int, count: int, contiguous: bool) -> Node:
    shards = count_shards(node)
    return with_shards(node, shard_range(shards, count, index) if contiguous else range(index, shards, count))


def _most_readers(node: Node) -> int:
    """Returns how many readers can each be given some of every input."""
    node = pushed_into_scan(node) or node
    if isinstance(node, Generate):
        return max(1, len(node.shards))
    if isinstance(node, Scan):
        return (node.num_rows if node.source.num_shards < _SHARDS_THAT_EVEN_OUT else None) or ENDLESS
    return min(map(_most_readers, node.children)) if divides(node) else ENDLESS


def _is_even(node: Node) -> bool:
    """Tells whether a split beneath gave each rank the same number of rows."""
    return any(isinstance(source, Partitions) and source.even for source in nodes.sources(node))


def _share_of_scan(node: Scan, index: int, count: int, contiguous: bool) -> Node:
    """Returns one reader's share of a scan that has too few shards, so that several readers share each."""
    source = Partitions.of(node.source)
    if not (shards := source.num_shards):
        return node
    crews = [shard_range(count, shards, n) if contiguous else range(n, count, shards) for n in range(shards)]
    partition, crew = next(
        (partition, crew) for partition, crew in zip(source.partitions, crews, strict=True) if index in crew
    )
    shares, turn = source.cut(partition, len(crew), len(crew)), crew.index(index)
    if len(shares) == len(crew) or source.rows_of(partition) is not None:
        return with_partitions(node, shares[turn : turn + 1])
    return Stride(with_partitions(node, [partition]), turn, len(crew))


def _with_rows(node: Node, choose: Callable[[Partitions], Partitions | None], salt: int | None = None) -> Node | None:
    """Returns the plan over the rows that `choose` picks in its scan, or None unless each row there is one here.

    With a `salt`, their order need not be kept.
    """
    if isinstance(node, Slice | Stride):
        narrow = pushed_into_scan(node)
        return narrow and _with_rows(narrow, choose, salt)
    if isinstance(node, Scan):
        chosen = choose(Partitions.of(node.source))
        return None if chosen is None else replace(node, source=chosen)
    if node.is_one_to_one or (isinstance(node, WindowShuffle) and salt is not None):
        child = _with_rows(node.children[0], choose, salt)
        return child and _over(node, [child], salt or 0)
    return None


def _holding(source: Partitions, partitions: list[Partition] | None) -> Partitions | None:
    return None if partitions is None else source.holding(partitions)


def _equal_share(source: Partitions, split: NodeSplit) -> Partitions | None:
    if not (total := source.num_rows):
        return None
    size = total // split.world_size if split.even == "drop" else -(-total // split.world_size)
    start = split.rank * size % total
    wrapped = source.sliced(0, max(0, start + size - total)) or []
    return Partitions(source.whole, (source.sliced(start, start + size) or []) + wrapped, even=True)
