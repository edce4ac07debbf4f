"""Splits by name. A method applies the dataset's method of the same name to each split."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from textwrap import indent
from typing import Any, Self

import numpy as np

from lazyset.api import recipes
from lazyset.api.disguise import AsSplits
from lazyset.api.display import SplitsDisplay
from lazyset.api.from_files import from_files
from lazyset.api.pushing import PushingSplits
from lazyset.api.queries import run_sql
from lazyset.api.saving_splits import SavingSplits
from lazyset.features import Feature

Names = str | list[str]


class _Splits(dict[str, Any]):
    def __missing__(self, key: object) -> Any:
        example = f", as in dataset[{next(iter(self))!r}][{key!r}]" if self else ""
        raise KeyError(f"There is no split {key!r}. Choose one of {list(self)} first{example}.")

    def __repr__(self) -> str:
        splits = "\n".join(f"{name}: {dataset!r}" for name, dataset in self.items())
        return f"{type(self).__name__}({{\n{indent(splits, '    ')}\n}})"

    def _checked(self) -> Iterator[tuple[str, Any]]:
        for name, dataset in self.items():
            if not hasattr(dataset, "with_format"):
                raise TypeError(f"The split {name!r} is a {type(dataset).__name__}. Make a dataset of it first.")
            yield name, dataset

    def _each(self, method: str, *args: Any, **kwargs: Any) -> Self:
        return type(self)({name: getattr(dataset, method)(*args, **kwargs) for name, dataset in self._checked()})

    def _each_with(self, method: str, own: Mapping[str, Mapping[str, Any] | None], **shared: Any) -> Self:
        """`own` has the arguments that are given by split."""
        for argument, values in own.items():
            if values is not None and (absent := [name for name in self if name not in values]):
                raise KeyError(f"There is no {argument} for the split {absent[0]!r}. Give one for each split.")
        given = {argument: values for argument, values in own.items() if values is not None}
        return type(self)(
            {
                name: getattr(dataset, method)(
                    **shared, **{argument: values[name] for argument, values in given.items()}
                )
                for name, dataset in self._checked()
            }
        )

    def _functions(self, function: Callable[..., Any] | None, with_split: bool) -> dict[str, Any]:
        return {name: partial(_with_split, function, name) if function and with_split else function for name in self}

    @property
    def column_names(self) -> dict[str, Any]:
        return {name: dataset.column_names for name, dataset in self._checked()}

    @property
    def num_columns(self) -> dict[str, Any]:
        return {name: dataset.num_columns for name, dataset in self._checked()}

    def sql(self, query: str, params: Any = None, **other_tables: Any) -> Any:
        """The result of a DuckDB `SELECT`, in which each split is a table."""
        if taken := [name for name in other_tables if name in self]:
            raise ValueError(f"{taken[0]!r} is the name of a split. Give the other table another.")
        return run_sql(query, params, {**self, **other_tables})

    def leakage(self, column: str) -> Any:
        """A row for each value that is in more than one split, with those `splits` and its `counts` in them."""
        return recipes.leakage(self, column)

    def cast(self, features: Mapping[str, Feature]) -> Self:
        return self._each("cast", features)

    def cast_column(self, column: str, feature: Feature) -> Self:
        return self._each("cast_column", column, feature)

    def remove_columns(self, column_names: Names) -> Self:
        return self._each("remove_columns", column_names)

    def select_columns(self, column_names: Names) -> Self:
        return self._each("select_columns", column_names)

    def rename_column(self, original_column_name: str, new_column_name: str) -> Self:
        return self._each("rename_column", original_column_name, new_column_name)

    def rename_columns(self, column_mapping: Mapping[str, str]) -> Self:
        return self._each("rename_columns", column_mapping)

    def with_columns(self, *expressions: Any, **named: Any) -> Self:
        return type(self)({name: dataset.with_columns(*expressions, **named) for name, dataset in self.items()})


class DatasetDict(SplitsDisplay, AsSplits, _Splits, SavingSplits, PushingSplits):
    """A `Dataset` for each split."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        pass

    @staticmethod
    def from_csv(
        path_or_paths: Mapping[str, Any],
        features: Mapping[str, Feature] | None = None,
        cache_dir: str | None = None,
        keep_in_memory: bool = False,
        **kwargs: Any,
    ) -> Any:
        """From the paths of each split."""
        return _from_files("csv", path_or_paths, features, cache_dir, keep_in_memory, **kwargs)

    @staticmethod
    def from_json(
        path_or_paths: Mapping[str, Any],
        features: Mapping[str, Feature] | None = None,
        cache_dir: str | None = None,
        keep_in_memory: bool = False,
        **kwargs: Any,
    ) -> Any:
        """From the paths of each split."""
        return _from_files("json", path_or_paths, features, cache_dir, keep_in_memory, **kwargs)

    @staticmethod
    def from_parquet(
        path_or_paths: Mapping[str, Any],
        features: Mapping[str, Feature] | None = None,
        cache_dir: str | None = None,
        keep_in_memory: bool = False,
        columns: list[str] | None = None,
        **kwargs: Any,
    ) -> Any:
        """From the paths of each split."""
        return _from_files("parquet", path_or_paths, features, cache_dir, keep_in_memory, columns=columns, **kwargs)

    @staticmethod
    def from_text(
        path_or_paths: Mapping[str, Any],
        features: Mapping[str, Feature] | None = None,
        cache_dir: str | None = None,
        keep_in_memory: bool = False,
        **kwargs: Any,
    ) -> Any:
        """From the paths of each split."""
        return _from_files("text", path_or_paths, features, cache_dir, keep_in_memory, **kwargs)

    @property
    def cache_files(self) -> dict[str, Any]:
        return {name: dataset.cache_files for name, dataset in self._checked()}

    def cleanup_cache_files(self) -> dict[str, int]:
        return {name: dataset.cleanup_cache_files() for name, dataset in self.items()}

    @property
    def data(self) -> dict[str, Any]:
        return {name: dataset.data for name, dataset in self._checked()}

    @property
    def num_rows(self) -> dict[str, int]:
        return {name: dataset.num_rows for name, dataset in self._checked()}

    @property
    def shape(self) -> dict[str, tuple[int, int]]:
        return {name: dataset.shape for name, dataset in self._checked()}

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
        lazy: bool | None = None,
        executor: Any = None,
    ) -> Self:
        """With `with_split`, the function's last positional argument is the split's name."""
        shared = _passed_on(locals(), "function", "with_split", "cache_file_names")
        own = {"function": self._functions(function, with_split), "cache_file_name": cache_file_names}
        return self._each_with("map", own, **shared)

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
        lazy: bool | None = None,
        executor: Any = None,
    ) -> Self:
        shared = _passed_on(locals(), "cache_file_names")
        return self._each_with("filter", {"cache_file_name": cache_file_names}, **shared)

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
        """With one seed for all splits, or one for each."""
        if seed is not None and seeds is not None:
            raise ValueError("Give either seed or seeds, not both.")
        by_split = seeds if isinstance(seeds, Mapping) else dict.fromkeys(self, seed if seeds is None else seeds)
        return self._each_with("shuffle", {"seed": by_split, "generator": generators})

    def class_encode_column(self, column: str, include_nulls: bool = False) -> Self:
        """Each split gets the classes that it holds itself."""
        return self._each("class_encode_column", column, include_nulls)

    def align_labels_with_mapping(self, label2id: Mapping[str, int], label_column: str) -> Self:
        return self._each("align_labels_with_mapping", label2id, label_column)

    def flatten(self, max_depth: int = 16) -> Self:
        return self._each("flatten", max_depth=max_depth)

    def unique(self, column: str) -> dict[str, list[Any]]:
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
        shared = _passed_on(locals(), "cache_file_names")
        return self._each_with("flatten_indices", {"cache_file_name": cache_file_names}, **shared)

    def set_format(
        self,
        type: str | None = None,
        columns: Names | None = None,
        output_all_columns: bool = False,
        **format_kwargs: Any,
    ) -> None:
        for dataset in self.values():
            dataset.set_format(type, columns, output_all_columns, **format_kwargs)

    def set_transform(
        self, transform: Callable[..., Any] | None, columns: Names | None = None, output_all_columns: bool = False
    ) -> None:
        for dataset in self.values():
            dataset.set_transform(transform, columns, output_all_columns)

    def with_transform(
        self, transform: Callable[..., Any] | None, columns: Names | None = None, output_all_columns: bool = False
    ) -> Self:
        return self._each("with_transform", transform, columns, output_all_columns)

    def reset_format(self) -> None:
        self.set_format()

    def with_format(
        self,
        type: str | None = None,
        columns: Names | None = None,
        output_all_columns: bool = False,
        **format_kwargs: Any,
    ) -> Self:
        return self._each("with_format", type, columns, output_all_columns, **format_kwargs)

    @contextmanager
    def formatted_as(
        self,
        type: str | None = None,
        columns: Names | None = None,
        output_all_columns: bool = False,
        **format_kwargs: Any,
    ) -> Iterator[None]:
        with ExitStack() as stack:
            for dataset in self.values():
                stack.enter_context(dataset.formatted_as(type, columns, output_all_columns, **format_kwargs))
            yield


