"""Choosing and ordering rows. Only row numbers are kept, in memory, so nothing here has a cache or a writer."""

import math
from collections.abc import Callable, Iterable, Sequence
from numbers import Integral, Real
from typing import Any, Self

import numpy as np

from lazyset.api.arguments import at_least, integers_of, seed_from_global_state, shard_index
from lazyset.api.dataset.base import Indexed
from lazyset.api.dicts import DatasetDict
from lazyset.api.keys import keys_in, with_keys
from lazyset.errors import require_columns
from lazyset.features import ClassLabel, Json
from lazyset.features.arrays import Integers
from lazyset.physical.bounds import checked_rows
from lazyset.physical.reader import access
from lazyset.plan.draws import stratified_split
from lazyset.plan.nodes import HashShuffle, Project, Shard, Shuffle, Slice, Sort, SortKey
from lazyset.plan.positions import Positions, select

_NULLS_LAST = {"at_end": True, "last": True, "at_start": False, "first": False}


class Selecting(Indexed):
    def select(
        self,
        indices: Iterable[int],
        keep_in_memory: bool = False,
        indices_cache_file_name: str | None = None,
        writer_batch_size: int | None = 1000,
        new_fingerprint: str | None = None,
    ) -> Self:
        """Returns the rows with these numbers, in this order. A `range` costs nothing, whatever its length.

        The numbers are checked now, and no row is copied. The arguments about caches and writing are ignored.

        >>> ds.select([2, 0, 2])["id"]
        Column([2, 0, 2])
        """
        rows = checked_rows(self._plan, indices if isinstance(indices, range) else integers_of(indices))
        return self._derive(select(self._plan, rows), new_fingerprint)

    def shard(
        self,
        num_shards: int,
        index: int,
        contiguous: bool = True,
        keep_in_memory: bool = False,
        indices_cache_file_name: str | None = None,
        writer_batch_size: int | None = 1000,
    ) -> Self:
        """Returns one of `num_shards` consecutive parts, or without `contiguous` every `num_shards`-th row.

        Order is kept. Nothing is read or copied. The arguments about caches and writing are ignored.

        >>> ds.shard(2, 0)["id"]
        Column([0, 1])
        """
        count = at_least(1, "num_shards", num_shards)
        index = shard_index(count, index)
        return self._derive(Shard(self._plan, count, index) if contiguous else Slice(self._plan, index, None, count))

    def shuffle(
        self,
        seed: int | None = None,
        generator: np.random.Generator | None = None,
        keep_in_memory: bool = False,
        load_from_cache_file: bool | None = None,
        indices_cache_file_name: str | None = None,
        writer_batch_size: int | None = 1000,
        new_fingerprint: str | None = None,
        *,
        exact: bool = True,
    ) -> Self:
        """Returns the rows in random order: for a given seed, the order that `datasets` gives.

        The order is drawn when rows are first read, or from a `generator` now. It takes 8 bytes a row, and no row is
        copied. The arguments about caches and writing are ignored.

        `exact=False` gives another order, just as random, for which a cluster needs no permutation in memory.

        >>> ds.shuffle(seed=0)["id"]
        Column([2, 0, 1])
        """
        if generator is None:
            seed = seed_from_global_state() if seed is None else at_least(0, "seed", seed)
            return self._derive((Shuffle if exact else HashShuffle)(self._plan, seed), new_fingerprint)
        if not exact:
            return self.shuffle(int(_generator(seed, generator).integers(2**63)), None, exact=False)
        return self._derive(select(self._plan, _generator(seed, generator).permutation(len(self))), new_fingerprint)

    def sort(
        self,
        column_names: Any,
        reverse: bool | Sequence[bool] = False,
        null_placement: str = "at_end",
        keep_in_memory: bool = False,
        load_from_cache_file: bool | None = None,
        indices_cache_file_name: str | None = None,
        writer_batch_size: int | None = 1000,
        new_fingerprint: str | None = None,
    ) -> Self:
        """Returns the rows in the order of these columns, fields or expressions, with ties in their present order.

        It reads only its keys, when a row is first wanted. Nulls, with NaN beside them, go where `null_placement` says,
        in either direction. The arguments about caches and writing are ignored.

        >>> ds.sort(["text", "id"], reverse=[False, True])["id"]
        Column([2, 0, 1])
        """
        names = keys_in(column_names)
        directions = list(reverse) if isinstance(reverse, Iterable) else [reverse] * len(names)
        if not names or len(directions) != len(names):
            raise ValueError(f"Give sort at least one column, and one `reverse` for all or for each of {list(names)}.")
        if null_placement not in _NULLS_LAST:
            raise ValueError(f"null_placement must be 'at_start' or 'at_end', not {null_placement!r}.")
        if all(isinstance(name, str) and name in self._plan.columns for name in names):
            keyed, columns = self, tuple(names)  # The same column may come twice.
        else:
            keyed, columns = with_keys(self, names, hidden=True)
        keys = []
        for name, descending in zip(columns, directions, strict=True):
            by: tuple[str, ...] = (name,)
            if isinstance(keyed._plan.features[name], Json):  # Numbers by their size, and then the others as text.
                value = '"' + name.replace('"', '""') + '"'
                keyed, by = with_keys(keyed, [f"({value} + 0)", f"{value}::varchar"])
            keys += [SortKey(each, bool(descending)) for each in by]
        plan = Sort(keyed._plan, tuple(keys), _NULLS_LAST[null_placement])
        return self._derive(plan if keyed is self else Project.keeping(plan, self._plan.columns), new_fingerprint)

    def train_test_split(
        self,
        test_size: float | None = None,
        train_size: float | None = None,
        shuffle: bool = True,
        stratify_by_column: str | None = None,
        seed: int | None = None,
        generator: np.random.Generator | None = None,
        keep_in_memory: bool = False,
        load_from_cache_file: bool | None = None,
        train_indices_cache_file_name: str | None = None,
        test_indices_cache_file_name: str | None = None,
        writer_batch_size: int | None = 1000,
        train_new_fingerprint: str | None = None,
        test_new_fingerprint: str | None = None,
    ) -> DatasetDict:
        """Returns disjoint `train` and `test` rows, in random order unless `shuffle=False`.

        A size is a count or a fraction, and the test size defaults to 0.25. The rows are counted and drawn now, as
        `datasets` draws them for that seed, and none is copied. The arguments about caches and writing are ignored.

        >>> ds.train_test_split(test_size=1, seed=0).num_rows
        {'train': 2, 'test': 1}
        """
        train, test = _split_sizes(len(self), train_size, test_size) if self else (0, 0)
        sides: tuple[Positions, Positions]
        if not shuffle and stratify_by_column is not None:
            raise ValueError("stratify_by_column needs shuffle=True.")
        if not shuffle or not self:
            sides = range(train), range(train, train + test)
        elif stratify_by_column is not None:
            sides = stratified_split(self._labels(stratify_by_column), train, test, _generator(seed, generator))
        else:
            order = _generator(seed, generator).permutation(len(self))
            sides = order[test : test + train], order[:test]
        return DatasetDict(
            train=self._derive(select(self._plan, sides[0]), train_new_fingerprint),
            test=self._derive(select(self._plan, sides[1]), test_new_fingerprint),
        )

    def _labels(self, name: str) -> Integers:
        require_columns([name], self._plan.columns)
        column = access.fetch(self._plan, [name], range(len(self))).column(0)
        if not isinstance(self._present_features()[name], ClassLabel):
            raise ValueError(f"Only a ClassLabel column can stratify. Call class_encode_column({name!r}) first.")
        return column.fill_null(-2).to_numpy()  # A class of its own, since -1 means unlabelled.


