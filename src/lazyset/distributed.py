"""Dividing a dataset among the ranks of a distributed job."""

from typing import TypeVar

import numpy as np

from lazyset.api.arguments import at_least, shard_index
from lazyset.api.dataset import Dataset
from lazyset.api.stream import IterableDataset
from lazyset.plan.nodes import Even, Strategy

AnyDataset = TypeVar("AnyDataset", Dataset, IterableDataset)


def split_dataset_by_node(
    dataset: AnyDataset, rank: int, world_size: int, strategy: Strategy = "auto", *, even: Even = None
) -> AnyDataset:
    """Returns one rank's rows, in order and not copied. The ranks' rows are disjoint, and together are the dataset.

    A `Dataset` is cut into consecutive parts. A stream shares out whole shards if they divide evenly, and else single
    rows; `strategy` can ask for `"shards"` or `"examples"`. Collective training hangs when a rank runs out early, so
    with `even="drop"` or `"repeat"` fewer than `world_size` rows are left out or given twice, and every rank gets the
    same number. Split after the last filter for that.

    >>> list(split_dataset_by_node(stream, rank=1, world_size=2)["id"])
    [3, 4, 5]
    """
    count = at_least(1, "world_size", world_size)
    rank = shard_index(count, rank, "rank")
    if even not in (None, "drop", "repeat"):
        raise ValueError(f"even must be 'drop', 'repeat' or None, not {even!r}.")
    if isinstance(dataset, IterableDataset):
        return dataset._for_rank(rank, count, strategy, even)
    if not isinstance(dataset, Dataset):
        raise TypeError(
            f"Only a dataset or a stream can be split, not a {type(dataset).__name__}. Choose a split first."
        )
    if strategy != "auto":
        raise ValueError(f"strategy={strategy!r} is for streams. A Dataset is always cut into consecutive parts.")
    if not even or not (total := len(dataset)):
        return dataset.shard(count, rank)
    size = total // count if even == "drop" else (total + count - 1) // count
    rows = range(rank * size, (rank + 1) * size)
    return dataset.select(rows if rows.stop <= total else np.array(rows) % total)
