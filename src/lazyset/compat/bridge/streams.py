"""An `IterableDataset`, to and from that of `datasets`."""

from collections.abc import Iterator, Mapping
from importlib import import_module
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from lazyset.compat.bridge.classes import HOMES, hf
from lazyset.compat.bridge.parts import (
    features_from_hf,
    features_to_hf,
    info_from_hf,
    info_to_hf,
    split_from_hf,
    split_to_hf,
    table_to_hf,
)
from lazyset.features import Features
from lazyset.features.types import has_media
from lazyset.plan import nodes
from lazyset.plan.node import Node, walk
from lazyset.plan.nodes import Decode, EditColumns, Generate, Prefetch
from lazyset.streaming.loader_workers import undivided
from lazyset.streaming.partitioning import partitions_by_shards
from lazyset.streaming.stream_source import StreamSource

if TYPE_CHECKING:
    from lazyset.api.stream import IterableDataset

_ROWS_AT_ONCE = 100

# Under these steps alone, reading one shard after another gives the rows of the whole stream, in its order.
_OUR_ROW_STEPS = (nodes.Project, nodes.Cast, nodes.Filter, nodes.WithColumns, EditColumns, Decode, Prefetch)
_THEIR_ROW_STEPS = {
    "FilteredExamplesIterable",
    "FormattedExamplesIterable",
    "MappedExamplesIterable",
    "RebatchedArrowExamplesIterable",
    "SelectColumnsIterable",
}


def stream_to_hf(stream: "IterableDataset") -> Any:
    features = stream.features
    count = stream.num_shards if _is_sum_of_shards(stream._plan) else 1
    info, iterables = info_to_hf(stream._info, features), import_module(HOMES["IterableDataset"])
    arguments = {"stream": stream.with_format(), "epoch": stream.epoch, "count": count, "shard": list(range(count))}
    if features is None:
        rows = iterables.ExamplesIterable(_our_rows, arguments)
    else:
        rows = iterables.ArrowExamplesIterable(_our_tables, arguments | {"features": features})
    converted = hf().IterableDataset(rows, info, split_to_hf(stream.split))
    return converted.with_format(stream._format.type) if stream._format.type else converted


def stream_from_hf(cls: "type[IterableDataset]", source: Any) -> "IterableDataset":
    features = None if source.features is None else features_from_hf(source.features)
    count = source.num_shards if _is_their_sum_of_shards(source) else 1
    plain = source.with_format(None)
    if features is not None and has_media(features):
        plain = plain.decode(False)
    arguments = {"stream": plain, "epoch": source.epoch, "count": count, "shard": list(range(count))}
    plan = cls.from_generator(_their_rows, features, arguments)._plan
    stream = cls._of(plan, info_from_hf(source.info), split_from_hf(source.split))
    return stream.with_format(source._formatting and source._formatting.format_type)


def _is_sum_of_shards(plan: Node) -> bool:
    return partitions_by_shards(plan) and all(
        isinstance(node, (nodes.Scan, Generate, *_OUR_ROW_STEPS))
        or (isinstance(node, nodes.PythonMap | nodes.PythonFilter) and not node.call.batched)
        for node in walk(plan)
    )


def _is_their_sum_of_shards(stream: Any) -> bool:
    step = stream._ex_iterable
    while type(step).__name__ in _THEIR_ROW_STEPS:
        if getattr(step, "batched", False) or getattr(step, "with_indices", False):
            return False
        step = step.ex_iterable
    reads_files = type(step).__name__ in ("ExamplesIterable", "ArrowExamplesIterable")
    return reads_files and not stream._distributed and not stream.epoch


def _our_rows(stream: "IterableDataset", epoch: int, count: int, shard: list[int]) -> Iterator[tuple[int, Any]]:
    partition = stream.shard(count, shard[0])
    partition.set_epoch(epoch)
    return enumerate(_undivided(undivided(iter, partition)))


def _our_tables(
    stream: "IterableDataset", epoch: int, count: int, shard: list[int], features: Features
) -> Iterator[tuple[int, pa.Table]]:
    source, theirs = StreamSource(stream.shard(count, shard[0])._plan, features, epoch), features_to_hf(features)
    batches = _undivided(source.scan(0, list(features)))
    return enumerate(table_to_hf(batch.table, features, theirs) for batch in batches)


def _undivided(items: Iterator[Any]) -> Iterator[Any]:
    """Yields all the items, even in a DataLoader's worker: `datasets` has already partitioned the shards."""
    while (item := undivided(next, items, None)) is not None:
        yield item


def _their_rows(stream: Any, epoch: int, count: int, shard: list[int]) -> Iterator[Mapping[str, Any]]:
    partition = stream.shard(count, shard[0]) if count > 1 else stream.with_format(None)
    partition.set_epoch(epoch)
    # Unlike `__iter__`, `iter` does not divide the rows among workers. A batch would give untyped rows the same keys.
    for batch in partition.iter(1 if partition.features is None else _ROWS_AT_ONCE):
        yield from (dict(zip(batch, values, strict=True)) for values in zip(*batch.values(), strict=True))
