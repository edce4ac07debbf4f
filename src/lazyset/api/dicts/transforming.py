"""The verbs of a `Dataset`, on every split."""

from collections.abc import Callable, Mapping
from typing import Any, Self

import numpy as np

from lazyset.api.dicts.base import Names, Splits, given_split
from lazyset.features import Feature
from lazyset.physical.functions.start import Lazy
from lazyset.plan.identity import identity_of
from lazyset.plan.steps import OnError
from lazyset.udf.instances import temporary_instance


class Transforming(Splits):
    def map(
        self,
        function: Callable[..., Any] | None = None,
        with_indices: bool = False,
        with_rank: bool = False,
        with_split: bool = False,
        input_columns: Names | None = None,
        batched: bool = False,
        batch_size: int | None = 1000,
        drop_last_batch: bool = False,
        remove_columns: Names | None = None,
        keep_in_memory: bool = False,
        load_from_cache_file: bool | None = None,
        cache_file_names: Mapping[str, str | None] | None = None,
        writer_batch_size: int | None = 1000,
        features: Mapping[str, Feature] | None = None,
        disable_nullable: bool = False,
        fn_kwargs: Mapping[str, Any] | None = None,
        num_proc: int | None = None,
        desc: str | None = None,
        try_original_type: bool | None = True,
        on_mixed_types: str | None = "use_json",
        *,
        lazy: Lazy | None = None,
        executor: Any = None,
        cache: bool | str | None = None,
        on_error: OnError = "raise",
        retries: int = 0,
        concurrency: int | None = None,
        init_kwargs: Mapping[str, Any] | None = None,
    ) -> Self:
        """Returns the result of `Dataset.map` on each split.

        With `with_split`, the function's last positional argument is the split's name.

        >>> splits.map(lambda row, split: {"origin": split}, with_split=True)["test"]["origin"]
        Column(['test'])
        """
        files = self._by_split("cache_file_name", cache_file_names)
        with temporary_instance(function, init_kwargs) as function:
            return self._map_splits(
                lambda name, dataset: dataset.map(
                    given_split(function, name) if with_split else function,
                    with_indices=with_indices,
                    with_rank=with_rank,
                    input_columns=input_columns,
                    batched=batched,
                    batch_size=batch_size,
                    drop_last_batch=drop_last_batch,
                    remove_columns=remove_columns,
                    keep_in_memory=keep_in_memory,
                    load_from_cache_file=load_from_cache_file,
                    cache_file_name=files[name],
                    writer_batch_size=writer_batch_size,
                    features=features,
                    disable_nullable=disable_nullable,
                    fn_kwargs=fn_kwargs,
                    num_proc=num_proc,
                    desc=desc,
                    try_original_type=try_original_type,
                    on_mixed_types=on_mixed_types,
                    lazy=lazy,
                    executor=executor,
                    cache=f"{cache} of {name}" if with_split and cache and isinstance(cache, str) else cache,
                    on_error=on_error,
                    retries=retries,
                    concurrency=concurrency,
                )
            )

    def filter(
        self,
        function: Any = None,
        with_indices: bool = False,
        with_rank: bool = False,
        input_columns: Names | None = None,
        batched: bool = False,
        batch_size: int | None = 1000,
        keep_in_memory: bool = False,
        load_from_cache_file: bool | None = None,
        cache_file_names: Mapping[str, str | None] | None = None,
        writer_batch_size: int | None = 1000,
        fn_kwargs: Mapping[str, Any] | None = None,
        num_proc: int | None = None,
        desc: str | None = None,
        *,
        lazy: Lazy | None = None,
        executor: Any = None,
        cache: bool | str | None = None,
        on_error: OnError = "raise",
        retries: int = 0,
        concurrency: int | None = None,
        init_kwargs: Mapping[str, Any] | None = None,
    ) -> Self:
        """Returns the result of `Dataset.filter` on each split."""
        files = self._by_split("cache_file_name", cache_file_names)
        with temporary_instance(function, init_kwargs) as function:
            return self._map_splits(
                lambda name, dataset: dataset.filter(
                    function,
                    with_indices=with_indices,
                    with_rank=with_rank,
                    input_columns=input_columns,
                    batched=batched,
                    batch_size=batch_size,
                    keep_in_memory=keep_in_memory,
                    load_from_cache_file=load_from_cache_file,
                    cache_file_name=files[name],
                    writer_batch_size=writer_batch_size,
                    fn_kwargs=fn_kwargs,
                    num_proc=num_proc,
                    desc=desc,
                    lazy=lazy,
                    executor=executor,
                    cache=cache,
                    on_error=on_error,
                    retries=retries,
                    concurrency=concurrency,
                )
            )

    def rejected(self) -> Self:
        """Returns the result of `Dataset.rejected` on each split."""
        return self._each("rejected")

    def sort(
        self,
        column_names: Names,
        reverse: bool | list[bool] = False,
        null_placement: str = "at_end",
        keep_in_memory: bool = False,
        load_from_cache_file: bool | None = None,
        indices_cache_file_names: Mapping[str, str | None] | None = None,
        writer_batch_size: int | None = 1000,
    ) -> Self:
        """Returns the result of `Dataset.sort` on each split. The arguments about caches and writing are ignored."""
        return self._each("sort", column_names, reverse, null_placement)

    def shuffle(
        self,
        seeds: int | Mapping[str, int | None] | None = None,
        seed: int | None = None,
        generators: Mapping[str, np.random.Generator] | None = None,
        keep_in_memory: bool = False,
        load_from_cache_file: bool | None = None,
        indices_cache_file_names: Mapping[str, str | None] | None = None,
        writer_batch_size: int | None = 1000,
    ) -> Self:
        """Returns the result of `Dataset.shuffle` on each split, with one seed for all or one for each.

        The arguments about caches and writing are ignored.
        """
        if seed is not None and seeds is not None:
            raise ValueError("Give either seed or seeds, not both.")
        if not isinstance(seeds, Mapping):
            seeds = dict.fromkeys(self, seed if seeds is None else seeds)
        seed_of, generator_of = self._by_split("seed", seeds), self._by_split("generator", generators)
        return self._map_splits(lambda name, dataset: dataset.shuffle(seed_of[name], generator_of[name]))

    def class_encode_column(self, column: str, include_nulls: bool = False) -> Self:
        """Returns the result of `Dataset.class_encode_column` on each split.

        Each numbers only the classes that it holds itself.
        """
        return self._each("class_encode_column", column, include_nulls)

    def align_labels_with_mapping(self, label2id: Mapping[str, int], label_column: str) -> Self:
        """Returns the result of `Dataset.align_labels_with_mapping` on each split."""
        return self._each("align_labels_with_mapping", label2id, label_column)

    def flatten(self, max_depth: int = 16) -> Self:
        """Returns the result of `Dataset.flatten` on each split."""
        return self._each("flatten", max_depth=max_depth)

    def unique(self, column: str) -> dict[str, list[Any]]:
        """Returns the column's distinct values in each split, as they first appear. The column is read now."""
        return {name: dataset.unique(column) for name, dataset in self._checked()}

    def flatten_indices(
        self,
        keep_in_memory: bool = False,
        cache_file_names: Mapping[str, str | None] | None = None,
        writer_batch_size: int | None = 1000,
        features: Mapping[str, Feature] | None = None,
        disable_nullable: bool = False,
        num_proc: int | None = None,
        new_fingerprint: str | None = None,
    ) -> Self:
        """Returns the result of `Dataset.flatten_indices` on each split, which copies its rows now.

        The same arguments are ignored. Each split's fingerprint is made of `new_fingerprint` and its name.
        """
        files = self._by_split("cache_file_name", cache_file_names)

        def flatten(name: str, dataset: Any) -> Any:
            # Splits with one fingerprint would be taken for each other by the cache.
            fingerprint = None if new_fingerprint is None else identity_of(new_fingerprint, str(name))[:16]
            return dataset.flatten_indices(cache_file_name=files[name], features=features, new_fingerprint=fingerprint)

        return self._map_splits(flatten)
