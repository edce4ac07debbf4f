"""Conversions to and from the objects of `datasets`, which is imported only when one is asked for."""

import os
import sys
from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, fields, replace
from functools import cached_property
from importlib import import_module
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from lazyset.api.in_memory import arrow_plan
from lazyset.api.info import DatasetInfo
from lazyset.api.view import dataset_class
from lazyset.config import PIECE_BYTES
from lazyset.errors import SchemaError
from lazyset.execution.access import single_pass, verify_sources
from lazyset.execution.streams.stream_source import StreamSource
from lazyset.execution.streams.workers import undivided
from lazyset.features import Feature, Features
from lazyset.features.cast import conform, to_declared
from lazyset.features.schema import pick
from lazyset.features.types import declared_type, has_media
from lazyset.plan import nodes
from lazyset.plan.dealing import deals_shards
from lazyset.plan.fingerprint import digest
from lazyset.plan.positions import select
from lazyset.plan.source import START, Cursor, Piece, Segment, Source
from lazyset.plan.stream_nodes import Decode, EditColumns, Generate, Prefetch

if TYPE_CHECKING:
    from lazyset.api.dataset import Dataset
    from lazyset.api.stream import IterableDataset

_HOMES = {
    "Dataset": "datasets.arrow_dataset",
    "IterableDataset": "datasets.iterable_dataset",
    "DatasetDict": "datasets.dataset_dict",
    "IterableDatasetDict": "datasets.dataset_dict",
}
_ROWS_AT_ONCE = 100
_FEW_BATCHES, _BATCHES_JOINED = 256, 32

# Under these steps alone, reading one shard after another gives the rows of the whole stream, in its order.
_OUR_ROW_STEPS = (nodes.Project, nodes.Cast, nodes.Filter, nodes.WithColumns, EditColumns, Decode, Prefetch)
_THEIR_ROW_STEPS = {
    "FilteredExamplesIterable",
    "FormattedExamplesIterable",
    "MappedExamplesIterable",
    "RebatchedArrowExamplesIterable",
    "SelectColumnsIterable",
}


def their_class(name: str) -> type | None:
    """None until `datasets` is imported. The submodule tells it from a project's own package of that name."""
    return getattr(sys.modules.get(_HOMES[name]), name, None)


def from_hf(source: Any) -> Any:
    """A dataset, a stream or a dict of `datasets` as lazyset's, with its features, format, split and info."""
    # Only now, since these classes are built on this module.
    from lazyset.api.dicts import DatasetDict, IterableDatasetDict
    from lazyset.api.stream import IterableDataset

    for cls in (dataset_class(), IterableDataset, DatasetDict, IterableDatasetDict):
        if isinstance(source, their_class(cls.__name__) or cls):
            return cls.from_hf(source)
    raise TypeError(f"from_hf takes a dataset, a stream or a dict of `datasets`, not a {type(source).__name__}.")


def require_theirs(source: object, name: str) -> None:
    if not issubclass(type(source), their_class(name) or ()):
        raise TypeError(
            f"{name}.from_hf takes a datasets.{name}, not a {type(source).__name__}. lazyset.from_hf takes any kind."
        )


def dataset_to_hf(dataset: "Dataset") -> Any:
    plan, features = dataset._plan, dataset._final_features()
    verify_sources(plan)
    info = info_to_hf(dataset._info, features)
    table = _their_table(single_pass.fetch(plan, plan.columns, range(len(dataset))), features, info.features)
    # Without a fingerprint, it would pickle the table to make one.
    converted = hf().Dataset(table, info, _their_split(dataset.split), fingerprint=dataset._fingerprint)
    if (format := dataset._format).type or format.columns is not None:
        converted.set_format(format.type, format.columns and list(format.columns), format.others_too, **format.options)
    return converted


def dataset_from_hf(cls: "type[Dataset]", source: Any) -> "Dataset":
    features = _our_features(source.features)
    plan = (
        nodes.Scan.of(_MappedRows(source, features)) if source.cache_files else arrow_plan(source.data.table, features)
    )
    if source._indices is not None:
        plan = select(plan, source._indices.column(0).cast(pa.int64()).to_numpy())
    dataset = cls._of(plan, _our_info(source.info), _our_split(source.split))
    format = source.format
    every = format["columns"] == source.column_names
    dataset.set_format(**format | {"columns": None if every else format["columns"]})
    return dataset


