"""Datasets from rows that Python code yields: a generator's, or a database cursor's."""

import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import Any, Self

from lazyset.api.arguments import at_least
from lazyset.api.dataset.base import Indexed
from lazyset.api.stream import IterableDataset
from lazyset.errors import DatasetGenerationError, LazysetError, require_columns
from lazyset.features import Features
from lazyset.features.cast import conform
from lazyset.features.types import NULL
from lazyset.features.widen import widen
from lazyset.io.formats.sql.reader import sql_rows
from lazyset.io.in_memory import DeclaredFeatures, columns_plan
from lazyset.metadata.info import DatasetInfo
from lazyset.options import require_options
from lazyset.physical.reader import single_pass
from lazyset.plan.node import Node
from lazyset.plan.nodes import Scan
from lazyset.plan.positions import shard_range
from lazyset.runtime.pool import run_in_processes
from lazyset.store.rows.stored import StoredRows

_IGNORED_FOR_GENERATORS = ("writer_batch_size", "on_mixed_types", "config_name", "dataset_name")


class Generating(Indexed):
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
        """Returns the dicts that `generator(**gen_kwargs)` yields, in order.

        It runs now, and its rows are never cached. Lists in `gen_kwargs` are shards: it is called for each, with lists
        of one item, and `num_proc` processes share them. The rows spill to disk beyond `settings.memory`. `cache_dir`,
        `keep_in_memory`, `writer_batch_size`, `on_mixed_types`, `config_name` and `dataset_name` are ignored.

        >>> Dataset.from_generator(lambda: ({"square": n * n} for n in range(3)))[:]
        {'square': [0, 1, 4]}
        """
        require_options(kwargs, _IGNORED_FOR_GENERATORS, advice="Pass the generator's own in gen_kwargs.")
        if not callable(generator):
            raise TypeError(f"from_generator takes the function, not a {type(generator).__name__}. Do not call it.")
        arguments = dict(gen_kwargs or {})
        lengths = {name: len(value) for name, value in arguments.items() if isinstance(value, list)}
        if len(set(lengths.values())) > 1:
            raise RuntimeError(
                f"The lists in gen_kwargs are shards, but have the lengths {lengths}. Pass data as tuples."
            )
        shards = max([1, *lengths.values()])
        processes = min(at_least(1, "num_proc", num_proc or 1), shards)
        plan = _run(partial(_generated, generator, features, arguments), shards, processes)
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
        """Returns the rows of a query or a table, read now.

        `con` is a DB-API or SQLAlchemy connection, an engine or a URI. It takes `params` and `columns`. The rows spill
        to disk beyond `settings.memory`, so `cache_dir`, `keep_in_memory` and `chunksize` are ignored.
        """
        require_options(kwargs, ("params", "columns", "chunksize"), advice="Say that in the query, or with features=.")
        with sql_rows(sql, con, kwargs.get("params"), kwargs.get("columns")) as (names, rows):
            require_columns(features or (), names)
            plan = _generated(lambda: rows, features, {}, range(1))
        plan = plan if plan.columns else columns_plan({name: [] for name in names}, None, use_json=False)
        return cls._of(plan, DatasetInfo(builder_name="sql"), "train")


def _run(job: Callable[..., Node], shards: int, processes: int) -> Node:
    """Returns the rows that `job` gives for all the shards, in order.

    Each process takes a consecutive run of shards.
    """
    try:
        if processes == 1:
            return job(range(shards))
        runs = [shard_range(shards, processes, rank) for rank in range(processes)]
        done = dict(run_in_processes(job, [[run] for run in runs], fork=sys.platform == "linux"))
        return _joined([done[run] for run in runs])
    except LazysetError:
        raise
    except Exception as error:
        raise DatasetGenerationError(f"The generator raised {type(error).__name__}: {error}") from error


def _generated(
    generator: Callable[..., Any],
    features: DeclaredFeatures,
    arguments: Mapping[str, Any],
    shards: range,
    rank: int = 0,
) -> Node:
    """Returns the stored rows of these shards. `rank`, which a worker process passes to every job, is ignored."""

    def rows() -> Iterator[Any]:
        for at in shards:
            shard = {
                name: value[at : at + 1] if isinstance(value, list) else value for name, value in arguments.items()
            }
            for row in generator(**shard):
                # As when files are loaded, features= also chooses the columns.
                yield {name: row.get(name) for name in features} if features and isinstance(row, Mapping) else row

    rows.__name__ = rows.__qualname__ = "the generator"  # For the stream's messages.
    return IterableDataset.from_generator(rows, features).cache()._plan


def _joined(plans: list[Node]) -> Node:
    """Returns the rows of each plan in turn, in types that are wide enough for them all."""
    features = Features()
    for plan in plans:
        features.update({name: widen(features.get(name, NULL), feature) for name, feature in plan.features.items()})
    return Scan.of(
        StoredRows.of((conform(table, features) for plan in plans for table in single_pass.tables(plan)), features)
    )
