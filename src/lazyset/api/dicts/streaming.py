"""The verbs of a stream, on every split."""

from collections.abc import Callable, Mapping
from typing import Any, Self

import numpy as np

from lazyset.api.dicts.base import Names, Splits, given_split
from lazyset.plan.steps import OnError
from lazyset.udf.instances import instance_of


class Streaming(Splits):
    def map(
        self,
        function: Callable[..., Any] | None = None,
        with_indices: bool = False,
        with_split: bool = False,
        input_columns: Names | None = None,
        batched: bool = False,
        batch_size: int | None = 1000,
        drop_last_batch: bool = False,
        remove_columns: Names | None = None,
        fn_kwargs: Mapping[str, Any] | None = None,
        *,
        num_proc: int | None = None,
        executor: Any = None,
        on_error: OnError = "raise",
        retries: int = 0,
        concurrency: int | None = None,
        init_kwargs: Mapping[str, Any] | None = None,
    ) -> Self:
        """Returns the result of `IterableDataset.map` on each split.

        With `with_split`, the function's last positional argument is the split's name.
        """
        function = instance_of(function, init_kwargs)
        return self._map_splits(
            lambda name, stream: stream.map(
                given_split(function, name) if with_split else function,
                with_indices=with_indices,
                input_columns=input_columns,
                batched=batched,
                batch_size=batch_size,
                drop_last_batch=drop_last_batch,
                remove_columns=remove_columns,
                fn_kwargs=fn_kwargs,
                num_proc=num_proc,
                executor=executor,
                on_error=on_error,
                retries=retries,
                concurrency=concurrency,
            )
        )

    def filter(
        self,
        function: Any = None,
        with_indices: bool = False,
        input_columns: Names | None = None,
        batched: bool = False,
        batch_size: int | None = 1000,
        fn_kwargs: Mapping[str, Any] | None = None,
        *,
        num_proc: int | None = None,
        executor: Any = None,
        on_error: OnError = "raise",
        retries: int = 0,
        concurrency: int | None = None,
        init_kwargs: Mapping[str, Any] | None = None,
    ) -> Self:
        """Returns the result of `IterableDataset.filter` on each split."""
        arguments = instance_of(function, init_kwargs), with_indices, input_columns, batched, batch_size, fn_kwargs
        policy = {"on_error": on_error, "retries": retries, "concurrency": concurrency}
        return self._each("filter", *arguments, num_proc=num_proc, executor=executor, **policy)

    def shuffle(
        self,
        seed: int | None = None,
        generator: np.random.Generator | None = None,
        buffer_size: int = 1000,
        max_buffer_input_shards: int = 10,
    ) -> Self:
        """Returns the result of `IterableDataset.shuffle` on each split, with the same `seed` or `generator`."""
        return self._each("shuffle", seed, generator, buffer_size, max_buffer_input_shards)

    def with_format(self, type: str | None = None) -> Self:
        """Returns the result of `IterableDataset.with_format` on each split."""
        return self._each("with_format", type)