def _generator(seed: int | None, generator: np.random.Generator | None) -> np.random.Generator:
    if generator is None:
        return np.random.default_rng(seed_from_global_state() if seed is None else seed)
    if seed is not None or not isinstance(generator, np.random.Generator):
        raise ValueError("Give either a seed or a numpy.random.Generator, not both or anything else.")
    return generator


def _split_sizes(total: int, train_size: float | None, test_size: float | None) -> tuple[int, int]:
    if train_size is None and test_size is None:
        test_size = 0.25
    for name, size in (("train_size", train_size), ("test_size", test_size)):
        limit = total if isinstance(size, Integral) else 1
        if size is not None and not (isinstance(size, Real) and 0 < size < limit):
            raise ValueError(f"{name} is {size!r}. Give a fraction between 0 and 1, or a count from 1 to {total - 1}.")
    train, test = _rows_in(train_size, total, math.floor), _rows_in(test_size, total, math.ceil)
    train = total - (test or 0) if train is None else train
    test = total - train if test is None else test
    if train + test > total or not train:
        raise ValueError(f"{total} rows cannot give {train} for training and {test} for testing. Change the sizes.")
    return train, test


def _rows_in(size: float | None, total: int, rounded: Callable[[float], int]) -> int | None:
    """Returns the rows that a size stands for. An integer is a count, and any other number a fraction of the total."""
    if size is None:
        return None
    return int(size) if isinstance(size, Integral) else rounded(size * total)
