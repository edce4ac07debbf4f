"""Dividing a stream among readers, so that their shares together are its rows.

Shards are dealt out beneath the steps that allow it, and then no reader repeats another's work. Above any other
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
from lazyset.streaming.partitions import Part, Parts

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
    """Whether running it on shares of its inputs gives shares of its rows."""
    if isinstance(node, Interleave):
        return node.stopping == "all_exhausted_without_replacement" or all(map(is_endless, node.parts))
    return node.is_row_wise or node.forms_groups or isinstance(node, WindowShuffle | nodes.Repeat | Concat | RoundRobin)


def count_shards(node: Node) -> int:
    if isinstance(node, Scan | Generate):
        return node.source.num_shards if isinstance(node, Scan) else len(node.shards)
    if isinstance(node, nodes.Zip) and not node.padded:
        return count_shards(node.parts[0])
    return (sum if isinstance(node, Concat | RoundRobin) else min)(map(count_shards, node.children))


def deals_shards(node: Node) -> bool:
    return not node.children or (divides(node) and all(map(deals_shards, node.children)))


def with_shards(node: Node, shards: Sequence[int]) -> Node:
    """Over only these of its shards, in this order within each source."""
    match node:
        case Scan():
            parts = Parts.of(node.source)
            return with_parts(node, [parts.parts[shard] for shard in shards])
        case Generate():
            return replace(node, shards=tuple(node.shards[shard] for shard in shards))
        case Concat() | RoundRobin():
            children, first = [], 0
            for part in node.parts:
                own = range(first, first := first + count_shards(part))
                children.append(with_shards(part, [shard - own.start for shard in shards if shard in own]))
            return node.with_children(children)
    step = count_shards(node)
    spread = [[own for shard in shards for own in range(shard, count_shards(part), step)] for part in node.children]
    return _over(node, list(map(with_shards, node.children, spread)), shards[0] if shards else 0)


def with_parts(node: Scan, parts: Sequence[Part]) -> Scan:
    return replace(node, source=Parts.of(node.source).holding(parts))


def resharded(node: Node) -> Node:
    if not isinstance(node, Scan):
        return node.with_children(list(map(resharded, node.children)))
    source = Parts.of(node.source)
    return with_parts(node, [piece for part in source.parts for piece in source.cut_naturally(part, _SHARD_BYTES)])


def share(node: Node, index: int, count: int, *, contiguous: bool = False, equal: bool = False) -> Node:
    """One of `count` shares, with as little work in common as the steps and the files allow.

    With `equal`, the shares have equal numbers of rows if footers tell.
    """
    if count == 1:
        return node
    if isinstance(node, Scan):
        by_rows = _is_even(node) or (equal and count_shards(node) < count * _SHARDS_THAT_EVEN_OUT)
        if by_rows and (total := node.num_rows) is not None:
            rows = shard_range(total, count, index)
            return with_parts(node, Parts.of(node.source).sliced(rows.start, rows.stop) or [])
    shards = count_shards(node) if deals_shards(node) and not _is_even(node) else 0
    # In an endless stream, the rows of a small share would come round more often than the others.
    if shards >= count * (_SHARDS_THAT_EVEN_OUT if equal or is_endless(node) else 1):
        return _dealt(node, index, count, contiguous)
    if isinstance(node, Generate):
        # Two runs of a generator may differ, so one shard is never read twice.
        return _dealt(node, index, count, contiguous) if index < len(node.shards) else replace(node, shards=())
    if isinstance(node, Scan):
        if shards >= count:
            return _dealt(node, index, count, contiguous)
        return _share_of_scan(node, index, count, contiguous)
    if isinstance(node, Interleave) and divides(node) and (most := _most_readers(node)) < count:
        # A reader that lacked one of the inputs would skew the mixture.
        return share(node, index, most, contiguous=contiguous) if index < most else Slice(node, 0, 0)
    if divides(node):
        equal = equal or (isinstance(node, nodes.Repeat) and node.times is None)
        children = [share(child, index, count, contiguous=contiguous, equal=equal) for child in node.children]
        return _over(node, children, index)
    if (narrow := pushed_into_scan(node)) is not None:
        return share(narrow, index, count, contiguous=contiguous, equal=equal)
    return strided(node, index, count)


def strided(node: Node, index: int, count: int, even: Even = None) -> Node:
    """A stride, as low as it can go and pick the same rows. It needs no state, so positions keep their meaning."""
    if count == 1:
        return node
    if node.is_one_to_one:
        return node.with_children([strided(node.children[0], index, count, even)])
    return Stride(node, index, count, even)


def pushed_into_scan(node: Node) -> Node | None:
    """A slice or a stride as a scan of only its rows, where footers tell which those are."""
    if isinstance(node, Slice):
        return _with_rows(node.child, lambda own: _parts(own, own.sliced(node.start, node.stop, node.step)))
    if isinstance(node, Stride) and node.even is None:
        return _with_rows(node.child, lambda own: _parts(own, own.sliced(node.index, None, node.count)))
    return None


def without_splits(node: Node) -> Node:
    """Each `NodeSplit` as the shards, rows or stride that it comes to."""
    children = tuple(map(without_splits, node.children))
    if not isinstance(node, NodeSplit):
        return node if children == node.children else node.with_children(children)
    [child], rank, world_size = children, node.rank, node.world_size
    if world_size == 1:
        return child
    if node.even:
        equal = _with_rows(child, lambda own: _equal_share(own, node), salt=rank) if node.strategy == "auto" else None
        return equal or strided(child, rank, world_size, node.even)
    shards = count_shards(child)
    if node.strategy == "shards" or (node.strategy == "auto" and shards % world_size == 0 and deals_shards(child)):
        return with_shards(child, range(rank, shards, world_size))
    return strided(child, rank, world_size)


def _over(node: Node, children: Sequence[Node], salt: int) -> Node:
    """The step over shares of its inputs. The `salt` gives each reader random numbers of its own."""
    node = node.with_children(children)
    if isinstance(node, Interleave):  # A share of an endless source may be empty, and must not end the others.
        node = replace(node, stopping="all_exhausted_without_replacement")
    return replace(node, salt=(*node.salt, salt)) if isinstance(node, Seeded) else node


def _dealt(node: Node, index: int, count: int, contiguous: bool) -> Node:
    shards = count_shards(node)
    return with_shards(node, shard_range(shards, count, index) if contiguous else range(index, shards, count))


def _most_readers(node: Node) -> int:
    """How many can each be given some of every input."""
    node = pushed_into_scan(node) or node
    if isinstance(node, Generate):
        return max(1, len(node.shards))
    if isinstance(node, Scan):
        return (node.num_rows if node.source.num_shards < _SHARDS_THAT_EVEN_OUT else None) or ENDLESS
    return min(map(_most_readers, node.children)) if divides(node) else ENDLESS


def _is_even(node: Node) -> bool:
    """Whether a split beneath gave each rank the same number of rows."""
    return any(isinstance(source, Parts) and source.even for source in nodes.sources(node))


def _share_of_scan(node: Scan, index: int, count: int, contiguous: bool) -> Node:
    """There are too few shards, so several readers share each."""
    parts = Parts.of(node.source)
    if not (shards := parts.num_shards):
        return node
    crews = [shard_range(count, shards, n) if contiguous else range(n, count, shards) for n in range(shards)]
    part, crew = next((part, crew) for part, crew in zip(parts.parts, crews, strict=True) if index in crew)
    pieces, place = parts.cut(part, len(crew), len(crew)), crew.index(index)
    if len(pieces) == len(crew) or parts.rows_of(part) is not None:
        return with_parts(node, pieces[place : place + 1])
    return Stride(with_parts(node, [part]), place, len(crew))


def _with_rows(node: Node, choose: Callable[[Parts], Parts | None], salt: int | None = None) -> Node | None:
    """With rows chosen in the scan, if each row there is one here. With a `salt`, their order need not be kept."""
    if isinstance(node, Slice | Stride):
        narrow = pushed_into_scan(node)
        return narrow and _with_rows(narrow, choose, salt)
    if isinstance(node, Scan):
        chosen = choose(Parts.of(node.source))
        return None if chosen is None else replace(node, source=chosen)
    if node.is_one_to_one or (isinstance(node, WindowShuffle) and salt is not None):
        child = _with_rows(node.children[0], choose, salt)
        return child and _over(node, [child], salt or 0)
    return None


def _parts(source: Parts, parts: list[Part] | None) -> Parts | None:
    return None if parts is None else source.holding(parts)


def _equal_share(source: Parts, split: NodeSplit) -> Parts | None:
    if not (total := source.num_rows):
        return None
    size = total // split.world_size if split.even == "drop" else -(-total // split.world_size)
    start = split.rank * size % total
    wrapped = source.sliced(0, max(0, start + size - total)) or []
    return Parts(source.whole, (source.sliced(start, start + size) or []) + wrapped, even=True)
