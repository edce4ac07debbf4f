"""Datasets from files, and from Arrow's own formats."""

import os
from typing import Any, Self

import pyarrow as pa

from lazyset.api.arguments import declared_in
from lazyset.api.dataset.base import Indexed
from lazyset.io.in_memory import DeclaredFeatures, arrow_plan
from lazyset.io.open_files import open_arrow
from lazyset.loading.entry import from_files
from lazyset.metadata.info import DatasetInfo
from lazyset.physical.bounds import checked_rows
from lazyset.physical.compaction import copied
from lazyset.physical.reader import access
from lazyset.plan.node import Node
from lazyset.plan.nodes import Scan
from lazyset.plan.positions import select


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
        """Returns what `load_dataset("csv")` does. The files are converted into the cache now, unless they were before.

        A dict of paths gives a `DatasetDict`. Further arguments are the format's options, such as `sep`.
        """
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
        """Returns what `load_dataset("json")` does.

        The files are converted into the cache now, unless they were before. A dict of paths gives a `DatasetDict`.
        `field` names the key that holds the rows, in a file that is one object.
        """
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
        """Returns what `load_dataset("parquet")` does. Footers are read now, and row groups when their rows are wanted.

        A dict of paths gives a `DatasetDict`. `fragment_scan_options` is ignored.
        """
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
        """Returns what `load_dataset("text")` does.

        The files are converted into the cache now, unless they were before. A row is a line, or by `sample_by` a
        `"paragraph"` or a `"document"`. A dict of paths gives a `DatasetDict`.
        """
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
        """Returns a dataset from an Arrow file, which is memory-mapped, or with `in_memory` copied now.

        The file `indices_filename` chooses and orders the rows, by the numbers in its first column.
        """
        plan: Node = Scan.of(open_arrow(os.fspath(filename)))
        if indices_filename:
            plan = _rows_at(plan, Scan.of(open_arrow(os.fspath(indices_filename))))
        dataset = cls._of(copied(plan, in_memory=True) if in_memory else plan, info, split)
        return dataset._derive(dataset._cast_node(declared_in(None, info) or {}))

    @classmethod
    def from_buffer(
        cls,
        buffer: pa.Buffer,
        info: DatasetInfo | None = None,
        split: Any = None,
        indices_buffer: pa.Buffer | None = None,
    ) -> Self:
        """Returns a dataset from an Arrow IPC stream in memory, which is not copied.

        `indices_buffer` chooses rows by number.
        """
        plan = arrow_plan(pa.ipc.open_stream(buffer).read_all(), declared_in(None, info))
        if indices_buffer is not None:
            plan = _rows_at(plan, arrow_plan(pa.ipc.open_stream(indices_buffer).read_all(), None))
        return cls._of(plan, info, split)


def _rows_at(rows: Node, indices: Node) -> Node:
    """Returns the rows whose numbers are in the first column of `indices`."""
    numbers = access.fetch(indices, indices.columns[:1], range(access.count(indices))).column(0)
    return select(rows, checked_rows(rows, numbers.cast(pa.int64()).to_numpy()))
