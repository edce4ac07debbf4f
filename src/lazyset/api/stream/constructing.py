"""Streams from a generator, from data in memory, and from files."""

import os
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Self

from lazyset.api.arguments import at_least, call_site, declared_in
from lazyset.api.stream.base import Streamed
from lazyset.features import Features
from lazyset.formatting import Format
from lazyset.io.in_memory import DeclaredFeatures, arrow_plan, columns_plan, pandas_plan, records_plan
from lazyset.loading.entry import from_files
from lazyset.metadata.info import DatasetInfo
from lazyset.plan import version1
from lazyset.plan.node import Node
from lazyset.plan.nodes import Generate, Scan
from lazyset.plan.steps import Call
from lazyset.streaming.plan_source import PlanSource


class Constructing(Streamed):
    @classmethod
    def from_generator(
        cls,
        generator: Callable[..., Iterable[Mapping[str, Any]]],
        features: DeclaredFeatures = None,
        gen_kwargs: Mapping[str, Any] | None = None,
        split: Any = "train",
    ) -> Self:
        """Returns the dicts that `generator(**gen_kwargs)` yields, in order. It runs on every pass, and not now.

        Lists in `gen_kwargs` are shards: it is called for each, with lists of one item. Pass other data as tuples.

        >>> list(IterableDataset.from_generator(lambda names: [{"name": names[0]}], gen_kwargs={"names": ["a", "b"]}))
        [{'name': 'a'}, {'name': 'b'}]
        """
        if not callable(generator):
            raise TypeError(f"from_generator takes a function to call on each pass, not a {type(generator).__name__}.")
        arguments = dict(gen_kwargs or {})
        lists = {name: value for name, value in arguments.items() if isinstance(value, list)}
        if len(lengths := set(map(len, lists.values()))) > 1:
            raise RuntimeError(
                f"The lists in gen_kwargs are shards, but their lengths differ: "
                f"{ {name: len(value) for name, value in lists.items()} }. Pass those that are not shards as tuples."
            )
        names = [str(item) for value in lists.values() for item in value if isinstance(item, str | int | os.PathLike)]
        signature = version1.digest(version1.function_signature(generator, arguments), names)
        call = Call("map", generator, Format().presenter, call_site(), arguments, signature=signature)
        declared = None if features is None else Features(features).copy()
        return cls._of(Generate(call, tuple(range(max([1, *lengths]))), declared), None, split)

    @classmethod
    def from_dict(
        cls,
        mapping: Mapping[str, Any],
        features: DeclaredFeatures = None,
        info: DatasetInfo | None = None,
        split: Any = None,
        num_shards: int | None = 1,
    ) -> Self:
        """Returns a stream from a list or array for each column, converted now into `num_shards` consecutive shards."""
        return cls._over(columns_plan(mapping, declared_in(features, info), use_json=False), info, split, num_shards)

    @classmethod
    def from_list(
        cls,
        mapping: Iterable[Mapping[str, Any]],
        features: DeclaredFeatures = None,
        info: DatasetInfo | None = None,
        split: Any = None,
        num_shards: int | None = 1,
    ) -> Self:
        """Returns a stream from a dict for each row, converted now into `num_shards` consecutive shards."""
        return cls._over(records_plan(mapping, declared_in(features, info), use_json=False), info, split, num_shards)

    @classmethod
    def from_pandas(
        cls,
        df: Any,
        features: DeclaredFeatures = None,
        info: DatasetInfo | None = None,
        split: Any = None,
        preserve_index: bool | None = None,
        num_shards: int | None = 1,
    ) -> Self:
        """Returns a stream of a DataFrame's rows, copied now into `num_shards` consecutive shards."""
        return cls._over(pandas_plan(df, declared_in(features, info), preserve_index), info, split, num_shards)

    @classmethod
    def from_polars(
        cls, df: Any, features: DeclaredFeatures = None, info: DatasetInfo | None = None, split: Any = None
    ) -> Self:
        """Returns a stream of a DataFrame, or of a LazyFrame, which is collected now. The rows are one shard."""
        from lazyset.engines import polars

        return cls._over(arrow_plan(polars.to_table(df), declared_in(features, info)), info, split, 1)

    @classmethod
    def from_file(cls, filename: str) -> Any:
        """Returns a stream of an Arrow file, which is read on every pass."""
        return from_files("arrow", filename, None, {}, streaming=True)

    @classmethod
    def from_csv(
        cls,
        path_or_paths: Any,
        split: Any = None,
        features: DeclaredFeatures = None,
        keep_in_memory: bool = False,
        **kwargs: Any,
    ) -> Any:
        """Returns what `load_dataset("csv", streaming=True)` does. The first rows are read now, for their types.

        A dict of paths gives an `IterableDatasetDict`. `keep_in_memory` is ignored.
        """
        return from_files("csv", path_or_paths, split, kwargs, streaming=True, features=features)

    @classmethod
    def from_json(
        cls,
        path_or_paths: Any,
        split: Any = None,
        features: DeclaredFeatures = None,
        keep_in_memory: bool = False,
        field: str | None = None,
        **kwargs: Any,
    ) -> Any:
        """Returns what `load_dataset("json", streaming=True)` does. The first rows are read now, for their types.

        A dict of paths gives an `IterableDatasetDict`. `keep_in_memory` is ignored.
        """
        return from_files("json", path_or_paths, split, kwargs, streaming=True, features=features, field=field)

    @classmethod
    def from_parquet(
        cls,
        path_or_paths: Any,
        split: Any = None,
        features: DeclaredFeatures = None,
        keep_in_memory: bool = False,
        columns: list[str] | None = None,
        filters: Any = None,
        fragment_scan_options: Any = None,
        on_bad_files: str = "error",
        **kwargs: Any,
    ) -> Any:
        """Returns what `load_dataset("parquet", streaming=True)` does. It reads footers now, and row groups each pass.

        A dict of paths gives an `IterableDatasetDict`. `keep_in_memory` and `fragment_scan_options` are ignored.
        """
        options = {"columns": columns, "filters": filters, "on_bad_files": on_bad_files, **kwargs}
        return from_files("parquet", path_or_paths, split, options, streaming=True, features=features)

    @classmethod
    def from_text(
        cls,
        path_or_paths: Any,
        split: Any = None,
        features: DeclaredFeatures = None,
        keep_in_memory: bool = False,
        keep_linebreaks: bool = False,
        sample_by: str = "line",
        **kwargs: Any,
    ) -> Any:
        """Returns what `load_dataset("text", streaming=True)` does: a row for each line, read on every pass.

        A dict of paths gives an `IterableDatasetDict`. `keep_in_memory` is ignored.
        """
        options = {"keep_linebreaks": keep_linebreaks, "sample_by": sample_by, **kwargs}
        return from_files("text", path_or_paths, split, options, streaming=True, features=features)

    @classmethod
    def _over(cls, plan: Node, info: DatasetInfo | None, split: Any, num_shards: int | None) -> Self:
        count = at_least(1, "num_shards", 1 if num_shards is None else num_shards)
        source = PlanSource(plan, count)
        if count > max(source.num_rows, 1):
            raise ValueError(f"{source.num_rows} rows cannot fill {count} shards. Lower num_shards.")
        return cls._of(Scan.of(source), info, split)
