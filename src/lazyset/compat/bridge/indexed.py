"""A `Dataset`, to and from that of `datasets`."""

import os
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from lazyset.compat.bridge.classes import hf
from lazyset.compat.bridge.parts import (
    features_from_hf,
    info_from_hf,
    info_to_hf,
    split_from_hf,
    split_to_hf,
    table_to_hf,
)
from lazyset.config import STREAM_BATCH_BYTES
from lazyset.features import Features
from lazyset.features.cast import conform
from lazyset.features.schema import pick
from lazyset.io.in_memory import arrow_plan
from lazyset.physical.reader import single_pass, verify_sources
from lazyset.plan import nodes
from lazyset.plan.identity import identity_of
from lazyset.plan.positions import select
from lazyset.plan.source import START, Cursor, RowGroup, Source, SourceBatch

if TYPE_CHECKING:
    from lazyset.api.dataset import Dataset

_FEW_BATCHES, _BATCHES_JOINED = 256, 32


def dataset_to_hf(dataset: "Dataset") -> Any:
    features, plan = dataset._final_features(), dataset._plan
    verify_sources(plan)
    info = info_to_hf(dataset._info, features)
    table = table_to_hf(single_pass.fetch(plan, plan.columns, range(len(dataset))), features, info.features)
    # Without a fingerprint, it would pickle the table to make one.
    converted = hf().Dataset(table, info, split_to_hf(dataset.split), fingerprint=dataset._fingerprint)
    if (format := dataset._format).type or format.columns is not None:
        converted.set_format(format.type, format.columns and list(format.columns), format.others_too, **format.options)
    return converted


def dataset_from_hf(cls: "type[Dataset]", source: Any) -> "Dataset":
    features = features_from_hf(source.features)
    plan = (
        nodes.Scan.of(_MappedRows(source, features)) if source.cache_files else arrow_plan(source.data.table, features)
    )
    if source._indices is not None:
        plan = select(plan, source._indices.column(0).cast(pa.int64()).to_numpy())
    dataset = cls._of(plan, info_from_hf(source.info), split_from_hf(source.split))
    format = source.format
    every = format["columns"] == source.column_names
    dataset.set_format(**format | {"columns": None if every else format["columns"]})
    return dataset


class _MappedRows(Source):
    """The table of a dataset that `datasets` maps from files. It pickles as their names."""

    num_shards = 1
    from_files = True

    def __init__(self, dataset: Any, features: Features) -> None:
        # The dataset, and not only its table, since its temporary files go when it does.
        self._dataset, self.features = dataset, features
        files = [(file["filename"], os.stat(file["filename"]).st_mtime_ns) for file in dataset.cache_files]
        self._identity = identity_of(dataset._fingerprint, files)

    def scan(self, shard: int, columns: Sequence[str], start: Cursor = START) -> Iterator[SourceBatch]:
        features, row = pick(self.features, columns), start.row
        for end in self._ends[bisect_right(self._ends, row) :]:
            yield SourceBatch(
                conform(self._dataset.data.fast_slice(row, end - row), features, row), features, Cursor(row)
            )
            row = end

    def describe(self) -> str:
        return "the files of a datasets.Dataset"

    @property
    def identity(self) -> str:
        return self._identity

    @cached_property
    def _ends(self) -> list[int]:
        return list(accumulate(filter(None, map(len, self._dataset.data.to_batches()))))

    @cached_property
    def row_groups(self) -> list[list[RowGroup]]:
        step = 1 if self.mapped else _BATCHES_JOINED
        bounds = [0, *self._ends[step - 1 : -1 : step], self.num_rows]
        return [[RowGroup(stop - start, (stop - start) * self.row_bytes) for start, stop in pairwise(bounds)]]

    @property
    def num_rows(self) -> int:
        return self._dataset.data.num_rows

    @cached_property
    def row_bytes(self) -> int:
        return max(1, self._dataset.data.nbytes // max(1, self.num_rows))

    @property
    def mapped(self) -> bool:
        """Tells whether batches are read in place. Thousands of small ones are cheaper to join than to track."""
        return len(self._ends) <= max(_FEW_BATCHES, self.num_rows * self.row_bytes // STREAM_BATCH_BYTES)
