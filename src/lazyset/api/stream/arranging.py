"""The verbs that order a stream's rows, or divide them."""

import copy
import secrets
from typing import Self, get_args

import numpy as np

from lazyset.api.arguments import at_least, shard_index
from lazyset.api.stream.base import Streamed
from lazyset.api.view import repetitions
from lazyset.plan.node import Node, walk
from lazyset.plan.nodes import Even, NodeSplit, Prefetch, Repeat, Seeded, Slice, Strategy, WindowShuffle, sources
from lazyset.streaming.partitioning import count_shards, partitions_by_shards, resharded, share, without_splits
from lazyset.utils.py_utils import convert_file_size_to_int


class Arranging(Streamed):
    def shuffle(
        self,
        seed: int | None = None,
        generator: np.random.Generator | None = None,
        buffer_size: int = 1000,
        max_buffer_input_shards: int = 10,
    ) -> Self:
        """Returns the rows in random order, which depends on the seed and the epoch alone.

        A pass holds a window of `buffer_size` rows and permutes it. The window is filled from several shards, and from
        several places in each. A `generator` gives the seed, and is left as it was.

        >>> shuffled = stream.shuffle(seed=0, buffer_size=4)
        >>> list(shuffled) == list(shuffled) != list(stream)
        True
        """
        if generator is not None:
            if seed is not None or not isinstance(generator, np.random.Generator):
                raise ValueError("Give either a seed or a numpy Generator, not both or anything else.")
            seed = int(copy.deepcopy(generator).integers(2**53))
        size = at_least(1, "buffer_size", int(buffer_size) if isinstance(buffer_size, float) else buffer_size)
        shards = at_least(1, "max_buffer_input_shards", max_buffer_input_shards)
        return self._derive(WindowShuffle(self._plan, size, shards, seed=seed_or_chance(seed), drawn=seed is None))

    def repeat(self, num_times: int | None) -> Self:
        """Returns the rows in the same order, `num_times` over, or with None for ever. Each round reads them again."""
        times = None if num_times is None else repetitions(num_times)
        return self._derive(Repeat(self._plan, times))

    def shard(self, num_shards: int, index: int, contiguous: bool = True) -> Self:
        """Returns one of `num_shards` disjoint shares: whole shards if there are enough, else partitions or rows.

        Without `contiguous`, the shards are shared out in turn. No row is read now. A stream that came through
        `install()` never cuts a shard, so its shares beyond `num_shards` are empty.
        """
        count = at_least(1, "num_shards", num_shards)
        index = shard_index(count, index)
        if any(source.keeps_shards_whole for source in sources(self._plan)):
            count = min(count, max(1, self.num_shards))
        return self._derive(
            share(self._plan, index, count, contiguous=contiguous) if index < count else Slice(self._plan, 0, 0)
        )

    def reshard(self) -> Self:
        """Returns the stream with a shard for each row group, and for each 64 MiB of an uncompressed file of lines."""
        return self._derive(resharded(self._plan))

    def prefetch(self, max_bytes: int | str = "64MiB") -> Self:
        """Returns the same rows, with the steps so far on a background thread that is at most `max_bytes` ahead."""
        return self._derive(Prefetch(self._plan, at_least(1, "max_bytes", convert_file_size_to_int(max_bytes))))

    def _for_rank(self, rank: int, world_size: int, strategy: Strategy, even: Even) -> Self:
        if strategy not in get_args(Strategy):
            raise ValueError(f"strategy must be one of {get_args(Strategy)}, not {strategy!r}.")
        if world_size == 1:
            return self._derive(self._plan)
        if any(isinstance(node, Seeded) and node.drawn for node in walk(self._plan)):
            raise ValueError(
                "This stream is shuffled or interleaved without a seed, so each rank would split another order of "
                "it. Pass the same seed= on every rank, or split first."
            )
        if strategy == "shards":
            _require_shards(without_splits(self._plan), world_size, even)
        return self._derive(NodeSplit(self._plan, rank, world_size, strategy, even))


def seed_or_chance(seed: int | None) -> int:
    # JSON readers keep 53 bits.
    return secrets.randbits(53) if seed is None else at_least(0, "seed", seed)


def _require_shards(plan: Node, world_size: int, even: Even) -> None:
    if even:
        problem = "whole shards do not give every rank the same number of rows"
    elif not partitions_by_shards(plan):
        problem = "a step such as take, skip or with_indices needs the rows of all shards"
    elif (shards := count_shards(plan)) < world_size:
        problem = f"num_shards={shards} leaves some of {world_size} ranks without any"
    else:
        return
    raise ValueError(f"This stream cannot be split with strategy='shards': {problem}. Use strategy='auto'.")