class IterableDatasetDict(SplitsDisplay, AsSplits, _Splits, PushingSplits):
    """An `IterableDataset` for each split."""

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
    ) -> Self:
        shared = _passed_on(locals(), "function", "with_split")
        return self._each_with("map", {"function": self._functions(function, with_split)}, **shared)

    def filter(
        self,
        function: Any = None,
        with_indices: bool = False,
        input_columns: Names | None = None,
        batched: bool = False,
        batch_size: int | None = 1000,
        fn_kwargs: Mapping[str, Any] | None = None,
    ) -> Self:
        return self._each("filter", **_passed_on(locals()))

    def shuffle(
        self,
        seed: int | None = None,
        generator: np.random.Generator | None = None,
        buffer_size: int = 1000,
        max_buffer_input_shards: int = 10,
    ) -> Self:
        return self._each("shuffle", **_passed_on(locals()))

    def with_format(self, type: str | None = None) -> Self:
        return self._each("with_format", type)


def _passed_on(arguments: Mapping[str, Any], *handled: str) -> dict[str, Any]:
    return {name: value for name, value in arguments.items() if name not in ("self", *handled)}


def _with_split(function: Callable[..., Any], split: str, /, *args: Any, **kwargs: Any) -> Any:
    return function(*args, split, **kwargs)


def _from_files(
    format: str, paths: Any, features: Any, cache_dir: str | None, in_memory: bool, /, split: Any = None, **options: Any
) -> Any:
    return from_files(format, paths, split, options, features=features, cache_dir=cache_dir, keep_in_memory=in_memory)
