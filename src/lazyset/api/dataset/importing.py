"""Datasets from files, generators and databases."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import Any, Self

import pyarrow as pa

from lazyset.api.arguments import at_least
from lazyset.api.dataset.base import Indexed
from lazyset.api.from_files import from_files
from lazyset.api.in_memory import DeclaredFeatures, arrow_plan, columns_plan, declared_in
from lazyset.api.info import DatasetInfo
from lazyset.api.stream import IterableDataset
from lazyset.errors import DatasetGenerationError, LazysetError, require_columns
from lazyset.execution.access import access, single_pass
from lazyset.execution.bounds import checked_rows
from lazyset.execution.compaction import materialized
from lazyset.execution.functions.processes import run_in_processes
from lazyset.execution.storage.stored import StoredRows
from lazyset.features import Features
from lazyset.features.cast import conform
from lazyset.features.types import NULL
from lazyset.features.widen import widen
from lazyset.io.open_files import open_arrow
from lazyset.io.sql_reader import sql_rows
from lazyset.plan.nodes import Node, Scan
from lazyset.plan.positions import select, shard_range

_NEEDLESS_FOR_GENERATORS = ("writer_batch_size", "on_mixed_types", "config_name", "dataset_name")


class Importing(Indexed):
    @classmethod
    def from_csv(
        cls,
        path_or_paths: Any,
        split: Any = None,
        features: DeclaredFeatures = None,
        cache_dir: str | None = None,
        keep_in_memory: bool = False,
        num_proc: int | None = None,
        **kwargs: Any,
    ) -> Any:
        """As `load_dataset("csv")` reads them. A dict of paths gives a `DatasetDict`."""
        shared = {"features": features, "cache_dir": cache_dir, "keep_in_memory": keep_in_memory, "num_proc": num_proc}
        return from_files("csv", path_or_paths, split, kwargs, **shared)

    @classmethod
    def from_json(
        cls,
        path_or_paths: Any,
        split: Any = None,
        features: DeclaredFeatures = None,
        cache_dir: str | None = None,
        keep_in_memory: bool = False,
        field: str | None = None,
        num_proc: int | None = None,
        **kwargs: Any,
    ) -> Any:
        """As `load_dataset("json")` reads them. A dict of paths gives a `DatasetDict`."""
        shared = {"features": features, "cache_dir": cache_dir, "keep_in_memory": keep_in_memory, "num_proc": num_proc}
        return from_files("json", path_or_paths, split, kwargs, **shared, field=field)

    @classmethod
    def from_parquet(
        cls,
        path_or_paths: Any,
        split: Any = None,
        features: DeclaredFeatures = None,
        cache_dir: str | None = None,
        keep_in_memory: bool = False,
        columns: list[str] | None = None,
        num_proc: int | None = None,
        filters: Any = None,
        fragment_scan_options: Any = None,
        on_bad_files: str = "error",
        **kwargs: Any,
    ) -> Any:
        """As `load_dataset("parquet")` reads them. A dict of paths gives a `DatasetDict`."""
        shared = {"features": features, "cache_dir": cache_dir, "keep_in_memory": keep_in_memory, "num_proc": num_proc}
        options = {"columns": columns, "filters": filters, "on_bad_files": on_bad_files, **kwargs}
        return from_files("parquet", path_or_paths, split, options, **shared)

    @classmethod
    def from_text(
        cls,
        path_or_paths: Any,
        split: Any = None,
        features: DeclaredFeatures = None,
        cache_dir: str | None = None,
        keep_in_memory: bool = False,
        num_proc: int | None = None,
        keep_linebreaks: bool = False,
        sample_by: str = "line",
        **kwargs: Any,
    ) -> Any:
        """As `load_dataset("text")` reads them. A dict of paths gives a `DatasetDict`."""
        shared = {"features": features, "cache_dir": cache_dir, "keep_in_memory": keep_in_memory, "num_proc": num_proc}
        options = {"keep_linebreaks": keep_linebreaks, "sample_by": sample_by, **kwargs}
        return from_files("text", path_or_paths, split, options, **shared)

    @classmethod
    def from_file(
        cls,
        filename: str,
        info: DatasetInfo | None = None,
        split: Any = None,
        indices_filename: str | None = None,
        in_memory: bool = False,
    ) -> Self:
        """From an Arrow file, which is memory-mapped unless `in_memory`."""
        rows, indices = (name and Scan.of(open_arrow(os.fspath(name))) for name in (filename, indices_filename))
        assert isinstance(rows, Node)
        plan = _at(rows, indices) if indices else rows
        dataset = cls._of(materialized(plan) if in_memory else plan, info, split)
        return dataset._derive(dataset._cast_node(declared_in(None, info) or {}))

    @classmethod
    def from_buffer(
        cls,
        buffer: pa.Buffer,
        info: DatasetInfo | None = None,
        split: Any = None,
        indices_buffer: pa.Buffer | None = None,
    ) -> Self:
        """From an Arrow IPC stream in memory, which is not copied."""
        plan = arrow_plan(pa.ipc.open_stream(buffer).read_all(), declared_in(None, info))
        if indices_buffer is not None:
            plan = _at(plan, arrow_plan(pa.ipc.open_stream(indices_buffer).read_all(), None))
        return cls._of(plan, info, split)

    @classmethod
    def from_generator(
        cls,
        generator: Callable[..., Iterable[Mapping[str, Any]]],
        features: DeclaredFeatures = None,
        cache_dir: str | None = None,
        keep_in_memory: bool = False,
        gen_kwargs: Mapping[str, Any] | None = None,
        num_proc: int | None = None,
        split: Any = "train",
        fingerprint: str | None = None,
        **kwargs: Any,
    ) -> Self:
        """The dicts that `generator(**gen_kwargs)` yields. It runs now, and every time that this is called.

        Lists in `gen_kwargs` are shards: it is called for each, with lists of one item, and `num_proc` processes share
        them. The rows spill to disk beyond `settings.memory`, so `cache_dir`, `keep_in_memory` and
        `writer_batch_size` are needless.
        """
        if unknown := [name for name in kwargs if name not in _NEEDLESS_FOR_GENERATORS]:
            raise TypeError(f"from_generator has no argument {unknown[0]!r}. Pass the generator's own in gen_kwargs.")
        if not callable(generator):
            raise TypeError(f"from_generator takes the function, not a {type(generator).__name__}. Do not call it.")
        arguments = dict(gen_kwargs or {})
        lengths = {name: len(own) for name, own in arguments.items() if isinstance(own, list)}
        if len(set(lengths.values())) > 1:
            raise RuntimeError(
                f"The lists in gen_kwargs are shards, but have the lengths {lengths}. Pass data as tuples."
            )
        shards = max([1, *lengths.values()])
        count = min(at_least(1, "num_proc", num_proc or 1), shards)
        job = partial(_generated, generator, features, arguments)
        try:
            if count == 1:
                plan = job(range(shards))
            else:
                shares = [[shard_range(shards, count, rank)] for rank in range(count)]
                done = dict(run_in_processes(job, shares, fork=sys.platform == "linux"))
                plan = _widened([done[own] for [own] in shares])
        except LazysetError:
            raise
        except Exception as error:
            raise DatasetGenerationError(f"The generator raised {type(error).__name__}: {error}") from error
        dataset = cls._of(plan, DatasetInfo(builder_name="generator"), split)
        return dataset._derive(plan, fingerprint)

    @classmethod
    def from_sql(
        cls,
        sql: Any,
        con: Any,
        features: DeclaredFeatures = None,
        cache_dir: str | None = None,
        keep_in_memory: bool = False,
        **kwargs: Any,
    ) -> Self:
        """The rows of a query or a table, read now. `con` is a DB-API or SQLAlchemy connection, an engine or a URI.

        It takes `params` and `columns`. `cache_dir`, `keep_in_memory` and `chunksize` are needless.
        """
        if unknown := [name for name in kwargs if name not in ("params", "columns", "chunksize")]:
            raise TypeError(f"from_sql has no argument {unknown[0]!r}. Say that in the query, or with features=.")
        with sql_rows(sql, con, kwargs.get("params"), kwargs.get("columns")) as (names, rows):
            require_columns(features or (), names)
            plan = _generated(lambda: rows, features, {}, range(1))
        plan = plan if plan.columns else columns_plan({name: [] for name in names}, None, use_json=False)
        return cls._of(plan, DatasetInfo(builder_name="sql"), "train")


def _at(rows: Node, indices: Node) -> Node:
    numbers = access.fetch(indices, indices.columns[:1], range(access.count(indices))).column(0)
    return select(rows, checked_rows(rows, numbers.cast(pa.int64()).to_numpy()))


def _generated(
    generator: Callable[..., Any],
    features: DeclaredFeatures,
    arguments: Mapping[str, Any],
    shards: range,
    rank: int = 0,
) -> Node:
    def rows() -> Iterator[Any]:
        for at in shards:
            shard = {name: own[at : at + 1] if isinstance(own, list) else own for name, own in arguments.items()}
            for row in generator(**shard):
                # As when files are loaded, features= also chooses the columns.
                yield {name: row.get(name) for name in features} if features and isinstance(row, Mapping) else row

    rows.__name__ = rows.__qualname__ = "the generator"  # For the stream's messages.
    return IterableDataset.from_generator(rows, features).cache()._plan


def _widened(plans: list[Node]) -> Node:
    features = Features()
    for plan in plans:
        features.update({name: widen(features.get(name, NULL), own) for name, own in plan.features.items()})
    return Scan.of(
        StoredRows.of((conform(table, features) for plan in plans for table in single_pass.tables(plan)), features)
    )