class _MappedRows(Source):
    """The table of a dataset that `datasets` maps from files. It pickles as their names."""

    num_shards = 1

    def __init__(self, dataset: Any, features: Features) -> None:
        # The dataset, and not only its table, since its temporary files go when it does.
        self._dataset, self.features = dataset, features
        files = [(file["filename"], os.stat(file["filename"]).st_mtime_ns) for file in dataset.cache_files]
        self._fingerprint = digest(dataset._fingerprint, files)

    def scan(self, shard: int, columns: Sequence[str], start: Cursor = START) -> Iterator[Piece]:
        features, row = pick(self.features, columns), start.row
        for end in self._ends[bisect_right(self._ends, row) :]:
            yield Piece(conform(self._dataset.data.fast_slice(row, end - row), features, row), features, Cursor(row))
            row = end

    def describe(self) -> str:
        return "the files of a datasets.Dataset"

    @property
    def fingerprint(self) -> str:
        return self._fingerprint

    @cached_property
    def _ends(self) -> list[int]:
        return list(accumulate(filter(None, map(len, self._dataset.data.to_batches()))))

    @cached_property
    def segments(self) -> list[list[Segment]]:
        step = 1 if self.mapped else _BATCHES_JOINED
        bounds = [0, *self._ends[step - 1 : -1 : step], self.num_rows]
        return [[Segment(stop - start, (stop - start) * self.row_bytes) for start, stop in pairwise(bounds)]]

    @property
    def num_rows(self) -> int:
        return self._dataset.data.num_rows

    @cached_property
    def row_bytes(self) -> int:
        return max(1, self._dataset.data.nbytes // max(1, self.num_rows))

    @property
    def mapped(self) -> bool:
        """Thousands of small batches cost more to keep track of than to join as they are read."""
        return len(self._ends) <= max(_FEW_BATCHES, self.num_rows * self.row_bytes // PIECE_BYTES)


def stream_to_hf(stream: "IterableDataset") -> Any:
    features, count = stream.features, stream.num_shards if _is_sum_of_shards(stream._plan) else 1
    info, iterables = info_to_hf(stream._info, features), import_module(_HOMES["IterableDataset"])
    arguments = {"stream": stream.with_format(), "epoch": stream.epoch, "count": count, "shard": list(range(count))}
    if features is None:
        rows = iterables.ExamplesIterable(_our_rows, arguments)
    else:
        rows = iterables.ArrowExamplesIterable(_our_tables, arguments | {"features": features})
    converted = hf().IterableDataset(rows, info, _their_split(stream.split))
    return converted.with_format(stream._format.type) if stream._format.type else converted


def stream_from_hf(cls: "type[IterableDataset]", source: Any) -> "IterableDataset":
    features = None if source.features is None else _our_features(source.features)
    count = source.num_shards if _is_their_sum_of_shards(source) else 1
    plain = source.with_format(None)
    if features is not None and has_media(features):
        plain = plain.decode(False)
    arguments = {"stream": plain, "epoch": source.epoch, "count": count, "shard": list(range(count))}
    plan = cls.from_generator(_their_rows, features, arguments)._plan
    stream = cls._of(plan, _our_info(source.info), _our_split(source.split))
    return stream.with_format(source._formatting and source._formatting.format_type)


def hf() -> Any:
    try:
        return import_module("datasets")
    except ModuleNotFoundError as error:
        if error.name != "datasets":
            raise
        raise ImportError("This needs Hugging Face datasets. Install it with: pip install datasets") from None


def features_to_hf(features: Features) -> Any:
    converted = {}
    for name, plain in features.to_dict().items():
        try:
            converted.update(hf().Features.from_dict({name: plain}))
        except ValueError as error:
            raise SchemaError(
                f"datasets has no feature for column {name!r}, which is {features[name]}. Cast or remove it first."
            ) from error
    return hf().Features(converted)


def info_to_hf(info: DatasetInfo, features: Features | None) -> Any:
    converted = hf().DatasetInfo.from_dict(replace(info, features=None).to_dict())
    converted.features = None if features is None else features_to_hf(features)
    return converted


def _our_features(features: Any) -> Features:
    return Features.from_dict(features.to_dict())


def _our_info(info: Any) -> DatasetInfo:
    values = {each.name: getattr(info, each.name) for each in fields(info) if each.name != "features"}
    values["splits"] = info.splits and {str(name): asdict(split) for name, split in info.splits.items()}
    for name in ("version", "supervised_keys"):
        values[name] = values[name] and asdict(values[name])
    return DatasetInfo.from_dict(values).copy()


def _their_split(split: object) -> Any:
    if split is None or (name := str(split)) == "all":
        return split and hf().Split.ALL
    try:
        return hf().NamedSplit(name)
    except ValueError:
        return name  # A slice, such as "train[:10%]".


def _our_split(split: object) -> str | None:
    return None if split is None else str(split)


def _their_table(table: pa.Table, features: Features, theirs: Any) -> pa.Table:
    """In their exact types, extension types included, so that they have nothing to cast."""
    schema, columns = theirs.arrow_schema, []
    for field in schema:
        chunks = [part for chunk in table[field.name].chunks for part in _narrowed(chunk, features[field.name], field)]
        columns.append(pa.chunked_array([chunk.cast(field.type) for chunk in chunks], field.type))
    return pa.Table.from_arrays(columns, schema=schema)


def _narrowed(array: pa.Array, feature: Feature, field: pa.Field) -> list[pa.Array]:
    """With 32-bit offsets, in as many chunks as that takes."""
    if (declared := to_declared(pa.chunked_array([array]), feature)).type == declared_type(feature):
        return list(declared.chunks)
    if len(array) == 1:
        raise SchemaError(
            f"One value of column {field.name!r} is over 2 GiB, which {feature} cannot hold in datasets. "
            "Cast the column to large_string, large_binary or LargeList."
        )
    middle = len(array) // 2
    return _narrowed(array[:middle], feature, field) + _narrowed(array[middle:], feature, field)


def _is_sum_of_shards(plan: nodes.Node) -> bool:
    return deals_shards(plan) and all(
        isinstance(node, (nodes.Scan, Generate, *_OUR_ROW_STEPS))
        or (isinstance(node, nodes.PythonMap | nodes.PythonFilter) and not node.call.batched)
        for node in nodes.walk(plan)
    )


def _is_their_sum_of_shards(stream: Any) -> bool:
    step = stream._ex_iterable
    while type(step).__name__ in _THEIR_ROW_STEPS:
        if getattr(step, "batched", False) or getattr(step, "with_indices", False):
            return False
        step = step.ex_iterable
    reads_files = type(step).__name__ in ("ExamplesIterable", "ArrowExamplesIterable")
    return reads_files and not stream._distributed and not stream.epoch


def _our_rows(stream: "IterableDataset", epoch: int, count: int, shard: list[int]) -> Iterator[tuple[int, Any]]:
    own = stream.shard(count, shard[0])
    own.set_epoch(epoch)
    return enumerate(_undivided(undivided(iter, own)))


def _our_tables(
    stream: "IterableDataset", epoch: int, count: int, shard: list[int], features: Features
) -> Iterator[tuple[int, pa.Table]]:
    source, theirs = StreamSource(stream.shard(count, shard[0])._plan, features, epoch), features_to_hf(features)
    pieces = _undivided(source.scan(0, list(features)))
    return enumerate(_their_table(piece.table, features, theirs) for piece in pieces)


def _undivided(items: Iterator[Any]) -> Iterator[Any]:
    """`datasets` has dealt the shards among a DataLoader's workers, so ours must not divide them again."""
    while (item := undivided(next, items, None)) is not None:
        yield item


def _their_rows(stream: Any, epoch: int, count: int, shard: list[int]) -> Iterator[Mapping[str, Any]]:
    own = stream.shard(count, shard[0]) if count > 1 else stream.with_format(None)
    own.set_epoch(epoch)
    # Unlike `__iter__`, `iter` does not divide the rows among workers. A batch would give untyped rows the same keys.
    for batch in own.iter(1 if own.features is None else _ROWS_AT_ONCE):
        yield from (dict(zip(batch, values, strict=True)) for values in zip(*batch.values(), strict=True))
